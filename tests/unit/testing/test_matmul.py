"""`assert_matmul` on NumPy arrays: shapes, formats, messages and refusals."""

import ml_dtypes
import numpy as np
import pytest

from fpcheck.reference import BadInput, NotCovered
from fpcheck.testing import PartlyChecked, assert_matmul, products

pytestmark = pytest.mark.filterwarnings("error::fpcheck.testing.PartlyChecked")


def whole_numbers(shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).integers(1, 8, shape).astype(dtype)


def normal(shape, dtype):
    return np.random.default_rng(shape).standard_normal(shape, np.float32).astype(dtype)


def failure(*arrays, **keywords):
    with pytest.raises(AssertionError) as raised:
        assert_matmul(*arrays, **keywords)
    return str(raised.value)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "c_shape"),
    [
        ((8,), (8,), ()),
        ((8,), (8, 3), (3,)),
        ((2, 3, 8), (8,), (2, 1)),
        ((8,), (2, 8, 3), ()),
        ((5, 8), (8, 7), (7,)),
        ((5, 2, 8), (5, 8, 1), (5, 1, 1)),
        ((2, 1, 2, 2, 8), (3, 2, 8, 2), (3, 1, 2, 1)),
    ],
)
def test_a_wrong_element_is_found_and_named_anywhere(a_shape, b_shape, c_shape, monkeypatch):
    monkeypatch.setattr(products, "_LONGEST_SIDE", 4)
    a, b, c = (whole_numbers(shape) for shape in (a_shape, b_shape, c_shape))
    right = np.asarray(a @ b + c)
    assert_matmul(right, a, b, c)
    for index in list(np.ndindex(right.shape))[::-7][:3]:
        got = right.copy()
        got[index] = np.nextafter(got[index], np.float16(0))
        count, worst, _, allowed, exact, row, column, *_ = failure(got, a, b, c).splitlines()
        assert count.startswith(f"1 of {right.size} elements")
        assert worst == f"The worst is got{list(index) if index else ''}:"
        assert allowed.split() == ["allowed", f"{right[index]:g}", "only"]
        assert exact.split() == ["exact", f"{right[index]:g}"]
        dot = a[index_in(row)] @ b[index_in(column)]
        assert dot + np.broadcast_to(c, right.shape)[index] == right[index]


def index_in(line):
    parts = line[line.index("[") + 1 : line.index("]")].split(", ")
    return tuple(slice(None) if part == ":" else int(part) for part in parts)


def test_the_whole_message_and_where_the_traceback_ends():
    a, b = np.float16([[1, 0, 3]]), np.float16([[2, 2], [5, 5], [0.5, 1]])
    with pytest.raises(AssertionError) as raised:
        assert_matmul(np.float16([[3.502, 7]]), a, b)
    assert str(raised.value).splitlines() == [
        "2 of 2 elements (100%) are not what a @ b may give.",
        "The worst is got[0, 1]:",
        "  got                7, which is 512 ulp above what is allowed",
        "  allowed            5 only",
        "  exact              5",
        "  a[0, 0] * b[0, 1]  1 * 2",
        "  a[0, 2] * b[2, 1]  3 * 1",
        "  zero terms         1 of 3",
        "Declared: float16 × float16 → float16, with sums in float32 in any order.",
    ]
    assert [entry.path.name for entry in raised.traceback.filter(raised)] == ["test_matmul.py"]


def test_a_wrong_tile_is_named_and_not_put_down_to_narrow_sums():
    a, b = normal((20, 64), np.float16), normal((64, 20), np.float16)
    got = (a.astype(np.float32) @ b).astype(np.float16)
    got[16:, :] *= np.float16(1.002)
    assert failure(got, a, b).endswith("All the wrong elements are in got[16:20, :].")


def test_a_narrow_accumulator_fails_until_it_is_declared():
    a, b = normal((6, 64), np.float16), normal((64, 6), np.float16)
    got = sum(map(np.outer, a.T, b))
    assert "it would pass with accumulator='float16'." in failure(got, a, b)
    assert_matmul(got, a, b, accumulator=np.float16)


@pytest.mark.parametrize(
    ("a_dtype", "b_dtype"),
    [("float8_e4m3fn", "float8_e5m2"), ("bfloat16", "float8_e4m3fn"), ("float16", "bfloat16")],
)
def test_operands_of_two_formats(a_dtype, b_dtype):
    a, b = normal((4, 3), np.dtype(a_dtype)), normal((3, 4), np.dtype(b_dtype))
    got = a.astype(np.float32) @ b.astype(np.float32)
    assert_matmul(got, a, b)
    assert_matmul(got.astype(ml_dtypes.bfloat16), a, b)
    assert f"Declared: {a_dtype} × {b_dtype} → float32" in failure(got * 1.0001, a, b)


def test_wide_arrays_that_hold_narrow_values():
    a, b = np.float64([[1, 1]]), np.float64([[1], [2**-12]])
    assert_matmul([[1.0]], a, b, format="float16")
    assert_matmul(a @ b, a, b, format="float16", output="float32")
    assert "which is no float16 value" in failure(a @ b, a, b, format="float16")
    assert "output='float16'" in failure(np.float32([[1]]), a, b, format="float16")


def test_keywords_complete_a_declaration():
    a, b = np.float32([1 + 2**-12, 2**-12]), np.float32([1, 1])
    declared = {"arithmetic": {"order": "unspecified"}, "accumulator": "float16"}
    assert_matmul(np.float32(1), a, b, operands="float16", **declared)
    assert "with sums in float16" in failure(a @ b, a, b, operands="float16", **declared)


def test_nan_and_infinity_are_required_where_every_order_gives_them():
    a, b = np.float16([[np.inf, 1], [np.nan, 1], [6e4, 6e4]]), np.float16([1, 1])
    assert_matmul(np.float16([np.inf, np.nan, np.inf]), a, b)
    assert failure(np.float16([np.nan, 0, 65504]), a, b).startswith("3 of 3")


@pytest.mark.parametrize("shape", [(), (3,), (1, 3), (3, 1), (1, 3, 3), (0, 3)])
def test_a_result_of_another_shape_never_passes(shape):
    a, b = np.ones((3, 1)), np.ones((1, 3))
    assert "but a @ b has the shape (3, 3)" in failure(np.ones(shape), a, b)


def test_a_sum_of_no_terms_is_c_and_no_results_do_not_pass():
    a, b = np.ones((2, 0)), np.ones((0, 2))
    assert_matmul(np.full((2, 2), 3.0), a, b, 3)
    assert failure(np.ones((2, 2)), a, b).startswith("4 of 4")
    assert "nothing to check" in failure(np.ones((0, 0)), b, a)


def test_sums_that_may_be_anything_do_not_pass_silently():
    a, b = np.float32([[3e38, -3e38] * 4, [1, 1] * 4]), np.ones(8, np.float32)
    with pytest.raises(NotCovered, match="any result would pass"):
        assert_matmul(np.float32([7]), a[:1], b)
    with pytest.warns(PartlyChecked, match="1 of 2 elements were not checked") as caught:
        assert_matmul(np.float32([7, 8]), a, b)
    assert caught[0].filename == __file__


def test_a_bound_that_would_pass_zeros_is_told():
    a, b = normal((2, 2048), np.float16), normal((2048, 2), np.float16)
    with pytest.warns(PartlyChecked, match="all zeros would pass"):
        assert_matmul(np.zeros((2, 2), np.float16), a, b, accumulator="float16")


SQUARE = np.ones((2, 2), np.float16)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"b": np.ones((3, 2), np.float16)}, "cannot be multiplied"),
        ({"c": np.ones(3, np.float16)}, "does not broadcast"),
        ({"c": np.float64([0.1, 0.1])}, "round them first"),
        ({"a": np.ones((2, 2), np.int8)}, "a has the dtype int8"),
        ({"got": None}, "got has the dtype object"),
        ({"a": SQUARE * 1.001, "format": "bfloat16"}, "no bfloat16 value"),
        ({"output": "float32"}, "got has the dtype float16"),
        ({"arithmetic": {"output": "float32"}}, "got has the dtype float16"),
        ({"arithmetic": {"accumulator": "float32"}, "accumulator": "float16"}, "declared as"),
        ({"arithmetic": "h100", "accumulator": "float64"}, "and not in float64"),
        ({"arithmetic": "h100", "a": SQUARE.astype(ml_dtypes.bfloat16)}, "no model of h100"),
        ({"arithmetic": "h1000"}, "one of the names"),
        ({"accumulator": "bfloat16"}, "does not hold every value"),
        ({"alignment_bits": 20}, "contradicts itself"),
        ({"acumulator": "float32"}, "no field 'acumulator'"),
        ({"rtol": 1e-3}, "takes no rtol"),
    ],
)
def test_misuse_is_one_line(changes, words):
    with pytest.raises(BadInput, match=words) as refusal:
        assert_matmul(**{"got": 2 * SQUARE, "a": SQUARE, "b": SQUARE, **changes})
    assert "\n" not in str(refusal.value)
