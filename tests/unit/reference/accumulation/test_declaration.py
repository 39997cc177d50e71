"""Reading a declaration, and picking its rules for one sum."""

import pytest

from fpcheck.reference import Arithmetic, BadInput, get_format
from fpcheck.reference.accumulation.declaration import read_declaration


def test_entries_apply_by_direction_and_shape():
    declared = Arithmetic(
        bias="first",
        when=[
            {"terms": [8, None], "order": "Lanes( 8,Tree )"},
            {"direction": "backward", "batch": (2, 3), "order": "pairwise"},
        ],
    )
    shapes = [("forward", 7, 2), ("forward", 8, 2), ("backward", 9, 3), ("backward", 9, 4)]
    rules_by_shape = [declared.for_sum(*shape) for shape in shapes]
    assert [(rules.order, rules.bias) for rules in rules_by_shape] == [
        ("left-to-right", "first"),
        ("lanes(8, tree)", "first"),
        ("pairwise", "last"),
        ("lanes(8, tree)", "last"),
    ]
    assert read_declaration({"fp16": declared.as_dict()}, get_format("half")) == declared
    assert read_declaration({"fp16": declared.as_dict()}, get_format("bf16")) == Arithmetic()


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"oder": "pairwise"}, "no field 'oder'"),
        ({"order": "lanes(0)"}, "the declared order"),
        ({"fma": "yes"}, "the declared fma"),
        ({"accumulator": "bf16"}, "does not hold every value"),
        ({"accumulator": "float33"}, "unknown format"),
        ({"activation_ulps": -1}, "activation_ulps"),
        ({"activation_ulps": {"rleu": 1}}, "unknown activation"),
        ({"when": {"terms": 3}}, "a list"),
        ({"when": [{"terms": 3}]}, "least, most"),
        ({"when": [{"direction": "up"}]}, "forward or backward"),
        ({"when": [{"saturates": True}]}, "the keys"),
        ("pairwise", "a dict"),
        ({"unit": "h101"}, "no arithmetic is named 'h101'"),
        ({"output_rounding": "unspecified"}, "the declared output_rounding"),
        ({"operands": "mxfp4"}, "block format"),
        ({"output": "float8_e8m0fnu"}, "no zero"),
        ({"split_k": 0}, "the declared split_k"),
        ({"block_size": 2.0}, "the declared block_size"),
        ({"operand_rounding": "up"}, "operand_rounding but no operands"),
        ({"alignment_bits": 24}, "alignment_bits but no block_size"),
        ({"block_size": 4, "late_join_bits": 31}, "late_join_bits but no alignment_bits"),
        ({"split_k": 2, "split_size": 8}, "both split_k and split_size"),
        ({"partials": "float16"}, "no partial sums"),
        ({"block_size": 4, "rounds_products": True}, "the products are exact"),
        ({"unit": "h100", "order": "pairwise"}, "not the order pairwise"),
        ({"order": "alternate-pairs"}, "no block_size"),
        ({"order": "alternate-pairs", "block_size": 3}, "an even block_size"),
        ({"block_size": 4, "block_bits": 13}, "only 10 fraction bits"),
        ({"when": [{"terms": (8, None), "partials": "float16"}]}, "no partial sums"),
    ],
)
def test_a_bad_declaration_is_named(declared, words):
    with pytest.raises(BadInput, match=words):
        read_declaration(declared, get_format("float16"))
