"""From a unit's name to its declaration, and back."""

import pytest

from fpcheck.reference import Arithmetic, BadInput, get_format
from fpcheck.reference.accumulation.declaration import read_declaration
from fpcheck.reference.accumulation.units import UNITS, hardware_note, named_arithmetic, units_like

HALF, SINGLE = get_format("float16"), get_format("float32")


@pytest.mark.parametrize(
    ("cards", "name", "block"),
    [
        ("v100", "float16", (4, 23, None)),
        ("a100 a2 ada l40s", "float16", (8, 24, None)),
        ("a100 a2 ada l40s", "bfloat16", (8, 24, None)),
        ("a100 a2 ada l40s", "tf32", (4, 24, None)),
        ("ada l40s", "e4m3fn", (16, 13, 13)),
        ("h100 h200 b200", "float16", (16, 25, None)),
        ("h100 h200 b200", "float32", (8, 25, None)),
        ("h100 h200", "e5m2", (32, 13, 13)),
    ],
)
def test_the_cards_that_share_a_model(cards, name, block):
    fmt = get_format(name)
    for card in cards.split():
        rules = named_arithmetic(card, fmt, output=SINGLE)
        assert (rules.block_size, rules.alignment_bits, rules.block_bits) == block
        assert units_like(rules, fmt) == cards.split()


@pytest.mark.parametrize(
    ("name", "given", "accumulator", "mode"),
    [
        ("float16", {}, "float16", "nearest-even"),
        ("float16", {"accumulator": SINGLE}, "float32", "toward-zero"),
        ("bfloat16", {"output": HALF}, "float32", "toward-zero"),
        ("e4m3fn", {"output": HALF}, "float16", "nearest-even"),
        ("e4m3fn", {"output": get_format("bfloat16")}, "float32", "toward-zero"),
    ],
)
def test_the_output_picks_the_accumulator(name, given, accumulator, mode):
    rules = named_arithmetic("H100", get_format(name), **given)
    assert (rules.accumulator, rules.block_rounding) == (accumulator, mode)


def test_float32_operands_are_no_cards():
    uncut = {"unit": "h100", "operands": None, "operand_rounding": "nearest-even"}
    assert units_like(read_declaration(uncut, SINGLE), SINGLE) == []


def test_fields_are_laid_over_a_unit():
    rules = read_declaration({"unit": "h100", "operands": "bf16", "split_k": 4}, SINGLE)
    assert (rules.block_size, rules.split_k, rules.operand_rounding) == (16, 4, "nearest-even")
    assert units_like(rules, SINGLE) == []
    assert read_declaration({"fp16": "h100"}, HALF) == named_arithmetic("h100", HALF)


@pytest.mark.parametrize(
    ("card", "name", "given", "words"),
    [
        ("v100", "bfloat16", {}, "no model of v100 for bfloat16; it has one for float16$"),
        ("b200", "e4m3fn", {}, "no model of b200 for float8_e4m3fn"),
        ("h100", "e4m3", {}, "no model of h100 for float8_e4m3;.* float8_e4m3fn"),
        ("h100", "bfloat16", {"accumulator": HALF}, "in float32, and not in float16"),
    ],
)
def test_a_format_that_a_card_lacks(card, name, given, words):
    with pytest.raises(BadInput, match=words):
        named_arithmetic(card, get_format(name), **given)


def test_an_argument_must_agree_with_the_declaration():
    with pytest.raises(BadInput, match="output is given as float32, but declared as bf16"):
        read_declaration({"output": "bf16"}, HALF, output=SINGLE)


def test_each_unchecked_unit_has_a_note_and_no_other_has():
    for unit in UNITS:
        for fmt in map(get_format, unit.formats):
            declared = {"unit": unit.cards[0], "accumulator": unit.accumulator, "bias": "last"}
            note = hardware_note(read_declaration(declared, fmt), fmt)
            if unit.is_checked:
                assert note is None
            else:
                assert unit.cards[0] in note
    assert hardware_note(Arithmetic(), HALF) is None
