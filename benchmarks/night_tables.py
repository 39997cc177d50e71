"""What drawn tables are like: their sizes, and how often their numbers are of each hard kind."""

from collections import defaultdict

import numpy as np

from fpcheck.reference import Problem, input_bound, upstream_bound

_SHORT_BITS = 8


def measures(
    problem: Problem, depth: int, before: Problem | None
) -> dict[str, tuple[float, float]]:
    """Each measure of one table, as a numerator and a denominator."""
    fmt, activation = problem.format, problem.activation
    x, f, h, g = problem.x, problem.f, problem.h, problem.g
    numbers = np.concatenate([x.ravel(), f, h, g.ravel()])
    sizes, count = np.abs(numbers), len(numbers)
    ends = [input_bound(activation), fmt.largest, upstream_bound(activation), fmt.largest]
    at_an_end = sum(
        (np.abs(column) == end).sum() for column, end in zip((x, f, h, g), ends, strict=True)
    )
    mantissas = fmt.ordinals(sizes) % 2**fmt.mantissa_bits
    is_long = mantissas % 2 ** (fmt.mantissa_bits - _SHORT_BITS) != 0
    is_normal = sizes >= 2.0**fmt.emin
    steps = np.diff(np.sort(fmt.ordinals(x), axis=0), axis=0)
    targets = np.abs(np.concatenate([f, h, g.ravel()]))
    targets = targets[targets != 0]
    is_a_variation = before is not None and any(
        now.any() and np.array_equal(now, earlier)
        for now, earlier in ((x, before.x), (g, before.g))
    )
    of_a_table = {
        "rows": len(x),
        "dimensions": problem.inputs,
        "numbers": count,
        "depth": depth,
        "tables of 7 or 8 rows": len(x) >= 7,
        "tables of 8 dimensions": problem.inputs == 8,
        "tables of depth over 30": depth > 30,
        "tables with neighbours in x": (steps == 1).any(),
        "tables with equal coordinates": (steps == 0).any(),
        "tables with two equal targets": len(np.unique(targets)) < len(targets),
        "tables with the x or g of the one before": is_a_variation,
        "tables with no target": not (f.any() or g.any()),
    }
    of_a_number = {
        "zeros": (sizes == 0).sum(),
        "subnormals": (~is_normal & (sizes > 0)).sum(),
        "at the end of the range": at_an_end,
        "beyond 2^±32": (is_normal & ((sizes < 2.0**-32) | (sizes > 2.0**32))).sum(),
        "short mantissas, which tie": (is_normal & ~is_long).sum(),
        "long mantissas": (is_normal & is_long).sum(),
    }
    found = {name: (float(value), 1.0) for name, value in of_a_table.items()}
    return found | {name: (float(value), count) for name, value in of_a_number.items()}


def means(tables: list[dict[str, tuple[float, float]]]) -> dict[str, float]:
    sums = defaultdict(lambda: np.zeros(2))
    for table in tables:
        for name, pair in table.items():
            sums[name] += pair
    return {name: numerator / denominator for name, (numerator, denominator) in sums.items()}
