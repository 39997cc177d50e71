"""Activations written in Python."""

import math
from fractions import Fraction

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import (
    BadInput,
    NotCovered,
    formula_of,
    get_activation,
)


@pytest.mark.parametrize(
    ("definition", "formula"),
    [
        (lambda x: x * np.tanh(np.log1p(np.exp(x))), "x*tanh(log1p(exp(x)))"),
        (lambda x: np.where(x > 0, x, 0.1 * np.expm1(x)), "where(x > 0, x, 0.1*expm1(x))"),
        (lambda x: np.clip(x + 3, 0, 6) / 6, "min(max(x + 3, 0), 6)/6"),
        (lambda x: x * (1 + (x / math.pi).erf()), "x*(1 + erf(x/pi))"),
        (lambda x: 1 - (2 - x) / (3 * x) * -1.5, "1 - (2 - x)/(3*x)*-1.5"),
        (lambda x: -((-x) ** 2) + 2**x**-1, "-(-x)^2 + 2^(x^(-1))"),
        (lambda x: x / Fraction(1, 3) + np.float64(1e-30) * abs(x), "x/(1/3) + 1e-30*abs(x)"),
        (lambda x: np.logaddexp(0, x), "0 + softplus(x - 0)"),
    ],
)
def test_a_function_becomes_its_formula(definition, formula):
    assert formula_of(definition) == formula
    assert get_activation(definition, "e4m3") == get_activation(formula, "e4m3")


def test_a_naive_definition_has_the_table_of_the_built_in():
    naive = get_activation(lambda x: x * np.tanh(np.log(1 + np.exp(x))), "bfloat16")
    assert_bits(naive.table(), get_activation("mish", "bfloat16").table())


def test_declared_points():
    formula = formula_of(lambda x: np.sin(x) / x, values={0: 1}, slopes={0: 0, -0.5: 2})
    activation = get_activation(formula, "float32")
    assert (activation.at(0.0), activation.at(-0.5).slope) == ((1, 0), 2)
    crowd = activation.format.values(-0.50001, -0.49999)
    assert (activation.derivative(crowd) == 2).tolist() == (crowd == -0.5).tolist()


def doubled_often(x):
    for _ in range(99):
        x = x + x
    return x


@pytest.mark.parametrize(
    ("definition", "error", "words"),
    [
        (lambda x: x if x > 0 else 0, BadInput, "cannot branch on x"),
        (lambda x: math.exp(x), BadInput, "not math's"),
        (lambda x: np.floor(x), BadInput, "cannot use floor"),
        (lambda x: (x > 0) * x, BadInput, "first in numpy.where"),
        (lambda x: x * math.inf, BadInput, "no finite number"),
        (lambda x: x.astype(float), BadInput, "x has no astype"),
        (lambda x: None, BadInput, "cannot use None"),
        (doubled_often, NotCovered, "2,000 characters"),
    ],
)
def test_what_cannot_be_traced_is_said(definition, error, words):
    with pytest.raises(error, match=words):
        formula_of(definition)
