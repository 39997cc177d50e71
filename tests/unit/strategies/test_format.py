"""Drawn formats."""

from drawing import drawn

from fpcheck import strategies


def test_formats_cover_their_range():
    theorem = drawn(strategies.theorem_formats(), 400)
    assert {fmt.exponent_bits for fmt in theorem} == set(range(4, 12))
    assert {"e4m2", "e4m4", "float16", "float64"} <= {fmt.name for fmt in theorem}
    small = drawn(strategies.formats(max_bits=8), 200)
    assert all(fmt.bits <= 8 for fmt in small)
    assert any(fmt.saturates for fmt in small)
