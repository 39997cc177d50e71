"""Arrays too large to be drawn entry by entry."""

import numpy as np
from drawing import drawn, simplest

from fpcheck import strategies
from fpcheck.reference import (
    get_format,
)

LARGE = strategies.targets("float32", (40, 50), bound=2.0**20)


def test_large_arrays_are_mostly_full_of_different_values():
    arrays = drawn(LARGE, 100)
    assert all(array.shape == (40, 50) and abs(array).max() <= 2.0**20 for array in arrays)
    assert get_format("float32").contains(arrays).all()
    assert sum(len(np.unique(array)) > 1500 for array in arrays) > 50


def test_a_large_array_shrinks_to_the_entry_that_matters():
    assert not simplest(LARGE, lambda array: True).any()
    shrunk = simplest(LARGE, lambda array: array[20, 7] > 1)
    assert np.argwhere(shrunk).tolist() == [[20, 7]]
