"""Drawn sets of points."""

import numpy as np
from hypothesis import find, given
from hypothesis import strategies as st

from fpcheck import strategies


@given(st.integers(1, 4), st.data())
def test_grids_hold_distinct_points_within_the_bound(dimensions, data):
    fmt = data.draw(strategies.theorem_formats())
    points = data.draw(strategies.grids(fmt, bound=32, dimensions=dimensions, max_size=12))
    assert 1 <= len(points) == len(np.unique(points + 0.0, axis=0)) <= 12
    assert points.shape[1] == dimensions
    assert fmt.contains(points).all()
    assert np.abs(points).max() <= 32


@given(strategies.neighbour_grids("float64"))
def test_neighbour_grids_are_runs(points):
    assert (np.nextafter(points[:-1], np.inf) == points[1:]).all()


def test_whole_grids():
    assert strategies.whole_grid("e4m2", bound=32, dimensions=2).shape == (97 * 97, 2)
    assert len(find(strategies.grids("e2m1", max_size=11), lambda grid: len(grid) == 11)) == 11
