"""Activations: one real formula each, differentiated by the program and rounded once."""

from fpcheck.reference.activations.definitions import THEOREM_ACTIVATIONS
from fpcheck.reference.activations.rounded import RoundedActivation, get_activation
from fpcheck.reference.activations.tracing import formula_of

__all__ = ["THEOREM_ACTIVATIONS", "RoundedActivation", "formula_of", "get_activation"]
