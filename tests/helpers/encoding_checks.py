"""Holding the solver's bit-vector encoding to the engine, and to Z3's own float theory."""

import inspect

import numpy as np
import z3
from circuit_simulator import Simulator, signed
from oracles import assert_bits, every_pattern, widen

from fpcheck.props.solver import Number, circuits, where
from fpcheck.props.solver.bitvectors import BitVectors
from fpcheck.props.solver.floattheory import FloatTheory
from fpcheck.props.solver.long_floats import LongArrays
from fpcheck.props.solver.terms import Word, free_word
from fpcheck.reference import get_activation

BINARY = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "less": lambda a, b: a < b,
    "at-most": lambda a, b: a <= b,
    "equal": lambda a, b: a == b,
    "identical": lambda a, b: a.is_identical(b),
    "flushed-add": lambda a, b: a.flushing() + b,
    "flushed-multiply": lambda a, b: a.flushing() * b,
    "adds-exactly": lambda a, b: a.adds_exactly(b),
    "multiplies-exactly": lambda a, b: a.multiplies_exactly(b),
    "chained": lambda a, b: where(a * b > b, (a + b).next_up(), a * 1.5) - b,
}
UNARY = {
    "negate": lambda a: -a,
    "absolute": lambda a: abs(a),
    "double": lambda a: a + a,
    "next-up": lambda a: a.next_up(),
    "next-down": lambda a: a.next_down(),
    "ulp": lambda a: a.ulp(),
    "last-set-bit": lambda a: a.last_set_bit(),
    "is-zero": lambda a: a == 0,
    "is-even": lambda a: a.is_even(),
    "is-power-of-two": lambda a: a.is_power_of_two(),
    "relu": lambda a: a.activate(get_activation("relu", a.format))[0],
    "relu-slope": lambda a: a.activate(get_activation("relu", a.format))[1],
}


def boundary_patterns(fmt):
    """Each telling exponent with each telling mantissa, in both signs."""
    size = fmt.mantissa_bits
    last = 2**fmt.exponent_bits - 1
    one = last // 2
    near_zero = {0, 1, 2, size + 1}
    near_one = {one // 2, one - size - 2, one - size - 1, one - 1, one}
    fields = [
        field for field in sorted({*near_zero, *near_one, last - 1, last}) if 0 <= field <= last
    ]
    mantissas = sorted({0, 1, 2 ** (size - 1), 2 ** (size - 1) + 1, 2**size // 3, 2**size - 1})
    positive = [(field << size) | mantissa for field in fields for mantissa in mantissas]
    negative = [pattern | (1 << (fmt.bits - 1)) for pattern in positive]
    return np.array(positive + negative, dtype=object)


def patterns_of(fmt):
    """Every bit pattern of a format of up to 8 bits, and the boundary patterns of a wider one."""
    return np.arange(2**fmt.bits) if fmt.bits <= 8 else boundary_patterns(fmt)


def all_pairs(patterns):
    """Two arrays that broadcast to every pair."""
    return patterns[:, None], patterns[None, :]


def _decode_patterns(fmt, patterns):
    if fmt.bits == 8 and fmt.dtype is not None:
        return widen(every_pattern(fmt.dtype))[patterns.astype(int)]
    is_negative = (patterns >> (fmt.bits - 1)) == 1
    ordinals = (patterns % 2 ** (fmt.bits - 1)).astype(np.int64)
    values = np.where(ordinals > fmt.largest_ordinal + 1, np.nan, fmt.from_ordinals(ordinals))
    return np.where(is_negative, -values, values)


def _decode_result(simulator, number):
    """The floats that a circuit gives. Its zeros and infinities must have their fixed exponents."""
    fmt, terms = number.format, number.value
    fields = np.broadcast_arrays(*map(simulator.values, terms.terms))
    nan, infinite, zero, negative, exponent, significand = fields
    exponent = signed(exponent, terms.exponent.size()).astype(int)
    assert (nan | (zero == (exponent == fmt.emin - fmt.mantissa_bits - 1))).all()
    assert (nan | (infinite == (exponent == fmt.emax + 1))).all()
    with np.errstate(over="ignore"):
        magnitude = np.ldexp(significand.astype(float), exponent + 1 - terms.significand.size())
    is_finite = ~(nan | infinite)
    assert not np.fmod(magnitude[is_finite], 2.0**terms.quantum).any()
    magnitude = np.where(infinite, np.inf, magnitude)
    magnitude = np.where(nan, np.nan, magnitude)
    return np.where(negative, -magnitude, magnitude)


def assert_circuits_match_engine(fmt, operations, *operand_patterns):
    """On these bit patterns, the circuit of each operation gives the bits that the engine gives."""
    patterns_by_name = dict(zip("abc", operand_patterns, strict=False))
    simulator = Simulator(patterns_by_name)
    backend = BitVectors()
    symbolic = [
        Number(backend, fmt, circuits.unpack(fmt, free_word(name, fmt.bits)))
        for name in patterns_by_name
    ]
    columns = np.broadcast_arrays(
        *(_decode_patterns(fmt, patterns) for patterns in operand_patterns)
    )
    concrete = [Number(LongArrays(), fmt, column.ravel()) for column in columns]
    for operation in operations:
        circuit = operation(*symbolic)
        with np.errstate(invalid="ignore"):
            expected = operation(*concrete)
        if isinstance(circuit, Number):
            simulated, expected = _decode_result(simulator, circuit), expected.value
        else:
            simulated = simulator.values(circuit)
        assert_bits(np.broadcast_to(simulated, columns[0].shape).ravel(), expected)


def can_differ_from_float_theory(fmt, operation):
    """Z3's answer to whether the encoding and its own floats differ on any input."""
    patterns = [free_word(name, fmt.bits) for name in inspect.signature(operation).parameters]
    sort = z3.FPSort(fmt.exponent_bits, fmt.mantissa_bits + 1)
    ours = operation(*(Number(BitVectors(), fmt, circuits.unpack(fmt, bits)) for bits in patterns))
    theirs = operation(*(Number(FloatTheory(), fmt, z3.fpBVToFP(bits, sort)) for bits in patterns))
    if isinstance(ours, Number):
        bits = z3.fpToIEEEBV(theirs.value)
        theirs_unpacked = circuits.unpack(ours.format, Word(bits.ast, bits.size()))
        identical = ours.is_identical(Number(BitVectors(), ours.format, theirs_unpacked))
        agree = z3.If(theirs.is_nan(), ours.is_nan(), identical)
    else:
        agree = ours == theirs
    solver = z3.Tactic("qffp").solver()
    solver.set(timeout=300_000)
    solver.add(z3.Not(agree))
    return solver.check()
