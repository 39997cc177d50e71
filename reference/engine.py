"""The reference engine: batched forward and backward passes on the compiled kernels."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arrays import Carried, Floats
from fpcheck.reference.formats import Format
from fpcheck.reference.lazy import lazy_module
from fpcheck.reference.networks import Layer, Network

if TYPE_CHECKING:
    from fpcheck.reference import kernels
else:
    kernels = lazy_module("fpcheck.reference.kernels")  # numba takes a second to start

Progress = Callable[[int], object]

_MOST_LANES = 256
_BLOCK_BYTES = 2**27


class Evaluation(NamedTuple):
    """Both passes at each input: values (batch, outputs) and gradients (batch, inputs)."""

    values: Floats
    gradients: Floats


def forward(network: Network, x: ArrayLike, *, progress: Progress | None = None) -> Floats:
    """The outputs at each row of `x`. `progress` is told each number of rows finished."""
    x = network.as_inputs(x)
    values = np.empty((len(x), network.outputs))
    machine = _Machine(network, len(x))
    for block in machine.blocks(progress):
        values[block] = machine.forward(x[block])
    return values


def evaluate(
    network: Network, x: ArrayLike, upstream: ArrayLike, *, progress: Progress | None = None
) -> Evaluation:
    """The outputs and D(x, upstream) at each row."""
    x = network.as_inputs(x)
    upstream = network.as_upstream(upstream, x)
    result = Evaluation(np.empty_like(upstream), np.empty_like(x))
    machine = _Machine(network, len(x))
    for block in machine.blocks(progress):
        result.values[block] = machine.forward(x[block])
        result.gradients[block] = machine.backward(upstream[block])
    return result


def backward(network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
    """D(x, upstream) at each row."""
    return evaluate(network, x, upstream).gradients


def add(fmt: Format, a: ArrayLike, b: ArrayLike) -> Floats:
    """a ⊕ b elementwise, by the loop that layers use."""
    a, b = np.broadcast_arrays(fmt.require(a, "a"), fmt.require(b, "b"))
    carrier, _ = kernels.carrier_and_rule(fmt)
    operands = np.array([a.ravel(), b.ravel()], dtype=carrier)
    sums = _affine(fmt, Layer.from_dense([[1, 1]], [-0.0]))(
        operands, np.empty((1, a.size), carrier)
    )
    return sums.astype(np.float64).reshape(a.shape)


def multiply(fmt: Format, a: ArrayLike, b: ArrayLike) -> Floats:
    """a ⊗ b elementwise."""
    a, b = np.broadcast_arrays(fmt.require(a, "a"), fmt.require(b, "b"))
    carrier, rule = kernels.carrier_and_rule(fmt)
    products = a.astype(carrier).ravel()
    kernels.multiply_into(products, b.astype(carrier).ravel(), rule, fmt.has_negative_zero)
    return products.astype(np.float64).reshape(a.shape)


class ReferenceEngine:
    """The functions above, in the shape of an engine plug-in."""

    def forward(self, network: Network, x: ArrayLike) -> Floats:
        """(batch, inputs) -> (batch, outputs)."""
        return forward(network, x)

    def backward(self, network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
        """(batch, inputs) and (batch, outputs) -> (batch, inputs)."""
        return backward(network, x, upstream)


def _affine(fmt: Format, layer: Layer) -> Callable[[Carried, Carried], Carried]:
    """The layer as a function of (inputs, lanes) values and an (outputs, lanes) array to fill."""
    carrier, rule = kernels.carrier_and_rule(fmt)
    weights, bias = layer.weights.astype(carrier), layer.bias.astype(carrier)
    stored, choose = (
        (layer.indptr, layer.indices, weights, bias),
        kernels.rule_chooser(rule, weights, bias),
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


def _activate(activation: RoundedActivation, pre: Carried, values: Carried) -> None:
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


class _Machine:
    """One network and the memory to run one block of a batch, which every block reuses."""

    def __init__(self, network: Network, batch: int) -> None:
        self.network, self.format, self.batch = network, network.format, batch
        self.carrier, self.rule = kernels.carrier_and_rule(self.format)
        fitting = _BLOCK_BYTES // (network.units * np.dtype(self.carrier).itemsize)
        self.lanes = max(min(_MOST_LANES, batch, fitting // 32 * 32 or fitting), 1)
        self.layers = [_affine(self.format, layer) for layer in network.layers]
        self.slopes = [np.empty(it.outputs * self.lanes, self.carrier) for it in network.layers]
        widest = max(network.inputs, *(layer.outputs for layer in network.layers))
        self.scratch = np.empty((2, widest * self.lanes), self.carrier)

    @cached_property
    def transposed(self) -> list[Callable[[Carried, Carried], Carried]]:
        return [_affine(self.format, layer.transposed) for layer in self.network.layers]

    def blocks(self, progress: Progress | None) -> Iterator[slice]:
        for start in range(0, self.batch, self.lanes):
            yield slice(start, start + self.lanes)
            if progress:
                progress(min(self.lanes, self.batch - start))

    def forward(self, x: Floats) -> Carried:
        """The outputs of a block. It leaves each hidden layer's σ′ in `slopes`."""
        lanes = len(x)
        values = np.array(x.T, dtype=self.carrier, order="C")
        for index, layer in enumerate(self.network.layers):
            size = layer.outputs * lanes
            pre = self.layers[index](values, self.slopes[index][:size].reshape(-1, lanes))
            if index < self.network.depth - 1:
                values = self.scratch[0, :size].reshape(-1, lanes)
                _activate(self.network.activation, pre.ravel(), values.ravel())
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
