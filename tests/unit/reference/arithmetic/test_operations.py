"""Hard cases of ⊕, ⊗ and FMA on arrays and on single numbers."""

import itertools
import math

import numpy as np
import pytest
from gmpy2 import mpfr
from oracles import assert_bits, ieee

from fpcheck.reference import get_format
from fpcheck.reference.arithmetic import exact, operations
from fpcheck.reference.arithmetic.operations import flushed


@pytest.mark.parametrize("name", ["float32", "e11m50"])
def test_a_sum_just_beside_a_tie_rounds_to_its_side(name):
    fmt = get_format(name)
    half, after_one = fmt.ulp(1.0) / 2, fmt.next_up(1.0)
    sums = operations.add(fmt, [1.0, after_one], [fmt.next_up(half), fmt.next_down(half)])
    assert sums.tolist() == [after_one, after_one]


def test_a_tiny_term_decides_the_tie_of_a_fused_product():
    a, b = np.full(2, 1.5), np.full(2, 1 + 2.0**-23)
    tiny = np.array([2.0**-90, -(2.0**-90)])
    above, below = operations.near_fma(get_format("float32"), a, b, tiny).astype(np.float32)
    assert above - below == 2.0**-23


@pytest.mark.parametrize(("name", "zero"), [("fp16", -0.0), ("e4m3fn", -0.0), ("e4m3fnuz", 0.0)])
def test_a_flushed_value_keeps_its_sign_where_zero_has_one(name, zero):
    fmt = get_format(name)
    normal = 2.0**fmt.emin
    values = np.array([-normal, -normal / 2, normal / 2, normal, math.nan])
    assert_bits(flushed(fmt, values), [-normal, zero, 0.0, normal, math.nan])


@pytest.mark.parametrize("fmt", ["e4m3", "float64"])
def test_the_exact_fma_on_special_values(fmt):
    fmt = get_format(fmt)
    sizes = [0.0, fmt.smallest, 1.5, fmt.largest, math.inf]
    for operands in itertools.product([math.nan, *sizes, *(-size for size in sizes)], repeat=3):
        assert_bits(exact.fma(fmt, *operands), float(ieee(fmt).fma(*map(mpfr, operands))))


@pytest.mark.parametrize("a", [3.0, -0.0, 1 + 2.0**-30, 2.0**-1050, 2.0**1000, np.inf])
def test_an_fma_in_float64_whether_or_not_its_products_are_exact(a):
    fmt = get_format("float64")
    for b in (0.0, 1.5, 1 - 2.0**-30, 2.0**-30, 2.0**30):
        c = [-a * b, 0.0, -0.0, 2.0**-1074, -(2.0**1023), 1.0, np.inf]
        assert_bits(operations.fma(fmt, a, b, c), [exact.fma(fmt, a, b, term) for term in c])
