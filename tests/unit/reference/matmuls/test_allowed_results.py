"""What a declaration allows for a @ b + c: all that it can give, and little more."""

from fractions import Fraction
from math import inf, nan

import numpy as np
import pytest

from fpcheck.reference import get_format
from fpcheck.reference.accumulation.declaration import read_declaration
from fpcheck.reference.matmuls import allowed
from fpcheck.reference.matmuls.allowed import allowed_results, fixed_entries, usual_arithmetic

ANY_ORDER = {"accumulator": "float32", "order": "unspecified", "fma": "unspecified"}
TF32 = ANY_ORDER | {"operands": "tf32"}
IN_HALVES = ANY_ORDER | {"split_k": "unspecified", "partials": "float16", "output": "float32"}
H100 = {"unit": "h100", "order": "unspecified", "output": "float32"}
V100 = H100 | {"unit": "v100"}
PAIRS = [1, -1] * 20


def allowed_for(fmt, row, column, declared, c=0.0):
    """NaN, ±∞ or a number if it is required; a pair for a range; None if anything passes."""
    fmt = get_format(fmt)
    a, b = np.array([row], float), np.array([column], float).T
    arithmetic = read_declaration(declared, fmt)
    bounds = allowed_results(a, b, np.array([[c]], float), format=fmt, arithmetic=arithmetic)
    if bounds.is_open.all():
        return None
    if bounds.is_nan.all():
        return "nan"
    low, high = (end.item() for end in bounds)
    return low if low == high else (low, high)


@pytest.mark.parametrize(
    ("fmt", "row", "declared", "required"),
    [
        # An exact sum on a tie of the output, and beside one.
        ("fp16", [2048, 1, *PAIRS], ANY_ORDER, 2048),
        ("fp16", [2048, 1, 2**-10, *PAIRS], ANY_ORDER, 2050),
        ("fp16", [2048, 1, *PAIRS], ANY_ORDER | {"output_rounding": "nearest-away"}, 2050),
        ("fp16", [2048, 3, *PAIRS], ANY_ORDER | {"output_rounding": "toward-zero"}, 2050),
        ("fp16", [2048, 1, *PAIRS], ANY_ORDER | {"output": "float32"}, 2049),
        ("fp16", [60000, 60000, *PAIRS], ANY_ORDER | {"output_rounding": "down"}, 65504),
        ("fp16", [256, 256, *PAIRS], ANY_ORDER | {"output": "e4m3fn"}, "nan"),
        ("float4_e2m1fn", [6] * 999, ANY_ORDER | {"output": "float32"}, 5994),
        ("float4_e2m1fn", [6] * 999, ANY_ORDER, 6),
        ("bf16", [2**23, 1, -(2**23), *PAIRS], ANY_ORDER, 1),
        # Operands.
        ("fp32", [1 + 3 * 2**-12], TF32, 1 + 2**-10),
        ("fp32", [1 + 3 * 2**-12], TF32 | {"operand_rounding": "toward-zero"}, 1),
        ("fp32", [1 + 3 * 2**-12], TF32 | {"operand_rounding": "unspecified"}, (1, 1 + 2**-10)),
        ("fp32", [1 + 2**-10, *PAIRS], TF32 | {"operand_rounding": "unspecified"}, 1 + 2**-10),
        ("fp32", [1e6, 1], ANY_ORDER | {"operands": "float16"}, inf),
        ("fp32", [1e6, 1], ANY_ORDER | {"operands": "e4m3fn"}, "nan"),
        # Partial sums.
        ("fp16", [1024, 1, *PAIRS], IN_HALVES, 1025),
        ("fp16", [2048, 1], IN_HALVES, (2048, 2049)),
        ("fp16", [60000, 60000], IN_HALVES, (120000, inf)),
        # Fused blocks.
        ("fp16", [2**13, 2**-10, *PAIRS], H100, 2**13 + 2**-10),
        ("fp16", [2**12, 2**-13, -(2**12)], H100, (0, 2**-12)),
        ("e4m3fn", [256, 2**-5, *PAIRS], H100, 256 + 2**-5),
        ("e4m3fn", [256, 2**-6], H100, (256, 256 + 2**-6)),
        ("bf16", [1, 3 * 2**-25], H100, (1, 1 + 2**-23)),
        ("bf16", [1, inf, *PAIRS], H100, inf),
    ],
)
def test_sums_that_every_order_agrees_on(fmt, row, declared, required):
    assert allowed_for(fmt, row, [1] * len(row), declared) == required


def test_a_subnormal_factor_is_aligned_as_a_normal_one():
    row, column = [2**-24, 2**-12], [2**15, 2**-12]
    assert allowed_for("fp16", row, column, ANY_ORDER | {"output": "fp32"}) == 2**-9 + 2**-24
    assert allowed_for("fp16", row, column, V100) == (2**-9, 2**-9 + 2**-24)


@pytest.mark.parametrize(
    ("row", "column", "c", "required"),
    [
        ([1, 0], [1, inf], 0, "nan"),
        ([1, -1], [1, inf], 0, -inf),
        ([inf, 1], [-inf, 1], 0, -inf),
        ([inf, 1], [1, -inf], 0, "nan"),
        ([1, 1], [nan, 1], 0, "nan"),
        ([1, 1], [1, 1], inf, inf),
        ([1, inf], [1, 1], -inf, "nan"),
        ([1, 1], [1, 1], nan, "nan"),
        ([], [], 3, 3),
    ],
)
@pytest.mark.parametrize("bias", ["last", "unspecified"])
def test_infinity_and_nan_in_any_operand(row, column, c, required, bias):
    assert allowed_for("fp16", row, column, ANY_ORDER | {"bias": bias}, c) == required


def test_a_bias_may_be_flushed_as_a_subnormal_of_the_inputs():
    declared = ANY_ORDER | {"flushes_subnormals": "sometimes", "output": "e5m2"}
    assert allowed_for("e4m3fn", [0], [0], declared | {"bias": "after-rounding"}, 2**-9) == (
        0,
        2**-9,
    )


def test_few_terms_are_found_where_neither_side_is_sparse():
    row, column = [1, 2**-24, *[0] * 20, *[3] * 20], [1, 1, *[3] * 20, *[0] * 20]
    assert allowed_for("fp32", row, column, ANY_ORDER) == 1


def test_one_float64_product_has_one_result():
    assert allowed_for("fp64", [0.1], [0.3], {"order": "unspecified"}) == 0.1 * 0.3


def test_the_exact_sum_of_float64_products_is_enclosed_closely():
    a, b = np.random.default_rng(0).normal(size=(2, 200)) * [[1e150], [1e-140]]
    low, high = allowed_for("fp64", a, b, {"order": "unspecified"})
    assert low < sum(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True)) < high
    assert high - low < 3 * 200 * 2.0**-53 * (np.abs(a) @ np.abs(b))


def test_tiles_change_no_bound(monkeypatch):
    fmt, rng = get_format("bfloat16"), np.random.default_rng(0)
    a, b, c = (fmt.round(rng.integers(-300, 300, shape)) for shape in ((9, 6), (6, 11), (9, 11)))
    options = {"format": fmt, "arithmetic": usual_arithmetic(fmt)}
    whole = allowed_results(a, b, c, **options)
    monkeypatch.setattr(allowed, "_RESULTS_IN_TILE", 8)
    monkeypatch.setattr(allowed, "_TILE_SIDE", 4)
    assert np.array_equal(allowed_results(a, b, c, **options), whole)


def test_a_product_too_large_for_bits_gets_them_for_a_sample(monkeypatch):
    fmt = get_format("e9m30")
    a, b = fmt.round(np.random.default_rng(0).normal(size=(2, 8, 8)))
    options = {"format": fmt, "arithmetic": read_declaration(None, fmt)}
    bits = allowed_results(a, b, **options)
    assert bits.is_single.all()
    assert fixed_entries((8, 8, 8), **options).all()

    monkeypatch.setattr(allowed, "_MOST_RATIONAL_PRODUCTS", 9 * 8)
    sampled, is_fixed = allowed_results(a, b, **options), fixed_entries((8, 8, 8), **options)
    assert is_fixed.sum() == 9
    assert np.array_equal(sampled.is_single, is_fixed)
    assert sampled.allows(bits.low).all()


@pytest.mark.parametrize(
    ("fmt", "output", "accumulator"),
    [("e4m3fn", "fp16", "float32"), ("fp64", "fp16", "float64"), ("fp16", "fp64", "float64")],
)
def test_the_usual_sums_are_in_float32_or_wider(fmt, output, accumulator):
    arithmetic = usual_arithmetic(get_format(fmt), output=get_format(output))
    assert (arithmetic.accumulator, arithmetic.fixes_sums) == (accumulator, False)
