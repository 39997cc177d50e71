"""Counting each difference in an observation under its kind."""

import numpy as np

from fpcheck.audit.accuracy.classifier import Classifier, kinds_among
from fpcheck.audit.faults import Fault
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import VALUE, Observation
from fpcheck.audit.tally import Mistakes, Tally
from fpcheck.reference.arithmetic.operations import signed_ulps


def faults_in(seen: Observation, classifier: Classifier) -> list[Fault]:
    tally = Tally(classifier.format, classifier.policy)
    count_differences(tally, seen, classifier)
    return tally.faults()


def count_differences(tally: Tally, seen: Observation, classifier: Classifier) -> None:
    for order in seen.orders:
        got, expected = seen.got[order], seen.expected[order]
        kinds = classifier.kinds(order, seen)
        for kind in kinds_among(kinds):
            chosen = kinds == kind
            ulps = np.abs(signed_ulps(classifier.format, got[chosen], expected[chosen]))
            if kind == Kind.OVERFLOW:  # ∞ is only one step from the largest float
                ulps = np.full(len(ulps), np.inf)
            tally.add(kind, order, seen, chosen, ulps)
        if order == VALUE:
            reversals = classifier.reversals(seen, kinds)
            chosen = reversals > classifier.max_ulps
            before = Mistakes.among(seen, order, np.roll(chosen, -1))
            mistakes = Mistakes.among(seen, order, chosen).at_odds_with(before)
            tally.add(Kind.NOT_MONOTONE, order, seen, chosen, reversals[chosen], mistakes)
