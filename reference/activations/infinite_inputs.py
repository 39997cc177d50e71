"""A function of x and y where an input is ±∞.

Each part that depends on one input takes its limit. The parts are then joined as IEEE 754 joins
numbers, so 0·∞ and ∞ - ∞ have no value.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from fpcheck.reference.activations.enclosures import (
    Split,
    Splits,
    Target,
    round_split,
    working_precision,
)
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


class _Limit(NamedTuple):
    """A real number, or else the sign of an infinity."""

    number: Split
    infinity: int = 0


class Extended:
    """A number of `algebra`, unless `infinity` is -1 or 1."""

    def __init__(self, algebra: Algebra[Any], number: Any, infinity: int = 0) -> None:
        self.algebra, self.number, self.infinity = algebra, number, infinity

    @property
    def sign(self) -> int:
        return self.infinity or self.algebra.sign(self.number)

    def __neg__(self) -> "Extended":
        return Extended(self.algebra, -self.number, -self.infinity)

    def __add__(self, other: "Extended") -> "Extended":
        if self.infinity * other.infinity < 0:
            raise Undefined
        return Extended(self.algebra, self.number + other.number, self.infinity or other.infinity)

    def __mul__(self, other: "Extended") -> "Extended":
        product = self.number * other.number
        if not (self.infinity or other.infinity):
            return Extended(self.algebra, product)
        if self.sign == 0 or other.sign == 0:
            raise Undefined
        return Extended(self.algebra, product, self.sign * other.sign)


@lru_cache(maxsize=1024)
def _limit(expression: Expression, direction: int) -> _Limit:
    """The limit of an expression in one input, from its leading terms."""
    growths = Growths()
    with working_precision(256):
        growing = Growth(Split(direction), LINEAR)
        result = growths.at(growing, growing)(expression)
        if result.order < CONSTANT:
            return _Limit(Split(0))
        if result.lead is None:
            raise Imprecise
        if result.order == CONSTANT:
            return _Limit(result.lead)
        return _Limit(Split(0), infinity=growths.sign(result))


@lru_cache(maxsize=256)
def _limits_of_parts(
    expression: Expression, variable: Expression, direction: int
) -> dict[Expression, _Limit]:
    """The limits that leading terms show for the parts that depend on that input alone."""
    limits = {}
    for part in parts(expression):
        if (part.has_x, part.has_y) == (variable.has_x, variable.has_y):
            with suppress(Imprecise, Undefined):
                limits[part] = _limit(part, direction)
    return limits


class ExtendedReals(Algebra[Extended]):
    """Another algebra with ±∞ added. `convert` makes one of its numbers from a `Split`."""

    def __init__(self, numbers: Algebra[Any], convert: Callable[[Split], Any]) -> None:
        super().__init__()
        self.numbers, self.convert = numbers, convert

    def evaluate(self, expression: Expression, x: Extended, y: Extended) -> Extended:
        """Raises `Undefined` or `Imprecise` if the parts give no value."""
        known = {X: x, Y: y}
        for variable, point in ((X, x), (Y, y)):
            if point.infinity:
                limits = _limits_of_parts(expression, variable, point.infinity)
                known |= {part: self._converted(limit) for part, limit in limits.items()}
        return self.given(known)(expression)

    def finite(self, number: Any) -> Extended:
        return Extended(self.numbers, number)

    def infinity(self, sign: int) -> Extended:
        return self._converted(_Limit(Split(0), infinity=sign))

    def _converted(self, limit: _Limit) -> Extended:
        return Extended(self.numbers, self.convert(limit.number), limit.infinity)

    def rational(self, number: Fraction) -> Extended:
        return self.finite(self.numbers.rational(number))

    def pi(self) -> Extended:
        return self.finite(self.numbers.pi())

    def sign(self, number: Extended) -> int:
        return number.sign

    def apply(self, function: str, argument: Extended) -> Extended:
        if not argument.infinity:
            return self.finite(self.numbers.apply(function, argument.number))
        if function in ("log", "log1p") and argument.infinity > 0:
            return argument
        return self._converted(_limit(node(function, X), argument.infinity))

    def power(self, base: Extended, exponent: Extended) -> Extended:
        if base.infinity or exponent.infinity:
            return super().power(base, exponent)
        return self.finite(self.numbers.power(base.number, exponent.number))

    def corner(self, value: Evaluator[Extended], part: Expression) -> Extended:
        _, below, above = part.arguments
        first, second = value(below), value(above)
        if first.infinity and first.infinity == second.infinity:
            return first  # the selector may be ∞ - ∞
        return super().corner(value, part)


def rounded_at_infinity(expression: Expression, x: float, y: float, fmt: Target) -> float:
    """At one point. Raises `Undefined` or `Imprecise` if the parts give no value."""
    reals = ExtendedReals(Splits(), lambda number: number)

    def extended(point: float) -> Extended:
        if math.isinf(point):
            return reals.infinity(1 if point > 0 else -1)
        return reals.rational(Fraction(point))

    result = reals.evaluate(expression, extended(x), extended(y))
    if result.infinity:
        return float(fmt.round(result.infinity * math.inf))
    return round_split(fmt, result.number)
