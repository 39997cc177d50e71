"""Outside oracles: MPFR through gmpy2, and the NumPy and ml_dtypes types. No fpcheck arithmetic."""

import math
from functools import lru_cache

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq


def ieee(fmt):
    """An MPFR context that rounds as an IEEE-style format does."""
    emax = 2 ** (fmt.exponent_bits - 1) - 1
    least = 2 - emax - fmt.mantissa_bits
    return gmpy2.context(
        precision=fmt.mantissa_bits + 1, emax=emax + 1, emin=least, subnormalize=True
    )


def mpfr_round(fmt, number):
    return float(ieee(fmt).mul(number, mpfr(1)))


def _sigmoid(x):
    return 1 / (1 + gmpy2.exp(-x))


def _normal(x):
    return gmpy2.erfc(-x / gmpy2.sqrt(mpfr(2))) / 2


def _density(x):
    return gmpy2.exp(-x * x / 2) / gmpy2.sqrt(2 * gmpy2.const_pi())


def _softplus(x):
    return gmpy2.log1p(gmpy2.exp(x))


def _gelu(x):
    gate = _normal(x)
    return x * gate, gate + x * _density(x)


def _swish(x):
    gate = _sigmoid(x)
    return x * gate, gate * (1 + x * _sigmoid(-x))


def _mish(x):
    inner = _softplus(x)
    gate = gmpy2.tanh(inner)
    return x * gate, gate + x * gmpy2.sech(inner) ** 2 * _sigmoid(x)


def _gelu_tanh(x):
    scale, cubic = gmpy2.sqrt(8 / gmpy2.const_pi()), mpfr("0.044715")
    gate = _sigmoid(scale * (x + cubic * x**3))
    return x * gate, gate * (1 + x * (1 - gate) * scale * (1 + 3 * cubic * x * x))


def _elu(x):
    return (x, mpfr(1)) if x > 0 else (gmpy2.expm1(x), gmpy2.exp(x))


def _selu(x):
    scale = mpfr("1.0507009873554804934193349852946")
    alpha = 1 if x > 0 else mpfr("1.6732632423543772848170429916717")
    value, slope = _elu(x)
    return value * scale * alpha, slope * scale * alpha


def _hardswish(x):
    if abs(x) < 3:
        return x * (x + 3) / 6, (2 * x + 3) / 6
    return (x, 1) if x > 0 else (0, 0)


# Each gives the value and the derivative at x.
# Derivatives are as textbooks give them, not as fpcheck derives them.
DEFINITIONS = {
    "relu": lambda x: (x, mpfr(1)) if x > 0 else (mpfr(0), mpfr(0)),
    "elu": _elu,
    "gelu": _gelu,
    "swish": _swish,
    "sigmoid": lambda x: (_sigmoid(x), _sigmoid(x) * _sigmoid(-x)),
    "tanh": lambda x: (gmpy2.tanh(x), gmpy2.sech(x) ** 2),
    "selu": _selu,
    "celu": _elu,
    "softplus": lambda x: (_softplus(x), _sigmoid(x)),
    "mish": _mish,
    "gelu_tanh": _gelu_tanh,
    "sin": lambda x: (gmpy2.sin(x), gmpy2.cos(x)),
}
# These are rational, and exact ties among their values must stay exact.
RATIONAL = {
    "leaky_relu": lambda x: (x, 1) if x > 0 else (x / 100, mpq(1, 100)),
    "relu6": lambda x: (min(max(x, 0), 6), int(0 < x < 6)),
    "squared_relu": lambda x: (x * x, 2 * x) if x > 0 else (0, 0),
    "softsign": lambda x: (x / (1 + abs(x)), 1 / (1 + abs(x)) ** 2),
    "hardsigmoid": lambda x: (x / 6 + mpq(1, 2), mpq(1, 6)) if abs(x) < 3 else (int(x > 0), 0),
    "hardswish": _hardswish,
}
# The built-ins that are tested at every value of the 16-bit formats.
MAIN_BUILT_INS = [*DEFINITIONS, *RATIONAL]


def mpfr_activation(name, fmt, x):
    """(σ, σ′) at a finite x. Past ±4096 every tail has underflowed, and MPFR's exponents would."""
    if name in RATIONAL:
        with ieee(fmt):
            return tuple(float(mpfr(mpq(number))) for number in RATIONAL[name](mpq(x)))
    if x > 4096 and name not in ("sigmoid", "tanh", "sin", "selu"):
        return x, 1.0
    if name != "sin":
        x = max(x, -512.0 if name == "gelu_tanh" else -4096.0)
    if name in ("sigmoid", "tanh"):
        x = min(x, 4096.0)
    return _rounded_pair(name, fmt, x)


@lru_cache(maxsize=1)  # a sweep asks for the same clamped x thousands of times in a row
def _rounded_pair(name, fmt, x):
    with gmpy2.context(precision=160 + max(0, -math.frexp(x)[1])):
        pair = DEFINITIONS[name](mpfr(x + 0.0))
    return tuple(mpfr_round(fmt, number) for number in pair)


def every_pattern(dtype):
    """Every bit pattern of an 8-bit or 16-bit type."""
    return np.arange(2 ** (8 * dtype.itemsize), dtype=f"u{dtype.itemsize}").view(dtype)


def widen(array):
    """As float64. A signalling NaN is no cause for a warning."""
    with np.errstate(invalid="ignore"):
        return np.asarray(array).astype(np.float64)


def dtype_passes(network, x, upstream):
    """Dense forward and backward passes in the format's own NumPy or ml_dtypes type."""
    dtype, activation = network.format.dtype, network.activation

    def sums(matrix, values):
        matrix = matrix.astype(dtype)
        total = values[:, :1] * matrix[:, 0]
        for column in range(1, matrix.shape[1]):
            total = total + values[:, column, None] * matrix[:, column]
        assert total.dtype == dtype
        return total

    with np.errstate(all="ignore"):
        values, gradient, slopes = x.astype(dtype), upstream.astype(dtype), []
        for index, layer in enumerate(network.layers):
            if index:
                slopes.append(activation.derivative(widen(values)).astype(dtype))
                values = activation.value(widen(values)).astype(dtype)
            values = sums(layer.dense(), values) + layer.bias.astype(dtype)
        for layer in reversed(network.layers):
            gradient = sums(layer.dense().T, gradient)
            if slopes:
                gradient = gradient * slopes.pop()
    return widen(values), widen(gradient)


def assert_bits(got, expected):
    """+0 differs from -0, every NaN is the same NaN, and there must be something to compare."""
    got, expected = np.broadcast_arrays(widen(got), widen(expected))
    agree = (got.view(np.uint64) == expected.view(np.uint64)) | (np.isnan(got) & np.isnan(expected))
    assert agree.size
    assert agree.all(), (np.argwhere(~agree)[:3], got[~agree][:3], expected[~agree][:3])
