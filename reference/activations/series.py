"""A function just beside a point, as a series in the distance t from it, for t → 0 from above.

The series may hold fractional and negative powers of t, and powers of log t. That decides what the
chain rule cannot: which way a corner of a corner turns, and products such as 0·∞ in sqrt(x^4).
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from math import factorial
from typing import NamedTuple

from fpcheck.reference.activations.enclosures import Split, Splits, ball, ball_sign, plateau
from fpcheck.reference.activations.expressions import (
    Algebra,
    Evaluator,
    Expression,
    Imprecise,
    Undefined,
    X,
    differentiate,
    node,
)

Rational = Fraction | int


class Scale(NamedTuple):
    """The size t^power / |log t|^logs. As tuples, the larger size comes first.

    An irrational power is known only to lie between `power` and `power + spread`.
    """

    power: Rational
    logs: Rational = 0
    spread: Rational = 0

    def times(self, other: "Scale") -> "Scale":
        return Scale(
            power=self.power + other.power,
            logs=self.logs + other.logs,
            spread=self.spread + other.spread,
        )

    def raised(self, exponent: Rational) -> "Scale":
        ends = self.power * exponent, (self.power + self.spread) * exponent
        return Scale(power=min(ends), logs=self.logs * exponent, spread=max(ends) - min(ends))

    def upper_bound(self) -> "Scale":
        return Scale(power=self.power, logs=self.logs)

    def may_cross(self, later: "Scale") -> bool:
        """Whether a spread leaves it open that this size is not the larger."""
        return bool(self.spread or later.spread) and self.power + self.spread >= later.power


CONSTANT = Scale(power=0)
LINEAR = Scale(power=1)
LOGARITHM = Scale(power=0, logs=-1)
_FLAT = Scale(power=10**9)  # a bound on whatever falls faster than every power

Term = tuple[Scale, Split]


class InfiniteSlope(Undefined):
    """The function has values on this side, but no finite slope."""


def _largest(*scales: Scale | None) -> Scale | None:
    return min((scale.upper_bound() for scale in scales if scale is not None), default=None)


def _merge_equal_scales(
    terms: Iterable[Term], error: Scale | None
) -> tuple[list[Term], Scale | None]:
    """The terms, largest first. Two whose order is open widen the error to their size."""
    merged: list[Term] = []
    for scale, coefficient in sorted(terms, key=lambda term: term[0]):
        previous = merged[-1][0] if merged else None
        if previous is not None and previous.may_cross(scale):
            error = _largest(error, previous)
        if previous == scale:
            coefficient += merged.pop()[1]
        merged.append((scale, coefficient))
    return merged, error


class Series:
    """The sum of `terms`, largest first, plus O(error). It is exact if `error` is None.

    At most `length` terms are kept.
    """

    def __init__(self, terms: Iterable[Term], error: Scale | None, length: int) -> None:
        merged, error = _merge_equal_scales(terms, error)
        self.terms: list[Term] = []
        for scale, coefficient in merged:
            if coefficient.whole().is_zero():
                continue
            is_lost_in_error = error is not None and (scale >= error or scale.may_cross(error))
            if is_lost_in_error or len(self.terms) == length:
                error = _largest(error, scale)
                break
            self.terms.append((scale, coefficient))
        self.error, self.length = error, length

    @property
    def size(self) -> Scale | None:
        """A bound on the whole sum, or None if it is exactly 0."""
        return self.terms[0][0] if self.terms else self.error

    def __neg__(self) -> "Series":
        return Series([(scale, -number) for scale, number in self.terms], self.error, self.length)

    def __add__(self, other: "Series") -> "Series":
        return Series(self.terms + other.terms, _largest(self.error, other.error), self.length)

    def __mul__(self, other: "Series") -> "Series":
        errors = [
            error.times(size)
            for error, size in ((self.error, other.size), (other.error, self.size))
            if error is not None and size is not None
        ]
        products = [
            (scale.times(other_scale), coefficient * other_coefficient)
            for scale, coefficient in self.terms
            for other_scale, other_coefficient in other.terms
        ]
        return Series(products, _largest(*errors), self.length)

    def coefficient(self, wanted: Scale) -> Split:
        return next((number for scale, number in self.terms if scale == wanted), Split(0))

    def without(self, *unwanted: Scale) -> "Series":
        kept = [term for term in self.terms if term[0] not in unwanted]
        return Series(kept, self.error, self.length)

    def is_below(self, scale: Scale) -> bool:
        """Whether the sum is shown to be o(scale)."""
        return self.size is None or self.size.upper_bound() > scale

    def is_above(self, scale: Scale) -> bool:
        """Whether the sum is shown to outgrow every multiple of the scale."""
        if not self.terms:
            return False
        lead, coefficient = self.terms[0]
        return lead < scale and not lead.may_cross(scale) and not coefficient.whole().contains(0)

    def slope(self) -> Split:
        """The derivative in t. A jump at the point itself does not count."""
        rest = self.without(CONSTANT, LINEAR)
        if rest.is_below(LINEAR):
            return self.coefficient(LINEAR)
        if rest.is_above(LINEAR):
            raise InfiniteSlope
        raise Imprecise


@cache
def _derivative(function: str, order: int) -> Expression:
    return differentiate(_derivative(function, order - 1)) if order else node(function, X)


class SeriesAlgebra(Algebra[Series]):
    """Raises `Imprecise` where `length` terms do not settle the matter."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length, self.numbers = length, Splits()

    def beside(self, x: Fraction, side: int) -> Evaluator[Series]:
        """An evaluator at x + side·t."""
        return self.at(self.rational(x) + self._term(LINEAR, Split(side)))

    def _term(self, scale: Scale, coefficient: Split) -> Series:
        return Series([(scale, coefficient)], None, self.length)

    def _bounded(self, error: Scale | None) -> Series:
        """A series of which only a bound is known."""
        return Series([], _largest(error), self.length)

    def rational(self, number: Rational) -> Series:
        return self._term(CONSTANT, self.numbers.rational(Fraction(number)))

    def pi(self) -> Series:
        return self._term(CONSTANT, self.numbers.pi())

    def sign(self, number: Series) -> int:
        if number.terms:
            return ball_sign(number.terms[0][1].whole())
        if number.error is None:
            return 0
        raise Imprecise

    def corner(self, value: Evaluator[Series], part: Expression) -> Series:
        selector, below, _ = part.arguments
        difference = value(selector)
        try:
            self.sign(difference)
        except Imprecise:  # the two sides differ by twice the selector at most
            return value(below) + self._term(CONSTANT, Split(0, ball(0, 2))) * difference
        return super().corner(value, part)

    def _taylor(self, coefficients: Sequence[Split], small: Series) -> Series:
        """A Taylor polynomial at a series that tends to 0, with its remainder."""
        total, power = self.rational(0), self.rational(1)
        for coefficient in coefficients:
            total += self._term(CONSTANT, coefficient) * power
            power *= small
        return total + self._bounded(power.size)

    def _factored(self, series: Series) -> tuple[Scale, Split, Series]:
        """A series of known sign as coefficient·scale·(1 + small)."""
        (scale, coefficient), *rest = series.terms
        inverse = self._term(scale.raised(-1), self.numbers.apply("reciprocal", coefficient))
        small = Series(rest, series.error, self.length) * inverse
        if not small.is_below(CONSTANT):
            raise Imprecise
        return scale, coefficient, small

    def _rational_power(self, base: Series, exponent: Fraction) -> Series:
        sign = self.sign(base)
        if sign == 0 and exponent > 0:
            return base
        if sign == 0:
            raise Undefined
        scale, coefficient, small = self._factored(base)
        lead = self.numbers.power(coefficient, self.numbers.rational(exponent))
        binomials = [Fraction(1)]
        for k in range(1, self.length):
            binomials.append(binomials[-1] * (exponent - k + 1) / k)
        series = self._taylor([self.numbers.rational(number) for number in binomials], small)
        return self._term(scale.raised(exponent), lead) * series

    def power(self, base: Series, exponent: Series) -> Series:
        head = exponent.coefficient(CONSTANT)
        if exponent.without(CONSTANT).size is None and head.is_rational():
            return self._rational_power(base, head.fraction())
        return super().power(base, exponent)

    def _log(self, argument: Series) -> Series:
        if self.sign(argument) <= 0:
            raise Undefined
        scale, coefficient, small = self._factored(argument)
        if scale.logs or scale.spread:
            raise Imprecise
        head = self._term(CONSTANT, self.numbers.apply("log", coefficient))
        growth = self._term(LOGARITHM, self.numbers.rational(Fraction(-scale.power)))
        return growth + head + self._analytic("log1p", small)

    def _analytic(self, function: str, argument: Series) -> Series:
        """The function's Taylor series about the finite limit of its argument."""
        at_limit = self.numbers.at(argument.coefficient(CONSTANT))
        coefficients = [
            at_limit(_derivative(function, k)) * self.numbers.rational(Fraction(1, factorial(k)))
            for k in range(self.length)
        ]
        return self._taylor(coefficients, argument.without(CONSTANT))

    def apply(self, function: str, argument: Series) -> Series:
        if function == "reciprocal":
            return self._rational_power(argument, Fraction(-1))
        if function == "sqrt":
            return self._rational_power(argument, Fraction(1, 2))
        if function == "log":
            return self._log(argument)
        if function == "log1p":
            return self._log(argument + self.rational(1))
        if argument.without(CONSTANT).is_below(CONSTANT):
            return self._analytic(function, argument)
        if function in ("sin", "cos"):
            return self._bounded(CONSTANT)
        if argument.is_above(CONSTANT):
            return self._apply_to_divergent(function, argument)
        raise Imprecise

    def _exp_of_divergent(self, argument: Series) -> Series:
        if argument.is_above(Scale(power=Fraction(-1, 10**9))) and self.sign(argument) < 0:
            return self._bounded(_FLAT)
        rest = argument.without(LOGARITHM)
        if not rest.without(CONSTANT).is_below(CONSTANT):
            raise Imprecise
        low, high = (-argument.coefficient(LOGARITHM)).bounds()  # exp(c·|log t|) is t^-c
        return self._term(Scale(power=low, spread=high - low), Split(1)) * self._analytic(
            "exp", rest
        )

    def _apply_to_divergent(self, function: str, argument: Series) -> Series:
        sign = self.sign(argument)
        if function == "exp":
            return self._exp_of_divergent(argument)
        if function == "expm1":
            return self._exp_of_divergent(argument) + self.rational(-1)
        if function == "atan":
            quarter_turn = self.pi() * self.rational(Fraction(sign, 2))
            return quarter_turn + -self.apply("atan", self.apply("reciprocal", argument))
        # The others approach their asymptotes at least as fast as exp(-|argument|).
        gap = self._bounded(self._exp_of_divergent(argument * self.rational(-sign)).size)
        if function == "softplus":
            return argument + gap if sign > 0 else gap
        return self.rational(plateau(function, sign)) + gap
