"""The plans reach the shapes on which real kernels change path."""

import numpy as np
import pytest

from fpcheck.conformance.trials import plans
from fpcheck.reference import get_activation

RELU = get_activation("relu", "bfloat16")


def planned(plan, seed=0, effort=1):
    steps = plans.PLANS[plan].steps([RELU], np.random.default_rng(seed), effort)
    return {step.shape for step in steps}


@pytest.mark.parametrize("tile", [16, 32, 64, 128, 256])
def test_each_size_is_aligned_or_ragged_around_each_tile(tile):
    near = [shape for shape in planned("tiles") if all(abs(size - tile) <= 1 for size in shape)]
    assert len({tuple(size == tile for size in shape) for shape in near}) == 8
    assert {(tile - 1,) * 3, (tile + 1,) * 3} <= set(near)


@pytest.mark.parametrize("axis", range(3))
def test_each_size_reaches_16384_beside_a_whole_tile(axis):
    longest = [shape for shape in planned("long") if shape[axis] == 16384]
    assert {min(shape) for shape in longest} >= {1, 2, 32}


def test_a_night_draws_shapes_freely():
    drawn = [shape for seed in range(40) for shape in planned("shapes", seed, effort=4)]
    assert len(set(drawn)) > 0.95 * len(drawn)
    assert min(np.max(drawn, axis=0)) > 12_000
    assert sum(min(shape) > 256 for shape in drawn) > 5
    assert {size % 64 for shape in drawn for size in shape if size > 64} == set(range(64))
