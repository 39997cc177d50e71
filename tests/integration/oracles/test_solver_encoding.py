"""The solver's bit-vector encoding against the engine, and against Z3's float theory."""

import numpy as np
import pytest
import z3
from circuit_simulator import Simulator, signed
from encoding_checks import (
    BINARY,
    UNARY,
    all_pairs,
    assert_circuits_match_engine,
    can_differ_from_float_theory,
    patterns_of,
)

from fpcheck.props.solver.bitvectors import BitVectors
from fpcheck.reference import THEOREM_ACTIVATIONS, Format, get_activation, get_format
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS

WITHOUT_INFINITY = [fmt for fmt in NAMED_FORMATS if not fmt.has_infinity]
UP_TO_8_BITS = [
    *(
        Format(exponent, mantissa)
        for exponent in range(2, 7)
        for mantissa in range(1, 8 - exponent)
    ),
    *WITHOUT_INFINITY,
    *(fmt.saturating() for fmt in WITHOUT_INFINITY),
]
WIDE = [
    get_format(name) for name in ("float16", "bfloat16", "float32", "float64", "e11m2", "e4m30")
]


@pytest.mark.parametrize("fmt", UP_TO_8_BITS + WIDE, ids=str)
def test_every_pair_up_to_8_bits_and_boundary_tables_beyond(fmt):
    patterns = patterns_of(fmt)
    assert_circuits_match_engine(fmt, UNARY.values(), patterns)
    assert_circuits_match_engine(fmt, BINARY.values(), *all_pairs(patterns))


def fma(a, b, c):
    return a.fma(b, c)


def fma_with_the_deepest_cancellation(a, b):
    return a.fma(b, -(a * b))


@pytest.mark.parametrize("fmt", UP_TO_8_BITS + WIDE, ids=str)
def test_fma(fmt):
    patterns = patterns_of(fmt)
    if fmt.bits <= 5:
        a, b, c = np.ix_(patterns, patterns, patterns)
    else:
        a, b, c = np.random.default_rng(0).choice(patterns, (3, 12_000))
    assert_circuits_match_engine(fmt, [fma], a, b, c)
    assert_circuits_match_engine(fmt, [fma_with_the_deepest_cancellation], a, b)


@pytest.mark.parametrize("fmt", UP_TO_8_BITS + WIDE, ids=str)
def test_conversion_to_every_other_format(fmt):
    patterns = np.arange(2**16) if fmt.bits == 16 else patterns_of(fmt)
    targets = [*UP_TO_8_BITS[::3], *WITHOUT_INFINITY, *WIDE]
    conversions = [lambda a, target=target: a.to(target) for target in targets]
    assert_circuits_match_engine(fmt, conversions, patterns)


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
@pytest.mark.parametrize("fmt", ["e4m3", "e5m2", "e4m3fn", "e5m2fnuz"])
def test_activation_tables(name, fmt):
    activation = get_activation(name, fmt)
    value_and_slope = [lambda a: a.activate(activation)[0], lambda a: a.activate(activation)[1]]
    assert_circuits_match_engine(activation.format, value_and_slope, np.arange(256))


@pytest.mark.parametrize("fmt", UP_TO_8_BITS, ids=str)
def test_a_variable_ranges_over_exactly_the_finite_values(fmt):
    variable, is_well_formed = BitVectors().variable(fmt, "a")
    exponent_bits, significand_bits = variable.exponent.size(), variable.significand.size()
    all_fields = np.indices([2, 2**exponent_bits, 2**significand_bits]).reshape(3, -1)
    negative, exponent, significand = all_fields
    simulator = Simulator(
        {"a.negative": negative, "a.exponent": exponent, "a.significand": significand}
    )
    magnitude = np.ldexp(significand * 1.0, signed(exponent, exponent_bits) - fmt.mantissa_bits)
    allowed = np.where(negative, -magnitude, magnitude)[simulator.values(is_well_formed)]
    expected = fmt.values().tolist()
    if fmt.has_negative_zero:
        expected.append(-0.0)
    assert sorted(map(float.hex, allowed)) == sorted(map(float.hex, expected))


OPERATIONS = BINARY | UNARY | {"fma": fma, "narrow": lambda a: a.to("e3m3")}
PROVED = {
    "e3m2": ["fma"],
    "e4m3": [*BINARY, *UNARY, "narrow"],
    "e5m5": ["multiply"],
    "float16": ["add", "less", "equal", "narrow", *UNARY],
    "float32": ["less", "equal", "narrow", "next-up", "ulp"],
}


@pytest.mark.parametrize(
    ("fmt", "name"), [(fmt, name) for fmt, names in PROVED.items() for name in names]
)
def test_proved_equivalent_to_the_float_theory(fmt, name):
    assert can_differ_from_float_theory(get_format(fmt), OPERATIONS[name]) == z3.unsat
