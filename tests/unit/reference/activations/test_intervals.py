"""The fast enclosures in float64."""

import pytest
from oracles import assert_bits

from fpcheck.reference import (
    get_format,
)
from fpcheck.reference.activations.definitions import define
from fpcheck.reference.activations.intervals import round_ranges


@pytest.mark.parametrize(
    "formula",
    [
        "x/(1+exp(-x))",
        "0.5*x*(1+erf(x/sqrt(2)))",
        "0.5*x*(1+tanh(sqrt(2/pi)*(x+0.044715*x**3)))",
        "x*tanh(log(1+exp(x)))",
    ],
)
def test_naive_tails_are_settled_with_their_signs(formula):
    definition, fmt = define(formula), get_format("float32")
    x = fmt.round([-1e38, -1e20, -1e4, 1e4, 1e38])
    found = round_ranges((definition.value, definition.slope), x, x, fmt)
    assert_bits(found, [[-0.0, -0.0, -0.0, *x[3:]], [-0.0, -0.0, -0.0, 1, 1]])
