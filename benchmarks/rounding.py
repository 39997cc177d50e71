"""Rounding arrays in each mode, and into MX blocks, beside gfloat. It needs the test extra."""

import time
from functools import partial

import gfloat
import numpy as np
from gfloat import RoundMode, formats

from fpcheck.reference import get_format

MODES = {
    "nearest-even": RoundMode.TiesToEven,
    "nearest-away": RoundMode.TiesToAway,
    "toward-zero": RoundMode.TowardZero,
    "up": RoundMode.TowardPositive,
    "down": RoundMode.TowardNegative,
}


def values_per_second(function, x):
    """The best of five runs, by the processor's time."""
    seconds = []
    for _ in range(5):
        started = time.process_time()
        function(x)
        seconds.append(time.process_time() - started)
    return x.size / min(seconds)


def compare(label, ours, theirs, x, sample):
    """gfloat is timed on `sample`, a part of x, on which both must agree."""
    assert np.array_equal(ours(sample), theirs(sample))
    our_speed, their_speed = values_per_second(ours, x), values_per_second(theirs, sample)
    print(f"{label:24}{our_speed:10.1e}{their_speed:10.1e}{our_speed / their_speed:8.0f}")


def mxfp4_in_gfloat(blocks):
    info = formats.format_info_mxfp4_e2m1
    return [gfloat.quantize_block(info, block, gfloat.compute_scale_amax) for block in blocks]


def main():
    x = np.random.default_rng(0).normal(size=(2**15, 32))
    print(f"{'values a second':24}{'fpcheck':>10}{'gfloat':>10}{'ratio':>8}")
    for mode, their_mode in MODES.items():
        ours = partial(get_format("bfloat16").round, mode=mode)
        theirs = partial(gfloat.round_ndarray, formats.format_info_bfloat16, rnd=their_mode)
        compare(f"bfloat16, {mode}", ours, theirs, x, sample=x)
    compare("mxfp4", get_format("mxfp4").round, mxfp4_in_gfloat, x, sample=x[:128])


if __name__ == "__main__":
    main()
