"""σ′ at corners, cusps and edges of the domain, and powers of every sort."""

import math
import random
import re

import pytest
from oracles import assert_bits

from fpcheck.reference import get_activation
from fpcheck.reference.activations import features

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("formula", "x", "value", "slope"),
    [
        ("max(x, 0) + 0.25*min(x, 0)", 0, 0, 0.25),
        ("max(3*x, x) + min(2*x, x)", 0, 0, 3),
        ("max(x - 2, 0) - 4*min(2 - x, 0) + x/2", 2, 1, 0.5),
        ("abs(x) + 3*x", 0, 0, 2),
        ("abs(x) - 3*x", 0, 0, -2),
        ("abs(x) + x/2", 0, 0, 0),
        ("x*abs(x)", 0, 0, 0),
        ("max(abs(x), 2*x) - 4*x", 0, 0, -2),
        ("max(x, tanh(x))", 0, 0, 1),
        ("max(pi*x, pi*sin(x))", 0, 0, 3.140625),
        ("max(abs(x), sqrt(x^2)) + 2*x", 0, 0, 1),
        ("where(x > 0, x, 0) + min(x, 0)/4", 0, 0, 0.25),
        ("where(x >= 0, x, 0) + min(x, 0)/4", 0, 0, 1),
        ("where(x > 0, x, 0) + where(x < 0, x/4, 0)", 0, 0, 0.25),
        ("where(x >= 0, x^(4/3) + x, 0)", 0, 0, 1),
        ("where(x > 0, sqrt(x), x)", 0, 0, 1),
        ("where(x >= 0, sqrt(x), x)", 0, 0, NAN),
        ("where(x > 0, exp(-1/x), 0)", 0, 0, 0),
        ("where(x == 0, 1, expm1(x)/x)", 0, 1, 0.5),
        ("where(x == 0, 0, x^2*sin(1/x))", 0, 0, 0),
        ("where(x == 0, 0, x^2*log(abs(x)))", 0, 0, 0),
        ("where(x == 0, 0, x*log(abs(x)))", 0, 0, NAN),
        ("where(x == 0, 0, x*tanh(1/x) + 2*x)", 0, 0, 1),
        ("abs(x)^1.5", 0, 0, 0),
        ("abs(x)^(1/3)", 0, 0, NAN),
        ("abs(x)^pi + x", 0, 0, 1),
        ("abs(x)^(1/pi)", 0, 0, NAN),
        ("abs(x)^0.5*x", 0, 0, 0),
        ("sqrt(abs(x))", 0, 0, NAN),
        ("sqrt(x^4)", 0, 0, 0),
        ("sqrt(x^2) + 2*x", 0, 0, 1),
        ("sqrt(1 - cos(x))^2 + x", 0, 0, 1),
        ("sqrt(max(x, 0))", 0, 0, NAN),
        ("sqrt(max(x, 0))", -1, 0, 0),
        ("x^1.5", 0, 0, 0),
        ("(x^3)^(1/3)", 0, 0, 1),
        ("x^(1/3)", -8, NAN, NAN),
        ("max(x^(1/3), 2)", 8, 2, 0),
        ("x^1000", -1, 1, -1000),
        ("x^1001", -1, -1, 1001),
        ("x^1001", -0.5, -0.0, 0),
        ("x^-1001", -1, -1, -1001),
        ("x^-1000", 0, NAN, NAN),
        ("x^1e30", -1, 1, -INF),
        ("x^sqrt(4)", -3, 9, -6),
        ("x^x", 0, 1, NAN),
        ("x^x", -1, -1, NAN),
        ("(-2)^x", 3, -8, NAN),
        ("(-2)^x", 0.5, NAN, NAN),
        ("2^x", -25, 0, 0),  # exactly the tie ω/2
        ("x^1001", -INF, -INF, INF),
        ("x^(1/3)", INF, INF, 0),
        ("max(x, 0)^1.5", -INF, 0, 0),
    ],
)
def test_corners_cusps_and_powers(formula, x, value, slope):
    assert_bits(get_activation(formula, "float16").at(float(x)), (value, slope))


def test_a_slope_that_overflows_on_one_side_is_not_the_nearest_to_zero():
    assert get_activation("max(1000*x, x)", "e4m3fn").at(0.0).slope == 1
    assert get_activation("max(-1000*x, x)", "e4m3fn").at(0.0).slope == 0


@pytest.mark.parametrize("formula", ["max(x, 0)^1.5", "abs(max(x, 0) - x)^(4/3)", "x^1001", "2^x"])
def test_a_table_agrees_with_single_points(formula):
    activation = get_activation(formula, "e5m3")
    x, value, slope = activation.table()
    assert_bits(list(zip(value, slope, strict=True)), [activation.at(it) for it in x.tolist()])


def test_a_kink_under_a_root_is_listed():
    activation = get_activation("sqrt((x - 1)^2) + 3*x", "e5m2")
    assert features.kinks(activation, activation.format.values()) == [(1, 2, 2, 4)]


def draw_formula(rng, depth, point):
    """A formula most of whose parts are 0 at the point, so that their corners meet there."""
    if depth == 0:
        return f"({rng.choice(['1', '1', '2', '-1', '0.25', '-3'])}*(x - {point}))"
    a, b = draw_formula(rng, depth - 1, point), draw_formula(rng, rng.randrange(depth), point)
    exponent = rng.choice(["0.5", "1.5", "(1/3)", "(4/3)", "0.75", "2.5", "1000"])
    smooth = rng.choice(["tanh", "sin", "expm1", "erf", "atan", "log1p"])
    return rng.choice(
        [
            *[f"({a} + {b})", f"({a} - {b})", f"max({a}, {b})", f"min({a}, {b})"] * 2,
            *[f"max({a}, 0)", f"min(0, {a})", f"abs({a})", f"({a}*{b})", f"({a}/(2 + {b}))"],
            *[f"{smooth}({a})", f"({a}*exp({b}))", f"({a}**2)", f"({a}**3)", f"sqrt({a}**2)"],
            *[f"(abs({a})**{exponent})", f"({a}**{exponent})", f"({a}*sqrt(abs({b})))"],
        ]
    )


def quotient_slope(formula, point):
    """The convention, from mpmath's difference quotients on the two sides of the point."""
    mpmath = pytest.importorskip("mpmath")

    def real(number):
        if isinstance(number, mpmath.mpc):
            raise ArithmeticError
        return number

    names = vars(mpmath) | {"max": lambda a, b: max(real(a), real(b))}
    names |= {"min": lambda a, b: min(real(a), real(b)), "abs": lambda a: abs(real(a))}
    code = compile(re.sub(r"(?<![a-z0-9])[0-9.]+", r"mpf('\g<0>')", formula), "formula", "eval")

    slopes = []
    with mpmath.workprec(6000):
        for side in (-1, 1):
            steps = [side * mpmath.mpf(2) ** -bits for bits in (700, 1400)]
            try:
                near, nearer = (real(eval(code, names | {"x": point + h})) / h for h in steps)
            except ArithmeticError:
                continue
            if abs(nearer) > 1e3 * max(abs(near), 1):
                return NAN
            slopes.append(float(nearer))
    if not slopes:
        return NAN
    return min(slopes, key=abs) if min(slopes) * max(slopes) > 0 else 0.0


@pytest.mark.parametrize("seed", range(4))
def test_drawn_formulas_against_difference_quotients(seed):
    rng = random.Random(seed)
    for _ in range(60):
        point = rng.choice([0, 0, 3, -0.5])
        formula = draw_formula(rng, rng.randint(1, 3), point)
        slope = get_activation(formula, "float32").at(float(point)).slope
        expected = quotient_slope(formula, point)
        assert slope == pytest.approx(expected, rel=2**-23, abs=1e-9, nan_ok=True), formula
