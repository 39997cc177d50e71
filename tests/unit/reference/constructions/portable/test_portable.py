"""Portable networks: their tables on an engine that takes every liberty, and their limits."""

import math

import numpy as np
import pytest
from unruly_engine import UnrulyEngine

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Layer,
    Network,
    NotCovered,
    Problem,
    build_network,
    get_activation,
    get_format,
)
from fpcheck.reference.constructions.builders import build_with
from fpcheck.reference.constructions.portable.anchors import read_anchors
from fpcheck.reference.constructions.portable.construction import Portable
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.portable.random_tables import random_portable_problem
from fpcheck.reference.constructions.portable.transfers import reciprocal_pair
from fpcheck.reference.constructions.protocol import Request

SPANS = {"float16": 2.0**4, "bfloat16": 2.0**20, "float32": 2.0**20, "float64": 2.0**20}


def run(network, problem, seed=0, **liberties):
    engine = UnrulyEngine(problem.activation, seed, **liberties)
    values, gradients = engine.evaluate(network, problem.x, problem.h[:, None])
    return values[:, 0].tolist(), gradients.tolist()


def assert_exact(problem, depth=None, seed=0, **liberties):
    network = build_network(problem, depth, portable=True)
    assert run(network, problem, seed, **liberties) == (problem.f.tolist(), problem.g.tolist())
    return network


@pytest.mark.parametrize("fmt", SPANS)
@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_a_table_that_fills_the_limits_is_exact(name, fmt):
    problem = random_portable_problem(get_activation(name, fmt), rows=4, inputs=2, seed=len(name))
    assert_exact(problem)
    if get_format(fmt).bits == 16:
        assert_exact(problem, skips_roundings=True)


@pytest.mark.parametrize("fmt", SPANS)
@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_the_limits_hold_every_table_of_ordinary_sizes(name, fmt):
    limits, span = Limits(read_anchors(get_activation(name, fmt))), SPANS[fmt]
    assert limits.least_gap(span) <= limits.format.ulp(1 / span)
    assert max(limits.least_value(1 / span), limits.least_upstream(span)) <= 1 / span
    assert min(limits.most_value(span), limits.most_gradient) >= span
    assert limits.most_inputs >= 8


def test_the_engine_shows_a_sum_that_depends_on_its_order():
    activation = get_activation("relu", "float16")
    problem = Problem(activation, [[4096, -4096]], [1], [0], [[0, 0]])
    network = Network(activation, [Layer.from_dense([[1, 1]], [1])])
    assert {run(network, problem, seed)[0][0] for seed in range(10)} == {0, 1}


@pytest.mark.parametrize("formula", ["hardswish", "hardtanh", "tanh(x/2 + x*abs(x))", "max(0, x)"])
def test_a_formula_with_the_anchors_is_built(formula):
    activation = get_activation(formula, "float16")
    assert_exact(random_portable_problem(activation, rows=4, inputs=2, seed=1, span=16.0))


@pytest.mark.parametrize(
    ("formula", "fmt", "reason"),
    [
        ("relu", "e4m3", "format is one of"),
        ("leaky_relu", "float32", "not flat at 0 or at -1 from -128 down"),
        ("relu6", "float32", "neither 1 nor x from 128 up"),
        ("softplus", "float32", "σ.0. is neither 0"),
        ("mish", "float32", "its slope at 0 is not"),
        ("min(max(x, 0), 1)", "float32", "its slope at 0 is not"),
        ("max(x, 0) - exp(-(x + 2)^2)*x^2", "float16", "not between -1 and σ.0."),
    ],
)
def test_an_activation_without_them_is_refused(formula, fmt, reason):
    problem = Problem(get_activation(formula, fmt), [0], [1], [1], [1])
    with pytest.raises(NotCovered, match=reason):
        build_network(problem, portable=True)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("relu", [(2.0**-15, 1, 1, 1)], "row 0: x = .* may flush a subnormal"),
        ("relu", [(0, 1, 1, 1), (1, 1, 1, 2.0**-20)], "row 1: g = .* may flush a subnormal"),
        ("relu", [(0, 1, 1, 1), (0, 1, 2, 1)], "one size of h for each x"),
        ("sigmoid", [(4096, 1, 1, 1), (0, 1, 1, 1), (2.0**-9, 1, 1, 1)], "rows 1 and 2: .* close"),
        ("sigmoid", [(0, 2.0**-8, 2.0**-8, 1)], "row 0: f = .* keep .f. ≥ 0.125"),
        ("sigmoid", [(0, 1, 1, 2.0**15)], "row 0: g = .* keep .g. ≤ 16376"),
        ("tanh", [(0, 1, 256, 1), (1, 5, 1, 1)], "row 1: f = .* keep .f. ≤ 4.0"),
        ("gelu", [(0, 2.0**-10, 1, 1)], "row 0: f = .* would be subnormal"),
        ("gelu", [(0, 0, 2.0**15, 1), (1, 0, 2.0**-14, 1)], "row 1: h = .* keep .h. ≥"),
    ],
)
def test_a_table_beyond_the_limits_is_refused_with_its_row(name, rows, message):
    problem = Problem(get_activation(name, "float16"), *zip(*rows, strict=True))
    with pytest.raises(NotCovered, match=message):
        build_network(problem, portable=True)


def test_too_many_units_are_refused():
    points = np.arange(1000)
    problem = Problem(get_activation("relu", "float32"), points, points, points, points)
    with pytest.raises(NotCovered, match=r"could take .* units"):
        build_network(problem, 16_000, portable=True)


def test_too_many_inputs_are_refused():
    point = np.ones((1, 33))
    problem = Problem(get_activation("relu", "bfloat16"), point, [1], [1], point)
    with pytest.raises(NotCovered, match="at most 32 inputs"):
        build_network(problem, portable=True)


@pytest.mark.parametrize(("fmt", "depth"), [("float16", 31), ("float32", 150)])
@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_no_value_grows_with_the_depth(name, fmt, depth):
    problem = Problem(get_activation(name, fmt), x=[1, 2], f=[1, 4], h=[1, 1], g=[1, -1])
    assert_exact(problem, depth)


@pytest.mark.parametrize("name", ["relu", "elu", "sigmoid"])
def test_any_depth_from_the_least_is_honoured(name):
    activation = get_activation(name, "float16")
    problem = random_portable_problem(activation, rows=4, inputs=2, seed=2, span=16.0)
    least = build_network(problem, portable=True).depth
    for depth in (least + 1, least + 4):
        assert assert_exact(problem, depth).depth == depth
    with pytest.raises(NotCovered, match=f"covers depths {least} to"):
        build_network(problem, least - 1, portable=True)


def test_rows_may_repeat_a_point_with_h_negated_or_zero():
    activation = get_activation("elu", "float16")
    assert_exact(Problem(activation, [1, 1, 1, 2], [5, 5, 5, 0], [0, 3, -3, 0], [0, 7, -7, 0]))


def test_values_or_gradients_can_be_left_at_zero():
    problem = Problem(get_activation("sigmoid", "float16"), [0, 1], [3, -5], [1, 7], [2, 9])
    values = Request(table=problem, values=True, gradients=False, largest_upstream=7.0)
    assert run(build_with(Portable(), values), problem) == ([3, -5], [[0], [0]])
    gradients = Request(table=problem, values=False, gradients=True, largest_upstream=7.0)
    assert run(build_with(Portable(), gradients), problem) == ([0, 0], [[2], [9]])


def test_a_gated_activation_gets_no_input_whose_square_overflows():
    activation = get_activation("gelu", "bfloat16")
    points, gradients = [2.0**-50, 2.0**-49, 2.0**50], [2.0**120, 1, 2.0**-120]
    problem = Problem(activation, points, [1, 2, 3], [2.0**-100, 1, 1], gradients)
    engine = UnrulyEngine(activation, seed=0)
    engine.evaluate(assert_exact(problem), problem.x, problem.h[:, None])
    assert 3 * engine.largest_pre_activation**2 < activation.format.largest


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_16_bit_mantissa_reaches_one_whether_or_not_products_are_rounded(name):
    fmt = get_format(name)
    mantissas = fmt.values(1, fmt.next_down(2.0))
    first, second = np.array([reciprocal_pair(fmt, number) for number in mantissas.tolist()]).T
    for product in (mantissas * first, fmt.round(mantissas * first)):
        assert ((product >= 1) & (product < 2)).all()
        assert ((product * second >= 1) & (product * second < 1 + fmt.ulp(1.0) / 6)).all()


def test_float64_mantissas_reach_one():
    fmt = get_format("float64")
    drawn = 1 + np.random.default_rng(0).random(500)
    for mantissa in [1.0, math.nextafter(1, 2), math.nextafter(2, 1), *drawn.tolist()]:
        first, second = reciprocal_pair(fmt, mantissa)
        assert 1 <= mantissa * first < 2
        assert mantissa * first * second == 1
