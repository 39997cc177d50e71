"""σ and σ′ over runs of floats, against MPFR and the slow path, where rounding is hardest."""

from fractions import Fraction

import numpy as np
import pytest
from runs import check_against_mpfr, check_against_slow_path

from fpcheck.reference import RoundedActivation, get_activation
from fpcheck.reference.activations.enclosures import Balls, ball, working_precision
from fpcheck.reference.activations.run_polynomials import Run, polynomial_over
from fpcheck.reference.activations.runs import RunRounder

LEAST_NORMAL = 2.0**-126


@pytest.mark.parametrize(
    ("name", "centres"),
    [
        ("tanh", [0, 2**-12, -1, 9.010913, 1e38]),  # it reaches 1 at the fourth
        ("gelu", [1e-41, -LEAST_NORMAL, -0.7517915, 2]),  # x/2 is a tie; a slope of 0
        ("swish", [-1.2784645, -91.86, -108.66, -1e30]),  # results turn subnormal, and then -0
        ("softplus", [1e-20, 14.556, -103.97]),
        ("hardswish", [-3, -1.5, 3, 1e-42]),
        ("squared_relu", [1.5, 2**-74.5, 2.0**64]),  # exact ties, underflow and overflow
        ("sin", [np.pi, 1e7, -3e38]),
    ],
)
def test_built_ins_against_mpfr(name, centres):
    check_against_mpfr(name, "float32", centres)


@pytest.mark.parametrize(
    ("formula", "fmt", "centres"),
    [
        ("1/(x - 1.25)", "float32", [1.25]),
        ("sqrt(x - 1.5)", "float32", [-2, 1.5]),
        ("abs(x - 0.3)", "float32", [0.3]),
        ("2*x; value(1.25) = 7; slope(1.5) = 0", "float32", [1.25, 1.5]),
        ("1.5*x", "float32", [1e-42, 1.25, 2.2685e38]),  # every other result is a tie
        ("1.5*x + x^2/2^200", "float32", [1.25]),  # and here just above one
        ("1.5*x + sin(x)", "float32", [1e30]),
        ("x - tanh(x)", "float32", [1e-14, 1e-3]),
        ("x - log(exp(x) + exp(x))", "float32", [-1e30, 1e-30, 50]),
        ("x/sqrt(1 + x^2)", "float32", [-3, 1e9, 1e30]),
        ("sqrt_softplus", "float32", [-200]),
        ("exp(x)", "e11m20", [-744.4, 709.78]),
        ("x^3", "e2m29", [0.001, 1.5874]),
    ],
)
def test_formulas_against_the_slow_path(formula, fmt, centres):
    check_against_slow_path(formula, fmt, centres, count=32)


def test_a_run_with_hundreds_of_exact_ties():
    check_against_mpfr("hardsigmoid", "float32", [-0.3], count=2048)


def test_only_a_near_tie_takes_the_slow_path(monkeypatch):
    """At x = 1.25 the function is 2^-70 above a tie. Its polynomial cannot tell."""
    activation = get_activation("exp(x - 1.25) + 2^-24 + 2^-70", "float32")
    asked, entries = [], RoundedActivation.entries
    monkeypatch.setattr(
        RoundedActivation, "entries", lambda self, x: asked.extend(x) or entries(self, x)
    )
    out = np.empty((2, 2**12))
    RunRounder(activation).fill(activation.format.ordinal(1.25), out, [0])
    assert asked == [1.25]
    assert out[0, 0] == 1 + 2**-23


@pytest.mark.parametrize(
    ("formula", "x"),
    [
        ("x - log(exp(x) + exp(x))", 1e20),
        ("x/sqrt(1 + x^2)", 1e30),
        ("log(x)", -1),
    ],
)
def test_terms_that_cancel_and_inputs_without_a_value_need_no_slow_path(formula, x, monkeypatch):
    activation = get_activation(formula, "float32")
    monkeypatch.delattr(RoundedActivation, "entries")
    first = activation.format.ordinal(float(np.float32(x)))
    assert not RunRounder(activation).fill(first, np.empty((2, 256)), [0, 1]).any()


@pytest.mark.parametrize("size", [2**11, 2**19, 2**23])
@pytest.mark.parametrize("formula", ["tanh", "gelu", "log(1 + x*x)"])
def test_a_polynomial_encloses_the_function_far_below_an_ulp(formula, size):
    """An error bound that is too small would show in a rounded result only once in millions."""
    activation = get_activation(formula, "float32")
    fmt, function = activation.format, activation.definition.value
    run = Run(first=fmt.ordinal(0.25), size=size)
    polynomial = polynomial_over(function, fmt, run)
    for place in (0, size // 3, size - 1):
        t = Fraction(2 * place + 1 - size, size)
        rest = sum(Fraction(term) * t**k for k, term in enumerate(polynomial.rest))
        centre = Fraction(polynomial.head) + Fraction(polynomial.slope) * t + rest
        with working_precision(256):
            balls = Balls()
            exact = balls.at(ball(fmt.from_ordinal(run.first + place)))(function)
            assert abs(exact / polynomial.scale - balls.rational(centre)) <= polynomial.error
