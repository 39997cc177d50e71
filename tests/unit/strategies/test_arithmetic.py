"""Drawn declarations of arithmetic."""

import re

from drawing import drawn

from fpcheck import strategies


def test_arithmetics_draw_each_value_of_each_field():
    found = drawn(strategies.arithmetics("e5m2"), 300)
    for field, values in {
        "accumulator": {None, "float16", "bfloat16", "float32", "float64"},
        "bias": {"last", "first", "after-rounding", "after-first-block"},
        "flushes_subnormals": {False, True, "inputs", "outputs"},
        **{name: {False, True} for name in ("fma", "rounds_products", "saturates")},
    }.items():
        assert {getattr(arithmetic, field) for arithmetic in found} == values
    words = {word for arithmetic in found for word in re.findall("[a-z-]+", arithmetic.order)}
    assert words >= {"adjacent", "long-first", "blocks", "lanes", "tree", "fold", "tail"}
    assert all(arithmetic.fixes_sums for arithmetic in found)
