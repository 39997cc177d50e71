"""The engine against the same ordered sums vectorised in NumPy or ml_dtypes, on one core.

    python benchmarks/engine.py [FOLDER]      # FOLDER holds the source of release c4b4ecf

Both sides run the forward and backward pass of one dense ReLU network on one batch, and must agree
bit for bit. Each time is CPU time, and the best of five.

Then it times small float32 networks, as a night checks them: tables of 1 to 8 points spread over
all ordinals, each run on its points and their neighbours. With FOLDER, that release does it too.
"""

import os
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Layer,
    Network,
    build_network,
    evaluate,
    get_activation,
    input_bound,
)
from fpcheck.reference.arrays import same_bits
from fpcheck.strategies import random_problem

WIDTH, DEPTH, BATCH = 256, 3, 1024
SMALL_CASES = 40


def ordered_sums(matrix: Any, values: Any) -> Any:
    """One array operation for each column, over all units and the whole batch."""
    total = values[:, :1] * matrix[:, 0]
    product = np.empty_like(total)
    for column in range(1, matrix.shape[1]):
        total += np.multiply(values[:, column, None], matrix[:, column], out=product)
    return total


def peer(layers: list[tuple[Any, Any]], x: Any, gradient: Any) -> tuple[Any, Any]:
    """Both passes in the arrays' own type."""
    slopes = []
    for index, (matrix, bias) in enumerate(layers):
        if index:
            slopes.append((x > 0).astype(x.dtype))
            x = np.where(x > 0, x, np.zeros_like(x))
        x = ordered_sums(np.asfortranarray(matrix), x) + bias
    for matrix, _ in reversed(layers):
        gradient = ordered_sums(matrix.T, gradient)
        if slopes:
            gradient *= slopes.pop()
    return x, gradient


def measure(name: str) -> None:
    rng = np.random.default_rng(0)
    activation = get_activation("relu", name)
    fmt = activation.format

    def draw(*shape: int, scale: float = 1.0) -> Any:
        return fmt.round(rng.normal(0, scale, shape)).astype(fmt.dtype)

    dense = [(draw(WIDTH, WIDTH, scale=WIDTH**-0.5), draw(WIDTH)) for _ in range(DEPTH)]
    network = Network(activation, [Layer.from_dense(*layer) for layer in dense])
    x, upstream = draw(BATCH, WIDTH), draw(BATCH, WIDTH)
    run_engine = partial(evaluate, network, x, upstream)
    run_peer = partial(peer, dense, x, upstream)
    if not same_bits(run_engine(), run_peer()).all():
        raise SystemExit(f"{name}: the engine and its peer disagree")
    ours = min(timeit.repeat(run_engine, timer=time.process_time, number=1, repeat=5))
    theirs = min(timeit.repeat(run_peer, timer=time.process_time, number=1, repeat=5))
    work = 2 * DEPTH * WIDTH * WIDTH * BATCH
    print(f"{name:12} {work / ours:10.2e} {work / theirs:10.2e} {theirs / ours:6.1f}x", flush=True)


def seconds_for_a_small_case(name: str) -> float:
    """Each network is run once only, so that no cache has met its pre-activations."""
    activation, rng = get_activation(name, "float32"), np.random.default_rng(0)
    fmt, times = activation.format, []
    last = fmt.ordinal(input_bound(activation)) - 1
    for case in range(SMALL_CASES + 1):
        inputs = 1 + case % 3
        ordinals = rng.integers(-last, last, (1 + case % 8, inputs))
        problem = random_problem(activation, fmt.from_ordinals(ordinals), case)
        network = build_network(problem, 7 + case % 7)
        steps = np.vstack([np.eye(inputs, dtype=int), -np.eye(inputs, dtype=int)])
        beside = fmt.from_ordinals(ordinals[:, None] + steps).reshape(-1, inputs)
        started = time.process_time()
        on_table = evaluate(network, problem.x, problem.h[:, None])
        off_table = evaluate(network, beside, np.full((len(beside), 1), problem.h[0]))
        times.append(time.process_time() - started)
        if (on_table.gradients != problem.g).any() or off_table.values.any():
            raise SystemExit(f"{name}: wrong network")
    return float(np.mean(times[1:]))  # the first loads the compiled loops


def main() -> None:
    print(f"{'format':12} {'engine/s':>10} {'peer/s':>10} {'ratio':>7}   (multiply-adds)")
    for format_name in ("float16", "bfloat16", "float8_e5m2", "float8_e4m3fn", "float32"):
        measure(format_name)
    for name in THEOREM_ACTIVATIONS:
        print(f"{name:12} {seconds_for_a_small_case(name) * 1e3:7.2f} ms a small case", flush=True)
    if len(sys.argv) > 1:
        print("\nc4b4ecf", flush=True)
        environment = os.environ | {"PYTHONPATH": str(Path(sys.argv[1]) / "src")}
        subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    main()
