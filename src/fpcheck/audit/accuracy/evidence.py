"""The evidence that a kernel flushes subnormals to zero, or loses a tail of the function.

One wrong result shows neither. The evidence lies in the results around it, in the survey.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats, Mask

_REGION_EDGES = [-1.0, 0.0, 1.0]  # a kernel may flush in one region of x, and cancel in another


class Landmarks(NamedTuple):
    """The numbers with which a rule compares an input, a result and an expected result.

    A sweep takes differences that compare alike with all of these to be of one kind. So a rule must
    list every number that it compares with.
    """

    x: Floats
    got: Floats
    expected: Floats

    @classmethod
    def of(cls, *, x: list[float], got: list[float], expected: list[float]) -> "Landmarks":
        return cls(x=_distinct(x), got=_distinct(got), expected=_distinct(expected))

    def joined(self, other: "Landmarks") -> "Landmarks":
        return Landmarks(*map(np.union1d, self, other))


def _distinct(numbers: list[float]) -> Floats:
    array = np.array(numbers, np.float64)
    return np.unique(array[~np.isnan(array)])


class Outcomes(NamedTuple):
    """A kernel's values, or its derivatives. `is_wrong` marks the errors beyond the tolerance."""

    x: Floats
    got: Floats
    expected: Floats
    is_wrong: Mask

    def select(self, chosen: Mask | NDArray[np.intp]) -> "Outcomes":
        return Outcomes(
            x=self.x[chosen],
            got=self.got[chosen],
            expected=self.expected[chosen],
            is_wrong=self.is_wrong[chosen],
        )

    def with_expected_results(self) -> "Outcomes":
        return self.select(~np.isnan(self.expected))

    def sides(self) -> tuple["Outcomes", "Outcomes"]:
        """The negative and the positive inputs of ascending outcomes, each outward from 0."""
        return self.select(np.flatnonzero(self.x < 0)[::-1]), self.select(self.x > 0)

    def least_binade_is_intact(self, sizes: Floats) -> bool:
        """Whether the results are roughly right where `sizes` are within twice their least."""
        if not len(sizes):
            return False
        least = self.select((sizes / 2 < sizes.min()) & np.isfinite(self.expected))
        is_near = np.abs(least.got - least.expected) <= np.abs(least.expected) / 4
        return bool((is_near | ~least.is_wrong).all())


class _Tail(NamedTuple):
    """The kernel gives `level` wherever |x| is beyond `start`."""

    level: float
    start: float

    def holds(self, x: Floats, got: Floats) -> Mask:
        """Which results lie in this tail. One counts from |x| = 1, so that no flush is a tail."""
        return np.asarray((got == self.level) & (np.abs(x) > self.start) & (np.abs(x) >= 1))


_NO_TAIL = _Tail(level=np.nan, start=np.inf)


class LostTails:
    """The tails in which a kernel reaches the function's limit too soon, on either side of 0.

    `survey` is in ascending order, and `limits` are the function's at -∞ and +∞.
    """

    def __init__(self, survey: Outcomes, limits: Floats) -> None:
        negative, positive = survey.with_expected_results().sides()
        self._negative = _lost_tail(negative, limits[0])
        self._positive = _lost_tail(positive, limits[1])

    def explain(self, x: Floats, got: Floats) -> Mask:
        """Which of these differences lie in a lost tail."""
        return np.where(x > 0, self._positive.holds(x, got), self._negative.holds(x, got))

    @property
    def landmarks(self) -> Landmarks:
        x = [-self._negative.start, -1, 0, 1, self._positive.start]
        return Landmarks.of(x=x, got=[self._negative.level, self._positive.level], expected=[])


def _lost_tail(side: Outcomes, limit: float) -> _Tail:
    """The kernel must keep to the limit from some x on, until the function has reached it too."""
    side = side.select(np.isfinite(side.got))
    if not len(side.x):
        return _NO_TAIL
    level = limit
    if np.isnan(limit) and side.expected[-1] == 0:  # no limit is known, but the values die out
        level = 0.0

    function_off_level = np.flatnonzero(side.expected != level)
    if not len(function_off_level):
        return _NO_TAIL
    function_arrives = function_off_level[-1] + 1
    kernel_off_level = np.flatnonzero(side.got[: function_arrives + 1] != level)
    start = abs(float(side.x[kernel_off_level[-1]])) if len(kernel_off_level) else 0.0

    tail = _Tail(level=level, start=start)
    has_wrong_results = (side.is_wrong & tail.holds(side.x, side.got)).any()
    return tail if has_wrong_results else _NO_TAIL


def _region_of(x: Floats) -> NDArray[np.intp]:
    return np.searchsorted(_REGION_EDGES, x)


class Flushes:
    """Where a kernel reads subnormal inputs as 0, and where it returns 0 for subnormal results.

    `survey` is in ascending order, and `zero` is the outcome at that one input.
    """

    def __init__(self, fmt: Format, survey: Outcomes, zero: Outcomes) -> None:
        self._least_normal = 2.0**fmt.emin
        self._got_at_zero = zero.got[0]
        self._expected_at_zero = zero.expected[0]
        self._is_wrong_at_zero = bool(zero.is_wrong[0])

        survey = survey.with_expected_results()
        negative, positive = survey.sides()
        self._flushes_negative_inputs = self._flushes_inputs(negative)
        self._flushes_positive_inputs = self._flushes_inputs(positive)
        regions = _region_of(survey.x)
        self._regions_with_flushed_results = [
            region
            for region in range(len(_REGION_EDGES) + 1)
            if self._flushes_results(survey, regions == region)
        ]

    def explain(self, x: Floats, got: Floats, expected: Floats) -> Mask:
        """Which of these differences come from a flush."""
        on_flushing_side = np.where(
            x > 0, self._flushes_positive_inputs, self._flushes_negative_inputs
        )
        input_flushed = on_flushing_side & self._seems_read_as_zero(x, got, expected)

        in_flushing_region = np.isin(_region_of(x), self._regions_with_flushed_results)
        # The least normal counts, since it may have been subnormal before rounding.
        is_tiny = (expected != 0) & (np.abs(expected) <= self._least_normal)
        result_flushed = in_flushing_region & is_tiny & (got == 0)
        return np.asarray(input_flushed | result_flushed)

    @property
    def landmarks(self) -> Landmarks:
        subnormal_edges = [-self._least_normal, 0, self._least_normal]
        return Landmarks.of(
            x=[*_REGION_EDGES, *subnormal_edges],
            got=[0, self._got_at_zero],
            expected=[*subnormal_edges, self._expected_at_zero],
        )

    def _is_subnormal(self, values: Floats) -> Mask:
        return np.asarray((values != 0) & (np.abs(values) < self._least_normal))

    def _seems_read_as_zero(self, x: Floats, got: Floats, expected: Floats) -> Mask:
        seems_so = self._is_subnormal(x) & (got == self._got_at_zero)
        if self._is_wrong_at_zero:  # reading x as 0 does not explain the very error that 0 has
            seems_so &= expected != self._expected_at_zero
        return np.asarray(seems_so)

    def _flushes_inputs(self, side: Outcomes) -> bool:
        """Every subnormal gives what 0 gives, and that stops at the least normal input."""
        is_subnormal = self._is_subnormal(side.x)
        subnormal, normal = side.select(is_subnormal), side.select(~is_subnormal)
        is_explained = self._seems_read_as_zero(subnormal.x, subnormal.got, subnormal.expected)
        return bool(
            (subnormal.got == self._got_at_zero).all()
            and (subnormal.is_wrong & is_explained).any()
            and normal.least_binade_is_intact(np.abs(normal.x))
            and normal.got[0] != self._got_at_zero
        )

    def _flushes_results(self, survey: Outcomes, in_region: Mask) -> bool:
        """Every subnormal result is 0, and the normal results just above them are intact."""
        subnormal = survey.select(in_region & self._is_subnormal(survey.expected))
        is_rounded_up = (np.abs(subnormal.got) >= self._least_normal) & ~subnormal.is_wrong
        if not subnormal.is_wrong.any() or not ((subnormal.got == 0) | is_rounded_up).all():
            return False

        is_normal = (np.abs(survey.expected) > self._least_normal) & ~self._is_subnormal(survey.x)
        if (is_normal & in_region).any():  # if the region has none, those of the others must do
            is_normal &= in_region
        normal = survey.select(is_normal)
        if (normal.is_wrong & (normal.got == 0)).any():
            return False
        return normal.least_binade_is_intact(np.abs(normal.expected))
