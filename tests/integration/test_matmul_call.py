"""`matmul` as users call it. Each expected value is derived by hand from the documented rules."""

import math

import ml_dtypes
import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import (
    Arithmetic,
    BadInput,
    DeclaredEngine,
    Layer,
    Network,
    NotCovered,
    get_activation,
    matmul,
)
from fpcheck.reference.matmuls import tiles

INF, NAN = math.inf, math.nan


def power(exponent):
    return 2.0**exponent


def ones(a):
    return a, [1] * len(a)


CARD_CASES = {
    # A term survives down to F bits below the greatest exponent.
    "v100 keeps 23 bits": ("v100", "fp16", *ones([1, -1, power(-23), power(-24)]), 0, power(-23)),
    "a100 keeps 24": ("a100", "bf16", *ones([1, -1, power(-24), power(-25)]), 0, power(-24)),
    "h100 keeps 25": ("h100", "bf16", *ones([1, -1, power(-25), power(-26)]), 0, power(-25)),
    "fp8 keeps 13": ("h100", "e5m2", *ones([1, -1, power(-13), power(-14)]), 0, power(-13)),
    "terms are cut toward zero": ("h100", "bf16", *ones([1, -power(-26)]), 0, 1),
    "the total is cut too": ("h100", "bf16", *ones([1, -power(-25)]), 0, 1 - power(-24)),
    "an fp8 total keeps 13 bits": ("ada", "e5m2", *ones([1, 1, power(-13)]), 0, 2),
    # 1.5·1.5 is above 2, but has the exponent 0.
    "products are not normalised": (
        "h100",
        "bf16",
        [1.5, 1.5, power(-25)],
        [1.5, -1.5, 1],
        0,
        power(-25),
    ),
    # 2^-24·2^14 counts at 2^-14·2^14, so 2^-26 is lost. At its own exponent it would be kept.
    "a subnormal counts at emin": (
        "h100",
        "fp16",
        [power(-24), power(-13)],
        [power(14), power(-13)],
        0,
        power(-10),
    ),
    "zero has no exponent": ("h100", "bf16", [0, power(-90)], [power(127), 1], 0, power(-90)),
    "c is aligned with the products": ("h100", "bf16", *ones([1, -1]), power(-26), 0),
    "a short last block": ("v100", "fp16", *ones([1, -1, 0, 0, power(-24)]), 0, power(-24)),
    "subnormal results are kept": ("a100", "bf16", [power(-100)], [3 * power(-50)], 0, power(-149)),
    "an underflow is +0": ("a100", "bf16", [-power(-100)], [power(-100)], 0, 0.0),
    "a sum of -0 is +0": ("h100", "fp16", [-0.0], [1], -0.0, 0.0),
    "overflow is ∞ though cut": ("h100", "bf16", [-power(64)], [power(64)], 0, -INF),
    "products may overflow and cancel": (
        "h100",
        "bf16",
        [power(99)] * 2,
        [power(99), -power(99)],
        0,
        0,
    ),
    "∞ stays": ("h100", "fp16", [INF, 1], [-2, 1], 1, -INF),
    "∞ - ∞": ("h100", "fp16", [INF], [1], -INF, NAN),
    "0·∞": ("h100", "fp16", [INF], [0], 0, NAN),
    "NaN": ("h100", "e4m3fn", [NAN], [0], 0, NAN),
    "float32 is cut to tf32": ("h100", "fp32", [1 + power(-10) - power(-23)], [1], 0, 1),
    "mma.sync adds c to nearest": ("h100-mma-sync", "e5m2", [power(-12)], [-power(-14)], 1, 1),
    "and takes pairs in turn": (
        "b200-mma-sync",
        "e5m2",
        *ones([power(15), 0, power(-16), 0, -power(15)]),
        0,
        power(-16),
    ),
    "mi100 is exact": ("mi100", "bf16", *ones([power(-24), power(-120)]), 1, 1 + power(-23)),
    "mi250 adds pairs": (
        "mi250",
        "fp16",
        *ones([2048, 0, power(-13), power(-13)]),
        0,
        2048 + power(-12),
    ),
    "mi250 flushes": ("mi250", "fp16", [power(-15)], [1], 0, 0),
    "mi300 cuts c down": ("mi300", "fp16", [1], [1], -power(-40), 1 - power(-24)),
    "amx has two chains": ("amx", "bf16", *ones([1, power(-30), -1]), 0, power(-30)),
    "avx512 takes the odd one first": (
        "avx512-bf16",
        "bf16",
        *ones([power(-30), -1]),
        1,
        power(-30),
    ),
}


@pytest.mark.parametrize("case", CARD_CASES)
def test_a_rule_of_a_unit(case):
    card, fmt, a, b, c, result = CARD_CASES[case]
    assert_bits(matmul(a, b, c, format=fmt, output="float32", arithmetic=card), result)


@pytest.mark.parametrize(
    ("a", "declared", "result"),
    [
        ([2048, 1, 1, 1], {}, 2048),
        ([2048, 1, 1, 1], {"unit": "h100"}, 2052),
        ([2048, 1, 1, 1], {"unit": "h100", "accumulator": "fp32", "output_rounding": "down"}, 2050),
        ([65504, 16], {"unit": "h100"}, INF),
        ([2048, 1, 1, 1], {"output": "fp32"}, 2051),
        ([2048, 1, 1, 1], {"split_k": 2}, 2050),
        ([2048, 1, 1, 1], {"split_size": 2, "output": "fp32", "partials": "fp16"}, 2050),
        ([2048, 1, 1, 1], {"block_size": 3, "block_rounding": "to-odd"}, 2050),
        ([2048, 1, 1, 1], {"block_size": 4, "alignment_bits": 10}, 2048),
        ([257, 259], {"operands": "bf16"}, 516),
        ([257, 259], {"operands": "bf16", "operand_rounding": "toward-zero"}, 514),
        ([300, 300], {"output": "e4m3fn", "saturates": True}, 448),
        ([2048, 1, 1], {"when": [{"terms": (3, 3), "order": "right-to-left"}]}, 2050),
    ],
)
def test_a_field(a, declared, result):
    assert matmul(*ones(a), format="float16", arithmetic=declared) == result


@pytest.mark.parametrize("arithmetic", [None, "h100"])
@pytest.mark.parametrize(
    ("a", "b", "c"),
    [
        ((3,), (3,), ()),
        ((3,), (2, 3, 4), (4,)),
        ((2, 5, 3), (3,), (2, 1)),
        ((2, 1, 2, 3), (20, 3, 2), (20, 1, 2)),
        ((40, 3), (3, 2), (40, 2)),
        ((2, 0), (0, 3), (3,)),
        ((0, 3), (3, 2), ()),
        ((0, 1, 2, 3), (3, 2), ()),
    ],
)
def test_shapes_are_numpys(a, b, c, arithmetic, monkeypatch):
    monkeypatch.setattr(tiles, "_NUMBERS_IN_TILE", 8)
    monkeypatch.setattr(tiles, "_NUMBERS_IN_GROUP", 100)
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-9, 9, shape).astype(np.float16) for shape in (a, b, c))
    results = matmul(a, b, c, arithmetic=arithmetic)
    np.testing.assert_array_equal(results, (a @ b + c).astype(np.float64), strict=True)


def test_the_format_comes_from_the_dtype_and_the_operands_stay():
    row = np.ones(4096, ml_dtypes.bfloat16)
    assert matmul(row, row) == 256
    assert matmul(row, row, accumulator=np.float32) == 4096
    wide = np.full(4096, 1 + 2.0**-20)
    assert matmul(wide, wide, format="float32", arithmetic="a100") == 4096
    assert (wide == 1 + 2.0**-20).all()


def test_a_nan_with_only_low_bits_is_not_cut_to_infinity():
    nans = np.full((20, 1, 1), 0x7F800001, np.uint32).view(np.float32)
    assert np.isnan(matmul(nans, np.ones_like(nans), np.float32(0), arithmetic="h100")).all()


HALVES = np.ones((2, 2), np.float16)


@pytest.mark.parametrize(
    ("operands", "options", "words"),
    [
        ((HALVES, HALVES[:1]), {}, "sums have 2 and 1 terms"),
        ((HALVES, np.float16(1)), {}, "at least one axis"),
        ((np.ones((2, 1, 1)), np.ones((3, 1, 1))), {}, "batch axes"),
        ((HALVES, HALVES, np.ones(3)), {}, r"c has the shape \(3,\)"),
        ((HALVES, np.ones((2, 2), np.float32)), {}, "a is float16 and b is float32"),
        ((["1"], [1]), {}, "no floating-point format"),
        (([2**53 + 1], [1]), {}, "beyond 2"),
        (([1], [0.1]), {"format": "float16"}, "b holds 0.1, which is no float16 value"),
        (
            (np.full((4096, 1, 1), 0.1), np.ones((4096, 1, 1))),
            {"format": "fp16", "arithmetic": "h100"},
            "a holds 0.1",
        ),
        ((HALVES, HALVES, 2049), {"arithmetic": "h100"}, "c holds 2049.0, which is no float16"),
        ((HALVES, HALVES), {"arithmetic": {"order": "unspecified"}}, "order is unspecified"),
        ((HALVES, HALVES), {"arithmetic": "h1000"}, "one of the names v100"),
    ],
)
def test_bad_input_gets_one_line(operands, options, words):
    with pytest.raises(BadInput, match=words) as refusal:
        matmul(*operands, **options)
    assert "\n" not in str(refusal.value)


def test_too_much_work_is_refused_at_once():
    with pytest.raises(NotCovered, match="results"):
        matmul(np.ones((2**15, 1)), np.ones((1, 2**15)))
    with pytest.raises(NotCovered, match="too wide"):
        matmul(np.ones((300, 300)), np.ones((300, 300)), arithmetic={"block_size": 4})


def test_a_network_rounds_a_wider_output_back_between_its_layers():
    layers = [Layer.from_dense([[2048, 1]], [0]), Layer.from_dense([[1]], [0.5])]
    network = Network(get_activation("relu", "float16"), layers)
    engine = DeclaredEngine(Arithmetic(output="float32", block_size=4))
    assert engine.forward(network, [[1, 1]]) == 2048.5
