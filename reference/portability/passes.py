"""Bounds on both passes of a network, for a few rows at a time.

In a large network, most units do the same for all of some neighbouring rows. So the forward pass
first runs once on the box around the rows. Its bounds hold for each row, and only the units whose
bounds leave the output open are run again row by row.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.networks.network import Layer, Network
from fpcheck.reference.portability.assumptions import assumptions_on
from fpcheck.reference.portability.sums import Terms, enclose_products, enclose_sums, maybe_flushed

_WORTH_A_BOX = 2**12  # rows times the widest layer's units


class Enclosure(NamedTuple):
    """What any engine gives for some rows, unless there is an obstacle to saying so."""

    values: Bounds
    gradients: Bounds
    obstacles: dict[int, str]  # by row
    largest_pre_activation: float


class _Units(NamedTuple):
    """One layer in a forward pass, as (rows, units) arrays."""

    sizes: Floats  # the most that a pre-activation's size can be
    values: Bounds
    slopes: Floats  # NaN where it may be any finite number


class _Sums:
    """A layer's weights in one list, with each bias as the weight of one more input."""

    def __init__(self, layer: Layer) -> None:
        self.inputs, self.outputs = layer.inputs, layer.outputs
        self.weights = np.insert(layer.weights, layer.indptr[:-1], layer.bias)
        self.sources = np.insert(layer.indices, layer.indptr[:-1], layer.inputs)
        self.units = np.repeat(np.arange(layer.outputs), np.diff(layer.indptr) + 1)

    def terms(self, values: Bounds, wanted: Mask) -> Terms:
        """The terms of the wanted units, less those whose factor is 0 in every row."""
        is_source = np.append(_is_nonzero(values).any(axis=0), True)
        kept = np.flatnonzero(wanted[self.units] & is_source[self.sources])
        sources = self.sources[kept]
        is_bias = sources == self.inputs
        low, high = (np.where(is_bias, 1.0, end.take(sources, 1, mode="clip")) for end in values)
        return Terms(self.weights[kept], Bounds(low, high), starts=np.flatnonzero(is_bias))

    def sources_of(self, units: Mask) -> Mask:
        return _marked(self.sources[units[self.units]], self.inputs + 1)[:-1]

    def readers_of(self, sources: Mask) -> Mask:
        return _marked(self.units[np.append(sources, False)[self.sources]], self.outputs)


class Passes:
    """Encloses the results of one network."""

    def __init__(self, network: Network) -> None:
        self.format = network.format
        self.assumptions = assumptions_on(network.activation)
        self._forward = [_Sums(layer) for layer in network.layers]
        self._backward = [_Sums(layer.transposed) for layer in network.layers]
        self._width = max(layer.outputs for layer in network.layers)

    def enclose(self, x: Floats, upstream: Floats) -> Enclosure:
        """For (rows, inputs) and (rows, outputs) values. Results are rounded to the format."""
        obstacles: dict[int, str] = {}
        with np.errstate(all="ignore"):
            inputs = maybe_flushed(self.format, Bounds(x, x))
            hidden = self._hidden_layers(inputs)
            for number, layer in enumerate(hidden, start=1):
                _note(obstacles, self._may_overflow(layer), f"layer {number} may overflow")
            values = self._all_sums(self._forward[-1], hidden[-1].values if hidden else inputs)
            gradients = self._gradients(hidden, upstream, obstacles)
        sizes = [np.max(layer.sizes, initial=0, where=np.isfinite(layer.sizes)) for layer in hidden]
        return Enclosure(
            values=Bounds(*map(self.format.round, values)),
            gradients=Bounds(*map(self.format.round, gradients)),
            obstacles=obstacles,
            largest_pre_activation=float(max(sizes, default=0)),
        )

    def _all_sums(self, sums: _Sums, values: Bounds) -> Bounds:
        return enclose_sums(self.format, sums.terms(values, np.ones(sums.outputs, bool)))

    def _hidden_layers(self, inputs: Bounds) -> list[_Units]:
        if len(inputs.low) * self._width < _WORTH_A_BOX:
            return self._run_all(inputs)
        box = Bounds(inputs.low.min(axis=0, keepdims=True), inputs.high.max(axis=0, keepdims=True))
        on_box = self._run_all(box)
        if any(self._may_overflow(layer).any() for layer in on_box):
            return self._run_all(inputs)
        layers, values = [], inputs
        for sums, known, is_open in zip(self._forward, on_box, self._open(on_box), strict=False):
            fresh = self._activated(enclose_sums(self.format, sums.terms(values, is_open)))
            low = _laid_over(known.values.low, is_open, fresh.values.low)
            values = Bounds(low, _laid_over(known.values.high, is_open, fresh.values.high))
            sizes = _laid_over(known.sizes, is_open, fresh.sizes)
            layers.append(_Units(sizes, values, _laid_over(known.slopes, is_open, fresh.slopes)))
        return layers

    def _run_all(self, values: Bounds) -> list[_Units]:
        layers = []
        for sums in self._forward[:-1]:
            layers.append(self._activated(self._all_sums(sums, values)))
            values = layers[-1].values
        return layers

    def _open(self, on_box: list[_Units]) -> list[Mask]:
        """By layer, the units to run again. Any choice is sound; a poor one proves less."""
        found, is_open = [], np.ones(self._forward[-1].outputs, bool)
        for layer, reader in zip(on_box[::-1], self._forward[::-1], strict=False):
            varies = (layer.values.low != layer.values.high) | np.isnan(layer.slopes)
            is_open = reader.sources_of(is_open) & varies[0]
            found.append(is_open)
        return found[::-1]

    def _may_overflow(self, layer: _Units) -> Mask:
        return ~(layer.sizes <= self.assumptions.most_input)

    def _activated(self, pre: Bounds) -> _Units:
        sizes = _sizes(pre)
        finite = pre.exactly_where(~np.isfinite(sizes), 0.0)  # such a row is given up anyway
        return _Units(sizes, self.assumptions.values(finite), self.assumptions.slopes(finite))

    def _gradients(
        self, hidden: list[_Units], upstream: Floats, obstacles: dict[int, str]
    ) -> Bounds:
        gradient = maybe_flushed(self.format, Bounds(upstream, upstream))
        for number, layer in reversed(list(enumerate(hidden, start=1))):
            sums = self._backward[number]
            is_reached = sums.readers_of(np.asarray(_is_nonzero(gradient).any(axis=0)))
            arriving = enclose_sums(self.format, sums.terms(gradient, is_reached))
            slopes = layer.slopes[:, is_reached]

            largest = _sizes(arriving) * self._largest_factors(layer, is_reached)
            is_too_large = ~np.isfinite(self.format.round(largest))
            _note(obstacles, is_too_large, f"a gradient may overflow in layer {number}")
            is_unknown = np.isnan(slopes) & _is_nonzero(arriving)
            _note(obstacles, is_unknown, f"a gradient may pass between anchors in layer {number}")

            passed = enclose_products(self.format, np.nan_to_num(slopes), arriving)
            zeros = np.zeros((1, sums.outputs))
            gradient = Bounds(*(_laid_over(zeros, is_reached, end) for end in passed))
        return self._all_sums(self._backward[0], gradient)

    def _largest_factors(self, layer: _Units, units: Mask) -> Floats | float:
        """jax multiplies the gradient of a gated σ by x, and that of tanh by 1 - σ."""
        if self.assumptions.is_gated:
            return np.maximum(layer.sizes[:, units], 1)
        if self.assumptions.is_bounded:
            return np.maximum(1 - layer.values.low[:, units], 1)
        return 1.0


def _sizes(bounds: Bounds) -> Floats:
    return np.maximum(np.abs(bounds.low), np.abs(bounds.high))


def _is_nonzero(bounds: Bounds) -> Mask:
    return np.asarray((bounds.low != 0) | (bounds.high != 0))


def _marked(places: Integers, length: int) -> Mask:
    marks = np.zeros(length, bool)
    marks[places] = True
    return marks


def _laid_over(shared: Floats, units: Mask, fresh: Floats) -> Floats:
    """One row that all rows share, with their own numbers at some units."""
    rows = np.repeat(shared, len(fresh), axis=0)
    rows[:, units] = fresh
    return rows


def _note(obstacles: dict[int, str], is_faulty: Mask, obstacle: str) -> None:
    """Keep the first obstacle of each row that has a faulty unit."""
    for row in np.flatnonzero(is_faulty.any(axis=1)).tolist():
        obstacles.setdefault(row, obstacle)
