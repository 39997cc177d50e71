"""σ′ at corners, cusps and edges of the domain, and powers of every sort."""

import math

import pytest
from oracles import assert_bits

from fpcheck.reference import (
    get_activation,
)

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
        ("2^x", -25, 0, 0),  # exactly half the smallest subnormal, a tie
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
    assert_bits(
        list(zip(value, slope, strict=True)), [activation.at(point) for point in x.tolist()]
    )
