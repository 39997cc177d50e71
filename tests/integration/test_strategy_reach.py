"""Over many draws the strategies reach their corners, and whole cases shrink to readable ones."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from drawing import drawn, simplest
from hypothesis import given, settings
from hypothesis import strategies as st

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
        numerators = (Fraction(abs(factor)).numerator for factor in (a, b))
        return tuple(whole // (whole & -whole) for whole in numerators)

    def is_tie(product):
        return product < fmt.largest and product / fmt.ulp(product) % 1 == 0.5

    pairs = drawn(strategies.ties(fmt, operation="multiply"), 1500)
    every = {odd_parts(a, b) for a in values for b in values if is_tie(a * b)}
    assert {odd_parts(*pair) for pair in pairs} == every
    assert {(a > 0, b > 0) for a, b in pairs} == set(itertools.product([False, True], repeat=2))
    assert len({math.frexp(a * b)[1] for a, b in pairs}) >= fmt.emax - fmt.emin


@pytest.mark.parametrize("name", ["relu", "sigmoid"])
def test_problems_reach_the_ends_of_every_range(name):
    activation = get_activation(name, "float32")
    fmt, problems = activation.format, drawn(strategies.problems(activation), 500)
    ends = {"x": input_bound(activation), "h": upstream_bound(activation)}
    for column in "xfhg":
        seen = set(np.concatenate([getattr(problem, column).ravel() for problem in problems]))
        end = ends.get(column, fmt.largest)
        assert seen >= {0, fmt.smallest, -fmt.smallest, end, -end}
    assert {problem.inputs for problem in problems} == set(range(1, 9))
    assert any(abs(problem.f).max() == value_limit(activation, ends["h"]) for problem in problems)
    assert any((np.diff(fmt.ordinals(problem.x[:, 0])) == 1).any() for problem in problems)


def test_networks_reach_overflow_and_nan():
    networks = drawn(strategies.networks(get_activation("relu", "float16")), 300)
    outputs = np.concatenate(
        [forward(network, np.full((1, network.inputs), 2.0))[0] for network in networks]
    )
    assert np.isinf(outputs).any()
    assert np.isnan(outputs).any()


ANY_ACTIVATION = strategies.activations(strategies.theorem_formats())


def test_a_problem_shrinks_to_one_plain_row():
    problem = simplest(strategies.problems(ANY_ACTIVATION), lambda problem: problem.g.any())
    assert problem.activation == get_activation("relu", "float16")
    assert (problem.x.tolist(), problem.f.tolist(), problem.g.tolist()) == ([[0]], [0], [[1]])
    assert abs(problem.h[0]) in (1, 2)  # 2 is the slope of a squared error


def test_a_network_shrinks_to_one_weight_of_1():
    network = simplest(
        strategies.networks(ANY_ACTIVATION), lambda network: network.layers[0].weights.any()
    )
    assert repr(network.layers) == "(Layer.from_dense([[1.0]], [0.0]),)"


def test_a_deep_classifier_shrinks_to_the_one_number_that_matters():
    def is_deep_with_a_low_output_bias(network):
        return network.depth > 1 and (network.layers[-1].bias <= -1).any()

    hidden, output = simplest(
        strategies.classifiers("float32"), is_deep_with_a_low_output_bias
    ).layers
    assert repr(hidden) == "Layer.from_dense([[0.0]], [0.0])"
    assert repr(output) == "Layer.from_dense([[0.0], [0.0]], [0.0, -1.0])"
