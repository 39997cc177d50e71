"""`assert_rounded` on a million pairs, against the same comparison by mpmath at 120 bits."""

import time

import mpmath
import numpy as np

from fpcheck.reference import get_format
from fpcheck.reference.activations.functions import get_function
from fpcheck.testing import assert_rounded

mpmath.mp.prec = 120
COUNT = 10**6
STRIDE = 500  # the peer does a share of the pairs, and its time is scaled up

PEERS = {
    "swiglu": lambda x, y: x * mpmath.sigmoid(x) * y,
    "geglu": lambda x, y: x * mpmath.ncdf(x) * y,
    "reglu": lambda x, y: max(x, 0) * y,
}


def rounded(fmt, number):
    sign, mantissa, exponent, _ = number._mpf_
    top = int(mantissa) << max(exponent, 0)
    return fmt.round_ratio(-top if sign else top, 1 << max(-exponent, 0))


def measure(name, fmt):
    x, y = fmt.round(np.random.default_rng(0).normal(size=(2, COUNT)))
    got = get_function(name).rounded(x, y, format=fmt).numbers
    arrays = [values.astype(fmt.dtype) for values in (got, x, y)]
    started = time.process_time()
    assert_rounded(arrays[0], name, arrays[1], arrays[2], max_ulps=0)
    our_seconds = time.process_time() - started

    started = time.process_time()
    pairs = zip(x[::STRIDE].tolist(), y[::STRIDE].tolist(), strict=True)
    theirs = [rounded(fmt, PEERS[name](mpmath.mpf(a), mpmath.mpf(b))) for a, b in pairs]
    ratio = (time.process_time() - started) * STRIDE / our_seconds
    different = (got[::STRIDE] != theirs).sum()
    print(f"{name:8}{fmt.name:9}{our_seconds:6.2f} s {ratio:7.1f}x  {different} differ")


if __name__ == "__main__":
    for name in PEERS:
        for format_name in ("bfloat16", "float16", "float32", "float64"):
            measure(name, get_format(format_name))
