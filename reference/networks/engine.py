"""The reference engine: batched forward and backward passes on the compiled kernels.

numba takes a second to start, so the functions here import the compiled modules when they run.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import AnyArray, Floats, Integers
from fpcheck.reference.networks.network import Layer, Network

Progress = Callable[[int], object]

_LEAST_SKIPPED_ROWS = 128
# Rows times units, where σ costs about as much as a sum, and where it costs far more.
_WORTH_SKIPPING, _WORTH_SKIPPING_SLOW_UNITS = 2**26, 2**19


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


def _skipped_blocks(
    network: Network, x: Floats, upstream: Floats
) -> Iterator[tuple[Integers, Floats, Floats]]:
    """The rows that the skipping engine takes, if the batch is large enough to try it."""
    if len(x) < _LEAST_SKIPPED_ROWS or network.outputs > 1 or network.depth == 1:
        return
    from fpcheck.reference.networks.dense_engine import activates_quickly

    is_quick = activates_quickly(network.activation)
    if len(x) * network.units < (_WORTH_SKIPPING if is_quick else _WORTH_SKIPPING_SLOW_UNITS):
        return
    from fpcheck.reference.networks.skipping import Skipper, Tuning

    tuning = Tuning(
        block=max(96 // network.inputs, 24) if is_quick else 4,
        long_sum=64 + 16 * network.inputs,  # longer than a gate that reads every coordinate
        most_share=0.4 if is_quick else 0.9,  # with more, the dense engine is as fast
    )
    yield from Skipper(network, x, upstream, tuning).blocks()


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

    if skip:
        for skipped in _skipped_blocks(network, x, upstream):
            record(*skipped)
    left = np.flatnonzero(~is_done)
    if len(left):
        engine = DenseEngine(network, len(left))
        for block in _blocks(left, engine.lanes):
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
