"""The two arithmetics of the contracts, against ml_dtypes and each other."""

import operator

import numpy as np
import pytest

from fpcheck.props.every_table.intervals import Intervals
from fpcheck.props.every_table.lookups import Lookups
from fpcheck.reference import NotCovered, get_activation

RELU = get_activation("relu", "e4m3")
LINE = np.array([-2.0, 0.0, 0.5, 3.0])


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
@pytest.mark.parametrize(("method", "operation"), [("add", "add"), ("multiply", "mul")])
def test_lookups_agree_with_ml_dtypes_on_every_pair(name, method, operation):
    activation = get_activation("gelu", name)
    lookups = Lookups(activation)
    a = np.arange(256, dtype=np.uint8).view(activation.format.dtype)
    with np.errstate(all="ignore"):
        expected = getattr(operator, operation)(a[:, None], a).astype(float)
        row = lookups.of(a.astype(float))
    got = lookups.number(getattr(lookups, method)(row.T, row))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("kind", [Lookups, Intervals])
def test_only_one_finite_number_of_the_format_is_equal_to_itself(kind):
    arithmetic = kind(RELU)
    numbers = arithmetic.of([1.0, 1.01, 1000.0, np.inf, np.nan])
    assert arithmetic.equal(numbers, numbers).tolist() == [[True, False, False, False, False]]


def test_lanes_cover_the_other_points_and_every_upstream_gradient():
    lookups, intervals = Lookups(RELU), Intervals(RELU)
    others = lookups.number(lookups.others(LINE, LINE[:, None]))
    assert others.tolist() == [[x for x in LINE if x != z] for z in LINE]
    low, high = intervals.others(LINE, LINE[:, None])
    covered = ((low[..., None] <= LINE) & (high[..., None] >= LINE)).any(axis=1)
    assert (covered == ~np.eye(4, dtype=bool)).all()
    upstreams = lookups.number(lookups.up_to(LINE, np.array([[0.5], [2.0]])))
    assert [set(row) for row in upstreams] == [{0, 0.5}, {-2, 0, 0.5}]


@pytest.mark.parametrize("method", ["add", "multiply"])
def test_an_interval_holds_every_result_or_is_not_finite(method):
    lookups, intervals = Lookups(RELU), Intervals(RELU)
    numbers = np.concatenate([[-np.inf], RELU.format.values(), [np.inf]])
    rng = np.random.default_rng(0)
    for _ in range(300):
        places = np.sort(rng.integers(0, len(numbers), (2, 2)))
        a, b = (numbers[first : last + 1] for first, last in places)
        each = lookups.number(getattr(lookups, method)(lookups.of(a).T, lookups.of(b)))
        ends = getattr(intervals, method)(*(intervals.between(v[0], v[-1]) for v in (a, b)))
        if np.isnan(each).any():
            assert not np.isfinite(ends[1]).all() or not np.isfinite(ends[0]).all()
        else:
            assert ends.ravel().tolist() == [each.min(), each.max()]


def test_intervals_refuse_an_activation_that_dips():
    with pytest.raises(NotCovered, match="not monotone"):
        Intervals(get_activation("gelu", "e4m3"))
