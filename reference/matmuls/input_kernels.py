"""The compiled loops that read operands. With many short sums, reading is most of the work."""

from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.grids import round_in_mode, round_to_nearest
from fpcheck.reference.arithmetic.vector_memory import load_run, store_run
from fpcheck.reference.arithmetic.vectors import LANES, copysign, lesser
from fpcheck.reference.arrays import AnyArray


class Fields(NamedTuple):
    """How a bit pattern with a sign bit stands for a finite value."""

    sign_bit: int
    fraction_bits: int
    emin: int
    largest_ordinal: int


@compiled
def decode(patterns: AnyArray, fields: Any, values: AnyArray) -> int:
    """Fill in the values. Gives the count of ∞ and NaN among them, whose results are wrong."""
    ordinal_mask, least_normal = (1 << fields.sign_bit) - 1, 2.0**fields.emin
    exponent_offset = (fields.emin + 1022) << 52
    not_finite = 0
    for place in range(len(patterns)):
        ordinal = patterns[place] & ordinal_mask
        bits = (ordinal << (52 - fields.fraction_bits)) + exponent_offset
        if_normal = np.int64(bits).view(np.float64)
        # For a subnormal the second is the lesser: it takes away the leading 1 that was assumed.
        size = lesser(if_normal, 2.0 * if_normal - least_normal)
        sign = np.int64(patterns[place]) << (63 - fields.sign_bit)
        values[place] = copysign(size, np.int64(sign).view(np.float64))
        not_finite += ordinal > fields.largest_ordinal
    return not_finite


@compiled
def count_off_grid(values: AnyArray, grid: Any) -> int:
    """How many values rounding would change. NaN counts."""
    count = 0
    for place in range(len(values)):
        value = np.float64(values[place])
        count += round_to_nearest(value, grid) != value
    return count


@compiled
def round_if_in_range(values: AnyArray, grid: Any, mode: int) -> bool:
    """Round the values in place, and give True. If one is beyond the largest, change none."""
    beyond = 0
    for place in range(len(values)):
        beyond += abs(values[place]) > grid.largest
    if beyond:
        return False
    for start in range(0, len(values), LANES):
        width = len(values) - start
        store_run(values, start, width, round_in_mode(load_run(values, start, width), grid, mode))
    return True
