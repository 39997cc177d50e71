"""What `assert_matmul` and `torch.testing.assert_close` make of the same kernels, as Markdown.

Each kernel is run on a shape on which it can go wrong, and on the default shapes of
`sharp_operands` that have up to 2^20 products. Random data comes in just as many pairs, of the same
shapes and strides.

`assert_close` has its default tolerances, takes NaN as equal to NaN, and gets a reference that is
rounded to the output's dtype. It cannot be told a declaration, so those kernels are counted apart.
"""

import runpy
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fpcheck.reference import get_format
from fpcheck.reference.foreign_arrays import as_framework
from fpcheck.testing import assert_matmul, sharp_operands

KERNELS = Path(__file__).parents[1] / "tests" / "helpers" / "broken_matmuls.py"
MOST_PRODUCTS = 2**20
keywords_of = runpy.run_path(str(KERNELS))["keywords_of"]


def sharp_pairs(fmt, shape, **keywords):
    return sharp_operands(fmt, shape, strided=True, **keywords)


def random_pairs(fmt, shape, **keywords):
    """Normal values, written over the sharp ones. b is scaled to fit an output of 8 bits."""
    rng = np.random.default_rng(0)
    for a, b in sharp_pairs(fmt, shape, **keywords):
        scale = len(b) ** -0.25 if get_format(keywords["output"]).bits <= 8 else 1.0
        a[...] = get_format(fmt).round(rng.normal(size=a.shape))
        b[...] = get_format(fmt).round(rng.normal(size=b.shape) * scale)
        yield a, b


@cache
def on_default_shapes(pairs, fmt, **keywords):
    return [(a, b) for a, b in pairs(fmt, None, **keywords) if a.size * b.shape[1] <= MOST_PRODUCTS]


def pairs_for(kernel, pairs):
    yield from pairs(kernel.format, kernel.shape, **keywords_of(kernel))
    yield from on_default_shapes(pairs, kernel.format, **keywords_of(kernel))


def ours(kernel, got, a, b):
    assert_matmul(got, a, b, **keywords_of(kernel))


def peers(reference_dtype, kernel, got, a, b):
    if kernel.format == "float64":  # nobody would take a narrower reference
        reference_dtype = np.float64
    output = get_format(kernel.output)
    expected = output.round(a.astype(reference_dtype) @ b.astype(reference_dtype))
    tensors = (as_framework(np.array(x), "torch") for x in (got, expected.astype(output.dtype)))
    torch.testing.assert_close(*tensors, equal_nan=True)


CHECKS = {
    "`assert_matmul`, sharp operands": (ours, sharp_pairs),
    "`assert_matmul`, random data": (ours, random_pairs),
    "`assert_close` to float64, random data": (partial(peers, np.float64), random_pairs),
    "`assert_close` to float32, random data": (partial(peers, np.float32), random_pairs),
    "`assert_close` to float64, sharp operands": (partial(peers, np.float64), sharp_pairs),
}


def fails(check, pairs, name, table):
    """The kernels are loaded afresh, since some of them keep state."""
    kernel = runpy.run_path(str(KERNELS))[table][name]
    for a, b in pairs_for(kernel, pairs):
        try:
            got = kernel(a, b)
        except ValueError:  # which fails the user's test, whatever it asserts
            return True
        try:
            check(kernel, got, a, b)
        except AssertionError:
            return True
    return False


def print_verdicts():
    kernels = runpy.run_path(str(KERNELS))
    broken, sound = list(kernels["BROKEN"]), kernels["SOUND"]
    usual = [name for name, kernel in sound.items() if kernel.declared is None]
    declared = [name for name in sound if name not in usual]
    print(
        f"| Check | Caught, of {len(broken)} broken | False alarms, of {len(usual)} usual "
        f"| False alarms, of {len(declared)} that declare more |\n|---|---|---|---|"
    )
    notes = []
    for title, (check, pairs) in CHECKS.items():
        missed = [name for name in broken if not fails(check, pairs, name, "BROKEN")]
        alarms = [name for name in sound if fails(check, pairs, name, "SOUND")]
        counts = [len(set(alarms) & set(names)) for names in (usual, declared)]
        print(f"| {title} | {len(broken) - len(missed)} | {counts[0]} | {counts[1]} |", flush=True)
        notes.append(f"- {title}. Missed: {listed(missed)}. False alarms: {listed(alarms)}.")
    print("", *notes, "", sep="\n")


def listed(names):
    return ", ".join(names) or "none"


def seconds(call):
    """The least CPU time of three calls."""
    times = []
    for _ in range(3):
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return min(times)


def assert_close_to(reference_dtype, got, a, b):
    expected = a.to(reference_dtype) @ b.to(reference_dtype)
    torch.testing.assert_close(got, expected.to(got.dtype), atol=1e-3, rtol=1.6e-2)


def print_times():
    print("| bfloat16 | `assert_matmul` | Times `assert_close` to float64 | To float32 |")
    print("|---|---|---|---|")
    for size in (64, 256, 1024, 2048):
        a, b = torch.randn(2, size, size, generator=torch.manual_seed(0)).bfloat16()
        got = (a.float() @ b.float()).bfloat16()
        our_time = seconds(partial(assert_matmul, got, a, b))
        wide, narrow = (
            our_time / seconds(partial(assert_close_to, dtype, got, a, b))
            for dtype in (torch.float64, torch.float32)
        )
        print(f"| {size}³ | {our_time:.3f} s | {wide:.1f} | {narrow:.1f} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1), np.errstate(all="ignore"):
        print_verdicts()
        print_times()
