"""Limits at ±∞, from the leading term of each subexpression as t = |x| grows."""

import math
from fractions import Fraction
from typing import NamedTuple

from fpcheck.reference.activations.enclosures import (
    PLATEAUS,
    Split,
    Splits,
    Target,
    plateau,
    round_split,
)
from fpcheck.reference.activations.expressions import Algebra, Expression, Imprecise


class Order(NamedTuple):
    """The size exp(rate·t)·t^power. Tuples compare as the sizes do."""

    rate: Fraction | float
    power: Fraction | float

    def times(self, other: "Order", exponent: Fraction | int = 1) -> "Order":
        """This size times `other` to the power `exponent`."""
        return Order(
            rate=self.rate + exponent * other.rate, power=self.power + exponent * other.power
        )


NOTHING = Order(rate=-math.inf, power=0)
CONSTANT = Order(rate=0, power=0)
LINEAR = Order(rate=0, power=1)
_NEGLIGIBLE = Order(rate=0, power=-(10**9))  # a bound on whatever falls faster than every power
_VANISHING = Order(rate=-(10**9), power=0)  # and faster than every exp(-rate·t)


class Growth:
    """lead·order + O(error). Without a lead, only the bound is known."""

    def __init__(self, lead: Split | None, order: Order, error: Order = NOTHING) -> None:
        if lead is not None and lead.whole().is_zero():
            lead = None
        elif lead is None or order <= error or lead.whole().contains(0):
            lead, error = None, max(order, error)
        self.lead, self.error = lead, error
        self.order = error if lead is None else order

    def __neg__(self) -> "Growth":
        lead = None if self.lead is None else -self.lead
        return Growth(lead, self.order, self.error)

    def __add__(self, other: "Growth") -> "Growth":
        small, large = sorted((self, other), key=lambda term: term.order)
        if small.lead and large.lead and small.order == large.order:
            return Growth(small.lead + large.lead, large.order, max(small.error, large.error))
        return Growth(large.lead, large.order, max(large.error, small.order))

    def __mul__(self, other: "Growth") -> "Growth":
        error = max(self.order.times(other.error), other.order.times(self.error))
        lead = self.lead * other.lead if self.lead and other.lead else None
        return Growth(lead, self.order.times(other.order), error)


class Growths(Algebra[Growth]):
    """Raises `Imprecise` where leading terms do not settle the matter."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers = Splits()

    def rational(self, number: Fraction) -> Growth:
        return Growth(self.numbers.rational(number), CONSTANT)

    def pi(self) -> Growth:
        return Growth(self.numbers.pi(), CONSTANT)

    def sign(self, number: Growth) -> int:
        if number.lead:
            return self.numbers.sign(number.lead)
        if number.error.rate == -math.inf:
            return 0
        raise Imprecise

    def _rational_power(self, base: Growth, exponent: Fraction) -> Growth:
        if base.lead is None:
            raise Imprecise
        order = CONSTANT.times(base.order, exponent)
        lead = self.numbers.power(base.lead, self.numbers.rational(exponent))
        return Growth(lead, order, order.times(base.error).times(base.order, -1))

    def power(self, base: Growth, exponent: Growth) -> Growth:
        is_constant = exponent.order == CONSTANT and exponent.error.rate == -math.inf
        if is_constant and exponent.lead and exponent.lead.is_rational():
            return self._rational_power(base, exponent.lead.fraction())
        return super().power(base, exponent)

    def apply(self, function: str, argument: Growth) -> Growth:
        lead, order, error = argument.lead, argument.order, argument.error
        if function == "reciprocal":
            return self._rational_power(argument, Fraction(-1))
        if function == "sqrt":
            if self.sign(argument) == 0:
                return argument
            return self._rational_power(argument, Fraction(1, 2))
        if function == "log" and lead and order.rate and self.sign(argument) > 0:
            rate = self.numbers.rational(Fraction(order.rate))
            return Growth(rate, LINEAR, Order(rate=0, power=Fraction(1, 2)))
        if order < CONSTANT:
            return Growth(self.numbers.apply(function, Split(0)), CONSTANT, order)
        if lead and order == CONSTANT:
            return Growth(self.numbers.apply(function, lead), CONSTANT, error)
        if function in ("sin", "cos"):
            return Growth(None, CONSTANT)
        if lead is None or function == "log":
            raise Imprecise
        return self._apply_to_divergent(function, argument, lead)

    def _apply_to_divergent(self, function: str, argument: Growth, lead: Split) -> Growth:
        """The function of an argument that grows without bound."""
        sign = self.sign(argument)
        if function == "log1p":
            return self.apply("log", argument + self.rational(Fraction(1)))
        if function == "expm1":
            return self.apply("exp", argument) + self.rational(Fraction(-1))
        if function == "atan":
            quarter_turn = self.pi() * self.rational(Fraction(sign, 2))
            return quarter_turn + Growth(None, CONSTANT.times(argument.order, -1))
        small = _VANISHING if argument.order > LINEAR else _NEGLIGIBLE
        if function in PLATEAUS:
            return Growth(Split(plateau(function, sign)), CONSTANT, small)
        if function == "softplus" and sign > 0:
            return argument + Growth(None, small)
        exactly_linear = argument.order == LINEAR and argument.error < CONSTANT
        if function == "exp" and exactly_linear and lead.is_rational():
            order = Order(rate=lead.fraction(), power=0)
            return Growth(Split(1), order, order.times(argument.error))
        if sign > 0:
            raise Imprecise
        return Growth(None, small)


def rounded_limit(expression: Expression, direction: int, fmt: Target) -> float:
    """The limit as x → direction·∞, rounded once. Raises `Imprecise` if none is established."""
    growths = Growths()
    result = growths.at(Growth(Split(direction), LINEAR))(expression)
    if result.order < CONSTANT:
        return 0.0
    if result.lead is None:
        raise Imprecise
    if result.order == CONSTANT:
        return round_split(fmt, result.lead)
    return float(fmt.round(growths.sign(result) * math.inf))
