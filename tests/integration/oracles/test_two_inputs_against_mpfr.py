"""Formulas in x and y, and calls of built-ins, against MPFR, exact rationals and torch."""

import itertools
import math

import gmpy2
import numpy as np
import pytest
from gmpy2 import mpfr, mpq
from oracles import DEFINITIONS, RATIONAL, assert_bits, ieee

from fpcheck.reference import get_activation, get_format
from fpcheck.reference.activations.functions import get_function

MPFR_MODES = {
    "nearest-even": gmpy2.RoundToNearest,
    "toward-zero": gmpy2.RoundToZero,
    "up": gmpy2.RoundUp,
    "down": gmpy2.RoundDown,
}


def gated(name):
    def definition(x, y):
        value, slope = RATIONAL[name](mpq(x)) if name in RATIONAL else DEFINITIONS[name](x)
        factor = mpq(y) if name in RATIONAL else y
        return value * factor, slope * factor, value

    return definition


def quotient(x, y):
    x, y = mpq(x), mpq(y)
    return x / (1 + y * y), 1 / (1 + y * y), -2 * x * y / (1 + y * y) ** 2


def hypotenuse(x, y):
    length = gmpy2.sqrt(x * x + y * y + 1)
    return length, x / length, y / length


def waves(x, y):
    return gmpy2.sin(x) + gmpy2.atan(y), gmpy2.cos(x), 1 / (1 + y * y)


def logarithm(x, y):
    inner = 2 + x * x * gmpy2.exp(y)
    return gmpy2.log(inner), 2 * x * gmpy2.exp(y) / inner, x * x * gmpy2.exp(y) / inner


# Each gives the value and both partial derivatives, as textbooks have them.
PAIRS = {
    "swiglu": gated("swish"),
    "geglu": gated("gelu"),
    "reglu": gated("relu"),
    "elu(x)*y": gated("elu"),
    "tanh(x)*y": gated("tanh"),
    "softplus(x)*y": gated("softplus"),
    "hardswish(x)*y": gated("hardswish"),
    "leaky_relu(x)*y": gated("leaky_relu"),
    "x + y": lambda x, y: (mpq(x) + mpq(y), 1, 1),
    "x/(1 + y^2)": quotient,
    "sqrt(x^2 + y^2 + 1)": hypotenuse,
    "sin(x) + atan(y)": waves,
    "log(2 + x^2*exp(y))": logarithm,
}


def check_against_mpfr(formula, fmt, x, y, modes):
    with gmpy2.context(precision=1200):  # enough to see erfc(20) beside 2
        exact = [PAIRS[formula](mpfr(a), mpfr(b)) for a, b in zip(x, y, strict=True)]
    function = get_function(formula)
    quantities = function, function.derivative("x"), function.derivative("y")
    for mode in modes:
        context = ieee(fmt)
        context.round = MPFR_MODES[mode]
        with context:
            expected = [[float(mpfr(mpq(number))) for number in row] for row in exact]
        found = [quantity.rounded(x, y, format=fmt, mode=mode) for quantity in quantities]
        assert not any(rounded.status.any() for rounded in found)
        assert_bits(np.transpose([rounded.numbers for rounded in found]), expected)
    for order, quantity in enumerate(quantities):
        low, high = quantity.enclosure(x, y)
        for row, least, most in zip(exact, low.tolist(), high.tolist(), strict=True):
            assert least <= row[order] <= most


@pytest.mark.parametrize("formula", PAIRS)
def test_short_floats_with_their_many_ties(formula):
    fmt, rng = get_format("e5m2"), np.random.default_rng(0)
    values = fmt.values(-28, 28)
    pairs = [*rng.choice(values, (90, 2)), *itertools.product([0, 3, -3, 28], [0, 1.5, -1.75])]
    x, y = np.transpose(pairs)
    check_against_mpfr(formula, fmt, x, y, MPFR_MODES)


@pytest.mark.parametrize("formula", PAIRS)
@pytest.mark.parametrize("name", ["float32", "float64"])
def test_long_floats(formula, name):
    fmt, rng = get_format(name), np.random.default_rng(0)
    sizes = 2.0 ** rng.choice([-60, -20, -8, 0, 0, 2], (2, 30))
    x, y = fmt.round(rng.normal(size=(2, 30)) * sizes)
    check_against_mpfr(formula, fmt, x, y, ["nearest-even"])


CALLS = {
    "leaky_relu(x, 0.2)": lambda F, x: F.leaky_relu(x, 0.2),
    "LeakyReLU(x, negative_slope=3)": lambda F, x: F.leaky_relu(x, negative_slope=3),
    "prelu": lambda F, x: F.prelu(x, x.new_tensor([0.25])),
    "elu(x, alpha=0.5)": lambda F, x: F.elu(x, alpha=0.5),
    "celu(x, 2)": lambda F, x: F.celu(x, 2),
    "softplus(x, beta=2)": lambda F, x: F.softplus(x, beta=2),
    "softplus(x, 2, 3)": lambda F, x: F.softplus(x, 2, 3),
    "gelu(x/2, approximate='tanh')": lambda F, x: F.gelu(x / 2, approximate="tanh"),
    'gelu(x/2, "none")': lambda F, x: F.gelu(x / 2),
    "silu(2*x)": lambda F, x: F.silu(2 * x),
    "swish(x, beta=1.702) - quick_gelu(x)/2": lambda F, x: x * F.sigmoid(1.702 * x) / 2,
    "hardtanh": lambda F, x: F.hardtanh(x),
    "hardtanh(x, max_val=2)": lambda F, x: F.hardtanh(x, max_val=2),
    "clamp(x, None, 2) + clip(x, min=-1)": lambda F, x: x.clamp(None, 2) + x.clip(min=-1),
    "threshold(x, 1, -2)": lambda F, x: F.threshold(x, 1, -2),
    "hardshrink": lambda F, x: F.hardshrink(x),
    "softshrink(x, 1)": lambda F, x: F.softshrink(x, 1),
    "tanhshrink": lambda F, x: F.tanhshrink(x),
    "logsigmoid": lambda F, x: F.logsigmoid(x),
    "sqrtsoftplus": lambda F, x: F.softplus(x).sqrt(),
    "gelu_10(8*abs(x))": lambda F, x: F.gelu(8 * x.abs()).clamp(-10, 10),
    "gelu_fast(x/2)": lambda F, x: F.gelu(x / 2, approximate="tanh"),
    "laplace": lambda F, x: ((0.707107 - x) / 0.282095 / math.sqrt(2)).erfc() / 2,
    "xielu": lambda F, x: 0.8 * (x * x).where(x > 0, x.expm1() - x) + x / 2,
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_means_what_it_does_in_torch(call):
    torch = pytest.importorskip("torch")
    activation = get_activation(call, "float16")
    points = activation.format.round(np.linspace(-3.9, 4.1, 30))
    x = torch.tensor(points, requires_grad=True)
    value = CALLS[call](torch.nn.functional, x)
    (slope,) = torch.autograd.grad(value.sum(), x)
    expected = activation.format.round([value.detach().numpy(), slope.numpy()])
    assert np.array_equal(activation.value_and_derivative(points), expected)
