"""Bounds on what an accumulator holds at the end of a layer's sums, in any order, fused or not.

A sum of n non-zero terms rounds each term at most n times. With unit roundoff u it errs by at most
((1 + u)^n - 1)·Σ|term|, and by half the least value for each product that underflows. If all terms
are multiples of q and Σ|term| < q/u, nothing is rounded at all. A sum of few terms is bounded by
`few_terms` as well. Call these under `np.errstate(all="ignore")`.
"""

from functools import cached_property

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds, lowest_bit
from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.few_terms import Trees
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Mask

_MARGIN = 1 + 2.0**-30  # for the rounding of a bound's own few float64 operations
_HALF_RANGE = 2.0**-512  # on both factors, it brings float64's overflow threshold to 1


def _unit_roundoff(fmt: Format) -> float:
    return 2.0 ** -(fmt.mantissa_bits + 1)


def _share_a_column(rows: Mask, units: Mask) -> Mask:
    """For each row of the batch and each unit, whether some column is marked in both."""
    return np.asarray(rows.astype(np.float32) @ units.astype(np.float32).T > 0)


class LayerSums:
    """(batch, terms) values against (units, terms) weights, under the rules for these sums."""

    def __init__(self, fmt: Format, rules: Arithmetic, weights: Floats, values: Bounds) -> None:
        self.format = fmt
        self.rules = rules
        self.weights = weights
        self.given = values
        self.accumulator = rules.accumulator_for(fmt)
        self.product_format = fmt if rules.rounds_products else self.accumulator
        # Values that may not be finite count as 0 until `_with_non_finite_values` puts them back.
        self.values = self._maybe_flushed(values.exactly_where(~values.is_finite, 0.0))
        self.value_sizes = np.maximum(-self.values.low, self.values.high)
        self.weight_sizes = np.abs(weights)
        self.is_row_known = (self.values.low == self.values.high).all(axis=1, keepdims=True)
        self.magnitude = self.value_sizes @ self.weight_sizes.T  # Σ|product|
        largest = np.outer(self.value_sizes.max(axis=1), self.weight_sizes.max(axis=1))
        self.largest_product = np.minimum(largest, self.magnitude) * _MARGIN

    def with_bias(self, bias: Floats) -> Bounds:
        """The bias is one more term, at any place of the sum."""
        is_exact = self._is_exact(bias)
        sums = Bounds(self._real_sums.low + bias, self._real_sums.high + bias)
        if not is_exact.all():
            rounded = self._tightened_by_trees(self._with_rounding_error(sums, bias), bias)
            sums = rounded.exactly_where(is_exact, sums.low)
        if self.given.is_finite.all():
            return sums
        return self._with_non_finite_values(sums)

    def _maybe_flushed(self, bounds: Bounds) -> Bounds:
        if self.rules.flushes_subnormals:
            return bounds.with_zero_below(2.0**self.format.emin)
        return bounds

    def _is_flushable(self, sizes: Floats) -> Mask:
        if not self.rules.flushes_subnormals:
            return np.zeros(sizes.shape, bool)
        return np.asarray((sizes > 0) & (sizes < 2.0**self.format.emin))

    @property
    def _least_kept_product(self) -> float:
        if self.rules.flushes_subnormals:
            return 2.0**self.product_format.emin
        return self.product_format.smallest

    @property
    def _saturates(self) -> bool:
        is_clipped = self.rules.saturates and self.product_format == self.format
        return is_clipped or self.product_format.saturates or self.accumulator.saturates

    @property
    def _overflows_to_infinity(self) -> bool:
        has_infinity = self.product_format.has_infinity and self.accumulator.has_infinity
        return has_infinity and not self._saturates

    @cached_property
    def _real_sums(self) -> Bounds:
        """The sums of the products without the bias, exact but for float64's own error."""
        low, high = self.values
        if self.is_row_known.all():
            total = low @ self.weights.T
            return Bounds(total, total)
        positive, negative = np.maximum(self.weights, 0).T, np.minimum(self.weights, 0).T
        return Bounds(low @ positive + high @ negative, high @ positive + low @ negative)

    @cached_property
    def _common_divisor(self) -> Floats:
        """A power of two that divides every product of a sum."""
        rows = lowest_bit(self.values.low).min(axis=1)
        return np.outer(rows, lowest_bit(self.weights).min(axis=1))

    @cached_property
    def _term_counts(self) -> Floats:
        """How many products of each sum are not zero."""
        return np.asarray((self.value_sizes > 0).astype(float) @ (self.weight_sizes > 0).T)

    def _is_exact(self, bias: Floats) -> Mask:
        """Where no product and no partial sum is rounded, flushed or too large."""
        step = np.minimum(self._common_divisor, lowest_bit(bias))
        magnitude = (self.magnitude + np.abs(bias)) * _MARGIN
        is_exact = self.is_row_known & (step >= self._least_kept_product)
        is_exact &= ~self._is_flushable(self.weight_sizes).any(axis=1)
        is_exact &= ~self._is_flushable(np.abs(bias))
        for size, fmt in (
            (magnitude, self.accumulator),
            (self.largest_product, self.product_format),
        ):
            is_exact &= (size < step / _unit_roundoff(fmt)) & (size < fmt.largest)
        return np.asarray(is_exact)

    def _with_rounding_error(self, real: Bounds, bias: Floats) -> Bounds:
        """The real sums, widened by the most that rounding and underflow can change them."""
        count = self._term_counts + (bias != 0)
        magnitude = self.magnitude + np.abs(bias)
        growth = self._relative_error(count)
        underflows = 2 * count * (self._least_kept_product + 2.0**-1073) * (1 + growth)
        error = growth * magnitude + underflows
        if self.rules.flushes_subnormals:
            error += self._flushable_terms(bias)
        error *= _MARGIN
        low, high = np.nextafter(real.low - error, -np.inf), np.nextafter(real.high + error, np.inf)
        sums = Bounds(low, high).exactly_where(count == 0, 0.0)
        if self._may_overflow(magnitude + error).any():
            return self._with_overflow(sums, bias, growth, underflows)
        return sums

    def _relative_error(self, count: Floats) -> Floats:
        """Of a term that is rounded as a product, and then in each of count - 1 additions."""
        in_product = np.log1p(_unit_roundoff(self.product_format))
        in_additions = np.maximum(count - 1, 0) * np.log1p(_unit_roundoff(self.accumulator))
        growth: Floats = np.expm1(in_product + in_additions)
        growth += (count + 4) * 2.0**-52 * (1 + growth)  # float64's own error in the real sums
        return growth

    def _flushable_terms(self, bias: Floats) -> Floats:
        """Σ|term| over the terms whose weight or bias is subnormal."""
        weights = np.where(self._is_flushable(self.weight_sizes), self.weight_sizes, 0.0)
        bias_sizes = np.abs(bias)
        bias_term = np.where(self._is_flushable(bias_sizes), bias_sizes, 0.0)
        return np.asarray(self.value_sizes @ weights.T + bias_term)

    def _may_overflow(self, size: Floats) -> Mask:
        """Where a product or a partial sum may overflow, if no partial sum exceeds `size`."""
        product_fits = np.minimum(size, self.largest_product) < self.product_format.largest
        return np.asarray(~((size < self.accumulator.largest) & product_fits))

    def _signed_parts(self, values: Bounds, bias: Floats, scale: float) -> tuple[Floats, Floats]:
        """The sum of the positive terms and of the negative ones' sizes, with each factor scaled.

        `values.high` is taken for a positive value, and `values.low` for a negative one.
        """
        above, below = np.maximum(values.high, 0) * scale, np.maximum(-values.low, 0) * scale
        plus, minus = np.maximum(self.weights, 0).T * scale, np.maximum(-self.weights, 0).T * scale
        positive = above @ plus + below @ minus + np.maximum(bias, 0) * scale * scale
        negative = above @ minus + below @ plus + np.maximum(-bias, 0) * scale * scale
        return positive, negative

    def _with_overflow(
        self, sums: Bounds, bias: Floats, growth: Floats, underflows: Floats
    ) -> Bounds:
        """`sums` holds for each order in which nothing overflows. Add what the others give."""
        positive, negative = self._signed_parts(self.values, bias, 1.0)
        most_above = (positive * (1 + growth) + underflows) * _MARGIN
        most_below = (negative * (1 + growth) + underflows) * _MARGIN
        upward, downward = self._may_overflow(most_above), self._may_overflow(most_below)
        if not (self._overflows_to_infinity or self._saturates):
            return self._with_overflow_to_nan(sums, upward | downward)
        low, high = np.where(downward, -np.inf, sums.low), np.where(upward, np.inf, sums.high)
        if self._saturates:
            largest = self.product_format.largest
            clipped = Bounds(np.minimum(low, largest), np.maximum(high, -largest))
            either = Bounds(*np.where(upward | downward, clipped, sums))
            # After it saturates, terms of the other sign may pull a sum anywhere.
            return either.open_where((upward & (negative > 0)) | (downward & (positive > 0)))
        sums = Bounds(low, high).open_where(upward & downward)  # ∞ - ∞ is NaN
        if self.format.exponent_bits < 11:
            return sums
        is_above, is_below = self._surely_beyond_float64(bias, growth, most_above, most_below)
        sums = sums.exactly_where(~downward & is_above, np.inf)
        return sums.exactly_where(~upward & is_below, -np.inf)

    def _surely_beyond_float64(
        self, bias: Floats, growth: Floats, most_above: Floats, most_below: Floats
    ) -> tuple[Mask, Mask]:
        """The sums that overflow upward in every order, and those that overflow downward.

        With float64's own range, the bounds overflow too. So this works on scaled factors.
        """
        nearest_zero = Bounds(self.values.high, self.values.low)
        positive, negative = self._signed_parts(nearest_zero, bias, _HALF_RANGE)
        scale, least_share = _HALF_RANGE * _HALF_RANGE, 1 - 2 * growth
        is_above = positive * least_share - most_below * scale > _MARGIN
        is_below = negative * least_share - most_above * scale > _MARGIN
        return is_above, is_below

    def _with_overflow_to_nan(self, sums: Bounds, may_overflow: Mask) -> Bounds:
        """A sum beyond the format's range is NaN, whether it overflows on the way or at the end."""
        is_nan = np.zeros_like(may_overflow)
        if not self.rules.saturates and not self.rules.excess_precision:
            nearest_zero = np.clip(0, sums.low, sums.high)
            is_nan = np.isfinite(nearest_zero) & np.isnan(self.format.round(nearest_zero))
        return sums.open_where(may_overflow).nan_where(is_nan)

    def _tightened_by_trees(self, sums: Bounds, bias: Floats) -> Bounds:
        """Narrow the sums whose unit has few weights, or whose row of the batch has few values."""
        weights, values = self.weights, self.values
        if bias.any():  # it is one more weight, on a value of 1
            weights = np.column_stack([weights, bias])
            values = Bounds(*(np.column_stack([end, np.ones(len(end))]) for end in values))
        units = self._maybe_flushed(Bounds(weights, weights))
        trees = Trees(self.format, self.rules)
        by_units = trees.dot_products(units, values)
        tight = Bounds(by_units.low.T, by_units.high.T)
        if tight.is_open.any():
            tight = _intersection(tight, trees.dot_products(values, units))
        return _intersection(sums, tight)

    def _with_non_finite_values(self, finite_part: Bounds) -> Bounds:
        """NaN spreads to every sum of its row. So does ∞, unless it meets a zero weight or -∞."""
        given, weights = self.given, self.weights
        plus, minus = given.is_infinite & (given.low > 0), given.is_infinite & (given.low < 0)
        # Which sums have a term of +∞, and which a term of -∞.
        has_plus = _share_a_column(plus, weights > 0) | _share_a_column(minus, weights < 0)
        has_minus = _share_a_column(plus, weights < 0) | _share_a_column(minus, weights > 0)
        has_zero_times_infinity = _share_a_column(given.is_infinite, weights == 0)
        is_nan = given.is_nan.any(axis=1, keepdims=True) | has_zero_times_infinity
        sums = finite_part.open_where(has_plus | has_minus)
        if self._overflows_to_infinity:
            is_nan |= has_plus & has_minus
        if self._overflows_to_infinity and not self.rules.nan_from_infinity:
            sums = sums.exactly_where(has_plus & (finite_part.low > -np.inf), np.inf)
            sums = sums.exactly_where(has_minus & (finite_part.high < np.inf), -np.inf)
        is_unknown = ~(given.is_finite | given.is_infinite).all(axis=1, keepdims=True)
        may_meet_zero = _share_a_column(given.is_infinite, self._is_flushable(self.weight_sizes))
        return sums.open_where(is_unknown | may_meet_zero).nan_where(is_nan)


def _intersection(first: Bounds, second: Bounds) -> Bounds:
    """Both hold every result, so where one is open the other decides."""
    return Bounds(np.fmax(first.low, second.low), np.fmin(first.high, second.high))
