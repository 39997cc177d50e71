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


def test_the_fields_of_kernels_are_drawn_only_on_request():
    keys = {"operands", "operand_rounding", "output", "output_rounding", "split_k", "split_size"}
    keys |= {"partials", "block_size", "alignment_bits", "block_rounding", "block_bits"}
    keys |= {"late_join_bits"}
    plain = drawn(strategies.arithmetics("float16"), 20)
    assert not keys & {key for arithmetic in plain for key in arithmetic.as_dict()}
    found = drawn(strategies.arithmetics("float16", kernels=True), 100)
    assert keys <= {key for arithmetic in found for key in arithmetic.as_dict()}
    assert all(arithmetic.fixes_sums for arithmetic in found)
