"""`fpcheck round` as Python calls. The names in `__all__` are public."""

from fpcheck.tools.cast_errors import CastError, cast_error
from fpcheck.tools.constants import Stored, stored

# Other names for the same two. They have nothing to do with a loss function.
Loss = CastError
cast_loss = cast_error

__all__ = ["CastError", "Loss", "Stored", "cast_error", "cast_loss", "stored"]
