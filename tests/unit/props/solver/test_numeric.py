"""Lemmas on concrete numbers."""

import math

import pytest

from fpcheck.props.lemmas.arithmetic import wipe
from fpcheck.props.solver import Implication, exhaust, lemma
from fpcheck.props.solver.arrays import Arrays
from fpcheck.reference import NotCovered, get_format


def test_a_premise_that_no_input_meets_is_unknown():
    vacuous = lemma("mine")(lambda x: Implication(x < x, x == 1))
    assert exhaust(vacuous, "e4m3").verdict == "unknown"


def test_too_many_inputs_are_refused():
    with pytest.raises(NotCovered, match="limit"):
        exhaust(wipe, "float16")


def test_fma_rounds_once():
    assert Arrays().fma(get_format("float32"), 4097.0, 4097.0, 2.0**-30, "nearest-even") == 16785410
    assert Arrays().fma(get_format("float64"), 1e308, 1e308, -math.inf, "nearest-even") == -math.inf
