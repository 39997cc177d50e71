"""The inputs that fill a layout, chosen so that a wrong element shows wherever it is."""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.judge import Observation
from fpcheck.reference.arrays import Floats, Integers, Mask

CYCLE = 62  # inputs; it is even, and no vector width divides it


class Filling(NamedTuple):
    """Places in the survey and their upstream gradients, repeated until they fill a layout.

    There is a row for each call.
    """

    places: Integers
    upstream: Floats


def _preferring(*wishes: Mask) -> Integers:
    """The places that meet each wish in turn. A wish that none of them meets is passed over."""
    chosen = np.ones_like(wishes[0])
    for wish in wishes:
        if (chosen & wish).any():
            chosen &= wish
    return np.flatnonzero(chosen)


class Fillings:
    """Draws the same fillings in every audit. `special` holds places in the survey."""

    def __init__(self, survey: Observation, special: Integers) -> None:
        x, (value, slope) = survey.x, survey.expected
        finite = np.isfinite(value) & np.isfinite(slope)
        ordinary = (np.abs(x) >= 1 / 8) & (np.abs(x) <= 8)
        self.not_zero = _preferring(finite, value != 0, slope != 0, ordinary, x > 0)
        self.not_passed = _preferring(finite, value != x, slope != 1, ordinary, x < 0)
        self.special, self.count = special, len(x)
        self.rng = np.random.default_rng(0)

    def _some(self, places: Integers) -> Integers:
        return places[self.rng.integers(len(places), size=CYCLE // 2)]

    def cycles(self) -> Filling:
        """Three short cycles.

        Over the first two, each position gets an input whose results are not 0, under an upstream
        gradient of -1, and one that neither passes through nor has slope 1. The third is drawn
        from the whole survey and its special points.
        """
        places, upstream = np.empty((3, CYCLE), np.int64), np.ones((3, CYCLE))
        for row in (0, 1):
            places[row, row::2] = self._some(self.not_zero)
            places[row, 1 - row :: 2] = self._some(self.not_passed)
            upstream[row, row::2] = -1
        anywhere = self.rng.integers(self.count, size=CYCLE // 2)
        places[2] = self.rng.permutation(np.append(anywhere, self._some(self.special)))
        upstream[2] = 1 - 2 * self.rng.integers(2, size=CYCLE)
        return Filling(places, upstream)

    def shuffled(self, size: int) -> Filling:
        """As much of the survey as fits, for a path that is wrong on a few inputs only."""
        places = self.rng.permutation(self.count)[None, :size]
        return Filling(places, np.ones(places.shape))
