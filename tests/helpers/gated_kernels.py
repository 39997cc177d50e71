"""Kernels f(x, y) of gated activations in NumPy, sound and broken. Each works in any dtype."""

import math

import numpy as np

CLAMPED = "swish(min(x, 7))*clamp(y, -7, 7)"
GPT_OSS = "swish(min(x, 7), beta=1.702)*(clamp(y, -7, 7) + 1)"

_erfc = np.frompyfunc(math.erfc, 1, 1)


def _wide(values):
    return values.astype(np.float64)


def _rounded(results, dtype):
    """By way of float32, as ml_dtypes takes float64 there first."""
    return tuple(result.astype(np.float32).astype(dtype) for result in results)


def _swish(x, beta=1.0):
    """The value and the slope."""
    gate, rest = 1 / (1 + np.exp(-beta * x)), 1 / (1 + np.exp(beta * x))
    return x * gate, gate + beta * x * gate * rest


def _gelu(x):
    distinct, places = np.unique(x, return_inverse=True)
    gate = (_erfc(-distinct / math.sqrt(2)).astype(np.float64) / 2)[places].reshape(x.shape)
    return x * gate, gate + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def _gated(activation, x, y):
    value, slope = activation(_wide(x))
    return value * _wide(y), slope * _wide(y), value


def swiglu(x, y):
    return _rounded(_gated(_swish, x, y), x.dtype)


def geglu(x, y):
    return _rounded(_gated(_gelu, x, y), x.dtype)


def reglu(x, y):
    return _rounded(_gated(lambda x: (np.maximum(x, 0), 1.0 * (x > 0)), x, y), x.dtype)


def rounds_the_factor(x, y):
    """As torch does, in the backward pass too."""
    value, slope = _swish(_wide(x))
    (value,) = _rounded([value], x.dtype)

    def backward(upstream):
        return _rounded([_wide(upstream * y) * slope, _wide(upstream * value)], x.dtype)

    return value * y, backward


def plain_float32(x, y):
    """exp overflows below -88.7, so in bfloat16 this loses a tail that is below 3e-37."""
    wide_x, wide_y = x.astype(np.float32), y.astype(np.float32)
    gate = 1 / (1 + np.exp(-wide_x))
    slope = gate * (1 + wide_x * (1 - gate))
    return _rounded([wide_x * gate * wide_y, slope * wide_y, wide_x * gate], x.dtype)


def _clamped(x, y, *, x_limit=7, y_limit=7, has_masks=True, beta=1.0, bias=0.0):
    wide_x, wide_y = _wide(x), _wide(y)
    value, slope = _swish(np.minimum(wide_x, x_limit), beta)
    linear = np.clip(wide_y, -y_limit, y_limit) + bias
    by_x, by_y = slope * linear, value
    if has_masks:
        by_x, by_y = by_x * (wide_x <= x_limit), by_y * (np.abs(wide_y) <= y_limit)
    return _rounded([value * linear, by_x, by_y], x.dtype)


def gpt_oss(x, y):
    return _clamped(x, y, beta=1.702, bias=1.0)


def ignores_the_clamp_of_x(x, y):
    return _clamped(x, y, x_limit=np.inf)[0]


def ignores_the_clamp_of_y(x, y):
    return _clamped(x, y, y_limit=np.inf)[0]


def clamps_unasked(x, y):
    return reglu(x, np.minimum(y, 7).astype(y.dtype))[0]


def clamps_the_value_alone(x, y):
    return _clamped(x, y, has_masks=False)


def clamps_its_rounded_product(x, y, level=7):
    value, backward = rounds_the_factor(x, y)
    is_inside = np.abs(_wide(value)) <= level
    clamped = np.clip(_wide(value), -level, level).astype(x.dtype)
    return clamped, lambda upstream: backward(np.where(is_inside, upstream, np.zeros_like(x)))


def clamps_its_product_too_late(x, y):
    return clamps_its_rounded_product(x, y, level=28)


def multiplies_the_inputs_first(x, y):
    gate = 1 / (1 + np.exp(-_wide(x)))
    return _rounded([_wide(x * y) * gate], x.dtype)[0]


def divides_infinities(x, y):
    grown = np.exp(x.astype(np.float32))
    return _rounded([_wide(x) * (grown / (1 + grown)) * _wide(y)], x.dtype)[0]


def swaps_the_inputs(x, y):
    return swiglu(y, x)[0]


def swaps_the_gradients(x, y):
    value, by_x, by_y = swiglu(x, y)
    return value, by_y, by_x


def loses_the_tail(x, y):
    return np.where(x < -3, np.zeros_like(x), geglu(x, y)[0])


def loses_the_end_of_the_tail(x, y):
    return np.where(x <= -12, np.zeros_like(x), swiglu(x, y)[0])


def takes_the_tanh_form(x, y):
    wide_x = _wide(x)
    inner = math.sqrt(2 / math.pi) * (wide_x + 0.044715 * wide_x**3)
    return _rounded([wide_x / (1 + np.exp(-2 * inner)) * _wide(y)], x.dtype)[0]


def truncates(x, y):
    exact = _gated(_swish, x, y)[0]
    (rounded,) = _rounded([exact], x.dtype)
    is_too_large = (np.abs(_wide(rounded)) > np.abs(exact)) & np.isfinite(rounded)
    return np.where(is_too_large, np.nextafter(rounded, np.zeros_like(rounded)), rounded)


def keeps_eight_bits(x, y):
    fractions, exponents = np.frexp(_gated(_swish, x, y)[0])
    return np.ldexp(np.round(fractions * 256) / 256, exponents).astype(x.dtype)


def clips_the_output(x, y):
    return np.clip(swiglu(x, y)[0], -100, 100).astype(x.dtype)


def flushes(x, y):
    value = swiglu(x, y)[0]
    return np.where(np.abs(value) < 2.0**-14, np.zeros_like(value), value)


def ignores_the_upstream_gradient(x, y):
    value, by_x, by_y = swiglu(x, y)
    return value, lambda upstream: (upstream * by_x, by_y)


def drops_the_remainder(x, y):
    value = swiglu(x, y)[0]
    value[..., x.shape[-1] // 8 * 8 :] = 0
    return value


def takes_x_for_contiguous(x, y):
    if x.ndim == 2:
        x = x.ravel(order="K").reshape(x.shape)
    return swiglu(x, y)[0]


def hypotenuse(x, y):
    return _rounded([np.hypot(_wide(x), _wide(y))], x.dtype)[0]


def squares_in_the_format(x, y):
    return np.sqrt(x * x + y * y)
