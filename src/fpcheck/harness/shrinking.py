"""Shrinking a failing table that Hypothesis did not draw."""

from collections.abc import Callable

from fpcheck.reference import Problem

_MOST_TRIES = 200


def shrink_rows(problem: Problem, fails: Callable[[Problem], bool]) -> Problem:
    """Drop runs of rows for as long as the table still fails."""
    run, tries = len(problem) // 2, _MOST_TRIES
    while run and tries:
        for start in range(0, len(problem), run):
            kept = [*range(start), *range(start + run, len(problem))]
            tries -= 1
            if kept and fails(problem.select(kept)):
                problem = problem.select(kept)
                run = min(run, len(problem) // 2)
                break
            if not tries:
                break
        else:
            run //= 2
    return problem
