import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from oracles import mpfr_round

from fpcheck import strategies
from fpcheck.reference import (
    forward,
    get_activation,
    get_format,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS


def drawn(strategy, count):
    found = []

    @settings(max_examples=count, phases=[Phase.generate])
    @given(strategy)
    def collect(value):
        found.append(value)

    collect()
    return found


@pytest.mark.parametrize("fmt", NAMED_FORMATS, ids=str)
def test_floats_reach_the_corners(fmt):
    values = drawn(strategies.floats(fmt), 1500)
    seen = {value.hex() for value in values}
    wanted = [fmt.smallest, fmt.largest, 2.0**fmt.emin, 1.0, fmt.next_up(1), fmt.next_down(1)]
    assert seen >= {(sign * value).hex() for value in wanted for sign in (1, -1)} | {(0.0).hex()}
    assert ((-0.0).hex() in seen) == fmt.has_negative_zero
    assert len(seen) > min(700, fmt.largest_ordinal)
    assert fmt.contains(values).all()
    assert np.isfinite(values).all()


def test_floats_reach_every_value_of_a_small_format():
    assert set(drawn(strategies.floats("e4m2"), 3000)) == set(get_format("e4m2").values())


def test_floats_reach_infinity_and_nan_on_request():
    values = drawn(strategies.floats("fp16", allow_infinity=True, allow_nan=True), 600)
    assert {"inf", "-inf", "nan"} <= set(map(repr, values))


@given(strategies.formats(), st.data())
def test_floats_keep_their_bounds(fmt, data):
    low, high = sorted(data.draw(st.tuples(*[strategies.floats(fmt)] * 2)))
    assert low <= data.draw(strategies.floats(fmt, min_value=low, max_value=high)) <= high


@pytest.mark.parametrize("operation", ["add", "multiply"])
@settings(max_examples=300)
@given(fmt=strategies.formats(), data=st.data())
def test_ties_are_ties(operation, fmt, data):
    a, b = data.draw(strategies.ties(fmt, operation=operation))
    assert fmt.contains([a, b]).all()
    size = abs(Fraction(a) + Fraction(b) if operation == "add" else Fraction(a) * Fraction(b))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    assert size / Fraction(2) ** (max(exponent, fmt.emin) - fmt.mantissa_bits) % 1 == Fraction(1, 2)


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_tied_products_have_every_pair_of_significands(name):
    fmt = get_format(name)
    values = fmt.values(fmt.smallest).tolist()

    def odd_parts(a, b):
        numerators = (Fraction(abs(it)).numerator for it in (a, b))
        return tuple(it // (it & -it) for it in numerators)

    def is_tie(product):
        return product < fmt.largest and product / fmt.ulp(product) % 1 == 0.5

    pairs = drawn(strategies.ties(fmt, operation="multiply"), 1500)
    every = {odd_parts(a, b) for a in values for b in values if is_tie(a * b)}
    assert {odd_parts(*it) for it in pairs} == every
    assert {(a > 0, b > 0) for a, b in pairs} == set(itertools.product([False, True], repeat=2))
    assert len({math.frexp(a * b)[1] for a, b in pairs}) >= fmt.emax - fmt.emin


def test_arithmetics_draw_each_value_of_each_field():
    found = drawn(strategies.arithmetics("e5m2"), 300)
    for field, values in {
        "accumulator": {None, "float16", "bfloat16", "float32", "float64"},
        "bias": {"last", "first", "after-rounding", "after-first-block"},
        "flushes_subnormals": {False, True, "inputs", "outputs"},
        **{name: {False, True} for name in ("fma", "rounds_products", "saturates")},
    }.items():
        assert {getattr(it, field) for it in found} == values
    words = {word for it in found for word in re.findall("[a-z-]+", it.order)}
    assert words >= {"adjacent", "long-first", "blocks", "lanes", "tree", "fold", "tail"}
    assert all(it.fixes_sums for it in found)


def test_formats_cover_their_range():
    theorem = drawn(strategies.theorem_formats(), 400)
    assert {fmt.exponent_bits for fmt in theorem} == set(range(4, 12))
    assert {"e4m2", "e4m4", "float16", "float64"} <= {fmt.name for fmt in theorem}
    small = drawn(strategies.formats(max_bits=8), 200)
    assert all(fmt.bits <= 8 for fmt in small)
    assert any(fmt.saturates for fmt in small)


@given(st.integers(1, 4), st.data())
def test_grids_hold_distinct_points_within_the_bound(dimensions, data):
    fmt = data.draw(strategies.theorem_formats())
    points = data.draw(strategies.grids(fmt, bound=32, dimensions=dimensions, max_size=12))
    assert 1 <= len(points) == len(np.unique(points + 0.0, axis=0)) <= 12
    assert points.shape[1] == dimensions
    assert fmt.contains(points).all()
    assert np.abs(points).max() <= 32


@given(strategies.neighbour_grids("float64"))
def test_neighbour_grids_are_runs(points):
    assert (np.nextafter(points[:-1], np.inf) == points[1:]).all()


def test_whole_grids():
    assert strategies.whole_grid("e4m2", bound=32, dimensions=2).shape == (97 * 97, 2)
    assert len(find(strategies.grids("e2m1", max_size=11), lambda grid: len(grid) == 11)) == 11


@pytest.mark.parametrize("name", ["relu", "sigmoid"])
def test_problems_reach_the_ends_of_every_range(name):
    activation = get_activation(name, "float32")
    fmt, problems = activation.format, drawn(strategies.problems(activation), 500)
    ends = {"x": input_bound(activation), "h": upstream_bound(activation)}
    for column in "xfhg":
        seen = set(np.concatenate([getattr(it, column).ravel() for it in problems]))
        end = ends.get(column, fmt.largest)
        assert seen >= {0, fmt.smallest, -fmt.smallest, end, -end}
    assert {it.inputs for it in problems} == set(range(1, 9))
    assert any(abs(it.f).max() == value_limit(activation, ends["h"]) for it in problems)
    assert any((np.diff(fmt.ordinals(it.x[:, 0])) == 1).any() for it in problems)


def test_losses_give_their_slopes():
    fmt = get_format("float16")
    slopes = {
        "squared-error": [-8, -1, 4],
        "absolute-error": [-1, -1, 1],
        "huber": [-1, -0.5, 1],
        "hinge": [-1, -1, 0],
        "logistic": [
            mpfr_round(fmt, mpfr_round(fmt, 1 / (1 + math.exp(-f))) - 1) for f in (-3, 0.5, 3)
        ],
    }
    assert {loss.name for loss in drawn(strategies.losses(fmt), 100)} == set(slopes)
    for name, expected in slopes.items():
        assert strategies.Loss(name, 1.0, fmt).upstream([-3, 0.5, 3]).tolist() == expected


def test_networks_reach_overflow_and_nan():
    networks = drawn(strategies.networks(get_activation("relu", "float16")), 300)
    outputs = np.concatenate([forward(it, np.full((1, it.inputs), 2.0))[0] for it in networks])
    assert np.isinf(outputs).any()
    assert np.isnan(outputs).any()


def test_cases_shrink_to_readable_ones():
    assert find(strategies.floats("float64"), lambda x: x > 0) == 1
    assert find(strategies.floats("float64"), lambda x: 1.2 < x < 2) == 1.5
    activations = strategies.activations(strategies.theorem_formats())
    problem = find(strategies.problems(activations), lambda it: it.g.any())
    assert problem.activation == get_activation("relu", "float16")
    assert (problem.x.tolist(), problem.f.tolist(), problem.g.tolist()) == ([[0]], [0], [[1]])
    assert abs(problem.h[0]) in (1, 2)  # 2 is the slope of a squared error
    network = find(strategies.networks(activations), lambda it: it.layers[0].weights.any())
    assert repr(network.layers) == "(Layer.from_dense([[1.0]], [0.0]),)"
