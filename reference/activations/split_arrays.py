"""Many numbers at once, each as an exact float64 plus an interval. They settle ties.

A plain interval around a tie cannot be rounded, and in a narrow format many values of x·y or x + y
are ties. Here sums and products keep all that they can in the exact part. So x·sigmoid(x)·y at a
large x is known to lie just short of the tie x·y, as `enclosures.Split` knows it for one point.
"""

import itertools
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from fpcheck.reference.activations.expressions import (
    ZERO,
    Expression,
    node,
)
from fpcheck.reference.activations.intervals import Interval, Intervals, holds
from fpcheck.reference.arithmetic.operations import product_and_error, sum_and_error
from fpcheck.reference.arrays import Floats

_SERIALS = itertools.count()


def _new_name() -> Expression:
    """It stands for no part of the formula, so it cancels with nothing."""
    return node("unnamed", number=Fraction(next(_SERIALS)))


def between(low: Any, high: Any) -> Interval:
    return Interval(_new_name(), low, high)


def _exactly(numbers: Any) -> Interval:
    return between(numbers, numbers)


def _plus(rest: Interval, numbers: Floats) -> Interval:
    """A decay keeps its sign only where nothing is added to it, so those points go apart."""
    if rest.scale:
        holds(numbers == 0)
    return rest + _exactly(numbers)


class SplitArray:
    """(exact + rest)/divisor. `expression` is what it stands for.

    A divisor, if there is one, is exact too. It is divided out last, so that 0.2·x and x/y are
    exact wherever float64 holds them.
    """

    def __init__(
        self,
        expression: Expression | None,
        exact: Any,
        rest: Interval | None = None,
        divisor: Floats | None = None,
    ) -> None:
        self.expression = expression or _new_name()
        self.exact: Floats = np.atleast_1d(exact)
        self.rest = _exactly(0.0) if rest is None else rest
        self.divisor = divisor

    @cached_property
    def divided(self) -> "SplitArray":
        """The same number with no divisor."""
        if self.divisor is None:
            return self
        quotient = self.exact / self.divisor
        product, error = product_and_error(quotient, self.divisor)
        remainder = (self.exact - product) - error  # float64 holds a remainder exactly
        inverse = Intervals().apply("reciprocal", _exactly(self.divisor))
        return SplitArray(self.expression, quotient, _plus(self.rest, remainder) * inverse)

    @cached_property
    def whole(self) -> Interval:
        return _plus(self.divided.rest, self.divided.exact).enclosing(self.expression)

    @property
    def _numerator(self) -> "SplitArray":
        return self if self.divisor is None else SplitArray(None, self.exact, self.rest)

    def _numerator_times(self, factor: Floats | None) -> "SplitArray":
        return self._numerator if factor is None else self._numerator * SplitArray(None, factor)

    def _common_divisor(self, other: "SplitArray") -> Floats | None:
        """The product of the divisors, if there is one and float64 holds it."""
        if self.divisor is None:
            return other.divisor
        if other.divisor is None:
            return self.divisor
        product, error = product_and_error(self.divisor, other.divisor)
        return product if holds(error == 0) else None

    def __neg__(self) -> "SplitArray":
        return SplitArray(-self.expression, -self.exact, -self.rest, self.divisor)

    def __add__(self, other: "SplitArray") -> "SplitArray":
        if self.expression.varies and self.expression is -other.expression:
            return SplitArray(ZERO, 0 * self.exact, _exactly(0 * self.rest.low))
        divisor = self._common_divisor(other)
        if divisor is None:
            a, b = self.divided, other.divided
        else:
            a, b = self._numerator_times(other.divisor), other._numerator_times(self.divisor)
        total, error = sum_and_error(a.exact, b.exact)
        rest = _plus(a.rest + b.rest, error)
        return SplitArray(self.expression + other.expression, total, rest, divisor)

    def __mul__(self, other: "SplitArray") -> "SplitArray":
        divisor = self._common_divisor(other)
        if divisor is None:
            a, b = self.divided, other.divided
        else:
            a, b = self._numerator, other._numerator
        product, error = product_and_error(a.exact, b.exact)
        rest = b.rest * _exactly(a.exact)
        if not a.rest.is_zero.all():
            rest += a.rest * b.whole
        has_zero_factor = ZERO in (self.expression, other.expression)
        expression = ZERO if has_zero_factor else self.expression * other.expression
        return SplitArray(expression, product, _plus(rest, error), divisor)
