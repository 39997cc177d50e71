"""Theorem 3.1 with no flat tail: each activation's ranges, and many drawn tables inside them.

Usage: latched.py [TABLES [SEED]]. Each named activation gets TABLES tables in each format, and so
do drawn leaks together. A wrong or refused table ends the run.
"""

import math
import sys
import time

import numpy as np

from fpcheck.props.test_theorems import test_theorem_3_1
from fpcheck.reference import Problem, get_activation, input_bound, upstream_bound, value_limit
from fpcheck.reference.constructions.random_tables import random_targets
from fpcheck.support.columns import aligned

FORMATS = ("float16", "bfloat16", "float32", "float64")
LEAKS = (0.1, 0.2, 0.5, 0.9, 1e-10, 3, 1000, -0.5)
NAMES = (
    "leaky_relu",
    "prelu",
    *(f"leaky_relu(x, {leak})" for leak in LEAKS),
    "abs(x)",
    "sin",
    "cos(x)",
    "x + sin(x)",
    "x + sin(x)^2",
)
TABLES_FOR_ONE_LEAK = 4


def drawn_table(activation, rng):
    """Every other table keeps to |x| ≤ 1 and |h| ≤ 1. Half of its points neighbour the others."""
    fmt, dimensions = activation.format, int(rng.choice([1, 1, 2, 3, 8]))
    largest_x, largest_h = input_bound(activation), upstream_bound(activation)
    if rng.random() < 0.5:
        largest_x, largest_h = min(largest_x, 1), min(largest_h, 1)

    def numbers(shape, bound):
        """From every binade, or spread evenly."""
        by_ordinal = random_targets(fmt, shape, bound, int(rng.integers(2**32)))
        even = fmt.round(bound * rng.uniform(-1, 1, shape))
        return np.where(rng.random(shape) < 0.7, by_ordinal, even)

    points = numbers((4, dimensions), largest_x)
    steps = rng.choice([-1, 1], (4, 1)) * np.eye(dimensions, dtype=int)[rng.choice(dimensions, 4)]
    neighbours = np.clip(fmt.from_ordinals(fmt.ordinals(points) + steps), -largest_x, largest_x)
    x = np.unique(np.vstack([points, neighbours]) + 0.0, axis=0)
    h = numbers((len(x),), largest_h)
    f = numbers(h.shape, value_limit(activation, np.abs(h).max()))
    g = np.where(h[:, None] == 0, 0.0, numbers(x.shape, fmt.largest))
    return Problem(activation, x=x, f=f, h=h, g=g)


def drawn_leak(fmt, rng):
    """Of any size up to 1,000 and either sign, or close to 1."""
    while True:
        anywhere = rng.choice([-1, 1]) * 10 ** rng.uniform(-8, 3)
        beside_one = 1 + rng.choice([-1, 1]) * 2 ** -rng.uniform(0, fmt.mantissa_bits + 1)
        leak = float(rng.choice([anywhere, anywhere, rng.uniform(-2, 2), beside_one]))
        if fmt.round(leak) != 1:
            return get_activation(f"leaky_relu(x, {leak!r})", fmt)


def check(activation, tables, rng):
    """Returns how many inputs were run."""
    least = input_bound(activation), upstream_bound(activation), value_limit(activation, 1) / 1000
    assert min(least) >= 1, f"{activation!r} has a range below the least: {least}"
    problems = (drawn_table(activation, rng) for _ in range(tables))
    return sum(test_theorem_3_1(problem, int(rng.choice([8, 8, 9]))) for problem in problems)


def ranges(activation):
    """log2 of the largest x, the largest h, and the largest f beside that h."""
    largest_h = upstream_bound(activation)
    bounds = input_bound(activation), largest_h, value_limit(activation, largest_h)
    return "/".join(f"{math.log2(bound):.4g}" for bound in bounds)


def main(tables=100, seed=0):
    rng, started = np.random.default_rng(seed), time.process_time()
    rows, inputs = [["log2 of x/h/f", *FORMATS]], 0
    for name in NAMES:
        activations = [get_activation(name, fmt) for fmt in FORMATS]
        inputs += sum(check(activation, tables, rng) for activation in activations)
        rows.append([name, *map(ranges, activations)])
    leaks = math.ceil(tables / TABLES_FOR_ONE_LEAK)
    for activation in activations:
        for _ in range(leaks):
            inputs += check(drawn_leak(activation.format, rng), TABLES_FOR_ONE_LEAK, rng)
    print("\n".join(aligned(rows)))
    total = len(FORMATS) * (len(NAMES) * tables + leaks * TABLES_FOR_ONE_LEAK)
    print(
        f"{total:,} tables, {inputs:,} inputs, {leaks * len(FORMATS)} drawn leaks, "
        f"{time.process_time() - started:.0f} s: none wrong, none refused"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
