"""Pairs of floats whose exact sum or product lies halfway between two neighbouring floats."""

import math
from fractions import Fraction
from typing import Literal

from hypothesis import strategies as st

from fpcheck.reference import Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.strategies.number import floats


@st.composite
def ties(
    draw: st.DrawFn, fmt: str | Format, *, operation: Literal["add", "multiply"] = "add"
) -> tuple[float, float]:
    """Pairs whose exact sum, or product, lies halfway between two neighbours."""
    fmt = get_format(fmt).require_signed("sums and products")
    signs = st.sampled_from([1, -1])
    sign = draw(signs)
    if operation == "multiply":
        a, b = _tied_product(draw, fmt)
        a *= draw(signs)
    else:
        a, b = _tied_sum(draw, fmt)
    if draw(st.booleans()):
        return sign * b, sign * a
    return sign * a, sign * b


def _tied_sum(draw: st.DrawFn, fmt: Format) -> tuple[float, float]:
    """A value and half the gap to a neighbour. Whole ulps may then move from one to the other."""
    value = draw(floats(fmt, min_value=2.0 ** (fmt.emin + 1)))
    half_gap = (value - fmt.next_down(value)) / 2
    if half_gap >= fmt.smallest and draw(st.booleans()):
        return value, -half_gap
    ulps = draw(st.just(0) | st.integers(0, 2**fmt.mantissa_bits - 1))
    return value - ulps * fmt.ulp(value), (ulps + 0.5) * fmt.ulp(value)


def _tied_product(draw: st.DrawFn, fmt: Format) -> tuple[float, float]:
    """Two odd numbers, each times a power of two.

    Their product is a tie if it has one bit more than the format holds, or if its last bit is
    worth half the smallest subnormal.
    """
    precision = fmt.mantissa_bits + 1
    lowest_exponent = fmt.emin - fmt.mantissa_bits
    bits = draw(st.integers(1, precision // 2 + 1))
    first = draw(_odd_numbers(2 ** (bits - 1), 2**bits - 1))
    # A second factor in this range gives the product exactly one bit too many.
    least = (2**precision // first + 1) | 1
    most = min((2 ** (precision + 1) - 1) // first, 2**precision - 1)
    if least <= most and draw(st.integers(0, 3)) < 3:
        second = draw(_odd_numbers(least, most))
        exponent = draw(st.integers(lowest_exponent - 1, _highest_exponent(fmt, first * second)))
    else:
        second = draw(_odd_numbers(1, most))
        exponent = lowest_exponent - 1
    # Share the product's exponent between the factors, so that both are values of the format.
    least_share = max(lowest_exponent, exponent - _highest_exponent(fmt, second))
    most_share = min(_highest_exponent(fmt, first), exponent - lowest_exponent)
    share = draw(st.integers(least_share, most_share))
    return math.ldexp(first, share), math.ldexp(second, exponent - share)


def _odd_numbers(least: int, most: int) -> st.SearchStrategy[int]:
    return st.integers(least // 2, (most - 1) // 2).map(lambda half: 2 * half + 1)


def _highest_exponent(fmt: Format, whole: int) -> int:
    """The greatest k for which whole·2^k is at most the largest finite value."""
    exponent = fmt.emax + 1 - whole.bit_length()
    if whole * Fraction(2) ** exponent > fmt.largest:
        return exponent - 1
    return exponent
