"""How building grows from 1,000 to 10,000 points, with full-range targets and warm tables.

The peer of the larger problem is the smaller one: linear growth gives a ratio of 10. The check
that `fpcheck build` adds runs every point through the whole network, so it is quadratic.
"""

import time

import numpy as np

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    build_network,
    evaluate,
    get_activation,
    input_bound,
)
from fpcheck.strategies import random_problem


def measure(name: str, fmt: str) -> None:
    activation, rng = get_activation(name, fmt), np.random.default_rng(0)
    if activation.format.bits <= 16:
        activation.table()
    last = activation.format.ordinal(input_bound(activation))
    figures = []
    for count in (10, 1_000, 10_000):  # the first loads the kernels
        places = rng.choice(2 * last + 1, count, replace=False) - last
        problem = random_problem(
            activation, activation.format.from_ordinals(places)[:, None], count
        )
        started = time.perf_counter()
        network = build_network(problem, 9)
        built = time.perf_counter()
        if count <= 1_000:
            f, g = evaluate(network, problem.x, problem.h[:, None])
            if (f[:, 0] != problem.f).any() or (g != problem.g).any():
                raise SystemExit(f"{name} in {fmt}: wrong network")
        figures.append((built - started, network.units, time.perf_counter() - built))
    _, (seconds, units, check), (more_seconds, more_units, _) = figures
    print(
        f"{fmt:9} {name:8} {seconds:8.2f} {check:8.2f} {units / 1000:12.0f} "
        f"{more_seconds / seconds:11.1f} {more_units / units:11.1f}",
        flush=True,
    )


if __name__ == "__main__":
    print("format    σ         build s  check s  units/point  time ratio  size ratio")
    for format_name in ("float16", "float32"):
        for activation_name in THEOREM_ACTIVATIONS:
            measure(activation_name, format_name)
