"""⊕, ⊗ and FMA on single numbers: the exact rational result, rounded once.

These are slow and obviously right. They share no arithmetic with the compiled loops, which are
tested against them.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode


def _exact_zero(fmt: Format, a: float, b: float, mode: RoundingMode) -> float:
    """The sum of two terms that cancel: -0 if both are -0, or if either is negative in "down"."""
    negative_terms = [math.copysign(1, term) < 0 for term in (a, b)]
    is_negative = any(negative_terms) if mode == "down" else all(negative_terms)
    return -0.0 if is_negative and fmt.has_negative_zero else 0.0


def add(fmt: Format, a: float, b: float, mode: RoundingMode = "nearest-even") -> float:
    """a ⊕ b."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a + b
    if a == -b:
        return _exact_zero(fmt, a, b, mode)
    return fmt.round_exact(Fraction(a) + Fraction(b), mode)


def multiply(fmt: Format, a: float, b: float, mode: RoundingMode = "nearest-even") -> float:
    """a ⊗ b."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b
    if a == 0 or b == 0:
        return a * b if fmt.has_negative_zero else 0.0
    a_numerator, a_denominator = a.as_integer_ratio()
    b_numerator, b_denominator = b.as_integer_ratio()
    return fmt.round_ratio(a_numerator * b_numerator, a_denominator * b_denominator, mode)


def fma(fmt: Format, a: float, b: float, c: float, mode: RoundingMode = "nearest-even") -> float:
    """a·b + c, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if a == 0 or b == 0:
        return add(fmt, a * b, c, mode)
    total = Fraction(a) * Fraction(b) + Fraction(c)
    if total == 0:
        return _exact_zero(fmt, -c, c, mode)
    return fmt.round_exact(total, mode)


def dot(fmt: Format, weights: Sequence[float], values: Sequence[float]) -> float:
    """(w[0]⊗v[0] ⊕ w[1]⊗v[1]) ⊕ ..., from left to right."""
    total, *products = (multiply(fmt, w, v) for w, v in zip(weights, values, strict=True))
    for product in products:
        total = add(fmt, total, product)
    return total
