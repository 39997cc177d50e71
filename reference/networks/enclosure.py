"""Bounds on every result of a network that a declaration allows, layer by layer.

Where every allowed way gives NaN, or ∞ of one sign, that is required. Where some give NaN and
others do not, the entry is left open.
"""

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Arithmetic, Direction
from fpcheck.reference.accumulation.factors import Factors
from fpcheck.reference.accumulation.result_bounds import result_bounds
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.stored_bounds import Storage, widened
from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.activations.intervals import enclose
from fpcheck.reference.arithmetic.operations import near_product
from fpcheck.reference.arrays import Floats
from fpcheck.reference.networks.network import Layer, Network


class _Encloser:
    """The steps of both passes, each from bounds on its operands to bounds on its results."""

    def __init__(self, activation: RoundedActivation, arithmetic: Arithmetic) -> None:
        self.activation = activation
        self.format = activation.format
        self.arithmetic = arithmetic
        self.ulps = arithmetic.ulps_of(activation.name)
        self.storage = Storage(self.format, arithmetic, clips=arithmetic.saturates)

    def sums(self, direction: Direction, layer: Layer, values: Bounds, *, is_last: bool) -> Bounds:
        """One layer's sums. The last of a pass are always rounded, and to the output format."""
        weights, bias = layer.dense(), layer.bias
        if direction == "backward":
            weights, bias = weights.T, np.zeros(layer.inputs)
        rules = self.arithmetic.for_sum(direction, weights.shape[1], len(values.low))
        roundings = Roundings(self.format, rules)
        units = Factors(roundings, Bounds(weights, weights))
        results = result_bounds(Factors(roundings, values), units, bias, is_last=is_last)
        if is_last or roundings.output == self.format:
            return results
        return self.storage.stored(results)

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
                    value = self.storage.stored(value.exactly_where(places, limit))
                    slope = slope.exactly_where(places, slope_limit)
        return value.nan_where(pre.is_nan), slope

    def _activated_finite(self, pre: Bounds) -> tuple[Bounds, Bounds]:
        """σ and σ′ over finite ranges. Inside, they are rows 0 and 1 of flat (2, n) arrays."""
        fmt = self.format
        low, high = (end.ravel() for end in self.storage.maybe_flushed(pre))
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
        both = self.storage.stored(widened(fmt, Bounds(least, most), self.ulps))
        least, most = (end.reshape(2, *pre.low.shape) for end in both)
        return Bounds(least[0], most[0]), Bounds(least[1], most[1])

    def _at_ends_and_zero(self, low: Floats, high: Floats) -> Bounds:
        """σ and σ′ at both ends of each range, and at 0 if the range holds it."""
        points = [low] if np.array_equal(low, high) else [low, high, np.clip(0, low, high)]
        results = [self.activation.entries(point).numbers for point in points]
        bounds = Bounds(np.min(results, axis=0), np.max(results, axis=0))
        if self.arithmetic.excess_precision and self.activation.name != "relu":
            return widened(self.format, bounds, 1)  # an unrounded σ is within an ulp of these
        return bounds

    def _over_intervals(self, low: Floats, high: Floats) -> Bounds:
        """σ and σ′ over ranges that do not hold 0, by interval arithmetic."""
        definition = self.activation.definition
        ends = np.full((2, 2, len(low)), np.nan)  # by end, by σ or σ′, and by range
        for row, places, interval in enclose((definition.value, definition.slope), low, high):
            ends[:, row, places] = np.broadcast_arrays(*interval.bounds, places)[:2]
        bounds = self.storage.stored(Bounds(*ends))
        return bounds.open_where(bounds.is_nan)

    def product(self, gradient: Bounds, slope: Bounds) -> Bounds:
        """gradient ⊗ slope.

        Frameworks mask a gradient where σ′ is 0, so ∞ or NaN times a slope of 0 is open.
        """
        corners = [near_product(self.format, a, b) for a in gradient for b in slope]
        products = self.storage.stored(Bounds(np.min(corners, axis=0), np.max(corners, axis=0)))
        if self.ulps:
            products = widened(self.format, products.open_where(products.is_nan), self.ulps)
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
