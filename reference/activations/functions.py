"""Real functions of x, or of x and y, on arrays: values and partial derivatives, rounded once.

The inputs are any float64 values, and the result goes into any format in any mode. Each method
takes the points that the faster ones before it left open.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations import pointwise
from fpcheck.reference.activations.definitions import Activation, define_in_x_and_y
from fpcheck.reference.activations.enclosures import Rounding
from fpcheck.reference.activations.expressions import (
    ONE,
    Expression,
    X,
    Y,
    constant,
    differentiate,
    substitute,
)
from fpcheck.reference.activations.many_points import (
    Quantity,
    Rounded,
    enclose_many,
    round_many,
    round_many_infinite,
)
from fpcheck.reference.activations.pointwise import Entry, Status
from fpcheck.reference.activations.tracing import Symbol, formula_of
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats, Mask, as_floats, same_bits

Input = Literal["x", "y"]

_FLOAT64 = get_format("float64")
_WORTH_SHARING_A_SLOPE = 8  # points with one x


class Factors(NamedTuple):
    """g and h of a product g(x)·h(y). Constants go to g. Each is a function of its own x."""

    of_x: "RealFunction"
    of_y: "RealFunction"


class RealFunction:
    """A formula in x, or in x and y, or a partial derivative of one. Get it from `get_function`.

    The conventions are those of `RoundedActivation`. A NaN input is undefined. At a kink, the other
    input is held fixed.
    """

    def __init__(
        self, definition: Activation, by: Input | None = None, side: int | None = None
    ) -> None:
        self.definition, self.by, self.side = definition, by, side
        # A derivative in y is worked out as one in x, with the inputs swapped.
        self._oriented = _swapped(definition) if by == "y" else definition
        slope = self._oriented.slope if by else None
        self._quantity = Quantity(value=self._oriented.value, derived=slope)

    @property
    def name(self) -> str:
        """A built-in's name, or else the formula. A derivative has the name of its function."""
        return self.definition.name

    @property
    def has_y(self) -> bool:
        return self.definition.plain.has_y

    def derivative(self, by: Input = "x", *, side: int | None = None) -> "RealFunction":
        """A partial derivative. With `side`, -1 or 1, a kink has the slope on that side."""
        assert self.by is None, "there are no second derivatives"
        return RealFunction(self.definition, by, side)

    @cached_property
    def factors(self) -> Factors | None:
        """The factors, if the formula is a product g(x)·h(y). So is each derivative of one."""
        plain = self.definition.plain
        pair = _factored(plain) if plain.has_x and plain.has_y else None
        if pair is None:
            return None
        in_x, in_y = pair
        of_x = RealFunction(_defined_as(in_x, self.definition))
        of_y = RealFunction(_swapped(_defined_as(in_y, self.definition)))
        if self.by == "x":
            of_x = of_x.derivative(side=self.side)
        if self.by == "y":
            of_y = of_y.derivative(side=self.side)
        return Factors(of_x=of_x, of_y=of_y)

    @property
    def is_input_or_constant(self) -> bool:
        """Whether there is nothing to compute, as for the second factor of `swish(x)*y`."""
        expression = self._quantity.wanted
        return expression in (X, Y) or not expression.varies

    @property
    def only_selects(self) -> bool:
        """Whether it only chooses among its inputs and constants, as a clamp does."""
        return _only_selects(self._quantity.wanted)

    def with_expression(self, expression: Expression) -> "RealFunction":
        """Another function of x and y, which goes under this one's name."""
        return RealFunction(_defined_as(expression, self.definition))

    def rounded(
        self,
        x: ArrayLike,
        y: ArrayLike = 0.0,
        *,
        format: Format,
        mode: RoundingMode = "nearest-even",
    ) -> Rounded:
        """The function, correctly rounded, in the shape to which x and y broadcast."""
        shape, first, second = self._rows(x, y)
        found = self._round_rows(first, second, Rounding(format, mode))
        return Rounded(numbers=found.numbers.reshape(shape), status=found.status.reshape(shape))

    def enclosure(self, x: ArrayLike, y: ArrayLike = 0.0) -> tuple[Floats, Floats]:
        """float64 bounds on the exact value, or NaN where it is undefined or unknown.

        They are about 2^-36 of the largest term apart, plus 2^-1000.
        """
        shape, first, second = self._rows(x, y)
        low, high = np.full((2, len(first)), np.nan)
        finite = np.flatnonzero(np.isfinite(first) & np.isfinite(second))
        low[finite], high[finite] = enclose_many(self._quantity, first[finite], second[finite])
        places = np.flatnonzero(np.isnan(low) | np.isnan(high))
        low[places], high[places] = self._tight_bounds(first[places], second[places])
        return low.reshape(shape), high.reshape(shape)

    def has_pole(self, x: Floats, y: Floats, signs: Floats) -> Mask:
        """Whether it grows without bound, with that sign, beside each of a row of finite points."""
        has_pole = np.zeros(len(x), np.bool_)
        if self.factors:  # many points share the pole of one factor, as at y = 0 in x/y
            of_x, of_y = self.factors
            has_pole = _scaled_pole(of_x, x, of_y, y, signs) | _scaled_pole(of_y, y, of_x, x, signs)
        others = np.flatnonzero(~has_pole)
        has_pole[others] = self._has_pole_one_by_one(x[others], y[others], signs[others])
        return has_pole

    def _has_pole_one_by_one(self, x: Floats, y: Floats, signs: Floats) -> Mask:
        _, first, second = self._rows(x, y)
        expression = self._quantity.wanted
        signs_at = cache(lambda x, y: pointwise.pole_signs(expression, x, y, _FLOAT64))
        points = zip(first.tolist(), second.tolist(), signs.tolist(), strict=True)
        return np.array([sign in signs_at(x, y) for x, y, sign in points], np.bool_)

    def _rows(self, x: ArrayLike, y: ArrayLike) -> tuple[tuple[int, ...], Floats, Floats]:
        """The common shape, and the inputs as rows with one zero, in the order of `_oriented`."""
        first, second = np.broadcast_arrays(as_floats(x), as_floats(y))
        if self.by == "y":
            first, second = second, first
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return first.shape, first.ravel() + 0.0, second.ravel() + 0.0

    def _tight_bounds(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        low = self._round_rows(x, y, Rounding(_FLOAT64, "down"))
        high = self._round_rows(x, y, Rounding(_FLOAT64, "up"))
        is_known = (low.status == Status.DECIDED) & (high.status == Status.DECIDED)
        return np.where(is_known, low.numbers, np.nan), np.where(is_known, high.numbers, np.nan)

    def _round_rows(self, x: Floats, y: Floats, rounding: Rounding) -> Rounded:
        found = Rounded.all_with(Status.UNKNOWN, len(x))
        found.status[np.isnan(x) | np.isnan(y)] = Status.UNDEFINED
        finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        found.put(finite, round_many(self._quantity, x[finite], y[finite], rounding))
        infinite = np.flatnonzero((np.isinf(x) | np.isinf(y)) & (found.status == Status.UNKNOWN))
        found.put(infinite, round_many_infinite(self._quantity, x[infinite], y[infinite], rounding))
        if self.by and self.factors:
            self._fill_by_shared_slopes(found, x, y, rounding, self.factors)
        places = found.unknown_places()
        found.put(places, self._round_one_by_one(x[places], y[places], rounding))
        return found

    def _fill_by_shared_slopes(
        self, found: Rounded, x: Floats, y: Floats, rounding: Rounding, factors: Factors
    ) -> None:
        """g′(x)·h(y) at a kink of g: bound g′ once, and multiply by h at every y."""
        sloped, other = factors if self.by == "x" else factors[::-1]
        other_factor = other.definition.value
        places = found.unknown_places()
        places = places[np.isfinite(y[places])]
        points, counts = np.unique(x[places], return_counts=True)
        for point in points[counts >= _WORTH_SHARING_A_SLOPE]:
            bounds = np.concatenate(sloped._tight_bounds(np.array([point]), np.zeros(1)))
            if not np.isfinite(bounds).all():
                continue
            group = places[x[places] == point]
            products = [Quantity(constant(Fraction(end)) * other_factor) for end in bounds.tolist()]
            low, high = (round_many(product, y[group], y[group], rounding) for product in products)
            is_settled = same_bits(low.numbers, high.numbers) & (low.status == high.status)
            found.numbers[group[is_settled]] = low.numbers[is_settled]
            found.status[group[is_settled]] = low.status[is_settled]

    def _round_one_by_one(self, x: Floats, y: Floats, rounding: Rounding) -> Rounded:
        """Each distinct point in Arb. Unknown ones take longest, so after some it tries less."""
        points, places = np.unique(np.stack([x, y], axis=1), axis=0, return_inverse=True)
        found = Rounded.all_with(Status.UNKNOWN, len(points))
        unknown = 0
        for place, (first, second) in enumerate(points.tolist()):
            entry = self._round_one(first, second, rounding, pointwise.most_precision(unknown))
            found.numbers[place], found.status[place] = entry
            if entry.status == Status.UNKNOWN:
                unknown += 1
        return found.select(places.ravel())

    def _round_one(self, x: float, y: float, rounding: Rounding, most: int) -> Entry:
        if self.by is None:
            return pointwise.value_at(self._oriented, x, y, rounding, most)
        return pointwise.slope_at(self._oriented, x, y, rounding, most, self.side)


def _scaled_pole(
    factor: RealFunction, x: Floats, other: RealFunction, y: Floats, signs: Floats
) -> Mask:
    """Where a pole of one factor, times the other factor, has that sign."""
    low, high = other.enclosure(y)
    other_signs = np.select([low > 0, high < 0], [1, -1], 0)
    is_undefined = factor.rounded(x, format=get_format("bfloat16")).status == Status.UNDEFINED
    places = np.flatnonzero(is_undefined & (other_signs != 0))
    has_pole = np.zeros(len(x), np.bool_)
    has_pole[places] = factor.has_pole(
        x[places], np.zeros(len(places)), (signs * other_signs)[places]
    )
    return has_pole


def _only_selects(expression: Expression) -> bool:
    if expression.op in ("branch", "corner"):
        return all(map(_only_selects, expression.arguments[1:]))
    return expression in (X, Y) or not expression.varies


def _defined_as(expression: Expression, source: Activation) -> Activation:
    """An expression that was made from a formula in x and y, under that formula's name."""
    return replace(source, plain=expression, value=expression, slope=differentiate(expression))


def _swapped(definition: Activation) -> Activation:
    return _defined_as(substitute(definition.plain, x=Y, y=X), definition)


@lru_cache(maxsize=1024)
def _factored(expression: Expression) -> tuple[Expression, Expression] | None:
    """The expression as a factor without y times a factor without x, if it is written as one."""
    if not expression.has_y:
        return expression, ONE
    if expression.op in ("multiply", "negate", "reciprocal"):
        pairs = [pair for pair in map(_factored, expression.arguments) if pair is not None]
        if len(pairs) == len(expression.arguments) and expression.has_x:
            in_x, in_y = pairs[0]
            if expression.op == "negate":
                return -in_x, in_y
            if expression.op == "reciprocal":
                return ONE / in_x, ONE / in_y
            return in_x * pairs[1][0], in_y * pairs[1][1]
    return None if expression.has_x else (ONE, expression)


def takes_two_inputs(definition: Callable[..., Any]) -> bool:
    if isinstance(definition, np.ufunc):
        return definition.nin == 2
    with suppress(ValueError):  # a built-in function may have no signature
        parameters = inspect.signature(definition).parameters.values()
        return sum(parameter.default is parameter.empty for parameter in parameters) == 2
    return False


def get_function(formula: str | Callable[..., Any]) -> RealFunction:
    """A built-in, a formula in x or in x and y, or a Python definition of one or two arguments."""
    if isinstance(formula, str):
        text = formula
    elif takes_two_inputs(formula):
        text = formula_of(lambda x: formula(x, Symbol("y")))
    else:
        text = formula_of(formula)
    return RealFunction(define_in_x_and_y(text))
