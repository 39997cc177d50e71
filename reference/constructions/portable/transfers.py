"""The two products of a backward pass that are rounded. They remove the mantissa of h."""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.scalars import multiply


@lru_cache(maxsize=2**12)
def reciprocal_pair(fmt: Format, mantissa: float) -> tuple[float, float]:
    """Transfer: weights a and b with (mantissa ⊗ a) ⊗ b = 1, and mantissa ⊗ a from 1 to below 2.

    An engine may skip those roundings in a 16-bit format. The result is then under a quarter of an
    ulp above 1, which is too near to change a g. It is never below 1, where g could be flushed.
    """
    if fmt.bits <= 16:
        return _closest_pair(fmt, mantissa)
    below = fmt.round_exact(2 / Fraction(mantissa), "toward-zero")
    for weight in (below, fmt.next_up(below)):
        if multiply(fmt, mantissa, weight) == 2:
            return weight / 2, 1.0
    return below, fmt.next_up(1.0) / 2  # the first product is the value below 2


def _closest_pair(fmt: Format, mantissa: float) -> tuple[float, float]:
    """The best of all pairs. Products of three 16-bit values are exact in float64."""
    first = fmt.values(0.5, 2)
    first = first[(mantissa * first >= 1) & (fmt.round(mantissa * first) < 2)]
    products = mantissa * first
    unrounded_or_not = np.stack([products, fmt.round(products)])
    second = fmt.round(1 / unrounded_or_not.min(axis=0), "up")
    best = (unrounded_or_not.max(axis=0) * second).argmin()
    return float(first[best]), float(second[best])
