"""Drawn formats."""

import pytest
from drawing import drawn

from fpcheck import strategies
from fpcheck.reference import ROUNDING_MODES, get_format


def test_formats_cover_their_range():
    theorem = drawn(strategies.theorem_formats(), 400)
    assert {fmt.exponent_bits for fmt in theorem} == set(range(4, 12))
    assert {"e4m2", "e4m4", "float16", "float64"} <= {fmt.name for fmt in theorem}
    small = drawn(strategies.formats(max_bits=8), 200)
    assert all(fmt.bits <= 8 for fmt in small)
    assert any(fmt.saturates for fmt in small)


def test_fp4_and_fp6_are_drawn_only_on_request():
    assert all(fmt.has_nan for fmt in drawn(strategies.formats(max_bits=6), 50))
    with_narrow = drawn(strategies.formats(max_bits=6, narrow=True), 50)
    assert {fmt.bits for fmt in with_narrow if not fmt.has_nan} == {4, 6}
    assert set(drawn(strategies.rounding_modes(), 20)) == set(ROUNDING_MODES)


@pytest.mark.parametrize("name", ["fp4", "e8m0"])
def test_only_values_of_an_unusual_format_are_drawn(name):
    fmt = get_format(name)
    values = drawn(strategies.floats(fmt, allow_infinity=True, allow_nan=True), 100)
    assert fmt.contains(values).all()
    assert {fmt.smallest, fmt.largest} <= set(values)
