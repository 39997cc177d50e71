"""float64 arithmetic on upper bounds, and on bounds that grow with the radius of a ball."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arrays import Floats, as_floats

ROUNDOFF = 2.0**-53
TINY = 2.0**-1022  # the most that one float64 operation loses to underflow, even if it flushes


def up(values: ArrayLike) -> Floats:
    """At least any real number that rounds to `values`."""
    return np.nextafter(as_floats(values), np.inf)


def down(values: ArrayLike) -> Floats:
    """At most any real number that rounds to `values`."""
    return np.nextafter(as_floats(values), -np.inf)


def float_above(number: Fraction) -> float:
    """The least float64 that is at least `number`."""
    try:
        nearest = float(number)
    except OverflowError:
        return math.inf if number > 0 else -float(np.finfo(np.float64).max)
    return nearest if nearest >= number else math.nextafter(nearest, math.inf)


def float_below(number: Fraction) -> float:
    """The greatest float64 that is at most `number`."""
    return -float_above(-number)


@dataclass(frozen=True)
class Bound:
    """An upper bound, fixed + rate·ε, on a quantity ≥ 0 over a ball of radius ε.

    Sums and products round up. A plain number or array in them must itself be an upper bound.
    """

    fixed: ArrayLike
    rate: ArrayLike = 0.0

    def __add__(self, other: "Bound | ArrayLike") -> "Bound":
        term = other if isinstance(other, Bound) else Bound(other)
        return Bound(up(np.add(self.fixed, term.fixed)), up(np.add(self.rate, term.rate)))

    def __mul__(self, factor: ArrayLike) -> "Bound":
        return Bound(up(np.multiply(self.fixed, factor)), up(np.multiply(self.rate, factor)))

    def at(self, radius: ArrayLike) -> Floats:
        """The bound for a ball of that radius."""
        return up(np.add(self.fixed, up(np.multiply(self.rate, radius))))

    def radius_below(self, limit: ArrayLike) -> Floats:
        """A radius up to which the bound is strictly under `limit`; -∞ if there is none."""
        slack = down(np.subtract(limit, self.fixed))
        radius = np.maximum(down(slack / up(self.rate)), 0.0)
        return np.where((slack > 0) & ~np.isnan(radius), radius, -np.inf)


@lru_cache(maxsize=1024)
def gamma(roundings: int, roundoff: float = ROUNDOFF) -> float:
    """At least (1 + roundoff)^roundings - 1."""
    if roundings <= 1:
        return roundings * roundoff
    first, second = gamma(roundings // 2, roundoff), gamma((roundings + 1) // 2, roundoff)
    return float(up(up(first + second) + up(first * second)))


def above_sum(computed: ArrayLike, terms: int) -> Floats:
    """At least the exact sum of `terms` products ≥ 0, from that sum in float64, in any order."""
    return up(up(np.add(computed, 2 * terms * TINY)) * up(1 + gamma(2 * terms)))


def row_norms(rows: Floats) -> Floats:
    """At least the Euclidean length of each row."""
    exponents = np.frexp(np.abs(rows).max(axis=-1))[1]
    scaled = np.ldexp(rows, -exponents[..., None])  # so that no square overflows
    squares = above_sum(np.einsum("...k,...k->...", scaled, scaled), rows.shape[-1] + 1)
    return up(np.ldexp(up(np.sqrt(squares)), exponents))
