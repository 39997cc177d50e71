"""Theorem 3.1 for activations with no flat tail: its ranges, its corners and what it refuses."""

import json

import numpy as np
import pytest
from hard_problems import assert_numpy_agrees, extreme_problem, several_losses

from fpcheck.cli import main
from fpcheck.props import test_theorems
from fpcheck.reference import (
    BadInput,
    NotCovered,
    Problem,
    build_network,
    get_activation,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.constructions.random_tables import random_problem

FORMATS = ["float16", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize("name", ["leaky_relu", "sin", "leaky_relu(x, -3)"])
def test_the_corners_are_exact_in_numpy(name, fmt):
    activation = get_activation(name, fmt)
    assert min(input_bound(activation), upstream_bound(activation)) >= 4
    assert value_limit(activation, upstream_bound(activation)) >= 1000
    problem = extreme_problem(activation)
    assert_numpy_agrees(build_network(problem), problem)


@pytest.mark.parametrize("name", ["leaky_relu(x, 0.9)", "sin", "cos(x)"])
def test_every_input_of_a_small_format(name):
    activation = get_activation(name, "e4m3")
    bound = input_bound(activation)
    problem = random_problem(activation, activation.format.values(-bound, bound)[:, None], seed=0)
    assert test_theorems.test_theorem_3_1(problem, 9) >= len(problem)


@pytest.mark.parametrize("name", ["leaky_relu", "sin"])
def test_the_two_lemmas_hold_and_join(name):
    problem = extreme_problem(get_activation(name, "float16"))
    assert test_theorems.test_lemma_3_4(problem, 8, [1.0]) > 0
    assert test_theorems.test_lemma_3_5(problem, 8) > 0
    assert test_theorems.test_composition(problem, 8) > 0


def test_what_is_beyond_it_is_refused_with_the_reason():
    sin, leaky = get_activation("sin", "float16"), get_activation("leaky_relu", "float16")
    with pytest.raises(NotCovered, match=r"several sizes of h at one x, and Theorem 3\.2 is"):
        build_network(several_losses(sin))
    with pytest.raises(NotCovered, match="covers depths 8 to"):
        build_network(extreme_problem(sin), 7)
    with pytest.raises(NotCovered, match=r"row 0: f = 60000.0 is too large .* keep \|f\| ≤"):
        build_network(Problem(sin, x=[0], f=[60_000], h=[1], g=[1]))
    with pytest.raises(BadInput, match=r"x = 8.0 is out of range: \|x\| ≤ Mσ = 4.0"):
        Problem(leaky, x=[8], f=[1], h=[1], g=[1])
    x = np.arange(1000.0)
    with pytest.raises(NotCovered, match="weights; the limit is"):
        build_network(Problem(sin, x=x, f=x, h=x * 0, g=x * 0), 10_000)


def test_the_audit_says_what_is_covered(tmp_path, capsys):
    stored = tmp_path / "audit.json"
    assert main(["audit", "sin", "--format", "e5m2", "--json", str(stored)]) == 0
    out = " ".join(capsys.readouterr().out.split())
    for words in (
        "Theorem 3.1 holds",
        "Values may be up to",
        "8 layers",
        "Theorem 3.2 is built only",
    ):
        assert words in out
    keys, sin = json.loads(stored.read_text()), get_activation("sin", "e5m2")
    assert (keys["depth"], keys["builds_theorem_3_2"]) == (8, False)
    assert float.fromhex(keys["value_limit"]) == value_limit(sin, upstream_bound(sin))
