"""`fpcheck round` as Python calls. The names in `__all__` are public."""

from fpcheck.tools.constants import Loss, Stored, cast_loss, stored

__all__ = ["Loss", "Stored", "cast_loss", "stored"]
