"""σ and σ′ at many nearby points at once, by a Taylor polynomial with a rigorous error bound.

A point is settled only if both ends of its error interval round to the same value. The rest,
and every range with a kink, is left to `pointwise`.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb_series

from fpcheck.reference.activations.enclosures import (
    Ball,
    Balls,
    ball,
    ball_sign,
    float_bounds,
    working_precision,
)
from fpcheck.reference.activations.expressions import Algebra, Expression, Imprecise
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, same_bits

TERMS = 10  # Arb's default cap on the length of a series

Series = Any  # an `arb_series`


def series_of(*coefficients: Ball) -> Series:
    return arb_series(list(coefficients), prec=TERMS)


def coefficients_of(series: Series) -> list[Ball]:
    if series.prec < TERMS:
        raise Imprecise
    return [*series.coeffs(), *[ball(0)] * TERMS][:TERMS]


class PowerSeries(Algebra[Series]):
    def rational(self, number: Fraction) -> Series:
        return series_of(Balls().rational(number))

    def pi(self) -> Series:
        return series_of(Balls().pi())

    def sign(self, number: Series) -> int:
        sign = ball_sign(coefficients_of(number)[0])
        if sign == 0 and number.coeffs():
            raise Imprecise
        return sign

    def apply(self, function: str, argument: Series) -> Series:
        head = coefficients_of(argument)[0]
        if function in ("reciprocal", "log", "sqrt"):
            if not (head > 0 or (function == "reciprocal" and head < 0)):
                raise Imprecise
            return argument.inv() if function == "reciprocal" else getattr(argument, function)()
        if function == "expm1":
            return argument.exp() - 1
        if function == "log1p":
            return self.apply("log", argument + 1)
        if function == "tanh":
            return 2 * self.apply("sigmoid", 2 * argument) - 1
        if function == "softplus":
            if head > 0:
                return self.apply("log1p", (-argument).exp()) + argument
            return self.apply("log1p", argument.exp())
        if function == "sigmoid":
            small = (-argument if head > 0 else argument).exp()
            share = small * self.apply("reciprocal", small + 1)
            return 1 - share if head > 0 else share
        return getattr(argument, function)()


def coefficients_around(
    expression: Expression,
    centre: float,
    radius: float,
    unit: float,
    algebra: PowerSeries | None = None,
) -> list[Ball]:
    """Those of a polynomial in (x - centre)/unit that encloses the expression within `radius`.

    It has Lagrange's form: the last coefficient, taken over the whole range, is the remainder.
    """
    algebra = algebra or PowerSeries()
    around = coefficients_of(algebra.at(series_of(ball(centre, radius), unit))(expression))
    at = coefficients_of(algebra.at(series_of(ball(centre), unit))(expression))
    return [*at[:-1], around[-1]]


@lru_cache(maxsize=256)
def bounds_at_zero(expression: Expression, radius: float) -> list[tuple[float, float]]:
    """Bounds on each coefficient of a polynomial in x that encloses the expression near 0.

    The precision is high, so that the bounds on a coefficient that cancels to 0 underflow.
    """
    with working_precision(1200):
        coefficients = coefficients_around(expression, 0.0, radius, 1.0)
        return [float_bounds(coefficient) for coefficient in coefficients]


def round_nearby(expression: Expression, x: Floats, fmt: Format) -> Floats:
    """σ and σ′, shape (2, n), at ascending points of one binade; NaN where not settled."""
    centre = float(x[0] + (x[-1] - x[0]) / 2)
    radius = float(max(centre - x[0], x[-1] - centre))
    unit = math.ldexp(1.0, math.frexp(radius)[1])
    offsets = (x - centre) / unit  # exact, and below 1 in magnitude
    with working_precision(128):
        try:
            value = coefficients_around(expression, centre, radius, unit)
        except Imprecise:
            return np.full((2, len(x)), np.nan)
        slope = [k * coefficient / unit for k, coefficient in enumerate(value)][1:]
        reach = ball(radius) / unit
        return np.array([_round_polynomial(terms, offsets, reach, fmt) for terms in (value, slope)])


def _round_polynomial(
    coefficients: list[Ball], offsets: Floats, reach: Ball, fmt: Format
) -> Floats:
    """The polynomial at offsets of size up to `reach`, rounded once; NaN where not settled."""
    if all(coefficient.is_zero() for coefficient in coefficients):
        return np.zeros(len(offsets))
    # The constant term is added last, so that float64 results can be settled in float64.
    head = float(coefficients[0])
    wanted = [coefficients[0] - head, *coefficients[1:]]
    held = [float(coefficient) for coefficient in wanted]
    bound = ball(2.0**-1060)  # for underflow in Horner's rule
    for k, (exact, used) in enumerate(zip(wanted, held, strict=True)):
        roundings = 2 * k + 3  # Horner's rule rounds term k 2k + 1 times, and `tail ± error` once
        bound += (abs(exact - used) + abs(ball(used)) * roundings * 2.0**-53) * reach**k
    error = float(bound.abs_upper()) * 1.001
    with np.errstate(all="ignore"):
        tail = np.polyval(held[::-1], offsets)
        low, high = head + (tail - error), head + (tail + error)
        finite = np.isfinite(low) & np.isfinite(high)
        if fmt.name != "float64":
            low, high = fmt.round(np.nextafter(low, -np.inf)), fmt.round(np.nextafter(high, np.inf))
    return np.where(finite & same_bits(low, high), low, np.nan)
