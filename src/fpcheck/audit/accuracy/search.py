"""Searching a wide format for the worst errors of each kind, and for the ends of its ranges.

Where it goes does not depend on --atol, so a tolerance that covers one audit's errors will do.
"""

from collections.abc import Callable

import numpy as np

from fpcheck.audit.accuracy.classifier import Classifier, kinds_among
from fpcheck.audit.frame.severity import absolute_errors
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import Observation
from fpcheck.reference import Format
from fpcheck.reference.activations.features import between
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.support.progress import progress_bar

# For each kind of difference, in each round:
_WORST_ERRORS = 3
_TRIES_NEAR_EACH = 24
_RANGE_ENDS = 8

_LEAST_RADIUS = 256  # steps of the format
_AT_SINGLE_POINTS = (Kind.SIGN_OF_ZERO, Kind.KINK)  # nothing worse lies beside these


def search(
    observe: Callable[[Floats], Observation], classifier: Classifier, survey: Observation
) -> Observation:
    """The survey, merged with all that the search tried. It is the same in every run."""
    fmt = classifier.format
    rng = np.random.default_rng(0)
    radii = _radii(fmt)
    seen = survey
    with progress_bar("searching", len(radii)) as advance:
        for radius in radii:
            ordinals = _next_ordinals(classifier, seen, radius, rng)
            if len(ordinals):
                seen = seen.merged_with(observe(fmt.from_ordinals(ordinals)))
            advance(1)
    return seen


def _radii(fmt: Format) -> list[int]:
    """How far each round looks from the worst errors: 1/16 of a binade, then 1/16 of that, ..."""
    rounds = fmt.mantissa_bits // 4 + 4
    exponents = [fmt.mantissa_bits - 4 * number for number in range(1, rounds + 1)]
    return [max(2 ** max(exponent, 0), _LEAST_RADIUS) for exponent in exponents]


def _next_ordinals(
    classifier: Classifier, seen: Observation, radius: int, rng: np.random.Generator
) -> Integers:
    """The inputs to try in one round, none of which has been seen."""
    fmt = classifier.format
    ordinals = fmt.ordinals(seen.x)
    proposals = [np.empty(0, np.int64)]
    for order in seen.orders:
        kinds = classifier.kinds(order, seen)
        for kind in kinds_among(kinds):
            if kind in _AT_SINGLE_POINTS:
                continue
            chosen = kinds == kind
            got, expected = seen.got[order, chosen], seen.expected[order, chosen]
            ulps = np.abs(signed_ulps(fmt, got, expected))
            proposals.append(_near_worst_errors(ordinals[chosen], ulps, radius, rng))
            if kind.fails:
                errors = absolute_errors(got, expected)
                proposals.append(_near_worst_errors(ordinals[chosen], errors, radius, rng))
                proposals.append(_near_range_ends(ordinals, chosen))
    unseen = np.setdiff1d(np.concatenate(proposals), ordinals)
    first, last = classifier.policy.ordinals(fmt)
    return np.asarray(unseen[(first <= unseen) & (unseen <= last)])


def _near_worst_errors(
    ordinals: Integers, errors: Floats, radius: int, rng: np.random.Generator
) -> Integers:
    tie_breakers = rng.random(len(errors))
    worst_first = np.lexsort([tie_breakers, -errors])
    centres = ordinals[worst_first[:_WORST_ERRORS]]
    offsets = rng.integers(-radius, radius, _TRIES_NEAR_EACH)
    return (centres[:, None] + offsets).ravel()


def _near_range_ends(ordinals: Integers, has_fault: Mask) -> Integers:
    """Inputs in the gaps where the fault starts or stops.

    The ends that are furthest from a neighbouring end go first, since they bound the widest ranges.
    """
    before_end = np.flatnonzero(np.diff(has_fault))
    distances = np.diff(ordinals[before_end] / 2, prepend=-np.inf, append=np.inf)
    to_further_neighbour = np.maximum(distances[1:], distances[:-1])
    before_end = before_end[np.argsort(-to_further_neighbour)[:_RANGE_ENDS]]
    return between(ordinals[before_end], ordinals[before_end + 1])
