"""Networks and batches on which the skipping engine has much to skip, and much to get wrong."""

from itertools import pairwise, product

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.assertions import bystanders
from fpcheck.harness.claims import Case
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Format,
    Layer,
    Network,
    RoundedActivation,
    build_network,
)
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.ranges import is_theorem_format

_SEEDS = st.integers(0, 2**32 - 1)


def _case(network: Network, x: Floats, y: Floats) -> Case:
    return {"network": network, "x": x.tolist(), "y": y.tolist()}


@st.composite
def _tables_networks(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A theorem's network on and beside its table. It may have a wrong weight, or meet any y."""
    fmt = activation.format
    problem = draw(strategies.problems(activation, max_dimensions=3, max_size=5))
    layers = list(build_network(problem, draw(st.integers(7, 8))).layers)
    index = draw(st.integers(0, len(layers) - 1))
    layer = layers[index]
    if len(layer.weights) and draw(st.booleans()):
        weights = layer.weights.copy()
        weights[draw(st.integers(0, len(weights) - 1))] = draw(strategies.floats(fmt))
        layers[index] = Layer(layer.inputs, layer.indptr, layer.indices, weights, layer.bias)
    x = np.concatenate([problem.x, bystanders(problem)])
    y = np.resize(problem.h, (len(x), 1))
    if draw(st.booleans()):
        y = draw(strategies.batches(fmt, len(x), 1))
    return _case(Network(activation, layers), x, y)


@st.composite
def _any_networks(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Any small network on a few neighbours."""
    fmt = activation.format
    deep_networks = strategies.networks(activation).filter(lambda network: network.depth > 1)
    *hidden, last = draw(deep_networks).layers
    network = Network(activation, [*hidden, Layer.from_dense(last.dense()[:1], last.bias[:1])])
    x = draw(strategies.neighbour_grids(fmt, dimensions=network.inputs))
    return _case(network, x, draw(strategies.batches(fmt, len(x), 1, finite=draw(st.booleans()))))


def _sharp_numbers(
    fmt: Format, rng: np.random.Generator, shape: tuple[int, ...], *, zeros: float, extremes: float
) -> Floats:
    """Some zeros, some numbers that kill a unit, wipe a sum or overflow, and else moderate ones."""
    wiping = 2.0 ** (fmt.mantissa_bits + 1)
    extreme = rng.choice([0.0, fmt.smallest, 1024, wiping, fmt.largest / 2, fmt.largest], shape)
    moderate = np.where(
        rng.random(shape) < 0.5, 2.0 ** rng.integers(-1, 3, shape), rng.random(shape)
    )
    sizes = np.minimum(np.where(rng.random(shape) < extremes, extreme, moderate), fmt.largest)
    return np.where(rng.random(shape) < zeros, 0.0, fmt.round(sizes * rng.choice([1, -1], shape)))


def _sparse_layer(
    fmt: Format, rng: np.random.Generator, shape: tuple[int, int], extremes: float
) -> Layer:
    """Some of its units read nothing, and so are constant."""
    zeros = rng.choice([0.0, 0.3, 0.7]) if shape[0] > 1 else 0.0
    weights = _sharp_numbers(fmt, rng, shape, zeros=zeros, extremes=extremes)
    weights[1:][rng.random(shape[0] - 1) < rng.choice([0.0, 0.6])] = 0.0
    bias = _sharp_numbers(fmt, rng, shape[:1], zeros=0.1, extremes=2 * extremes)
    if rng.random() < 0.2:
        bias[rng.integers(len(bias))] = -0.0
    return Layer.from_dense(weights, fmt.round(bias))


def _sparse_network(activation: RoundedActivation, seed: int) -> Case:
    """Constant, dead and varying units side by side, on rows that share coordinates."""
    fmt, rng = activation.format, np.random.default_rng(seed)
    widest, extremes = rng.choice([2, 8, 16]), rng.choice([0.0, 0.0, 0.05, 0.3])
    hidden = rng.integers(widest // 2, widest, rng.integers(1, 4), endpoint=True)
    widths = [int(rng.integers(1, 4)), *hidden.tolist(), 1]
    layers = [_sparse_layer(fmt, rng, (m, n), extremes) for n, m in pairwise(widths)]
    axis = _sharp_numbers(fmt, rng, (24,), zeros=0.05, extremes=extremes)
    if fmt.has_nan and rng.random() < 0.1:
        axis[:2] = np.nan, fmt.overflow
    x = rng.choice(axis, (32, widths[0]))
    y = _sharp_numbers(fmt, rng, (len(x), 1), zeros=0.1, extremes=rng.choice([0.0, 0.3]))
    return _case(Network(activation, layers), x, y)


def networks_with_nearby_inputs(activation: RoundedActivation) -> st.SearchStrategy[Case]:
    sparse = st.builds(_sparse_network, st.just(activation), _SEEDS)
    kinds = [sparse, sparse, _any_networks(activation)]  # those are the cheapest, and find most
    if is_theorem_format(activation.format) and activation.name in THEOREM_ACTIVATIONS:
        kinds.append(_tables_networks(activation))
    return st.sampled_from(kinds).flatmap(lambda kind: kind)


@st.composite
def ranges_with_a_point(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Rows of a lower end, a value and an upper end: anywhere, and where activations bend."""
    fmt, rng, count = activation.format, np.random.default_rng(draw(_SEEDS)), 48
    last = fmt.ordinal(np.inf) if fmt.has_infinity else fmt.largest_ordinal
    bending = np.ldexp(rng.integers(-16, 17, count), rng.integers(-6, 7, count))
    starts = np.where(
        rng.random(count) < 0.7,
        fmt.ordinals(fmt.round(np.clip(bending, -fmt.largest, fmt.largest))),
        rng.integers(-last, last, count, endpoint=True),
    )
    starts[:2] = -last, last
    # In Python's integers, as these sums can pass an int64.
    steps = rng.choice([-1, 1], (count, 2)) * 2.0 ** rng.uniform(-2, fmt.bits, (count, 2))
    places = [
        [max(-last, min(start + int(step), last)) for step in (0, *pair)]
        for start, pair in zip(starts.tolist(), steps.tolist(), strict=True)
    ]
    return {"activation": activation, "x": fmt.from_ordinals(np.sort(places)).tolist()}


@st.composite
def sums_that_overflow(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """One hidden layer, and the corners of a box in which products overflow to either side."""
    fmt, rng, inputs = activation.format, np.random.default_rng(draw(_SEEDS)), 3
    weights = _sharp_numbers(fmt, rng, (48, inputs), zeros=0.1, extremes=0.7)
    hidden = Layer.from_dense(weights, _sharp_numbers(fmt, rng, (48,), zeros=0.3, extremes=0.1))
    ends = _sharp_numbers(fmt, rng, (inputs, 2), zeros=0.3, extremes=0.7)
    network = Network(activation, [hidden, Layer.from_dense(np.ones((1, 48)), [0])])
    return {"network": network, "x": [list(corner) for corner in product(*ends.tolist())]}
