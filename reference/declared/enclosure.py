"""Bounds on every result that a declaration allows: any order, fused or not, flushed or not.

A sum of n non-zero terms, in any order, rounds each term at most n times. With unit roundoff u it
errs by at most ((1 + u)^n - 1)·Σ|term|, and by half the least value for each product that
underflows. If all terms are multiples of q and Σ|term| ≤ q/u, nothing is rounded at all.
Where an overflow cannot be ruled out, both bounds are NaN, which allows anything.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.activations.intervals import enclose
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.declared.arithmetic import Arithmetic, Direction
from fpcheck.reference.formats import Format
from fpcheck.reference.networks import Layer, Network
from fpcheck.reference.operations import near_product, near_sum

_MARGIN = 1 + 2.0**-30  # for the rounding of a bound's own few float64 operations


class Bounds(NamedTuple):
    low: Floats
    high: Floats

    def hull(self, other: "Bounds") -> "Bounds":
        return Bounds(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def where(self, sure: Mask) -> "Bounds":
        sure = sure & ~np.isnan(self.low) & ~np.isnan(self.high)
        return Bounds(np.where(sure, self.low, np.nan), np.where(sure, self.high, np.nan))

    @property
    def is_finite(self) -> Mask:
        return np.isfinite(self.low) & np.isfinite(self.high)


def _grain(values: Floats) -> Floats:
    """The lowest set bit of each value; ∞ for 0."""
    fraction, exponent = np.frexp(values)
    steps = np.ldexp(np.abs(fraction), 53).astype(np.int64)
    return np.where(values == 0, np.inf, np.ldexp((steps & -steps).astype(float), exponent - 53))


def _widened(fmt: Format, bounds: Bounds, ulps: int) -> Bounds:
    if not ulps:
        return bounds
    last = fmt.largest_ordinal
    steps = min(ulps, last)
    low, high = (fmt.ordinals(np.nan_to_num(it, posinf=np.inf, neginf=-np.inf)) for it in bounds)
    low, high = (
        np.maximum(low, steps - last - 1) - steps,
        np.minimum(high, last + 1 - steps) + steps,
    )
    sure = ~np.isnan(bounds.low) & (ulps <= last)
    return Bounds(fmt.from_ordinals(low), fmt.from_ordinals(high)).where(sure)


class _Encloser:
    def __init__(self, activation: RoundedActivation, arithmetic: Arithmetic) -> None:
        self.activation, self.format, self.arithmetic = activation, activation.format, arithmetic
        self.ulps = arithmetic.ulps_of(activation.name)

    def is_flushable(self, values: Floats) -> Mask:
        flushes = bool(self.arithmetic.flushes_subnormals)
        return np.asarray((np.abs(values) < 2.0**self.format.emin) & flushes)

    def maybe_flushed(self, bounds: Bounds) -> Bounds:
        low, high = bounds
        return Bounds(
            np.where(self.is_flushable(low), np.minimum(low, 0), low),
            np.where(self.is_flushable(high), np.maximum(high, 0), high),
        )

    def stored(self, bounds: Bounds) -> Bounds:
        """After rounding into the format, which an engine with excess precision may leave out."""
        fmt = self.format
        if self.arithmetic.saturates:
            bounds = Bounds(*(np.clip(it, -fmt.largest, fmt.largest) for it in bounds))
        rounded = Bounds(*map(fmt.round, bounds))
        if self.arithmetic.excess_precision:
            outer = _widened(fmt, rounded, 1)
            rounded = Bounds(
                np.where(rounded.low > bounds.low, outer.low, rounded.low),
                np.where(rounded.high < bounds.high, outer.high, rounded.high),
            )
        if self.arithmetic.flushes_subnormals:  # hardware may flush what would round up to a normal
            rounded = rounded.hull(
                Bounds(*np.where(self.is_flushable(np.array(bounds)), 0, rounded))
            )
        return self.maybe_flushed(rounded).where(np.array(True))

    def sums(self, direction: Direction, layer: Layer, values: Bounds) -> Bounds:
        rules = self.arithmetic.for_sum(direction, layer.inputs, len(values.low))
        weights, bias, found = layer.dense(), layer.bias, []
        sure = values.is_finite.all(axis=1, keepdims=True)
        values = self.maybe_flushed(Bounds(*np.where(sure, values, 0.0)))
        if rules.bias != "after-rounding":
            found.append(self.stored(self._accumulated(rules, weights, bias, values)))
        if rules.bias in ("after-rounding", "unspecified") or rules.excess_precision:
            partial = self.stored(self._accumulated(rules, weights, 0 * bias, values))
            ends = zip(partial, self.maybe_flushed(Bounds(bias, bias)), strict=True)
            found.append(self.stored(Bounds(*(near_sum(self.format, *it) for it in ends))))
        return found[0].hull(found[-1]).where(np.asarray(sure))

    def _accumulated(self, rules: Arithmetic, weights: Floats, bias: Floats, z: Bounds) -> Bounds:
        fmt, wide = self.format, rules.accumulator_for(self.format)
        narrow = fmt if rules.rounds_products else wide  # what products are rounded into
        up, down, sizes = np.maximum(weights, 0).T, np.minimum(weights, 0).T, np.abs(weights).T
        low, high = z.low @ up + z.high @ down + bias, z.high @ up + z.low @ down + bias
        reach = np.maximum(-z.low, z.high)
        mass = reach @ sizes + np.abs(bias)
        count = (reach > 0).astype(float) @ (sizes > 0) + (bias != 0)

        units = [2.0 ** -(it.mantissa_bits + 1) for it in (narrow, wide)]
        growth = np.expm1(np.log1p(units[0]) + np.maximum(count - 1, 0) * np.log1p(units[1]))
        speck = 2.0**narrow.emin if rules.flushes_subnormals else narrow.smallest
        own = (count + 4) * 2.0**-52 * mass + count * 2.0**-1072  # float64's error in `low`, `high`
        lost = reach @ (sizes * self.is_flushable(sizes)) + np.abs(bias) * self.is_flushable(bias)
        error = (
            growth * mass + 2 * count * speck * (1 + growth) + lost + own * (1 + growth)
        ) * _MARGIN

        grain = _grain(z.low).min(axis=1, keepdims=True) * _grain(weights).min(axis=1)
        grain = np.minimum(grain, _grain(bias))
        is_exact = (mass * _MARGIN < grain / units[0]) & (grain >= speck) & (lost == 0)
        is_exact &= (z.low == z.high).all(axis=1, keepdims=True)
        low = np.where(is_exact | (count == 0), low, np.nextafter(low - error, -np.inf))
        high = np.where(is_exact | (count == 0), high, np.nextafter(high + error, np.inf))
        return Bounds(low, high).where(mass + error < narrow.largest)

    def activated(self, pre: Bounds) -> tuple[Bounds, Bounds]:
        """σ and σ′. Intervals cannot cross 0, where most kinks are, so each side goes alone."""
        fmt, definition = self.format, self.activation.definition
        low, high = (it.ravel() for it in self.maybe_flushed(pre))
        ends = [self.activation.entries(it).numbers for it in (low, high, np.clip(0, low, high))]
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
            least[:, places] = np.minimum(least[:, places], inner.low)
            most[:, places] = np.maximum(most[:, places], inner.high)
        both = self.stored(_widened(fmt, Bounds(least, most), self.ulps))
        value, slope = (Bounds(*(it[k].reshape(pre.low.shape) for it in both)) for k in (0, 1))
        return value, slope

    def product(self, gradient: Bounds, slope: Bounds) -> Bounds:
        corners = [near_product(self.format, a, b) for a in gradient for b in slope]
        found = self.stored(Bounds(np.min(corners, axis=0), np.max(corners, axis=0)))
        return _widened(self.format, found, self.ulps).where(gradient.is_finite & slope.is_finite)


def enclosure(
    network: Network, arithmetic: Arithmetic, x: Floats, upstream: Floats | None = None
) -> Bounds:
    """Bounds on the outputs or, given an `upstream`, on the input gradients."""
    encloser, values, slopes = _Encloser(network.activation, arithmetic), Bounds(x, x), []
    with np.errstate(all="ignore"):
        for layer in network.layers[:-1]:
            values, slope = encloser.activated(encloser.sums("forward", layer, values))
            slopes.append(slope)
        if upstream is None:
            return encloser.sums("forward", network.layers[-1], values)
        gradient = Bounds(upstream, upstream)
        for layer in reversed(network.layers):
            gradient = encloser.sums("backward", layer.transposed, gradient)
            gradient = encloser.product(gradient, slopes.pop()) if slopes else gradient
    return gradient
