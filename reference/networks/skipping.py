"""Running a block of nearby inputs on only those units that can tell them apart.

Intervals over the block show which units keep one value, and which are *open*: joined to the input
by slopes that may not be 0. The units that vary or are open, and that the output reads through
others of their kind, are *active* and are run. Of the rest it is proved that no value or gradient
is ∞ or NaN, and that the sign of a zero cannot reach the result. Where a proof fails, the block is
declined. So a result is the plain engine's, bit for bit.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.arrays import AnyArray, Floats, Integers, Mask
from fpcheck.reference.networks import kernels
from fpcheck.reference.networks import skipping_kernels as loops
from fpcheck.reference.networks.dense_engine import BLOCK_BYTES, activate
from fpcheck.reference.networks.network import Layer, Network

_Stored = tuple[AnyArray, AnyArray, AnyArray, AnyArray]


@lru_cache(maxsize=2)
def _spans(activation: RoundedActivation) -> tuple[AnyArray, AnyArray]:
    """The `places` and `spans` of `bound_responses`."""
    fmt = activation.format
    x = np.concatenate([[-np.inf] * fmt.has_infinity, fmt.values(), [np.inf] * fmt.has_infinity])
    value, slope = (np.append(it, np.nan) for it in activation.value_and_derivative(x))
    level = np.stack([-value, value, np.abs(slope), ~np.signbit(slope), np.signbit(slope)], axis=1)
    level[~(np.isfinite(value) & np.isfinite(slope))] = np.inf, np.inf, np.inf, 1, 1
    spans = np.empty((len(level).bit_length(), *level.shape), np.float32)
    for k in range(len(spans)):
        spans[k] = level
        level[: -(1 << k)] = np.maximum(level[: -(1 << k)], level[1 << k :])
    dropped = 23 - fmt.mantissa_bits
    places = np.full(1 << (32 - dropped), len(x) // 2, np.int32)  # -0 keeps the place of 0
    places[x.astype(np.float32).view(np.uint32) >> dropped] = np.arange(len(x))
    return places, spans


def _stored(layer: Layer) -> _Stored:
    weights, bias = (it.astype(np.float32) for it in (layer.weights, layer.bias))
    return layer.indptr, layer.indices, weights, bias


class _Bounds(NamedTuple):
    """A layer's units over a block. A *wild* one may not be finite; its bounds are for if it is."""

    values: AnyArray  # low, high
    slopes: AnyArray  # the most |σ′|, and its sign where that is known
    is_open: Mask
    is_wild: Mask


class _Active(NamedTuple):
    """The rows of a layer that are run, each unit's slot among them, and the others' values."""

    rows: Integers
    slots: AnyArray
    constants: AnyArray


def _active(chosen: Mask, constants: AnyArray) -> _Active:
    rows, slots = np.flatnonzero(chosen), np.full(len(chosen), -1, np.int32)
    slots[rows] = np.arange(len(rows))
    return _Active(rows, slots, np.ascontiguousarray(constants))


class Skipper:
    """For a network of one output and two or more layers, with a table and a float32 carrier."""

    def __init__(self, network: Network) -> None:
        self.network, self.format = network, network.format
        self.rule = rounding.working_type_and_rule(self.format)[1]
        self.layers = [_stored(it) for it in network.layers]
        self.transposed = [_stored(it.transposed) for it in network.layers]

    def run(self, x: Floats, y: Floats, most_active: int) -> tuple[AnyArray, AnyArray] | None:
        """Both passes of a block whose y share a sign bit, unless it is declined."""
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return None
        bounds = self._bound(x)
        active = self._choose(bounds)
        count = sum(len(it.rows) for it in active)
        if count > most_active:
            return None
        lanes = max(BLOCK_BYTES // (4 * count) // 32 * 32, 8)
        peaks = [np.zeros(len(it.rows), np.float32) for it in active]
        parts = [
            self._run_lanes(active, x[start : start + lanes], y[start : start + lanes], peaks)
            for start in range(0, len(x), lanes)
        ]
        values, gradients = (np.concatenate(it) for it in zip(*parts, strict=True))
        if not all(np.isfinite(it).all() for it in peaks):
            return None
        zero_is_plus = self._bound_gradients(bounds, active, peaks, y)
        if zero_is_plus is None or ((gradients == 0) & ~zero_is_plus).any():
            return None
        if np.signbit(self.network.layers[-1].bias[0]) and not values.all():
            return None
        return values, gradients

    def _bound(self, x: Floats) -> list[_Bounds]:
        """The input and each hidden layer."""
        places, spans = _spans(self.network.activation)
        dropped, largest = 23 - self.format.mantissa_bits, self.format.largest
        box = np.stack([x.min(axis=0), x.max(axis=0)], axis=1).astype(np.float32)
        everything = np.ones(len(box), bool)
        found = [_Bounds(box, box, everything, everything)]
        for stored in self.layers[:-1]:
            sums, values, slopes = np.empty((3, len(stored[-1]), 2), np.float32)
            is_open = np.empty(len(sums), bool)
            loops.bound_sums(*stored, found[-1].values, found[-1].is_open, sums, is_open, self.rule)
            loops.bound_responses(sums, places, dropped, spans, values, slopes)
            is_wild = np.isinf(slopes[:, 0])
            values[is_wild] = -largest, largest
            found.append(_Bounds(values, slopes, is_open & (slopes[:, 0] != 0), is_wild))
        return found

    def _choose(self, bounds: list[_Bounds]) -> list[_Active]:
        """The input, each hidden layer and the output."""
        chosen = [_active(np.ones(1, bool), np.zeros(1, np.float32))]
        for (indptr, indices, _, _), it in zip(self.layers[::-1], bounds[::-1], strict=True):
            read, (low, high) = np.zeros(len(it.values), bool), it.values.T
            loops.mark_sources(indptr, indices, chosen[-1].rows, read)
            chosen.append(_active(read & (it.is_open | (low != high)) | it.is_wild, low))
        return chosen[::-1]

    def _sums(
        self, stored: _Stored, target: _Active, source: _Active, values: AnyArray
    ) -> AnyArray:
        sums = np.empty((len(target.rows), values.shape[1]), np.float32)
        loops.some_sums(*stored, target.rows, *source[1:], values, sums, self.rule)
        return sums

    def _run_lanes(
        self, active: list[_Active], x: Floats, y: Floats, peaks: list[AnyArray]
    ) -> tuple[AnyArray, AnyArray]:
        """Both passes on the active units. `peaks` takes each one's most |g|, or else NaN."""
        values, slopes = np.array(x.T, np.float32, order="C"), {}
        for index, stored in enumerate(self.layers[:-1], start=1):
            slopes[index] = self._sums(stored, active[index], active[index - 1], values)
            values = np.empty_like(slopes[index])
            activate(self.network.activation, slopes[index].ravel(), values.ravel())
            peaks[index][~np.isfinite(values).all(axis=1)] = np.nan
        outputs = self._sums(self.layers[-1], active[-1], active[-2], values)
        gradient = np.array(y.T, np.float32, order="C")
        for index in reversed(range(self.network.depth)):
            above = active[index + 1]
            silent = above._replace(constants=np.zeros(len(above.slots), np.float32))
            gradient = self._sums(self.transposed[index], active[index], silent, gradient)
            if index:
                kernels.multiply_into(gradient.ravel(), slopes[index].ravel(), self.rule, False)
                np.maximum(peaks[index], np.abs(gradient).max(axis=1), out=peaks[index])
        return outputs.T, gradient.T

    def _bound_gradients(
        self, bounds: list[_Bounds], active: list[_Active], peaks: list[AnyArray], y: Floats
    ) -> Mask | None:
        """None unless all gradients are finite. Else, for each input, whether its 0 is +0."""
        sizes = np.array([np.abs(y).max()], np.float32)
        signs = np.copysign(1, y[0]).astype(np.int8)
        for index in reversed(range(self.network.depth)):
            it, rows = bounds[index], active[index].rows
            sums, no_minus = np.empty(len(it.values), np.float32), np.empty(len(it.values), bool)
            loops.bound_gradients(
                *self.transposed[index][:3], sizes, signs, sums, no_minus, self.rule
            )
            if index == 0:
                break
            if index == self.network.depth - 1:  # each sum is one term
                sum_signs = np.where(no_minus, 1, -1)
            else:
                sum_signs = no_minus & (sums == 0)
            signs, sizes = (sum_signs * it.slopes[:, 1]).astype(np.int8), sums
            kernels.multiply_into(sizes, np.ascontiguousarray(it.slopes[:, 0]), self.rule, False)
            exact = it.is_open[rows]  # every gradient that an open unit takes in was run
            sizes[rows[exact]] = peaks[index][exact]
            if not np.isfinite(sizes).all():
                return None
        return no_minus
