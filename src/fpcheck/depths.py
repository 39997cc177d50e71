"""`fpcheck depths` as a Python call. The names in `__all__` are public."""

from fpcheck.tools.depths import Depths, least_depths

__all__ = ["Depths", "least_depths"]
