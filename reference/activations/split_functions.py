"""The functions of a formula on `SplitArray`s, with as much as possible kept in the exact part."""

import math
from fractions import Fraction

import numpy as np

from fpcheck.reference.activations.enclosures import PLATEAUS, Split, float_bounds, plateau
from fpcheck.reference.activations.expressions import (
    PI,
    ZERO,
    Algebra,
    Evaluator,
    Expression,
    Imprecise,
    Undefined,
    constant,
    node,
)
from fpcheck.reference.activations.intervals import Intervals, holds
from fpcheck.reference.activations.split_arrays import SplitArray, between
from fpcheck.reference.activations.tabulated import from_table
from fpcheck.reference.arrays import Floats

# Near 0 each of these is t + coefficient·t^degree·(1 ± |t|^(degree - 1)).
_SECOND_TERMS = {
    "expm1": (Fraction(1, 2), 2),
    "log1p": (Fraction(-1, 2), 2),
    "tanh": (Fraction(-1, 3), 3),
    "sin": (Fraction(-1, 6), 3),
    "atan": (Fraction(-1, 3), 3),
}
_NEAR_ZERO = 2.0**-40  # of |t|^degree


class SplitArrays(Algebra[SplitArray]):
    """Raises `Undefined` where there is certainly no value.

    If `refuses_kinks`, it raises `Imprecise` where a selector that depends on x is 0, since the
    chain rule may not hold there. If `is_precise`, functions are good to about 64 bits.
    """

    def __init__(self, *, refuses_kinks: bool, is_precise: bool) -> None:
        super().__init__()
        self.refuses_kinks, self.is_precise = refuses_kinks, is_precise
        self.intervals = Intervals()

    def rational(self, number: Fraction | int) -> SplitArray:
        self.intervals.rational(Fraction(number))  # refuses what float64 cannot come near
        near = float(number)
        if near != number and max(abs(number.numerator), number.denominator) < 2**53:
            divisor = np.array([float(number.denominator)])
            return SplitArray(constant(number), float(number.numerator), divisor=divisor)
        rest = self.intervals.rational(number - Fraction(near))
        return SplitArray(constant(number), near, rest)

    def from_split(self, number: Split) -> SplitArray:
        return self.rational(number.fraction()) + SplitArray(
            None, 0.0, between(*float_bounds(number.rest))
        )

    def pi(self) -> SplitArray:
        return SplitArray(PI, math.pi, between(1.22464679914e-16, 1.22464679915e-16))

    def sign(self, number: SplitArray) -> int:
        if holds(number.whole.is_zero):
            return 0
        return self.intervals.sign(number.whole)

    def _refuse_a_kink(self, value: Evaluator[SplitArray], selection: Expression) -> None:
        selector = selection.arguments[0]
        if self.refuses_kinks and selector.has_x:
            number = value(selector)
            if number.expression is not ZERO and self.sign(number) == 0:
                raise Imprecise

    def branch(self, value: Evaluator[SplitArray], part: Expression) -> SplitArray:
        self._refuse_a_kink(value, part)
        return super().branch(value, part)

    def corner(self, value: Evaluator[SplitArray], part: Expression) -> SplitArray:
        self._refuse_a_kink(value, part)
        return super().corner(value, part)

    def power(self, base: SplitArray, exponent: SplitArray) -> SplitArray:
        if self.sign(base) < 0:
            low, high = exponent.whole.bounds
            if holds(np.ceil(low) > high):  # the exponent is no whole number
                raise Undefined
            raise Imprecise
        return super().power(base, exponent)

    def apply(self, function: str, argument: SplitArray) -> SplitArray:
        argument = argument.divided
        result = self._keeping_an_exact_part(function, argument)
        if result is None:
            return self._directly(function, argument)
        expression = node(function, argument.expression)
        return SplitArray(expression, result.exact, result.rest, result.divisor)

    def _directly(self, function: str, t: SplitArray) -> SplitArray:
        expression = node(function, t.expression)
        if self.is_precise and (found := from_table(function, t)):
            return SplitArray(expression, found.exact, found.rest)
        return SplitArray(expression, 0.0, self.intervals.apply(function, t.whole))

    def _keeping_an_exact_part(self, function: str, t: SplitArray) -> SplitArray | None:
        """The function, if it is near a number that float64 holds."""
        if function in ("reciprocal", "sqrt", "log"):
            return self._within_domain(function, t)
        low, high = t.whole.bounds
        size = np.maximum(-low, high)
        one = self.rational(1)
        if function in _SECOND_TERMS and holds(size ** _SECOND_TERMS[function][1] < _NEAR_ZERO):
            return self._near_zero(function, t, size)
        if function == "log1p" and holds(size > 0.5):
            return self.apply("log", t + one)
        if function == "expm1" and holds(high < -1):
            return self._directly("exp", t) + -one
        if function == "softplus" and holds(low > 0):
            return t + self._directly("softplus", -t)
        if function in PLATEAUS and holds((low > 1) | (high < -1)):
            return self._near_plateau(function, t)
        if function == "erf" and holds(t.whole.is_zero):
            return t
        if function in ("exp", "sigmoid", "erfc", "cos") and holds(size < 0.5):
            return self._from_value_at_zero(function, t)
        return None

    def _near_zero(self, function: str, t: SplitArray, size: Floats) -> SplitArray:
        coefficient, degree = _SECOND_TERMS[function]
        spread = size ** (degree - 1) + 2.0**-50
        term = self.intervals.rational(coefficient) * between(1 - spread, 1 + spread)
        for _ in range(degree):
            term *= t.whole
        return SplitArray(None, t.exact, t.rest + term)

    def _from_value_at_zero(self, function: str, t: SplitArray) -> SplitArray:
        one, half = self.rational(1), self.rational(Fraction(1, 2))
        if function == "exp":
            return one + self.apply("expm1", t)
        if function == "sigmoid":
            return half + half * self.apply("tanh", half * t)
        if function == "erfc":
            return one + -self.apply("erf", t)
        sine = self.apply("sin", half * t)
        return one + self.rational(-2) * sine * sine

    def _near_plateau(self, function: str, t: SplitArray) -> SplitArray:
        """The nearer limit exactly, plus a small share of the way to the other one."""
        sign = self.sign(t)
        size = t if sign > 0 else -t
        near, far = plateau(function, sign), plateau(function, -sign)
        if function in ("erf", "erfc"):
            share = self.rational(Fraction(1, 2)) * self._directly("erfc", size)
        else:
            share = self._directly("sigmoid", -(self.rational(abs(far - near)) * size))
        return self.rational(near) + self.rational(far - near) * share

    def _within_domain(self, function: str, t: SplitArray) -> SplitArray | None:
        """The reciprocal or square root by one step of Newton's method, or a logarithm near 1."""
        sign = self.sign(t)
        if sign == 0 and function == "sqrt":
            return t
        if sign == 0 or (sign < 0 and function != "reciprocal"):
            raise Undefined
        low, high = t.rest.bounds
        if not holds(2 * np.maximum(-low, high) < np.abs(t.exact)):
            return None
        if function == "reciprocal" and t.rest.is_zero.all():
            return SplitArray(None, 1.0, divisor=t.exact)
        if function == "log":
            is_near_one = holds(np.abs(t.exact - 1) < 2.0**-21)
            return self.apply("log1p", t + self.rational(-1)) if is_near_one else None
        plain = self.intervals.apply(function, t.whole)
        if function == "reciprocal":
            guess = SplitArray(None, 1 / t.exact)
            residual = self.rational(1) + -(guess * t)
            return SplitArray(None, guess.exact, residual.whole * plain)
        guess = SplitArray(None, np.sqrt(t.exact))
        residual = t + -(guess * guess)
        scale = self.intervals.apply("reciprocal", plain + guess.whole)
        return SplitArray(None, guess.exact, residual.whole * scale)
