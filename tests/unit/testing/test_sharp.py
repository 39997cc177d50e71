"""The operands of `sharp_operands`. tests/mutation/ shows what they catch."""

import numpy as np
import pytest

from fpcheck.reference import BadInput, FpcheckError
from fpcheck.testing import sharp_operands


def as_bytes(pairs):
    return [(a.tobytes(), b.tobytes()) for a, b in pairs]


def test_a_seed_gives_the_same_pairs_again():
    first, again, other = (
        as_bytes(sharp_operands("bfloat16", (3, 9, 2), seed=seed, rounds=1)) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_each_matrix_has_its_own_dtype_and_is_contiguous_unless_asked():
    formats, keywords = ("float8_e4m3fn", "float8_e5m2"), {"output": "bfloat16", "rounds": 1}
    plain = list(sharp_operands(formats, (3, 9, 2), **keywords))
    assert {(a.dtype.name, b.dtype.name, a.shape, b.shape) for a, b in plain} == {
        (*formats, (3, 9), (9, 2))
    }
    assert {a.strides for a, _ in plain} == {(9, 1)}
    strided = sharp_operands(formats, (3, 9, 2), strided=True, **keywords)
    assert {matrix.strides for _, matrix in strided} == {(2, 1), (1, 9), (18, 1)}


def test_they_reach_subnormals_overflow_and_nan():
    pairs = [np.float64(pair) for pair in sharp_operands("float16", (8, 8, 8), rounds=1)]
    values = np.abs(pairs)
    assert ((values > 0) & (values < 2.0**-14)).any()
    assert np.isnan(values).any()
    assert np.isinf(values).any()
    assert max(np.abs(a @ b).max() for a, b in pairs if np.isfinite([a, b]).all()) > 65504


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"shape": (2, 2)}, "three whole numbers"),
        ({"shape": (2, 0, 2)}, "at least 1"),
        ({"shape": (10**6,) * 3}, "has a matrix of over"),
        ({"rounds": 0}, "from 1 up"),
        ({"kinds": []}, "use some of exact-sums"),
        ({"framework": "cupy"}, "use numpy, torch, jax"),
        ({"fmt": ("float16", "bfloat16")}, "name the format of the output"),
        ({"accumulator": "e4m3"}, "does not hold"),
    ],
)
def test_misuse_is_refused_before_the_first_pair(changes, words):
    with pytest.raises(FpcheckError, match=words):
        sharp_operands(**{"fmt": "float16", **changes})


def test_an_integer_dtype_is_refused():
    with pytest.raises(BadInput):
        sharp_operands(np.int8)
