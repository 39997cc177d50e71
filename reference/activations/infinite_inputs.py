"""A function of x and y where an input is ±∞.

Each part that depends on one input takes its limit. The parts are then joined as IEEE 754 joins
numbers, so 0·∞ and ∞ - ∞ have no value.
"""

import math
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

from fpcheck.reference.activations.enclosures import Split, Splits, Target, ball_sign, round_split
from fpcheck.reference.activations.expressions import (
    Algebra,
    Evaluator,
    Expression,
    Imprecise,
    Undefined,
    X,
    Y,
    node,
    parts,
)
from fpcheck.reference.activations.limits import CONSTANT, LINEAR, Growth, Growths


class _Extended:
    """A real number, or the infinity that has the sign of that number."""

    def __init__(self, number: Split, *, is_infinite: bool = False) -> None:
        self.number, self.is_infinite = number, is_infinite

    @property
    def sign(self) -> int:
        return ball_sign(self.number.whole())

    def __neg__(self) -> "_Extended":
        return _Extended(-self.number, is_infinite=self.is_infinite)

    def __add__(self, other: "_Extended") -> "_Extended":
        if self.is_infinite and other.is_infinite and self.sign != other.sign:
            raise Undefined
        if self.is_infinite:
            return self
        return other if other.is_infinite else _Extended(self.number + other.number)

    def __mul__(self, other: "_Extended") -> "_Extended":
        if not (self.is_infinite or other.is_infinite):
            return _Extended(self.number * other.number)
        if self.sign == 0 or other.sign == 0:
            raise Undefined
        return _infinity(self.sign * other.sign)


def _infinity(sign: int) -> _Extended:
    return _Extended(Split(sign), is_infinite=True)


@lru_cache(maxsize=1024)
def _limit(expression: Expression, direction: int) -> _Extended:
    """The limit of an expression in one input, from its leading terms."""
    growths = Growths()
    growing = Growth(Split(direction), LINEAR)
    result = growths.at(growing, growing)(expression)
    if result.order < CONSTANT:
        return _Extended(Split(0))
    if result.lead is None:
        raise Imprecise
    if result.order == CONSTANT:
        return _Extended(result.lead)
    return _infinity(growths.sign(result))


class _ExtendedReals(Algebra[_Extended]):
    def __init__(self) -> None:
        super().__init__()
        self.numbers = Splits()

    def rational(self, number: Fraction) -> _Extended:
        return _Extended(self.numbers.rational(number))

    def pi(self) -> _Extended:
        return _Extended(self.numbers.pi())

    def sign(self, number: _Extended) -> int:
        return number.sign

    def apply(self, function: str, argument: _Extended) -> _Extended:
        if not argument.is_infinite:
            return _Extended(self.numbers.apply(function, argument.number))
        if function in ("log", "log1p") and argument.sign > 0:
            return argument
        return _limit(node(function, X), argument.sign)

    def power(self, base: _Extended, exponent: _Extended) -> _Extended:
        if base.is_infinite or exponent.is_infinite:
            return super().power(base, exponent)
        return _Extended(self.numbers.power(base.number, exponent.number))

    def corner(self, value: Evaluator[_Extended], part: Expression) -> _Extended:
        _, below, above = part.arguments
        first, second = value(below), value(above)
        if first.is_infinite and second.is_infinite and first.sign == second.sign:
            return first  # the selector may be ∞ - ∞
        return super().corner(value, part)


@lru_cache(maxsize=256)
def _limits_of_parts(
    expression: Expression, variable: Expression, direction: int
) -> dict[Expression, _Extended]:
    """The limits that leading terms show for the parts that depend on that input alone."""
    limits = {}
    for part in parts(expression):
        if (part.has_x, part.has_y) == (variable.has_x, variable.has_y):
            with suppress(Imprecise, Undefined):
                limits[part] = _limit(part, direction)
    return limits


def rounded_at_infinity(expression: Expression, x: float, y: float, fmt: Target) -> float:
    """Raises `Undefined` or `Imprecise` if the parts give no value."""
    reals = _ExtendedReals()
    known: dict[Expression, _Extended] = {}
    for variable, point in ((X, x), (Y, y)):
        if math.isinf(point):
            known |= _limits_of_parts(expression, variable, 1 if point > 0 else -1)
        else:
            known[variable] = reals.rational(Fraction(point))
    result = reals.given(known)(expression)
    if result.is_infinite:
        return float(fmt.round(result.sign * math.inf))
    return round_split(fmt, result.number)
