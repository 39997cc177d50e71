"""16-bit tables of σ and σ′, cold, against a loop over mpmath at 200 bits."""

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
    value = 1 / (1 + (decay := mpmath.exp(-x)))
    return value, decay * value * value


def elu(x):
    return (x, mpf(1)) if x > 0 else (mpmath.expm1(x), mpmath.exp(x))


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
    return (x / 6 + 0.5, mpf(1) / 6) if abs(x) < 3 else (mpf(int(x > 0)), mpf(0))


PEERS = {
    "relu": lambda x: (x, mpf(1)) if x > 0 else (mpf(0), mpf(0)),
    "elu": elu,
    "gelu": lambda x: gated(x, mpmath.ncdf(x), mpmath.npdf(x)),
    "swish": lambda x: gated(x, *sigmoid(x)),
    "sigmoid": sigmoid,
    "tanh": lambda x: (mpmath.tanh(x), mpmath.sech(x) ** 2),
    "selu": lambda x: tuple(it * SCALE * (1 if x > 0 else ALPHA) for it in elu(x)),
    "softplus": lambda x: (mpmath.log1p(mpmath.exp(x)), sigmoid(x)[0]),
    "softsign": lambda x: (x / (1 + abs(x)), 1 / (1 + abs(x)) ** 2),
    "mish": mish,
    "hardsigmoid": hardsigmoid,
    "gelu_tanh": gelu_tanh,
    "sin": lambda x: mpmath.cos_sin(x)[::-1],
}


def rounded(fmt, number):
    sign, mantissa, exponent, bits = number._mpf_
    exponent = min(max(exponent, -400 - bits), 400)
    top = int(mantissa) << max(exponent, 0)
    return fmt.round_ratio(-top if sign else top, 1 << max(-exponent, 0))


def main():
    ratios = []
    for name, peer in PEERS.items():
        for format_name in ("float16", "bfloat16"):
            activation, started = get_activation(name, format_name), time.perf_counter()
            x, *table = activation.table()
            ours, started = time.perf_counter() - started, time.perf_counter()
            fmt = activation.format
            theirs = [[rounded(fmt, it) for it in peer(mpf(t))] for t in x[::STRIDE].tolist()]
            ratios.append((time.perf_counter() - started) * STRIDE / ours)
            different = (np.transpose(table)[::STRIDE] != theirs).sum()
            print(f"{name:12}{format_name:9}{ours:6.2f} s {ratios[-1]:7.1f}x  {different} differ")
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FPCHECK_CACHE"]:
        main()
