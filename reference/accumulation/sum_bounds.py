"""Bounds on what an accumulator holds at the end of a layer's sums, in any order, fused or not.

A sum of n non-zero terms rounds each term at most n times. With unit roundoff u it errs by at most
((1 + u)^n - 1)·Σ|term|, and by half the least value for each product that underflows. If all terms
are multiples of q and Σ|term| < q/u, nothing is rounded at all. A sum of few terms is held to its
trees as well. Call these under `np.errstate(all="ignore")`.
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


def _meets(rows: Mask, units: Mask) -> Mask:
    """For each row and unit, whether some column is marked in both."""
    return np.asarray(rows.astype(np.float32) @ units.astype(np.float32).T > 0)


class LayerSums:
    """(batch, terms) values against (units, terms) weights, under the rules for these sums."""

    def __init__(self, fmt: Format, rules: Arithmetic, weights: Floats, values: Bounds) -> None:
        self.format, self.rules, self.weights, self.given = fmt, rules, weights, values
        self.accumulator = rules.accumulator_for(fmt)
        self.product_format = fmt if rules.rounds_products else self.accumulator
        self.values = self._maybe_flushed(values.exactly_where(~values.is_finite, 0.0))
        self.value_sizes = np.maximum(-self.values.low, self.values.high)
        self.weight_sizes = np.abs(weights)
        self.is_one_number = (self.values.low == self.values.high).all(axis=1, keepdims=True)
        self.magnitude = self.value_sizes @ self.weight_sizes.T
        largest = np.outer(self.value_sizes.max(axis=1), self.weight_sizes.max(axis=1))
        self.largest_product = np.minimum(largest, self.magnitude) * _MARGIN

    def with_bias(self, bias: Floats) -> Bounds:
        """The bias is one more term, at any place of the sum."""
        is_exact = self._is_exact(bias)
        found = Bounds(self._real_sums.low + bias, self._real_sums.high + bias)
        if not is_exact.all():
            rounded = self._tightened_by_trees(self._with_rounding_error(found, bias), bias)
            found = rounded.exactly_where(is_exact, found.low)
        return found if self.given.is_finite.all() else self._with_non_finite_values(found)

    def _maybe_flushed(self, bounds: Bounds) -> Bounds:
        if self.rules.flushes_subnormals:
            return bounds.with_zero_below(2.0**self.format.emin)
        return bounds

    def _is_flushable(self, sizes: Floats) -> Mask:
        if not self.rules.flushes_subnormals:
            return np.zeros(sizes.shape, bool)
        return np.asarray((sizes > 0) & (sizes < 2.0**self.format.emin))

    @property
    def _underflow(self) -> float:
        """The least product that is kept."""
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
        """Of the products alone, but for float64's own error."""
        low, high = self.values
        if self.is_one_number.all():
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
    def _counts(self) -> Floats:
        """Of the products that are not zero."""
        return np.asarray((self.value_sizes > 0).astype(float) @ (self.weight_sizes > 0).T)

    def _is_exact(self, bias: Floats) -> Mask:
        """Where no product and no partial sum is rounded, flushed or too large."""
        step = np.minimum(self._common_divisor, lowest_bit(bias))
        magnitude = (self.magnitude + np.abs(bias)) * _MARGIN
        is_exact = self.is_one_number & (step >= self._underflow)
        is_exact &= ~self._is_flushable(self.weight_sizes).any(axis=1)
        is_exact &= ~self._is_flushable(np.abs(bias))
        for size, fmt in (
            (magnitude, self.accumulator),
            (self.largest_product, self.product_format),
        ):
            is_exact &= (size < step / _unit_roundoff(fmt)) & (size < fmt.largest)
        return np.asarray(is_exact)

    def _with_rounding_error(self, real: Bounds, bias: Floats) -> Bounds:
        count, magnitude = self._counts + (bias != 0), self.magnitude + np.abs(bias)
        first, later = _unit_roundoff(self.product_format), _unit_roundoff(self.accumulator)
        growth = np.expm1(np.log1p(first) + np.maximum(count - 1, 0) * np.log1p(later))
        growth += (count + 4) * 2.0**-52 * (1 + growth)  # float64's own error in `real`
        underflows = 2 * count * (self._underflow + 2.0**-1073) * (1 + growth)
        error = growth * magnitude + underflows
        if self.rules.flushes_subnormals:
            flushable = self.weight_sizes * self._is_flushable(self.weight_sizes)
            error += self.value_sizes @ flushable.T + np.abs(bias) * self._is_flushable(abs(bias))
        error *= _MARGIN
        low, high = np.nextafter(real.low - error, -np.inf), np.nextafter(real.high + error, np.inf)
        found = Bounds(low, high).exactly_where(count == 0, 0.0)
        if self._may_overflow(magnitude + error).any():
            return self._with_overflow(found, bias, growth, underflows)
        return found

    def _may_overflow(self, size: Floats) -> Mask:
        """Given a bound on the partial sums."""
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
        self, found: Bounds, bias: Floats, growth: Floats, underflows: Floats
    ) -> Bounds:
        """`found` holds for each order in which nothing overflows. Add what the others give."""
        positive, negative = self._signed_parts(self.values, bias, 1.0)
        most_above = (positive * (1 + growth) + underflows) * _MARGIN
        most_below = (negative * (1 + growth) + underflows) * _MARGIN
        upward, downward = self._may_overflow(most_above), self._may_overflow(most_below)
        if not (self._overflows_to_infinity or self._saturates):
            return self._with_overflow_to_nan(found, upward | downward)
        low, high = np.where(downward, -np.inf, found.low), np.where(upward, np.inf, found.high)
        if self._saturates:  # terms of the other sign may then pull a sum anywhere
            top = self.product_format.largest
            clipped = Bounds(np.minimum(low, top), np.maximum(high, -top))
            either = Bounds(*np.where(upward | downward, clipped, found))
            return either.open_where((upward & (negative > 0)) | (downward & (positive > 0)))
        found = Bounds(low, high).open_where(upward & downward)
        if self.format.exponent_bits < 11:
            return found
        # Here `found` has overflowed float64 itself. Scaled down, it shows the sums that surely do.
        nearest_zero = Bounds(self.values.high, self.values.low)
        positive, negative = self._signed_parts(nearest_zero, bias, _HALF_RANGE)
        scale, least = _HALF_RANGE * _HALF_RANGE, 1 - 2 * growth
        found = found.exactly_where(
            ~downward & (positive * least - most_below * scale > _MARGIN), np.inf
        )
        return found.exactly_where(
            ~upward & (negative * least - most_above * scale > _MARGIN), -np.inf
        )

    def _with_overflow_to_nan(self, found: Bounds, may_overflow: Mask) -> Bounds:
        """A sum beyond the format's range is NaN, whether it overflows on the way or at the end."""
        is_nan = np.zeros_like(may_overflow)
        if not self.rules.saturates and not self.rules.excess_precision:
            nearest_zero = np.clip(0, found.low, found.high)
            is_nan = np.isfinite(nearest_zero) & np.isnan(self.format.round(nearest_zero))
        return found.open_where(may_overflow).nan_where(is_nan)

    def _tightened_by_trees(self, found: Bounds, bias: Floats) -> Bounds:
        weights, values = self.weights, self.values
        if bias.any():
            weights = np.column_stack([weights, bias])
            values = Bounds(*(np.column_stack([end, np.ones(len(end))]) for end in values))
        units = self._maybe_flushed(Bounds(weights, weights))
        trees = Trees(self.format, self.rules)
        by_units = trees.dot_products(units, values)
        tight = Bounds(by_units.low.T, by_units.high.T)
        if tight.is_open.any():
            tight = _intersection(tight, trees.dot_products(values, units))
        return _intersection(found, tight)

    def _with_non_finite_values(self, finite_part: Bounds) -> Bounds:
        """NaN spreads to every sum of its row. So does ∞, unless it meets a zero weight or -∞."""
        given, weights = self.given, self.weights
        plus, minus = given.is_infinite & (given.low > 0), given.is_infinite & (given.low < 0)
        has_plus = _meets(plus, weights > 0) | _meets(minus, weights < 0)
        has_minus = _meets(plus, weights < 0) | _meets(minus, weights > 0)
        is_nan = given.is_nan.any(axis=1, keepdims=True) | _meets(given.is_infinite, weights == 0)
        found = finite_part.open_where(has_plus | has_minus)
        if self._overflows_to_infinity:
            is_nan |= has_plus & has_minus
        if self._overflows_to_infinity and not self.rules.nan_from_infinity:
            found = found.exactly_where(has_plus & (finite_part.low > -np.inf), np.inf)
            found = found.exactly_where(has_minus & (finite_part.high < np.inf), -np.inf)
        is_unknown = ~(given.is_finite | given.is_infinite).all(axis=1, keepdims=True)
        may_meet_zero = _meets(given.is_infinite, self._is_flushable(self.weight_sizes))
        return found.open_where(is_unknown | may_meet_zero).nan_where(is_nan)


def _intersection(first: Bounds, second: Bounds) -> Bounds:
    """Both hold every result, so where one is open the other decides."""
    return Bounds(np.fmax(first.low, second.low), np.fmin(first.high, second.high))
