"""The flat-tail construction on small problems, and what it refuses."""

import numpy as np
import pytest
from hard_problems import (
    each_theorem_activation,
    extreme_problem,
    several_losses,
)

from fpcheck.props import test_theorems
from fpcheck.reference import (
    NotCovered,
    Problem,
    build_network,
    get_activation,
    save_network,
    value_limit,
)
from fpcheck.reference.activations.built_ins import BUILT_IN


@pytest.mark.parametrize("name", ["gelu", "tanh"])
@pytest.mark.parametrize("depth", [*range(7, 17), 200, 201])
def test_every_depth(name, depth):
    assert test_theorems.test_theorem_3_1(extreme_problem(get_activation(name, "e4m4")), depth) >= 6


@pytest.mark.parametrize(
    ("formula", "fmt"),
    [
        ("0.94*max(x, 0)", "float64"),  # no weight takes this slope to 1
        ("0.77*max(x, 0)", "bfloat16"),
        (
            "x*sigmoid(0.5*x)",
            "e4m4",
        ),  # its slope of 1/2 at 0 would round the smallest gradient away
        (
            "1.0507*where(x > 0, x, 1.6733*expm1(x))",
            "float16",
        ),  # overflows before the largest float
        ("x*tanh(softplus(x))", "e4m3"),
        ("x*min(max(x + 3, 0), 6)/6", "float32"),
    ],
)
def test_other_activations_need_no_new_code(formula, fmt):
    assert test_theorems.test_theorem_3_1(extreme_problem(get_activation(formula, fmt)), 9) >= 6


@each_theorem_activation
def test_the_builder_is_deterministic_and_blind_to_names(name, tmp_path):
    networks = [
        build_network(extreme_problem(get_activation(text, "float16")))
        for text in (name, name, f"({BUILT_IN[name]})")
    ]
    for index in (0, 1):
        save_network(networks[index], tmp_path / str(index))
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
    assert repr(networks[0].layers) == repr(networks[2].layers)


def test_an_all_zero_table_still_has_its_depth():
    assert test_theorems.test_theorem_3_1(
        Problem(get_activation("elu", "e4m3"), [1], [0], [0], [0]), 11
    )


def test_a_gradient_path_with_a_large_value_is_outweighed_in_the_gate():
    x = [0, 2.0**17, 2.0**18]
    problem = Problem(get_activation("relu", "bfloat16"), x, [0, 0, 0], [0, 1, 0], [0, 1, 0])
    assert test_theorems.test_least_depth(problem, 5) == 3


@pytest.mark.parametrize(
    ("name", "depth", "words"), [("relu", 12, "depths 15 to"), ("hardsigmoid", 15, "power of two")]
)
def test_where_theorem_3_2_is_not_covered(name, depth, words):
    with pytest.raises(NotCovered, match=words):
        build_network(several_losses(get_activation(name, "float16")), depth)


@pytest.mark.parametrize(
    ("name", "fmt", "depth", "words"),
    [
        ("relu", "e4m3fn", 9, "a format with ∞"),
        ("relu", "e3m4", 9, "E ≥ 4"),
        ("relu", "float16", 4, "depths 7 to"),
        ("relu", "float16", 10**9, "depths 7 to"),
        ("x^2", "float16", 9, "no flat tail"),
        ("1", "float16", 9, "does not rise"),
    ],
)
def test_what_is_not_covered_is_said(name, fmt, depth, words):
    with pytest.raises(NotCovered, match=words):
        build_network(Problem(get_activation(name, fmt), [1], [1], [1], [1]), depth)


def test_the_limit_on_values_is_built_where_a_term_is_under_an_ulp_of_the_largest():
    """A term reaches 4,096 here, and the floats from 32,768 up are 8,192 apart."""
    activation = get_activation("x*sigmoid(x)*(1 + max(x, 0))", "e5m2")
    assert value_limit(activation, 1024) == 28672
    within = Problem(activation, x=[0], f=[28672], h=[1024], g=[1])
    assert test_theorems.test_theorem_3_1(within, 7)
    with pytest.raises(NotCovered, match=r"too many for an exact sum .* keep \|f\| ≤ 28672"):
        build_network(Problem(activation, x=[0], f=[32768], h=[1024], g=[1]))


def test_a_huge_network_is_refused_before_it_is_built():
    x = np.arange(10_000.0)
    with pytest.raises(NotCovered, match="the limit is"):
        build_network(Problem(get_activation("relu", "float32"), x, x, x, x), 10_000)


@each_theorem_activation
def test_too_little_depth_is_refused_with_the_depth_that_will_do(name):
    with pytest.raises(NotCovered, match=r"depth 5 is too little here: .*; 7 will do"):
        build_network(extreme_problem(get_activation(name, "float32")), 5)


def test_too_little_depth_keeps_the_reason_of_the_gadget_that_failed():
    x = [0, 2.0**-149]
    problem = Problem(get_activation("relu", "float32"), x=x, f=[1, 2], h=[0, 0], g=[0, 0])
    with pytest.raises(NotCovered) as raised:
        build_network(problem, 5)
    reason = raised.value.reason
    assert reason.startswith("one layer does not tell")
    assert str(raised.value) == f"depth 5 is too little here: {reason}; 7 will do"
