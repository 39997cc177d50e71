"""From stored operands to checked float64 values, by compiled loops where they are many."""

from functools import cache
from typing import Any

import numpy as np

from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.stacks import for_loops
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.grids import MODES, grid_of, has_grid
from fpcheck.reference.arrays import AnyArray, Floats
from fpcheck.reference.matmuls.input_kernels import (
    Fields,
    count_off_grid,
    decode,
    round_if_in_range,
)

_MANY = 2**11  # fewer numbers are not worth loading a compiled loop


def values_of(fmt: Format, stored: AnyArray, name: str) -> Floats:
    """A copy of the numbers in float64 and in C order, refused unless the format holds them all."""
    values = _widened(stored)
    if _holds_dtype(fmt, stored.dtype) or is_surely_in(fmt, values):
        return values
    return fmt.require(values, name)


def is_surely_in(fmt: Format, stored: AnyArray) -> bool:
    """A quick test that the format holds all the numbers. False decides nothing."""
    if _holds_dtype(fmt, stored.dtype):
        return True
    has_loop = stored.dtype in (np.float32, np.float64) and has_grid(fmt) and fmt.has_negative_zero
    if stored.size < _MANY or not has_loop:
        return False
    return count_off_grid(for_loops(stored).ravel(), grid_of(fmt)) == 0


def factors_of(steps: Steps, stored: AnyArray, name: str) -> Floats:
    """`Steps.load_factors` of the numbers, refused unless they are values of the inputs' format."""
    rules, values = steps.arithmetic, values_of(steps.format, stored, name)
    operands = rules.operands_for(steps.format)
    if values.size >= _MANY and rules.operands not in (None, "float64") and has_grid(operands):
        values = steps.load(steps.format, values)
        if round_if_in_range(
            values.ravel(), grid_of(operands), MODES.index(rules.operand_rounding)
        ):
            return steps.load(operands, values)
    return steps.load_factors(rules, values)


@cache
def _holds_dtype(fmt: Format, dtype: np.dtype[Any]) -> bool:
    """Whether the format holds whatever the dtype does, ∞ and NaN too."""
    stored_format = get_format(dtype)
    return fmt == stored_format or (fmt.has_infinity and holds(fmt, stored_format))


def _widened(stored: AnyArray) -> Floats:
    """In float64 and in C order. NumPy is slow to convert the types of 8 and 16 bits."""
    fields = _narrow_fields(stored.dtype)
    if stored.size >= _MANY and fields is not None:
        patterns = for_loops(stored.view(f"u{stored.itemsize}"))
        values = np.empty(stored.shape)
        if not decode(patterns.ravel(), fields, values.ravel()):
            return values
    with np.errstate(invalid="ignore"):  # a signalling NaN is no cause for a warning
        return stored.astype(np.float64, order="C")


@cache
def _narrow_fields(dtype: np.dtype[Any]) -> Fields | None:
    """The fields of a type that `decode` can read."""
    fmt = get_format(dtype)
    if fmt.bits > 16 or not fmt.has_negative_zero or not dtype.isnative:
        return None
    return Fields(
        sign_bit=fmt.bits - 1,
        fraction_bits=fmt.mantissa_bits,
        emin=fmt.emin,
        largest_ordinal=fmt.largest_ordinal,
    )
