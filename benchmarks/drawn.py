"""Theorem 3.1 on many drawn problems, over every theorem format and every activation.

Usage: drawn.py [COUNT [SEED]]. A wrong or refused problem ends the run with its reproducer.
"""

import sys
from collections import Counter
from dataclasses import replace

from fpcheck import strategies
from fpcheck.harness.for_all import property_of
from fpcheck.harness.ranges import activation_cell
from fpcheck.harness.runner import Runner
from fpcheck.props.test_theorems import test_theorem_3_1
from fpcheck.reference import RoundedActivation

BATCH = 250


def main(count: int = 10_000, seed: int = 0) -> None:
    seen: Counter[RoundedActivation] = Counter()

    def counted(activation: RoundedActivation) -> RoundedActivation:
        seen[activation] += 1
        return activation

    results = []
    theorem = replace(property_of(test_theorem_3_1), examples=BATCH)
    activations = strategies.activations(strategies.theorem_formats()).map(counted)
    cell = activation_cell("generic", "drawn", activations)
    while (done := sum(result.cases for result in results)) < count:
        runner = Runner(seed * 10**6 + len(results), 1.0, results.append)
        theorem.run(runner, cell)
    formats = {activation.format for activation in seen}
    names = {activation.name for activation in seen}
    print(
        f"{done:,} problems, {sum(result.inputs for result in results):,} inputs, "
        f"{len(formats)} formats, {len(names)} activations, "
        f"{sum(result.seconds for result in results):.0f} s: none wrong, none refused"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
