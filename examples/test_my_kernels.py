"""A user's tests of two PyTorch kernels. Run them with `pytest examples/test_my_kernels.py`.

To see a failure, make `split_k_matmul` round each partial sum to the dtype of `a`.
"""

import pytest
import torch
from hypothesis import given, settings

from fpcheck.testing import (
    assert_matmul,
    assert_rounded,
    matmul_operands,
    sharp_operands,
    ulp_distance,
)

# The kernels. Yours would be imported.


def split_k_matmul(a, b):
    pieces = zip(a.float().chunk(4, dim=-1), b.float().chunk(4, dim=-2), strict=True)
    partial_sums = [left @ right for left, right in pieces]
    return sum(part.float() for part in partial_sums).to(a.dtype)


def swiglu(x, y):
    return (torch.nn.functional.silu(x.float()) * y.float()).to(x.dtype)


def randn(*shape):
    return torch.randn(shape, generator=torch.manual_seed(sum(shape))).bfloat16()


# The tests. None of them has an atol or an rtol.


def test_matmul_on_a_batch_of_ordinary_data():
    a, b = randn(3, 20, 256), randn(256, 30)
    assert_matmul(split_k_matmul(a, b), a, b)


@pytest.mark.parametrize("shape", [(1, 4096, 8), (33, 130, 17)], ids=str)
def test_matmul_on_sharp_operands(shape):
    for a, b in sharp_operands(torch.bfloat16, shape, rounds=1):
        assert_matmul(split_k_matmul(a, b), a, b)


@settings(max_examples=30, deadline=None)
@given(matmul_operands(torch.float16))
def test_matmul_on_any_shape(operands):
    a, b = operands
    assert_matmul(split_k_matmul(a, b), a, b)


def test_swiglu_is_within_one_step_of_the_exact_result():
    x, y = randn(16, 64) * 4, randn(64)
    assert_rounded(swiglu(x, y), "swish(x)*y", x, y, max_ulps=1)


def test_a_row_of_swiglu_does_not_depend_on_the_batch():
    x, y = randn(16, 64), randn(64)
    assert ulp_distance(swiglu(x[:1], y), swiglu(x, y)[:1]).max() == 0
