"""Operations on one float64 for compiled loops that keep signed zeros, flush and saturate.

None of them jumps on its operand, so a loop over them runs in the lanes of vector registers.
`compiling` watches this file.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.rounding import binade_of, inlined

# A product of two values with up to 9 exponent bits lies between these, with room to scale it.
LEAST_BINADE, LAST_BINADE = 2.0**-700, 2.0**700
# Compiled code knows a mode by its place here.
MODES = ("nearest-even", "toward-zero", "up", "down", "nearest-away", "to-odd")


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


def _typed_fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda _, builder, signature, arguments: builder.fma(*arguments)


fma_in_float64: Any = intrinsic(_typed_fma)


@inlined
def greater(x: float, y: float) -> float:
    """y unless x is greater, so a NaN in x is passed over. This is one instruction."""
    return x if x > y else y


@inlined
def lesser(x: float, y: float) -> float:
    """y unless x is less."""
    return x if x < y else y


@inlined
def reciprocal(power_of_two: float) -> Any:
    """By negating the exponent field, which is much quicker than a division."""
    return np.int64((2046 << 52) - np.float64(power_of_two).view(np.int64)).view(np.float64)


@inlined
def binade_in(x: float, least_normal: float) -> float:
    """2 to the exponent of x, where a subnormal counts as the least normal value. It is finite."""
    return lesser(greater(binade_of(x), least_normal), LAST_BINADE)


@inlined
def flush(x: float, below: float) -> float:
    return math.copysign(0.0, x) if abs(x) < below else x


@inlined
def two_sum(x: float, y: float) -> tuple[float, float]:
    """The rounded sum, and what it lost. If the sum is not finite, it lost 0."""
    total = x + y
    y_in_total = total - x
    lost = (x - (total - y_in_total)) + (y - y_in_total)
    return total, lost if abs(total) < math.inf else 0.0


@inlined
def to_odd(head: float, tail: float) -> Any:
    """head + tail with the last bit set if any was lost, where head is that sum to nearest."""
    bits = np.float64(head).view(np.int64)
    cut = bits - 1 if (tail < 0) != (head < 0) else bits
    return np.int64(cut | 1).view(np.float64) if tail != 0 else head


@inlined
def round_to_nearest(x: float, grid: Any) -> float:
    """Add and subtract a constant whose ulp in float64 is the grid's ulp at x."""
    x = greater(-grid.ceiling, lesser(grid.ceiling, x))
    constant = binade_in(x, grid.least_normal) * (grid.ulp_of_one * 2.0**52)
    size = (abs(x) + constant) - constant
    return _signed_result(size, x, grid)


@inlined
def round_in_mode(x: float, grid: Any, mode: int) -> float:
    """Whatever the mode, a result past the largest value overflows. The grid is not float64's."""
    ulp = binade_in(x, grid.least_normal) * grid.ulp_of_one
    return _signed_result(abs(_whole(x * reciprocal(ulp), mode)) * ulp, x, grid)


@inlined
def _signed_result(size: float, x: float, grid: Any) -> float:
    size = grid.overflow if size > grid.largest else size
    size = 0.0 if size < grid.flushes_below else size
    return math.copysign(size, x) + float(grid.zero)


@inlined
def _whole(ulps: float, mode: int) -> Any:
    if mode == 0:
        return np.rint(ulps)
    if mode == 1:
        return np.trunc(ulps)
    if mode == 2:
        return np.ceil(ulps)
    if mode == 3:
        return np.floor(ulps)
    if mode == 4:
        return np.trunc(2 * ulps) - np.trunc(ulps) if abs(ulps) < math.inf else ulps
    return np.floor(0.5 * ulps) + np.ceil(0.5 * ulps)
