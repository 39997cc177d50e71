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
    if not ulps:
        return bounds
    last = fmt.largest_ordinal
    steps = min(ulps, last)
    low, high = (fmt.ordinals(np.nan_to_num(end, posinf=np.inf, neginf=-np.inf)) for end in bounds)
    low = np.maximum(low, steps - last - 1) - steps
    high = np.minimum(high, last + 1 - steps) + steps
    wider = Bounds(fmt.from_ordinals(low), fmt.from_ordinals(high))
    return wider.open_where(bounds.is_open | (ulps > last)).nan_where(bounds.is_nan)


class _Encloser:
    def __init__(self, activation: RoundedActivation, arithmetic: Arithmetic) -> None:
        self.activation, self.format, self.arithmetic = activation, activation.format, arithmetic
        self.ulps = arithmetic.ulps_of(activation.name)

    def maybe_flushed(self, bounds: Bounds) -> Bounds:
        if self.arithmetic.flushes_subnormals:
            return bounds.with_zero_below(2.0**self.format.emin)
        return bounds

    def rounded(self, bounds: Bounds) -> Bounds:
        """After rounding into the format."""
        fmt, is_nan = self.format, bounds.is_nan
        bounds = self.maybe_flushed(bounds)  # hardware may flush what would round up to a normal
        if self.arithmetic.saturates:
            bounds = Bounds(*(np.clip(end, -fmt.largest, fmt.largest) for end in bounds))
        low = fmt.round(bounds.low)
        high = low if np.array_equal(bounds.low, bounds.high) else fmt.round(bounds.high)
        if not fmt.has_infinity:
            is_nan = is_nan | (np.isnan(low) & (bounds.low > 0))
            is_nan |= np.isnan(high) & (bounds.high < 0)
        return self.maybe_flushed(Bounds(low, high)).open_where(bounds.is_open).nan_where(is_nan)

    def stored(self, bounds: Bounds) -> Bounds:
        """Between two steps, where an engine with excess precision may leave out the rounding."""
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
        weights, bias = layer.dense(), layer.bias
        if direction == "backward":
            weights, bias = weights.T, np.zeros(layer.inputs)
        rules = self.arithmetic.for_sum(direction, weights.shape[1], len(values.low))
        sums = LayerSums(self.format, rules, weights, values)
        finish = self.rounded if is_last else self.stored
        may_round_first = rules.bias in ("after-rounding", "unspecified") or rules.excess_precision
        if not may_round_first or not bias.any():
            return finish(sums.with_bias(bias))
        partial = self.stored(sums.with_bias(np.zeros_like(bias)))
        ends = zip(partial, self.maybe_flushed(Bounds(bias, bias)), strict=True)
        rounded_first = finish(Bounds(*(near_sum(self.format, *end) for end in ends)))
        if rules.bias == "after-rounding":
            return rounded_first
        return rounded_first.hull(finish(sums.with_bias(bias)))

    def activated(self, pre: Bounds) -> tuple[Bounds, Bounds]:
        """σ and σ′.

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
                    limits = self.activation.entries(np.array([infinity])).numbers[:, 0]
                    value = self.stored(value.exactly_where(places, limits[0]))
                    slope = slope.exactly_where(places, limits[1])
        return value.nan_where(pre.is_nan), slope

    def _activated_finite(self, pre: Bounds) -> tuple[Bounds, Bounds]:
        """Intervals cannot cross 0, where most kinks are, so each side goes alone."""
        fmt, definition = self.format, self.activation.definition
        low, high = (end.ravel() for end in self.maybe_flushed(pre))
        points = [low] if np.array_equal(low, high) else [low, high, np.clip(0, low, high)]
        ends = [self.activation.entries(point).numbers for point in points]
        least, most = np.min(ends, axis=0), np.max(ends, axis=0)
        if self.arithmetic.excess_precision:  # an unrounded σ is within an ulp of the rounded one
            least, most = _widened(fmt, Bounds(least, most), int(self.activation.name != "relu"))
        for side, near, far in ((1, low, high), (-1, -high, -low)):
            places = np.flatnonzero((far > 0) & (near < far))
            near = np.maximum(near[places], fmt.smallest)
            found = np.full((2, 2, len(places)), np.nan)
            span = (near, far[places]) if side > 0 else (-far[places], -near)
            for order, group, interval in enclose((definition.value, definition.slope), *span):
                found[:, order, group] = np.broadcast_arrays(*interval.bounds, group)[:2]
            inner = self.stored(Bounds(*found))
            inner = inner.open_where(inner.is_nan)
            least[:, places] = np.minimum(least[:, places], inner.low)
            most[:, places] = np.maximum(most[:, places], inner.high)
        both = self.stored(_widened(fmt, Bounds(least, most), self.ulps))
        value, slope = (Bounds(*(end[k].reshape(pre.low.shape) for end in both)) for k in (0, 1))
        return value, slope

    def product(self, gradient: Bounds, slope: Bounds) -> Bounds:
        """Frameworks mask a gradient where σ′ is 0, so ∞ or NaN times a slope of 0 is open."""
        corners = [near_product(self.format, a, b) for a in gradient for b in slope]
        found = self.stored(Bounds(np.min(corners, axis=0), np.max(corners, axis=0)))
        if self.ulps:
            found = _widened(self.format, found.open_where(found.is_nan), self.ulps)
        is_passed_on = slope.is_finite & ((slope.low > 0) | (slope.high < 0))
        is_known = slope.is_finite & gradient.is_finite
        if not self.ulps:
            is_known |= is_passed_on & gradient.is_infinite
        return found.open_where(~is_known).nan_where(is_passed_on & gradient.is_nan)


def enclosure(
    network: Network, arithmetic: Arithmetic, x: Floats, upstream: Floats | None = None
) -> Bounds:
    """Bounds on the outputs or, given an `upstream`, on the input gradients."""
    encloser, values, slopes = _Encloser(network.activation, arithmetic), Bounds.exactly(x), []
    with np.errstate(all="ignore"):
        for layer in network.layers[:-1]:
            pre = encloser.sums("forward", layer, values, is_last=False)
            values, slope = encloser.activated(pre)
            slopes.append(slope)
        if upstream is None:
            return encloser.sums("forward", network.layers[-1], values, is_last=True)
        gradient = Bounds.exactly(upstream)
        for layer in network.layers[:0:-1]:
            gradient = encloser.sums("backward", layer, gradient, is_last=False)
            gradient = encloser.product(gradient, slopes.pop())
        return encloser.sums("backward", network.layers[0], gradient, is_last=True)
