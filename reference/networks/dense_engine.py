"""The dense engine: it runs every unit of a network, on one block of a batch at a time.

Arrays have the shape (units, lanes). A *lane* is one input of the block.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fpcheck.reference.activations import RoundedActivation, closed_forms
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import AnyArray, Floats
from fpcheck.reference.networks import kernels
from fpcheck.reference.networks.network import Layer, Network

BLOCK_BYTES = 2**27
_MAX_LANES = 256
_VECTOR_LANES = 32  # a multiple of this leaves no remainder in a vectorised loop
_CACHE_LINE = 64  # bytes
_WORTH_ALIGNING = 2**13  # values

AffineMap = Callable[[AnyArray, AnyArray], AnyArray]


def affine(fmt: Format, layer: Layer) -> AffineMap:
    """The layer as a function of (inputs, lanes) values and an (outputs, lanes) array to fill."""
    working_type, rule = rounding.working_type_and_rule(fmt)
    weights, bias = layer.weights.astype(working_type), layer.bias.astype(working_type)
    fastest_rule = rounding.rule_chooser(rule, weights, bias)

    def apply(values: AnyArray, sums: AnyArray) -> AnyArray:
        kernels.ordered_sums(
            layer.indptr,
            layer.indices,
            weights,
            bias,
            values,
            sums,
            fastest_rule(values),
            fmt.has_negative_zero,
        )
        return sums

    return apply


def unused_float32_bits(fmt: Format) -> int:
    """How many low bits are zero in every value of the format, when it is held in a float32."""
    return 23 - fmt.mantissa_bits


@lru_cache(maxsize=16)
def _table_by_leading_bits(activation: RoundedActivation) -> AnyArray:
    """For the leading bits of each float32 x, the float32 bits of σ(x) and, above them, σ′(x)."""
    unused_bits = unused_float32_bits(activation.format)
    x = (np.arange(1 << (32 - unused_bits), dtype=np.uint32) << unused_bits).view(np.float32)
    is_in_format = activation.format.contains(x)
    results = np.full((2, len(x)), np.nan, dtype=np.float32)
    results[:, is_in_format] = activation.value_and_derivative(x[is_in_format])
    value_bits, slope_bits = results.view(np.uint32).astype(np.uint64)
    return np.asarray(value_bits | slope_bits << 32)


def activates_quickly(activation: RoundedActivation) -> bool:
    """Whether `activate` takes nanoseconds for a point on a curve, and not many microseconds."""
    return activation.format.bits <= MAX_TABLE_BITS or closed_forms.is_quick(activation)


def activate(activation: RoundedActivation, pre: AnyArray, values: AnyArray) -> None:
    """Fill `values` with σ(pre), and replace `pre` by σ′(pre). Both are flat."""
    if pre.dtype == np.float32 and activation.has_table():
        table = _table_by_leading_bits(activation)
        unused_bits = unused_float32_bits(activation.format)
        kernels.look_up(table, pre.view(np.uint32), unused_bits, values.view(np.uint32))
        return
    if closed_forms.has_closed_form(activation):
        closed_forms.activate(activation, pre, values)
        return
    # Most units of a constructed network do not change from one lane to the next, so each run of
    # equal numbers is evaluated once.
    starts = np.flatnonzero(np.concatenate([[True], pre[1:] != pre[:-1]]))
    lengths = np.diff(starts, append=len(pre))
    value, slope = activation.value_and_derivative(pre[starts])
    values[:] = np.repeat(value, lengths)
    pre[:] = np.repeat(slope, lengths)


def _lanes_in_a_block(batch: int, bytes_per_lane: int) -> int:
    fitting = BLOCK_BYTES // bytes_per_lane
    if fitting >= _VECTOR_LANES:
        fitting -= fitting % _VECTOR_LANES
    return max(min(_MAX_LANES, batch, fitting), 1)


def _aligned(size: int, working_type: type[np.floating[Any]]) -> AnyArray:
    """An empty array. A large one starts a cache line, so that no vector straddles two."""
    if size < _WORTH_ALIGNING:
        return np.empty(size, working_type)
    spare = np.empty(size + _CACHE_LINE, working_type)
    start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[start : start + size]


class DenseEngine:
    """One network and the memory to run one block of a batch, which every block reuses."""

    def __init__(self, network: Network, batch: int) -> None:
        self.network = network
        self.format = network.format
        self.working_type, self.rule = rounding.working_type_and_rule(self.format)
        self.lanes = _lanes_in_a_block(batch, network.units * np.dtype(self.working_type).itemsize)
        self.layers = [affine(self.format, layer) for layer in network.layers]
        widths = [layer.outputs for layer in network.layers]
        self.slopes = [_aligned(width * self.lanes, self.working_type) for width in widths]
        widest = max(network.inputs, *widths)
        self.scratch = [_aligned(widest * self.lanes, self.working_type) for _ in range(2)]

    def _by_lanes(self, block: Floats, scratch: AnyArray) -> AnyArray:
        """A block of shape (lanes, units), transposed into scratch memory."""
        values = scratch[: block.size].reshape(-1, len(block))
        values[:] = block.T
        return values

    @cached_property
    def transposed(self) -> list[AffineMap]:
        return [affine(self.format, layer.transposed) for layer in self.network.layers]

    def forward(self, x: Floats) -> AnyArray:
        """The outputs of a block. It leaves each hidden layer's σ′ in `slopes`."""
        lanes = len(x)
        values = self._by_lanes(x, self.scratch[0])
        for index, layer in enumerate(self.network.layers):
            size = layer.outputs * lanes
            pre = self.layers[index](values, self.slopes[index][:size].reshape(-1, lanes))
            if index < self.network.depth - 1:
                values = self.scratch[0][:size].reshape(-1, lanes)
                activate(self.network.activation, pre.ravel(), values.ravel())
        return pre.T

    def backward(self, upstream: Floats) -> AnyArray:
        """The input gradients of the block that `forward` ran last."""
        lanes, signed_zero = len(upstream), self.format.has_negative_zero
        gradient = self._by_lanes(upstream, self.scratch[self.network.depth % 2])
        for index in reversed(range(self.network.depth)):
            # Each layer reads one scratch array and writes the other.
            sums = self.scratch[index % 2][: self.network.layers[index].inputs * lanes]
            gradient = self.transposed[index](gradient, sums.reshape(-1, lanes))
            if index > 0:
                kernels.multiply_into(sums, self.slopes[index - 1], self.rule, signed_zero)
        return gradient.T
