"""σ and σ′ at one point, correctly rounded: enclose, and raise the precision until it decides."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from fpcheck.reference.activations.definitions import Activation
from fpcheck.reference.activations.edges import LEFT, RIGHT, Edge
from fpcheck.reference.activations.enclosures import (
    Balls,
    Split,
    Splits,
    Target,
    Unsigned,
    ball,
    round_enclosure,
    round_split,
    working_precision,
)
from fpcheck.reference.activations.expressions import (
    Evaluator,
    Expression,
    Imprecise,
    Undefined,
    X,
    constant,
    substitute,
)
from fpcheck.reference.activations.infinite_inputs import rounded_at_infinity
from fpcheck.reference.activations.limits import rounded_limit

MAX_PRECISION = 2**14
# After this many unknown entries of one array, the others get less precision, and so less time.
_MOST_UNKNOWN = 64
_HASTY_PRECISION = 1024
_SERIES_LENGTHS = (3, 8)  # terms, beside an edge


class Status(IntEnum):
    """What is known of an entry. Unless it is decided, its number is NaN."""

    DECIDED = 0
    UNDEFINED = 1
    UNKNOWN = 2


class Entry(NamedTuple):
    number: float
    status: Status = Status.DECIDED


_UNDEFINED, _UNKNOWN = Entry(math.nan, Status.UNDEFINED), Entry(math.nan, Status.UNKNOWN)


def most_precision(unknown: int) -> int:
    """The bits for the next entry of an array, after so many unknown ones."""
    return MAX_PRECISION if unknown < _MOST_UNKNOWN else _HASTY_PRECISION


@lru_cache(maxsize=256)
def _algebras(precision: int, expression: Expression) -> tuple[Balls, Splits]:
    """Algebras remember the constants of a formula, which hold for one precision only."""
    return Balls(), Splits()


def _precisions(x: float, most: int, y: float = 0.0) -> Iterator[tuple[int, bool]]:
    """Rising precisions, each with whether it is the last try at the sign of a zero.

    exp(-x³) has no correct bit until the precision passes three times the exponent of x. For |x|
    over 1,024, what cancels in a tail is too small for any precision.
    """
    exponents = math.frexp(x)[1], math.frexp(y)[1]
    precision = 256 + max(4 * max(exponents), -min(exponents)) // 128 * 128
    yield precision, abs(x) > 1024
    while precision < most:
        precision = min(4 * precision, MAX_PRECISION)
        yield precision, True


def _round_all(
    expressions: Sequence[Expression], x: float, fmt: Target, most: int, y: float = 0.0
) -> tuple[list[Entry], bool]:
    """The entries, and whether x is at the edge of a selection in one of the expressions."""
    with suppress(Imprecise), working_precision(128):
        balls, _ = _algebras(128, expressions[0])
        evaluate = balls.at(ball(x), ball(y))
        return [Entry(round_enclosure(fmt, evaluate(part))) for part in expressions], False

    entries = [_UNKNOWN] * len(expressions)
    at_edge = False
    for precision, last_try in _precisions(x, most, y):
        with working_precision(precision):
            _, splits = _algebras(precision, expressions[0])
            splits.met_zero = False
            exactly = splits.at(splits.rational(Fraction(x)), splits.rational(Fraction(y)))
            for place, expression in enumerate(expressions):
                if entries[place] is _UNKNOWN:
                    entries[place] = _round_one(exactly, expression, fmt, last_try)
            at_edge |= splits.met_zero
        if _UNKNOWN not in entries:
            break
    return entries, at_edge


def _round_one(
    exactly: Evaluator[Split], expression: Expression, fmt: Target, last_try: bool
) -> Entry:
    try:
        return Entry(round_split(fmt, exactly(expression)))
    except Undefined:
        return _UNDEFINED
    except Unsigned:
        return Entry(0.0) if last_try else _UNKNOWN
    except Imprecise:
        return _UNKNOWN


def _at_edge(
    function: Expression, x: float, fmt: Target, most: int, decide: Callable[[Edge], float]
) -> Entry:
    """Lengthen the series and raise the precision until they decide."""
    for precision, last_try in _precisions(x, most):
        for terms in _SERIES_LENGTHS:
            try:
                with working_precision(precision):
                    return Entry(decide(Edge(function, x, fmt, terms, last_try)))
            except Undefined:
                return _UNDEFINED
            except Imprecise:
                continue
    return _UNKNOWN


def one_sided_slopes(definition: Activation, x: float, fmt: Target) -> tuple[float, float]:
    """The slopes just left and just right of a finite x, each rounded once, or NaN."""
    function = definition.plain
    left = _at_edge(function, x, fmt, MAX_PRECISION, lambda edge: edge.one_sided_slope(LEFT))
    right = _at_edge(function, x, fmt, MAX_PRECISION, lambda edge: edge.one_sided_slope(RIGHT))
    return left.number, right.number


def round_at(
    definition: Activation, x: float, fmt: Target, most: int = MAX_PRECISION
) -> tuple[Entry, Entry]:
    """σ and σ′ at `x`, each rounded once, with about `most` bits of working precision at most."""
    if math.isnan(x):
        return _UNDEFINED, _UNDEFINED
    if math.isinf(x):
        return _limit(definition.value, x, fmt), _limit(definition.slope, x, fmt)
    (value, slope), at_edge = _round_all((definition.value, definition.slope), x, fmt, most)
    if value is _UNDEFINED:
        return value, value
    if (at_edge or slope is _UNDEFINED) and x not in definition.declared_slopes:
        slope = _at_edge(definition.plain, x, fmt, most, Edge.slope)
    return value, slope


def value_at(definition: Activation, x: float, y: float, fmt: Target, most: int) -> Entry:
    """A function of x and y, rounded once. Neither input is NaN."""
    if math.isinf(x) or math.isinf(y):
        return _limit_of_parts(definition.value, x, y, fmt)
    (value,), _ = _round_all([definition.value], x, fmt, most, y)
    return value


def slope_at(
    definition: Activation, x: float, y: float, fmt: Target, most: int, side: int | None
) -> Entry:
    """As `value_at`, for the derivative in x. At a kink, `side` asks for the slope on one side."""
    if math.isinf(x) or math.isinf(y):
        return _limit_of_parts(definition.slope, x, y, fmt)
    # The value is asked for too, as only it shows the domain and every kink.
    (value, slope), at_edge = _round_all((definition.value, definition.slope), x, fmt, most, y)
    if value is _UNDEFINED:
        return value
    if not (at_edge or slope is _UNDEFINED) or x in definition.declared_slopes:
        return slope
    section = _with_y_fixed(definition.plain, y)
    if side is None:
        return _at_edge(section, x, fmt, most, Edge.slope)
    return _at_edge(section, x, fmt, most, lambda edge: edge.one_sided_slope(side))


def _with_y_fixed(expression: Expression, y: float) -> Expression:
    return substitute(expression, x=X, y=constant(Fraction(y)))


def pole_signs(expression: Expression, x: float, y: float, fmt: Target) -> set[int]:
    """The signs with which the expression grows without bound as one input nears a finite point."""
    along_x = _with_y_fixed(expression, y)
    along_y = substitute(expression, x=constant(Fraction(x)), y=X)
    signs = set()
    with working_precision(256):
        for section, point in ((along_x, x), (along_y, y)):
            signs |= Edge(section, point, fmt, _SERIES_LENGTHS[0], last_try=False).pole_signs()
    return signs


def sign_at(expression: Expression, x: float) -> float:
    """-1, 0 or 1; NaN if there is no real value, or 1,024 bits do not tell."""
    with suppress(Imprecise, Undefined), working_precision(1024):
        _, splits = _algebras(1024, expression)
        return splits.sign(splits.at(splits.rational(Fraction(x)))(expression))
    return math.nan


def _limit_of_parts(expression: Expression, x: float, y: float, fmt: Target) -> Entry:
    try:
        with working_precision(256):
            return Entry(rounded_at_infinity(expression, x, y, fmt))
    except (Imprecise, Undefined):
        return _UNDEFINED


def _limit(expression: Expression, x: float, fmt: Target) -> Entry:
    try:
        with working_precision(256):
            return Entry(rounded_limit(expression, 1 if x > 0 else -1, fmt))
    except (Imprecise, Undefined):
        return _UNDEFINED
