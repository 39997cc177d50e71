import pytest

from fpcheck.harness.rounding_events import rounding_events
from fpcheck.reference import get_format


@pytest.mark.parametrize(
    ("a", "b", "events"),
    [
        (1.0, 2.0, set()),
        (1.0, 2.0**-11, {"tie"}),
        (2.0**-20, 3 * 2.0**-20, {"underflow"}),
        (1.0, 2.0**-10 - 1, {"cancellation"}),
        (256.0, 256.0, {"overflow"}),
    ],
)
def test_the_events_of_a_sum_and_a_product(a, b, events):
    case = {"fmt": get_format("float16"), "values": {"a": a, "b": b}}
    assert set(rounding_events(case)) == events
