"""Rigorous enclosures of real numbers, and their rounding into a format.

A *ball* is the Arb library's enclosure: a midpoint and a radius, at any precision.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from threading import RLock
from typing import Any, NamedTuple

from flint import arb, ctx, fmpq
from numpy.typing import ArrayLike

from fpcheck.reference.activations.expressions import (
    Algebra,
    Evaluator,
    Expression,
    Imprecise,
    Undefined,
)
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats

Ball = Any  # an `arb`, whose published types leave out its mixed arithmetic

_MAX_RATIONAL_BITS = 2**16
_PRECISION_LOCK = RLock()


class Rounding(NamedTuple):
    """A format, and the mode in which numbers are rounded into it."""

    format: Format
    mode: RoundingMode

    def round(self, values: ArrayLike) -> Floats:
        return self.format.round(values, self.mode)

    def round_ratio(self, numerator: int, denominator: int) -> float:
        return self.format.round_ratio(numerator, denominator, self.mode)


Target = Format | Rounding  # a bare format rounds to nearest, ties to even


@contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """Set Arb's precision, which is one setting for the whole process."""
    with _PRECISION_LOCK:
        before, ctx.prec = ctx.prec, bits
        try:
            yield
        finally:
            ctx.prec = before


def ball(number: Any, radius: Any = None) -> Ball:
    return arb(number) if radius is None else arb(number, radius)


def float_bounds(number: Ball) -> tuple[float, float]:
    """Two float64 values that enclose the ball."""
    if number.is_zero():
        return 0.0, 0.0
    low, high = float(number.lower()), float(number.upper())
    return math.nextafter(low, -math.inf), math.nextafter(high, math.inf)


class Unsigned(Imprecise):
    """The enclosure rounds to zero, but reaches to both sides of it."""


def ball_sign(enclosure: Ball) -> int:
    if enclosure > 0:
        return 1
    if enclosure < 0:
        return -1
    if enclosure.is_zero():
        return 0
    raise Imprecise


def _ball_function(function: str, t: Ball) -> Ball:
    if function == "reciprocal":
        return 1 / t
    if function == "sigmoid":
        if t > 0:
            return 1 / (1 + (-t).exp())
        small = t.exp()
        return small / (1 + small)
    if function == "softplus":
        return t + (-t).exp().log1p() if t > 0 else t.exp().log1p()
    if function == "erfc" and t > 1024:  # Arb's own gives up the sign out here
        return (-t * t).exp() * (t * t).hypgeom_u(0.5, 0.5) / arb.pi().sqrt()
    return getattr(t, function)()


class Balls(Algebra[Ball]):
    """Plain balls: fast, and enough for all but ties, near-ties and cancellation."""

    def rational(self, number: Fraction) -> Ball:
        return ball(fmpq(number.numerator, number.denominator))

    def pi(self) -> Ball:
        return arb.pi()

    def apply(self, function: str, argument: Ball) -> Ball:
        result = _ball_function(function, argument)
        if not result.is_finite():
            raise Imprecise
        return result

    def sign(self, number: Ball) -> int:
        if number.is_zero():
            raise Imprecise  # a kink, perhaps
        return ball_sign(number)


class Split:
    """An exact rational plus a ball.

    The ball keeps its own relative accuracy, however small. So 1.5·x·sigmoid(x) at x = 10^30 is
    known to lie just under the tie 1.5·x, and 1 + erf(-10^30) to be positive, which no single ball
    of any feasible precision can show.
    """

    __slots__ = ("exact", "rest")

    def __init__(self, exact: Any, rest: Ball = 0) -> None:
        self.exact: Any = fmpq(exact)
        self.rest = ball(rest)
        if self.exact.height_bits() > _MAX_RATIONAL_BITS:
            self.exact, self.rest = fmpq(0), self.whole()

    def whole(self) -> Ball:
        return self.rest + self.exact

    def is_rational(self) -> bool:
        return bool(self.rest.is_zero())

    def fraction(self) -> Fraction:
        """The exact part."""
        return Fraction(int(self.exact.p), int(self.exact.q))

    def bounds(self) -> tuple[Fraction, Fraction]:
        """Rationals at most and at least the number, for one of moderate size."""
        if self.is_rational():
            return self.fraction(), self.fraction()
        unit = 2**64
        steps = (self.whole() * unit).floor().unique_fmpz()
        if steps is None:
            raise Imprecise
        return Fraction(int(steps), unit), Fraction(int(steps) + 1, unit)

    def is_nearly_rational(self) -> bool:
        return bool(2 * abs(self.rest) < abs(self.exact))

    def __add__(self, other: "Split") -> "Split":
        return Split(self.exact + other.exact, self.rest + other.rest)

    def __neg__(self) -> "Split":
        return Split(-self.exact, -self.rest)

    def __mul__(self, other: "Split") -> "Split":
        return Split(self.exact * other.exact, self.rest * other.whole() + other.rest * self.exact)


# The functions with a rational value at 0, and those with rational limits at (-∞, +∞).
_AT_ZERO = {
    **dict.fromkeys(("expm1", "log1p", "sqrt", "tanh", "erf", "sin", "atan"), fmpq(0)),
    **dict.fromkeys(("exp", "erfc", "cos"), fmpq(1)),
    "sigmoid": fmpq(1, 2),
}
PLATEAUS = {"sigmoid": (0, 1), "tanh": (-1, 1), "erf": (-1, 1), "erfc": (2, 0)}


def plateau(function: str, sign: int) -> int:
    """The limit of one of the `PLATEAUS` at sign·∞."""
    at_minus_infinity, at_plus_infinity = PLATEAUS[function]
    return at_plus_infinity if sign > 0 else at_minus_infinity


def _rational_power(base: Any, exponent: Any) -> Any:
    """A positive rational to a rational power, if that is a rational of bounded size, or None."""
    if base == 1:
        return base
    degree, bits = int(exponent.q), base.height_bits()
    if degree > bits or abs(exponent) * bits > _MAX_RATIONAL_BITS:
        return None
    root = fmpq(base.p.root(degree), base.q.root(degree))
    return root ** int(exponent.p) if root**degree == base else None


class Splits(Algebra[Split]):
    """`Split` numbers: exact wherever the formula is rational."""

    def __init__(self) -> None:
        super().__init__()
        self.met_zero = False  # whether `sign` has answered 0
        self.branches_at_zero: set[Expression] = set()

    def rational(self, number: Fraction) -> Split:
        return Split(fmpq(number.numerator, number.denominator))

    def pi(self) -> Split:
        return Split(0, arb.pi())

    def sign(self, number: Split) -> int:
        sign = ball_sign(number.whole())
        self.met_zero |= sign == 0
        return sign

    def branch(self, value: Evaluator[Split], part: Expression) -> Split:
        if self.sign(value(part.arguments[0])) == 0:
            self.branches_at_zero.add(part)
        return super().branch(value, part)

    def power(self, base: Split, exponent: Split) -> Split:
        if ball_sign(base.whole()) < 0:
            if exponent.is_rational() and exponent.exact.q == 1:
                size = self.power(-base, exponent)
                return -size if exponent.exact.p % 2 else size
            if exponent.is_rational() or not exponent.whole().contains_integer():
                raise Undefined
            raise Imprecise
        if base.is_rational() and exponent.is_rational():
            exactly = _rational_power(base.exact, exponent.exact)
            if exactly is not None:
                return Split(exactly)
        return super().power(base, exponent)

    def apply(self, function: str, argument: Split) -> Split:
        result = self._apply(function, argument, argument.whole())
        if not result.rest.is_finite():
            raise Imprecise
        return result

    def _apply(self, function: str, argument: Split, whole: Ball) -> Split:
        """The function, with as much of its result as possible kept in the exact part."""
        if function in _AT_ZERO and whole.is_zero():
            return Split(_AT_ZERO[function])
        if function == "expm1":
            return self.apply("exp", argument) + Split(-1)
        if function == "log1p":
            return self.apply("log", argument + Split(1))
        if function in ("reciprocal", "log", "sqrt"):
            return _apply_within_domain(function, argument, whole)
        if function == "exp" and abs(whole) < 1:
            return Split(1, whole.expm1())
        if function == "softplus" and whole > 0:
            return argument + Split(0, (-whole).exp().log1p())
        if function in PLATEAUS and abs(whole) > 1:
            return _apply_near_plateau(function, whole)
        return Split(0, _ball_function(function, whole))


def _apply_near_plateau(function: str, t: Ball) -> Split:
    """The nearer limit exactly, plus a small share of the way to the other one."""
    low, high = PLATEAUS[function]
    if function in ("erf", "erfc"):
        share = _ball_function("erfc", abs(t)) / 2
    else:
        share = _ball_function("sigmoid", -abs(t) * (high - low))
    if t > 0:
        return Split(high, share * (low - high))
    return Split(low, share * (high - low))


def _apply_within_domain(function: str, argument: Split, whole: Ball) -> Split:
    """The reciprocal, logarithm or square root. Raises `Undefined` outside its domain."""
    sign = ball_sign(whole)
    if sign == 0 or (sign < 0 and function != "reciprocal"):
        raise Undefined
    exact, rest = argument.exact, argument.rest
    if argument.is_nearly_rational():
        if function == "reciprocal":
            return Split(1 / exact, -rest / (whole * exact))
        if function == "log" and exact == 1:
            return Split(0, rest.log1p())
        if function == "sqrt":
            root = fmpq(exact.p.isqrt(), exact.q.isqrt())
            if root * root == exact:
                return Split(root, rest / (whole.sqrt() + root))
    return Split(0, _ball_function(function, whole))


def round_enclosure(fmt: Target, rest: Ball, numerator: int = 0, denominator: int = 1) -> float:
    """The one value that every number in numerator/denominator + rest rounds to."""
    if not rest.is_finite():
        raise Imprecise
    low = _round_end(fmt, rest.lower(), numerator, denominator)
    high = _round_end(fmt, rest.upper(), numerator, denominator)
    # The signs tell +0 from -0, and an overflow to NaN above from one below.
    if low.hex() == high.hex() and math.copysign(1, low) == math.copysign(1, high):
        return math.nan if math.isnan(low) else low
    if low == high:
        raise Unsigned
    raise Imprecise


def _round_end(fmt: Target, end: Ball, numerator: int, denominator: int) -> float:
    """numerator/denominator + end, rounded once. `end` is an exact ball."""
    significand, exponent = map(int, end.man_exp())
    # Rounding boundaries are multiples of 2^-1075 below 2^1025. Past these exponents the end can
    # be moved in without crossing one, which keeps the integers small.
    least = -1080 - denominator.bit_length() - significand.bit_length()
    most = 1030 + numerator.bit_length()
    exponent = min(max(exponent, least), most)
    shift = max(-exponent, 0)
    total = (numerator << shift) + (significand << (exponent + shift)) * denominator
    return fmt.round_ratio(total, denominator << shift)


def round_split(fmt: Target, number: Split) -> float:
    return round_enclosure(fmt, number.rest, int(number.exact.p), int(number.exact.q))
