"""σ and σ′, and the elementary functions under them, against MPFR."""

import gmpy2
import numpy as np
import pytest
from hard_problems import (
    each_theorem_activation,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import MAIN_BUILT_INS, assert_bits, mpfr_activation, mpfr_round

from fpcheck import strategies
from fpcheck.reference import (
    get_activation,
)
from fpcheck.reference.activations import elementary
from fpcheck.reference.activations.expressions import SLOPES
from fpcheck.reference.activations.taylor import round_nearby

each_built_in = pytest.mark.parametrize("name", MAIN_BUILT_INS)


@each_built_in
@pytest.mark.parametrize("fmt", ["e4m3", "e5m2", "e3m4", "float16", "bfloat16"])
def test_every_table_entry_is_mpfr_rounded_once(name, fmt):
    activation = get_activation(name, fmt)
    x, value, slope = activation.table()
    expected = [mpfr_activation(name, activation.format, point) for point in x.tolist()]
    assert_bits(np.stack([value, slope], axis=1), expected)


@each_built_in
@settings(max_examples=60)
@given(data=st.data())
def test_wide_formats_are_mpfr_rounded_once(name, data):
    fmt = data.draw(strategies.theorem_formats())
    x = data.draw(strategies.floats(fmt) | strategies.floats_within(fmt, 800))
    assert_bits(get_activation(name, fmt).at(x), mpfr_activation(name, fmt, x))


@each_theorem_activation
@pytest.mark.parametrize("fmt", ["float32", "float64", "e9m45"])
def test_the_polynomial_path_settles_most_points_and_is_right(name, fmt):
    activation, rng = get_activation(name, fmt), np.random.default_rng(0)
    for centre in (-20.1, -0.751, 0.3, 9.0):
        x = np.unique(activation.format.round(centre * (1 + rng.random(150) * 2e-5)))
        found = round_nearby(activation.definition.value, x, activation.format).T
        expected = np.array(
            [mpfr_activation(name, activation.format, point) for point in x.tolist()]
        )
        settled = ~np.isnan(found)
        assert settled.mean() > 0.5
        assert_bits(found[settled], expected[settled])
        assert_bits(np.transpose(activation.value_and_derivative(x)), expected)


@pytest.mark.parametrize(
    "function",
    ["exp", "expm1", "log", "log1p", "sqrt", "tanh", "erf", "erfc", "sin", "cos", "atan"],
)
def test_each_function_and_its_derivative_against_a_difference_quotient(function):
    activation = get_activation(f"{function}(3*x/2)^3 / x", "float32")
    x = activation.format.round(np.linspace(0.51, 0.99, 200))  # enough for the polynomial path
    expected = []
    with gmpy2.context(precision=400):
        for point in map(gmpy2.mpfr, x.tolist()):
            step = gmpy2.mpfr(2) ** -150
            low, at, high = (
                getattr(gmpy2, function)(3 * t / 2) ** 3 / t
                for t in (point - step, point, point + step)
            )
            expected.append(
                [mpfr_round(activation.format, exact) for exact in (at, (high - low) / step / 2)]
            )
    assert_bits(np.transpose(activation.value_and_derivative(x)), expected)
    assert_bits([activation.at(point) for point in x.tolist()], expected)


NOT_IN_MPFR = {
    "sigmoid": lambda t: 1 / (1 + gmpy2.exp(-t)),
    "softplus": lambda t: max(t, 0) + gmpy2.log1p(gmpy2.exp(-abs(t))),
}
DOMAINS = {
    "exp": (-700, 700),
    "expm1": (-1e300, 700),
    "log": (1e-300, 1e300),
    "log1p": (-1 + 1e-15, 1e300),
    "sigmoid": (-700, 1e8),
    "softplus": (-700, 1e8),
    "erfc": (-1e300, 12),
}


@pytest.mark.parametrize("name", sorted(SLOPES.keys() - {"sqrt", "reciprocal"}))
def test_each_elementary_function_is_far_within_its_stated_error(name):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([2.0 ** rng.uniform(-900, 1000, 2000), 2.0 ** rng.uniform(-6, 10, 6000)])
    t = np.concatenate([sizes, -sizes, 1 + rng.normal(0, 1e-6, 99), [2, 1.9999999, 12, 0.35, 0.3]])
    t = t.clip(*DOMAINS.get(name, (None, None)))
    with np.errstate(all="ignore"):
        got = getattr(elementary, name)(t)
    oracle = NOT_IN_MPFR.get(name) or getattr(gmpy2, name)
    with gmpy2.context(precision=120):
        exact = [oracle(gmpy2.mpfr(point)) for point in t.tolist()]
        errors = np.array([float(abs(a - b)) for a, b in zip(exact, got.tolist(), strict=True)])
    if name == "sin":
        allowed = elementary.WAVE_ERROR * np.minimum(np.abs(t), 1)
    elif name == "cos":
        allowed = elementary.WAVE_ERROR
    else:
        allowed = elementary.ERROR * np.abs(got)
    assert (errors <= allowed / 4).all()
