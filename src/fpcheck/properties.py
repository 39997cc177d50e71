"""Writing a property of your own; see docs/properties.md. The names in `__all__` are public."""

from fpcheck.harness.assertions import require_rows
from fpcheck.harness.claims import Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.harness.ranges import in_formats, with_activations

__all__ = ["Refuted", "for_all", "in_formats", "require_rows", "with_activations"]
