"""⊕, ⊗ and FMA on single numbers: the exact rational result, rounded once.

These are slow and obviously right. They share no arithmetic with the compiled loops, which are
tested against them.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from fpcheck.reference.arithmetic.formats import Format


def add(fmt: Format, a: float, b: float) -> float:
    """a ⊕ b."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a + b
    if a == 0 and b == 0:
        return a + b if fmt.has_negative_zero else 0.0
    return fmt.round_exact(Fraction(a) + Fraction(b))


def multiply(fmt: Format, a: float, b: float) -> float:
    """a ⊗ b."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b
    if a == 0 or b == 0:
        return a * b if fmt.has_negative_zero else 0.0
    a_numerator, a_denominator = a.as_integer_ratio()
    b_numerator, b_denominator = b.as_integer_ratio()
    return fmt.round_ratio(a_numerator * b_numerator, a_denominator * b_denominator)


def fma(fmt: Format, a: float, b: float, c: float) -> float:
    """a·b + c, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if a == 0 or b == 0:
        return add(fmt, a * b, c)
    return fmt.round_exact(Fraction(a) * Fraction(b) + Fraction(c))


def dot(fmt: Format, weights: Sequence[float], values: Sequence[float]) -> float:
    """(w[0]⊗v[0] ⊕ w[1]⊗v[1]) ⊕ ..., from left to right."""
    total, *products = (multiply(fmt, w, v) for w, v in zip(weights, values, strict=True))
    for product in products:
        total = add(fmt, total, product)
    return total
