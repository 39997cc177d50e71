"""Running a block of nearby inputs on only those units that can tell them apart.

Intervals over the block show which units keep one value, and which are *connected*: joined to the
input by slopes that may not be 0. The units that vary or are connected, and that the output reads
through others of their kind, are *active* and are run. Of the rest it is proved that no value or
gradient is ∞ or NaN, and that the sign of a zero cannot reach the result. Where a proof fails, the
block is declined. So a result is the dense engine's, bit for bit.

Lists here have one entry for each *level*: the input is level 0, and layer k gives level k + 1.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.arrays import AnyArray, Floats, Integers, Mask
from fpcheck.reference.networks import kernels, skipping_kernels
from fpcheck.reference.networks.dense_engine import BLOCK_BYTES, activate, unused_float32_bits
from fpcheck.reference.networks.network import Layer, Network


class RangeTable(NamedTuple):
    """The extremes of σ and σ′ over any range of a format's values, in two look-ups.

    `places` gives the place of a value in ascending order, from the leading bits of its float32.
    `maxima[k, i]` holds five maxima over the 2^k values from place i: of -σ, σ and |σ′|, and of
    whether σ′ is without and with a sign bit. Where σ or σ′ is not finite, the first three are ∞.
    """

    places: AnyArray
    maxima: AnyArray


@lru_cache(maxsize=2)
def _range_table(activation: RoundedActivation) -> RangeTable:
    fmt = activation.format
    x = fmt.values()
    if fmt.has_infinity:
        x = np.concatenate([[-np.inf], x, [np.inf]])
    value, slope = activation.value_and_derivative(x)
    value, slope = np.append(value, np.nan), np.append(slope, np.nan)  # the last place is NaN's
    is_signed = np.signbit(slope)
    windows = np.stack([-value, value, np.abs(slope), ~is_signed, is_signed], axis=1)
    windows[~(np.isfinite(value) & np.isfinite(slope))] = np.inf, np.inf, np.inf, 1, 1
    maxima = np.empty((len(windows).bit_length(), *windows.shape), np.float32)
    for k in range(len(maxima)):
        maxima[k] = windows
        width = 1 << k
        windows[:-width] = np.maximum(windows[:-width], windows[width:])
    unused_bits = unused_float32_bits(fmt)
    places = np.full(1 << (32 - unused_bits), len(x) // 2, np.int32)  # -0 keeps the place of 0
    places[x.astype(np.float32).view(np.uint32) >> unused_bits] = np.arange(len(x))
    return RangeTable(places=places, maxima=maxima)


class _Float32Layer(NamedTuple):
    """A layer's arrays, in the order in which the compiled loops take them."""

    indptr: Integers
    indices: Integers
    weights: AnyArray
    bias: AnyArray


def _in_float32(layer: Layer) -> _Float32Layer:
    return _Float32Layer(
        indptr=layer.indptr,
        indices=layer.indices,
        weights=layer.weights.astype(np.float32),
        bias=layer.bias.astype(np.float32),
    )


class _LevelBounds(NamedTuple):
    """A level's units over a block. Bounds on a unit that may not be finite hold where it is."""

    values: AnyArray  # (units, 2): low, high
    slopes: AnyArray  # (units, 2): the most |σ′|, and its sign where that is known
    is_connected: Mask
    may_not_be_finite: Mask


class _ActiveUnits(NamedTuple):
    """The units of a level that are run, and the constant values of the others."""

    rows: Integers
    slots: AnyArray  # each unit's place in `rows`, or -1
    constants: AnyArray


def _active_units(is_active: Mask, constants: AnyArray) -> _ActiveUnits:
    rows = np.flatnonzero(is_active)
    slots = np.full(len(is_active), -1, np.int32)
    slots[rows] = np.arange(len(rows))
    return _ActiveUnits(rows=rows, slots=slots, constants=np.ascontiguousarray(constants))


class Skipper:
    """For a network of one output and two or more layers, in a format that `is_narrow`."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.format = network.format
        _, self.rule = rounding.working_type_and_rule(self.format)
        self.layers = [_in_float32(layer) for layer in network.layers]
        self.transposed = [_in_float32(layer.transposed) for layer in network.layers]

    def run(self, x: Floats, y: Floats, most_active: int) -> tuple[AnyArray, AnyArray] | None:
        """The outputs and gradients of a block, or None if it is declined.

        The upstream gradients `y` must share their sign bit.
        """
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return None
        bounds = self._bound(x)
        active = self._choose(bounds)
        if sum(len(level.rows) for level in active) > most_active:
            return None
        peaks = [np.zeros(len(level.rows), np.float32) for level in active]
        outputs, gradients = self._run_block(active, x, y, peaks)
        if not all(np.isfinite(level).all() for level in peaks):
            return None
        # The active sums give every zero as +0, so a zero that might be -0 declines the block.
        is_never_minus_zero = self._bound_gradients(bounds, active, peaks, y)
        if is_never_minus_zero is None or ((gradients == 0) & ~is_never_minus_zero).any():
            return None
        if np.signbit(self.network.layers[-1].bias[0]) and (outputs == 0).any():
            return None
        return outputs, gradients

    def _bound(self, x: Floats) -> list[_LevelBounds]:
        """Bounds on the input and on each hidden level."""
        box = np.stack([x.min(axis=0), x.max(axis=0)], axis=1).astype(np.float32)
        everywhere = np.ones(len(box), bool)  # with both flags set, every input is active
        levels = [
            _LevelBounds(
                values=box, slopes=box, is_connected=everywhere, may_not_be_finite=everywhere
            )
        ]
        for layer in self.layers[:-1]:
            levels.append(self._bound_layer(layer, levels[-1]))
        return levels

    def _bound_layer(self, layer: _Float32Layer, below: _LevelBounds) -> _LevelBounds:
        sums, values, slopes = np.empty((3, len(layer.bias), 2), np.float32)
        reads_connected = np.empty(len(sums), bool)
        skipping_kernels.bound_sums(
            *layer, below.values, below.is_connected, sums, reads_connected, self.rule
        )
        table = _range_table(self.network.activation)
        skipping_kernels.bound_activations(
            sums, table.places, unused_float32_bits(self.format), table.maxima, values, slopes
        )
        may_not_be_finite = np.isinf(slopes[:, 0])
        values[may_not_be_finite] = -self.format.largest, self.format.largest
        return _LevelBounds(
            values=values,
            slopes=slopes,
            is_connected=reads_connected & (slopes[:, 0] != 0),
            may_not_be_finite=may_not_be_finite,
        )

    def _choose(self, bounds: list[_LevelBounds]) -> list[_ActiveUnits]:
        """The active units of every level, found from the output down."""
        active = [_active_units(np.ones(1, bool), np.zeros(1, np.float32))]
        for layer, level in zip(reversed(self.layers), reversed(bounds), strict=True):
            is_read = np.zeros(len(level.values), bool)
            skipping_kernels.mark_sources(layer.indptr, layer.indices, active[-1].rows, is_read)
            low, high = level.values.T
            matters = is_read & (level.is_connected | (low != high))
            active.append(_active_units(matters | level.may_not_be_finite, low))
        return active[::-1]

    def _run_block(
        self, active: list[_ActiveUnits], x: Floats, y: Floats, peaks: list[AnyArray]
    ) -> tuple[AnyArray, AnyArray]:
        """Both passes on the active units, for as many rows at a time as fit in memory.

        `peaks` takes the most |gradient| of each active unit, or NaN if its value is not finite.
        """
        bytes_per_lane = 4 * sum(len(level.rows) for level in active)
        lanes = max(BLOCK_BYTES // bytes_per_lane // 32 * 32, 8)
        outputs, gradients = [], []
        for start in range(0, len(x), lanes):
            rows = slice(start, start + lanes)
            output, slopes = self._forward(active, x[rows], peaks)
            outputs.append(output)
            gradients.append(self._backward(active, y[rows], slopes, peaks))
            del slopes  # before the next rows take as much memory again
        return np.concatenate(outputs), np.concatenate(gradients)

    def _sums(
        self, layer: _Float32Layer, target: _ActiveUnits, source: _ActiveUnits, values: AnyArray
    ) -> AnyArray:
        sums = np.empty((len(target.rows), values.shape[1]), np.float32)
        skipping_kernels.active_sums(
            *layer, target.rows, source.slots, source.constants, values, sums, self.rule
        )
        return sums

    def _forward(
        self, active: list[_ActiveUnits], x: Floats, peaks: list[AnyArray]
    ) -> tuple[AnyArray, dict[int, AnyArray]]:
        """The outputs, and the slopes of each hidden level."""
        values = np.array(x.T, np.float32, order="C")
        slopes = {}
        for level, layer in enumerate(self.layers[:-1], start=1):
            pre = self._sums(layer, active[level], active[level - 1], values)
            values = np.empty_like(pre)
            activate(self.network.activation, pre.ravel(), values.ravel())
            slopes[level] = pre  # `activate` has put them there
            peaks[level][~np.isfinite(values).all(axis=1)] = np.nan
        return self._sums(self.layers[-1], active[-1], active[-2], values).T, slopes

    def _backward(
        self,
        active: list[_ActiveUnits],
        y: Floats,
        slopes: dict[int, AnyArray],
        peaks: list[AnyArray],
    ) -> AnyArray:
        """The input gradients. A unit that is not active passes back a gradient of 0."""
        gradient = np.array(y.T, np.float32, order="C")
        for level in reversed(range(self.network.depth)):
            above = active[level + 1]
            above = above._replace(constants=np.zeros(len(above.slots), np.float32))
            gradient = self._sums(self.transposed[level], active[level], above, gradient)
            if level > 0:
                kernels.multiply_into(gradient.ravel(), slopes[level].ravel(), self.rule, False)
                np.maximum(peaks[level], np.abs(gradient).max(axis=1), out=peaks[level])
        return gradient.T

    def _bound_gradients(
        self,
        bounds: list[_LevelBounds],
        active: list[_ActiveUnits],
        peaks: list[AnyArray],
        y: Floats,
    ) -> Mask | None:
        """For each input, whether its gradient is never -0. None if a gradient may not be finite.

        Down the levels, `sizes` bounds each unit's |gradient|, and `signs` has its sign or 0.
        """
        sizes = np.array([np.abs(y).max()], np.float32)
        signs = np.copysign(1, y[0]).astype(np.int8)
        for level in reversed(range(1, self.network.depth)):
            sizes, is_never_minus_zero = self._bound_backward_sums(level, sizes, signs)
            if level == self.network.depth - 1:  # each sum is one term, whose sign is known
                sum_signs = np.where(is_never_minus_zero, 1, -1)
            else:  # only the sign of a sum that is surely +0 is known
                sum_signs = np.where(is_never_minus_zero & (sizes == 0), 1, 0)
            slope_sizes, slope_signs = bounds[level].slopes.T
            signs = (sum_signs * slope_signs).astype(np.int8)
            kernels.multiply_into(sizes, np.ascontiguousarray(slope_sizes), self.rule, False)
            # Every gradient that an active, connected unit takes in was run, so its peak is exact.
            rows = active[level].rows
            is_exact = bounds[level].is_connected[rows]
            sizes[rows[is_exact]] = peaks[level][is_exact]
            if not np.isfinite(sizes).all():
                return None
        return self._bound_backward_sums(0, sizes, signs)[1]

    def _bound_backward_sums(
        self, level: int, sizes: AnyArray, signs: AnyArray
    ) -> tuple[AnyArray, Mask]:
        """From the level above: the most |sum| into each unit, and whether it is never -0."""
        layer = self.transposed[level]
        sums = np.empty(len(layer.bias), np.float32)
        is_never_minus_zero = np.empty(len(layer.bias), bool)
        skipping_kernels.bound_gradients(
            layer.indptr,
            layer.indices,
            layer.weights,
            sizes,
            signs,
            sums,
            is_never_minus_zero,
            self.rule,
        )
        return sums, is_never_minus_zero
