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

POWERS = [Fraction(0), *(Fraction(2) ** exponent for exponent in range(-5, 6))]
sizes = st.integers(0, 256).map(lambda steps: steps / 64)


def test_floors():
    numbers = [0, 5e-324, 1.5e-323, 0.75, 1, np.nextafter(2, 0), 1.7e308, np.inf]
    assert floors(np.array(numbers)).tolist() == [0, 5e-324, 1e-323, 0.5, 1, 1, 2.0**1023, np.inf]


def longest_squared_floors(centre, reach):
    """By trying every vector of powers of two that some point within `reach` is at or above."""
    choices = []
    for entry in centre:
        squared_costs = [max(power - entry, 0) ** 2 if power else 0 for power in POWERS]
        affordable = zip(POWERS, squared_costs, strict=True)
        choices.append([(power**2, cost) for power, cost in affordable if cost <= reach**2])
    return max(
        sum(square for square, _ in vector)
        for vector in product(*choices)
        if sum(cost for _, cost in vector) <= reach**2
    )


@given(
    st.lists(st.floats(-2, 8), min_size=1, max_size=3),
    st.tuples(sizes, sizes, sizes),
    st.sampled_from([0.0, 0.25, 0.5, 1.0]),
    st.sampled_from([2.0**-900, 1.0, 2.0**900]),
)
@example([1.75, 1.75], (0.0, 1.0, 0.25), 1.0, 1.0)
@example([0.0], (0.5, 0.0, 0.0), 0.0, 1.0)
def test_no_point_of_the_ball_has_longer_floors(centre, ball, share, scale):
    fixed, rate, horizon = ball
    radius, row = horizon * share, np.array([centre]) * scale
    with np.errstate(all="ignore"):
        bound = floor_length(row, Bound(fixed * scale, rate * scale), np.array([[horizon]]))
    unscaled_row = [Fraction(entry) / Fraction(scale) for entry in row[0]]
    unscaled_bound = Fraction(bound.at(radius).item()) / Fraction(scale)
    reach = Fraction(fixed + rate * radius)
    assert unscaled_bound**2 >= longest_squared_floors(unscaled_row, reach)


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
