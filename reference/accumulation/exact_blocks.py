"""One fused step in exact rationals, for any format.

This is slow and obviously right. It shares no arithmetic with the compiled loop in `block_kernel`,
which is tested against it, and it serves the formats that are too wide for that loop.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import rounded_quotient

_TWO = Fraction(2)


def fused_step(
    rules: Arithmetic, fmt: Format, pairs: Sequence[tuple[float, float]], total: float
) -> float:
    """The running sum after the products of these pairs of factors have been added to it."""
    accumulator, operands = rules.accumulator_for(fmt), rules.operands_for(fmt)
    not_finite = [x * y for x, y in [*pairs, (total, 1.0)] if not _are_finite(x, y)]
    if not_finite:
        return float(accumulator.round(sum(not_finite)))
    pairs = [(x, y) for x, y in pairs if x != 0 and y != 0]
    products = [Fraction(x) * Fraction(y) for x, y in pairs]
    exponents = [_exponent(operands, x) + _exponent(operands, y) for x, y in pairs]
    if rules.alignment_bits is None:
        return _rounded(rules, fmt, sum(products, Fraction(total)))
    if rules.late_join_bits is None:
        if total != 0:
            exponents.append(_exponent(accumulator, total))
        quantum = _TWO ** (max(exponents, default=0) - rules.alignment_bits)
        aligned = sum(math.trunc(term / quantum) for term in [*products, Fraction(total)])
        return _rounded(rules, fmt, aligned * quantum)
    quantum = _TWO ** (max(exponents, default=0) - rules.alignment_bits)
    dot = sum(math.trunc(product / quantum) for product in products) * quantum
    greatest = max([*exponents, _exponent(accumulator, total)])
    joined = _cut_down(dot, greatest - rules.late_join_bits - 1)
    joined += _cut_down(Fraction(total), greatest - rules.alignment_bits)
    joined = _cut_down(joined, _exponent(accumulator, joined) - rules.late_join_bits)
    return _rounded(rules, fmt, joined)


def _are_finite(x: float, y: float) -> bool:
    return math.isfinite(x) and math.isfinite(y)


def _exponent(fmt: Format, number: Fraction | float) -> int:
    """A subnormal, and zero, count at the exponent of the least normal value."""
    if number == 0:
        return fmt.emin
    numerator, denominator = number.as_integer_ratio()  # the second is a power of two
    return max(abs(numerator).bit_length() - denominator.bit_length(), fmt.emin)


def _cut_down(number: Fraction, exponent: int) -> Fraction:
    """The greatest multiple of 2^exponent that is not above the number."""
    return math.floor(number / _TWO**exponent) * _TWO**exponent


def _rounded(rules: Arithmetic, fmt: Format, number: Fraction) -> float:
    """A zero is +0, and a result past the largest value overflows in every mode."""
    accumulator = rules.accumulator_for(fmt)
    ulp = _TWO ** (_exponent(accumulator, number) - rules.block_bits_for(fmt))
    ulps = abs(number) / ulp
    size = ulp * rounded_quotient(
        ulps.numerator, ulps.denominator, rules.block_rounding, is_negative=number < 0
    )
    if size == 0:
        return 0.0
    result = accumulator.overflow if size > accumulator.largest else float(size)
    return -result if number < 0 else result
