"""The distance between floats, in steps of their format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import BadInput, Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import AnyArray, Floats, as_floats
from fpcheck.reference.foreign_arrays import read_array
from fpcheck.testing.failures import ends_in_the_caller

# Further than any two floats are: -∞ and ∞ of float64 are 2^64 - 2^53 steps apart.
NAN_DISTANCE = np.uint64(2**64 - 1)
_VALUES_AT_A_TIME = 2**15


@ends_in_the_caller
def ulp_distance(a: Any, b: Any, *, format: Any = None) -> Any:
    """How many steps of their format lie between `a` and `b`, as NumPy's uint64, exactly.

    +0 and -0 are 0 apart, and so are two NaNs. ∞ is one step past the largest value. A NaN is
    2^64 - 1 from any number. Shapes broadcast, and a Python number takes the other's dtype.

    Arrays of two dtypes need `format`. Both are then rounded into it, to nearest.
    """
    a_stored, a_format = _stored_and_format(a, "a")
    b_stored, b_format = _stored_and_format(b, "b")
    try:
        a_stored, b_stored = np.broadcast_arrays(a_stored, b_stored)
    except ValueError:
        raise BadInput(f"a has the shape {a_stored.shape}, and b has {b_stored.shape}") from None
    fmt = _shared_format(a_format, b_format) if format is None else get_format(format)

    distances = np.empty(a_stored.size, np.uint64)
    for start in range(0, distances.size, _VALUES_AT_A_TIME):
        run = slice(start, start + _VALUES_AT_A_TIME)
        a_values, b_values = fmt.round(a_stored.flat[run]), fmt.round(b_stored.flat[run])
        distances[run] = steps_between(fmt, a_values, b_values)
    return distances.reshape(a_stored.shape)[()]


def _stored_and_format(array: Any, name: str) -> tuple[AnyArray, Format | None]:
    """A Python number has no format of its own."""
    if type(array) in (int, float):
        return as_floats(array), None
    return read_array(array, name)


def _shared_format(a_format: Format | None, b_format: Format | None) -> Format:
    if a_format is None or b_format is None:
        return a_format or b_format or get_format("float64")
    if a_format != b_format:
        narrower = min(a_format, b_format, key=lambda fmt: fmt.mantissa_bits)
        raise BadInput(
            f"a is {a_format} and b is {b_format}, whose steps differ; "
            f"pass format={narrower.name!r} to round both into that format and count there"
        )
    return a_format


def steps_between(fmt: Format, a: Floats, b: Floats) -> NDArray[np.uint64]:
    """`ulp_distance` of values of the format."""
    a_is_nan, b_is_nan = np.isnan(a), np.isnan(b)
    a_place = fmt.ordinals(np.where(a_is_nan, fmt.smallest, a))
    b_place = fmt.ordinals(np.where(b_is_nan, fmt.smallest, b))
    # The difference may not fit int64. It fits uint64, where the wrapping of a negative cancels.
    upper = np.maximum(a_place, b_place).astype(np.uint64)
    lower = np.minimum(a_place, b_place).astype(np.uint64)
    return np.where(a_is_nan != b_is_nan, NAN_DISTANCE, np.subtract(upper, lower))
