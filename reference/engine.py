"""The reference engine: batched forward and backward passes on the compiled kernels."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference import kernels
from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arrays import Floats
from fpcheck.reference.formats import Format
from fpcheck.reference.kernels import Carried
from fpcheck.reference.networks import Layer, Network

Progress = Callable[[int], object]

_MOST_LANES = 256
_BLOCK_BYTES = 2**26
_WORTH_A_TABLE = 2**22  # activations in one call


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
        values[block] = machine.forward(x[block], None).T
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
        slopes: list[Carried] = []
        result.values[block] = machine.forward(x[block], slopes).T
        result.gradients[block] = machine.backward(upstream[block], slopes).T
    return result


def backward(network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
    """D(x, upstream) at each row."""
    return evaluate(network, x, upstream).gradients


def add(fmt: Format, a: ArrayLike, b: ArrayLike) -> Floats:
    """a ⊕ b elementwise, by the loop that layers use."""
    a, b = np.broadcast_arrays(fmt.require(a, "a"), fmt.require(b, "b"))
    carrier, _ = kernels.carrier_and_rule(fmt)
    operands = np.array([a.ravel(), b.ravel()], dtype=carrier)
    sums = _affine(fmt, Layer.from_dense([[1, 1]], [-0.0]))(operands)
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


def _affine(fmt: Format, layer: Layer) -> Callable[[Carried], Carried]:
    carrier, rule = kernels.carrier_and_rule(fmt)
    stored = layer.indptr, layer.indices, layer.weights.astype(carrier), layer.bias.astype(carrier)
    return lambda values: kernels.ordered_sums(*stored, values, rule, fmt.has_negative_zero)


@lru_cache(maxsize=16)
def _direct_tables(activation: RoundedActivation) -> tuple[Carried, Carried]:
    """σ and σ′, indexed by the leading bits of a float32 carrier."""
    dropped = 23 - activation.format.mantissa_bits
    x = (np.arange(1 << (32 - dropped), dtype=np.uint32) << dropped).view(np.float32)
    held = activation.format.contains(x)
    tables = np.full((2, len(x)), np.nan, dtype=np.float32)
    tables[:, held] = activation.value_and_derivative(x[held])
    return tables[0], tables[1]


class _Machine:
    """One network, ready to run blocks of one batch."""

    def __init__(self, network: Network, batch: int) -> None:
        self.network, self.batch = network, batch
        self.format, activation = network.format, network.activation
        self.carrier, self.rule = kernels.carrier_and_rule(self.format)
        self.layers = [_affine(self.format, layer) for layer in network.layers]
        self.transposed: list[Callable[[Carried], Carried]] = []
        direct = self.carrier is np.float32 and self.format.bits <= 16
        if direct and (batch * network.units >= _WORTH_A_TABLE or activation.has_table()):
            self.tables: tuple[Carried, Carried] | None = _direct_tables(activation)
        else:
            self.tables = None

    def blocks(self, progress: Progress | None) -> Iterator[slice]:
        fitting = _BLOCK_BYTES // (self.network.units * np.dtype(self.carrier).itemsize)
        lanes = min(_MOST_LANES, fitting // 32 * 32 or max(fitting, 1))
        for start in range(0, self.batch, lanes):
            yield slice(start, start + lanes)
            if progress:
                progress(min(lanes, self.batch - start))

    def forward(self, x: Floats, slopes: list[Carried] | None) -> Carried:
        """The outputs. Each hidden layer's σ′ is appended to `slopes`, if given."""
        values = np.array(x.T, dtype=self.carrier, order="C")
        for layer in self.layers[:-1]:
            values = self._activate(layer(values), slopes)
        return self.layers[-1](values)

    def backward(self, upstream: Floats, slopes: list[Carried]) -> Carried:
        if not self.transposed:
            self.transposed = [_affine(self.format, it.transposed) for it in self.network.layers]
        gradient = np.array(upstream.T, dtype=self.carrier, order="C")
        for layer in reversed(self.transposed):
            gradient = layer(gradient)
            if slopes:
                signed_zero = self.format.has_negative_zero
                kernels.multiply_into(gradient.ravel(), slopes.pop(), self.rule, signed_zero)
        return gradient

    def _activate(self, pre: Carried, slopes: list[Carried] | None) -> Carried:
        flat = pre.ravel()
        if self.tables:
            bits, dropped = flat.view(np.uint32), 23 - self.format.mantissa_bits
            if slopes is not None:
                slopes.append(kernels.look_up(self.tables[1], bits, dropped))
            return kernels.look_up(self.tables[0], bits, dropped).reshape(pre.shape)
        # Most units of a theorem network do not change from one lane to the next.
        starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
        lengths = np.diff(starts, append=len(flat))
        value, slope = self.network.activation.value_and_derivative(flat[starts])
        if slopes is not None:
            slopes.append(np.repeat(slope.astype(self.carrier), lengths))
        return np.repeat(value.astype(self.carrier), lengths).reshape(pre.shape)
