"""The theorems' networks, over many formats, activations and sizes."""

from bisect import bisect_left
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hard_problems import (
    each_theorem_activation,
    extreme_problem,
    several_losses,
)
from hypothesis import given, settings
from oracles import MAIN_BUILT_INS

from fpcheck import strategies
from fpcheck.props import test_theorems
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    ExactEngine,
    NotCovered,
    Problem,
    build_network,
    get_activation,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.constructions.flat_tail.support import operating_points
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound


@each_theorem_activation
def test_the_exact_engine_agrees(name):
    problem = extreme_problem(get_activation(name, "e4m2"))
    network, x = build_network(problem), problem.x
    assert ExactEngine().forward(network, x)[:, 0].tolist() == problem.f.tolist()
    assert ExactEngine().backward(network, x, problem.h[:, None]).tolist() == problem.g.tolist()


@each_theorem_activation
@pytest.mark.parametrize("exponent_bits", range(4, 12))
def test_the_shortest_and_longest_mantissa_of_each_exponent_width(name, exponent_bits):
    for mantissa_bits in (2, min(2 ** (exponent_bits - 2), 52)):
        activation = get_activation(name, f"e{exponent_bits}m{mantissa_bits}")
        assert (
            test_theorems.test_theorem_3_1(extreme_problem(activation), 7 + exponent_bits % 2) >= 6
        )


@each_theorem_activation
def test_every_point_of_the_saturating_8_bit_format(name):
    activation = get_activation(name, "e4m3fn_sat")
    bound = 128 if name in ("sigmoid", "tanh") else 64
    problem = strategies.random_problem(
        activation, activation.format.values(-bound, bound)[:, None], 0
    )
    assert (input_bound(activation), test_theorems.test_theorem_3_1(problem, 7)) == (
        bound,
        len(problem),
    )
    assert test_theorems.test_theorem_3_2(several_losses(activation), 15) > 6


@each_theorem_activation
@pytest.mark.parametrize("exponent_bits", range(4, 12))
def test_theorem_3_2_has_one_depth_in_every_format(name, exponent_bits):
    mantissa_widths = [2]
    if exponent_bits < 10:  # past that, a long mantissa makes a very large selector
        mantissa_widths.append(min(2 ** (exponent_bits - 2), 52))
    for mantissa_bits in mantissa_widths:
        activation = get_activation(name, f"e{exponent_bits}m{mantissa_bits}")
        assert test_theorems.test_theorem_3_2(several_losses(activation), 15) > 6


@pytest.mark.parametrize(
    ("name", "depth"), [("gelu", 16), ("sigmoid", 567), ("selu", 17), ("softplus", 15)]
)
def test_theorem_3_2_at_greater_depths_and_for_others(name, depth):
    assert (
        test_theorems.test_theorem_3_2(several_losses(get_activation(name, "float32")), depth) > 6
    )


@each_theorem_activation
def test_many_dimensions(name):
    activation = get_activation(name, "e4m2")
    points = np.random.default_rng(0).choice(activation.format.values(-32, 32), (3, 100))
    assert test_theorems.test_theorem_3_1(strategies.random_problem(activation, points, 0), 9) >= 3


@pytest.mark.parametrize("fmt", ["e4m2", "e4m4", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    "name", sorted(set(MAIN_BUILT_INS) - {*THEOREM_ACTIVATIONS, "sin", "leaky_relu"})
)
def test_every_built_in_with_a_flat_tail_is_covered(name, fmt):
    assert (
        test_theorems.test_theorem_3_1(
            extreme_problem(get_activation(name, fmt)), 7 + len(name) % 2
        )
        >= 6
    )


@settings(max_examples=300)
@given(strategies.activations(strategies.theorem_formats()))
def test_the_six_and_their_families_are_never_narrowed(activation):
    stated = stated_input_bound(activation), stated_upstream_bound(activation)
    assert (operating_points(activation).input_bound, upstream_bound(activation)) == stated


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_large_values_of_a_bounded_activation_share_their_units(name):
    activation = get_activation(name, "float16")
    x, top, most = np.arange(200.0), activation.format.largest, upstream_bound(activation)
    problem = Problem(activation, x, (top - 32 * x) * (-1) ** x, np.full(200, most), x)
    assert build_network(problem).units < 200 * 60
    assert test_theorems.test_theorem_3_1(problem, 7) > 200


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "tanh(3.75*x)"])
@pytest.mark.parametrize("fmt", ["e4m2", "e4m3", "e5m2", "float16", "bfloat16"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_values_pass_every_bank_of_the_other_sign(name, fmt, sign):
    activation = get_activation(name, fmt)
    top, most = activation.format.largest, upstream_bound(activation)
    for h, share in product((most, most / 2, most / 8), (1, 0.5)):
        problem = Problem(activation, [0, 1], [sign * top * share, -sign * top], [h, h], [0, 0])
        assert test_theorems.test_theorem_3_1(problem, 7)


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
@pytest.mark.parametrize("fmt", ["float32", "float64"])
@pytest.mark.parametrize("share_of_bound", [1, 63 / 64, 3 / 4])
def test_the_largest_value_is_built_and_the_next_is_refused(name, fmt, share_of_bound):
    activation = get_activation(name, fmt)
    h = share_of_bound * upstream_bound(activation)
    limit = value_limit(activation, h)
    assert test_theorems.test_theorem_3_1(Problem(activation, x=[1], f=[-limit], h=[h], g=[1]), 7)
    beyond = activation.format.next_up(limit)
    with pytest.raises(NotCovered, match=r"row 0: .* over the limit of 4,096 a value"):
        build_network(Problem(activation, x=[1], f=[beyond], h=[h], g=[1]))


def around_the_step_in_the_limit(activation):
    """The neighbours in the top binade of h between which `value_limit` halves."""
    fmt, top = activation.format, upstream_bound(activation)
    ordinals = range(fmt.ordinal(top / 2), fmt.ordinal(top) + 1)

    def has_halved(ordinal):
        return value_limit(activation, fmt.from_ordinal(ordinal)) == value_limit(activation, top)

    step = ordinals[bisect_left(ordinals, True, key=has_halved)]
    return fmt.from_ordinal(step - 1), fmt.from_ordinal(step)


@pytest.mark.parametrize(("name", "least_cap"), [("sigmoid", 2048), ("tanh", 1850)])
@pytest.mark.parametrize("mantissa_bits", range(14, 53))
def test_the_cap_on_value_times_upstream_stays_in_its_documented_range(
    name, least_cap, mantissa_bits
):
    activation = get_activation(name, f"e8m{mantissa_bits}")
    for h in around_the_step_in_the_limit(activation):
        cap = Fraction(value_limit(activation, h)) * Fraction(h)
        assert least_cap <= cap / Fraction(activation.format.largest) <= 4096
