"""The fast enclosures answer to MPFR, and to the slow ones."""

import math

import gmpy2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_bits

from fpcheck.reference import get_activation, get_format
from fpcheck.reference.activations import elementary, features
from fpcheck.reference.activations.definitions import define
from fpcheck.reference.activations.expressions import SLOPES
from fpcheck.reference.activations.intervals import round_ranges
from fpcheck.reference.activations.pointwise import Status, round_at

OURS = {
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
    with gmpy2.context(precision=120):
        exact = [(OURS.get(name) or getattr(gmpy2, name))(gmpy2.mpfr(it)) for it in t.tolist()]
        errors = np.array([float(abs(a - b)) for a, b in zip(exact, got.tolist(), strict=True)])
    allowed = elementary.ERROR * np.abs(got)
    if name in ("sin", "cos"):
        allowed = elementary.WAVE_ERROR * np.minimum(np.abs(t) + (name == "cos"), 1)
    assert (errors <= allowed / 4).all()


def formulas():
    def grow(inner):
        functions = st.sampled_from(sorted({*SLOPES, "abs", "-"} - {"reciprocal"}))
        return (
            st.builds("{}({})".format, functions, inner)
            | st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
            | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        )

    leaves = ["x", "x", "(-x)", "x^2", "1", "0.1", "3", "pi", "exp(x)", "exp(-x)", "erfc(x)"]
    return st.recursive(st.sampled_from(leaves), grow, max_leaves=6)


@settings(max_examples=400)
@given(formulas(), st.sampled_from(["e5m2", "bfloat16", "float32", "e10m30"]), st.integers(0, 99))
def test_what_intervals_settle_is_what_balls_settle(formula, name, seed):
    definition, fmt, rng = define(formula), get_format(name), np.random.default_rng(seed)
    anywhere = fmt.from_ordinals(rng.integers(-fmt.largest_ordinal, fmt.largest_ordinal, 8))
    x = fmt.round([*anywhere, *rng.normal(0, 1, 6), *rng.normal(0, 15, 6), *rng.normal(0, 300, 6)])
    fast = round_ranges((definition.value, definition.slope), x, x, fmt).T
    for point, quick in zip(x.tolist(), fast.tolist(), strict=True):
        for got, entry in zip(quick, round_at(definition, point, fmt, 1024), strict=True):
            if not math.isnan(got) and entry.status != Status.UNKNOWN:
                assert got == entry.number, point
            if entry.status == Status.UNDEFINED:
                break  # a slope counts only where there is a value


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


@pytest.mark.parametrize("fmt", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("formula", "order", "bound", "constant"),
    [
        ("3", 0, math.inf, True),
        ("x - x", 0, 8, True),
        ("0*abs(x)", 0, 8, True),
        ("max(x - 9, 0)", 0, 8, True),
        ("max(x - 7.9, 0)", 0, 8, False),
        ("max(0.001 - abs(x - 3), 0)", 0, 8, False),  # a bump between any samples
        ("2*x + 1", 1, math.inf, True),
        ("where(x > 0, 1, 0)", 1, math.inf, True),
        ("relu", 1, math.inf, False),
    ],
)
def test_constancy_is_shown_for_whole_ranges(formula, order, bound, constant, fmt):
    assert features.is_constant(get_activation(formula, fmt), order, bound) == constant
