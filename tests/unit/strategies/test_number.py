"""Floats of any format."""

from drawing import drawn, simplest
from hypothesis import given
from hypothesis import strategies as st

from fpcheck import strategies


def test_floats_reach_infinity_and_nan_on_request():
    values = drawn(strategies.floats("fp16", allow_infinity=True, allow_nan=True), 600)
    assert {"inf", "-inf", "nan"} <= set(map(repr, values))


@given(strategies.formats(), st.data())
def test_floats_keep_their_bounds(fmt, data):
    low, high = sorted(data.draw(st.tuples(*[strategies.floats(fmt)] * 2)))
    assert low <= data.draw(strategies.floats(fmt, min_value=low, max_value=high)) <= high


def test_floats_shrink_to_short_mantissas():
    assert simplest(strategies.floats("float64"), lambda x: x > 0) == 1
    assert simplest(strategies.floats("float64"), lambda x: 1.2 < x < 2) == 1.5
