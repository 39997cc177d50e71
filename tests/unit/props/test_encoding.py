"""The bit-vector encoding against the engine, against Z3's float theory, and with seeded faults."""

import math

import numpy as np
import pytest
import z3
from circuit_simulator import signed, simulate
from oracles import assert_bits, every_pattern, widen

from fpcheck.props.solver import Number, circuits, where, words
from fpcheck.props.solver.arrays import Arrays
from fpcheck.props.solver.bitvectors import BitVectors
from fpcheck.props.solver.floattheory import FloatTheory
from fpcheck.reference import THEOREM_ACTIVATIONS, Format, get_activation, get_format
from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS

NO_INFINITY = [fmt for fmt in NAMED_FORMATS if not fmt.has_infinity]
SMALL = [Format(e, m) for e in range(2, 7) for m in range(1, 8 - e)]
SMALL += NO_INFINITY + [fmt.saturating() for fmt in NO_INFINITY]
WIDE = [
    get_format(name) for name in ("float16", "bfloat16", "float32", "float64", "e11m2", "e4m30")
]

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
    "absolute": abs,
    "double": lambda a: a + a,
    "next-up": lambda a: a.next_up(),
    "next-down": lambda a: a.next_down(),
    "ulp": lambda a: a.ulp(),
    "is-zero": lambda a: a == 0,
    "is-even": lambda a: a.is_even(),
    "is-power-of-two": lambda a: a.is_power_of_two(),
    "relu": lambda a: a.activate(get_activation("relu", a.format))[0],
    "relu-slope": lambda a: a.activate(get_activation("relu", a.format))[1],
}


def decoded(fmt, patterns):
    if fmt.bits == 8 and fmt.dtype is not None:
        return widen(every_pattern(fmt.dtype))[patterns.astype(int)]
    negative, place = (
        it.astype(np.int64) for it in (patterns >> fmt.bits - 1, patterns % 2 ** (fmt.bits - 1))
    )
    values = np.where(place > fmt.largest_ordinal + 1, np.nan, fmt.from_ordinals(place))
    return np.where(negative == 1, -values, values)


def boundary_patterns(fmt):
    """Each telling exponent with each telling mantissa, in both signs."""
    size, last = fmt.mantissa_bits, 2**fmt.exponent_bits - 1
    one = last // 2
    fields = {
        0,
        1,
        2,
        size + 1,
        one // 2,
        one - size - 2,
        one - size - 1,
        one - 1,
        one,
        last - 1,
        last,
    }
    mantissas = {0, 1, 2 ** (size - 1), 2 ** (size - 1) + 1, 2**size // 3, 2**size - 1}
    half = [field << size | it for field in fields if 0 <= field <= last for it in mantissas]
    return np.array(half + [it | 1 << fmt.bits - 1 for it in half], dtype=object)


def patterns_of(fmt):
    return np.arange(2**fmt.bits) if fmt.bits <= 8 else boundary_patterns(fmt)


def compare(fmt, operation, *columns):
    """The circuit on those bit patterns gives the engine's bits, in canonical fields."""
    names = "abc"[: len(columns)]
    terms = [circuits.unpack(fmt, z3.BitVec(name, fmt.bits)) for name in names]
    symbolic = operation(*(Number(BitVectors(), fmt, it) for it in terms))
    with np.errstate(invalid="ignore"):
        expected = operation(*(Number(Arrays(), fmt, decoded(fmt, it)) for it in columns))
    inputs = dict(zip(names, columns, strict=True))
    if not isinstance(symbolic, Number):
        assert_bits(simulate([symbolic], inputs)[0], expected)
        return
    result, fmt = symbolic.value, symbolic.format
    nan, infinite, zero, negative, exponent, significand = np.broadcast_arrays(
        *simulate(result, inputs)
    )
    exponent = signed(exponent, result.exponent.size()).astype(int)
    with np.errstate(over="ignore"):
        size = np.ldexp(significand.astype(float), exponent + 1 - result.significand.size())
    assert (nan | (zero == (exponent == fmt.emin - fmt.mantissa_bits - 1))).all()
    assert (nan | (infinite == (exponent == fmt.emax + 1))).all()
    size = np.where(nan, np.nan, np.where(infinite, np.inf, size))
    assert_bits(np.where(negative, -size, size), expected.value)


def pairs(patterns):
    return [it.ravel() for it in np.meshgrid(patterns, patterns)]


@pytest.mark.parametrize("fmt", SMALL + WIDE, ids=str)
def test_every_pair_up_to_8_bits_and_boundary_tables_beyond(fmt):
    for operation in UNARY.values():
        compare(fmt, operation, patterns_of(fmt))
    for operation in BINARY.values():
        compare(fmt, operation, *pairs(patterns_of(fmt)))


@pytest.mark.parametrize("fmt", SMALL + WIDE, ids=str)
def test_fma(fmt):
    patterns = patterns_of(fmt)
    if fmt.bits <= 5:
        triples = [it.ravel() for it in np.meshgrid(patterns, patterns, patterns)]
    else:
        triples = np.random.default_rng(0).choice(patterns, (3, 12_000))
    compare(fmt, lambda a, b, c: a.fma(b, c), *triples)
    compare(fmt, lambda a, b: a.fma(b, -(a * b)), *triples[:2])  # the deepest cancellation


def test_fma_rounds_once():
    assert exact.fma(get_format("float32"), 4097.0, 4097.0, 2.0**-30) == 16785410
    assert exact.fma(get_format("float64"), 1e308, 1e308, -math.inf) == -math.inf


@pytest.mark.parametrize("fmt", SMALL + WIDE, ids=str)
def test_conversion_to_every_other_format(fmt):
    patterns = np.arange(2**16) if fmt.bits == 16 else patterns_of(fmt)
    for target in [*SMALL[::3], *NO_INFINITY, *WIDE]:
        compare(fmt, lambda a, target=target: a.to(target), patterns)


@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
@pytest.mark.parametrize("fmt", ["e4m3", "e5m2", "e4m3fn", "e5m2fnuz"])
def test_activation_tables(name, fmt):
    activation = get_activation(name, fmt)
    for part in (0, 1):
        compare(
            activation.format, lambda a, part=part: a.activate(activation)[part], np.arange(256)
        )


@pytest.mark.parametrize("fmt", SMALL, ids=str)
def test_a_variable_ranges_over_exactly_the_finite_values(fmt):
    variable, well_formed = BitVectors().variable(fmt, "a")
    sizes = 2, 2 ** variable.exponent.size(), 2 ** variable.significand.size()
    negative, exponent, significand = (it.ravel() for it in np.indices(sizes))
    inputs = {"a.negative": negative, "a.exponent": exponent, "a.significand": significand}
    size = np.ldexp(
        significand * 1.0, signed(exponent, variable.exponent.size()) - fmt.mantissa_bits
    )
    allowed = np.where(negative, -size, size)[simulate([well_formed], inputs)[0]]
    expected = [*fmt.values().tolist(), *[-0.0] * fmt.has_negative_zero]
    assert sorted(map(float.hex, allowed)) == sorted(map(float.hex, expected))


def disagreement(fmt, operation, arity):
    """Z3's answer to whether the encoding and its own float theory can differ."""
    bits = [z3.BitVec(name, fmt.bits) for name in "abc"[:arity]]
    sort = z3.FPSort(fmt.exponent_bits, fmt.mantissa_bits + 1)
    ours = operation(*(Number(BitVectors(), fmt, circuits.unpack(fmt, it)) for it in bits))
    theirs = operation(*(Number(FloatTheory(), fmt, z3.fpBVToFP(it, sort)) for it in bits))
    if isinstance(ours, Number):
        again = circuits.unpack(ours.format, z3.fpToIEEEBV(theirs.value))
        same = ours.is_identical(Number(BitVectors(), ours.format, again))
        agree = z3.If(theirs.is_nan(), ours.is_nan(), same)
    else:
        agree = ours == theirs
    solver = z3.Solver()
    solver.set(timeout=300_000)
    solver.add(z3.Not(agree))
    return solver.check()


PROVED = [("e4m3", name) for name in [*BINARY, *UNARY, "narrow"]]
PROVED += [("float16", name) for name in ["add", "less", "equal", "narrow", *UNARY]]
PROVED += [("float32", name) for name in ["less", "equal", "narrow", "next-up", "ulp"]]
PROVED += [("e3m2", "fma"), ("e5m5", "multiply")]


@pytest.mark.parametrize(("fmt", "name"), PROVED)
def test_proved_equivalent_to_the_float_theory(fmt, name):
    others = {"fma": lambda a, b, c: a.fma(b, c), "narrow": lambda a: a.to("e3m3")}
    arity = 3 if name == "fma" else 2 if name in BINARY else 1
    assert disagreement(get_format(fmt), (BINARY | UNARY | others)[name], arity) == z3.unsat


FAULTS = {
    "lost sticky bit in a sum": (
        "shift_right_sticky",
        "add",
        lambda it, by: z3.LShR(it, words.signed_to(by, it.size())),
    ),
    "lost sticky bit in a product": (
        "with_sticky",
        "multiply",
        lambda it, width: words.top(words.padded(it, width), width),
    ),
    "ties away": ("rounds_up", "add", lambda guard, sticky, odd: guard),
    "wrong subnormal shift": (
        "dropped_bits",
        "multiply",
        lambda fmt, exponent, width, real=circuits.dropped_bits: real(fmt, exponent + 1, width),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_seeded_fault_is_caught_all_three_ways(fault, monkeypatch):
    part, operation, replacement = FAULTS[fault]
    monkeypatch.setattr(circuits, part, replacement)
    for fmt in map(get_format, ("e4m3", "float32")):
        with pytest.raises(AssertionError):
            compare(fmt, BINARY[operation], *pairs(patterns_of(fmt)))
    assert disagreement(get_format("e4m3"), BINARY[operation], 2) == z3.sat
