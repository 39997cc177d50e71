"""Shrinking a failing table that Hypothesis did not draw."""

from collections.abc import Callable

from fpcheck.reference import Problem

_MOST_TRIES = 200


def shrink_rows(problem: Problem, fails: Callable[[Problem], bool]) -> Problem:
    """Drop runs of rows for as long as the table still fails: first long runs, then short ones."""
    run, start = len(problem) // 2, 0
    for _ in range(_MOST_TRIES):
        if run == 0:
            break
        kept = [*range(start), *range(start + run, len(problem))]
        smaller = problem.select(kept)
        if fails(smaller):
            problem, run, start = smaller, min(run, len(smaller) // 2), 0
        elif start + run < len(problem):
            start += run
        else:
            run, start = run // 2, 0
    return problem
