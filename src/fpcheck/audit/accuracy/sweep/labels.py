"""Labelling the differences of a block with their kind and standing, without classifying each.

The `Classifier` only compares x, the result and the expected result with a few *landmarks*, and the
error with two limits. Differences that compare alike get one *code*, and one of them is classified.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.accuracy.classifier import Classifier
from fpcheck.audit.accuracy.sweep import loops
from fpcheck.audit.accuracy.sweep.loops import Codes, Errors
from fpcheck.audit.frame.policy import Policy, Standing
from fpcheck.audit.frame.severity import LARGEST_ORDINARY_INPUT
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import DERIVATIVE, VALUE, Observation
from fpcheck.reference.arrays import Floats, Integers

# A label is twice the number of a kind, plus 1 if --atol accepts the error.
LABEL_COUNT = 2 * (max(Kind) + 1)
_UNKNOWN = 0


def label_of(kind: Kind, standing: Standing) -> int:
    return 2 * kind + int(standing == "within-atol")


def labels_for(policy: Policy, kind: Kind, absolute: Floats) -> Codes:
    """For errors of one kind."""
    labels = np.empty(len(absolute), np.int32)
    everything = np.ones(len(absolute), np.bool_)
    for standing, chosen in policy.split(kind.label, everything, absolute).items():
        labels[chosen] = label_of(kind, standing)
    return labels


class Labelled(NamedTuple):
    errors: Errors
    labels: Codes
    counts: Integers  # of each label


class Labeller:
    """For blocks of up to `size` inputs. What it returns lasts until its next call."""

    def __init__(self, classifier: Classifier, orders: range, size: int) -> None:
        self._classifier = classifier
        self._spacing = loops.spacing_of(classifier.format)
        self._landmarks = [classifier.landmarks(order) for order in orders]
        # The severity of an error and the choice of an example depend on the size of x as well.
        sizes = np.array([0, 1, LARGEST_ORDINARY_INPUT])
        inputs = [sizes, -sizes, *(landmarks.x for landmarks in self._landmarks)]
        self._landmark_ordinals = np.unique(classifier.format.ordinals(np.concatenate(inputs)))
        self._tables: dict[tuple[int, int], Codes] = {}

        self._got, self._expected, ulps, absolute, relative = np.empty((5, size + 1))
        places = np.empty(size + 1, np.int64)
        self._errors = Errors(places=places, ulps=ulps, absolute=absolute, relative=relative)
        self._codes, self._labels = np.empty((2, size), np.int32)
        self._marks = np.empty(size, np.bool_)

    def is_between_landmarks(self, first: int, last: int) -> bool:
        """Whether all inputs between these ordinals compare alike. Only those are labelled."""
        return self._landmarks_below(first - 1) == self._landmarks_below(last + 2)

    def _landmarks_below(self, ordinal: int) -> int:
        return int(np.searchsorted(self._landmark_ordinals, ordinal))

    def differences(self, order: int, first: int, block: Observation, count: int) -> Labelled:
        """The `count` differences in one row of the block that starts at the ordinal `first`."""
        classifier, landmarks = self._classifier, self._landmarks[order]
        loops.collect(
            block.got[order], block.expected[order], self._errors.places, self._got, self._expected
        )
        got, expected, codes = self._got[:count], self._expected[:count], self._codes[:count]
        errors = self._errors.first(count)
        limits = float(classifier.max_ulps), float(classifier.policy.atol)
        loops.measure(got, expected, self._spacing, *limits, errors, codes)
        code_count = loops.TRAITS
        for values, marks in ((got, landmarks.got), (expected, landmarks.expected)):
            loops.add_position(values, marks, code_count, codes)
            code_count *= 2 * len(marks) + 1

        key = order, self._landmarks_below(first)
        table = self._tables.setdefault(key, np.full(code_count, _UNKNOWN, np.int32))
        labelled = self._look_up(table, errors, codes)
        if labelled.counts[_UNKNOWN]:
            self._extend(table, order, block, errors, codes)
            labelled = self._look_up(table, errors, codes)
        return labelled

    def _look_up(self, table: Codes, errors: Errors, codes: Codes) -> Labelled:
        labels, counts = self._labels[: len(codes)], np.zeros(LABEL_COUNT, np.int64)
        loops.look_up(table, codes, labels, counts)
        return Labelled(errors=errors, labels=labels, counts=counts)

    def _extend(
        self, table: Codes, order: int, block: Observation, errors: Errors, codes: Codes
    ) -> None:
        """Classify one difference for each code."""
        examples = np.full(len(table), -1)
        examples[codes] = np.arange(len(codes))
        examples = examples[examples >= 0]
        kinds = self._classifier.kinds(order, block.select(errors.places[examples]))
        for index, kind in zip(examples.tolist(), kinds.tolist(), strict=True):
            absolute = errors.absolute[index : index + 1]
            (table[codes[index]],) = labels_for(self._classifier.policy, Kind(kind), absolute)

    def jumps(self, block: Observation) -> tuple[Integers, Floats]:
        """The places at which the kernel may have moved against the function, and by what ulps."""
        steps, marks = self._got, self._marks[: len(block.x) - 1]
        got, expected = block.got[VALUE], block.expected[VALUE]
        max_ulps = float(self._classifier.max_ulps)
        loops.mark_jumps(got, expected, self._spacing, max_ulps, steps, marks)
        before = np.flatnonzero(marks)
        return before + 1, steps[before]

    def reversals(self, block: Observation, places: Integers, steps: Floats) -> Labelled:
        """Those of the `jumps` that are reversals, with sizes as in `Mistakes.at_odds_with`."""
        got, expected = block.got[VALUE], block.expected[VALUE]
        slopes = block.expected[DERIVATIVE][places]
        ulps = -steps * self._classifier.direction(expected[places - 1], expected[places], slopes)
        is_reversal = ulps > self._classifier.max_ulps
        after = places[is_reversal]
        before = after - 1

        error_before, error_after = (np.abs(got[side] - expected[side]) for side in (before, after))
        further = np.where(error_after >= error_before, after, before)
        apart = np.abs(got[after] - got[before])
        absolute = np.minimum(np.maximum(error_before, error_after), apart)
        relative = absolute / np.abs(expected[further])
        errors = Errors(places=after, ulps=ulps[is_reversal], absolute=absolute, relative=relative)
        labels = labels_for(self._classifier.policy, Kind.NOT_MONOTONE, absolute)
        counts = np.bincount(labels, minlength=LABEL_COUNT)
        return Labelled(errors=errors, labels=labels, counts=counts)
