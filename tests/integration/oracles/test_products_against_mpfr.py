"""What a kernel for g(x)·h(y) may return: against MPFR, and the screen against the full rule."""

import itertools

import gmpy2
import numpy as np
import pytest
from gmpy2 import mpfr
from oracles import DEFINITIONS, assert_bits, mpfr_round

from fpcheck.reference import get_format
from fpcheck.reference.activations.functions import get_function
from fpcheck.reference.activations.product_screen import ProductScreen
from fpcheck.reference.activations.products import ProductAllowance

# Each has g, h, and how many steps a kernel's h may be off. An input must be exact.
PRODUCTS = {
    "swiglu": (lambda x: DEFINITIONS["swish"](x)[0], lambda y: y, 0),
    "geglu": (lambda x: DEFINITIONS["gelu"](x)[0], lambda y: y, 0),
    "tanh(x)*sigmoid(y)": (gmpy2.tanh, lambda y: DEFINITIONS["sigmoid"](y)[0], 1),
}


def allowance_for(formula, fmt):
    function = get_function(formula)
    return ProductAllowance(function, inputs=fmt, format=fmt, factor_format=fmt, max_ulps=1)


def drawn_pairs(fmt):
    """x reaches the tail where g is subnormal in float16, and no product overflows."""
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-20, 4, 60), rng.normal(size=20) * 2.0**-12])
    y = rng.normal(size=80) * 2.0 ** rng.integers(-14, 10, 80)
    x, y = fmt.round(x), fmt.round(y)
    return x[x * y != 0], y[x * y != 0]


def neighbours(dtype, number, steps):
    stored = dtype(number)
    if not steps:
        return [float(stored)]
    return [float(np.nextafter(stored, dtype(end))) for end in (-np.inf, np.inf)]


@pytest.mark.parametrize("formula", PRODUCTS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_rule_of_the_manual(formula, dtype):
    fmt, (g, h, steps_of_h) = get_format(dtype.__name__), PRODUCTS[formula]
    x, y = drawn_pairs(fmt)
    expected, ends = [], []
    with gmpy2.context(precision=400):
        for first, second in zip(map(g, map(mpfr, x)), map(h, map(mpfr, y)), strict=True):
            rounded = mpfr_round(fmt, first), mpfr_round(fmt, second)
            factors = neighbours(dtype, rounded[0], 1), neighbours(dtype, rounded[1], steps_of_h)
            right = mpfr_round(fmt, first * second)
            allowed = [
                *neighbours(dtype, right, 1),
                *neighbours(dtype, mpfr_round(fmt, mpfr(rounded[0]) * rounded[1]), 1),
                *(mpfr_round(fmt, mpfr(a) * b) for a, b in itertools.product(*factors)),
            ]
            expected.append(right)
            ends.append((min(allowed), max(allowed)))

    allowance = allowance_for(formula, fmt)
    right = allowance.right(x, y)
    assert_bits(right.numbers, expected)
    low, high = np.transpose(ends)
    np.testing.assert_array_equal(allowance.ranges(x, y, right), [low, high])
    for end, outward in ((low, -np.inf), (high, np.inf)):
        assert allowance.passes(end, x, y, right).all()
        beyond = np.nextafter(end.astype(dtype), dtype(outward)).astype(np.float64)
        assert not allowance.passes(beyond, x, y, right).any()


@pytest.mark.parametrize("formula", ["swiglu", "exp(x)/y", "sqrt(x)*tanh(y)"])
@pytest.mark.parametrize("name", ["e5m2", "e4m3fn", "float6_e3m2fn"])
def test_the_screen_passes_nothing_that_the_rule_fails(formula, name):
    fmt = get_format(name)
    allowance, values = allowance_for(formula, fmt), fmt.values()[::3]
    screen = ProductScreen(allowance, values)
    x, y = (array.ravel() for array in np.meshgrid(values, values, indexing="ij"))
    right = allowance.right(x, y)
    centres = fmt.ordinals(np.clip(np.nan_to_num(right.numbers), -fmt.largest, fmt.largest))
    nearby = [
        fmt.from_ordinals(np.clip(centres + steps, *fmt.ordinal_range())) for steps in range(-4, 5)
    ]
    screened = 0
    for got in (*nearby, *(np.full(len(x), number) for number in (0.0, np.inf, -np.inf, np.nan))):
        places = np.flatnonzero(~screen.is_outside(got.reshape(len(values), -1), values))
        assert allowance.passes(got[places], x[places], y[places], right.select(places)).all()
        screened += len(places)
    assert screened > len(x) / 2
