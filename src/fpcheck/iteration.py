"""`fpcheck iterate` as a Python call. The names in `__all__` are public."""

from fpcheck.tools.iterate import DeepIterate, Iteration, Orbit, Shortcut, iterate

__all__ = ["DeepIterate", "Iteration", "Orbit", "Shortcut", "iterate"]
