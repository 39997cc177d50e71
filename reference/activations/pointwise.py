"""σ and σ′ at one point, correctly rounded: enclose, and raise the precision until it decides."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

from fpcheck.reference.activations.enclosures import (
    Balls,
    Splits,
    ball,
    round_enclosure,
    round_split,
    working_precision,
)
from fpcheck.reference.activations.expressions import Expression, Imprecise, Undefined
from fpcheck.reference.activations.limits import rounded_limit
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.formats import Format

MAX_PRECISION = 2**14


@lru_cache(maxsize=256)
def _algebras(precision: int, expression: Expression) -> tuple[Balls, Splits]:
    """Algebras remember the constants of a formula, which hold for one precision only."""
    return Balls(), Splits()


def _precisions(x: float) -> Iterator[int]:
    """exp(-x²) has no correct bit until the precision passes twice the exponent of x."""
    yield 128
    precision = 256 + 2 * abs(math.frexp(x)[1]) // 256 * 256
    while precision < MAX_PRECISION:
        yield precision
        precision *= 2
    yield MAX_PRECISION


def round_at(value: Expression, slope: Expression, x: float, fmt: Format) -> tuple[float, float]:
    """Both expressions at `x`, each rounded once. NaN where there is no real value."""
    if math.isnan(x):
        return math.nan, math.nan
    if math.isinf(x):
        return _limit(value, x, fmt), _limit(slope, x, fmt)
    with suppress(Imprecise), working_precision(128):
        evaluate = _algebras(128, value)[0].at(ball(x))
        return round_enclosure(fmt, evaluate(value)), round_enclosure(fmt, evaluate(slope))
    results: list[float] = []
    for precision in _precisions(x):
        splits = _algebras(precision, value)[1]
        with suppress(Imprecise), working_precision(precision):
            exactly = splits.at(splits.rational(Fraction(x)))
            try:
                for expression in (value, slope)[len(results) :]:
                    results.append(round_split(fmt, exactly(expression)))
            except Undefined:
                return (results[0] if results else math.nan), math.nan
            return results[0], results[1]
    raise NotCovered(
        f"{'σ′' if results else 'σ'}({x!r}) cannot be rounded into {fmt}: "
        f"{MAX_PRECISION:,} bits do not tell it from a tie, a zero or a kink"
    )


def _limit(expression: Expression, x: float, fmt: Format) -> float:
    try:
        with working_precision(256):
            return rounded_limit(expression, 1 if x > 0 else -1, fmt)
    except (Imprecise, Undefined):
        return math.nan
