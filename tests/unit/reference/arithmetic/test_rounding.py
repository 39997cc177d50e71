"""Hard cases of the ways in which compiled loops round."""

import math

import numpy as np
import pytest
from gmpy2 import mpfr
from oracles import assert_bits, ieee

from fpcheck.reference import Layer, Network, get_activation, get_format
from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.networks import engine


def products_in_a_layer(fmt, a, b):
    """a[i] ⊗ b[j] by the layer loop, which may pick another rule than `engine.multiply`."""
    layer = Layer(1, np.arange(len(a) + 1), np.zeros(len(a)), a, np.full(len(a), -0.0))
    return engine.forward(Network(get_activation("relu", fmt), [layer]), b[:, None]).T


@pytest.mark.parametrize(
    ("fmt", "operation", "a", "b"),
    [
        ("e8m40", "add", 1.0, 2.0**-41 + 2.0**-80),
        ("e8m30", "mul", 1 + 2.0**-30, 1.5 - 2.0**-30),
        ("e8m10", "mul", 2.0**-68 * 1.4384765625, 2.0**-70 * 1.390625),
        ("e11m30", "mul", 2.0**-527 * (1 + 2.0**-30), 2.0**-526 * (1 - 2.0**-31)),
    ],
)
def test_cases_that_rounding_twice_gets_wrong(fmt, operation, a, b):
    fmt = get_format(fmt)
    fast = engine.add if operation == "add" else engine.multiply
    assert fast(fmt, a, b) == float(getattr(ieee(fmt), operation)(mpfr(a), mpfr(b)))


@pytest.mark.parametrize("mantissa_bits", range(1, 8))
def test_veltkamps_split_rounds_moderate_values_of_every_mantissa(mantissa_bits):
    fmt = get_format(f"e8m{mantissa_bits}")
    a, b = fmt.values(1, 2), np.concatenate([fmt.values(2.0**-26, 4), fmt.values(-4, -(2.0**-26))])
    ones = np.ones(1, np.float32)
    _, rule = rounding.working_type_and_rule(fmt)
    choose = rounding.rule_chooser(rule, ones, ones)
    assert isinstance(choose(b.astype(np.float32)), rounding.Veltkamp)
    assert_bits(engine.add(fmt, a[:, None], b), fmt.round(a[:, None] + b))
    assert_bits(products_in_a_layer(fmt, a, b), fmt.round(a[:, None] * b))


@pytest.mark.parametrize("weight", [2.0**-133, 2.0**-70, 1.0, 2.0**60, 2.0**120])
def test_veltkamps_split_gives_way_to_underflow_and_overflow(weight):
    fmt = get_format("bfloat16")
    a = fmt.round(weight * np.array([1, 1.0078125, 1.5, 3, 127]))
    b = fmt.values(fmt.smallest)  # ascending, so that some blocks are moderate and some are not
    assert_bits(products_in_a_layer(fmt, a, b), fmt.round(a[:, None] * b))


def test_a_nan_with_a_payload_stays_nan():
    nan = np.array([2**63 - 1], dtype=np.uint64).view(np.float64)
    assert math.isnan(engine.add(get_format("bfloat16"), nan, 1.0)[0])
