"""Each rule that calls a change worse, on results whose errors are known."""

import numpy as np
import pytest

from fpcheck.conformance.baselines.accuracy import compare_accuracy, over_trials
from fpcheck.conformance.baselines.exact_results import Exact
from fpcheck.reference import get_format

HALF = get_format("float16")


def exactly(values, size=None, opposed=0.0):
    values = np.array(values, float)
    size = np.abs(values) if size is None else np.full_like(values, size)
    return Exact(head=values, tail=np.zeros_like(values), size=size, opposed=size * opposed)


def sums(count, seed=0):
    return np.random.default_rng(seed).uniform(1, 2, count)


def test_cutting_is_worse_than_rounding_and_rounding_better():
    exact = sums(500)
    rounded, cut = HALF.round(exact), HALF.round(exact, mode="toward-zero")
    worse = compare_accuracy(HALF, exactly(exact), rounded, cut)
    assert (worse.trend, worse.before.worst <= 0.5 < worse.after.worst < 1) == ("worse", True)
    assert compare_accuracy(HALF, exactly(exact), cut, rounded).trend == "better"


def test_errors_of_one_size_are_as_accurate():
    exact, noise = sums(5000), np.random.default_rng(1).normal(0, 2.0**-9, (2, 5000))
    before, after = HALF.round(exact + noise)
    assert compare_accuracy(HALF, exactly(exact), before, after).trend == "as accurate"


def test_one_result_that_is_far_off_is_worse_and_one_last_bit_is_not():
    exact = sums(500)
    rounded = HALF.round(exact)
    for ulps, trend in ((1, "as accurate"), (10, "worse")):
        changed = rounded.copy()
        changed[7] += ulps * 2.0**-10
        assert compare_accuracy(HALF, exactly(exact), rounded, changed).trend == trend


@pytest.mark.parametrize(
    ("right", "wrong"), [(np.nan, 0.0), (np.inf, 65504.0), (np.inf, -np.inf), (1.0, np.nan)]
)
def test_a_wrong_nan_or_infinity_is_worse(right, wrong):
    exact = exactly([right], size=1.0)
    assert compare_accuracy(HALF, exact, np.array([right]), np.array([wrong])).trend == "worse"


def test_an_overflow_that_the_order_decides_is_counted_and_not_judged():
    exact = exactly([60000.0], size=180000.0, opposed=1 / 3)  # 60000 + 60000 - 60000
    accuracy = compare_accuracy(HALF, exact, np.array([60000.0]), np.array([np.inf]))
    assert (accuracy.trend, accuracy.excused) == ("as accurate", 1)
    assert compare_accuracy(HALF, exact, np.array([60000.0]), np.array([5504.0])).trend == "worse"


def test_a_loss_too_small_for_one_trial_shows_over_many():
    accuracies = []
    for seed in range(40):
        exact = sums(12, seed)
        cut = HALF.round(exact, mode="toward-zero")
        accuracies.append(compare_accuracy(HALF, exactly(exact), HALF.round(exact), cut))
    assert {accuracy.trend for accuracy in accuracies} == {"as accurate"}
    assert over_trials(accuracies).trend == "worse"
    assert over_trials(accuracies[:3]).trend == "as accurate"
