"""Enclosures of many points at once, as float64 intervals. They settle nearly all of a table.

Far out in a tail, exp(-T) is kept as a symbol. Terms that share it can then be compared, which
gives the sign of sigmoid(x) + x·sigmoid′(x) at -10^38 although both terms underflow.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fpcheck.reference.activations import elementary
from fpcheck.reference.activations.expressions import (
    PI,
    ZERO,
    Algebra,
    Expression,
    Imprecise,
    X,
    constant,
    node,
)
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers, same_bits

_ROUNDING = 2.0**-51  # a relative error that covers one rounding, and that of adding it
_UNDERFLOW = 2.0**-1000  # an absolute error that covers any underflow
_HUGE = 2.0**1000  # the end of an interval that is nearer to 0 stops here, short of overflow
_FAR = 128.0  # from this size on, exp(-t) is kept as a symbol
_TINY = 2.0**-60  # below this size, t·(1 + O(t)) is t to within a rounding
_BLOCK = 2**14  # points; the arrays of one block stay in the processor's cache
_THROUGH_ZERO = ("expm1", "log1p", "tanh", "sin", "atan")  # t·(1 + O(t))

Scale = dict["Decay", float]  # a product of decays, as the power of each
Result = TypeVar("Result")


class _MixedCases(Exception):
    """The points fall into two cases. Each is evaluated again on its own."""

    def __init__(self, mask: Any) -> None:
        self.mask = mask


def holds(mask: Any) -> bool:
    """Whether `mask` is true throughout, or else false throughout. A mixture is split up."""
    if mask.any() and not mask.all():
        raise _MixedCases(mask)
    return bool(mask.all())


def _outward(low: Floats, high: Floats, share: float, slack: Any = 0.0) -> tuple[Floats, Floats]:
    """Move both ends outward by a relative error `share` and an absolute error `slack`."""
    return low - (np.abs(low) * share + slack), high + (np.abs(high) * share + slack)


class Decay:
    """The symbol exp(-depth), for a depth above `_FAR`."""

    def __init__(self, depth: "Interval") -> None:
        self.depth = depth

    def power(self, exponent: float) -> tuple[Floats, Floats]:
        """Bounds on a power of it, which may be 0 or ∞."""
        a, b = (np.clip(-exponent * end, -_HUGE, _HUGE) for end in self.depth.bounds)
        low, high = _outward(np.minimum(a, b), np.maximum(a, b), _ROUNDING)
        reach = elementary.EXP_REACH
        least, most = (elementary.exp(np.clip(end, -reach, reach)) for end in (low, high))
        least, most = _outward(least, most, elementary.ERROR)
        return np.where(low < -reach, 0.0, least), np.where(high > reach, np.inf, most)


class Interval:
    """[low, high] times a product of powers of decays. If either end is NaN, both are.

    `expression` is what it encloses. By that, equal decays find each other.
    """

    def __init__(
        self, expression: Expression, low: Any, high: Any, scale: Scale | None = None
    ) -> None:
        low, high = np.atleast_1d(low, high)
        self.expression = expression
        self.low, self.high = np.minimum(low, high), np.maximum(low, high)
        self.scale = {decay: power for decay, power in (scale or {}).items() if power}

    @cached_property
    def is_zero(self) -> Any:
        return (self.low == 0) & (self.high == 0)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The ends as plain numbers, with the decays multiplied out."""
        return self._ends_in_scale({})

    def _ends_in_scale(self, scale: Scale) -> tuple[Floats, Floats]:
        """The ends that the same interval has as a multiple of another scale."""
        low, high = self.low, self.high
        for decay in self.scale | scale:
            if power := self.scale.get(decay, 0) - scale.get(decay, 0):
                least, most = decay.power(power)
                ends = (
                    np.minimum(low * np.where(low > 0, least, most), _HUGE),
                    np.maximum(high * np.where(high < 0, least, most), -_HUGE),
                )
                below, above = _outward(*ends, _ROUNDING, _UNDERFLOW)
                low = np.where(low >= 0, np.maximum(below, 0.0), below)
                high = np.where(high <= 0, np.minimum(above, 0.0), above)
        return low, high

    def __neg__(self) -> "Interval":
        return Interval(-self.expression, -self.high, -self.low, self.scale)

    def __add__(self, other: "Interval") -> "Interval":
        if self.expression.varies and self.expression is -other.expression:
            return Interval(ZERO, 0 * self.low, 0 * self.high)
        for addend, rest in ((self, other), (other, self)):
            if addend.is_zero.all():
                return Interval(self.expression + other.expression, rest.low, rest.high, rest.scale)
        decays = self.scale | other.scale
        scale = {
            decay: min(self.scale.get(decay, 0), other.scale.get(decay, 0)) for decay in decays
        }
        low, high = self._ends_in_scale(scale)
        other_low, other_high = other._ends_in_scale(scale)
        ends = _outward(low + other_low, high + other_high, _ROUNDING)
        return Interval(self.expression + other.expression, *ends, scale)

    def __mul__(self, other: "Interval") -> "Interval":
        a, b = self.low * other.low, self.low * other.high
        c, d = self.high * other.low, self.high * other.high
        low = np.minimum(np.minimum(a, b), np.minimum(c, d))
        high = np.maximum(np.maximum(a, b), np.maximum(c, d))
        slack = np.where(self.is_zero | other.is_zero, 0.0, _UNDERFLOW)
        decays = self.scale | other.scale
        scale = {decay: self.scale.get(decay, 0) + other.scale.get(decay, 0) for decay in decays}
        has_zero_factor = ZERO in (self.expression, other.expression)
        expression = ZERO if has_zero_factor else self.expression * other.expression
        return Interval(expression, *_outward(low, high, _ROUNDING, slack), scale)

    def vanishes(self) -> bool:
        """Whether it is 0 all around these x, as max(x, 0) is below 0, and not just at them."""
        return self.expression is ZERO and holds(self.is_zero)

    def enclosing(self, expression: Expression) -> "Interval":
        """The same interval, as the enclosure of another way to write the same number."""
        return Interval(expression, self.low, self.high, self.scale)

    def nearly(self, expression: Expression) -> "Interval":
        """A number within a relative 2^-52 of this one."""
        return Interval(expression, *_outward(self.low, self.high, _ROUNDING), self.scale)

    def rounded(self, fmt: Format) -> Floats:
        """What all of the interval rounds to; NaN where its ends disagree."""
        low, high = self.bounds
        # An end of 0 counts as +0, unless it is a negative number that has underflowed.
        low = fmt.round(low + 0.0)
        high = fmt.round(np.where(self.high < 0, -abs(high), high + 0.0))
        return np.where(same_bits(low, high), low, np.nan)


class Intervals(Algebra[Interval]):
    def __init__(self) -> None:
        super().__init__()
        self._decays: dict[Expression, Decay] = {}

    def rational(self, number: Fraction) -> Interval:
        if number and not 2.0**-900 < abs(number) < 2.0**900:
            raise Imprecise
        near = np.array([float(number)])
        error = 0.0 if number == near[0] else _ROUNDING
        return Interval(constant(number), *_outward(near, near, error))

    def pi(self) -> Interval:
        return Interval(PI, math.pi, math.nextafter(math.pi, 4))

    def sign(self, number: Interval) -> int:
        if holds(number.low > 0):
            return 1
        if holds(number.high < 0):
            return -1
        if number.vanishes():
            return 0
        raise Imprecise

    def apply(self, function: str, argument: Interval) -> Interval:
        if function in (*_THROUGH_ZERO, "sqrt", "erf") and argument.vanishes():
            return argument
        expression = node(function, argument.expression)
        if function in ("reciprocal", "sqrt", "log"):
            return self._apply_within_domain(function, expression, argument)
        in_tail = self._apply_in_tail(function, expression, argument)
        if in_tail is not None:
            return in_tail
        if function in ("sin", "cos"):
            return _apply_wave(function, expression, argument)
        return _apply_monotone(function, expression, argument)

    def _apply_within_domain(
        self, function: str, expression: Expression, argument: Interval
    ) -> Interval:
        """The reciprocal, square root or logarithm, each of which can take decays as they are."""
        sign = self.sign(argument)
        if sign == 0 or (sign < 0 and function != "reciprocal"):
            raise Imprecise
        low, high = argument.low, argument.high
        if function == "log":
            ends = _outward(elementary.log(low), elementary.log(high), elementary.ERROR)
            total = Interval(expression, *ends)
            for decay, power in argument.scale.items():
                total += self.rational(Fraction(-power)) * decay.depth
            return total.enclosing(expression)
        if function == "sqrt":
            exponent, ends = 0.5, (np.sqrt(low), np.sqrt(high))
        else:
            exponent, ends = -1, (1 / high, 1 / low)
        scale = {decay: power * exponent for decay, power in argument.scale.items()}
        return Interval(expression, *_outward(*ends, _ROUNDING, _UNDERFLOW), scale)

    def _apply_in_tail(
        self, function: str, expression: Expression, argument: Interval
    ) -> Interval | None:
        """The result, if the argument is far out or is itself a decay."""
        low, high = argument.bounds
        if function in _THROUGH_ZERO and _is_tiny_decay(argument):
            return argument.nearly(expression)
        if function == "erf" and _is_tiny_decay(argument):
            slope_at_zero = Interval(expression, 1.128379167095, 1.128379167096)  # 2/√π
            return (argument * slope_at_zero).nearly(expression)
        if function in ("exp", "sigmoid", "softplus") and holds(high < -_FAR):
            return self._nearly_decay(expression, depth=-argument, power=1)
        if function in ("exp", "expm1") and holds(low > _FAR):
            return self._nearly_decay(expression, depth=argument, power=-1)
        if function == "softplus" and holds(low > _FAR):
            return argument.nearly(expression)
        if function == "log1p" and argument.scale and holds(low > 1):
            return self.apply("log", argument + self.rational(Fraction(1)))
        if function == "erfc" and holds(low > elementary.ERFC_REACH):
            # erfc(t)·t·√π·exp(t²) lies between 1 - 1/2t² and 1.
            share = Interval(expression, 0.562, 0.565) * self.apply("reciprocal", argument)
            return (self.apply("exp", -(argument * argument)) * share).enclosing(expression)
        return None

    def _nearly_decay(self, expression: Expression, depth: Interval, power: int) -> Interval:
        """exp(-depth) to that power, to within a rounding. Equal depths share one symbol."""
        decay = self._decays.setdefault(depth.expression, Decay(depth))
        return Interval(expression, 1, 1, {decay: power}).nearly(expression)


def _is_tiny_decay(interval: Interval) -> bool:
    if not interval.scale:
        return False
    low, high = interval.bounds
    return holds(np.maximum(-low, high) < _TINY)


def _apply_wave(function: str, expression: Expression, argument: Interval) -> Interval:
    """sin or cos, from its value at one end: neither changes faster than its argument."""
    low, high = argument.bounds
    if function == "sin":
        centre, size = elementary.sin(low), np.minimum(abs(low), 1)
    else:
        centre, size = elementary.cos(low), np.ones_like(low)
    error = elementary.WAVE_ERROR * size + _UNDERFLOW
    return Interval(expression, *_outward(centre, centre, _ROUNDING, (high - low + error) * 1.01))


def _apply_monotone(function: str, expression: Expression, argument: Interval) -> Interval:
    evaluate: Callable[[Floats], Floats] = getattr(elementary, function)
    at_low, at_high = map(evaluate, argument.bounds)
    if function == "erfc":  # the only one that falls
        return Interval(expression, *_outward(at_high, at_low, elementary.ERROR, _UNDERFLOW))
    return Interval(expression, *_outward(at_low, at_high, elementary.ERROR, _UNDERFLOW))


def case_by_case(
    count: int, evaluate: Callable[[Integers], Result]
) -> Iterator[tuple[Integers, Result]]:
    """Groups of the places up to `count`, each with its result. `holds` splits a group.

    Groups for which `evaluate` raises `Imprecise` are left out.
    """
    groups = np.split(np.arange(count), range(_BLOCK, count, _BLOCK)) if count else []
    while groups:
        group = groups.pop()
        try:
            with np.errstate(all="ignore"):
                result = evaluate(group)
        except _MixedCases as mixed:
            groups += group[mixed.mask], group[~mixed.mask]
        except Imprecise:
            continue
        else:
            yield group, result


def enclose(
    expressions: Sequence[Expression], low: Floats, high: Floats
) -> Iterator[tuple[int, Integers, Interval]]:
    """Enclosures over the ranges [low, high] of x: (which expression, which ranges, interval).

    Ranges that touch a kink or the edge of the domain are left out.
    """

    def enclosures(group: Integers) -> list[Interval]:
        evaluate = Intervals().at(Interval(X, low[group], high[group]))
        found = []
        with suppress(Imprecise):
            for expression in expressions:
                found.append(evaluate(expression))
        return found

    for group, found in case_by_case(len(low), enclosures):
        yield from ((place, group, interval) for place, interval in enumerate(found))


def round_ranges(
    expressions: Sequence[Expression], low: Floats, high: Floats, fmt: Format
) -> Floats:
    """The one value that each expression rounds to over each range; NaN where not settled."""
    found = np.full((len(expressions), len(low)), np.nan)
    for place, group, interval in enclose(expressions, low, high):
        with np.errstate(all="ignore"):
            found[place, group] = interval.rounded(fmt)
    return found
