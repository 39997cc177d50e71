"""Rounding for compiled loops that keep signed zeros, flush and saturate.

Each function takes one float64 or a vector of them. None jumps on its operand, so numba can also
vectorise a plain loop over them. `compiling` watches this file.
"""

import math
from typing import Any, NamedTuple

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.rounding import always_inlined, inlined
from fpcheck.reference.arithmetic.vectors import (
    binade,
    ceil,
    copysign,
    floor,
    greater,
    lesser,
    magnitude,
    next_toward_zero,
    reciprocal,
    rint,
    trunc,
    where,
    with_last_bit,
)

# A product of two values with up to 9 exponent bits lies between these, with room to scale it.
LEAST_BINADE, LAST_BINADE = 2.0**-700, 2.0**700
# Compiled code knows a mode by its place here.
MODES = ("nearest-even", "toward-zero", "up", "down", "nearest-away", "to-odd")
_NEAREST_EVEN, _TOWARD_ZERO, _UP, _DOWN, _NEAREST_AWAY = range(5)


class Grid(NamedTuple):
    """The values that results are rounded to, and what happens at the ends of their range."""

    least_normal: float
    ulp_of_one: float  # 0 for float64, where nothing is left to round
    largest: float
    overflow: float
    ceiling: float  # `largest` if results saturate, and else ∞
    flushes_below: float  # `least_normal` if results are flushed, and else 0
    zero: float  # added to each result: +0 turns -0 into +0, and -0 changes nothing


def grid_of(fmt: Format, *, saturates: bool = False, flushes: bool = False) -> Grid:
    """For float64, or a format of up to 9 exponent bits and 50 fraction bits."""
    least_normal = 2.0**fmt.emin
    return Grid(
        least_normal=least_normal,
        ulp_of_one=0.0 if fmt.name == "float64" else 2.0**-fmt.mantissa_bits,
        largest=fmt.largest,
        overflow=fmt.overflow,
        ceiling=fmt.largest if saturates else math.inf,
        flushes_below=least_normal if flushes else 0.0,
        zero=-0.0 if fmt.has_negative_zero else 0.0,
    )


def has_grid(fmt: Format) -> bool:
    return fmt.name == "float64" or (fmt.exponent_bits <= 9 and fmt.mantissa_bits <= 50)


@inlined
def binade_in(x: Any, least_normal: float) -> Any:
    """2 to the exponent of x, where a subnormal counts as the least normal value. It is finite."""
    return lesser(greater(binade(x), least_normal), LAST_BINADE)


@inlined
def flush(x: Any, below: float) -> Any:
    return where(magnitude(x) < below, copysign(0.0, x), x)


@inlined
def two_sum(x: Any, y: Any) -> tuple[Any, Any]:
    """The rounded sum, and what it lost. If the sum is not finite, it lost 0."""
    total = x + y
    y_in_total = total - x
    lost = (x - (total - y_in_total)) + (y - y_in_total)
    return total, where(magnitude(total) < math.inf, lost, 0.0)


@inlined
def to_odd(head: Any, tail: Any) -> Any:
    """head + tail with the last bit set if any was lost, where head is that sum to nearest."""
    cut = where(tail * copysign(1.0, head) < 0.0, next_toward_zero(head), head)
    return where(tail != 0.0, with_last_bit(cut), head)


@inlined
def round_to_nearest(x: Any, grid: Any) -> Any:
    """Add and subtract a constant whose ulp in float64 is the grid's ulp at x."""
    size = lesser(grid.ceiling, magnitude(x))
    constant = binade_in(size, grid.least_normal) * (grid.ulp_of_one * 2.0**52)
    return _signed_result((size + constant) - constant, x, grid)


@always_inlined
def round_in_mode(x: Any, grid: Any, mode: int) -> Any:
    """Whatever the mode, a result past the largest value overflows. The grid is not float64's."""
    ulp = binade_in(x, grid.least_normal) * grid.ulp_of_one
    ulps = x * reciprocal(ulp)
    if mode == _NEAREST_EVEN:
        whole = rint(ulps)
    elif mode == _TOWARD_ZERO:
        whole = trunc(ulps)
    elif mode == _UP:
        whole = ceil(ulps)
    elif mode == _DOWN:
        whole = floor(ulps)
    elif mode == _NEAREST_AWAY:
        whole = trunc(0.5 * (trunc(2.0 * ulps) + copysign(1.0, ulps)))
    else:  # between two even numbers, the sum of their halves is the odd one in the middle
        whole = floor(0.5 * ulps) + ceil(0.5 * ulps)
    return _signed_result(magnitude(whole) * ulp, x, grid)


@inlined
def _signed_result(size: Any, x: Any, grid: Any) -> Any:
    size = where(size > grid.largest, grid.overflow, size)
    size = where(size < grid.flushes_below, 0.0, size)
    return copysign(size, x) + grid.zero
