"""Matrices of numbers, each known to within a radius, in float64.

Every step adds its own rounding to the radius. The radii are rounded too, by far less than the
factor `SAFETY` that whoever reads one applies.
"""

from dataclasses import dataclass

import numpy as np

from fpcheck.reference.activations import elementary
from fpcheck.reference.arrays import Floats

SAFETY = 1 + 2.0**-20
UNIT = 2.0**-53
UNDERFLOW = 2.0**-1000  # an absolute error that covers any underflow, and exp(-700)

# In `elementary.exp`, the reduced argument r is off by UNIT/2, the series times r by 2 UNIT of the
# result, and the last addition by one. `elementary.log` of a number from 1 adds two parts, each
# within 5 UNIT, of which the second may cancel half of the first.
_EXP_ERROR = 4 * UNIT
_LOG_ERROR = 16 * UNIT


@dataclass(frozen=True, kw_only=True)
class Balls:
    middle: Floats
    radius: Floats

    @classmethod
    def exactly(cls, numbers: Floats) -> "Balls":
        return cls(middle=numbers, radius=np.zeros((len(numbers), 1)))

    @classmethod
    def rounded(cls, middle: Floats, inherited: Floats | float = 0.0) -> "Balls":
        """The result of one operation, whose operands were uncertain by `inherited` in all."""
        radius = np.abs(middle)
        radius *= UNIT
        radius += inherited
        radius += UNDERFLOW
        return cls(middle=middle, radius=radius)

    def __add__(self, other: "Balls") -> "Balls":
        return Balls.rounded(self.middle + other.middle, self.radius + other.radius)

    def __sub__(self, other: "Balls") -> "Balls":
        return Balls.rounded(self.middle - other.middle, self.radius + other.radius)

    def __mul__(self, other: "Balls") -> "Balls":
        inherited = self.radius * (np.abs(other.middle) + other.radius)
        inherited = inherited + np.abs(self.middle) * other.radius
        return Balls.rounded(self.middle * other.middle, inherited)

    def _relative_radius(self) -> Floats:
        """The radius as a share of the least member, and ∞ unless all members are positive."""
        least = self.middle - self.radius
        return np.where(least > 0, self.radius / least, np.inf)

    def reciprocal(self) -> "Balls":
        """Of positive numbers."""
        middle = 1 / self.middle
        return Balls.rounded(middle, middle * self._relative_radius())

    def sqrt(self) -> "Balls":
        middle = np.sqrt(self.middle)
        return Balls.rounded(middle, middle * self._relative_radius() / 2)

    def log(self) -> "Balls":
        """Of numbers from 1."""
        middle = elementary.log(self.middle)
        return Balls(middle=middle, radius=np.abs(middle) * _LOG_ERROR + self._relative_radius())

    def exp(self) -> "Balls":
        """Of numbers up to 0, -∞ included, that are off by no more than one rounding."""
        is_near = self.middle >= -elementary.EXP_REACH
        middle = np.where(is_near, elementary.exp(np.where(is_near, self.middle, 0.0)), 0.0)
        shift = np.where(is_near, self.radius, 0.0)
        return Balls(middle=middle, radius=middle * (shift + _EXP_ERROR) + UNDERFLOW)

    def scaled(self, exponents: Floats) -> "Balls":
        """Times 2 to those powers."""
        powers = exponents.astype(np.int32)
        radius = np.ldexp(self.radius, powers) + UNDERFLOW
        return Balls(middle=np.ldexp(self.middle, powers), radius=radius)

    def total(self) -> "Balls":
        """The sum of each row, as a column.

        Each term is split at a power of two so large that the upper parts add up exactly.
        """
        length = self.middle.shape[1]
        largest = np.abs(self.middle).max(axis=1, keepdims=True)
        split = np.ldexp(2.0, np.frexp(largest * length)[1])
        upper = (self.middle + split) - split
        lower = self.middle - upper
        lost = 2 * length * UNIT * row_sums(np.abs(lower))
        inherited = row_sums(np.broadcast_to(self.radius, self.middle.shape))
        return Balls.rounded(row_sums(upper) + row_sums(lower), inherited + lost)

    def mean(self) -> "Balls":
        length = self.middle.shape[1]
        total = self.total()
        return Balls.rounded(total.middle / length, total.radius / length)


def row_sums(terms: Floats) -> Floats:
    return np.asarray(terms.sum(axis=1, keepdims=True))


def row_means(terms: Floats) -> Floats:
    return np.asarray(terms.mean(axis=1, keepdims=True))


def row_maxima(terms: Floats) -> Floats:
    return np.asarray(terms.max(axis=1, keepdims=True))
