"""Rounding an expression at many points (x, y) at NumPy's speed.

Intervals decide most points, and splits decide ties. Where terms cancel, both are tried again on
the normal form of the expression, and near 0 on its Taylor polynomials.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference.activations.enclosures import Rounding
from fpcheck.reference.activations.expressions import Expression, Imprecise, Undefined, X, Y
from fpcheck.reference.activations.infinite_inputs import Extended, ExtendedReals
from fpcheck.reference.activations.intervals import Interval, Intervals, Result, case_by_case, holds
from fpcheck.reference.activations.normal_forms import NormalForms
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.split_arrays import SplitArray, between
from fpcheck.reference.activations.split_functions import SplitArrays
from fpcheck.reference.activations.taylor import bounds_at_zero
from fpcheck.reference.arithmetic.operations import near_sum
from fpcheck.reference.arrays import Floats, Integers, same_bits

_LEAST = math.ulp(0.0)
_NEAR_ZERO = 2.0**-6
_WORTH_TABLES = 1000  # points
_INTERVAL_BITS = 26  # in a longer mantissa, intervals leave too many points open


class Rounded(NamedTuple):
    """Correctly rounded numbers, and the `Status` of each. One that is not decided is NaN.

    A decided one is NaN where the format has no other way to overflow.
    """

    numbers: Floats
    status: NDArray[np.int8]

    @classmethod
    def all_with(cls, status: Status, count: int) -> "Rounded":
        return cls(numbers=np.full(count, np.nan), status=np.full(count, status, np.int8))

    def select(self, places: Integers) -> "Rounded":
        return Rounded(numbers=self.numbers[places], status=self.status[places])

    def put(self, places: Integers, found: "Rounded") -> None:
        self.numbers[places] = found.numbers
        self.status[places] = found.status

    def unknown_places(self) -> Integers:
        return np.flatnonzero(self.status == Status.UNKNOWN)


class Quantity(NamedTuple):
    """A function, and what is asked for if that is not its value: its derivative in x.

    The function is evaluated in any case, as only it shows the domain and every kink.
    """

    value: Expression
    derived: Expression | None = None

    @property
    def wanted(self) -> Expression:
        return self.derived or self.value


_Method = Callable[[Quantity, Rounding, Floats, Floats], Rounded]


def round_many(quantity: Quantity, x: Floats, y: Floats, rounding: Rounding) -> Rounded:
    """The quantity at rows of finite points. Near-ties and kinks are left unknown."""
    is_long = rounding.format.mantissa_bits > _INTERVAL_BITS
    found = Rounded.all_with(Status.UNKNOWN, len(x))
    fill = partial(_fill, found, quantity, rounding, x, y)
    fill(_by_intervals)
    fill(partial(_by_splits, is_precise=is_long))
    fill(_by_normal_form)
    if not is_long and len(found.unknown_places()) >= _WORTH_TABLES:
        fill(partial(_by_splits, is_precise=True))
    return found


def round_many_infinite(quantity: Quantity, x: Floats, y: Floats, rounding: Rounding) -> Rounded:
    """As `round_many`, at points that have an infinite input and no NaN."""
    found = Rounded.all_with(Status.UNKNOWN, len(x))
    _fill(found, quantity, rounding, x, y, _by_limits)
    return found


def _fill(
    found: Rounded, quantity: Quantity, rounding: Rounding, x: Floats, y: Floats, method: _Method
) -> None:
    """Try the method on the points that are still unknown."""
    places = found.unknown_places()
    evaluate = partial(_at_group, partial(method, quantity, rounding), x[places], y[places])
    for group, result in case_by_case(len(places), evaluate):
        found.put(places[group], result)


def enclose_many(quantity: Quantity, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Bounds on the quantity at rows of finite points, by intervals; NaN where those fail."""
    low, high = np.full((2, len(x)), np.nan)
    for group, ends in case_by_case(len(x), partial(_at_group, partial(_bounds, quantity), x, y)):
        low[group], high[group] = ends
    return low, high


def _at_group(
    evaluate: Callable[[Floats, Floats], Result], x: Floats, y: Floats, group: Integers
) -> Result:
    return evaluate(x[group], y[group])


def _require_values(enclosure: Interval) -> None:
    """Leave out the points at which the function may have no value."""
    if holds(np.isnan(enclosure.low)):
        raise Imprecise


def _interval(quantity: Quantity, x: Floats, y: Floats) -> Interval:
    evaluate = Intervals().at(Interval(X, x, x), Interval(Y, y, y))
    _require_values(evaluate(quantity.value))
    return evaluate(quantity.wanted)


def _bounds(quantity: Quantity, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return _interval(quantity, x, y).bounds


def _by_intervals(quantity: Quantity, rounding: Rounding, x: Floats, y: Floats) -> Rounded:
    low, high = _ends_for_rounding(_interval(quantity, x, y))
    return _round_ends(low, high, rounding)


def _by_splits(
    quantity: Quantity, rounding: Rounding, x: Floats, y: Floats, *, is_precise: bool
) -> Rounded:
    algebra = SplitArrays(refuses_kinks=quantity.derived is not None, is_precise=is_precise)
    evaluate = algebra.at(SplitArray(X, x), SplitArray(Y, y))
    try:
        number = evaluate(quantity.value)
    except Undefined:
        return Rounded.all_with(Status.UNDEFINED, len(x))
    if quantity.derived is not None:
        _require_values(number.whole)
        try:
            number = evaluate(quantity.derived)
        except Undefined:  # the chain rule fails, but there may be a slope
            raise Imprecise from None
    return _round_split(number, rounding)


def _by_limits(quantity: Quantity, rounding: Rounding, x: Floats, y: Floats) -> Rounded:
    algebra = SplitArrays(refuses_kinks=False, is_precise=False)
    reals = ExtendedReals(algebra, algebra.from_split)

    def extended(variable: Expression, points: Floats) -> Extended:
        if holds(np.isinf(points)):
            return reals.infinity(1 if holds(points > 0) else -1)
        return reals.finite(SplitArray(variable, points))

    try:
        result = reals.evaluate(quantity.wanted, extended(X, x), extended(Y, y))
    except Undefined:
        return Rounded.all_with(Status.UNDEFINED, len(x))
    if not result.infinity:
        return _round_split(result.number, rounding)
    _require_values(result.number.whole)  # the finite parts that the infinity has absorbed
    limit = rounding.round([result.infinity * math.inf])
    return Rounded(numbers=limit, status=np.array([Status.DECIDED], np.int8))


def _round_split(number: SplitArray, rounding: Rounding) -> Rounded:
    number = number.divided
    low, high = (_near_sum(number.exact, end, rounding) for end in _ends_for_rounding(number.rest))
    return _round_ends(low, high, rounding)


def _by_normal_form(quantity: Quantity, rounding: Rounding, x: Floats, y: Floats) -> Rounded:
    intervals = Intervals()
    evaluate = intervals.at(Interval(X, x, x), Interval(Y, y, y))
    _require_values(evaluate(quantity.value))  # the points are in the domain, and at no kink
    forms = NormalForms(lambda expression: intervals.sign(evaluate(expression)))
    numerator, denominator = forms.quotient(quantity.wanted)
    quotient = numerator / denominator
    methods: list[_Method] = [_by_intervals, partial(_by_splits, is_precise=False)]
    if not quotient.has_y and holds(np.abs(x) < _NEAR_ZERO):
        methods.append(partial(_by_taylor_at_zero, numerator, denominator))
    found = Rounded.all_with(Status.UNKNOWN, len(x))
    for method in methods:
        _fill(found, Quantity(quotient), rounding, x, y, method)
    found.status[found.status == Status.UNDEFINED] = Status.UNKNOWN
    return found


def _by_taylor_at_zero(
    numerator: Expression,
    denominator: Expression,
    _: Quantity,
    rounding: Rounding,
    x: Floats,
    y: Floats,
) -> Rounded:
    """The terms that cancel near 0 are missing from the polynomials, as x is from x - tanh(x)."""
    above, below = (_taylor_interval(part, x) for part in (numerator, denominator))
    low, high = _ends_for_rounding(above * Intervals().apply("reciprocal", below))
    return _round_ends(low, high, rounding)


def _taylor_interval(expression: Expression, x: Floats) -> Interval:
    point, total = Interval(X, x, x), between(0.0, 0.0)
    for low, high in reversed(bounds_at_zero(expression, _NEAR_ZERO)):
        total = total * point + between(low, high)
    return total


def _near_sum(exact: Floats, end: Floats, rounding: Rounding) -> Floats:
    """A float64 that rounds as exact + end does; NaN if the sum leaves float64's range."""
    total = near_sum(rounding.format, exact, end, rounding.mode)
    total = np.where(exact == -end, 0.0, total)
    return np.where(np.isfinite(exact + end), total, np.nan)


def _ends_for_rounding(interval: Interval) -> tuple[Floats, Floats]:
    """The bounds, with an end that has underflowed to 0 kept on its side of 0.

    The other end is then at least 2^-1000 in size. If both round alike, so does all that is nearer
    to 0 than the least float64.
    """
    low, high = interval.bounds
    low = np.where(interval.low > 0, np.maximum(low, _LEAST), low + 0.0)
    high = np.where(interval.high < 0, np.minimum(high, -_LEAST), high + 0.0)
    return low, high


def _round_ends(low: Floats, high: Floats, rounding: Rounding) -> Rounded:
    """What all numbers between the ends round to. An infinite end only says that they are large."""
    if rounding.format.exponent_bits < 11:
        largest = sys.float_info.max
        low, high = np.maximum(low, -largest), np.minimum(high, largest)
    rounded = rounding.round(low)
    # The signs tell an overflow to NaN above from one below, and are unequal if an end is NaN.
    is_decided = same_bits(rounded, rounding.round(high))
    is_decided &= ~np.isnan(rounded) | (np.sign(low) == np.sign(high))
    status = np.where(is_decided, np.int8(Status.DECIDED), np.int8(Status.UNKNOWN))
    return Rounded(numbers=np.where(is_decided, rounded, np.nan), status=status)
