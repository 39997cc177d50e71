"""The reference engine: batched forward and backward passes on the compiled kernels.

numba takes a second to start, so the functions here import the compiled modules when they run.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import AnyArray, Floats, Integers
from fpcheck.reference.networks.network import Layer, Network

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
    from fpcheck.reference.networks.dense_engine import DenseEngine

    x = network.as_inputs(x)
    values = np.empty((len(x), network.outputs))
    engine = DenseEngine(network, len(x))
    for block in _blocks(np.arange(len(x)), engine.lanes):
        values[block] = engine.forward(x[block])
        if progress:
            progress(len(block))
    return values


def is_narrow(fmt: Format) -> bool:
    """Whether a format has tables and float32 as its working type, as `skipping` needs."""
    return fmt.bits <= MAX_TABLE_BITS and fmt.exponent_bits <= 8 and fmt.mantissa_bits <= 10


def nearby_blocks(x: Floats, upstream: Floats, size: int) -> Iterator[Integers]:
    """The rows, in blocks that are close in x and whose upstream gradients share a sign bit."""
    order = np.lexsort(x.T[::-1])
    is_negative = np.signbit(upstream[order, 0])
    yield from _blocks(order[~is_negative], size)
    yield from _blocks(order[is_negative], size)


def _is_worth_skipping(network: Network, rows: int) -> bool:
    is_large = rows >= 4 * _SKIPPING_BLOCK and rows * network.units >= _WORTH_SKIPPING
    return is_large and is_narrow(network.format) and network.outputs == 1 and network.depth > 1


def evaluate(
    network: Network,
    x: ArrayLike,
    upstream: ArrayLike,
    *,
    progress: Progress | None = None,
    skip: bool = True,
) -> Evaluation:
    """The outputs at each row, and the input gradients that `upstream` gives there.

    A large batch skips the units that provably change no bit of it, unless `skip` is False.
    """
    from fpcheck.reference.networks.dense_engine import DenseEngine

    x = network.as_inputs(x)
    upstream = network.as_upstream(upstream, x)
    result = Evaluation(values=np.empty_like(upstream), gradients=np.empty_like(x))
    is_done = np.zeros(len(x), bool)

    def record(block: Integers, values: AnyArray, gradients: AnyArray) -> None:
        result.values[block] = values
        result.gradients[block] = gradients
        is_done[block] = True
        if progress:
            progress(len(block))

    if skip and _is_worth_skipping(network, len(x)):
        from fpcheck.reference.networks.skipping import Skipper

        network.activation.table()
        skipper = Skipper(network)
        most_active = network.units * 2 // 3  # with more, the dense engine is as fast
        for block in nearby_blocks(x, upstream, _SKIPPING_BLOCK):
            passes = skipper.run(x[block], upstream[block], most_active)
            if passes is not None:
                record(block, *passes)
    engine = DenseEngine(network, len(x))
    for block in _blocks(np.flatnonzero(~is_done), engine.lanes):
        record(block, engine.forward(x[block]), engine.backward(upstream[block]))
    return result


def backward(network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
    """The input gradients that backpropagation from `upstream` gives at each row."""
    return evaluate(network, x, upstream).gradients


def add(fmt: Format, a: ArrayLike, b: ArrayLike) -> Floats:
    """a ⊕ b elementwise, by the loop that layers use."""
    from fpcheck.reference.arithmetic.rounding import working_type_and_rule
    from fpcheck.reference.networks.dense_engine import affine

    a, b = np.broadcast_arrays(fmt.require(a, "a"), fmt.require(b, "b"))
    working_type, _ = working_type_and_rule(fmt)
    operands = np.array([a.ravel(), b.ravel()], dtype=working_type)
    add_both = affine(fmt, Layer.from_dense([[1, 1]], [-0.0]))
    sums = add_both(operands, np.empty((1, a.size), working_type))
    return sums.astype(np.float64).reshape(a.shape)


def multiply(fmt: Format, a: ArrayLike, b: ArrayLike) -> Floats:
    """a ⊗ b elementwise, by the loop that multiplies gradients by slopes."""
    from fpcheck.reference.arithmetic.rounding import working_type_and_rule
    from fpcheck.reference.networks.kernels import multiply_into

    a, b = np.broadcast_arrays(fmt.require(a, "a"), fmt.require(b, "b"))
    working_type, rule = working_type_and_rule(fmt)
    products = a.astype(working_type).ravel()
    multiply_into(products, b.astype(working_type).ravel(), rule, fmt.has_negative_zero)
    return products.astype(np.float64).reshape(a.shape)


class ReferenceEngine:
    """The functions above, in the shape of an engine plug-in."""

    def forward(self, network: Network, x: ArrayLike) -> Floats:
        """(batch, inputs) -> (batch, outputs)."""
        return forward(network, x)

    def backward(self, network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
        """(batch, inputs) and (batch, outputs) -> (batch, inputs)."""
        return backward(network, x, upstream)
