"""Reading the arrays that a kernel returns, in any framework."""

from typing import Any

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.foreign_arrays import as_numpy
from fpcheck.targets.isolation import UserCodeFailed

_FLOAT_DTYPES = ("float", "bfloat")  # how their names start, in each framework


def fetch(array: Any) -> Floats:
    """A copy of the values, which shares no memory with the array."""
    return as_numpy(array, "the array").astype(np.float64)


def fetch_floats(answer: Any, shape: tuple[int, ...]) -> tuple[Floats, str]:
    """The answer as float64 and the name of its dtype, if it is floats of that shape."""
    dtype = require_floats(answer, shape)
    return fetch(answer), dtype


def require_floats(answer: Any, shape: tuple[int, ...]) -> str:
    """The name of the answer's dtype, if it is floats of that shape."""
    if not (hasattr(answer, "dtype") and hasattr(answer, "shape")):
        returned = "None" if answer is None else f"a {type(answer).__name__}"
        raise UserCodeFailed("misshapen", f"returned {returned}, not an array")
    dtype = str(answer.dtype).removeprefix("torch.")
    if not dtype.startswith(_FLOAT_DTYPES):
        raise UserCodeFailed("misshapen", f"returned an array of {dtype}, not of floats")
    if tuple(answer.shape) != shape:
        message = f"returned shape {tuple(answer.shape)} in place of {shape}"
        raise UserCodeFailed("misshapen", message)
    return dtype
