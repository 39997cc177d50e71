"""Enclosures of a formula over a wide range of x, with each end held by Arb.

Unlike a ball, a span keeps both ends accurate however far apart they are. Unlike the float64
intervals, it neither overflows nor underflows, so it shows where a tail is flat in float64 too.
"""

from fractions import Fraction

from fpcheck.reference.activations.enclosures import Ball, Balls, ball
from fpcheck.reference.activations.expressions import Algebra, Imprecise

_NEVER_NEGATIVE = ("exp", "sigmoid", "softplus", "erfc")


class Span:
    """The least range that holds some balls. Its ends are balls of radius 0."""

    __slots__ = ("high", "low")

    def __init__(self, *balls: Ball) -> None:
        self.low = min([part.lower() for part in balls])
        self.high = max([part.upper() for part in balls])

    def __neg__(self) -> "Span":
        return Span(-self.high, -self.low)

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def __mul__(self, other: "Span") -> "Span":
        return Span(*[a * b for a in (self.low, self.high) for b in (other.low, other.high)])


class Spans(Algebra[Span]):
    """It raises `Imprecise` on a range that may hold a kink, a pole or an edge of the domain."""

    def __init__(self) -> None:
        super().__init__()
        self._balls = Balls()

    def rational(self, number: Fraction) -> Span:
        return Span(self._balls.rational(number))

    def pi(self) -> Span:
        return Span(self._balls.pi())

    def sign(self, number: Span) -> int:
        if number.low > 0:
            return 1
        if number.high < 0:
            return -1
        if number.low.is_zero() and number.high.is_zero():
            return 0
        raise Imprecise

    def apply(self, function: str, argument: Span) -> Span:
        if function in ("sin", "cos"):
            return Span(self._balls.apply(function, argument.low.union(argument.high)))
        if function == "reciprocal" and self.sign(argument) == 0:
            raise Imprecise
        # Each of the others is monotone, and defined between two points where it is defined.
        result = Span(*[self._balls.apply(function, end) for end in (argument.low, argument.high)])
        if function in _NEVER_NEGATIVE and result.low < 0:
            return Span(ball(0), result.high)
        return result
