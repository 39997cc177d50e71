"""Which mirror image of an activation the construction takes, and how large x and h may be.

Neither bound exceeds the one that the theorems state, and their six activations reach both.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.constructions.flat_tail.detectors import THRESHOLD_LAYERS, signal_level
from fpcheck.reference.constructions.flat_tail.gradients import plan_paths
from fpcheck.reference.constructions.flat_tail.mirrors import Mirror
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints, read_points
from fpcheck.reference.constructions.flat_tail.values import largest_term
from fpcheck.reference.constructions.protocol import Refusal
from fpcheck.reference.constructions.ranges import LEAST_BOUND, largest_bound, stated_upstream_bound
from fpcheck.reference.errors import NotCovered

_MOST_TERMS_FOR_LARGEST = 16  # output terms in which an unbounded σ should reach Ω


class _Coverage(NamedTuple):
    """A mirror image that the gadgets work on, and its shape."""

    mirror: Mirror
    points: OperatingPoints


def orientation(activation: RoundedActivation) -> Mirror:
    """The mirror image of σ that has its flat tail on the left, and rises."""
    return _coverage(activation).mirror


def operating_points(activation: RoundedActivation) -> OperatingPoints:
    """The shape of that image, with the largest input bound that the gadgets support."""
    return _coverage(activation).points


@lru_cache(maxsize=256)
def supported_upstream_bound(activation: RoundedActivation) -> float:
    """The stated bound on h, or less for an unbounded σ that needs it to reach Ω in a few terms."""
    points = operating_points(activation)
    stated, largest = stated_upstream_bound(activation), activation.format.largest
    if stated != largest:
        return stated

    def reaches_largest(bound: float) -> bool:
        try:
            return largest_term(points, bound) >= largest / _MOST_TERMS_FOR_LARGEST
        except NotCovered:
            return False

    return largest_bound(stated, reaches_largest) or stated


def _coverage(activation: RoundedActivation) -> _Coverage:
    found = _try_mirror_images(activation)
    if isinstance(found, Refusal):
        raise NotCovered(found.message, reason=found.reason)
    return found


@lru_cache(maxsize=256)
def _try_mirror_images(activation: RoundedActivation) -> _Coverage | Refusal:
    """The first mirror image that is covered, or else why σ itself is not."""
    refusals = []
    for inner, outer in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
        mirror = Mirror(original=activation, inner=inner, outer=outer)
        try:
            return _Coverage(mirror=mirror, points=_narrowed(read_points(mirror.image())))
        except NotCovered as refusal:
            refusals.append(Refusal(message=str(refusal), reason=refusal.reason))
    return refusals[0]


def _narrowed(points: OperatingPoints) -> OperatingPoints:
    """The points, with the input bound halved until the hardest gadgets can be planned."""

    def can_be_planned(bound: float) -> bool:
        try:
            _plan_hardest_gadgets(replace(points, input_bound=bound))
        except NotCovered:
            return False
        return True

    bound = largest_bound(points.input_bound, can_be_planned)
    narrowed = replace(points, input_bound=bound or LEAST_BOUND)
    if bound is None:
        _plan_hardest_gadgets(narrowed)  # raises the refusal, which says what fails
    return narrowed


def _plan_hardest_gadgets(points: OperatingPoints) -> None:
    """Plan the hardest thresholds and gradient paths of X, or raise `NotCovered`."""
    fmt, bound = points.format, points.input_bound
    signal_level(points)
    gradients = fmt.largest, 2.0**fmt.emax, fmt.next_down(2.0), fmt.smallest
    for z, g, sign in product((bound, -bound), gradients, (1, -1)):
        plan_paths(points, THRESHOLD_LAYERS, z, sign * g)
