"""A float32 sweep beside the first release's, and beside a plain comparison with float64.

    python benchmarks/sweep.py FOLDER      # FOLDER holds the source of release c4b4ecf

Both sweeps are the whole command, start-up included, with warm caches. The plain comparison calls
the same function in float32 and in float64 on every core, and finds the largest difference in ulps.
It proves nothing, and its start-up is left out.

A *share* of N is every Nth block of inputs. Its time is scaled to the whole, all but the start-up,
which is the time for the first block. An odd N spreads the blocks evenly within binades too.
A share overstates this sweep's time, as neighbouring blocks would have shared their polynomials.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BLOCKS = 16_320  # of a sweep of float32
RELEASED_SHARE = 255
PLAIN_BLOCK = 2**14  # inputs, so that every array stays in the processor's cache
CORES = len(os.sched_getaffinity(0))


class Seconds(NamedTuple):
    wall: float
    cpu: float


def numpy_tanh(x: Any) -> list[Any]:
    return [np.tanh(x)]


def torch_gelu(x: Any) -> list[Any]:
    import torch

    torch.set_num_threads(1)
    leaf = torch.from_numpy(x).requires_grad_()
    value = torch.nn.functional.gelu(leaf)
    (slope,) = torch.autograd.grad(value, leaf, torch.ones_like(value))
    return [value.detach().numpy(), slope.numpy()]


class Case(NamedTuple):
    activation: str
    kernel: str
    function: Callable[[Any], list[Any]]  # the kernel, for the plain comparison


CASES = {
    "tanh": Case(activation="tanh", kernel="numpy:tanh", function=numpy_tanh),
    "gelu": Case(activation="gelu", kernel="torch:nn.functional.gelu", function=torch_gelu),
}


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_of_shard(case: Case, share: int, release: Path | None) -> Seconds:
    environment = dict(os.environ)
    if release is not None:
        environment["PYTHONPATH"] = str(release / "src")
    command = [sys.executable, "-m", "fpcheck", "audit", case.activation, "--format", "float32"]
    command += ["--implementation", case.kernel, "--no-theorems"]
    shard = 1 if share == BLOCKS else share // 2 + 1  # the middle block, around 0, is the slowest
    command += ["--sweep", f"{shard}/{share}"]
    if release is None:
        command.append("--restart")
    started, cpu_before = time.perf_counter(), cpu_of_children()
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode not in (0, 1) or finished.stderr:
        raise SystemExit(f"{' '.join(command)} failed: {finished.stderr}")
    return Seconds(wall=time.perf_counter() - started, cpu=cpu_of_children() - cpu_before)


def time_of_sweep(case: Case, share: int, release: Path | None = None) -> Seconds:
    time_of_shard(case, BLOCKS, release)  # which fills the caches
    if share == 1:
        return time_of_shard(case, share, release)
    start_up = np.array(time_of_shard(case, BLOCKS, release))
    measured = np.array(time_of_shard(case, share, release))
    return Seconds(*(start_up + (measured - start_up) * share))


def compare_plainly(case: Case, starts: range) -> Seconds:
    """`starts` are the bits of the first input of each block."""
    case.function(np.ones(2))  # which imports the framework
    np.empty(2**24, np.uint8)  # after which glibc keeps freed memory, as it does for the sweep
    started, cpu_before = time.perf_counter(), time.process_time()
    worst = 0
    with np.errstate(all="ignore"):
        for start in starts:
            x = np.arange(start, start + PLAIN_BLOCK, dtype=np.uint32).view(np.float32)
            if not np.isfinite(x[0]):
                continue
            results = zip(case.function(x), case.function(x.astype(np.float64)), strict=True)
            for got, expected in results:
                ulps = got.view(np.int32) - expected.astype(np.float32).view(np.int32)
                worst = max(worst, np.abs(ulps).max())
    return Seconds(wall=time.perf_counter() - started, cpu=time.process_time() - cpu_before)


def time_of_plain_comparison(case: Case, share: int) -> Seconds:
    starts = range(0, 2**32, PLAIN_BLOCK * share)
    with ProcessPoolExecutor(CORES) as pool:
        futures = [pool.submit(compare_plainly, case, starts[core::CORES]) for core in range(CORES)]
        parts = [future.result() for future in futures]
    wall, cpu = max(part.wall for part in parts), sum(part.cpu for part in parts)
    return Seconds(wall=wall * share, cpu=cpu * share)


def print_row(label: str, share: int, seconds: Seconds, ours: Seconds) -> None:
    ratios = f"{seconds.wall / ours.wall:9.2f}x {seconds.cpu / ours.cpu:8.2f}x"
    print(f"  {label:14} {share:5} {seconds.wall:8.0f} {seconds.cpu:8.0f} {ratios}", flush=True)


def race(case: Case, share: int, release: Path) -> None:
    print(f"{case.kernel} on {CORES} cores")
    print(f"  {'':14} share   wall s    CPU s  wall/ours  CPU/ours", flush=True)
    ours = time_of_sweep(case, share)
    print_row("this sweep", share, ours, ours)
    print_row("plain float64", share, time_of_plain_comparison(case, share), ours)
    released_share = max(share, RELEASED_SHARE)
    print_row("first release", released_share, time_of_sweep(case, released_share, release), ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time a sweep of float32 beside two peers.")
    parser.add_argument("release", type=Path, help="the folder with the first release's source")
    parser.add_argument("--case", choices=CASES, help="only this one")
    parser.add_argument("--share", type=int, default=1, help="for a shorter run")
    arguments = parser.parse_args()
    if not (arguments.release / "src" / "fpcheck").is_dir():
        parser.error(f"{arguments.release} has no src/fpcheck")
    for name, case in CASES.items():
        if arguments.case in (None, name):
            race(case, arguments.share, arguments.release.resolve())
