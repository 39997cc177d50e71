"""⊕ and ⊗ on single numbers, as `arithmetic.exact` gives them and several times as fast.

The result is taken in float64, and rounded again. Every midpoint of the format is a float64, so the
first rounding can move a number onto a midpoint but not past it. Midpoints, zeros and overflows go
to the exact arithmetic.
"""

import math

from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arithmetic.formats import Format

_MOST_MANTISSA_BITS = 50
_MOST_SIZE = 2.0**960  # the addend below must be finite


def quickly_rounded(fmt: Format, number: float) -> float | None:
    """The nearest value, or None where that takes the exact number."""
    size = abs(number)
    if not fmt.smallest <= size <= fmt.largest or not fmt.is_signed:
        return None
    if fmt.mantissa_bits > _MOST_MANTISSA_BITS or size > _MOST_SIZE:
        is_float64 = fmt.mantissa_bits == 52 and fmt.exponent_bits == 11
        return number if is_float64 else None
    exponent = math.frexp(size)[1] - 1
    ulp = math.ldexp(1.0, (exponent if exponent > fmt.emin else fmt.emin) - fmt.mantissa_bits)
    addend = ulp * 1.5 * 2.0**52  # its own ulp in float64 is `ulp`
    rounded = (number + addend) - addend
    return None if 2 * abs(rounded - number) == ulp else rounded


def add(fmt: Format, a: float, b: float) -> float:
    """a ⊕ b."""
    return quickly_rounded(fmt, float(a) + float(b)) or exact.add(fmt, a, b)


def multiply(fmt: Format, a: float, b: float) -> float:
    """a ⊗ b."""
    return quickly_rounded(fmt, float(a) * float(b)) or exact.multiply(fmt, a, b)
