"""Naming the kind of each difference between a kernel and the correctly rounded function."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit.accuracy.evidence import Flushes, Landmarks, LostTails, Outcomes
from fpcheck.audit.kinds import KINDS_BY_LABEL, Kind
from fpcheck.audit.observations import DERIVATIVE, VALUE, Observation
from fpcheck.audit.request import Request
from fpcheck.reference import Format, RoundedActivation, get_activation
from fpcheck.reference.activations.features import Kink, declared_points
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Mask, same_bits

_NO_DIFFERENCE = 0
_WIDEST_EXPONENT = 11  # bits
_FINE_FORMAT = Format(_WIDEST_EXPONENT, 23)
_INFINITIES = np.array([-np.inf, np.inf])


def kinds_among(kinds: NDArray[np.int8]) -> list[Kind]:
    """The kinds that occur in a result of `Classifier.kinds`, in their order."""
    present = np.flatnonzero(np.bincount(kinds)).tolist()
    return [Kind(number) for number in present if number != _NO_DIFFERENCE]


class _Bounds(NamedTuple):
    """A finite limit that the function never goes below, and one never above; or else NaN."""

    low: float
    high: float


class Classifier:
    """Classifies differences. It takes the evidence for flushes and lost tails from the survey."""

    def __init__(self, request: Request, kinks: list[Kink], survey: Observation) -> None:
        activation = request.activation
        self.format = activation.format
        self.max_ulps = request.max_ulps
        self.policy = request.policy
        self.declared_points = declared_points(activation)
        self._formula = activation.definition.formula
        declared_slopes = self.declared_points[DERIVATIVE]
        self._undeclared_kinks = [kink for kink in kinks if kink.x not in declared_slopes]
        self._trend = _trend(survey.expected[VALUE])

        # Each of these lists has an entry for each order.
        self._bounds: list[_Bounds] = []
        self._flushes: list[Flushes] = []
        self._lost_tails: list[LostTails] = []
        limits = activation.entries(_INFINITIES).numbers
        zero = _observation_of_zero(activation, survey)
        for order in survey.orders:
            outcomes = self._outcomes(order, survey)
            self._bounds.append(self._find_bounds(order, survey.expected[order], limits[order]))
            self._flushes.append(Flushes(self.format, outcomes, self._outcomes(order, zero)))
            self._lost_tails.append(LostTails(outcomes, limits[order]))

    def kinds(self, order: int, seen: Observation) -> NDArray[np.int8]:
        """For each input its `Kind`, or 0 if the kernel is right or there is no expected result."""
        got, expected = seen.got[order], seen.expected[order]
        differs = ~same_bits(got, expected) & ~np.isnan(expected)
        x, got, expected = seen.x[differs], got[differs], expected[differs]

        is_beyond = self._is_beyond_max_ulps(got, expected)
        is_beyond |= self._is_saturated(order, x, got, expected)
        is_undeclared = ~np.isin(x, self.declared_points[order])
        is_flushed = self._flushes[order].explain(x, got, expected) & is_undeclared
        is_in_lost_tail = self._lost_tails[order].explain(x, got) & is_undeclared
        fits = {  # an input gets the first kind that fits, or a later one if that is ignored
            Kind.SIGN_OF_ZERO: got == expected,
            Kind.NAN: np.isnan(got),
            Kind.OVERFLOW: np.isinf(got) & np.isfinite(expected),
            Kind.KINK: self._is_slope_of_a_kink(order, x, got),
            Kind.WRONG_SIGN: np.sign(got) * np.sign(expected) < 0,
            Kind.FLUSHED_SUBNORMAL: is_flushed,
            Kind.LOST_TAIL: is_in_lost_tail & ~is_flushed,  # a flush explains that much of a tail
            Kind.OUT_OF_RANGE: self._is_out_of_range(order, got, is_beyond),
            Kind.BEYOND_MAX_ULPS: is_beyond,
        }
        assigned = self.policy.assign({kind.label: does_fit for kind, does_fit in fits.items()})
        choices = [KINDS_BY_LABEL[label] for label in assigned]
        kinds = np.full(len(seen.x), _NO_DIFFERENCE, np.int8)
        kinds[differs] = np.select(list(assigned.values()), choices, default=Kind.LAST_BIT)
        return kinds

    def landmarks(self, order: int) -> Landmarks:
        """All that `kinds` compares with, but for `max_ulps` and the `unbounded` function."""
        own = Landmarks.of(
            x=[*self.declared_points[order], *(kink.x for kink in self._undeclared_kinks)],
            got=[-np.inf, 0, np.inf, *self._bounds[order]],
            expected=[-np.inf, 0, np.inf],
        )
        return own.joined(self._flushes[order].landmarks).joined(self._lost_tails[order].landmarks)

    @property
    def unbounded(self) -> RoundedActivation:
        """The function, rounded to the format's precision but with float64's range."""
        return get_activation(self._formula, Format(_WIDEST_EXPONENT, self.format.mantissa_bits))

    def reversals(self, seen: Observation, kinds: NDArray[np.int8]) -> Floats:
        """By how many ulps each value has moved against the function since the input before it.

        `kinds` are those of the values.
        """
        got, expected = seen.got[VALUE], seen.expected[VALUE]
        differs = kinds != _NO_DIFFERENCE
        is_finite = np.isfinite(got) & np.isfinite(expected)
        may_reverse = (
            (differs[:-1] | differs[1:])
            & (is_finite[:-1] & is_finite[1:])
            & (seen.x[:-1] != seen.x[1:])  # from -0 to 0 is no step
        )
        before = np.flatnonzero(may_reverse)
        after = before + 1

        direction = self.direction(
            expected[before], expected[after], slope=seen.expected[DERIVATIVE, after]
        )
        reversals = np.zeros(len(got))
        reversals[after] = -direction * signed_ulps(self.format, got[after], got[before])
        return reversals

    def direction(self, before: Floats, after: Floats, slope: Floats) -> NDArray[np.int64]:
        """1 where the function rises and -1 where it falls, even if its rounded values are tied."""
        is_negative = np.signbit(slope) & ~np.isnan(slope)  # a slope that underflows keeps its sign
        conditions = [after > before, after < before, slope > 0, is_negative]
        return np.select(conditions, [1, -1, 1, -1], default=self._trend)

    def _outcomes(self, order: int, survey: Observation) -> Outcomes:
        got, expected = survey.got[order], survey.expected[order]
        is_wrong = self._is_beyond_max_ulps(got, expected) & ~np.isnan(expected)
        is_wrong &= ~self._is_slope_of_a_kink(order, survey.x, got)
        return Outcomes(x=survey.x, got=got, expected=expected, is_wrong=is_wrong)

    def _find_bounds(self, order: int, expected: Floats, limits: Floats) -> _Bounds:
        """A coarse format rounds a small overshoot away, so a fine one is asked too."""
        fine = get_activation(self._formula, _FINE_FORMAT)
        fine_expected = fine.entries(np.arange(-128, 129) / 8).numbers[order]
        fine_limits = fine.entries(_INFINITIES).numbers[order]
        low = high = np.nan
        for limit, fine_limit in zip(limits.tolist(), fine_limits, strict=True):
            if not np.isfinite(limit):
                continue
            if not ((expected < limit).any() or (fine_expected < fine_limit).any()):
                low = limit
            if not ((expected > limit).any() or (fine_expected > fine_limit).any()):
                high = limit
        return _Bounds(low=low, high=high)

    def _is_beyond_max_ulps(self, got: Floats, expected: Floats) -> Mask:
        return np.asarray(np.abs(signed_ulps(self.format, got, expected)) > self.max_ulps)

    def _is_out_of_range(self, order: int, got: Floats, is_beyond: Mask) -> Mask:
        """A bound such as SELU's is itself rounded, so a kernel may miss it by a last bit."""
        low, high = self._bounds[order]
        is_below = (got < low) & (is_beyond | low.is_integer())
        is_above = (got > high) & (is_beyond | high.is_integer())
        return is_below | is_above

    def _is_saturated(self, order: int, x: Floats, got: Floats, expected: Floats) -> Mask:
        """The largest float is one step from ∞, but no last-bit error for a result far beyond it.

        So where ∞ is expected, the error is measured again in a format with more range.
        """
        is_saturated = np.zeros(len(x), np.bool_)
        seems_close = np.isinf(expected) & np.isfinite(got)
        seems_close &= ~self._is_beyond_max_ulps(got, expected)
        if seems_close.any() and self.format.exponent_bits < _WIDEST_EXPONENT:
            unbounded = self.unbounded.entries(x[seems_close]).numbers[order]
            ulps = np.abs(signed_ulps(self.unbounded.format, got[seems_close], unbounded))
            is_saturated[seems_close] = ulps > self.max_ulps
        return is_saturated

    def _is_slope_of_a_kink(self, order: int, x: Floats, got: Floats) -> Mask:
        """At a kink with no declared slope, any slope from the left to the right one will do."""
        is_allowed = np.zeros(len(x), np.bool_)
        if order == VALUE:
            return is_allowed
        for kink in self._undeclared_kinks:
            at_kink = np.flatnonzero(x == kink.x)
            slopes = [kink.slope, kink.left, kink.right]
            nearest_allowed = np.clip(got[at_kink], np.nanmin(slopes), np.nanmax(slopes))
            is_allowed[at_kink] = ~self._is_beyond_max_ulps(got[at_kink], nearest_allowed)
        return is_allowed


def _observation_of_zero(activation: RoundedActivation, survey: Observation) -> Observation:
    """If --range leaves 0 out, the kernel is taken to be right there."""
    zeros = np.flatnonzero(survey.x == 0)
    if len(zeros):
        return survey.select(zeros[-1:])
    expected = activation.entries(np.zeros(1)).numbers
    return Observation(x=np.zeros(1), got=expected, expected=expected)


def _trend(values: Floats) -> int:
    """1 if the values only rise, -1 if they only fall, and 0 if they do both or neither."""
    values = values[~np.isnan(values)]
    rises = (values[1:] > values[:-1]).any()
    falls = (values[1:] < values[:-1]).any()
    if rises == falls:
        return 0
    return 1 if rises else -1
