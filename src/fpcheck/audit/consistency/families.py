"""Running a kernel in each layout of a family, as far as it takes them and time allows."""

import time
from typing import NamedTuple

import numpy as np

from fpcheck.audit.consistency.differences import Call, Differences
from fpcheck.audit.consistency.layouts import Family
from fpcheck.audit.consistency.patterns import Pattern, Patterns
from fpcheck.audit.consistency.refusals import Refusals
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.observations import Observation
from fpcheck.audit.reproducers import FilledLayout
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers
from fpcheck.targets.memory_layouts import Layout

_LARGEST_SMALL_LAYOUT = 4096  # elements; a larger layout runs only if there is time for it


class Coverage(NamedTuple):
    """How many layouts of a family were run, of how many, and why the others were not."""

    family: str
    extent: str
    run: int
    planned: int
    not_run: str | None = None


def not_run(family: Family, reason: str) -> Coverage:
    return Coverage(
        family=family.name, extent=family.extent, run=0, planned=len(family.layouts), not_run=reason
    )


def _is_small(layout: Layout) -> bool:
    return layout.size <= _LARGEST_SMALL_LAYOUT


class _TimeBudget:
    """The time for the large layouts. The largest layout so far predicts what the next takes."""

    def __init__(self, seconds: float) -> None:
        self._seconds_left = seconds
        self._largest_size = 0
        self._seconds_per_element = 0.0

    def allows(self, layout: Layout) -> bool:
        return _is_small(layout) or layout.size * self._seconds_per_element <= self._seconds_left

    def spend(self, layout: Layout, seconds: float) -> None:
        if not _is_small(layout):
            self._seconds_left -= seconds
        if layout.size > self._largest_size:
            self._largest_size = layout.size
            self._seconds_per_element = seconds / layout.size


class FamilyRunner:
    """Adds what differs in each layout to `differences`.

    Unless it `varies_upstream`, every upstream gradient is 1.
    """

    def __init__(
        self,
        kernel: KernelUnderTest,
        survey: Observation,
        patterns: Patterns,
        differences: Differences,
        *,
        max_ulps: float,
        varies_upstream: bool,
    ) -> None:
        self._kernel = kernel
        self._survey = survey
        self._patterns = patterns
        self._differences = differences
        self._max_ulps = max_ulps
        self._varies_upstream = varies_upstream
        self._refusals = Refusals(kernel, survey, patterns)
        self._budget = _TimeBudget(kernel.seconds / 2)

    def run(self, family: Family) -> Coverage:
        if family.optional and (refusal := self._refusals.reason(family)):
            return not_run(family, f"the kernel {refusal}")

        skipped = []
        for layout in family.layouts:
            if not self._budget.allows(layout):
                skipped.append(layout.size)
                continue
            started = time.perf_counter()
            for pattern in self._patterns_for(layout):
                self._run_pattern(family, layout, pattern)
            self._budget.spend(layout, time.perf_counter() - started)

        reason = None
        if skipped:
            reason = f"no time within --timeout for {len(skipped)} of {min(skipped):,}+ elements"
        return Coverage(
            family=family.name,
            extent=family.extent,
            run=len(family.layouts) - len(skipped),
            planned=len(family.layouts),
            not_run=reason,
        )

    def _patterns_for(self, layout: Layout) -> list[Pattern]:
        """Three calls in all. A large layout has room for more of the survey than a cycle holds."""
        cycles = self._patterns.cycles()
        if _is_small(layout):
            return [cycles]
        first_two = Pattern(indices=cycles.indices[:2], upstream=cycles.upstream[:2])
        return [first_two, self._patterns.shuffled(layout.size)]

    def _run_pattern(self, family: Family, layout: Layout, pattern: Pattern) -> None:
        x = self._survey.x[pattern.indices]
        upstream = pattern.upstream if self._varies_upstream else np.ones_like(x)
        repeated = np.arange(layout.size) % x.shape[1]
        description = layout.describe()
        for row, got in enumerate(self._kernel.run_in_layout(layout, x, upstream)):
            indices = pattern.indices[row, repeated]
            if family.may_round_otherwise:
                got = self._usual_where_accurate(indices, got)
            filled = FilledLayout(layout=layout, x=x[row], upstream=upstream[row])
            self._differences.add(Call(description, filled), indices, got)

    def _usual_where_accurate(self, indices: Integers, got: Floats) -> Floats:
        """The survey's result in place of each one that is within --max-ulps of the correct one."""
        expected = self._survey.expected[: len(got), indices]
        is_accurate = np.abs(signed_ulps(self._kernel.format, got, expected)) <= self._max_ulps
        return np.where(is_accurate, self._survey.got[:, indices], got)
