"""`fpcheck prove` as a Python call. The names in `__all__` are public."""

from fpcheck.tools.prove import prove

__all__ = ["prove"]
