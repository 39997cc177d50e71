"""Functions of x and y at kinks, zeros and infinities, and their factors."""

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import BadInput, get_activation, get_format
from fpcheck.reference.activations.functions import get_function
from fpcheck.reference.iterates.maps import get_map

INF, NAN = np.inf, np.nan
HALF = get_format("float16")


@pytest.mark.parametrize(
    ("formula", "x", "y", "expected"),
    [
        ("reglu", 0, -3, [0, 0, 0]),
        ("leaky_relu(x, 0.25)*y", 0, -4, [0, -1, 0]),
        ("elu(x, 2)*y", 0, 3, [0, 6, 0]),  # the side that `where` takes
        ("x*clamp(y, -7, 7)", 2, 7, [14, 7, 0]),
        ("max(x, y)", 2, 2, [2, 0, 0]),
        ("relu(x*y)", 3, 0, [0, 0, 0]),
        ("abs(x)*abs(y) + x", 0, 0, [0, 1, 0]),
        ("sqrt(x)*y", 0, 2, [0, NAN, 0]),
        ("sqrt(x)*y", -1, 0, [NAN, NAN, NAN]),
        ("log1p(x)*y", -3, 1, [NAN, NAN, NAN]),
        ("x^y", -2, 3, [-8, 12, NAN]),
        ("swiglu", -60000, 3, [-0.0, -0.0, -0.0]),
        ("swiglu", -2, 0, [0, 0, -0.2384033203125]),
        ("swiglu", 683, 3, [2048, 3, 683]),
        ("swiglu", 293, 7, [2050, 7, 293]),  # just short of the tie 2051, which would go up
        ("swiglu", INF, -2, [-INF, -2, INF]),
        ("swiglu", -INF, 2, [0, 0, 0]),
        ("swiglu", 0, INF, [NAN, INF, 0]),
        ("x - y", INF, INF, [NAN, 1, -1]),
        ("tanh(x + y)", INF, INF, [1, 0, 0]),
        ("reglu", -1, NAN, [NAN, NAN, NAN]),
    ],
)
def test_values_and_both_derivatives(formula, x, y, expected):
    function = get_function(formula)
    quantities = function, function.derivative("x"), function.derivative("y")
    for count in (1, 9):  # equal points share work
        found = [part.rounded([x] * count, y, format=HALF).numbers for part in quantities]
        assert_bits(np.transpose(found), expected)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y*relu(x)", [2, 4]),
        ("-x*(y + 1)*x/2", [-2, 5]),
        ("3/(x*y)", [1.5, 0.25]),
        ("(x*y)^2", [4, 16]),
    ],
)
def test_a_product_knows_its_factors(formula, expected):
    of_x, of_y = get_function(formula).factors
    assert [of_x.rounded(2, format=HALF).numbers, of_y.rounded(4, format=HALF).numbers] == expected


@pytest.mark.parametrize("formula", ["x + y", "relu(x*y)", "x*(x + y)", "2*x", "y"])
def test_other_formulas_have_no_factors(formula):
    assert get_function(formula).factors is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("swiglu", "second input, y"),
        ("x*y", "second input, y"),
        ("x*y; slope(0) = 1", "declares no points"),
        ("clamp", r"write clamp\(x, min, max\)"),
        ("clamp(x)", "clamp's parameter min"),
        ("threshold(x, 1)", "threshold's parameter value"),
        ("elu(x, beta=2)", "elu's parameter alpha, found 'beta'"),
        ("softplus(x, beta=2, 20)", "softplus's parameter threshold"),
        ("softplus(x, 2, beta=2)", "softplus's parameter threshold"),
        ("relu(x, 2)", "relu takes no more arguments"),
        ("gelu(x, approximate='erf')", "'tanh' or 'none'"),
        ("2*gleu(x)", "a built-in such as gelu"),
    ],
)
def test_bad_calls(text, words):
    with pytest.raises(BadInput, match=words):
        get_activation(text, HALF)


def test_the_activations_of_transformers_have_names():
    names = """gelu gelu_10 gelu_fast gelu_new gelu_python gelu_pytorch_tanh gelu_python_tanh
        gelu_accurate hardswish laplace leaky_relu linear mish quick_gelu relu relu2 relu6 sigmoid
        silu sqrtsoftplus swish tanh prelu xielu"""
    for name in names.split():
        assert get_activation(name, HALF).at(-0.5) == get_activation(f"{name}(x)", HALF).at(-0.5)


def test_an_iterated_call_is_one_rounded_function():
    x = HALF.values(-2, -1)[:, None]
    expected = get_activation("elu(x, 0.3)", HALF).value(HALF.round(3 * x))
    assert_bits(get_map("elu(3*x, alpha=0.3)", HALF)(x), expected)
    with pytest.raises(BadInput, match="constant parameters"):
        get_map("elu(x, x)", HALF)
