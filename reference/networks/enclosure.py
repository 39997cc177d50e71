"""Bounds on every result of a network that a declaration allows, layer by layer.

Where every allowed way gives NaN, or ∞ of one sign, that is required. Where some give NaN and
others do not, the entry is left open.
"""

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Arithmetic, Direction
from fpcheck.reference.accumulation.sum_bounds import LayerSums
from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.activations.intervals import enclose
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import near_product, near_sum
from fpcheck.reference.arrays import Floats
from fpcheck.reference.networks.network import Layer, Network


def _widened(fmt: Format, bounds: Bounds, ulps: int) -> Bounds:
    """Move each end outward by that many values of the format, but no further than overflow."""
    if not ulps:
        return bounds
    last = fmt.largest_ordinal
    steps = min(ulps, last)
    low, high = (fmt.ordinals(np.nan_to_num(end, posinf=np.inf, neginf=-np.inf)) for end in bounds)
    # Clamping comes before the step, which could otherwise overflow an int64.
    low = np.maximum(low, steps - last - 1) - steps
    high = np.minimum(high, last + 1 - steps) + steps
    wider = Bounds(fmt.from_ordinals(low), fmt.from_ordinals(high))
    return wider.open_where(bounds.is_open | (ulps > last)).nan_where(bounds.is_nan)


class _Encloser:
    """The steps of both passes, each from bounds on its operands to bounds on its results."""

    def __init__(self, activation: RoundedActivation, arithmetic: Arithmetic) -> None:
        self.activation = activation
        self.format = activation.format
        self.arithmetic = arithmetic
        self.ulps = arithmetic.ulps_of(activation.name)

    def maybe_flushed(self, bounds: Bounds) -> Bounds:
        if self.arithmetic.flushes_subnormals:
            return bounds.with_zero_below(2.0**self.format.emin)
        return bounds

    def rounded(self, bounds: Bounds) -> Bounds:
        """Bounds on the values after they are rounded into the format."""
        fmt, is_nan = self.format, bounds.is_nan
        bounds = self.maybe_flushed(bounds)  # hardware may flush what would round up to a normal
        if self.arithmetic.saturates:
            bounds = Bounds(*(np.clip(end, -fmt.largest, fmt.largest) for end in bounds))
        low = fmt.round(bounds.low)
        high = low if np.array_equal(bounds.low, bounds.high) else fmt.round(bounds.high)
        if not fmt.has_infinity:  # NaN is required where even the end nearest to 0 overflows
            is_nan = is_nan | (np.isnan(low) & (bounds.low > 0))
            is_nan |= np.isnan(high) & (bounds.high < 0)
        return self.maybe_flushed(Bounds(low, high)).open_where(bounds.is_open).nan_where(is_nan)

    def stored(self, bounds: Bounds) -> Bounds:
        """As `rounded`, between two steps. There an engine with excess precision need not round."""
        rounded = self.rounded(bounds)
        if not self.arithmetic.excess_precision:
            return rounded
        outer = _widened(self.format, rounded, 1)
        either = Bounds(
            np.where(rounded.low > bounds.low, outer.low, rounded.low),
            np.where(rounded.high < bounds.high, outer.high, rounded.high),
        )
        return self.maybe_flushed(either).open_where(rounded.is_nan).nan_where(bounds.is_nan)

    def sums(self, direction: Direction, layer: Layer, values: Bounds, *, is_last: bool) -> Bounds:
        """One layer's sums. Every engine rounds those of the last layer of a pass."""
        weights, bias = layer.dense(), layer.bias
        if direction == "backward":
            weights, bias = weights.T, np.zeros(layer.inputs)
        rules = self.arithmetic.for_sum(direction, weights.shape[1], len(values.low))
        sums = LayerSums(self.format, rules, weights, values)
        finish = self.rounded if is_last else self.stored
        may_round_first = rules.bias in ("after-rounding", "unspecified") or rules.excess_precision
        if not may_round_first or not bias.any():
            return finish(sums.with_bias(bias))
        products = self.stored(sums.with_bias(np.zeros_like(bias)))
        offsets = self.maybe_flushed(Bounds(bias, bias))
        low = near_sum(self.format, products.low, offsets.low)
        high = near_sum(self.format, products.high, offsets.high)
        rounded_first = finish(Bounds(low, high))
        if rules.bias == "after-rounding":
            return rounded_first
        return rounded_first.hull(finish(sums.with_bias(bias)))

    def activated(self, pre: Bounds) -> tuple[Bounds, Bounds]:
        """Bounds on the activation σ and on its derivative σ′.

        σ keeps NaN. σ′(NaN) is open, since frameworks select a gradient by comparing. A σ that is
        declared inexact is open at ±∞, where formulas such as x·sigmoid(x) give NaN.
        """
        is_finite = pre.is_finite
        value, slope = self._activated_finite(pre.exactly_where(~is_finite, 0.0))
        value, slope = value.open_where(~is_finite), slope.open_where(~is_finite)
        if not self.ulps:
            for infinity in (np.inf, -np.inf):
                places = pre.is_infinite & (pre.low == infinity)
                if places.any():
                    at_infinity = self.activation.entries(np.array([infinity]))
                    limit, slope_limit = at_infinity.numbers[:, 0]
                    value = self.stored(value.exactly_where(places, limit))
                    slope = slope.exactly_where(places, slope_limit)
        return value.nan_where(pre.is_nan), slope

    def _activated_finite(self, pre: Bounds) -> tuple[Bounds, Bounds]:
        """σ and σ′ over finite ranges. Inside, they are rows 0 and 1 of flat (2, n) arrays."""
        fmt = self.format
        low, high = (end.ravel() for end in self.maybe_flushed(pre))
        least, most = self._at_ends_and_zero(low, high)
        # An interval cannot cross 0, where most kinks are, so each side of 0 goes alone.
        above = np.flatnonzero((high > 0) & (low < high))
        below = np.flatnonzero((low < 0) & (low < high))
        for places, start, end in (
            (above, np.maximum(low[above], fmt.smallest), high[above]),
            (below, low[below], np.minimum(high[below], -fmt.smallest)),
        ):
            inside = self._over_intervals(start, end)
            least[:, places] = np.minimum(least[:, places], inside.low)
            most[:, places] = np.maximum(most[:, places], inside.high)
        both = self.stored(_widened(fmt, Bounds(least, most), self.ulps))
        least, most = (end.reshape(2, *pre.low.shape) for end in both)
        return Bounds(least[0], most[0]), Bounds(least[1], most[1])

    def _at_ends_and_zero(self, low: Floats, high: Floats) -> Bounds:
        """σ and σ′ at both ends of each range, and at 0 if the range holds it."""
        points = [low] if np.array_equal(low, high) else [low, high, np.clip(0, low, high)]
        results = [self.activation.entries(point).numbers for point in points]
        bounds = Bounds(np.min(results, axis=0), np.max(results, axis=0))
        if self.arithmetic.excess_precision and self.activation.name != "relu":
            return _widened(self.format, bounds, 1)  # an unrounded σ is within an ulp of these
        return bounds

    def _over_intervals(self, low: Floats, high: Floats) -> Bounds:
        """σ and σ′ over ranges that do not hold 0, by interval arithmetic."""
        definition = self.activation.definition
        ends = np.full((2, 2, len(low)), np.nan)  # by end, by σ or σ′, and by range
        for row, places, interval in enclose((definition.value, definition.slope), low, high):
            ends[:, row, places] = np.broadcast_arrays(*interval.bounds, places)[:2]
        bounds = self.stored(Bounds(*ends))
        return bounds.open_where(bounds.is_nan)

    def product(self, gradient: Bounds, slope: Bounds) -> Bounds:
        """gradient ⊗ slope.

        Frameworks mask a gradient where σ′ is 0, so ∞ or NaN times a slope of 0 is open.
        """
        corners = [near_product(self.format, a, b) for a in gradient for b in slope]
        products = self.stored(Bounds(np.min(corners, axis=0), np.max(corners, axis=0)))
        if self.ulps:
            products = _widened(self.format, products.open_where(products.is_nan), self.ulps)
        is_passed_on = slope.is_finite & ((slope.low > 0) | (slope.high < 0))
        is_known = slope.is_finite & gradient.is_finite
        if not self.ulps:
            is_known |= is_passed_on & gradient.is_infinite
        return products.open_where(~is_known).nan_where(is_passed_on & gradient.is_nan)


def enclosure(
    network: Network, arithmetic: Arithmetic, x: Floats, upstream: Floats | None = None
) -> Bounds:
    """Bounds on the outputs or, given an `upstream`, on the input gradients."""
    encloser = _Encloser(network.activation, arithmetic)
    values = Bounds.exactly(x)
    slopes = []
    with np.errstate(all="ignore"):
        for layer in network.layers[:-1]:
            pre = encloser.sums("forward", layer, values, is_last=False)
            values, slope = encloser.activated(pre)
            slopes.append(slope)
        if upstream is None:
            return encloser.sums("forward", network.layers[-1], values, is_last=True)
        gradient = Bounds.exactly(upstream)
        for layer in reversed(network.layers[1:]):
            gradient = encloser.sums("backward", layer, gradient, is_last=False)
            gradient = encloser.product(gradient, slopes.pop())
        return encloser.sums("backward", network.layers[0], gradient, is_last=True)
