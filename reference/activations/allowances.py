"""Which results of a function pass, for a limit in ulps. The rules are those of an audit."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations.edges import LEFT, RIGHT
from fpcheck.reference.activations.functions import RealFunction, get_function
from fpcheck.reference.activations.many_points import Rounded
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats, Mask

MAX_ULPS = 2**50  # more could carry an ordinal of float64 out of an int64
_WIDEST_EXPONENT = 11  # bits


class Ranges(NamedTuple):
    """For each point the least and the greatest result that passes, or NaN if there is none."""

    low: Floats
    high: Floats

    def hold(self, values: Floats) -> Mask:
        return np.asarray((self.low <= values) & (values <= self.high))

    def joined(self, other: "Ranges") -> "Ranges":
        return Ranges(low=np.fmin(self.low, other.low), high=np.fmax(self.high, other.high))

    def only_where(self, mask: Mask) -> "Ranges":
        return Ranges(low=np.where(mask, self.low, np.nan), high=np.where(mask, self.high, np.nan))


def around(fmt: Format, values: Floats, ulps: int) -> Ranges:
    """The finite values within so many steps of each finite one."""
    is_finite = np.isfinite(values)
    places = fmt.ordinals(np.where(is_finite, values, fmt.largest))
    first, last = fmt.ordinal_range()
    low, high = np.maximum(places - ulps, first), np.minimum(places + ulps, last)
    return Ranges(low=fmt.from_ordinals(low), high=fmt.from_ordinals(high)).only_where(is_finite)


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """What a kernel for `function` may return. Its methods take rows of points.

    A result may be `max_ulps` steps from the correctly rounded one. With a `factor_format`, it may
    also be the rounded product of two factors that are each that near in that format.
    """

    function: RealFunction
    format: Format
    mode: RoundingMode = "nearest-even"
    max_ulps: int = 1
    factor_format: Format | None = None

    def right(self, x: Floats, y: Floats) -> Rounded:
        return self.function.rounded(x, y, format=self.format, mode=self.mode)

    def passes(self, got: Floats, x: Floats, y: Floats, right: Rounded) -> Mask:
        """Which results are certainly allowed. The sign of a zero is not looked at.

        Where the function has no value that is NaN, or an infinity to which it may tend there.
        """
        is_known = right.status != Status.UNKNOWN
        passes = (got == right.numbers) | (np.isnan(got) & np.isnan(right.numbers) & is_known)
        # Nearly all others are a step or two away, which takes no more evaluation to see.
        others = np.flatnonzero(~passes)
        near = around(self.format, right.numbers[others], self.max_ulps)
        passes[others] = near.hold(got[others])
        others = np.flatnonzero(~passes)
        ranges = self.ranges(x[others], y[others], right.select(others))
        passes[others] = ranges.hold(got[others])
        poles = np.flatnonzero(np.isinf(got) & (right.status == Status.UNDEFINED))
        passes[poles] = self._may_tend_to(got[poles], x[poles], y[poles])
        return np.asarray(passes)

    def ranges(self, x: Floats, y: Floats, right: Rounded) -> Ranges:
        """The numbers that are certainly allowed."""
        ranges = around(self.format, right.numbers, self.max_ulps)
        is_decided = right.status == Status.DECIDED
        is_infinite = np.isinf(right.numbers)
        ranges = ranges.joined(Ranges(right.numbers, right.numbers).only_where(is_infinite))
        has_factors = self.factor_format is not None
        rules = (
            (self._short_of_overflow, is_decided & ~np.isfinite(right.numbers)),
            (self._between_slopes, is_decided & (self.function.by is not None)),
            (self._products_of_rounded_factors, is_decided & has_factors),
            (self._near_both_candidates, right.status == Status.UNKNOWN),
        )
        for rule, applies in rules:
            if applies.any():
                so_far = Ranges(low=ranges.low[applies], high=ranges.high[applies])
                ranges.low[applies], ranges.high[applies] = so_far.joined(
                    rule(x[applies], y[applies])
                )
        return ranges

    def _short_of_overflow(self, x: Floats, y: Floats) -> Ranges:
        """The largest float is one step from ∞, but no last-bit error for a result far beyond it.

        So the steps are counted in a format with more range. float64 has none, and must overflow.
        """
        wide = Format(_WIDEST_EXPONENT, max(self.format.mantissa_bits, 1))
        unbounded = self.function.rounded(x, y, format=wide, mode=self.mode).numbers
        low, high = around(wide, unbounded, self.max_ulps)
        largest = self.format.largest
        ranges = Ranges(low=np.maximum(low, -largest), high=np.minimum(high, largest))
        return ranges.only_where(ranges.low <= ranges.high)

    def _between_slopes(self, x: Floats, y: Floats) -> Ranges:
        """At a kink with no declared slope, any slope from the left to the right one will do."""
        assert self.function.by is not None
        whole = RealFunction(self.function.definition)
        sides = []
        for side in (LEFT, RIGHT):
            slope = whole.derivative(self.function.by, side=side)
            rounded = slope.rounded(x, y, format=self.format, mode=self.mode)
            sides.append(around(self.format, rounded.numbers, self.max_ulps))
        return sides[0].joined(sides[1])

    def _products_of_rounded_factors(self, x: Floats, y: Floats) -> Ranges:
        """A product is monotone in each factor, so its extremes are at the ends of their ranges."""
        assert self.function.factors is not None
        of_x, of_y = self.function.factors
        ends = itertools.product(self._factor_range(of_x, x), self._factor_range(of_y, y))
        multiply = get_function("x*y")
        products = [
            multiply.rounded(a, b, format=self.format, mode=self.mode).numbers for a, b in ends
        ]
        return Ranges(low=np.fmin.reduce(products), high=np.fmax.reduce(products))

    def _factor_range(self, factor: RealFunction, x: Floats) -> Ranges:
        """A factor may not overflow, and one that takes no computing has no error of its own."""
        assert self.factor_format is not None
        rounded = factor.rounded(x, format=self.factor_format).numbers
        ulps = 0 if factor.is_input_or_constant else self.max_ulps
        return around(self.factor_format, rounded, ulps)

    def _near_both_candidates(self, x: Floats, y: Floats) -> Ranges:
        """Which way a seeming tie goes does not matter to a result that is near enough to both."""
        below, above = (self.format.round(end, self.mode) for end in self.function.enclosure(x, y))
        low = around(self.format, above, self.max_ulps).low
        high = around(self.format, below, self.max_ulps).high
        return Ranges(low=low, high=high).only_where(low <= high)

    def _may_tend_to(self, infinities: Floats, x: Floats, y: Floats) -> Mask:
        """At a finite point it takes a pole of that sign. At an infinite one, nothing is known."""
        may_tend = ~(np.isnan(x) | np.isnan(y))
        finite = np.isfinite(x) & np.isfinite(y)
        may_tend[finite] = self.function.has_pole(x[finite], y[finite], np.sign(infinities[finite]))
        return may_tend
