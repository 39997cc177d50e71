"""One property for each theorem: on whole domains where they are small, and on drawn problems."""

from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.props import theorems
from fpcheck.props.runner import Case, Runner, Setting
from fpcheck.reference import RoundedActivation, input_bound, upstream_bound
from fpcheck.reference.random_tables import random_odd_table, random_targets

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


def test_theorem_3_1(runner: Runner, setting: Setting) -> None:
    runner.sample(theorems.theorem_3_1, setting, problem_cases, 30)


def odd_table_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    depth = draw(st.integers(15, 18) | st.integers(15, 40))
    return {"problem": draw(strategies.odd_tables(activation)), "depth": depth}


def test_theorem_3_2(runner: Runner, wired: Setting) -> None:
    runner.sample(theorems.theorem_3_2, wired, odd_table_cases, 4)


def test_theorem_3_2_on_every_gradient(runner: Runner, whole_plane: RoundedActivation) -> None:
    """With every x where the format is small, and else with three."""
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
