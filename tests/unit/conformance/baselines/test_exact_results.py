"""The exact results of a trial, against rationals and sums worked by hand."""

from fractions import Fraction

import numpy as np
import pytest

from fpcheck.conformance.baselines import tiled
from fpcheck.conformance.baselines.exact_results import exact_results, exact_results_of_repeats
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import get_activation

RELU = get_activation("relu", "float64")


def test_a_sum_is_exact_over_the_whole_range():
    weights, x = np.array([[1e300, 0.1, -1e300]]), np.array([[1e300, 0.1, 1e300]])
    trial = Trial.of(RELU, [(weights, np.zeros(1))], x=x, upstream=np.ones((1, 1)))
    exact = exact_results(trial, "forward")
    assert Fraction(exact.head.item()) + Fraction(exact.tail.item()) == Fraction(0.1) ** 2


def test_infinity_and_nan_decide_a_sum():
    weights = np.array([[2.0, 1.0], [-2.0, 1.0], [0.0, 1.0]])
    x = np.array([[np.inf, 5.0], [np.nan, 5.0], [1.0, 5.0]])
    trial = Trial.of(RELU, [(weights, np.zeros(3))], x=x, upstream=np.ones((3, 3)))
    wanted = [[np.inf, -np.inf, np.nan], [np.nan] * 3, [7, 3, 5]]
    np.testing.assert_array_equal(exact_results(trial, "forward").head, wanted)


def test_both_passes_go_through_the_activation():
    layers = [(np.array([[3.0], [-1.0]]), np.ones(2)), (np.array([[5.0, 7.0]]), np.ones(1))]
    trial = Trial.of(RELU, layers, x=np.array([[2.0]]), upstream=np.array([[-2.0]]))
    assert exact_results(trial, "forward").head.item() == 5 * (3 * 2 + 1) + 1
    assert exact_results(trial, "backward").head.item() == -2 * 5 * 3


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("shape", [Shape(31, 130, 3), Shape(2, 5, 110)])
def test_repeats_of_a_tile_give_the_results_of_the_whole_trial(direction, shape):
    tile = tiled._ordinary_tile(RELU, np.random.default_rng(0))
    trial = tiled._repeated(tile, shape)
    quick, slow = exact_results_of_repeats(tile, trial, direction), exact_results(trial, direction)
    np.testing.assert_array_equal(quick[:2], slow[:2])
