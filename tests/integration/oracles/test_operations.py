"""⊕, ⊗ and FMA in every implementation, against NumPy, ml_dtypes and MPFR."""

import math

import numpy as np
import pytest
from gmpy2 import mpfr
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_bits, every_pattern, ieee, widen

from fpcheck import strategies
from fpcheck.reference import get_format
from fpcheck.reference.arithmetic import exact, operations
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS
from fpcheck.reference.networks import engine

OPERATIONS = [
    (engine.add, exact.add, np.add, "add"),
    (engine.multiply, exact.multiply, np.multiply, "mul"),
]
each_operation = pytest.mark.parametrize(
    ("fast", "slow", "ufunc", "name"), OPERATIONS, ids=["⊕", "⊗"]
)


@each_operation
@pytest.mark.parametrize("fmt", [fmt for fmt in NAMED_FORMATS if fmt.bits == 8], ids=str)
def test_all_pairs_of_an_8_bit_format(fmt, fast, slow, ufunc, name):
    a, b = (grid.ravel() for grid in np.meshgrid(*[every_pattern(fmt.dtype)] * 2))
    with np.errstate(all="ignore"):
        expected = ufunc(a, b)
    a, b = widen(a), widen(b)
    assert_bits(fast(fmt, a, b), expected)
    assert_bits([slow(fmt, *pair) for pair in zip(a.tolist(), b.tolist(), strict=True)], expected)


@each_operation
@pytest.mark.parametrize("fmt", ["e4m3fn_sat", "e4m3fnuz_sat", "e5m2fnuz_sat", "e2m1", "e2m5"])
def test_all_pairs_of_formats_with_no_dtype(fmt, fast, slow, ufunc, name):
    fmt = get_format(fmt)
    a, b = (grid.ravel() for grid in np.meshgrid(fmt.values(), fmt.values()))
    expected = fmt.round(ufunc(a, b))  # float64 holds these sums and products exactly
    assert_bits(fast(fmt, a, b), expected)
    assert_bits([slow(fmt, *pair) for pair in zip(a.tolist(), b.tolist(), strict=True)], expected)


@each_operation
@pytest.mark.parametrize("fmt", ["float16", "bfloat16"])
def test_every_16_bit_value_against_a_spread_of_others(fmt, fast, slow, ufunc, name):
    fmt = get_format(fmt)
    every = every_pattern(fmt.dtype)
    a, b = np.meshgrid(every, np.random.default_rng(0).choice(every, 60))
    with np.errstate(all="ignore"):
        assert_bits(fast(fmt, widen(a), widen(b)), ufunc(a, b))


@each_operation
@settings(max_examples=600)
@given(data=st.data())
def test_compiled_and_exact_operations_against_mpfr(fast, slow, ufunc, name, data):
    fmt = data.draw(strategies.formats().filter(lambda fmt: fmt.has_infinity))
    number = strategies.floats(fmt, allow_infinity=True, allow_nan=True)
    ties = strategies.ties(fmt, operation="add" if name == "add" else "multiply")
    a, b = data.draw(st.tuples(number, number) | ties)
    if math.isfinite(b) and data.draw(st.booleans()):
        b = data.draw(st.sampled_from([fmt.next_up(b), fmt.next_down(b)]))
    expected = float(getattr(ieee(fmt), name)(mpfr(a), mpfr(b)))
    assert_bits([fast(fmt, a, b), slow(fmt, a, b)], expected)


@settings(max_examples=400)
@given(st.data())
def test_array_operations_against_mpfr(data):
    fmt = data.draw(strategies.formats().filter(lambda fmt: fmt.has_infinity))
    numbers = strategies.floats(fmt, allow_infinity=True)
    pairs = st.tuples(numbers, numbers)
    if fmt.bits > 6:
        pairs |= strategies.ties(fmt)
    a, b = data.draw(pairs)
    c = data.draw(numbers)
    fused = fmt.round(operations.near_fma(fmt, *np.array([[a], [b], [c]])))[0]
    got = operations.add(fmt, a, b), operations.multiply(fmt, a, b), fused
    context = ieee(fmt)
    a, b, c = map(mpfr, (a, b, c))
    expected = context.add(a, b), context.mul(a, b), context.fma(a, b, c)
    assert_bits(got, [float(number) for number in expected])
