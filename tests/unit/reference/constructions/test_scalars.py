"""The builders' quick arithmetic gives the bits of the exact one."""

import itertools
import math

import numpy as np
import pytest

from fpcheck.reference import get_format
from fpcheck.reference.arithmetic import exact
from fpcheck.reference.constructions import scalars


def assert_exact(fmt, pairs):
    for a, b in pairs:
        assert repr(scalars.add(fmt, a, b)) == repr(exact.add(fmt, a, b)), (a, b)
        assert repr(scalars.multiply(fmt, a, b)) == repr(exact.multiply(fmt, a, b)), (a, b)


@pytest.mark.parametrize("name", ["e3m2", "float4_e2m1fn"])
def test_every_pair_of_a_small_format(name):
    fmt = get_format(name)
    values = [*fmt.values().tolist(), -0.0, math.inf, -math.inf, math.nan]
    assert_exact(fmt, itertools.product(values, repeat=2))


@pytest.mark.parametrize(
    "name", ["e4m3fn_sat", "float16", "float32", "e9m40", "e11m50", "e11m51", "e10m52", "float64"]
)
def test_pairs_from_the_whole_range_and_near_each_other(name):
    fmt, rng = get_format(name), np.random.default_rng(1)
    last, reach = fmt.largest_ordinal, 4 << fmt.mantissa_bits
    places = rng.integers(-last, last, (2, 600))
    places[1, :300] = places[0, :300] // 2 * 2 - np.sign(places[0, :300]) * rng.integers(
        0, reach, 300
    )
    assert_exact(fmt, fmt.from_ordinals(places).T.tolist())


def test_a_result_that_float64_rounds_onto_a_midpoint():
    fmt = get_format("e9m40")
    assert scalars.add(fmt, 1.0, 2.0**-41 + 2.0**-80) == 1 + 2.0**-40
    assert scalars.multiply(fmt, 1 + 2.0**-40, 1.5 - 2.0**-40) == 1.5
