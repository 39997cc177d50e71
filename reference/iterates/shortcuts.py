"""Whether a polynomial of a given degree comes within a tolerance of a table.

Remez's exchange looks for the best one. Either answer is then established exactly. A fit is
checked at every state. A refutation is degree + 2 states on which the best polynomial errs by more
than the tolerance with alternating signs, so that no other does better (de la Vallée Poussin).

The *reference* is the degree + 2 states that the exchange works on, as places in the table.
Polynomials are in u = (x - centre)/scale, which lies in [-1, 1].
"""

import math
from bisect import bisect
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from fpcheck.reference.arrays import Floats, Integers
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.robustness.upward import TINY, float_above, float_below, gamma

MAX_DEGREE = 24
_MOST_EXCHANGES = 400
_MOST_EXACT_CHECKS = 2**17
_SAMPLE_SIZE = 2**14  # the worst state is sought in a sample first
_LARGEST_COEFFICIENT = 1e300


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


def require_asked_well(degree: int, tolerance: Fraction) -> None:
    """Refuse a degree or a tolerance that `fit_or_refute` does not take."""
    if degree < 0 or tolerance < 0:
        raise BadInput("a degree and a tolerance must be at least 0")
    if degree > MAX_DEGREE:
        raise NotCovered(f"degrees stop at {MAX_DEGREE}")


def fit_or_refute(x: Floats, y: Floats, degree: int, tolerance: Fraction) -> Shortcut:
    """Fit a polynomial to y, or show that none fits. `x` must be finite and ascending."""
    require_asked_well(degree, tolerance)
    with np.errstate(all="ignore"):
        table = _Table(x, y, tolerance)
        not_finite = np.flatnonzero(~np.isfinite(y))
        if len(not_finite):
            return table.answer("refuted", math.inf, witness=[float(x[not_finite[0]])])
        return _search(table, degree)


class _Table:
    """The points to fit, and the tolerance."""

    def __init__(self, x: Floats, y: Floats, tolerance: Fraction) -> None:
        self.x = x
        self.y = y
        self.tolerance = tolerance
        self.centre = float(x[0] / 2 + x[-1] / 2)
        self.scale = math.ldexp(1, min(math.frexp(x[-1] - self.centre)[1], 1023))
        self.u = (x - self.centre) / self.scale

    def exact_u(self, place: int) -> Fraction:
        return (Fraction(self.x[place]) - Fraction(self.centre)) / Fraction(self.scale)

    def answer(
        self,
        verdict: Literal["exhausted", "refuted", "unknown"],
        error: float,
        *,
        coefficients: Sequence[float] = (),
        witness: Sequence[float] = (),
    ) -> Shortcut:
        return Shortcut(
            verdict=verdict,
            error=error,
            centre=self.centre,
            scale=self.scale,
            coefficients=coefficients,
            witness=witness,
        )

    def error_if_it_fits(self, coefficients: list[float], errors: Floats) -> float | None:
        """A bound on the polynomial's error, if that is shown to be within the tolerance.

        `errors` are computed in float64. Where that leaves a doubt, rationals decide.
        """
        bounds = self._error_bounds(coefficients, errors)
        is_certain = bounds <= float_below(self.tolerance)
        doubtful = np.flatnonzero(~is_certain)
        if len(doubtful) > _MOST_EXACT_CHECKS:
            return None
        largest = float(bounds[is_certain].max(initial=0))
        exact_coefficients = [Fraction(coefficient) for coefficient in coefficients]
        for place in doubtful[np.argsort(-bounds[doubtful])].tolist():
            value = _evaluate(exact_coefficients, self.exact_u(place))
            error = abs(value - Fraction(self.y[place]))
            if error > self.tolerance:
                return None
            largest = max(largest, float_above(error))
        return largest

    def _error_bounds(self, coefficients: list[float], errors: Floats) -> Floats:
        """At least the exact |error| at each state, from the errors in float64."""
        degree = max((k for k, coefficient in enumerate(coefficients) if coefficient), default=0)
        sizes = np.abs(errors)
        rounded_sizes = sizes
        if degree > 0:  # a constant is evaluated exactly
            rounded_sizes = polyval(np.abs(self.u), np.abs(coefficients)) + sizes
        underflows = (1 + np.abs(coefficients).sum()) * 64 * TINY
        doubt = rounded_sizes * gamma(8 * degree + 8) + underflows
        return np.where((errors == 0) & (degree == 0), 0, sizes + doubt)


def _search(table: _Table, degree: int) -> Shortcut:
    """Remez's exchange: bring the worst state into the reference until the answer is known."""
    count = len(table.x)
    reference = _first_reference(table, min(degree + 2, count))
    sample = _first_sample(table)
    level = Fraction(0)  # the signed error at the first state of the reference
    for _ in range(_MOST_EXCHANGES):
        u = [table.exact_u(place) for place in reference]
        y = [Fraction(table.y[place]) for place in reference]
        if count > degree + 1:  # with fewer states, a polynomial passes through them all
            level = _levelled_error(u, y)
        if abs(level) > table.tolerance:
            witness = table.x[reference].tolist()
            return table.answer("refuted", float_below(abs(level)), witness=witness)
        coefficients = _levelled_polynomial(u[: degree + 1], y[: degree + 1], level)
        errors = table.y[sample] - polyval(table.u[sample], coefficients)
        in_sample = int(np.abs(errors).argmax())
        worst, error = int(sample[in_sample]), errors[in_sample]
        if abs(error) <= float_above(table.tolerance) or worst in reference:
            # The sample has no more to show, so try every state.
            errors = table.y - polyval(table.u, coefficients)
            bound = table.error_if_it_fits(coefficients, errors)
            if bound is not None:
                return table.answer("exhausted", bound, coefficients=coefficients)
            worst = int(np.abs(errors).argmax())
            if worst in reference:
                break
            error = errors[worst]
            sample = np.union1d(sample, [worst])
        reference = _exchanged(reference, worst, first_is_above=level >= 0, is_above=error > 0)
    return table.answer("unknown", float_below(abs(level)))


def _first_reference(table: _Table, size: int) -> list[int]:
    """Distinct states near Chebyshev's points."""
    nodes = -np.cos(np.linspace(0, np.pi, size)) * table.u[-1]
    # With k taken from the k-th place, distinct places are those that do not descend.
    ranks = np.arange(size)
    shifts = np.maximum.accumulate(table.u.searchsorted(nodes) - ranks)
    return [int(place) for place in np.minimum(shifts, len(table.u) - size) + ranks]


def _first_sample(table: _Table) -> Integers:
    """States spread evenly by value, and others spread evenly by place."""
    count = len(table.u)
    by_value = table.u.searchsorted(np.linspace(table.u[0], table.u[-1], _SAMPLE_SIZE))
    by_place = np.arange(0, count, math.ceil(count / _SAMPLE_SIZE))
    return np.union1d(by_value.clip(0, count - 1), by_place)


def _exchanged(
    reference: list[int], place: int, *, first_is_above: bool, is_above: bool
) -> list[int]:
    """Bring `place` into the reference so that the signs of the errors still alternate."""
    position = bisect(reference, place)
    next_is_above = first_is_above if position % 2 == 0 else not first_is_above
    is_like_next = is_above == next_is_above
    if position == 0 and not is_like_next:
        return [place, *reference[:-1]]
    if position == len(reference) and is_like_next:
        return [*reference[1:], place]
    replaced = position if is_like_next else position - 1
    return [*reference[:replaced], place, *reference[replaced + 1 :]]


def _levelled_error(u: Sequence[Fraction], y: Sequence[Fraction]) -> Fraction:
    """The h for which some polynomial of degree len(u) - 2 errs by h, -h, h, ... at ascending u."""
    weights = [Fraction(1) / math.prod(a - b for b in u if b != a) for a in u]
    signed = sum(weight * (-1) ** k for k, weight in enumerate(weights))
    return Fraction(sum(weight * value for weight, value in zip(weights, y, strict=True)) / signed)


def _levelled_polynomial(u: list[Fraction], y: list[Fraction], level: Fraction) -> list[float]:
    """float64 coefficients of the polynomial that errs by level, -level, ... at these points."""
    targets = [value - level * (-1) ** k for k, value in enumerate(y)]
    return [
        max(-_LARGEST_COEFFICIENT, min(float_above(coefficient), _LARGEST_COEFFICIENT))
        for coefficient in _interpolate(u, targets)
    ]


def _interpolate(u: Sequence[Fraction], y: Sequence[Fraction]) -> list[Fraction]:
    """Coefficients from the constant up, by Newton's divided differences."""
    differences = list(y)
    for order in range(1, len(u)):
        for k in reversed(range(order, len(u))):
            differences[k] = (differences[k] - differences[k - 1]) / (u[k] - u[k - order])
    coefficients: list[Fraction] = []
    for point, difference in zip(reversed(u), reversed(differences), strict=True):
        # Horner's step on polynomials: p becomes (difference + u·p) - point·p.
        raised, padded = [difference, *coefficients], [*coefficients, Fraction(0)]
        coefficients = [a - point * b for a, b in zip(raised, padded, strict=True)]
    return coefficients


def _evaluate(coefficients: Sequence[Fraction], u: Fraction) -> Fraction:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * u + coefficient
    return total
