"""Activation kernels in NumPy, each with a fault that a real framework has had."""

import math
import os
import time

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])
erfc = np.vectorize(math.erfc, otypes=[float])


def kernel(function):
    """Compute `function(x, dtype)` in float64, and round its values and slopes to that dtype."""

    def run(x):
        with np.errstate(all="ignore"):
            value, slope = function(x.astype(np.float64), x.dtype)
            return value.astype(x.dtype), slope.astype(x.dtype)

    return run


def _tanh(x):
    return np.tanh(x), 1 / np.cosh(x) ** 2


def _hardswish(x):
    inside = np.where(x < 3, x / 3 + 0.5, 1)
    return x * (np.clip(x + 3, 0, 6) / 6), np.where(x <= -3, 0, inside)


good_tanh = kernel(lambda x, _: _tanh(x))


def tanh_values(x):
    return good_tanh(x)[0]


@kernel
def gelu_by_one_plus_erf(x, dtype):
    gate = (1 + erf(x / 2**0.5).astype(dtype)) / 2
    return x * gate, erfc(-x / 2**0.5) / 2 + x * np.exp(-x * x / 2) / math.tau**0.5


@kernel
def tanh_slope_from_output(x, dtype):
    value = np.tanh(x).astype(dtype).astype(np.float64)
    return value, 1 - value * value


@kernel
def elu_slope_by_expm1(x, _):
    return np.where(x > 0, x, np.expm1(x)), np.where(x > 0, 1, np.expm1(x) + 1)


@kernel
def elu_with_both_branches(x, dtype):
    return np.where(x > 0, x, np.expm1(x)), (x > 0) + (x <= 0) * np.exp(x).astype(dtype)


@kernel
def gelu_tanh_by_exponentials(x, _):
    exponential = np.exp(2 * (2 / math.pi) ** 0.5 * (x + 0.044715 * x**3)).astype(np.float32)
    value = x * (1 + (exponential - 1) / (exponential + 1)) / 2
    return value, value  # only the value is of interest


@kernel
def gelu_tanh_with_a_narrow_square(x, dtype):
    scale = (8 / math.pi) ** 0.5
    square = (3 * (x * x).astype(dtype)).astype(np.float64)
    gate = 1 / (1 + np.exp(-scale * (x + 0.044715 * x**3)))
    return x * gate, gate + x * gate * (1 - gate) * scale * (1 + 0.044715 * square)


@kernel
def hardswish_dividing_last(x, _):
    return (x * np.clip(x + 3, 0, 6)).astype(np.float32) / 6, _hardswish(x)[1]


@kernel
def hardswish_with_a_scalar_tail(x, _):
    value, slope = _hardswish(x)
    is_in_tail = np.arange(len(x)) >= len(x) // 16 * 16
    return value, np.where(is_in_tail & (x == 3), 1.5, slope)


@kernel
def hardswish_with_inner_slopes(x, _):
    value, slope = _hardswish(x)
    return value, np.select([x == -3, x == 3], [-0.5, 1.5], slope)


@kernel
def relu_keeping_minus_zero(x, _):
    return np.where(x < 0, 0, x), x > 0


@kernel
def relu_with_a_wild_kink(x, _):
    return np.maximum(x, 0), np.where(x == 0, 7.0, x > 0)


@kernel
def relu_flushing_inputs(x, _):
    return np.where(x >= 2.0**-126, x, 0), x >= 2.0**-126


@kernel
def tanh_flushing_outputs(x, _):
    return [np.where(np.abs(results) < 2.0**-14, 0, results) for results in _tanh(x)]


@kernel
def tanh_with_a_flipped_slope(x, _):
    return _tanh(x)[0], np.where(x == -2, -1, 1) * _tanh(x)[1]


@kernel
def tanh_above_one(x, _):
    return np.where(x > 100, 1 + 2.0**-10, np.tanh(x)), _tanh(x)[1]


@kernel
def tanh_with_a_seam(x, _):
    """Two pieces, each within an ulp, that do not meet."""
    nudge = np.select([(x > 2) & (x < 3), (x >= 3) & (x < 3.5)], [2.0**-11, -(2.0**-11)], 0)
    return np.tanh(x) + nudge, _tanh(x)[1]


@kernel
def tanh_with_a_narrow_bump(x, _):
    return np.tanh(x) * (1 + 1e-5 / (1 + ((x - 0.7) * 1e5) ** 2) ** 0.25), _tanh(x)[1]


def tanh_by_stride(x):
    value, slope = good_tanh(x)
    return (value if x.flags.c_contiguous else np.where(x == 0.25, x, value)), slope


def tanh_with_chosen_faults(x, nan_slopes=(20, 30), slope_error=1.25, overflow=False, slopes=True):
    """Its slope is NaN inside the range `nan_slopes`, and `slope_error` times too large at 1."""
    value, slope = good_tanh(x)
    low, high = nan_slopes
    slope[(x > low) & (x < high)] = np.nan
    slope[x == 1] *= slope_error
    if overflow:
        value[x == 2] = np.inf
    return (value, slope) if slopes else value


def _silu(x):
    gate = 1 / (1 + np.exp(-x))
    return x * gate, gate * (1 + x * (1 - gate))


good_silu = kernel(lambda x, _: _silu(x))


def spoiled_silu(applies, row, index):
    """A SiLU with 0 at `index` of its values (row 0) or slopes (1), where it `applies`."""

    def run(x):
        results = good_silu(x)
        if applies(x):
            results[row][index] = 0
        return results

    return run


silu_at_length_24 = spoiled_silu(lambda x: x.shape == (24,), 0, -1)
silu_misaligned = spoiled_silu(lambda x: x.ctypes.data % 32 == 6 and x.size == 131, 1, 0)
silu_at_width_96 = spoiled_silu(lambda x: x.shape[1:] == (96,), 1, (-1, -1))
silu_transposed = spoiled_silu(lambda x: x.ndim == 2 and x.strides[0] < x.strides[1], 0, (0, 0))
silu_backwards = spoiled_silu(lambda x: x.strides[0] < 0, 0, 0)


def silu_with_a_path_for_large_arrays(x):
    value, slope = good_silu(x)
    return np.where((x == -7.5) & (x.size > 2**19), 0, value).astype(x.dtype), slope


def silu_with_a_path_for_short_arrays(x):
    value, slope = good_silu(x)
    return np.where((x == -7.5) & (x.size < 8), 0, value).astype(x.dtype), slope


def silu_of_vectors(x):
    if x.ndim != 1:
        raise ValueError("vectors only")
    return good_silu(x)


def torch_relu(x, fault=None):
    import torch

    class Relu(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.relu()

        @staticmethod
        def backward(context, upstream):
            (x,) = context.saved_tensors
            gradient = (x > 0) * (1 if fault == "upstream" else upstream)
            if fault == "width" and x.shape[1:] == (33,):
                gradient[:, -1] = upstream[:, -1]
            return gradient.to(x.dtype)

    return Relu.apply(x)


def jax_relu_at_length_24(x):
    import jax

    return jax.nn.relu(x).at[-1].set(0) if x.shape == (24,) else jax.nn.relu(x)


def raises(x):
    if (x == 1000).any():
        raise ZeroDivisionError("bad\nluck")
    return good_tanh(x)


def finite_only(x):
    return good_tanh(np.asarray_chkfinite(x))


def chatty_and_destructive(x):
    print("hello")
    os.write(1, b"from C\n")
    results = good_tanh(x)
    x[:] = 0
    return results


def hangs(x):
    time.sleep(600)


def crashes(x):
    os.abort()


def exits(x):
    raise SystemExit(0)


def too_short(x):
    return x[1:]


def nothing(x):
    pass


def relu_losing_the_end_of_large_arrays(x):
    y = np.maximum(x, 0)
    if x.size > 4096:
        y.flat[-1] = 0
    return y


def relu_leaking_from_a_neighbour(x):
    """It is right on copies of one input, however many."""
    before = np.roll(x, 2)
    return np.where((before < x) & (x > 100), before, np.maximum(x, 0))
