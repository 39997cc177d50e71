"""`fpcheck.testing` with torch, jax and the cards' models, and the example that uses it."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from locations import CHECKOUT

from fpcheck.reference import BadInput, matmul
from fpcheck.reference.matmuls import allowed
from fpcheck.testing import PartlyChecked, assert_matmul, sharp_operands, ulp_distance

RNG = np.random.default_rng(0)
A, B = (RNG.normal(size=shape).astype(np.float16) for shape in ((6, 64), (64, 6)))


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_tensors_with_gradients_and_strides_mix_with_jax_and_numpy(name):
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    values = np.float32([[1, -2, 0.5], [0.25, 3, -6]])
    a = torch.tensor(values, requires_grad=True).to(getattr(torch, name)).T
    b = jnp.asarray(values.astype(name))
    assert_matmul(values.T @ values, a, b)
    assert ulp_distance(a.T, b).tolist() == [[0] * 3] * 2
    with pytest.raises(AssertionError, match="9 of 9"):
        assert_matmul(torch.ones(3, 3, dtype=torch.bfloat16), a, b)


def test_operands_reach_each_framework_with_the_same_values():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    options = {"shape": (3, 5, 2), "rounds": 1, "strided": True}
    for array, tensor, jax_array in zip(
        sharp_operands("bfloat16", **options),
        sharp_operands(torch.bfloat16, **options),
        sharp_operands("bfloat16", framework="jax", **options),
        strict=True,
    ):
        assert isinstance(jax_array.a, jax.Array)
        assert np.array_equal(tensor.a.float(), array.a.astype(np.float32), equal_nan=True)
        assert ulp_distance(jax_array.b, array.b).max() == 0


def test_what_a_framework_cannot_give_is_one_line():
    torch = pytest.importorskip("torch")
    with pytest.raises(BadInput, match="a cannot be read"):
        ulp_distance(torch.ones(2, device="meta"), 1.0)
    with pytest.raises(BadInput, match="torch has no dtype float6_e2m3fn"):
        next(sharp_operands("float6_e2m3fn", framework="torch"))


def test_a_card_may_use_either_instruction_but_not_both():
    narrow, wide = (
        matmul(A, B, arithmetic="h100", accumulator=name).astype(np.float16)
        for name in ("float16", "float32")
    )
    assert_matmul(narrow, A, B, arithmetic="h100")
    assert_matmul(wide, A, B, arithmetic="h100")
    with pytest.raises(AssertionError):
        assert_matmul(np.vstack([narrow[:3], wide[3:]]), A, B, arithmetic="h100")
    with pytest.raises(AssertionError):
        assert_matmul(narrow, A, B, arithmetic="h100", accumulator="float32")


def test_a_card_counts_a_subnormal_at_the_least_exponent_of_its_own_format():
    # 2^-9 counts as 2^-6, so 13 bits below the first product is 2^-19, and 2^-20 is cut off.
    a = np.array([2.0**-9, 2.0**-6, 2.0**-6], ml_dtypes.float8_e4m3fn)
    b = np.array([1, 2.0**-13, 2.0**-14], ml_dtypes.float8_e5m2)
    for left, right in ((a, b), (b, a)):
        assert_matmul(np.float32(2 + 2**-9) / 2**10, left, right, arithmetic="h100")
        with pytest.raises(AssertionError):
            assert_matmul(np.float32(2 + 2**-9 + 2**-10) / 2**10, left, right, arithmetic="h100")


def test_a_sample_and_an_unchecked_model_are_told(monkeypatch):
    got = matmul(A, B, arithmetic="mi100").astype(np.float16)
    monkeypatch.setattr(allowed, "_affordable_products", lambda *_: 4 * 64)
    with pytest.warns(PartlyChecked) as caught:
        assert_matmul(got, A, B, arithmetic="mi100")
    sample, model = (str(warning.message) for warning in caught)
    assert sample.startswith("4 of 36 elements were compared")
    assert model.endswith("is not checked against hardware.")


def test_an_assertion_loads_nothing_heavy():
    program = (
        "import sys, numpy; from fpcheck.testing import assert_matmul; "
        "assert_matmul(*[numpy.eye(2)] * 3); "
        "print(*{'hypothesis', 'jax', 'numba', 'pytest', 'torch', 'z3'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []


def test_the_example_passes_and_fails_a_broken_kernel(pytester):
    pytest.importorskip("torch")
    source = (CHECKOUT / "examples" / "test_my_kernels.py").read_text()
    sound = pytester.makepyfile(test_sound=source)
    pytester.runpytest(sound, "-p", "no:fpcheck").assert_outcomes(passed=6, warnings=0)

    broken = pytester.makepyfile(test_broken=source.replace("part.float()", "part.to(a.dtype)"))
    result = pytester.runpytest(broken, "-p", "no:fpcheck", "-k", "sharp or ordinary")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*The worst is got*", "test_broken.py:*: AssertionError"])
    result.stdout.no_fnmatch_line("*fpcheck/testing/*")
