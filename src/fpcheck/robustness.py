"""`fpcheck certify` as a Python call. The names in `__all__` are public."""

from fpcheck.reference.robustness.attacks import Counterexample
from fpcheck.targets.models.loading import load_model
from fpcheck.tools.certify import certify
from fpcheck.tools.certify_result import Certification

__all__ = ["Certification", "Counterexample", "certify", "load_model"]
