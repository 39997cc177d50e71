"""The distance between floats, in steps of their format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import BadInput, Format, get_format
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.foreign_arrays import read_array
from fpcheck.testing.failures import ends_in_the_caller

# Further than any two floats are: -∞ and ∞ of float64 are 2^64 - 2^53 steps apart.
NAN_DISTANCE = np.uint64(2**64 - 1)


@ends_in_the_caller
def ulp_distance(a: Any, b: Any, *, format: Any = None) -> Any:
    """How many steps of their format lie between `a` and `b`, as NumPy's uint64, exactly.

    +0 and -0 are 0 apart, and so are two NaNs. ∞ is one step past the largest value. A NaN is
    2^64 - 1 from any number. Shapes broadcast, and a Python number takes the other's dtype.

    Arrays of two dtypes need `format`. Both are then rounded into it, to nearest.
    """
    a_values, a_format = _values_and_format(a, "a")
    b_values, b_format = _values_and_format(b, "b")
    try:
        np.broadcast_shapes(a_values.shape, b_values.shape)
    except ValueError:
        raise BadInput(f"a has the shape {a_values.shape}, and b has {b_values.shape}") from None
    fmt = _shared_format(a_format, b_format) if format is None else get_format(format)
    if a_format != fmt:
        a_values = fmt.round(a_values)
    if b_format != fmt:
        b_values = fmt.round(b_values)
    return steps_between(fmt, a_values, b_values)[()]


def _values_and_format(array: object, name: str) -> tuple[Floats, Format | None]:
    """A Python number has no format of its own."""
    if type(array) in (int, float):
        return as_floats(array), None  # type: ignore[arg-type]
    read = read_array(array, name)
    return read.floats(), read.format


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
