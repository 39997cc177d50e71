"""What finite terms may give when a product or a partial sum overflows on the way.

Rounding is monotone, so a sum can overflow upward only if its positive terms alone would, and
likewise downward. What follows depends on the formats: ∞, their largest value, or NaN.
"""

from typing import Literal, NamedTuple

import numpy as np

from fpcheck.reference.accumulation.bounds import MARGIN, Bounds
from fpcheck.reference.accumulation.factors import Factors
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Mask

_HALF_RANGE = 2.0**-512  # on both factors, it brings float64's overflow threshold to 1


class _Sides(NamedTuple):
    """A size for the positive terms of each sum, and one for the negative terms."""

    above: Floats
    below: Floats


def _saturating_formats(roundings: Roundings) -> list[Format]:
    formats = [roundings.products, *roundings.sum_formats]
    return [fmt for fmt in formats if fmt.saturates or roundings.is_clipped(fmt)]


def overflow_result(roundings: Roundings) -> Literal["infinity", "largest", "nan"]:
    """What an overflow inside a sum gives. Where the formats differ, it is the worst of theirs."""
    saturating = _saturating_formats(roundings)
    for fmt in (roundings.products, *roundings.sum_formats):
        if not fmt.has_infinity and fmt not in saturating:
            return "nan"
    return "largest" if saturating else "infinity"


def _sums_by_sign(left: Bounds, right: Bounds, biases: Bounds, scale: float) -> _Sides:
    """With each factor scaled. `high` stands for a positive factor, `low` for a negative one."""

    def sides(factors: Bounds) -> _Sides:
        above, below = np.maximum(factors.high, 0), np.maximum(-factors.low, 0)
        return _Sides(above=above * scale, below=below * scale)

    a, b, c = sides(left), sides(right), sides(biases)
    return _Sides(
        above=a.above @ b.above.T + a.below @ b.below.T + c.above * scale,
        below=a.above @ b.below.T + a.below @ b.above.T + c.below * scale,
    )


class Overflows:
    """For each row of `left` times each row of `right`, with a bias."""

    def __init__(
        self, left: Factors, right: Factors, biases: Bounds, *, largest_term: Floats
    ) -> None:
        self.roundings = left.roundings
        self.factors_and_biases = left.finite, right.finite, biases
        self.largest_term = largest_term

    def are_possible(self, size: Floats) -> Mask:
        """Where a term or a partial sum may overflow, if no partial sum exceeds `size`."""
        sums_fit = size < min(fmt.largest for fmt in self.roundings.sum_formats)
        terms_fit = np.minimum(size, self.largest_term) < self.roundings.products.largest
        return np.asarray(~(sums_fit & terms_fit))

    def added_to(self, sums: Bounds, *, count: Floats, error: Floats) -> Bounds:
        """`sums` holds for each order in which nothing overflows. Add what the others give.

        Each sum has `count` non-zero terms, and errs by `error` at most.
        """
        exact = _sums_by_sign(*self.factors_and_biases, scale=1.0)
        growth = self.roundings.growth(count) * (1 + (count + 4) * 2.0**-52) - 1  # and float64's
        underflows = count * self.roundings.underflow_of_term
        most = _Sides(*((side + underflows) * (1 + growth) * MARGIN for side in exact))
        if self.roundings.cuts_downward:  # a positive term can make a negative one larger
            most = most._replace(below=most.below + np.where(exact.below > 0, error, 0.0))
        upward, downward = self.are_possible(most.above), self.are_possible(most.below)
        result = overflow_result(self.roundings)
        if result == "nan":
            return sums.open_where(upward | downward).nan_where(self._is_surely_nan(sums))
        unbounded = Bounds(
            np.where(downward, -np.inf, sums.low), np.where(upward, np.inf, sums.high)
        )
        if result == "largest":
            # After it saturates, terms of the other sign may pull a sum anywhere.
            is_pulled = (upward & (exact.below > 0)) | (downward & (exact.above > 0))
            return self._down_to_largest(unbounded, upward | downward).open_where(is_pulled)
        sums = unbounded.open_where(upward & downward)  # ∞ - ∞ is NaN
        is_above, is_below = self._is_surely_beyond_float64(most, growth)
        sums = sums.exactly_where(is_above & ~downward, np.inf)
        return sums.exactly_where(is_below & ~upward, -np.inf)

    def _is_surely_nan(self, sums: Bounds) -> Mask:
        """A sum beyond the output's range is NaN, whether it overflows on the way or at the end."""
        roundings, rules = self.roundings, self.roundings.rules
        if rules.saturates or rules.excess_precision or _saturating_formats(roundings):
            return np.zeros(sums.low.shape, bool)
        nearest_zero = np.clip(0, sums.low, sums.high)
        rounded = roundings.output.round(nearest_zero, rules.output_rounding)
        return np.asarray(np.isfinite(nearest_zero) & np.isnan(rounded))

    def _down_to_largest(self, sums: Bounds, may_saturate: Mask) -> Bounds:
        """Let a sum whose terms have one sign stop where a format saturates."""
        roundings = self.roundings
        if roundings.block is not None:  # a later step may cut it again
            return sums.open_where(may_saturate)
        stop = min(fmt.largest for fmt in _saturating_formats(roundings))
        for fmt in roundings.sum_formats:
            stop = float(fmt.round(stop, "toward-zero"))
        stopped = Bounds(np.minimum(sums.low, stop), np.maximum(sums.high, -stop))
        return Bounds(*np.where(may_saturate, stopped, sums))

    def _is_surely_beyond_float64(self, most: _Sides, growth: Floats) -> tuple[Mask, Mask]:
        """The sums that overflow upward in every order, and those that overflow downward.

        With float64's own range, the bounds overflow too. So this works on scaled factors.
        """
        if self.roundings.format.exponent_bits < 11:
            return np.zeros(growth.shape, bool), np.zeros(growth.shape, bool)
        nearest_zero = (Bounds(high, low) for low, high in self.factors_and_biases)
        left, right, biases = nearest_zero
        least = _sums_by_sign(left, right, biases, scale=_HALF_RANGE)
        scale, least_share = _HALF_RANGE * _HALF_RANGE, 1 - 2 * growth
        is_above = least.above * least_share - most.below * scale > MARGIN
        is_below = least.below * least_share - most.above * scale > MARGIN
        return is_above, is_below
