"""Formats: their names, their values, and rounding into them."""

import math
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_bits, every_pattern, mpfr_round, widen

from fpcheck import strategies
from fpcheck.reference import BadInput, NotCovered, get_format
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS

SMALL = [fmt for fmt in NAMED_FORMATS if fmt.bits <= 16]


@pytest.mark.parametrize("fmt", SMALL, ids=str)
def test_values_and_order_are_those_of_the_dtype(fmt):
    held = widen(every_pattern(fmt.dtype))
    finite = np.unique(held[np.isfinite(held)] + 0.0)
    assert_bits(fmt.values(), finite)
    assert (fmt.smallest, fmt.largest) == (finite[finite > 0][0], finite[-1])
    assert fmt.has_infinity == np.isinf(held).any()
    assert fmt.has_negative_zero == ((held == 0).sum() == 2)
    assert fmt.emax == math.frexp(fmt.largest)[1] - 1
    places = np.arange(len(finite)) - len(finite) // 2
    assert fmt.ordinals(finite).tolist() == [fmt.ordinal(x) for x in finite] == places.tolist()
    assert [fmt.next_up(x) for x in finite[:-1]] == finite[1:].tolist()
    assert [fmt.next_down(x) for x in finite[1:]] == finite[:-1].tolist()


@pytest.mark.parametrize("fmt", SMALL, ids=str)
def test_rounding_at_and_beside_every_tie_is_that_of_the_dtype(fmt):
    values = np.append(fmt.values(0), fmt.largest + fmt.ulp(fmt.largest))
    ties = (values[1:] + values[:-1]) / 2
    x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e300]])
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        expected = widen(x.astype(fmt.dtype))
    assert_bits(fmt.round(x), expected)
    nonzero = x != 0
    assert_bits(
        [fmt.round_exact(Fraction(value)) for value in x[nonzero][::7]], expected[nonzero][::7]
    )


@given(strategies.formats().filter(lambda fmt: fmt.has_infinity), st.data())
def test_rounding_a_rational_is_that_of_mpfr(fmt, data):
    a = data.draw(strategies.floats(fmt))
    share = data.draw(st.sampled_from([Fraction(1, 2), Fraction(-1, 4)]) | st.fractions(-1, 1))
    nudge = data.draw(st.sampled_from([0, 1, -1])) * Fraction(1, 3**99)
    number = Fraction(a) + (share + nudge) * Fraction(fmt.ulp(a))
    with gmpy2.context(precision=5000):
        assert_bits(fmt.round_exact(number), mpfr_round(fmt, gmpy2.mpfr(gmpy2.mpq(number))))


@given(strategies.formats(), st.data())
def test_ordinals_round_trip(fmt, data):
    place = data.draw(st.integers(-fmt.largest_ordinal, fmt.largest_ordinal))
    value = fmt.from_ordinal(place)
    assert fmt.ordinal(value) == fmt.ordinals([value])[0] == place
    assert fmt.from_ordinals([place])[0] == value == fmt.round(value)


def test_known_hard_roundings():
    assert get_format("bf16").round(1 + 2**-8 + 2**-40) == 1.0078125
    assert math.isnan(get_format("e4m3fn").round(465))
    assert get_format("e4m3fn").round(464) == 448
    saturating = get_format("float8_e4m3fn").saturating()
    assert saturating.round([465, -1e9, math.inf]).tolist() == [448, -448, 448]
    assert saturating.round_exact(-(10**400)) == -448
    assert get_format(saturating.name) == saturating
    assert get_format("float64").next_up(get_format("float64").largest) == math.inf


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("fp16", "float16"),
        (" BF16 ", "bfloat16"),
        ("e8m23", "float32"),
        ("e4m3", "float8_e4m3"),
        ("e5m2fnuz", "float8_e5m2fnuz"),
        ("float8_e3m4", "float8_e3m4"),
        ("E6M9", "e6m9"),
    ],
)
def test_each_spelling_gives_the_standard_name(text, name):
    assert get_format(text).name == name


@pytest.mark.parametrize(
    "text", ["", "float17", "e1m3", "e4m0", "e6m3fn", "e4m3_sat", "float8_e6m9"]
)
def test_bad_names_are_refused(text):
    with pytest.raises(BadInput):
        get_format(text)


def test_what_is_too_wide_to_hold_or_to_list_is_not_covered():
    with pytest.raises(NotCovered, match="wider than float64"):
        get_format("e15m112")
    with pytest.raises(NotCovered, match="at most"):
        get_format("float32").values()


def test_a_range_need_not_end_on_values():
    assert get_format("e4m2").values(0.9, 1.6).tolist() == [1, 1.25, 1.5]
    assert get_format("e4m2").values(-1.6, -0.9).tolist() == [-1.5, -1.25, -1]
    assert get_format("e4m2").values(1.1, 1.2).size == 0


@pytest.mark.parametrize("name", ["e4m3", "e4m3fn", "e5m2fnuz", "e3m2"])
def test_what_a_format_holds(name):
    fmt = get_format(name)
    x, bits_of_one = fmt.values(), np.float64(1).view(np.uint64)
    ties = (x[1:] + x[:-1]) / 2
    extra_bits = [np.uint64(1 << k) for k in range(52 - fmt.mantissa_bits)]
    too_precise = [(bits_of_one + bit).view(np.float64) for bit in extra_bits]
    foreign = [*ties, *too_precise, 2 * fmt.largest]
    if not fmt.has_infinity:
        foreign.append(np.inf)
    assert fmt.contains(x).all()
    assert not fmt.contains(foreign).any()
    assert_bits(fmt.require([*x, -0.0], "x"), [*x, -0.0 if fmt.has_negative_zero else 0.0])
    for value in foreign:
        with pytest.raises(BadInput, match="round it first"):
            fmt.require([value], "x")
    assert_bits(fmt.round_exact(0), 0.0)
    assert (fmt.ordinal(np.inf), fmt.ordinal(-np.inf)) == (len(x) // 2 + 1, -(len(x) // 2) - 1)
