"""One property for each theorem: on whole domains where they are small, and on drawn problems."""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.claims import Case
from fpcheck.harness.runner import Runner, Setting
from fpcheck.props import theorems
from fpcheck.props.settings import require_wired
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Layer,
    Network,
    Problem,
    RoundedActivation,
    build_network,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.constructions.flat_tail.builders import full_depth
from fpcheck.reference.constructions.random_tables import random_odd_table, random_targets
from fpcheck.reference.constructions.ranges import is_theorem_format

DEPTHS = st.integers(7, 10) | st.integers(7, 40)


def problem_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    return {"problem": draw(strategies.problems(activation)), "depth": draw(DEPTHS)}


def composition_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    problem = draw(strategies.problems(activation, max_size=4, any_upstream=True))
    return {"problem": problem, "depth": draw(DEPTHS)}


def lemma_3_4_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    upstream = strategies.floats_within(activation.format, upstream_bound(activation))
    return composition_cases(draw, activation) | {"upstreams": [draw(upstream)]}


def whole_cases(
    runner: Runner, activation: RoundedActivation, dimensions: int, depths: list[int]
) -> Iterator[Case]:
    """Fresh full-range targets on every point of X, at each depth."""
    bound = input_bound(activation)
    points = strategies.whole_grid(activation.format, bound=bound, dimensions=dimensions)
    for turn in range(runner.scaled(1)):
        for depth in depths:
            seed = runner.seed_for(activation, depth, turn)
            yield {"problem": strategies.random_problem(activation, points, seed), "depth": depth}


def test_theorem_3_1_on_the_whole_square(runner: Runner, whole_square: RoundedActivation) -> None:
    cases = whole_cases(runner, whole_square, 2, [9])
    runner.exhaust(theorems.theorem_3_1, whole_square, cases, "every x, d = 2")


def test_theorem_3_1_on_the_whole_line(runner: Runner, whole_line: RoundedActivation) -> None:
    cases = whole_cases(runner, whole_line, 1, [7, 8, 9, 10, 11, 12, 13])
    runner.exhaust(theorems.theorem_3_1, whole_line, cases, "every x, d = 1")


def test_theorem_3_1_on_a_long_line(runner: Runner, long_line: RoundedActivation) -> None:
    cases = islice(whole_cases(runner, long_line, 1, [7]), 1)
    runner.exhaust(theorems.theorem_3_1, long_line, cases, "every x, d = 1")


def test_theorem_3_1(runner: Runner, setting: Setting) -> None:
    runner.sample(theorems.theorem_3_1, setting, problem_cases, 30)


def grid_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Steps and targets from 2^-8 to 2^8 in size, in up to three dimensions."""
    fmt, dimensions = activation.format, draw(st.integers(1, 3))
    sizes = strategies.floats(fmt, min_value=2.0**-8, max_value=2.0**8)
    signed = st.builds(lambda size, sign: size * sign, sizes, st.sampled_from([1, -1]))
    length = draw(st.integers(2, round(16 ** (1 / dimensions))))
    axis = fmt.round(draw(st.just(0.0) | signed) + draw(sizes) * np.arange(length))
    x = np.array(list(product(axis, repeat=dimensions)))
    row = st.lists(signed, min_size=2 + dimensions, max_size=2 + dimensions)
    f, h, *g = np.array([draw(row) for _ in x]).T
    return {"problem": Problem(activation, x, f, h, np.transpose(g)), "depth": 5}


def test_least_depth_of_a_grid(runner: Runner, float32: Setting) -> None:
    runner.sample(theorems.least_depth, float32, grid_cases, 10)


def shallow_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    is_wired = activation.name in THEOREM_ACTIVATIONS and draw(st.integers(0, 7)) == 7
    tables = strategies.odd_tables if is_wired else strategies.problems
    problem = draw(tables(activation, max_size=3, max_dimensions=2))
    return {"problem": problem, "depth": full_depth(problem)}


def test_least_depth(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(theorems.least_depth, theorem_format, shallow_cases, 30)


def odd_table_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    depth = draw(st.integers(15, 18) | st.integers(15, 40))
    return {"problem": draw(strategies.odd_tables(activation)), "depth": depth}


def test_theorem_3_2(runner: Runner, wired: Setting) -> None:
    require_wired(runner, wired.activation, wired.format)
    runner.sample(theorems.theorem_3_2, wired, odd_table_cases, 4)


def test_theorem_3_2_on_every_gradient(runner: Runner, whole_plane: RoundedActivation) -> None:
    """With every x where the format is small, and else with three."""
    require_wired(runner, whole_plane.name, whole_plane.format.name)
    fmt, bound, most = whole_plane.format, input_bound(whole_plane), upstream_bound(whole_plane)
    seed, is_small = runner.seed_for(whole_plane), fmt.bits <= 8
    x = (
        fmt.values(-bound, bound)
        if is_small
        else np.unique(random_targets(fmt, (3,), bound, seed) + 0.0)
    )
    problem = random_odd_table(whole_plane, x[:, None], fmt.values(-most, most), seed)
    note = "every x and y, d = 1" if is_small else "every y, a few x"
    runner.exhaust(theorems.theorem_3_2, whole_plane, [{"problem": problem, "depth": 15}], note)


def test_lemma_3_4_on_the_whole_line(runner: Runner, whole_line: RoundedActivation) -> None:
    bound = upstream_bound(whole_line)
    every = {"upstreams": whole_line.format.values(-bound, bound).tolist()}
    cases = (case | every for case in whole_cases(runner, whole_line, 1, [9]))
    runner.exhaust(theorems.lemma_3_4, whole_line, cases, "every x and y, d = 1")


def test_lemma_3_4(runner: Runner, setting: Setting) -> None:
    runner.sample(theorems.lemma_3_4, setting, lemma_3_4_cases, 8)


def test_lemma_3_5_on_the_whole_line(runner: Runner, whole_line: RoundedActivation) -> None:
    cases = whole_cases(runner, whole_line, 1, [8, 9])
    runner.exhaust(theorems.lemma_3_5, whole_line, cases, "every x, d = 1")


def test_lemma_3_5(runner: Runner, setting: Setting) -> None:
    runner.sample(theorems.lemma_3_5, setting, problem_cases, 8)


def test_composition_on_the_whole_line(runner: Runner, whole_line: RoundedActivation) -> None:
    cases = whole_cases(runner, whole_line, 1, [8, 9])
    runner.exhaust(theorems.composition, whole_line, cases, "every x, d = 1")


def test_composition(runner: Runner, setting: Setting) -> None:
    runner.sample(theorems.composition, setting, composition_cases, 8)


def _network_cases(draw: st.DrawFn, activation: RoundedActivation, finite: bool) -> Case:
    network, rows = draw(strategies.networks(activation)), draw(st.integers(1, 3))
    x = draw(strategies.batches(network.format, rows, network.inputs, finite=finite))
    y = draw(strategies.batches(network.format, rows, network.outputs, finite=finite))
    return {"network": network, "x": x.tolist(), "y": y.tolist()}


def necessity_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    return _network_cases(draw, activation, finite=True)


def engine_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    return _network_cases(draw, activation, finite=draw(st.booleans()))


def distinguishability_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Neighbours are the points that a first layer is likeliest to confuse."""
    network, fmt = draw(strategies.networks(activation, max_width=3)), activation.format
    x = draw(strategies.neighbour_grids(fmt, dimensions=network.inputs)).tolist()
    beside = fmt.next_down(x[0][0]) if x[0][0] > 0 else fmt.next_up(x[0][0])
    other = [beside, *x[0][1:]]
    return {"network": network, "x": x if other in x else [*x, other]}


def test_necessity(runner: Runner, any_format: Setting) -> None:
    runner.sample(theorems.necessity, any_format, necessity_cases, 40)


def test_distinguishability(runner: Runner, any_format: Setting) -> None:
    runner.sample(theorems.distinguishability, any_format, distinguishability_cases, 40)


def test_engines_agree(runner: Runner, any_format: Setting) -> None:
    runner.sample(theorems.engines_agree, any_format, engine_cases, 60)


def skipping_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Any network on a few neighbours, or a theorem's network on and beside its table."""
    fmt = activation.format
    if is_theorem_format(fmt) and activation.name in THEOREM_ACTIVATIONS and draw(st.booleans()):
        problem = draw(strategies.problems(activation, max_dimensions=2, max_size=5))
        network = build_network(problem, draw(st.integers(7, 8)))
        x = np.concatenate([problem.x, theorems.bystanders(problem)])
        y = np.resize(problem.h, (len(x), 1))
    else:
        *hidden, last = draw(strategies.networks(activation).filter(lambda it: it.depth > 1)).layers
        network = Network(activation, [*hidden, Layer.from_dense(last.dense()[:1], last.bias[:1])])
        x = draw(strategies.neighbour_grids(fmt, dimensions=network.inputs))
        y = draw(strategies.batches(fmt, len(x), 1))
    return {"network": network, "x": x.tolist(), "y": y.tolist(), "block": draw(st.integers(1, 6))}


def test_skipping(runner: Runner, narrow_format: Setting) -> None:
    runner.sample(theorems.skipping_agrees, narrow_format, skipping_cases, 60)
