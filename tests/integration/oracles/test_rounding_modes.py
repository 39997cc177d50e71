"""Rounding in the six modes, against gfloat, ml_dtypes and MPFR."""

import math
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
from oracles import assert_bits, ieee, widen

from fpcheck.reference import ROUNDING_MODES, Format, get_format
from fpcheck.reference.arithmetic import exact, operations
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS, NARROW_FORMATS
from fpcheck.reference.networks import engine

pytest.importorskip("gfloat", reason="install the test extra")
from gfloat_oracle import MODES, every_value, format_info, gfloat_round

WITH_NAN_ALONE = [fmt for fmt in NAMED_FORMATS if not fmt.has_infinity]
UP_TO_8_BITS = [
    *(Format(e, m) for e in range(2, 7) for m in range(1, 8 - e)),
    *WITH_NAN_ALONE,
    *(fmt.saturating() for fmt in WITH_NAN_ALONE),
    *NARROW_FORMATS,
]
WIDE = [
    get_format(name)
    for name in ["float16", "bfloat16", "tf32", "float32", "e11m2", "e4m30", "e10m50"]
]
E8M0 = get_format("e8m0")


def with_both_neighbours(x):
    with np.errstate(over="ignore"):
        return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])


def telling_inputs(fmt):
    """Values and ties, the float64 on each side of them, and numbers far out of range."""
    if fmt.bits <= 8:
        values = every_value(fmt)
        lower = np.unique(np.abs(values[np.isfinite(values)]))
    else:
        landmarks = [0, 2**fmt.mantissa_bits, fmt.ordinal(1.0), fmt.largest_ordinal]
        places = np.add.outer(landmarks, np.arange(-3, 4)).clip(0, fmt.largest_ordinal)
        lower = fmt.from_ordinal(places.ravel())
    ulps = np.array([fmt.ulp(value) for value in lower])
    with np.errstate(over="ignore"):
        sizes = with_both_neighbours(np.concatenate([lower, lower + ulps / 2, lower + ulps]))
    sizes = np.append(sizes, [fmt.smallest / 16, 1e-300, 1e300, np.inf])
    return np.concatenate([sizes, -sizes])


def in_rationals(fmt, x, mode):
    return [fmt.round_exact(Fraction(number), mode) for number in x.tolist()]


def assert_both_roundings_give(fmt, x, mode, expected):
    assert_bits(fmt.round(x, mode), expected)
    is_ratio = np.isfinite(x) & (x != 0)
    assert_bits(in_rationals(fmt, x[is_ratio], mode), expected[is_ratio])


@pytest.mark.parametrize("fmt", UP_TO_8_BITS + WIDE, ids=str)
def test_the_modes_that_gfloat_has(fmt):
    x = telling_inputs(fmt)
    for mode in MODES:
        assert_both_roundings_give(fmt, x, mode, gfloat_round(fmt, x, mode))


@pytest.mark.parametrize("fmt", UP_TO_8_BITS + WIDE, ids=str)
def test_to_odd_is_the_odd_one_of_gfloats_neighbours(fmt):
    x = telling_inputs(fmt)
    expected = gfloat_round(fmt, x, "toward-zero")
    for direction in ("down", "up"):
        neighbour = gfloat_round(fmt, x, direction)
        binade = np.maximum(np.frexp(neighbour)[1] - 1, 1 - format_info(fmt).bias)
        with np.errstate(invalid="ignore"):
            is_odd = np.ldexp(neighbour, fmt.mantissa_bits - binade) % 2 == 1
        expected = np.where(is_odd, neighbour, expected)
    assert_both_roundings_give(fmt, x, "to-odd", expected)


@pytest.mark.parametrize("fmt", [*NARROW_FORMATS, E8M0], ids=str)
def test_the_values_and_casts_of_ml_dtypes(fmt):
    patterns = widen(np.arange(2**fmt.bits, dtype=np.uint8).view(fmt.dtype))
    assert_bits(patterns, every_value(fmt))
    assert fmt.values().tolist() == np.unique(patterns[~np.isnan(patterns)]).tolist()
    x = telling_inputs(fmt)
    with np.errstate(all="ignore"):
        assert_both_roundings_give(fmt, x, "nearest-even", widen(x.astype(fmt.dtype)))
    assert fmt.contains(x).tolist() == np.isin(x, patterns).tolist()


@pytest.mark.parametrize("mode", MODES)
def test_e8m0_against_gfloat_where_that_gives_a_value_of_the_format(mode):
    x = telling_inputs(E8M0)
    x = x[x >= E8M0.smallest]
    # Our ties go up, as in ml_dtypes.
    expected = gfloat_round(E8M0, x, "nearest-away" if mode == "nearest-even" else mode)
    assert_both_roundings_give(E8M0, x, mode, expected)


@pytest.mark.parametrize("fmt", NARROW_FORMATS, ids=str)
def test_all_sums_and_products_of_fp4_and_fp6_against_ml_dtypes(fmt):
    patterns = np.arange(2**fmt.bits, dtype=np.uint8).view(fmt.dtype)
    a, b = np.meshgrid(patterns, patterns)
    for arithmetic in (engine, operations):
        assert_bits(arithmetic.add(fmt, widen(a), widen(b)), a + b)
        assert_bits(arithmetic.multiply(fmt, widen(a), widen(b)), a * b)


MPFR_MODES = {
    "nearest-even": gmpy2.RoundToNearest,
    "toward-zero": gmpy2.RoundToZero,
    "up": gmpy2.RoundUp,
    "down": gmpy2.RoundDown,
}


def mpfr_result(fmt, name, operands, mode):
    """MPFR lacks two of the modes. They follow from the neighbours that it gives."""
    operands = [gmpy2.mpfr(number) for number in operands]

    def rounded(mode):
        context = ieee(fmt)
        context.round = MPFR_MODES[mode]
        return float(getattr(context, name)(*operands))

    if mode in MPFR_MODES:
        return rounded(mode)
    inner, outer = sorted([rounded("down"), rounded("up")], key=abs)
    if inner == outer or math.isnan(inner):
        return rounded("nearest-even")
    if mode == "to-odd":
        return inner if abs(inner) / fmt.ulp(inner) % 2 == 1 else outer
    wide = gmpy2.context(precision=5000)
    tie = wide.add(abs(inner), wide.div(fmt.ulp(inner), 2))
    return outer if wide.abs(getattr(wide, name)(*operands)) >= tie else inner


def triples(fmt, count):
    """Boundary values and random ones. Many pairs cancel, or are a value and half its ulp."""
    rng = np.random.default_rng(0)
    edges = [0, fmt.smallest, 2.0**fmt.emin, 0.5, 1, 1.5, fmt.next_up(1.0), fmt.largest, np.inf]
    anywhere = fmt.from_ordinal(rng.integers(0, fmt.largest_ordinal, 6))
    pool = fmt.round([*edges, *anywhere, *rng.uniform(1, 2, 6), fmt.ulp(1.0) / 2])
    a, b, c = rng.choice(pool, (3, count)) * rng.choice([-1, 1], (3, count))
    b[::8] = -a[::8]
    c[1::4] = -operations.multiply(fmt, a[1::4], b[1::4])
    return a, b, c


@pytest.mark.parametrize("mode", ROUNDING_MODES)
@pytest.mark.parametrize("fmt", ["e3m2", "float16", "float32", "e11m20", "e9m30", "float64"])
def test_operations_against_mpfr(fmt, mode):
    fmt = get_format(fmt)
    a, b, c = triples(fmt, 200)
    for name, on_arrays, on_numbers, operands in [
        ("add", operations.add, exact.add, (a, b)),
        ("mul", operations.multiply, exact.multiply, (a, b)),
        ("div", operations.divide, None, (a, b)),
        ("fma", operations.fma, exact.fma, (a, b, c)),
    ]:
        rows = np.transpose(operands).tolist()
        expected = [mpfr_result(fmt, name, row, mode) for row in rows]
        assert_bits(on_arrays(fmt, *operands, mode), expected)
        if on_numbers:
            assert_bits([on_numbers(fmt, *row, mode) for row in rows], expected)


def test_the_dtypes_and_tensors_of_torch():
    torch = pytest.importorskip("torch")
    for name in ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2fnuz"]:
        fmt = get_format(getattr(torch, name))
        assert fmt.name == name
        tensor = torch.tensor([1.5], requires_grad=True).to(getattr(torch, name))
        assert fmt.ordinal(tensor).tolist() == [fmt.ordinal(1.5)]
        assert get_format("e8m0").round(tensor, "down").tolist() == [1]


def test_the_scalar_types_of_jax():
    jnp = pytest.importorskip("jax.numpy")
    for name in ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2fnuz"]:
        assert get_format(getattr(jnp, name)).name == name
