"""The solver's encoding in the modes other than nearest-even, and in FP4 and FP6."""

import numpy as np
import pytest
import z3
from encoding_checks import (
    BINARY,
    UNARY,
    all_pairs,
    assert_circuits_match_engine,
    can_differ_from_float_theory,
    patterns_of,
)

from fpcheck.props.solver import where
from fpcheck.props.solver.long_floats import ieee_format
from fpcheck.reference import ROUNDING_MODES, get_format

each_other_mode = pytest.mark.parametrize("mode", ROUNDING_MODES[1:])


def operations_in(mode, narrower):
    return [
        lambda a, b: a.add(b, mode),
        lambda a, b: a.multiply(b, mode),
        lambda a, b: a.to(narrower, mode),
    ]


@each_other_mode
@pytest.mark.parametrize("fmt", ["e4m3", "e4m3fn", "e5m2fnuz", "e3m2fn"])
def test_every_pair_against_the_arrays(fmt, mode):
    fmt = get_format(fmt)
    assert_circuits_match_engine(fmt, operations_in(mode, "fp4"), *all_pairs(patterns_of(fmt)))


@each_other_mode
def test_fma_on_every_triple_of_fp4(mode):
    triples = np.ix_(*[np.arange(16)] * 3)
    assert_circuits_match_engine(get_format("fp4"), [lambda a, b, c: a.fma(b, c, mode)], *triples)


@each_other_mode
def test_proved_equivalent_to_the_float_theory(mode):
    for operation in operations_in(mode, "e2m2"):
        assert can_differ_from_float_theory(get_format("e3m2"), operation) == z3.unsat


def shortcuts_in(mode, fmt):
    """Operations that take a smaller circuit, or that of an earlier one."""
    wide = ieee_format(fmt.exponent_bits + 2, fmt.mantissa_bits + 2)
    return [
        lambda a, b: a.to(wide).add(b.to(wide), mode).to(fmt, mode),
        lambda a, b: a.add(b, mode),
        lambda a, b: a.to(wide).multiply(b.to(wide), mode).to(fmt, mode),
        lambda a, b: a.add(-0.0, mode),
        lambda a, b: a.constant(0).add(b, mode),
        lambda a, b: a.fma(0, b, mode),
        lambda a, b: a.fma(0.5, 0, mode),
        lambda a, b: a.multiply(where(b > 0, b.constant(2), 0), mode),
        lambda a, b: a.ulp().multiply(b.ulp(), mode),
        lambda a, b: (a.ulp() * 1.5).multiply(b.ulp(), mode).add(b, mode),
    ]


@pytest.mark.parametrize("mode", ROUNDING_MODES)
@pytest.mark.parametrize("fmt", ["e3m2", "e2m3fn", "e4m3fnuz", "float64"])
def test_shortcuts_against_the_arrays(fmt, mode):
    fmt = get_format(fmt)
    pairs = all_pairs(patterns_of(fmt))
    if fmt.bits > 6:
        count = 2000 if fmt.bits == 8 else 100
        pairs = np.random.default_rng(0).choice(patterns_of(fmt), (2, count))
    assert_circuits_match_engine(fmt, shortcuts_in(mode, fmt), *pairs)


def test_every_operation_of_fp4_in_nearest_even():
    fmt = get_format("fp4")
    assert_circuits_match_engine(fmt, UNARY.values(), patterns_of(fmt))
    assert_circuits_match_engine(fmt, BINARY.values(), *all_pairs(patterns_of(fmt)))
