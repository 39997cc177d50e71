"""Whether changed results are further from the exact ones than they were.

Another order of summation makes some results better and others worse by chance. So a loss counts
only if chance does not explain it. docs/baselines.md states the rules.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fpcheck.conformance.baselines.exact_results import Exact
from fpcheck.reference import Format, get_format
from fpcheck.reference.arrays import Floats, Mask, same_bits

Trend = Literal["better", "as accurate", "worse"]

_CHANCE = 1e-6  # that equally accurate engines differ so one-sidedly
_FACTOR_IN_A_TRIAL = 2
_FACTOR_OVER_TRIALS = 1.25
_FACTOR_OF_AN_OUTLIER = 16
_NEGLIGIBLE_ULPS = 1 / 16


class Errors(NamedTuple):
    """Of the changed results of one trial, in ulps. `typical` is a mean that no outlier sways."""

    typical: float
    worst: float


class Accuracy(NamedTuple):
    """`reason` says which rule found the results worse. `excused` counts those not judged."""

    before: Errors
    after: Errors
    trend: Trend
    reason: str = ""
    excused: int = 0

    def describe(self) -> str:
        text = (
            f"error against the exact result {self.before.typical:.3g} ulps before and "
            f"{self.after.typical:.3g} after, at worst {self.before.worst:.3g} and "
            f"{self.after.worst:.3g}: {self.trend}"
        )
        return f"{text}, as {self.reason}" if self.reason else text


def compare_accuracy(fmt: Format, exact: Exact, recorded: Floats, present: Floats) -> Accuracy:
    """Of results in that format, some of which have changed."""
    is_changed = ~same_bits(recorded, present)
    may_overflow = _may_overflow_in_some_order(fmt, exact)
    is_excused = is_changed & may_overflow & ~np.isfinite(present)
    is_judged = is_changed & ~is_excused

    before = _measure(fmt, exact, recorded)
    after = _measure(fmt, exact, present)
    reason = _why_worse(before, after, is_judged)
    trend: Trend = "as accurate"
    if reason:
        trend = "worse"
    elif _why_worse(after, before, is_judged & (np.isfinite(recorded) | ~may_overflow)):
        trend = "better"
    return Accuracy(
        before=_summed_up(before.in_ulps[is_judged]),
        after=_summed_up(after.in_ulps[is_judged]),
        trend=trend,
        reason=reason,
        excused=int(np.count_nonzero(is_excused)),
    )


class Overall(NamedTuple):
    """The changed trials of one format together. `before` and `after` are typical errors."""

    before: float
    after: float
    trend: Trend
    is_loss_widespread: bool


def over_trials(accuracies: Sequence[Accuracy]) -> Overall:
    """A loss too small to show in any one trial shows in most of them together."""
    before = np.array([accuracy.before.typical for accuracy in accuracies])
    after = np.array([accuracy.after.typical for accuracy in accuracies])
    trends = {accuracy.trend for accuracy in accuracies}
    is_loss_widespread = _has_grown(before, after, _FACTOR_OVER_TRIALS)
    is_gain_widespread = _has_grown(after, before, _FACTOR_OVER_TRIALS)
    is_gain_large = _typical(before) >= _FACTOR_OVER_TRIALS * _typical(after)
    trend: Trend = "as accurate"
    if "worse" in trends or is_loss_widespread:
        trend = "worse"
    elif is_gain_widespread or ("better" in trends and is_gain_large):
        trend = "better"
    return Overall(
        before=_typical(before),
        after=_typical(after),
        trend=trend,
        is_loss_widespread=is_loss_widespread,
    )


# Measuring.


class _Measured(NamedTuple):
    """Each result's error in two units.

    `in_ulps` counts the result's own ulp, plus the one that a float32 or wider sum has at the size
    of its terms. `by_size` counts the format's ulp at that size, so cancellation makes no outlier.
    """

    in_ulps: Floats
    by_size: Floats


def _measure(fmt: Format, exact: Exact, got: Floats) -> _Measured:
    accumulator = fmt if fmt.mantissa_bits > 23 else get_format("float32")
    with np.errstate(all="ignore"):
        distances = _distances(fmt, exact, got)
        ulps = _ulps_at(fmt, exact.head) + _ulps_at(accumulator, exact.size)
        return _Measured(in_ulps=distances / ulps, by_size=distances / _ulps_at(fmt, exact.size))


def _ulps_at(fmt: Format, values: Floats) -> Floats:
    sizes = np.clip(np.nan_to_num(np.abs(values), nan=np.inf), 2.0**fmt.emin, fmt.largest)
    return np.asarray(np.ldexp(1.0, np.frexp(sizes)[1] - 1 - fmt.mantissa_bits))


def _distances(fmt: Format, exact: Exact, got: Floats) -> Floats:
    """|got - exact|. Beyond the format's range, the correctly rounded result has no error."""
    distances: Floats = np.abs((got - exact.head) - exact.tail)
    distances[np.isnan(distances)] = np.inf
    is_beyond_range = ~(np.abs(exact.head) <= fmt.largest)
    distances[is_beyond_range & same_bits(got, fmt.round(exact.head))] = 0.0
    return distances


def _may_overflow_in_some_order(fmt: Format, exact: Exact) -> Mask:
    """Where an overflow on the way can give another ∞ or NaN than the right result.

    The factors of 2 leave room for the rounding errors of a sum near the largest value.
    """
    surely_overflows = np.abs(exact.head) / 2 > fmt.largest
    return ~(np.where(surely_overflows, exact.opposed, exact.size) <= fmt.largest / 2)


def _typical(errors: Floats) -> float:
    """The geometric mean of 1 + error, less 1, over the errors that are finite."""
    finite = errors[np.isfinite(errors)]
    return float(np.expm1(np.log1p(finite).mean())) if finite.size else 0.0


def _summed_up(errors: Floats) -> Errors:
    return Errors(typical=_typical(errors), worst=float(errors.max(initial=0.0)))


# The rules.


def _why_worse(before: _Measured, after: _Measured, is_judged: Mask) -> str:
    """The rule that the judged results break, or nothing."""
    is_lost = is_judged & np.isinf(after.by_size)
    if (is_lost & np.isfinite(before.by_size)).any():
        return "a result has turned to or from NaN or ∞"

    worst_before = before.by_size[np.isfinite(before.by_size)].max(initial=0.5)
    if after.by_size[is_judged & ~is_lost].max(initial=0.0) > _FACTOR_OF_AN_OUTLIER * worst_before:
        return "a result is far off"

    # A large trial repeats its sums, and a repeat is no further evidence.
    pairs = np.column_stack([before.in_ulps[is_judged], after.in_ulps[is_judged]])
    distinct = np.unique(pairs.view(np.complex128))
    if _has_grown(distinct.real, distinct.imag, _FACTOR_IN_A_TRIAL, margin=_NEGLIGIBLE_ULPS):
        return "the typical error has more than doubled"
    return ""


def _has_grown(before: Floats, after: Floats, factor: float, margin: float = 0.0) -> bool:
    """Whether the typical error has grown by that much, and by a sign test not through chance."""
    if _typical(after) <= factor * _typical(before) + margin:
        return False
    losses, gains = np.count_nonzero(after > before), np.count_nonzero(after < before)
    if losses <= gains:
        return False
    hoeffding_bound = math.exp(-((losses - gains) ** 2) / (2 * (losses + gains)))
    return hoeffding_bound < _CHANCE
