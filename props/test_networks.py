"""What holds of every network, and that fpcheck's own engines agree on it.

D(x, y) is a network's gradient at x under the upstream gradient y.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import ranges
from fpcheck.harness.assertions import bystanders, require_odd, require_rows
from fpcheck.harness.checks import Cell
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.harness.scope import Scope
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    ExactEngine,
    Layer,
    Network,
    RoundedActivation,
    backward,
    build_network,
    evaluate,
    forward,
)
from fpcheck.reference.arrays import as_floats, same_bits
from fpcheck.reference.constructions.ranges import is_theorem_format
from fpcheck.reference.networks.engine import is_narrow, nearby_blocks
from fpcheck.reference.networks.exact_engine import pre_activations

Rows = Sequence[Sequence[float]]


@st.composite
def networks_with_batches(draw: st.DrawFn, activation: RoundedActivation, finite: bool) -> Case:
    network, rows = draw(strategies.networks(activation)), draw(st.integers(1, 3))
    x = draw(strategies.batches(network.format, rows, network.inputs, finite=finite))
    y = draw(strategies.batches(network.format, rows, network.outputs, finite=finite))
    return {"network": network, "x": x.tolist(), "y": y.tolist()}


def has_a_slope_that_is_not_finite(network: Network, point: Sequence[float]) -> bool:
    hidden_sums = chain.from_iterable(pre_activations(network, point)[:-1])
    return not all(math.isfinite(network.activation.at(total).slope) for total in hidden_sums)


@for_all(
    "necessity",
    over=ranges.every_format,
    examples=40,
    cases=partial(networks_with_batches, finite=True),
)
def test_necessity(network: Network, x: Rows, y: Rows) -> int:
    """The gradient of every network changes sign with the upstream gradient, and is 0 when that is.

    NaN is no way out. It is on both sides or on neither, and D(x, 0) is NaN only where some σ′ is
    not finite, which spoils D(x, y) for every y.
    """
    upstream = as_floats(y)
    plus, minus = backward(network, x, upstream), backward(network, x, -upstream)
    require_odd(x, y, plus, minus)
    at_zero = backward(network, x, 0 * upstream)
    is_spoiled = np.array([[has_a_slope_that_is_not_finite(network, point)] for point in x])
    is_excused = is_spoiled & np.isnan(at_zero) & ~np.isfinite(plus)
    return require_rows((at_zero == 0) | is_excused, "D(x, 0) is not 0", x=x, got=at_zero)


@st.composite
def networks_with_neighbours(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Neighbours are the points that a first layer is likeliest to confuse."""
    network, fmt = draw(strategies.networks(activation, max_width=3)), activation.format
    x = draw(strategies.neighbour_grids(fmt, dimensions=network.inputs)).tolist()
    first, *rest = x[0]
    beside = fmt.next_down(first) if first > 0 else fmt.next_up(first)
    if [beside, *rest] not in x:
        x.append([beside, *rest])
    return {"network": network, "x": x}


def first_layer_outputs(network: Network, point: Sequence[float]) -> tuple[float, ...]:
    sums = pre_activations(network, point)[0]
    if network.depth == 1:
        return tuple(sums)
    return tuple(network.activation.at(total).value for total in sums)


@for_all(
    "distinguishability", over=ranges.every_format, examples=40, cases=networks_with_neighbours
)
def test_distinguishability(network: Network, x: Rows) -> int:
    """Inputs that no unit of the first layer tells apart get the same output.

    It counts the pairs that it compared.
    """
    alike = defaultdict(list)
    for point, output in zip(x, forward(network, x), strict=True):
        first_layer = first_layer_outputs(network, point)
        if not any(map(math.isnan, first_layer)):
            alike[first_layer].append((point, output))
    for (point, output), *others in alike.values():
        for other, other_output in others:
            if not np.array_equal(output, other_output, equal_nan=True):
                message = f"{point} and {other} look alike but give {output} and {other_output}"
                raise Refuted(message, x=point, other=other)
    return sum(len(group) - 1 for group in alike.values())


def networks_with_any_batches(activation: RoundedActivation) -> st.SearchStrategy[Case]:
    return st.booleans().flatmap(lambda finite: networks_with_batches(activation, finite))


@for_all("engine", over=ranges.every_format, examples=60, cases=networks_with_any_batches)
def test_engines_agree(network: Network, x: Rows, y: Rows) -> int:
    """The compiled engine gives the bits of the exact one, overflow and NaN included."""
    values, gradients = evaluate(network, x, y)
    f, g = ExactEngine().forward(network, x), ExactEngine().backward(network, x, y)
    require_rows(same_bits(values, f), "wrong value", x=x, got=values, expected=f)
    return require_rows(
        same_bits(gradients, g), "wrong gradient", x=x, y=y, got=gradients, expected=g
    )


def formats_that_skip(scope: Scope) -> list[Cell]:
    """By default, one for each way in which the skipping engine rounds."""
    formats = scope.formats_or(["e4m3", "e4m3fn", "float16", "bfloat16"])
    names = {fmt.name for fmt in formats if is_narrow(fmt)}
    return [cell for cell in ranges.every_format(scope) if cell.format in names]


@st.composite
def networks_with_nearby_inputs(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A theorem's network on and beside its table, or any network on a few neighbours."""
    fmt = activation.format
    if is_theorem_format(fmt) and activation.name in THEOREM_ACTIVATIONS and draw(st.booleans()):
        problem = draw(strategies.problems(activation, max_dimensions=2, max_size=5))
        network = build_network(problem, draw(st.integers(7, 8)))
        x = np.concatenate([problem.x, bystanders(problem)])
        y = np.resize(problem.h, (len(x), 1))
    else:
        deep_networks = strategies.networks(activation).filter(lambda network: network.depth > 1)
        *hidden, last = draw(deep_networks).layers
        network = Network(activation, [*hidden, Layer.from_dense(last.dense()[:1], last.bias[:1])])
        x = draw(strategies.neighbour_grids(fmt, dimensions=network.inputs))
        y = draw(strategies.batches(fmt, len(x), 1))
    return {"network": network, "x": x.tolist(), "y": y.tolist()}


@for_all(
    "skipping",
    over=formats_that_skip,
    examples=60,
    cases=networks_with_nearby_inputs,
    block=st.integers(1, 6),
)
def test_skipping(network: Network, x: Rows, y: Rows, block: int) -> int:
    """The engine that skips idle units gives the bits of the one that runs them all.

    It counts the rows of the blocks that the skipping engine takes.
    """
    from fpcheck.reference.networks.skipping import Skipper  # numba takes a second to start

    points, upstream, skipper = as_floats(x), as_floats(y), Skipper(network)
    dense, compared = np.hstack(evaluate(network, x, y, skip=False)), 0
    for rows in nearby_blocks(points, upstream, block):
        skipped = skipper.run(points[rows], upstream[rows], network.units + network.inputs)
        if not skipped:
            continue
        got, expected = np.hstack(skipped), dense[rows]
        witness = {"x": points[rows], "y": upstream[rows], "got": got, "expected": expected}
        compared += require_rows(same_bits(got, expected), "wrong value or gradient", **witness)
    return compared
