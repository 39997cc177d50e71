"""Boiling the differences of many blocks down to the faults that a `Tally` would make of them.

A fault has a count, runs of inputs, and a few extremes. A compiled loop finds the first two, and
the *champions* that hold the extremes. Only the champions go through a `Tally`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fpcheck.audit.accuracy.classifier import Classifier
from fpcheck.audit.accuracy.counting import faults_in
from fpcheck.audit.accuracy.sweep import loops
from fpcheck.audit.accuracy.sweep.labels import LABEL_COUNT, Labelled, label_of
from fpcheck.audit.faults import Extent, Fault, kind_of, order_of
from fpcheck.audit.frame.severity import limits_for
from fpcheck.audit.observations import QUANTITIES, Observation
from fpcheck.audit.ranges import merge_runs
from fpcheck.audit.tally import MOST_RUNS
from fpcheck.reference.arrays import Integers


def least_gaps_after(faults: Iterable[Fault]) -> Integers:
    """For each order and label, the widest gap that no run can end at, after these faults.

    A fault keeps only its widest gaps, and of equal ones the first. So once it has all the runs
    that it may, a later gap counts only if it is wider than one of those.
    """
    gaps = np.ones((len(QUANTITIES), LABEL_COUNT), np.int64)
    for fault in faults:
        if fault.survey is not None and len(runs := fault.survey.runs) == MOST_RUNS:
            label = label_of(kind_of(fault), fault.standing)
            gaps[order_of(fault), label] = (runs[1:, 0] - runs[:-1, 1]).min()
    return gaps


class Digest:
    """Takes ascending blocks of up to `size` inputs, none of which holds 0, 1 or -1."""

    def __init__(self, classifier: Classifier, size: int) -> None:
        self._classifier = classifier
        limits = limits_for(classifier.format)
        self._large = limits.large_absolute, limits.large_relative
        self._new_runs = np.empty((size, 3), np.int64)
        # These two are by order and label.
        self._counts: Counter[tuple[int, int]] = Counter()
        self._runs: dict[tuple[int, int], list[Integers]] = defaultdict(list)
        self._champions: list[Observation] = []

    def add(
        self, order: int, first: int, block: Observation, found: Labelled, least_gaps: Integers
    ) -> None:
        """`first` is the ordinal of the block's first input."""
        present = np.flatnonzero(found.counts)
        if not len(present):
            return
        # Of equal errors, the example is the one whose input is nearest to 1 in size.
        nears_one = bool(block.x[0] < -1 or 0 < block.x[0] < 1)
        champions = np.zeros((LABEL_COUNT, loops.CHAMPIONS), np.int64)
        run_count = loops.gather(
            found.errors,
            found.labels,
            self._large,
            nears_one,
            least_gaps[order],
            found.counts,
            champions,
            self._new_runs,
        )
        runs = self._new_runs[:run_count]
        for label in present.tolist():
            self._counts[order, label] += int(found.counts[label])
            self._runs[order, label].append(first + runs[runs[:, 0] == label, 1:])
        self._champions.append(_with_inputs_before(block, np.sort(champions[present].ravel())))

    def take_faults(self) -> list[Fault]:
        """Those of the blocks since the last call."""
        if not self._champions:
            return []
        champions = Observation(*map(np.hstack, zip(*self._champions, strict=True)))
        examples = {
            (order_of(fault), label_of(kind_of(fault), fault.standing)): fault
            for fault in faults_in(champions, self._classifier)
        }
        faults = []
        for key, count in self._counts.items():
            runs = merge_runs(np.concatenate(self._runs[key]), MOST_RUNS)
            extent = Extent(inputs=count, ulps=examples[key].ulps, runs=runs)
            faults.append(replace(examples[key], count=count, survey=extent))
        self._counts.clear()
        self._runs.clear()
        self._champions.clear()
        return faults


def _with_inputs_before(block: Observation, places: Integers) -> Observation:
    """Each place after the one before it, which shows a reversal. A blank follows the two."""
    triples = np.stack([np.maximum(places - 1, 0), places, places], axis=1)
    chosen = block.select(triples.ravel())
    chosen.expected[:, 2::3] = np.nan
    return chosen
