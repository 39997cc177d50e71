"""Naming the kind of each difference between a kernel and the correctly rounded function."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit.habits import Habits, Outcomes
from fpcheck.reference import Format, RoundedActivation, get_activation
from fpcheck.reference.activations.features import Kink, declared_points
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Mask, same_bits

QUANTITIES = ("value", "derivative")
_FINE_FORMAT = Format(11, 23)


class Kind(IntEnum):
    """Gravest first. Those from `KINK` on are reported without failing."""

    NAN = 1
    OVERFLOW = 2
    WRONG_SIGN = 3
    LOST_TAIL = 4
    FLUSHED_SUBNORMAL = 5
    OUT_OF_RANGE = 6
    NOT_MONOTONE = 7
    NOT_REPEATABLE = 8
    DEPENDS_ON_UPSTREAM = 9
    DEPENDS_ON_LAYOUT = 10
    BEYOND_MAX_ULPS = 11
    KINK = 12
    SIGN_OF_ZERO = 13
    LAST_BIT = 14
    NON_FINITE_INPUT = 15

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


def _bounds(activation: RoundedActivation, survey: Observation, limits: Floats) -> Floats:
    """For σ and σ′, the finite limit that it never goes below and the one never above, or NaN.

    A coarse format rounds a small overshoot away, so a fine one is asked too.
    """
    fine = get_activation(activation.definition.formula, _FINE_FORMAT)
    closely = fine.entries(np.append(np.arange(-128, 129) / 8, [-np.inf, np.inf])).numbers
    bounds = np.full((2, 2), np.nan)
    for order in (0, 1):
        for limit, fine_limit in zip(limits[order], closely[order, -2:], strict=True):
            for column, passes in enumerate((np.less, np.greater)):
                is_passed = passes(survey.expected[order], limit).any()
                is_passed |= passes(closely[order], fine_limit).any()
                if np.isfinite(limit) and not is_passed:
                    bounds[order, column] = limit
    return bounds


def _trend(values: Floats) -> int:
    """1 if the values never fall, -1 if they never rise, and 0 if they do both or neither."""
    values = values[~np.isnan(values)]
    return int((values[1:] > values[:-1]).any()) - int((values[1:] < values[:-1]).any())


class Judge:
    """Classifies differences. It learns a kernel's habits from one look over the whole range."""

    def __init__(
        self, activation: RoundedActivation, kinks: list[Kink], max_ulps: float, survey: Observation
    ) -> None:
        self.activation, self.format, self.max_ulps = activation, activation.format, max_ulps
        self.declared = declared_points(activation)
        self.free_kinks = [kink for kink in kinks if kink.x not in self.declared[1]]
        limits = activation.entries(np.array([-np.inf, np.inf])).numbers
        self.bounds = _bounds(activation, survey, limits)
        self.trend = _trend(survey.expected[0])
        self.habits = []
        for order, got in enumerate(survey.got):
            expected = survey.expected[order]
            wrong = self._is_beyond(got, expected) & ~np.isnan(expected)
            wrong &= ~self._is_convention(order, survey.x, got)
            outcomes = Outcomes(survey.x, got, expected, wrong)
            self.habits.append(Habits(self.format, outcomes, limits[order]))

    def _is_beyond(self, got: Floats, expected: Floats) -> Mask:
        return np.asarray(np.abs(signed_ulps(self.format, got, expected)) > self.max_ulps)

    def kinds(self, order: int, seen: Observation) -> NDArray[np.int8]:
        """For each input its gravest `Kind`, or 0 if the kernel is right or there is no answer."""
        got, expected = seen.got[order], seen.expected[order]
        differs = ~same_bits(got, expected) & ~np.isnan(expected)
        x, got, expected = seen.x[differs], got[differs], expected[differs]
        beyond = self._is_beyond(got, expected) | self._is_saturated(order, x, got, expected)
        habits, (low, high) = self.habits[order], self.bounds[order]
        # A bound such as SELU's is itself rounded, so a kernel may miss it by a last bit.
        below = (got < low) & (beyond | low.is_integer())
        above = (got > high) & (beyond | high.is_integer())
        undeclared = ~np.isin(x, self.declared[order])
        tests = {
            Kind.SIGN_OF_ZERO: got == expected,
            Kind.NAN: np.isnan(got),
            Kind.OVERFLOW: np.isinf(got) & np.isfinite(expected),
            Kind.KINK: self._is_convention(order, x, got),
            Kind.WRONG_SIGN: np.sign(got) * np.sign(expected) < 0,
            Kind.FLUSHED_SUBNORMAL: habits.flushed(x, got, expected) & undeclared,
            Kind.LOST_TAIL: habits.lost(x, got) & undeclared,
            Kind.OUT_OF_RANGE: below | above,
            Kind.BEYOND_MAX_ULPS: beyond,
        }
        kinds = np.zeros(len(seen.x), np.int8)
        kinds[differs] = np.select(list(tests.values()), list(tests), Kind.LAST_BIT)
        return kinds

    def _is_saturated(self, order: int, x: Floats, got: Floats, expected: Floats) -> Mask:
        """Ω is one step from ∞, but it is no last bit of a result far beyond Ω."""
        saturated = np.isinf(expected) & np.isfinite(got) & ~self._is_beyond(got, expected)
        if saturated.any() and self.format.exponent_bits < 11:
            wide = Format(11, self.format.mantissa_bits)
            unbounded = get_activation(self.activation.definition.formula, wide)
            truly = unbounded.entries(x[saturated]).numbers[order]
            saturated[saturated] = np.abs(signed_ulps(wide, got[saturated], truly)) > self.max_ulps
            return np.asarray(saturated)
        return np.zeros_like(saturated)

    def _is_convention(self, order: int, x: Floats, got: Floats) -> Mask:
        """At a kink whose slope is not declared, anything from the one slope to the other."""
        allowed = np.zeros(len(x), np.bool_)
        for kink in self.free_kinks if order == 1 else []:
            here = np.flatnonzero(x == kink.x)
            nearest = np.clip(got[here], np.nanmin(kink[1:]), np.nanmax(kink[1:]))
            allowed[here] = ~self._is_beyond(got[here], nearest)
        return allowed

    def reversals(self, seen: Observation, kinds: NDArray[np.int8]) -> Floats:
        """By how many ulps each value has gone against σ since the input before it."""
        got, (expected, slope) = seen.got[0], seen.expected
        suspect = np.flatnonzero((kinds[1:] != 0) | (kinds[:-1] != 0)) + 1
        sound = np.isfinite(got) & np.isfinite(expected)
        suspect = suspect[
            sound[suspect] & sound[suspect - 1] & (seen.x[suspect] != seen.x[suspect - 1])
        ]
        now, before, slope = expected[suspect], expected[suspect - 1], slope[suspect]
        falls = np.signbit(slope) & ~np.isnan(slope)  # an underflow keeps its sign
        direction = np.select(
            [now > before, now < before, slope > 0, falls], [1, -1, 1, -1], self.trend
        )
        against = np.zeros(len(got))
        against[suspect] = -direction * signed_ulps(self.format, got[suspect], got[suspect - 1])
        return against
