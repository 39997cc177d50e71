"""`assert_rounded` on the arrays and kernels of torch and jax."""

import numpy as np
import pytest

from fpcheck.testing import assert_rounded


@pytest.mark.parametrize(("dtype", "max_ulps"), [("float16", 1), ("bfloat16", 1), ("float32", 3)])
def test_torch_swiglu_passes_and_one_with_another_gate_fails(dtype, max_ulps):
    torch = pytest.importorskip("torch")
    values = torch.tensor(np.random.default_rng(0).normal(size=(2, 40, 50)))
    x, y = (part.to(getattr(torch, dtype)).requires_grad_() for part in values)
    options = {"max_ulps": max_ulps, "factor_format": x.dtype}
    got = torch.nn.functional.silu(x) * y
    assert_rounded(got, "swish(x)*y", x, y, **options)
    got.sum().backward()
    assert_rounded(y.grad, "swish(x)*y", x, y, derivative="y", max_ulps=max_ulps)
    with pytest.raises(AssertionError, match="even with factors rounded"):
        assert_rounded(x * torch.sigmoid(1.05 * x) * y, "swish(x)*y", x, y, **options)


def test_a_torch_cast_passes_and_one_that_rounds_twice_fails():
    torch = pytest.importorskip("torch")
    x = torch.tensor([9, 1.0625001, -0.001])
    assert_rounded(x.to(torch.float8_e4m3fn), "x", x, max_ulps=0)
    with pytest.raises(AssertionError, match=r"right    1\.125"):
        assert_rounded(x.half().to(torch.float8_e4m3fn), "x", x, max_ulps=0)


def test_jax_arrays_and_scalars():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.asarray([0.3, -2.5, 7], jnp.bfloat16)
    assert_rounded(x * 3, "x*y", x, 3, max_ulps=0)
    with pytest.raises(AssertionError, match="The worst is got:"):
        assert_rounded(x[0], "2*x", x[0])
