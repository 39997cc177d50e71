"""`ulp_distance`, against bit patterns and against counting."""

import math
import struct

import ml_dtypes
import numpy as np
import pytest

from fpcheck.reference import BadInput
from fpcheck.testing import ulp_distance

FURTHEST = 2**64 - 1


@pytest.mark.parametrize(
    "name", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float4_e2m1fn", "float8_e8m0fnu"]
)
def test_every_pair_is_as_far_apart_as_in_the_sorted_values(name):
    dtype = getattr(ml_dtypes, name)
    values = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    with np.errstate(invalid="ignore"):
        values = values[~np.isnan(values.astype(float))]
    _, places = np.unique(values.astype(float), return_inverse=True)  # -0 and +0 share a place
    distances = ulp_distance(values[:, None], values)
    assert distances.dtype == np.uint64
    assert (distances == abs(places[:, None] - places)).all()


def place_by_bits(value):
    (size,) = struct.unpack("<q", struct.pack("<d", abs(value)))
    return -size if value < 0 else size


def test_float64_is_exact_over_its_whole_range():
    sizes = [0.0, 5e-324, 2.0**-1022, 0.1, 1.0, 1 + 2.0**-52, np.finfo(float).max, math.inf]
    values = [*sizes, *(-size for size in sizes)]
    expected = [[abs(place_by_bits(x) - place_by_bits(y)) for y in values] for x in values]
    assert ulp_distance(np.array(values)[:, None], values).tolist() == expected


def test_a_long_transposed_array_keeps_its_order():
    places = np.arange(3 * 2**14, dtype=np.uint32).reshape(3, -1)
    assert (ulp_distance(places.view(np.float32).T, -0.0) == places.T).all()


def test_nan_is_next_to_nan_and_furthest_from_any_number():
    others = np.array([np.nan, -np.nan, 0.0, 6e-8, np.inf], np.float16)
    assert ulp_distance(np.float16("nan"), others).tolist() == [0, 0, *[FURTHEST] * 3]


def test_scalars_give_a_scalar_and_a_python_number_takes_the_other_dtype():
    assert isinstance(ulp_distance(1.0, 2), np.uint64)
    assert ulp_distance(1.0, 2) == 2**52
    assert ulp_distance(np.float16(1), 2) == ulp_distance(2.0, np.float16(1)) == 2**10
    assert ulp_distance(np.float32(0.1), 0.1) == 0


def test_two_dtypes_need_a_format_to_be_rounded_into():
    narrow, wide = np.float16([1, 1]), np.float64([1.0004, 1.0005])
    with pytest.raises(BadInput, match="pass format='float16'"):
        ulp_distance(wide, narrow)
    assert ulp_distance(wide, narrow, format=np.float16).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("a", "words"),
    [
        (np.arange(2), "dtype int64"),
        (np.ones(2, complex), "dtype complex128"),
        (np.ones(3), r"shape \(3,\)"),
        ([[1.0], [1.0, 2.0]], "cannot be read as an array"),
    ],
)
def test_misuse_is_one_line(a, words):
    with pytest.raises(BadInput, match=words) as refusal:
        ulp_distance(a, np.ones(2))
    assert "\n" not in str(refusal.value)
