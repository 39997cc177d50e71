"""Naming the kind of each difference between a kernel and the correctly rounded function."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import RoundedActivation
from fpcheck.reference.activations.features import Kink
from fpcheck.reference.arrays import Floats, Mask, same_bits
from fpcheck.reference.operations import signed_ulps

QUANTITIES = ("value", "derivative")


class Kind(IntEnum):
    """Gravest first. Those from `KINK` on are reported without failing."""

    NAN = 1
    OVERFLOW = 2
    WRONG_SIGN = 3
    LOST_TAIL = 4
    FLUSHED_SUBNORMAL = 5
    OUT_OF_RANGE = 6
    NOT_MONOTONE = 7
    DEPENDS_ON_LAYOUT = 8
    BEYOND_MAX_ULPS = 9
    KINK = 10
    SIGN_OF_ZERO = 11
    LAST_BIT = 12
    NON_FINITE_INPUT = 13

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def fails(self) -> bool:
        return self < Kind.KINK


class Observation(NamedTuple):
    """Ascending inputs, and rows for σ and σ′. `got` lacks the second if the kernel gives none."""

    x: Floats
    got: Floats
    expected: Floats

    def joined(self, other: "Observation") -> "Observation":
        order = np.argsort(np.concatenate([self.x, other.x]), kind="stable")
        return Observation(*(np.hstack(it)[..., order] for it in zip(self, other, strict=True)))


class Judge:
    """Classifies differences. It learns a kernel's habits from one look over the whole range."""

    def __init__(
        self, activation: RoundedActivation, kinks: list[Kink], max_ulps: float, survey: Observation
    ) -> None:
        self.format, self.kinks, self.max_ulps = activation.format, kinks, max_ulps
        self.limits = np.array([activation.at(-np.inf), activation.at(np.inf)]).T
        self.at_zero = survey.got[:, survey.x == 0][:, -1]
        self.ranges: list[list[float]] = []
        self.habits = np.zeros((2, 4), np.int8)
        for order, got in enumerate(survey.got):
            expected = survey.expected[order][np.isfinite(survey.expected[order])]
            extremes = (expected.min(), expected.max()) if len(expected) else (np.nan, np.nan)
            self.ranges.append([it if it in self.limits[order] else np.nan for it in extremes])
            self._learn_habits(order, survey.x, got, survey.expected[order])

    def _is_subnormal(self, values: Floats) -> Mask:
        return np.asarray((values != 0) & (np.abs(values) < 2.0**self.format.emin))

    @staticmethod
    def _region(x: Floats) -> NDArray[np.intp]:
        return np.searchsorted([-1.0, 0.0, 1.0], x)

    def _suspects(self, order: int, x: Floats, got: Floats, expected: Floats) -> tuple[Mask, Mask]:
        """Which results a flush would explain, and which have reached the limit too soon."""
        flushed = self._is_subnormal(x) & (got == self.at_zero[order])
        flushed |= self._is_subnormal(expected) & (got == 0)
        limit = self.limits[order][(x > 0).astype(np.intp)]
        return flushed, (np.abs(x) >= 1) & ((got == 0) | (got == limit))

    def _learn_habits(self, order: int, x: Floats, got: Floats, expected: Floats) -> None:
        """In each region of x, whether results that vanish are a lost tail or a flush.

        A flush stops at the subnormals, and leaves none among the results.
        """
        wrong = (np.abs(signed_ulps(self.format, got, expected)) > self.max_ulps) & ~np.isnan(
            expected
        )
        wrong &= ~np.isin(x, [kink.x for kink in self.kinks])
        flushed, lost = self._suspects(order, x, got, expected)
        regions = self._region(x)
        for region in range(4):
            here = regions == region
            reaches_normals = (here & wrong & (got == 0) & ~flushed).any()
            tail_has_subnormals = region in (0, 3) and self._is_subnormal(got[here]).any()
            if (here & wrong & flushed).any() and not (reaches_normals or tail_has_subnormals):
                self.habits[order, region] = Kind.FLUSHED_SUBNORMAL
            elif (here & wrong & lost).any():
                self.habits[order, region] = Kind.LOST_TAIL

    def kinds(self, order: int, seen: Observation) -> NDArray[np.int8]:
        """For each input its gravest `Kind`, or 0 if the kernel is right or there is no answer."""
        differs = ~same_bits(seen.got[order], seen.expected[order]) & ~np.isnan(
            seen.expected[order]
        )
        x, got, expected = seen.x[differs], seen.got[order][differs], seen.expected[order][differs]
        beyond = np.abs(signed_ulps(self.format, got, expected)) > self.max_ulps
        flushed, lost = self._suspects(order, x, got, expected)
        habit, (low, high) = self.habits[order, self._region(x)], self.ranges[order]
        # A bound such as SELU's is itself rounded, so a kernel may miss it by a last bit.
        outside = (got < low) & (beyond | (low % 1 == 0)) | (got > high) & (
            beyond | (high % 1 == 0)
        )
        tests = {
            Kind.SIGN_OF_ZERO: got == expected,
            Kind.NAN: np.isnan(got),
            Kind.OVERFLOW: np.isinf(got) & np.isfinite(expected),
            Kind.KINK: self._is_convention(x, got) & (order == 1),
            Kind.WRONG_SIGN: np.sign(got) * np.sign(expected) < 0,
            Kind.FLUSHED_SUBNORMAL: flushed & (habit == Kind.FLUSHED_SUBNORMAL),
            Kind.LOST_TAIL: lost & (beyond | (habit == Kind.LOST_TAIL)),
            Kind.OUT_OF_RANGE: outside,
            Kind.BEYOND_MAX_ULPS: beyond,
        }
        kinds = np.zeros(len(seen.x), np.int8)
        kinds[differs] = np.select(list(tests.values()), list(tests), Kind.LAST_BIT)
        return kinds

    def _is_convention(self, x: Floats, got: Floats) -> Mask:
        """At a kink, anything from the one slope to the other."""
        allowed = np.zeros(len(x), np.bool_)
        for kink in self.kinks:
            here = np.flatnonzero(x == kink.x)
            nearest = np.clip(got[here], np.nanmin(kink[1:]), np.nanmax(kink[1:]))
            allowed[here] = np.abs(signed_ulps(self.format, got[here], nearest)) <= self.max_ulps
        return allowed

    def reversals(self, seen: Observation, kinds: NDArray[np.int8]) -> Floats:
        """By how many ulps each value has gone against σ since the input before it."""
        got, (expected, slope) = seen.got[0], seen.expected
        suspect = np.flatnonzero((kinds[1:] != 0) | (kinds[:-1] != 0)) + 1
        sound = np.isfinite(got) & np.isfinite(expected)
        suspect = suspect[
            sound[suspect] & sound[suspect - 1] & (seen.x[suspect] != seen.x[suspect - 1])
        ]
        rise = expected[suspect] - expected[suspect - 1]
        direction = np.copysign(1, np.where(rise == 0, slope[suspect], rise))
        against = np.zeros(len(got))
        against[suspect] = -direction * signed_ulps(self.format, got[suspect], got[suspect - 1])
        return against
