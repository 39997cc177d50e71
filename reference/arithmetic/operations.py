"""⊕, ⊗, ⊘ and FMA on NumPy arrays, for any format. Nothing here is compiled, so it starts at once.

Each `near_` function gives a float64 that rounds into the format as the exact result does, in
the mode given.
"""

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats, as_floats


def products_fit_float64(fmt: Format) -> bool:
    """Whether float64 holds every product of two values."""
    return fmt.mantissa_bits <= 25 and fmt.exponent_bits <= 9


def _one_by_one(operation: Callable[..., float], fmt: Format, *operands: Floats) -> Floats:
    """Apply an exact scalar operation to each element. This is the slow path of wide formats."""
    return as_floats(np.frompyfunc(partial(operation, fmt), len(operands), 1)(*operands))


def sum_and_error(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b in float64, and exactly what that lost: Knuth's TwoSum."""
    total = a + b
    b_in_total = total - a
    return total, (a - (total - b_in_total)) + (b - b_in_total)


def product_and_error(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a·b in float64, and exactly what that lost, by Dekker's method. NaN near the range's ends."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    is_safe = ((np.abs(product) > 2.0**-900) | (a == 0) | (b == 0)) & np.isfinite(error)
    return np.where(is_safe, product, np.nan), np.where(is_safe, error, np.nan)


def _halves(x: Floats) -> tuple[Floats, Floats]:
    """Two numbers of at most 26 bits that add up to x: Veltkamp's split."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _sum_to_odd(a: Floats, b: Floats) -> Floats:
    """a + b, with the last bit set if any was lost. That survives any shorter rounding."""
    total, lost = sum_and_error(a, b)
    if np.count_nonzero(lost) == 0:  # quicker than any() on a small array
        return total
    is_even = (as_floats(total).view(np.int64) & 1) == 0
    return np.where(is_even & (np.abs(lost) > 0), np.nextafter(total, lost * np.inf), total)


def _sum_to_odd_in(mode: RoundingMode, a: Floats, b: Floats) -> Floats:
    """`_sum_to_odd`, with the zero and the overflow that the mode needs."""
    if mode == "nearest-even":
        return _sum_to_odd(a, b)
    # Terms that cancel give -0 when rounding down, and +0 in every other mode.
    total = -_sum_to_odd(-a, -b) if mode == "down" else _sum_to_odd(a, b)
    # A mode may treat a huge sum otherwise than ∞.
    is_finite = np.isfinite(a) & np.isfinite(b)
    return np.where(is_finite, np.clip(total, -sys.float_info.max, sys.float_info.max), total)


def _is_native(fmt: Format, mode: RoundingMode) -> bool:
    """Whether the processor's own float64 operation is the one asked for."""
    return fmt.name == "float64" and mode == "nearest-even"


def near_sum(fmt: Format, a: Floats, b: Floats, mode: RoundingMode = "nearest-even") -> Floats:
    with np.errstate(all="ignore"):
        if _is_native(fmt, mode):
            return a + b
        if fmt.mantissa_bits <= 50:  # rounding to odd needs two spare bits
            return _sum_to_odd_in(mode, a, b)
        return _one_by_one(partial(exact.add, mode=mode), fmt, a, b)


def near_product(fmt: Format, a: Floats, b: Floats, mode: RoundingMode = "nearest-even") -> Floats:
    with np.errstate(all="ignore"):
        if products_fit_float64(fmt) or _is_native(fmt, mode):
            return a * b
        return _one_by_one(partial(exact.multiply, mode=mode), fmt, a, b)


def near_fma(
    fmt: Format, a: Floats, b: Floats, c: Floats, mode: RoundingMode = "nearest-even"
) -> Floats:
    with np.errstate(all="ignore"):
        if products_fit_float64(fmt):
            return _sum_to_odd_in(mode, a * b, c)
        if _is_native(fmt, mode):  # in a wide accumulator, the products are mostly exact
            product, error = product_and_error(a, b)
            if (error == 0).all():
                return product + c
        return _one_by_one(partial(exact.fma, mode=mode), fmt, a, b, c)


def add(fmt: Format, a: ArrayLike, b: ArrayLike, mode: RoundingMode = "nearest-even") -> Floats:
    """a ⊕ b elementwise."""
    return fmt.round(near_sum(fmt, as_floats(a), as_floats(b), mode), mode)


def multiply(
    fmt: Format, a: ArrayLike, b: ArrayLike, mode: RoundingMode = "nearest-even"
) -> Floats:
    """a ⊗ b elementwise."""
    return fmt.round(near_product(fmt, as_floats(a), as_floats(b), mode), mode)


def fma(
    fmt: Format, a: ArrayLike, b: ArrayLike, c: ArrayLike, mode: RoundingMode = "nearest-even"
) -> Floats:
    """a·b + c elementwise, rounded once."""
    return fmt.round(near_fma(fmt, as_floats(a), as_floats(b), as_floats(c), mode), mode)


def _quotient(fmt: Format, a: float, b: float, mode: RoundingMode) -> float:
    if a and b and math.isfinite(a) and math.isfinite(b):
        return fmt.round_exact(Fraction(a) / Fraction(b), mode)
    return float(np.divide(a, b))


def divide(fmt: Format, a: ArrayLike, b: ArrayLike, mode: RoundingMode = "nearest-even") -> Floats:
    """a ⊘ b elementwise. A quotient of p-bit numbers may be rounded to 2p + 2 bits first."""
    a, b = as_floats(a), as_floats(b)
    with np.errstate(all="ignore"):
        if (products_fit_float64(fmt) and fmt.mantissa_bits < 25) or _is_native(fmt, mode):
            return fmt.round(a / b, mode)
        return fmt.round(_one_by_one(partial(_quotient, mode=mode), fmt, a, b), mode)


def storable(fmt: Format, values: ArrayLike) -> Floats:
    """Test inputs, rounded. In a format that has no NaN, the largest value stands in for it."""
    rounded = fmt.round(values)
    return rounded if fmt.has_nan else np.nan_to_num(rounded, nan=fmt.largest)


def flushed(fmt: Format, values: Floats) -> Floats:
    """The values with each subnormal replaced by a zero of its sign."""
    zeros = np.copysign(0, values) if fmt.has_negative_zero else 0.0
    return np.where(np.abs(values) < 2.0**fmt.emin, zeros, values)


def signed_ulps(fmt: Format, a: Floats, b: Floats) -> Floats:
    """The steps of the format from b up to a.

    ∞ is one step past the largest value, and NaN is infinitely far from everything.
    """
    is_unordered = np.isnan(a) | np.isnan(b)
    end = fmt.ordinals(np.where(is_unordered, 0.0, a))
    start = fmt.ordinals(np.where(is_unordered, 0.0, b))
    # Across zero, the difference of two float64 ordinals can overflow an int64.
    steps = np.where((end < 0) == (start < 0), end - start, end - start.astype(np.float64))
    return np.where(is_unordered, np.inf, steps)
