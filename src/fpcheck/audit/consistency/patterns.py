"""The inputs that fill a layout, chosen so that a wrong element shows wherever it is."""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.observations import Observation
from fpcheck.reference.arrays import Floats, Integers, Mask

CYCLE_LENGTH = 62  # inputs; it is even, and no vector width divides it
_HALF_CYCLE = CYCLE_LENGTH // 2


class Pattern(NamedTuple):
    """Indices into the survey, and their upstream gradients, with a row for each call.

    A row is repeated until it fills a layout.
    """

    indices: Integers
    upstream: Floats


def _best_matches(*preferences: Mask) -> Integers:
    """The indices that meet each preference in turn. One that would leave none is passed over."""
    chosen = np.ones_like(preferences[0])
    for preference in preferences:
        if (chosen & preference).any():
            chosen &= preference
    return np.flatnonzero(chosen)


class Patterns:
    """Draws the same patterns in every audit. `special` holds indices into the survey.

    On the inputs of `not_zero`, a kernel that leaves an element at 0 is wrong. On those of
    `not_identity`, so is one that copies its input or its upstream gradient.
    """

    def __init__(self, survey: Observation, special: Integers) -> None:
        x = survey.x
        value, slope = survey.expected
        is_finite = np.isfinite(value) & np.isfinite(slope)
        is_ordinary = (np.abs(x) >= 1 / 8) & (np.abs(x) <= 8)
        self.not_zero = _best_matches(is_finite, value != 0, slope != 0, is_ordinary, x > 0)
        self.not_identity = _best_matches(is_finite, value != x, slope != 1, is_ordinary, x < 0)
        self._special = special
        self._survey_size = len(x)
        self._rng = np.random.default_rng(0)

    def cycles(self) -> Pattern:
        """Three short cycles.

        Over the first two, each position gets an input of `not_zero` under an upstream gradient of
        -1, and an input of `not_identity`. The third is drawn from the whole survey and its special
        points.
        """
        indices = np.empty((3, CYCLE_LENGTH), np.int64)
        upstream = np.ones((3, CYCLE_LENGTH))
        for row in (0, 1):
            has_not_zero = np.arange(CYCLE_LENGTH) % 2 == row
            indices[row, has_not_zero] = self._half_a_cycle(self.not_zero)
            indices[row, ~has_not_zero] = self._half_a_cycle(self.not_identity)
            upstream[row, has_not_zero] = -1

        anywhere = self._rng.integers(self._survey_size, size=_HALF_CYCLE)
        special = self._half_a_cycle(self._special)
        indices[2] = self._rng.permutation(np.append(anywhere, special))
        upstream[2] = np.where(self._rng.integers(2, size=CYCLE_LENGTH) == 1, -1, 1)
        return Pattern(indices=indices, upstream=upstream)

    def shuffled(self, size: int) -> Pattern:
        """As much of the survey as fits, for a code path that is wrong on a few inputs only."""
        indices = self._rng.permutation(self._survey_size)[np.newaxis, :size]
        return Pattern(indices=indices, upstream=np.ones(indices.shape))

    def _half_a_cycle(self, candidates: Integers) -> Integers:
        return candidates[self._rng.integers(len(candidates), size=_HALF_CYCLE)]
