"""The reference engine: batched forward and backward passes on the compiled kernels."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers
from fpcheck.reference.lazy import lazy_module
from fpcheck.reference.networks.network import Layer, Network

if TYPE_CHECKING:
    from fpcheck.reference.arithmetic import rounding
    from fpcheck.reference.networks import dense_engine as machine
    from fpcheck.reference.networks import kernels, skipping
else:  # numba takes a second to start
    kernels = lazy_module("fpcheck.reference.networks.kernels")
    machine = lazy_module("fpcheck.reference.networks.dense_engine")
    rounding = lazy_module("fpcheck.reference.arithmetic.rounding")
    skipping = lazy_module("fpcheck.reference.networks.skipping")

Progress = Callable[[int], object]

_SKIPPING_BLOCK = 512  # rows
_WORTH_SKIPPING = 2**29  # rows times units


class Evaluation(NamedTuple):
    """Both passes at each input: values (batch, outputs) and gradients (batch, inputs)."""

    values: Floats
    gradients: Floats


def _blocks(rows: Integers, size: int) -> Iterator[Integers]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def forward(network: Network, x: ArrayLike, *, progress: Progress | None = None) -> Floats:
    """The outputs at each row of `x`. `progress` is told each number of rows finished."""
    x = network.as_inputs(x)
    values = np.empty((len(x), network.outputs))
    plain = machine.Machine(network, len(x))
    for block in _blocks(np.arange(len(x)), plain.lanes):
        values[block] = plain.forward(x[block])
        if progress:
            progress(len(block))
    return values


def is_narrow(fmt: Format) -> bool:
    """Whether a format has tables and travels in float32, as `skipping` needs."""
    return fmt.bits <= MAX_TABLE_BITS and fmt.exponent_bits <= 8 and fmt.mantissa_bits <= 10


def nearby_blocks(x: Floats, upstream: Floats, size: int) -> Iterator[Integers]:
    """The rows, in blocks that are close in x and share the sign bit of y."""
    order = np.lexsort(x.T[::-1])
    for negative in (False, True):
        yield from _blocks(order[np.signbit(upstream[order, 0]) == negative], size)


def evaluate(
    network: Network,
    x: ArrayLike,
    upstream: ArrayLike,
    *,
    progress: Progress | None = None,
    skip: bool = True,
) -> Evaluation:
    """The outputs and D(x, upstream) at each row.

    A large batch skips the units that provably change no bit of it, unless `skip` is False.
    """
    x = network.as_inputs(x)
    upstream = network.as_upstream(upstream, x)
    result = Evaluation(np.empty_like(upstream), np.empty_like(x))
    left = np.ones(len(x), bool)

    def keep(block: Integers, values: ArrayLike, gradients: ArrayLike) -> None:
        result.values[block], result.gradients[block], left[block] = values, gradients, False
        if progress:
            progress(len(block))

    is_large = len(x) >= 4 * _SKIPPING_BLOCK and len(x) * network.units >= _WORTH_SKIPPING
    if skip and is_large and is_narrow(network.format) and network.outputs == 1 < network.depth:
        network.activation.table()
        skipper = skipping.Skipper(network)
        for block in nearby_blocks(x, upstream, _SKIPPING_BLOCK):
            if found := skipper.run(x[block], upstream[block], network.units * 2 // 3):
                keep(block, *found)
    plain = machine.Machine(network, len(x))
    for block in _blocks(np.flatnonzero(left), plain.lanes):
        keep(block, plain.forward(x[block]), plain.backward(upstream[block]))
    return result


def backward(network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
    """D(x, upstream) at each row."""
    return evaluate(network, x, upstream).gradients


def add(fmt: Format, a: ArrayLike, b: ArrayLike) -> Floats:
    """a ⊕ b elementwise, by the loop that layers use."""
    a, b = np.broadcast_arrays(fmt.require(a, "a"), fmt.require(b, "b"))
    carrier, _ = rounding.carrier_and_rule(fmt)
    operands = np.array([a.ravel(), b.ravel()], dtype=carrier)
    sums = machine.affine(fmt, Layer.from_dense([[1, 1]], [-0.0]))(
        operands, np.empty((1, a.size), carrier)
    )
    return sums.astype(np.float64).reshape(a.shape)


def multiply(fmt: Format, a: ArrayLike, b: ArrayLike) -> Floats:
    """a ⊗ b elementwise."""
    a, b = np.broadcast_arrays(fmt.require(a, "a"), fmt.require(b, "b"))
    carrier, rule = rounding.carrier_and_rule(fmt)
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
