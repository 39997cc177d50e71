"""`fpcheck iterate` as a Python call. The names in `__all__` are public."""

from fpcheck.reference.iterates.deep import DeepIterate
from fpcheck.reference.iterates.orbits import Orbit
from fpcheck.reference.iterates.shortcuts import Shortcut
from fpcheck.tools.iterate import iterate
from fpcheck.tools.iterate_result import Iteration

__all__ = ["DeepIterate", "Iteration", "Orbit", "Shortcut", "iterate"]
