"""A polynomial that encloses a function over a *run*: consecutive floats of one binade.

The variable t is the input's place in the run, from -1 to 1. Arb gives the Taylor coefficients at
the centre, and Lagrange's remainder over the whole run. `run_loops` evaluates the result.
"""

import math
from typing import NamedTuple

from fpcheck.reference.activations.enclosures import Ball, ball, working_precision
from fpcheck.reference.activations.expressions import Expression, Imprecise, Undefined
from fpcheck.reference.activations.taylor import (
    PowerSeries,
    Series,
    coefficients_around,
    coefficients_of,
    series_of,
)
from fpcheck.reference.arithmetic.formats import Format

_LEAST_PRECISION = 192  # bits
_EXACT_BITS = 50  # of the exact line, which is below 4 in size
_UNDERFLOW = 2.0**-600  # covers underflow in float64, and in the rounding of `run_loops`
_LARGEST_COEFFICIENT = 2.0**100


class Run(NamedTuple):
    """The `size` floats from the ordinal `first` up. The size is a power of two."""

    first: int
    size: int

    @property
    def last(self) -> int:
        return self.first + self.size - 1

    def halves(self) -> tuple["Run", "Run"]:
        half = self.size // 2
        return Run(first=self.first, size=half), Run(first=self.first + half, size=half)

    def ends(self, fmt: Format) -> tuple[float, float]:
        return fmt.from_ordinal(self.first), fmt.from_ordinal(self.last)


class Polynomial(NamedTuple):
    """The function is scale·(head + slope·t + rest(t) ± error), where `scale` is a power of two.

    float64 holds head + slope·t exactly, and `error` covers Horner's rule on `rest`. So the error
    shrinks with the rest, and x/2 + x²/4 is seen to lie above the tie x/2, however small x is.
    `looseness` is the width of the enclosure, as a share of the function's size.
    """

    scale: float
    head: float
    slope: float
    rest: tuple[float, ...]  # from the constant term up
    error: float
    looseness: float


class _RunSeries(PowerSeries):
    """Raises `Undefined` if no input of the run has a value.

    If it `bounds_waves`, each sine or cosine is an unknown constant from -1 to 1. Taylor's theorem
    holds for each such constant, so also for the one that is the wave's value at an input.
    """

    def __init__(self, *, bounds_waves: bool) -> None:
        super().__init__()
        self._bounds_waves = bounds_waves

    def apply(self, function: str, argument: Series) -> Series:
        if function in ("sin", "cos") and self._bounds_waves:
            return series_of(ball(0, 1))
        if function in ("log", "sqrt") and coefficients_of(argument)[0] < 0:
            raise Undefined
        is_zero = not argument.coeffs()
        if function in ("log", "reciprocal") and is_zero:
            raise Undefined
        if function == "sqrt" and is_zero:
            return argument
        return super().apply(function, argument)

    def power(self, base: Series, exponent: Series) -> Series:
        if coefficients_of(base)[0] < 0:
            constant, *higher_terms = coefficients_of(exponent)
            if all(term.is_zero() for term in higher_terms) and not constant.contains_integer():
                raise Undefined
            raise Imprecise
        return super().power(base, exponent)


def polynomial_over(
    expression: Expression, fmt: Format, run: Run, *, bounds_waves: bool = False
) -> Polynomial:
    """Raises `Imprecise` at what may be a kink or a pole, and `Undefined` if there is no value."""
    low, high = run.ends(fmt)
    radius = (high - low) / 2
    centre = low + radius
    unit = radius / (run.size - 1) * run.size
    # Terms of the size of x may cancel down to x³, or to 1/x.
    with working_precision(_LEAST_PRECISION + 2 * abs(math.frexp(centre)[1])):
        algebra = _RunSeries(bounds_waves=bounds_waves)
        coefficients = coefficients_around(expression, centre, radius, unit, algebra)
        if not all(coefficient.is_finite() for coefficient in coefficients):
            raise Imprecise
        return _in_float64(coefficients, run.size)


def _in_float64(coefficients: list[Ball], run_size: int) -> Polynomial:
    size = abs(coefficients[0].mid()) + abs(coefficients[1].mid())
    scale = _power_of_two_near(size)
    scaled = [coefficient / scale for coefficient in coefficients]
    if not all(abs(coefficient) < _LARGEST_COEFFICIENT for coefficient in scaled):
        raise Imprecise
    if not size / scale < 4:
        raise Imprecise

    # t is a multiple of 1/run_size, so both terms of the line are multiples of 2^-_EXACT_BITS.
    head = _nearest_multiple(float(scaled[0]), 2.0**-_EXACT_BITS)
    slope = _nearest_multiple(float(scaled[1]), 2.0**-_EXACT_BITS * run_size)
    wanted = [scaled[0] - head, scaled[1] - slope, *scaled[2:]]
    rest = tuple(float(coefficient) for coefficient in wanted)
    width = sum(coefficient.rad() for coefficient in coefficients)
    return Polynomial(
        scale=scale,
        head=head,
        slope=slope,
        rest=rest,
        error=_error_bound(wanted, rest),
        looseness=_share(width, size),
    )


def _error_bound(wanted: list[Ball], held: tuple[float, ...]) -> float:
    """How far Horner's rule on `held` can be from the `wanted` polynomial, for |t| ≤ 1."""
    if all(coefficient.is_zero() for coefficient in wanted):
        return 0.0
    bound = ball(_UNDERFLOW)
    for k, (exact, used) in enumerate(zip(wanted, held, strict=True)):
        roundings = k + 2  # term k passes through k + 1 fused steps, and then `rest ± error`
        bound += abs(exact - used) + abs(ball(used)) * roundings * 2.0**-53
    return float(bound.abs_upper()) * 1.001  # for products of roundings, and the bound's own


def _power_of_two_near(size: Ball) -> float:
    """The power of two at or below `size`, or the nearest one that is a normal float64."""
    significand, exponent = map(int, size.mid().man_exp())
    return math.ldexp(1.0, min(max(exponent + significand.bit_length() - 1, -1022), 1023))


def _nearest_multiple(number: float, step: float) -> float:
    return round(number / step) * step


def _share(part: Ball, whole: Ball) -> float:
    if part.is_zero():
        return 0.0
    if not part < whole:
        return 1.0
    return float((part / whole).abs_upper())
