"""Engines that follow a declaration but for one fault. `known_faults` has the words for each.

A *slope* is the activation's derivative at a pre-activation, the `pre` of a hidden unit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fpcheck.reference import Arithmetic, DeclaredEngine, Format, Layer, Network
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import multiply
from fpcheck.reference.arrays import Floats, Integers

_MOST_PARTS = 64


class Faultless(DeclaredEngine):
    """The declared engine, but quick on long sums: it skips zero terms that change no value."""

    def _inner_sums(self, fmt: Format, rules: Arithmetic, layer: Layer, values: Floats) -> Floats:
        is_sequential = rules.order in ("left-to-right", "right-to-left")
        if rules.is_split or rules.block_size is not None:
            is_sequential = False  # the place of a term decides its run or its block
        is_one_chain = is_sequential and not rules.is_split and rules.block_size is None
        if is_one_chain and rules.bias != "after-first-block" and layer.inputs > 16:
            weights = layer.dense()
            has_product = weights.any(axis=0) & values.any(axis=1)
            kept = np.asarray(has_product | ~np.isfinite(values).all(axis=1))
            kept[0] = True  # a sum needs at least one term
            layer, values = Layer.from_dense(weights[:, kept], layer.bias), values[kept]
        return super()._inner_sums(fmt, rules, layer, values)


# Rounding.


def _round_with(to_whole: Callable[[Floats], Floats], fmt: Format, values: Floats) -> Floats:
    """Round into the format, where `to_whole` takes a count of ulps to a whole one."""
    with np.errstate(all="ignore"):
        _, exponent = np.frexp(values)
        ulp_exponent = np.maximum(exponent - 1, fmt.emin) - fmt.mantissa_bits
        ulps = np.ldexp(values, -ulp_exponent)
        return fmt.round(np.ldexp(to_whole(ulps), ulp_exponent))


def truncated(fmt: Format, values: Floats) -> Floats:
    return _round_with(np.trunc, fmt, values)


def with_ties_away(fmt: Format, values: Floats) -> Floats:
    def to_whole(ulps: Floats) -> Floats:
        is_tie = np.abs(ulps) % 1 == 0.5
        return np.where(is_tie, ulps + np.sign(ulps) / 2, np.rint(ulps))

    return _round_with(to_whole, fmt, values)


def saturating_if_finite(fmt: Format, values: Floats) -> Floats:
    return fmt.round(np.where(np.isinf(values), values, values.clip(-fmt.largest, fmt.largest)))


def rounded_twice(first: Format, fmt: Format, values: Floats) -> Floats:
    if first.mantissa_bits > fmt.mantissa_bits:
        values = first.round(values)
    return fmt.round(values)


Rounding = Callable[[Format, Floats], Floats]


class Misrounding(Faultless):
    """Every rounding is wrong or, with `only_into`, every rounding into that format."""

    def __init__(
        self, rounding: Rounding, only_into: Format | None, arithmetic: Arithmetic
    ) -> None:
        super().__init__(arithmetic)
        self.rounding = rounding
        self.only_into = only_into

    def _round(self, fmt: Format, values: Floats) -> Floats:
        return self.rounding(fmt, values) if self.only_into in (None, fmt) else fmt.round(values)


class FusingInFloat64(Faultless):
    def _fuse(self, fmt: Format, a: Floats, b: Floats, c: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return a * b + c


# Operands and results.

Change = Callable[[Floats], Floats]


def _unchanged(values: Floats) -> Floats:
    return values


class Tampering(Faultless):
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
        self.change_values = values
        self.change_weights = weights
        self.change_bias = bias
        self.change_results = results

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            weights, bias = self.change_weights(layer.dense()), self.change_bias(layer.bias)
            layer = Layer.from_dense(weights, bias)
            results = super().sums(fmt, direction, layer, self.change_values(values))
            return self.change_results(results)


class SkippingZeros(Faultless):
    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        columns = []
        for row, bias in zip(layer.dense(), layer.bias, strict=True):
            unit = Layer.from_dense([row], [bias])
            columns.append(super().sums(fmt, direction, unit, np.where(row == 0, 0.0, values)))
        return np.hstack(columns)


# Parts of a sum.

Cuts = Callable[[int], Integers]  # for a sum of so many terms, where each later part starts


class DroppingLastPart(Faultless):
    def __init__(self, direction: Direction, cuts: Cuts, arithmetic: Arithmetic) -> None:
        super().__init__(arithmetic)
        self.direction = direction
        self.cuts = cuts

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        if direction == self.direction:
            is_kept = np.arange(layer.inputs) < self.cuts(layer.inputs)[-1]
            weights = layer.dense()
            layer = Layer.from_dense(np.where(is_kept, weights, 0.0 * weights), layer.bias)
            values = np.where(is_kept, values, 0.0)
        return super().sums(fmt, direction, layer, values)


class RoundingParts(Faultless):
    """Splits a sum, and keeps each part, or the total so far, in a type of its own.

    A type of None stands for the declared accumulator.
    """

    def __init__(
        self,
        cuts: Cuts,
        part_type: Format | None,
        total_type: Format | None,
        arithmetic: Arithmetic,
    ) -> None:
        super().__init__(arithmetic)
        self.cuts = cuts
        self.part_type = part_type
        self.total_type = total_type

    def _inner_sums(self, fmt: Format, rules: Arithmetic, layer: Layer, values: Floats) -> Floats:
        cuts, accumulator = self.cuts(layer.inputs), rules.accumulator_for(fmt)
        if not 0 < len(cuts) < _MOST_PARTS:
            return super()._inner_sums(fmt, rules, layer, values)
        total = np.zeros((layer.outputs, values.shape[1]))
        parts = zip(np.split(layer.dense(), cuts, axis=1), np.split(values, cuts), strict=True)
        with np.errstate(all="ignore"):
            for weights, factors in parts:
                part = accumulator.round(weights @ factors)
                if self.part_type is not None:
                    part = self.part_type.round(part)
                total = (self.total_type or accumulator).round(total + part)
        return total


# Activations.


class SlopeFromOutput(Faultless):
    def _slopes(self, network: Network, pre: Floats) -> Floats:
        y, slope = network.activation.value_and_derivative(pre)
        with np.errstate(all="ignore"):
            from_y = {"tanh": 1 - y * y, "sigmoid": y * (1 - y), "elu": np.where(y > 0, 1, y + 1)}
        return network.format.round(from_y.get(network.activation.name, slope))


class SlopeAtOutput(Faultless):
    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return network.activation.derivative(network.activation.value(pre))


class RightSlope(Faultless):
    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return network.activation.derivative(np.where(pre == 0, network.format.smallest, pre))


class LosingNan(Faultless):
    def _values(self, network: Network, pre: Floats) -> Floats:
        return np.where(np.isnan(pre), 0.0, super()._values(network, pre))


class Masking(Faultless):
    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        return np.where(slopes == 0, 0.0, super()._step_back(fmt, layer, gradient, slopes))


class _SlopeBeforeSum(Faultless, ABC):
    """The slope is a third factor of each term of the backward sum."""

    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        adder = Layer.from_dense(np.ones((1, layer.outputs)), [0.0])
        rows = []
        for upstream, slope in zip(gradient, slopes, strict=True):
            terms = self._terms(fmt, upstream[:, None], layer.dense(), slope)
            rows.append(self.sums(fmt, "backward", adder, terms.T)[:, 0])
        return np.array(rows)

    @abstractmethod
    def _terms(self, fmt: Format, upstream: Floats, weights: Floats, slope: Floats) -> Floats:
        """The (outputs, inputs) products for one row of the batch."""


class SlopeOnWeights(_SlopeBeforeSum):
    def _terms(self, fmt: Format, upstream: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, upstream, multiply(fmt, weights, slope))


class SlopeOnUpstream(_SlopeBeforeSum):
    def _terms(self, fmt: Format, upstream: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, multiply(fmt, upstream, slope), weights)


class SlopeOnProducts(_SlopeBeforeSum):
    def _terms(self, fmt: Format, upstream: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, multiply(fmt, upstream, weights), slope)
