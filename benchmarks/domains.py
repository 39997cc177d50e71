"""Theorem 3.1 on a whole 16-bit domain: size, time and memory, beside the dense engine.

    python benchmarks/domains.py FORMAT ACTIVATION

Times are CPU time. The dense engine runs 256 of the points, and its time is scaled up to all.
"""

import resource
import sys
import time

import numpy as np

from fpcheck.reference import build_network, evaluate, get_activation, input_bound
from fpcheck.reference.arrays import same_bits
from fpcheck.reference.constructions.random_tables import random_problem


def main(fmt: str, name: str) -> None:
    started = time.process_time()
    activation = get_activation(name, fmt)
    bound = input_bound(activation)
    problem = random_problem(activation, activation.format.values(-bound, bound)[:, None], 1)
    count, upstream = len(problem), problem.h[:, None]
    network = build_network(problem)
    built = time.process_time()
    values, gradients = evaluate(network, problem.x, upstream)
    checked = time.process_time()
    assert (values[:, 0] == problem.f).all()
    assert (gradients == problem.g).all()
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    sample = np.random.default_rng(1).choice(count, 256, replace=False)
    plain = evaluate(network, problem.x[sample], upstream[sample], skip=False)
    plain_seconds = (time.process_time() - checked) * count / len(sample)
    assert same_bits(plain.values, values[sample]).all()
    assert same_bits(plain.gradients, gradients[sample]).all()
    print(
        f"{fmt} {name}: {count:,} points, {network.units / count:.1f} units and "
        f"{network.stored_weights / count:.1f} weights a point; built in {built - started:.0f} s, "
        f"checked in {checked - built:.0f} s, {plain_seconds / (checked - built):.0f} times as "
        f"fast as the dense engine; {peak_gib:.2f} GiB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
