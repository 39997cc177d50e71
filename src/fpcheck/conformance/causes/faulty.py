"""Engines that follow a declaration but for one fault."""

from collections.abc import Callable

import numpy as np

from fpcheck.reference import Arithmetic, DeclaredEngine, Format, Layer, Network
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import multiply
from fpcheck.reference.arrays import Floats, Integers

_MOST_PARTS = 64


class Sound(DeclaredEngine):
    """It passes over zero terms where they change no value, which makes long sums quick."""

    def _inner_sums(self, fmt: Format, rules: Arithmetic, layer: Layer, values: Floats) -> Floats:
        is_in_turn = rules.order in ("left-to-right", "right-to-left")
        if is_in_turn and rules.bias != "after-first-block" and layer.inputs > 16:
            weights = layer.dense()
            has_product = weights.any(axis=0) & values.any(axis=1)
            kept = np.asarray(has_product | ~np.isfinite(values).all(axis=1))
            kept[0] = True
            layer, values = Layer.from_dense(weights[:, kept], layer.bias), values[kept]
        return super()._inner_sums(fmt, rules, layer, values)


# Rounding.


def _to_whole_ulps(fmt: Format, values: Floats, whole: Callable[[Floats], Floats]) -> Floats:
    with np.errstate(all="ignore"):
        quantum = np.maximum(np.frexp(values)[1] - 1, fmt.emin) - fmt.mantissa_bits
        return fmt.round(np.ldexp(whole(np.ldexp(values, -quantum)), quantum))


def truncated(fmt: Format, values: Floats) -> Floats:
    return _to_whole_ulps(fmt, values, np.trunc)


def with_ties_away(fmt: Format, values: Floats) -> Floats:
    def whole(steps: Floats) -> Floats:
        return np.where(np.abs(steps) % 1 == 0.5, steps + np.sign(steps) / 2, np.rint(steps))

    return _to_whole_ulps(fmt, values, whole)


def rounded_twice(first: Format, fmt: Format, values: Floats) -> Floats:
    return fmt.round(first.round(values) if fmt.mantissa_bits < first.mantissa_bits else values)


Rounding = Callable[[Format, Floats], Floats]


class Misrounding(Sound):
    """Every rounding is wrong or, with `only_into`, every rounding into that format."""

    def __init__(
        self, rounding: Rounding, only_into: Format | None, arithmetic: Arithmetic
    ) -> None:
        super().__init__(arithmetic)
        self.rounding, self.only_into = rounding, only_into

    def _round(self, fmt: Format, values: Floats) -> Floats:
        return self.rounding(fmt, values) if self.only_into in (None, fmt) else fmt.round(values)


class FusingInFloat64(Sound):
    def _fuse(self, fmt: Format, a: Floats, b: Floats, c: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return a * b + c


# Operands and results.

Change = Callable[[Floats], Floats]


def _unchanged(values: Floats) -> Floats:
    return values


class Tampering(Sound):
    """Changes what goes into each layer's sums, or what comes out."""

    def __init__(
        self,
        arithmetic: Arithmetic,
        *,
        values: Change = _unchanged,
        weights: Change = _unchanged,
        bias: Change = _unchanged,
        results: Change = _unchanged,
    ) -> None:
        super().__init__(arithmetic)
        self.values, self.weights, self.bias, self.results = values, weights, bias, results

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            layer = Layer.from_dense(self.weights(layer.dense()), self.bias(layer.bias))
            return self.results(super().sums(fmt, direction, layer, self.values(values)))


class SkippingZeros(Sound):
    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        columns = []
        for row, bias in zip(layer.dense(), layer.bias, strict=True):
            unit, seen = Layer.from_dense([row], [bias]), np.where(row == 0, 0.0, values)
            columns.append(super().sums(fmt, direction, unit, seen))
        return np.hstack(columns)


# Parts of a sum.

Cuts = Callable[[int], Integers]  # for a sum of so many terms, where each later part starts


class DroppingLastPart(Sound):
    def __init__(self, direction: Direction, cuts: Cuts, arithmetic: Arithmetic) -> None:
        super().__init__(arithmetic)
        self.direction, self.cuts = direction, cuts

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        if direction == self.direction:
            is_kept = np.arange(layer.inputs) < self.cuts(layer.inputs)[-1]
            layer = Layer.from_dense(layer.dense() * is_kept, layer.bias)
            values = np.where(is_kept, values, 0.0)
        return super().sums(fmt, direction, layer, values)


class RoundingParts(Sound):
    """Rounds to `narrow` the "parts" of a sum, the "totals" after each part, or both `ways`."""

    def __init__(self, cuts: Cuts, narrow: Format, ways: str, arithmetic: Arithmetic) -> None:
        super().__init__(arithmetic)
        self.cuts, self.narrow, self.ways = cuts, narrow, ways

    def _inner_sums(self, fmt: Format, rules: Arithmetic, layer: Layer, values: Floats) -> Floats:
        cuts, wide = self.cuts(layer.inputs), rules.accumulator_for(fmt)
        if not 0 < len(cuts) < _MOST_PARTS:
            return super()._inner_sums(fmt, rules, layer, values)
        total = np.zeros((layer.outputs, values.shape[1]))
        parts = zip(np.split(layer.dense(), cuts, axis=1), np.split(values, cuts), strict=True)
        with np.errstate(all="ignore"):
            for weights, factors in parts:
                part = wide.round(weights @ factors)
                part = self.narrow.round(part) if "parts" in self.ways else part
                total = (self.narrow if "totals" in self.ways else wide).round(total + part)
        return total


# Activations.


class SlopeFromOutput(Sound):
    def _slopes(self, network: Network, pre: Floats) -> Floats:
        y, slope = network.activation.value_and_derivative(pre)
        with np.errstate(all="ignore"):
            ways = {"tanh": 1 - y * y, "sigmoid": y * (1 - y), "elu": np.where(y > 0, 1, y + 1)}
        return network.format.round(ways.get(network.activation.name, slope))


class SlopeAtOutput(Sound):
    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return network.activation.derivative(network.activation.value(pre))


class RightSlope(Sound):
    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return network.activation.derivative(np.where(pre == 0, network.format.smallest, pre))


class LosingNan(Sound):
    def _values(self, network: Network, pre: Floats) -> Floats:
        return np.where(np.isnan(pre), 0.0, super()._values(network, pre))


class Masking(Sound):
    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        return np.where(slopes == 0, 0.0, super()._step_back(fmt, layer, gradient, slopes))


class SlopeFirst(Sound):
    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        rows, adder = [], Layer.from_dense(np.ones((1, layer.outputs)), [0.0])
        for y, slope in zip(gradient, slopes, strict=True):
            terms = self._terms(fmt, y[:, None], layer.dense(), slope).T
            rows.append(self.sums(fmt, "backward", adder, terms)[:, 0])
        return np.array(rows)

    def _terms(self, fmt: Format, y: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, y, multiply(fmt, weights, slope))


class SlopeOnUpstream(SlopeFirst):
    def _terms(self, fmt: Format, y: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, multiply(fmt, y, slope), weights)


class SlopeOnProducts(SlopeFirst):
    def _terms(self, fmt: Format, y: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, multiply(fmt, y, weights), slope)
