"""What an engine may return for each entry of an array: a range of numbers, NaN, or anything."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats, Mask

MARGIN = 1 + 2.0**-30  # for the rounding of a bound's own few float64 operations


class Bounds(NamedTuple):
    """Each entry is of one of three kinds.

    - low ≤ high: a number in that range, whose ends may be infinite. NaN is not allowed.
    - low = +∞ and high = -∞: no number is allowed, so the entry must be NaN.
    - Both NaN: the entry is open, and anything is allowed.
    """

    low: Floats
    high: Floats

    @classmethod
    def exactly(cls, values: Floats) -> "Bounds":
        """Each value is required, NaN too."""
        return cls(values, values).nan_where(np.isnan(values))

    @property
    def is_finite(self) -> Mask:
        return np.isfinite(self.low) & np.isfinite(self.high)

    @property
    def is_infinite(self) -> Mask:
        """Where ∞ of one sign is required."""
        return np.asarray(np.isinf(self.low) & (self.low == self.high))

    @property
    def is_nan(self) -> Mask:
        """Where NaN is required."""
        return np.asarray(self.low > self.high)

    @property
    def is_single(self) -> Mask:
        """Where one result is required: a number, ∞ or NaN."""
        return np.asarray(self.low >= self.high)

    @property
    def is_open(self) -> Mask:
        return np.isnan(self.low) | np.isnan(self.high)

    @property
    def allows_any_number(self) -> Mask:
        return np.asarray(self.is_open | ((self.low == -np.inf) & (self.high == np.inf)))

    def allows(self, got: Floats) -> Mask:
        is_within = (self.low <= got) & (got <= self.high)
        return self.is_open | is_within | (self.is_nan & np.isnan(got))

    def open_where(self, places: Mask) -> "Bounds":
        """Allow anything at those places, and at each entry of which only one end is NaN."""
        places = places | self.is_open
        if not places.any():
            return self
        return Bounds(np.where(places, np.nan, self.low), np.where(places, np.nan, self.high))

    def nan_where(self, places: Mask) -> "Bounds":
        """Require NaN at those places."""
        if not places.any():
            return self
        return Bounds(np.where(places, np.inf, self.low), np.where(places, -np.inf, self.high))

    def exactly_where(self, places: Mask, values: Floats | float) -> "Bounds":
        """Require the values at those places."""
        if not places.any():
            return self
        return Bounds(np.where(places, values, self.low), np.where(places, values, self.high))

    def hull(self, other: "Bounds") -> "Bounds":
        """What either allows. "NaN or a number" is none of the three kinds, so it is left open."""
        both = Bounds(np.minimum(self.low, other.low), np.maximum(self.high, other.high))
        return both.open_where(self.is_nan != other.is_nan)

    def intersection(self, other: "Bounds") -> "Bounds":
        """Of two bounds that both hold every result. Where one is open, the other decides."""
        return Bounds(np.fmax(self.low, other.low), np.fmin(self.high, other.high))

    def with_zero_below(self, least_normal: float) -> "Bounds":
        """These bounds, after subnormals may have been flushed."""
        low, high = self
        return Bounds(
            np.where(np.abs(low) < least_normal, np.minimum(low, 0), low),
            np.where(np.abs(high) < least_normal, np.maximum(high, 0), high),
        )


def lowest_bit(values: Floats) -> Floats:
    """The greatest power of two that divides each finite value; ∞ for 0."""
    sizes = np.abs(values)
    bits = sizes.view(np.int64)
    without_lowest = bits - 1
    without_lowest &= bits
    has_mantissa_bit = (bits << 12) != 0
    without_lowest *= has_mantissa_bit  # a power of two loses its only bit
    sizes -= without_lowest.view(np.float64)
    sizes[sizes == 0] = np.inf
    return sizes
