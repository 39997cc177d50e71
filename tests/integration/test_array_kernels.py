"""Kernels of several arrays in each framework, and the programs that call them in the same way."""

from contextlib import closing

import numpy as np
import pytest

from fpcheck.audit import KernelFailed
from fpcheck.audit.array_kernel import ArrayKernelUnderTest
from fpcheck.audit.array_programs import array_program
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.reference import BadInput, get_format

X, Y, UPSTREAM = np.array([[1.5, -2.0]]), np.array([[3.0, 0.25]]), np.array([[2.0, -1.0]])


def held(function, fmt="bfloat16", inputs=2):
    return ArrayKernelUnderTest(function, get_format(fmt), inputs=inputs, seconds=60)


def in_framework(framework, function):
    pytest.importorskip(framework)

    def kernel(*arrays):
        return function(*arrays)

    kernel.framework = framework
    return kernel


def run_program(kernel, function, body, **options):
    names = {"kernel": function}
    exec(array_program(kernel.facts, "A title", body, **options), names)
    return names["found"]


def product(x, y):
    return x * y


def with_partials(x, y):
    return x * y, y, x


def with_backward(x, y):
    return x * y, lambda upstream: (upstream * y, upstream * x)


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("function", [product, with_partials, with_backward])
def test_values_and_gradients(framework, function):
    function_in_framework = in_framework(framework, function)
    kernel = held(function_in_framework)
    answer = kernel.run(X, Y, upstream=UPSTREAM, jit=True)
    assert (answer.values.tolist(), answer.dtype) == ([[4.5, -0.5]], "bfloat16")
    assert answer.are_partials == (function is with_partials)
    assert kernel.run(X, Y).gradients is None
    if framework == "numpy" and function is product:
        assert answer.gradients is None
        return

    wanted = [[[6.0, -0.25]], [[3.0, 2.0]]]
    assert np.array(answer.gradients).tolist() == wanted
    inputs = f"{X.tolist()}, {Y.tolist()}"
    body = [f"found = [values({inputs}), *gradients({inputs}, upstream={UPSTREAM.tolist()})]"]
    found = run_program(kernel, function_in_framework, body)
    assert np.array(found).tolist() == [[[4.5, -0.5]], *wanted]


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
@pytest.mark.parametrize(("fmt", "nan"), [("float32", 0xFF800001), ("bfloat16", 0xFF81)])
def test_a_signalling_nan_keeps_its_bits(framework, fmt, nan):
    identity = in_framework(framework, lambda x: x)
    kernel = held(identity, fmt, inputs=1)
    answer = kernel.run_on_bits(np.array([nan, 0]))
    assert answer.bits.tolist() == [nan, 0]
    assert np.array_equal(answer.values, [np.nan, 0], equal_nan=True)
    body = [f"found = bits(result(from_bits([{nan}, 0])))"]
    assert run_program(kernel, identity, body).tolist() == [nan, 0]


def test_an_input_that_torch_does_not_use_has_a_gradient_of_zero():
    kernel = held(in_framework("torch", lambda x, y: x.mul_(2)))
    assert np.array(kernel.run(X, Y, upstream=UPSTREAM).gradients).tolist() == [[[4, -2]], [[0, 0]]]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, y: 1 / 0, KernelFailed, "ZeroDivisionError.* on arrays of shape 1×2"),
        (lambda x, y: None, BadInput, "returned None, not an array"),
        (lambda x, y: x[0], BadInput, r"shape \(2,\) in place of \(1, 2\)"),
        (lambda x, y: (x, y), BadInput, "1 derivatives in place of 2"),
    ],
)
def test_failures_get_one_line(function, error, message):
    with pytest.raises(error, match=message):
        held(function).run(X, Y, upstream=UPSTREAM)
    with pytest.raises(LayoutRefused):
        held(function).run(X, Y, upstream=UPSTREAM, may_refuse=True)


def test_a_named_kernel_runs_in_a_worker():
    with closing(held("numpy:negative", "float32", inputs=1)) as kernel:
        assert kernel.run_on_bits(np.array([0x7F800001])).bits.tolist() == [0xFF800001]
