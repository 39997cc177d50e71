"""σ and σ′ at single points: ties, kinks, tails and limits."""

import math

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import (
    BadInput,
    NotCovered,
    get_activation,
)

INF = math.inf


@pytest.mark.parametrize(
    ("name", "below", "above"),
    [
        ("relu", (0, 0), (INF, 1)),
        ("elu", (-1, 0), (INF, 1)),
        ("gelu", (0, 0), (INF, 1)),
        ("silu", (0, 0), (INF, 1)),
        ("sigmoid", (0, 0), (1, 0)),
        ("tanh", (-1, 0), (1, 0)),
        ("log(1+exp(x))", (0, 0), (INF, 1)),
        ("x/(1+exp(-x))", (0, 0), (INF, 1)),
        ("x*tanh(softplus(x))", (0, 0), (INF, 1)),
        ("x/(1+abs(x))", (-1, 0), (1, 0)),
        ("x/sqrt(4+x^2)", (-1, 0), (1, 0)),
        ("max(x, x/4)", (-INF, 0.25), (INF, 1)),
        ("x*exp(-exp(-x))", (0, 0), (INF, 1)),
        ("log(sigmoid(x))", (-INF, 1), (0, 0)),
        ("atan(x)", (-1.5703125, 0), (1.5703125, 0)),
        ("sin(x)", (math.nan, math.nan), (math.nan, math.nan)),
    ],
)
def test_limits(name, below, above):
    activation = get_activation(name, "float16")
    assert_bits([activation.at(-INF), activation.at(INF)], [below, above])


@pytest.mark.parametrize(
    ("formula", "fmt", "x", "value", "slope"),
    [
        ("relu", "float16", -0.0, 0.0, 0.0),
        ("elu", "float16", 0.0, 0.0, 1.0),
        ("abs(x)", "float16", 0.0, 0.0, 0.0),
        ("max(0, x)", "float16", 0.0, 0.0, 0.0),
        ("min(max(x, 0), 6)", "float16", 6.0, 6.0, 0.0),
        ("where(x >= 0, x, 0)", "float16", 0.0, 0.0, 1.0),
        ("gelu", "float64", 5e-324, 5e-324, 0.5),  # a hair above a tie
        ("gelu", "float64", -5e-324, -0.0, 0.5),
        ("gelu", "float64", -1e308, -0.0, -0.0),
        ("x*(1+erf(x/sqrt(2)))/2", "float64", -1e308, -0.0, -0.0),
        ("0.1*x", "e4m2", 1.25, 0.125, 0.09375),
        ("0.9*x", "e4m2", 1.25, 1.0, 0.875),  # exactly the tie 1.125
        ("1.1*x", "e4m2", 1.25, 1.5, 1.0),  # exactly the tie 1.375
        ("1.1*x*sigmoid(x)", "e8m2", 1.25 * 2.0**100, 1.25 * 2.0**100, 1.0),  # a hair under it
        ("log(1+exp(x))", "float64", 1e38, 1e38, 1.0),
        ("sqrt(x)", "float16", 2.25, 1.5, 0.333251953125),
        ("log(x)", "float16", -1.0, math.nan, math.nan),
        ("1/x", "float16", 0.0, math.nan, math.nan),
        ("-x^2 + 2**-1*3", "float16", 3.0, -7.5, -6.0),
        ("exp(x)", "e4m3fn", 7.0, math.nan, math.nan),
        ("exp(x)", "e4m3fn_sat", 7.0, 448.0, 448.0),
        ("gelu", "e4m3fnuz", -64.0, 0.0, 0.0),
        ("x/(1+exp(-x))", "float64", -1e38, -0.0, -0.0),
        ("1.5*log(1+exp(x))", "e8m2", 1.5 * 2.0**100, 1.25 * 2.0**101, 1.5),  # a hair above a tie
        ("max(x, 0) + min(x, 0)", "float16", 0.0, 0.0, 1.0),  # two corners, and no kink
        ("where(x == 1, 2, 2*x)", "float16", 1.0, 2.0, 2.0),
        ("relu; slope(0) = 1/2", "float16", 0.0, 0.0, 0.5),
        ("hardswish; slope(-3) = -0.5; slope(3) = 1.5", "float16", -3.0, 0.0, -0.5),
        ("sin(x)/x; value(0) = 1; slope(0) = 0", "float16", 0.0, 1.0, 0.0),
        ("sin(x)/x; value(0) = 1", "float16", 0.0, 1.0, math.nan),
        ("sin(pi*x)", "float16", 1.0, 0.0, -3.140625),
        ("Leaky-ReLU", "float16", -100.0, -1.0, 0.01000213623046875),
        ("2 \u00d7 x \u2212 1", "float16", 1.0, 1.0, 2.0),
    ],
)
def test_ties_kinks_and_tails(formula, fmt, x, value, slope):
    assert_bits(get_activation(formula, fmt).at(x), (value, slope))


def test_what_cannot_be_decided_is_not_guessed():
    with pytest.raises(NotCovered, match="cannot be rounded"):
        get_activation("1.5*exp(log(x))", "e5m2").at(1.5)  # a tie, 2.25, in disguise
    with pytest.raises(NotCovered, match=r"σ\(.*\) cannot be rounded"):
        get_activation("1.5*exp(log(x))", "e5m2").table()


def test_only_values_of_the_format_are_taken():
    with pytest.raises(BadInput, match="round it first"):
        get_activation("relu", "float16").value([0.1])
    assert get_activation("relu", "float16").value(np.ones((2, 3))).shape == (2, 3)
