"""`fpcheck certify`, as a Python call. The names in `__all__` are public."""

from fpcheck.reference.robustness.attacks import Counterexample
from fpcheck.robustness.certifying import Certification, certify
from fpcheck.robustness.models import load_model

__all__ = ["Certification", "Counterexample", "certify", "load_model"]
