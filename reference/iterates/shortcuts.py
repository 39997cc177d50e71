"""Whether a polynomial of a given degree comes within a tolerance of a table.

Remez's exchange looks for the best one. Either answer is then established exactly. A fit is
checked at every state. A refutation is degree + 2 states on which the best polynomial errs by more
than the tolerance with alternating signs, so that no other does better (de la Vallée Poussin).
"""

import math
from bisect import bisect
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.robustness.upward import TINY, float_above, gamma

MAX_DEGREE = 24
_MOST_EXCHANGES, _MOST_EXACT, _SAMPLE = 400, 2**17, 2**14


class Shortcut(NamedTuple):
    """A fit is Σ coefficients[k]·((x - centre)/scale)^k, taken exactly. A refutation has `witness`.

    `error` is at least the fit's, or at most that of any polynomial on the witness.
    """

    verdict: Literal["exhausted", "refuted", "unknown"]
    error: float
    centre: float
    scale: float
    coefficients: Sequence[float] = ()
    witness: Sequence[float] = ()


def _levelled(u: Sequence[Fraction], y: Sequence[Fraction]) -> Fraction:
    """The h for which some polynomial of degree len(u) - 2 errs by h, -h, h, ... at ascending u."""
    weights = [Fraction(1) / math.prod(a - b for b in u if b != a) for a in u]
    signed = sum(weight * (-1) ** k for k, weight in enumerate(weights))
    return Fraction(sum(weight * value for weight, value in zip(weights, y, strict=True)) / signed)


def _interpolate(u: Sequence[Fraction], y: Sequence[Fraction]) -> list[Fraction]:
    """Coefficients from the constant up, by divided differences."""
    table = list(y)
    for order in range(1, len(u)):
        table[order:] = [
            (table[k] - table[k - 1]) / (u[k] - u[k - order]) for k in range(order, len(u))
        ]
    found: list[Fraction] = []
    zero = Fraction(0)
    for point, difference in zip(u[::-1], table[::-1], strict=True):
        found = [a - point * b for a, b in zip([difference, *found], [*found, zero], strict=True)]
    return found


class _Table:
    def __init__(self, x: Floats, y: Floats, tolerance: Fraction) -> None:
        self.x, self.y, self.tolerance = x, y, tolerance
        self.centre = float(x[0] / 2 + x[-1] / 2)
        self.scale = math.ldexp(1, min(math.frexp(x[-1] - self.centre)[1], 1023))
        self.u = (x - self.centre) / self.scale

    def exact(self, places: Sequence[int]) -> tuple[list[Fraction], list[Fraction]]:
        u = [(Fraction(self.x[k]) - Fraction(self.centre)) / Fraction(self.scale) for k in places]
        return u, [Fraction(self.y[k]) for k in places]

    def answer(self, verdict: Literal["exhausted", "refuted", "unknown"], error: float) -> Shortcut:
        return Shortcut(verdict, error, self.centre, self.scale)

    def error_if_it_fits(self, coefficients: list[float], errors: Floats) -> float | None:
        """`errors` are computed in float64. Where that leaves a doubt, rationals decide."""
        degree = max((k for k, it in enumerate(coefficients) if it), default=0)
        sizes = polyval(np.abs(self.u), np.abs(coefficients)) * (degree > 0) + np.abs(errors)
        doubt = sizes * gamma(8 * degree + 8) + (1 + np.abs(coefficients).sum()) * 64 * TINY
        most = np.where((errors == 0) & (degree == 0), 0, np.abs(errors) + doubt)
        doubtful = ~(most <= -float_above(-self.tolerance))
        if np.count_nonzero(doubtful) > _MOST_EXACT:
            return None
        error, exact = float(most[~doubtful].max(initial=0)), [*map(Fraction, coefficients[::-1])]
        places = np.flatnonzero(doubtful)
        for place in places[np.argsort(-most[places])].tolist():
            (u,), (y,) = self.exact([place])
            if (size := abs(reduce(lambda total, c: total * u + c, exact) - y)) > self.tolerance:
                return None
            error = max(error, float_above(size))
        return error


def _exchanged(reference: list[int], first_is_above: bool, place: int, is_above: bool) -> list[int]:
    """Bring `place` into the reference so that the signs of the errors still alternate."""
    at = bisect(reference, place)
    like_next = is_above == (first_is_above == (at % 2 == 0))
    if at == 0 and not like_next:
        return [place, *reference[:-1]]
    if at == len(reference) and like_next:
        return [*reference[1:], place]
    out = at if like_next else at - 1
    return [*reference[:out], place, *reference[out + 1 :]]


def _first_reference(table: _Table, size: int) -> list[int]:
    """Distinct states near Chebyshev's points."""
    nodes = -np.cos(np.linspace(0, np.pi, size)) * table.u[-1]
    shifts = np.maximum.accumulate(table.u.searchsorted(nodes) - np.arange(size))
    return list(map(int, np.minimum(shifts, len(table.u) - size) + np.arange(size)))


def require_asked_well(degree: int, tolerance: Fraction) -> None:
    if degree < 0 or tolerance < 0:
        raise BadInput("a degree and a tolerance must be at least 0")
    if degree > MAX_DEGREE:
        raise NotCovered(f"degrees stop at {MAX_DEGREE}")


def fit_or_refute(x: Floats, y: Floats, degree: int, tolerance: Fraction) -> Shortcut:
    """For ascending finite `x`."""
    require_asked_well(degree, tolerance)
    with np.errstate(all="ignore"):
        table = _Table(x, y, tolerance)
        for place in np.flatnonzero(~np.isfinite(y))[:1]:
            return table.answer("refuted", math.inf)._replace(witness=[float(x[place])])
        return _search(table, degree)


def _search(table: _Table, degree: int) -> Shortcut:
    count = len(table.x)
    reference, level = _first_reference(table, min(degree + 2, count)), Fraction(0)
    by_value = table.u.searchsorted(np.linspace(table.u[0], table.u[-1], _SAMPLE)).clip(
        0, count - 1
    )
    sample = np.union1d(by_value, np.arange(0, count, -(-count // _SAMPLE)))
    for _ in range(_MOST_EXCHANGES):
        u, y = table.exact(reference)
        level = _levelled(u, y) if count > degree + 1 else level
        if abs(level) > table.tolerance:
            least = -float_above(-abs(level))
            return table.answer("refuted", least)._replace(witness=table.x[reference].tolist())
        aims = [value - level * (-1) ** k for k, value in enumerate(y)]
        exact = _interpolate(u[: degree + 1], aims[: degree + 1])
        coefficients = [max(-1e300, min(float_above(it), 1e300)) for it in exact]
        errors = table.y[sample] - polyval(table.u[sample], coefficients)
        worst = int(np.abs(errors).argmax())
        place, error = int(sample[worst]), errors[worst]
        if abs(error) <= float_above(table.tolerance) or place in reference:
            errors = table.y - polyval(table.u, coefficients)
            if (most := table.error_if_it_fits(coefficients, errors)) is not None:
                return table.answer("exhausted", most)._replace(coefficients=coefficients)
            place = int(np.abs(errors).argmax())
            sample, error = np.union1d(sample, [place]), errors[place]
            if place in reference:
                break
        reference = _exchanged(reference, level >= 0, place, bool(error > 0))
    return table.answer("unknown", -float_above(-abs(level)))
