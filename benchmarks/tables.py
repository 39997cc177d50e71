"""Computing 16-bit activation tables with an empty cache, against mpmath at 200 bits."""

import os
import statistics
import tempfile
import time

import mpmath
import numpy as np
from mpmath import mpf

from fpcheck.reference import get_activation

mpmath.mp.prec = 200
STRIDE = 8  # the peer does every eighth input, and its time is scaled up
SCALE, ALPHA = mpf("1.0507009873554804934193349852946"), mpf("1.6732632423543772848170429916717")


def sigmoid(x):
    decay = mpmath.exp(-x)
    value = 1 / (1 + decay)
    return value, decay * value * value


def elu(x):
    return (x, mpf(1)) if x > 0 else (mpmath.expm1(x), mpmath.exp(x))


def selu(x):
    factor = SCALE if x > 0 else SCALE * ALPHA
    value, slope = elu(x)
    return factor * value, factor * slope


def sin(x):
    cosine, sine = mpmath.cos_sin(x)
    return sine, cosine


def gated(x, gate, slope):
    return x * gate, gate + x * slope


def mish(x):
    inner = mpmath.log1p(mpmath.exp(x))
    return gated(x, mpmath.tanh(inner), mpmath.sech(inner) ** 2 * sigmoid(x)[0])


def gelu_tanh(x):
    scale, cubic = mpmath.sqrt(8 / mpmath.pi), mpf("0.044715")
    gate, slope = sigmoid(scale * (x + cubic * x**3))
    return gated(x, gate, slope * scale * (1 + 3 * cubic * x * x))


def hardsigmoid(x):
    if abs(x) < 3:
        return x / 6 + 0.5, mpf(1) / 6
    return mpf(1 if x > 0 else 0), mpf(0)


# Each gives the value and the slope at x.
PEERS = {
    "relu": lambda x: (x, mpf(1)) if x > 0 else (mpf(0), mpf(0)),
    "elu": elu,
    "gelu": lambda x: gated(x, mpmath.ncdf(x), mpmath.npdf(x)),
    "swish": lambda x: gated(x, *sigmoid(x)),
    "sigmoid": sigmoid,
    "tanh": lambda x: (mpmath.tanh(x), mpmath.sech(x) ** 2),
    "selu": selu,
    "softplus": lambda x: (mpmath.log1p(mpmath.exp(x)), sigmoid(x)[0]),
    "softsign": lambda x: (x / (1 + abs(x)), 1 / (1 + abs(x)) ** 2),
    "mish": mish,
    "hardsigmoid": hardsigmoid,
    "gelu_tanh": gelu_tanh,
    "sin": sin,
}


def rounded(fmt, number):
    sign, mantissa, exponent, bits = number._mpf_
    exponent = min(max(exponent, -400 - bits), 400)
    top = int(mantissa) << max(exponent, 0)
    return fmt.round_ratio(-top if sign else top, 1 << max(-exponent, 0))


def measure(name, format_name):
    """Print one row, and return how many times faster than the peer the table was computed."""
    activation, peer = get_activation(name, format_name), PEERS[name]
    started = time.perf_counter()
    x, values, slopes = activation.table()
    our_seconds = time.perf_counter() - started

    started = time.perf_counter()
    theirs = [
        [rounded(activation.format, number) for number in peer(mpf(point))]
        for point in x[::STRIDE].tolist()
    ]
    ratio = (time.perf_counter() - started) * STRIDE / our_seconds

    different = (np.transpose([values, slopes])[::STRIDE] != theirs).sum()
    print(f"{name:12}{format_name:9}{our_seconds:6.2f} s {ratio:7.1f}x  {different} differ")
    return ratio


def main():
    ratios = [measure(name, fmt) for name in PEERS for fmt in ("float16", "bfloat16")]
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["FPCHECK_CACHE"] = empty_cache
        main()
