"""σ′ where several corners meet, against mpmath's difference quotients."""

import ast
import math
import operator
import random

import pytest

from fpcheck.reference import (
    get_activation,
)

mpmath = pytest.importorskip("mpmath")

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
ORDERING_FUNCTIONS = {"max": max, "min": min, "abs": abs}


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


def real(number):
    if isinstance(number, mpmath.mpc):
        raise ArithmeticError
    return number


def value_at(tree, x):
    """A formula in mpmath's numbers, read by Python's parser and not by fpcheck's."""
    match tree:
        case ast.Name("x"):
            return x
        case ast.Constant(number):
            return mpmath.mpf(str(number))
        case ast.UnaryOp(ast.USub(), operand):
            return -value_at(operand, x)
        case ast.BinOp(left, operation, right):
            return OPERATORS[type(operation)](value_at(left, x), value_at(right, x))
        case ast.Call(ast.Name(name), arguments):
            values = [value_at(argument, x) for argument in arguments]
            if name in ORDERING_FUNCTIONS:
                return ORDERING_FUNCTIONS[name](*map(real, values))
            return getattr(mpmath, name)(*values)
    raise NotImplementedError(ast.dump(tree))


def quotient_slope(formula, point):
    """σ′ by the documented convention, from difference quotients on the two sides of the point."""
    tree = ast.parse(formula).body[0].value
    slopes = []
    with mpmath.workprec(6000):
        for side in (-1, 1):
            steps = [side * mpmath.mpf(2) ** -bits for bits in (700, 1400)]
            try:
                near, nearer = (real(value_at(tree, point + step)) / step for step in steps)
            except ArithmeticError:  # no values on this side
                continue
            if abs(nearer) > 1e3 * max(abs(near), 1):  # an infinite slope
                return math.nan
            slopes.append(float(nearer))
    if not slopes:
        return math.nan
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
