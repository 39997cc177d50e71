"""The bounds by whole ulps, against every case that could exceed them."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fpcheck.reference import Certifier, Layer, Network, get_activation, get_format
from fpcheck.reference.robustness.binades import floor_length, floors
from fpcheck.reference.robustness.runs import Runs
from fpcheck.reference.robustness.upward import Bound

POWERS = [Fraction(0), *(Fraction(2) ** it for it in range(-5, 6))]
sizes = st.integers(0, 256).map(lambda it: it / 64)


def test_floors():
    given = [0, 5e-324, 1.5e-323, 0.75, 1, np.nextafter(2, 0), 1.7e308, np.inf]
    assert floors(np.array(given)).tolist() == [0, 5e-324, 1e-323, 0.5, 1, 1, 2.0**1023, np.inf]


@given(
    st.lists(st.floats(-2, 8), min_size=1, max_size=3),
    st.tuples(sizes, sizes, sizes),
    st.sampled_from([0.0, 0.25, 0.5, 1.0]),
    st.sampled_from([2.0**-900, 1.0, 2.0**900]),
)
@example([1.75, 1.75], (0.0, 1.0, 0.25), 1.0, 1.0)
@example([0.0], (0.5, 0.0, 0.0), 0.0, 1.0)
def test_no_point_of_the_ball_has_longer_floors(centre, ball, share, scale):
    (fixed, rate, horizon), row = ball, np.array([centre]) * scale
    with np.errstate(all="ignore"):
        bound = floor_length(row, Bound(fixed * scale, rate * scale), np.array([[horizon]]))
    reach, exact = Fraction(fixed + rate * horizon * share), Fraction(scale)
    longest = max(
        sum(it**2 for it in powers)
        for powers in product(POWERS, repeat=len(centre))
        if reach**2
        >= sum(
            max(power - Fraction(it) / exact, 0) ** 2
            for power, it in zip(powers, row[0], strict=True)
            if power
        )
    )
    assert (Fraction(bound.at(horizon * share).item()) / exact) ** 2 >= longest


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_the_gap_spans_all_that_rounds_to_one_value(name):
    fmt = get_format(name)
    values = fmt.values(0, fmt.largest)
    edges = (values[1:] + values[:-1]) / 2
    gaps = Runs(fmt, get_format("float32")).tie_gap(Bound(edges[:-1]), np.zeros(1)).at(0)
    assert (np.diff(edges) <= gaps).all()
    assert (gaps[8:] < 2.001 * np.diff(edges)[8:]).all()


def test_a_value_high_in_its_binade_costs_less_than_its_size_says():
    layers = [Layer.from_dense([[1]], [0]), Layer.from_dense([[1], [0]], [-1.5, 0])]
    network = Network(get_activation("relu", "bfloat16"), layers)
    found = Certifier(network, accumulator="float32").certify([[1.625]], 0.0)
    assert 2**-8 < 0.125 - found.radius[0] < 1.625 * 2**-8
