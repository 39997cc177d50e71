"""Theorem 3.1 on many drawn problems, over every theorem format and every activation.

Usage: drawn.py [COUNT [SEED]]. A wrong or refused problem ends the run with its reproducer.
"""

import sys
from collections import Counter

from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.runner import Case, Runner, Setting
from fpcheck.props.test_theorems import problem_cases
from fpcheck.props.theorems import theorem_3_1
from fpcheck.reference import RoundedActivation

BATCH = 250


def main(count: int = 10_000, seed: int = 0) -> None:
    seen: Counter[RoundedActivation] = Counter()

    def cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
        seen[activation] += 1
        return problem_cases(draw, activation)

    results = []
    setting = Setting("generic", "drawn", strategies.activations(strategies.theorem_formats()))
    while (done := sum(result.cases for result in results)) < count:
        runner = Runner(seed * 10**6 + len(results), 1.0, results.append)
        runner.sample(theorem_3_1, setting, cases, BATCH)
    print(
        f"{done:,} problems, {sum(result.inputs for result in results):,} inputs, "
        f"{len({it.format for it in seen})} formats, {len({it.name for it in seen})} activations, "
        f"{sum(result.seconds for result in results):.0f} s: none wrong, none refused"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
