"""The plain engine: every unit of a network, on one block of a batch at a time."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Carried, Floats
from fpcheck.reference.networks import kernels
from fpcheck.reference.networks.network import Layer, Network

BLOCK_BYTES = 2**27
_MOST_LANES = 256


def affine(fmt: Format, layer: Layer) -> Callable[[Carried, Carried], Carried]:
    """The layer as a function of (inputs, lanes) values and an (outputs, lanes) array to fill."""
    carrier, rule = rounding.carrier_and_rule(fmt)
    weights, bias = layer.weights.astype(carrier), layer.bias.astype(carrier)
    stored, choose = (
        (layer.indptr, layer.indices, weights, bias),
        rounding.rule_chooser(rule, weights, bias),
    )

    def apply(values: Carried, sums: Carried) -> Carried:
        kernels.ordered_sums(*stored, values, sums, choose(values), fmt.has_negative_zero)
        return sums

    return apply


@lru_cache(maxsize=16)
def _direct_table(activation: RoundedActivation) -> Carried:
    """The float32 bits of σ and σ′, indexed by the leading bits of a float32 carrier."""
    dropped = 23 - activation.format.mantissa_bits
    x = (np.arange(1 << (32 - dropped), dtype=np.uint32) << dropped).view(np.float32)
    held = activation.format.contains(x)
    both = np.full((2, len(x)), np.nan, dtype=np.float32)
    both[:, held] = activation.value_and_derivative(x[held])
    value, slope = both.view(np.uint32).astype(np.uint64)
    return np.asarray(value | slope << 32)


def activate(activation: RoundedActivation, pre: Carried, values: Carried) -> None:
    """Fill `values` with σ(pre), and replace `pre` by σ′(pre). Both are flat."""
    if pre.dtype == np.float32 and activation.has_table():
        table, dropped = _direct_table(activation), 23 - activation.format.mantissa_bits
        kernels.look_up(table, pre.view(np.uint32), dropped, values.view(np.uint32))
        return
    # Most units of a theorem network do not change from one lane to the next.
    starts = np.flatnonzero(np.concatenate([[True], pre[1:] != pre[:-1]]))
    lengths = np.diff(starts, append=len(pre))
    value, slope = activation.value_and_derivative(pre[starts])
    values[:], pre[:] = np.repeat(value, lengths), np.repeat(slope, lengths)


class Machine:
    """One network and the memory to run one block of a batch, which every block reuses."""

    def __init__(self, network: Network, batch: int) -> None:
        self.network, self.format = network, network.format
        self.carrier, self.rule = rounding.carrier_and_rule(self.format)
        fitting = BLOCK_BYTES // (network.units * np.dtype(self.carrier).itemsize)
        self.lanes = max(min(_MOST_LANES, batch, fitting // 32 * 32 or fitting), 1)
        self.layers = [affine(self.format, layer) for layer in network.layers]
        self.slopes = [np.empty(it.outputs * self.lanes, self.carrier) for it in network.layers]
        widest = max(network.inputs, *(layer.outputs for layer in network.layers))
        self.scratch = np.empty((2, widest * self.lanes), self.carrier)

    @cached_property
    def transposed(self) -> list[Callable[[Carried, Carried], Carried]]:
        return [affine(self.format, layer.transposed) for layer in self.network.layers]

    def forward(self, x: Floats) -> Carried:
        """The outputs of a block. It leaves each hidden layer's σ′ in `slopes`."""
        lanes = len(x)
        values = np.array(x.T, dtype=self.carrier, order="C")
        for index, layer in enumerate(self.network.layers):
            size = layer.outputs * lanes
            pre = self.layers[index](values, self.slopes[index][:size].reshape(-1, lanes))
            if index < self.network.depth - 1:
                values = self.scratch[0, :size].reshape(-1, lanes)
                activate(self.network.activation, pre.ravel(), values.ravel())
        return pre.T

    def backward(self, upstream: Floats) -> Carried:
        """The input gradients of the block that `forward` ran last."""
        lanes, signed_zero = len(upstream), self.format.has_negative_zero
        gradient = np.array(upstream.T, dtype=self.carrier, order="C")
        for index in reversed(range(self.network.depth)):
            flat = self.scratch[index % 2, : self.network.layers[index].inputs * lanes]
            gradient = self.transposed[index](gradient, flat.reshape(-1, lanes))
            if index > 0:
                kernels.multiply_into(flat, self.slopes[index - 1], self.rule, signed_zero)
        return gradient.T
