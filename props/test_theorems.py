"""The theorems and their two lemmas: on drawn tables, and on whole domains where those are small.

docs/theorems.md states them in full. f is a network's value, and D(x, y) its gradient at x under
the upstream gradient y. A problem asks for the value f* and, under h*, the gradient g*.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import domains, ranges
from fpcheck.harness.assertions import bystanders, require_table
from fpcheck.harness.checks import Cell
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import Listing, for_all
from fpcheck.harness.runner import Runner
from fpcheck.harness.scope import Scope
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Network,
    Problem,
    RoundedActivation,
    backward,
    build_gradient_network,
    build_network,
    build_shallowest,
    build_value_network,
    compose,
    forward,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.builders import full_depth, theorem_depth
from fpcheck.reference.constructions.random_tables import random_odd_table, random_targets

DEPTHS_OF_THEOREM_3_2 = st.integers(15, 18) | st.integers(15, 40)


def depths_from_the_least(activation: RoundedActivation) -> st.SearchStrategy[int]:
    """Two thirds are among the four least."""
    least = theorem_depth(activation)
    return st.sampled_from(sorted([*range(least, least + 4)] * 15 + [*range(least, 41)]))


def require_shape(network: Network, problem: Problem, depth: int) -> None:
    found = network.activation, network.depth, network.inputs, network.outputs
    if found != (problem.activation, depth, problem.inputs, 1):
        raise Refuted(f"asked for depth {depth}; got (σ, depth, inputs, outputs) = {found}")


def require_realised(network: Network, problem: Problem, depth: int, values: Floats) -> int:
    """The network has these values and the problem's gradients, and is 0 in both off the table."""
    require_shape(network, problem, depth)
    others = bystanders(problem)
    return require_table(
        network,
        x=np.concatenate([problem.x, others]),
        y=np.concatenate([problem.h, np.full(len(others), problem.largest_upstream)]),
        f=np.concatenate([values, np.zeros(len(others))]),
        g=np.concatenate([problem.g, np.zeros_like(others)]),
    )


def whole_tables(
    runner: Runner, activation: RoundedActivation, depths: Sequence[int], dimensions: int = 1
) -> Iterator[Case]:
    """Fresh targets from the full range on every point of the domain, at each depth."""
    bound = input_bound(activation)
    points = strategies.whole_grid(activation.format, bound=bound, dimensions=dimensions)
    covered_depths = dict.fromkeys(max(depth, theorem_depth(activation)) for depth in depths)
    for repeat, depth in product(range(runner.scaled(1)), covered_depths):
        seed = runner.seed_for(activation, depth, repeat)
        yield {"problem": strategies.random_problem(activation, points, seed), "depth": depth}


def every_x(
    *, depths: Sequence[int], dimensions: int = 1, most_tables: int | None = None
) -> Callable[[Runner, RoundedActivation], Listing]:
    def listing(runner: Runner, activation: RoundedActivation) -> Listing:
        tables = whole_tables(runner, activation, depths, dimensions)
        return Listing(islice(tables, most_tables), f"every x, d = {dimensions}")

    return listing


def small_problems(activation: RoundedActivation) -> st.SearchStrategy[Problem]:
    return strategies.problems(activation, max_size=4, any_upstream=True)


# Theorem 3.1


@for_all(
    "theorem-3.1",
    over=ranges.favoured(ranges.theorem_settings, 16),
    examples=30,
    problem=strategies.problems,
    depth=depths_from_the_least,
)
def test_theorem_3_1(problem: Problem, depth: int) -> int:
    """Some network has any given values and, with one upstream gradient for each input, any given
    gradients.

    That holds at each depth from 7, or from 8 for an activation with no flat tail.
    """
    return require_realised(build_network(problem, depth), problem, depth, problem.f)


@for_all(
    "theorem-3.1",
    over=ranges.favoured(ranges.with_no_flat_tail, 8),
    examples=8,
    problem=strategies.problems,
    depth=depths_from_the_least,
)
def test_theorem_3_1_with_no_flat_tail(problem: Problem, depth: int) -> int:
    return test_theorem_3_1(problem, depth)


@for_all("theorem-3.1", over=domains.whole_squares, every=every_x(depths=[9], dimensions=2))
def test_theorem_3_1_on_the_whole_square(problem: Problem, depth: int) -> int:
    return test_theorem_3_1(problem, depth)


@for_all("theorem-3.1", over=domains.whole_lines, every=every_x(depths=range(7, 14)))
def test_theorem_3_1_on_the_whole_line(problem: Problem, depth: int) -> int:
    return test_theorem_3_1(problem, depth)


@for_all("theorem-3.1", over=domains.long_lines, every=every_x(depths=[7], most_tables=1))
def test_theorem_3_1_on_a_long_line(problem: Problem, depth: int) -> int:
    return test_theorem_3_1(problem, depth)


# The least depth


@st.composite
def problems_with_their_full_depth(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """One in eight is a problem of Theorem 3.2."""
    if activation.name in THEOREM_ACTIVATIONS and draw(st.integers(0, 7)) == 7:
        problem = draw(strategies.odd_tables(activation, max_size=3, max_dimensions=2))
    else:
        problem = draw(strategies.problems(activation, max_size=3, max_dimensions=2))
    return {"problem": problem, "depth": full_depth(problem)}


@for_all(
    "least-depth",
    over=ranges.favoured(ranges.each_theorem_format, 8),
    examples=30,
    cases=problems_with_their_full_depth,
)
def test_least_depth(problem: Problem, depth: int) -> int:
    """The shallowest network for a table is exact on it, and no deeper than stated."""
    network = build_shallowest(problem)
    require_shape(network, problem, min(depth, network.depth))
    return require_table(network, problem.x, problem.h, problem.f, problem.g)


def six_activations_in_float32(scope: Scope) -> list[Cell]:
    return [
        cell
        for cell in ranges.theorem_settings(scope)
        if cell.format == "float32" and cell.activation in THEOREM_ACTIVATIONS
    ]


@st.composite
def problems_on_a_grid(draw: st.DrawFn, activation: RoundedActivation) -> Problem:
    """Steps and targets from 2^-8 to 2^8 in size, in up to three dimensions."""
    fmt, dimensions = activation.format, draw(st.integers(1, 3))
    sizes = strategies.floats(fmt, min_value=2.0**-8, max_value=2.0**8)
    signed = st.builds(lambda size, sign: size * sign, sizes, st.sampled_from([1, -1]))
    length = draw(st.integers(2, round(16 ** (1 / dimensions))))
    axis = fmt.round(draw(st.just(0.0) | signed) + draw(sizes) * np.arange(length))
    x = np.array(list(product(axis, repeat=dimensions)))
    rows = st.lists(signed, min_size=2 + dimensions, max_size=2 + dimensions)
    targets = np.array([draw(rows) for _ in x])
    return Problem(activation, x, f=targets[:, 0], h=targets[:, 1], g=targets[:, 2:])


@for_all(
    "least-depth",
    over=six_activations_in_float32,
    examples=10,
    problem=problems_on_a_grid,
    depth=st.just(5),
)
def test_least_depth_of_a_grid(problem: Problem, depth: int) -> int:
    return test_least_depth(problem, depth)


# Theorem 3.2


def require_odd_extension(network: Network, problem: Problem) -> int:
    """Off its rows, the table is odd in y or else 0. That is tried at 0, at -h and beside h."""
    fmt, no_gradient = problem.format, np.zeros(problem.inputs)
    rows = list(zip(problem.x.tolist(), problem.f.tolist(), problem.h.tolist(), strict=True))
    table = {(*x, h): g for (x, _, h), g in zip(rows, problem.g, strict=True)}
    expected = {}
    for x, value, h in rows:
        for y in (0.0, -h, fmt.next_up(h), fmt.next_down(h)):
            if (*x, y) not in table and abs(y) <= problem.largest_upstream:
                expected[(*x, y)] = value, -table.get((*x, -y), no_gradient)
    if not expected:
        return 0
    pairs = np.array(list(expected))
    values, gradients = zip(*expected.values(), strict=True)
    return require_table(network, pairs[:, :-1], pairs[:, -1], values, gradients)


@for_all(
    "theorem-3.2",
    over=ranges.favoured(ranges.theorem_3_2_settings, 8),
    examples=4,
    depth=DEPTHS_OF_THEOREM_3_2,
    problem=strategies.odd_tables,
)
def test_theorem_3_2(problem: Problem, depth: int) -> int:
    """One network of each depth from 15 has any given values and, for every upstream gradient, any
    given gradients that change sign with it."""
    network = build_network(problem, depth)
    on_table = require_realised(network, problem, depth, problem.f)
    return on_table + require_odd_extension(network, problem)


def every_upstream_gradient(runner: Runner, activation: RoundedActivation) -> Listing:
    """With every x where the format is small, and else with three."""
    fmt, seed = activation.format, runner.seed_for(activation)
    bound, most = input_bound(activation), upstream_bound(activation)
    if fmt.bits <= 8:
        x, covers = fmt.values(-bound, bound), "every x and y, d = 1"
    else:
        x, covers = np.unique(random_targets(fmt, (3,), bound, seed) + 0.0), "every y, a few x"
    problem = random_odd_table(activation, x[:, None], fmt.values(-most, most), seed)
    return Listing([{"problem": problem, "depth": 15}], covers)


@for_all("theorem-3.2", over=domains.whole_planes, every=every_upstream_gradient)
def test_theorem_3_2_on_every_gradient(problem: Problem, depth: int) -> int:
    return test_theorem_3_2(problem, depth)


# Lemma 3.4


def one_upstream_gradient(activation: RoundedActivation) -> st.SearchStrategy[list[float]]:
    gradients = strategies.floats_within(activation.format, upstream_bound(activation))
    return gradients.map(lambda y: [y])


@for_all(
    "lemma-3.4",
    over=ranges.favoured(ranges.theorem_settings, 8),
    examples=8,
    problem=small_problems,
    depth=depths_from_the_least,
    upstreams=one_upstream_gradient,
)
def test_lemma_3_4(problem: Problem, depth: int, upstreams: Sequence[float]) -> int:
    """Some network has any given values, and a gradient of 0 under every upstream gradient.

    That is tried at `upstreams`, and at both ends of their range.
    """
    network = build_value_network(problem, depth)
    require_shape(network, problem, depth)
    bound = upstream_bound(problem.activation)
    x = np.concatenate([problem.x, bystanders(problem)])
    values = np.pad(problem.f, (0, len(x) - len(problem)))
    y = list({*upstreams, bound, -bound})
    return require_table(
        network, np.repeat(x, len(y), axis=0), np.tile(y, len(x)), np.repeat(values, len(y)), 0
    )


def every_x_and_y(runner: Runner, activation: RoundedActivation) -> Listing:
    bound = upstream_bound(activation)
    upstreams = activation.format.values(-bound, bound).tolist()
    tables = whole_tables(runner, activation, depths=[9])
    return Listing((case | {"upstreams": upstreams} for case in tables), "every x and y, d = 1")


@for_all("lemma-3.4", over=domains.whole_lines, every=every_x_and_y)
def test_lemma_3_4_on_the_whole_line(
    problem: Problem, depth: int, upstreams: Sequence[float]
) -> int:
    return test_lemma_3_4(problem, depth, upstreams)


# Lemma 3.5


@for_all(
    "lemma-3.5",
    over=ranges.favoured(ranges.theorem_settings, 8),
    examples=8,
    problem=strategies.problems,
    depth=depths_from_the_least,
)
def test_lemma_3_5(problem: Problem, depth: int) -> int:
    """Some network has the value 0 everywhere, and any given gradients."""
    network = build_gradient_network(problem, depth)
    return require_realised(network, problem, depth, np.zeros(len(problem)))


@for_all("lemma-3.5", over=domains.whole_lines, every=every_x(depths=[8, 9]))
def test_lemma_3_5_on_the_whole_line(problem: Problem, depth: int) -> int:
    return test_lemma_3_5(problem, depth)


# The two joined


@for_all(
    "composition",
    over=ranges.favoured(ranges.theorem_settings, 8),
    examples=8,
    problem=small_problems,
    depth=depths_from_the_least,
)
def test_composition(problem: Problem, depth: int) -> int:
    """The networks of Lemmas 3.4 and 3.5 join into one, with the values of the first and the
    gradients of the second."""
    value_network = build_value_network(problem, depth)
    gradient_network = build_gradient_network(problem, depth)
    joined = compose(gradient_network, value_network)
    values = forward(value_network, problem.x)[:, 0]
    gradients = backward(gradient_network, problem.x, problem.h[:, None])
    require_table(joined, problem.x, problem.h, values, gradients)
    return require_realised(joined, problem, depth, problem.f)


@for_all("composition", over=domains.whole_lines, every=every_x(depths=[8, 9]))
def test_composition_on_the_whole_line(problem: Problem, depth: int) -> int:
    return test_composition(problem, depth)
