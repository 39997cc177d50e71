"""Arithmetic in rationals, for formats that float64 cannot hold."""

from fractions import Fraction

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.props.solver import Number
from fpcheck.props.solver.long_floats import LongArrays, LongFormat, ieee_format
from fpcheck.reference import ROUNDING_MODES, BadInput, Format, get_format

TINY = Format(2, 2)


def every_pair():
    values = np.append(TINY.values(), [-0.0, np.inf, -np.inf, np.nan])
    return [Number(LongArrays(), TINY, column.ravel()) for column in np.meshgrid(values, values)]


@pytest.mark.parametrize("mode", ROUNDING_MODES)
@pytest.mark.parametrize("operation", [Number.add, Number.multiply])
def test_rationals_round_as_the_engine_does(operation, mode):
    a, b = every_pair()
    in_rationals = operation(a.to(LongFormat(2, 2)), b.to(LongFormat(2, 2)), mode)
    assert_bits(in_rationals.to(TINY).value, operation(a, b, mode).value)


@pytest.mark.parametrize(
    "condition",
    [
        Number.adds_exactly,
        Number.multiplies_exactly,
        lambda a, b: abs(a) <= -b,
        lambda a, b: a.is_identical(b) | (a.is_finite() & (b == 1.5)),
    ],
)
def test_rationals_compare_as_the_engine_does(condition):
    a, b = every_pair()
    with np.errstate(invalid="ignore"):
        in_rationals = condition(a.to(LongFormat(2, 2)), b.to(LongFormat(2, 2)))
        assert np.array_equal(in_rationals, condition(a, b))


def test_a_long_format_holds_what_float64_cannot():
    float64, long = get_format("float64"), ieee_format(13, 105)
    x = Number(LongArrays(), float64, np.array([float64.largest, float64.smallest])).to(long)
    assert (x * x).value.tolist() == [Fraction(float64.largest) ** 2, Fraction(1, 2**2148)]
    assert (x * x).to(float64, "up").value.tolist() == [np.inf, float64.smallest]


def test_a_constant_must_be_a_value_of_the_long_format():
    x = Number(LongArrays(), TINY, np.array(1.0)).to(ieee_format(12, 3))
    with pytest.raises(BadInput, match="no e12m3 value"):
        x.constant(1.0625)
