"""Enclosures of many points at once, as float64 intervals. They settle nearly all of a table.

Far out in a tail, exp(-T) is kept as a symbol. Terms that share it can then be compared, which
gives the sign of sigmoid(x) + x·sigmoid′(x) at -10^38 although both terms underflow.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any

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

_ROUNDING = 2.0**-51
_SPECK = 2.0**-1000  # covers any underflow
_VAST = 2.0**1000  # an inner end stops here, short of overflow
_FAR = 128.0
_BLOCK = 2**14  # points; the arrays of one block stay in the processor's cache
_THROUGH_ZERO = ("expm1", "log1p", "tanh", "sin", "atan")  # t·(1 + O(t))

Scale = dict["Decay", float]


class _Mixed(Exception):
    """The points fall into two cases. Each is evaluated again on its own."""

    def __init__(self, mask: Any) -> None:
        self.mask = mask


def _all(mask: Any) -> bool:
    """The one truth value of `mask`."""
    if mask.any() and not mask.all():
        raise _Mixed(mask)
    return bool(mask.all())


def _outward(low: Floats, high: Floats, share: float, slack: Any = 0.0) -> tuple[Floats, Floats]:
    return low - (np.abs(low) * share + slack), high + (np.abs(high) * share + slack)


class Decay:
    """The symbol exp(-depth), for a depth above `_FAR`."""

    def __init__(self, depth: "Interval") -> None:
        self.depth = depth

    def power(self, exponent: float) -> tuple[Floats, Floats]:
        """Bounds on a power of it, which may be 0 or ∞."""
        low, high = self.depth.bounds
        a, b = (np.clip(-exponent * it, -_VAST, _VAST) for it in (low, high))
        low, high = _outward(np.minimum(a, b), np.maximum(a, b), _ROUNDING)
        reach = elementary.EXP_REACH
        least, most = (elementary.exp(np.clip(it, -reach, reach)) for it in (low, high))
        least, most = _outward(least, most, elementary.ERROR)
        return np.where(low < -reach, 0.0, least), np.where(high > reach, np.inf, most)


class Interval:
    """[low, high] times a product of powers of decays. If either end is NaN, both are.

    `name` is the expression that it encloses, by which equal decays find each other.
    """

    def __init__(self, name: Expression, low: Any, high: Any, scale: Scale | None = None) -> None:
        low, high = np.atleast_1d(low, high)
        self.name, self.low, self.high = name, np.minimum(low, high), np.maximum(low, high)
        self.scale = {decay: power for decay, power in (scale or {}).items() if power}

    @cached_property
    def is_zero(self) -> Any:
        return (self.low == 0) & (self.high == 0)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        return self._over({})

    def _over(self, scale: Scale) -> tuple[Floats, Floats]:
        """The ends, for another scale."""
        low, high = self.low, self.high
        for decay in self.scale | scale:
            if power := self.scale.get(decay, 0) - scale.get(decay, 0):
                least, most = decay.power(power)
                ends = (
                    np.minimum(low * np.where(low > 0, least, most), _VAST),
                    np.maximum(high * np.where(high < 0, least, most), -_VAST),
                )
                below, above = _outward(*ends, _ROUNDING, _SPECK)
                low = np.where(low >= 0, np.maximum(below, 0.0), below)
                high = np.where(high <= 0, np.minimum(above, 0.0), above)
        return low, high

    def __neg__(self) -> "Interval":
        return Interval(-self.name, -self.high, -self.low, self.scale)

    def __add__(self, other: "Interval") -> "Interval":
        if self.name.varies and self.name is -other.name:
            return Interval(ZERO, 0 * self.low, 0 * self.high)
        for nothing, rest in ((self, other), (other, self)):
            if nothing.is_zero.all():
                return Interval(self.name + other.name, rest.low, rest.high, rest.scale)
        decays = self.scale | other.scale
        scale = {it: min(self.scale.get(it, 0), other.scale.get(it, 0)) for it in decays}
        (a, b), (c, d) = self._over(scale), other._over(scale)
        return Interval(self.name + other.name, *_outward(a + c, b + d, _ROUNDING), scale)

    def __mul__(self, other: "Interval") -> "Interval":
        a, b = self.low * other.low, self.low * other.high
        c, d = self.high * other.low, self.high * other.high
        low = np.minimum(np.minimum(a, b), np.minimum(c, d))
        high = np.maximum(np.maximum(a, b), np.maximum(c, d))
        slack = _SPECK * ~(self.is_zero | other.is_zero)
        decays = self.scale | other.scale
        scale = {it: self.scale.get(it, 0) + other.scale.get(it, 0) for it in decays}
        name = ZERO if ZERO in (self.name, other.name) else self.name * other.name
        return Interval(name, *_outward(low, high, _ROUNDING, slack), scale)

    def vanishes(self) -> bool:
        """Whether it is 0 all around these x, as max(x, 0) is below 0, and not just at them."""
        return self.name is ZERO and _all(self.is_zero)

    def nearly(self, name: Expression) -> "Interval":
        """A number within a relative 2^-52 of this one."""
        return Interval(name, *_outward(self.low, self.high, _ROUNDING), self.scale)

    def rounded(self, fmt: Format) -> Floats:
        """What all of the interval rounds to; NaN where its ends disagree."""
        low, high = self.bounds
        low, high = fmt.round(low + 0.0), fmt.round(np.where(self.high < 0, -abs(high), high + 0.0))
        return np.where(same_bits(low, high), low, np.nan)


class _Intervals(Algebra[Interval]):
    def __init__(self) -> None:
        super().__init__()
        self._decays: dict[Expression, Decay] = {}

    def rational(self, number: Fraction) -> Interval:
        if number and not 2.0**-900 < abs(number) < 2.0**900:
            raise Imprecise
        near = np.array([float(number)])
        return Interval(constant(number), *_outward(near, near, _ROUNDING * (number != near[0])))

    def pi(self) -> Interval:
        return Interval(PI, math.pi, math.nextafter(math.pi, 4))

    def sign(self, number: Interval) -> int:
        if _all(number.low > 0):
            return 1
        if _all(number.high < 0):
            return -1
        if number.vanishes():
            return 0
        raise Imprecise

    def apply(self, function: str, argument: Interval) -> Interval:
        if function in (*_THROUGH_ZERO, "sqrt", "erf") and argument.vanishes():
            return argument
        name = node(function, argument.name)
        if function in ("reciprocal", "sqrt", "log"):
            return self._apply_partial(function, name, argument)
        if (result := self._apply_in_tail(function, name, argument)) is not None:
            return result
        low, high = argument.bounds
        evaluate: Callable[[Floats], Floats] = getattr(elementary, function)
        if function in ("sin", "cos"):
            error = elementary.WAVE_ERROR * np.minimum(abs(low) + (function == "cos"), 1) + _SPECK
            centre = evaluate(low)
            return Interval(name, *_outward(centre, centre, _ROUNDING, (high - low + error) * 1.01))
        ends = evaluate(low), evaluate(high)
        ends = ends[::-1] if function == "erfc" else ends  # the others rise
        return Interval(name, *_outward(*ends, elementary.ERROR, _SPECK))

    def _apply_partial(self, function: str, name: Expression, a: Interval) -> Interval:
        sign = self.sign(a)
        if sign == 0 or (sign < 0 and function != "reciprocal"):
            raise Imprecise
        if function == "log":
            ends = elementary.log(a.low), elementary.log(a.high)
            total = Interval(name, *_outward(*ends, elementary.ERROR))
            for decay, power in a.scale.items():
                total += self.rational(Fraction(-power)) * decay.depth
            return Interval(name, total.low, total.high, total.scale)
        exponent = 0.5 if function == "sqrt" else -1
        ends = (np.sqrt(a.low), np.sqrt(a.high)) if function == "sqrt" else (1 / a.high, 1 / a.low)
        scale = {decay: power * exponent for decay, power in a.scale.items()}
        return Interval(name, *_outward(*ends, _ROUNDING, _SPECK), scale)

    def _apply_in_tail(self, function: str, name: Expression, a: Interval) -> Interval | None:
        """The result, if the argument is far out or is itself a decay."""
        (low, high), one = a.bounds, self.rational(Fraction(1))
        if function in _THROUGH_ZERO and a.scale and _all(np.maximum(-low, high) < 2.0**-60):
            return a.nearly(name)
        if function == "erf" and a.scale and _all(np.maximum(-low, high) < 2.0**-60):
            return (a * Interval(name, 1.128379167095, 1.128379167096)).nearly(name)  # 2/√π
        if function in ("exp", "sigmoid", "softplus") and _all(high < -_FAR):
            decay = self._decays.setdefault((-a).name, Decay(-a))
            return Interval(name, 1, 1, {decay: 1}).nearly(name)
        if function in ("exp", "expm1") and _all(low > _FAR):
            return Interval(name, 1, 1, {self._decays.setdefault(a.name, Decay(a)): -1}).nearly(
                name
            )
        if function == "softplus" and _all(low > _FAR):
            return a.nearly(name)
        if function == "log1p" and a.scale and _all(low > 1):
            return self.apply("log", a + one)
        if function == "erfc" and _all(low > elementary.ERFC_REACH):
            # erfc(t)·t·√π·exp(t²) lies between 1 - 1/2t² and 1.
            share = Interval(name, 0.562, 0.565) * self.apply("reciprocal", a)
            result = self.apply("exp", -(a * a)) * share
            return Interval(name, result.low, result.high, result.scale)
        return None


def enclose(
    expressions: Sequence[Expression], low: Floats, high: Floats
) -> Iterator[tuple[int, Integers, Interval]]:
    """Enclosures over the ranges [low, high] of x: (which expression, which ranges, interval).

    Ranges that touch a kink or the edge of the domain are left out.
    """
    groups = [np.arange(len(low))[start : start + _BLOCK] for start in range(0, len(low), _BLOCK)]
    while groups:
        group, found = groups.pop(), []
        evaluate = _Intervals().at(Interval(X, low[group], high[group]))
        try:
            with suppress(Imprecise), np.errstate(all="ignore"):
                for expression in expressions:
                    found.append(evaluate(expression))
        except _Mixed as mixed:
            groups += group[mixed.mask], group[~mixed.mask]
        else:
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
