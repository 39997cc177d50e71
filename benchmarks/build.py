"""How building grows from 1,000 to 10,000 points, with full-range targets and warm tables.

The peer of the larger problem is the smaller one: linear growth gives a ratio of 10. The check
that `fpcheck build` adds runs every point through the whole network, so it is quadratic.
"""

import time
from typing import NamedTuple

import numpy as np

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    RoundedActivation,
    build_network,
    evaluate,
    get_activation,
    input_bound,
)
from fpcheck.strategies import random_problem


class Figures(NamedTuple):
    build_seconds: float
    check_seconds: float
    units: int


def build_one(
    activation: RoundedActivation, count: int, rng: np.random.Generator, *, check: bool
) -> Figures:
    """Build a network for `count` random points, and run it on them if `check`."""
    fmt = activation.format
    last = fmt.ordinal(input_bound(activation))
    ordinals = rng.choice(2 * last + 1, count, replace=False) - last
    problem = random_problem(activation, fmt.from_ordinals(ordinals)[:, None], count)
    started = time.perf_counter()
    network = build_network(problem, 9)
    built = time.perf_counter()
    if check:
        f, g = evaluate(network, problem.x, problem.h[:, None])
        if (f[:, 0] != problem.f).any() or (g != problem.g).any():
            raise SystemExit(f"{activation.name} in {fmt}: wrong network")
    checked = time.perf_counter()
    return Figures(
        build_seconds=built - started, check_seconds=checked - built, units=network.units
    )


def measure(name: str, fmt: str) -> None:
    activation, rng = get_activation(name, fmt), np.random.default_rng(0)
    if activation.format.bits <= 16:
        activation.table()
    build_one(activation, 10, rng, check=True)  # loads the compiled engine
    small = build_one(activation, 1_000, rng, check=True)
    large = build_one(activation, 10_000, rng, check=False)
    time_ratio = large.build_seconds / small.build_seconds
    print(
        f"{fmt:9} {name:8} {small.build_seconds:8.2f} {small.check_seconds:8.2f} "
        f"{small.units / 1000:12.0f} {time_ratio:11.1f} {large.units / small.units:11.1f}",
        flush=True,
    )


if __name__ == "__main__":
    print("format    name      build s  check s  units/point  time ratio  size ratio")
    for format_name in ("float16", "float32"):
        for activation_name in THEOREM_ACTIVATIONS:
            measure(activation_name, format_name)
