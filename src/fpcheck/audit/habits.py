"""The evidence for a flush or a lost tail. It lies in a kernel's results around the wrong ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats, Mask

_REGION_EDGES = [-1.0, 0.0, 1.0]  # a kernel may flush in one region of x, and cancel in another


class Outcomes(NamedTuple):
    """A kernel's σ or σ′ at some inputs. `wrong` marks the results beyond the tolerance."""

    x: Floats
    got: Floats
    expected: Floats
    wrong: Mask

    def select(self, chosen: Mask | NDArray[np.intp]) -> "Outcomes":
        return Outcomes(self.x[chosen], self.got[chosen], self.expected[chosen], self.wrong[chosen])

    def least_binade_is_intact(self, sizes: Floats) -> bool:
        """Whether the results are roughly right where `sizes` are least."""
        if not len(sizes):
            return False
        least = self.select((sizes / 2 < sizes.min()) & np.isfinite(self.expected))
        is_near = np.abs(least.got - least.expected) <= np.abs(least.expected) / 4
        return bool((is_near | ~least.wrong).all())


class Tail(NamedTuple):
    """The kernel gives `level` wherever |x| is beyond `start`."""

    level: float = np.nan
    start: float = np.inf


def _regions(x: Floats) -> NDArray[np.intp]:
    return np.searchsorted(_REGION_EDGES, x)


def _tail_reached_too_soon(outward: Outcomes, limit: float) -> Tail:
    """The kernel holds the limit from some x on, all the way to where σ itself reaches it."""
    x, got, expected, wrong = outward.select(np.isfinite(outward.got))
    if not len(x):
        return Tail()
    level = 0.0 if np.isnan(limit) and expected[-1] == 0 else limit
    on_the_way = np.flatnonzero(expected != level)
    if not len(on_the_way):
        return Tail()
    off_the_level = np.flatnonzero(got[: on_the_way[-1] + 2] != level)
    start = abs(float(x[off_the_level[-1]])) if len(off_the_level) else 0.0
    is_lost = wrong & (got == level) & (np.abs(x) > start) & (np.abs(x) >= 1)
    return Tail(level, start) if is_lost.any() else Tail()


class Habits:
    """What a survey in ascending order shows. `limits` are the function's at -∞ and +∞."""

    def __init__(self, fmt: Format, survey: Outcomes, limits: Floats) -> None:
        self.least_normal = 2.0**fmt.emin
        zero = np.flatnonzero(survey.x == 0)[-1]
        self.got_at_zero, self.expected_at_zero = survey.got[zero], survey.expected[zero]
        self.wrong_at_zero = bool(survey.wrong[zero])

        survey = survey.select(~np.isnan(survey.expected))
        below = survey.select(np.flatnonzero(survey.x < 0)[::-1])
        above = survey.select(survey.x > 0)
        self.flushes_inputs = [self._reads_subnormals_as_zero(side) for side in (below, above)]
        self.tails = list(map(_tail_reached_too_soon, (below, above), limits))
        self.flushes_results = [
            self._returns_zero_for_subnormals(survey, _regions(survey.x) == region)
            for region in range(len(_REGION_EDGES) + 1)
        ]

    def _is_subnormal(self, values: Floats) -> Mask:
        return np.asarray((values != 0) & (np.abs(values) < self.least_normal))

    def _is_tiny(self, expected: Floats) -> Mask:
        """The least normal counts, since it may have been subnormal before rounding."""
        return np.asarray((expected != 0) & (np.abs(expected) <= self.least_normal))

    def _fits_a_zero_input(self, x: Floats, got: Floats, expected: Floats) -> Mask:
        """If the result at 0 is wrong in the same way, reading x as 0 explains nothing."""
        is_explained = (expected != self.expected_at_zero) | (not self.wrong_at_zero)
        return np.asarray(self._is_subnormal(x) & (got == self.got_at_zero) & is_explained)

    def _reads_subnormals_as_zero(self, side: Outcomes) -> bool:
        """Every subnormal gives what 0 gives, and that stops at the least normal input."""
        is_subnormal = self._is_subnormal(side.x)
        subnormal, normal = side.select(is_subnormal), side.select(~is_subnormal)
        explained = self._fits_a_zero_input(subnormal.x, subnormal.got, subnormal.expected)
        return bool(
            (subnormal.got == self.got_at_zero).all()
            and (subnormal.wrong & explained).any()
            and normal.least_binade_is_intact(np.abs(normal.x))
            and normal.got[0] != self.got_at_zero
        )

    def _returns_zero_for_subnormals(self, survey: Outcomes, region: Mask) -> bool:
        """Every subnormal result is 0, and the normal results just above them are there."""
        subnormal = survey.select(region & self._is_subnormal(survey.expected))
        rounded_up = (np.abs(subnormal.got) >= self.least_normal) & ~subnormal.wrong
        if not subnormal.wrong.any() or not ((subnormal.got == 0) | rounded_up).all():
            return False
        is_normal = (np.abs(survey.expected) > self.least_normal) & ~self._is_subnormal(survey.x)
        if (is_normal & region).any():
            is_normal &= region
        normal = survey.select(is_normal)
        if (normal.wrong & (normal.got == 0)).any():
            return False
        return normal.least_binade_is_intact(np.abs(normal.expected))

    def flushed(self, x: Floats, got: Floats, expected: Floats) -> Mask:
        """Which of these differences come from a flush."""
        by_input = np.take(self.flushes_inputs, x > 0) & self._fits_a_zero_input(x, got, expected)
        by_result = np.take(self.flushes_results, _regions(x)) & self._is_tiny(expected)
        return np.asarray(by_input | (by_result & (got == 0)))

    def lost(self, x: Floats, got: Floats) -> Mask:
        """Which of these differences lie in a lost tail."""
        level, start = np.take(self.tails, x > 0, axis=0).T
        return np.asarray((got == level) & (np.abs(x) > start) & (np.abs(x) >= 1))
