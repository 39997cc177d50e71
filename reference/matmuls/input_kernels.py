"""The compiled loops that read operands. With many short sums, reading is most of the work."""

from typing import Any

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.lanes import round_in_mode, round_to_nearest
from fpcheck.reference.arrays import AnyArray


@compiled
def look_up(table: AnyArray, patterns: AnyArray, values: AnyArray) -> None:
    for place in range(len(patterns)):
        values[place] = table[patterns[place]]


@compiled
def count_off_grid(values: AnyArray, grid: Any) -> int:
    """How many values rounding would change. NaN counts."""
    count = 0
    for place in range(len(values)):
        count += round_to_nearest(values[place], grid) != values[place]
    return count


@compiled
def round_within_range(values: AnyArray, grid: Any, mode: int, rounded: AnyArray) -> int:
    """Round each value. Gives the count of those beyond the largest, whose results may be wrong."""
    beyond = 0
    for place in range(len(values)):
        rounded[place] = round_in_mode(values[place], grid, mode)
        beyond += np.abs(values[place]) > grid.largest
    return beyond
