"""Which way round the construction takes an activation, and the largest Mσ and Hσ it supports.

Neither exceeds the stated one, and the six activations of the theorems reach both.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import product

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.constructions.flat_tail.detectors import THRESHOLD_LAYERS, signal_level
from fpcheck.reference.constructions.flat_tail.gradients import plan_paths
from fpcheck.reference.constructions.flat_tail.mirrors import Mirror
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints, read_points
from fpcheck.reference.constructions.flat_tail.values import largest_term
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound
from fpcheck.reference.errors import NotCovered

_LEAST_EXPONENT = -1  # an Mσ or Hσ below 1/2 counts as none


def _largest(stated: float, require: Callable[[float], object]) -> float:
    """`stated` if `require` takes it, else the largest power of two that it takes."""

    def is_refused(bound: float) -> bool:
        with suppress(NotCovered):
            require(bound)
            return False
        return True

    if not is_refused(stated):
        return stated
    powers = [2.0**k for k in range(_LEAST_EXPONENT, math.ceil(math.log2(stated)))]
    require(powers[0])
    return powers[bisect_left(powers, True, key=is_refused) - 1]


def _require_inputs(points: OperatingPoints) -> None:
    """Plan the hardest thresholds and carriers of X."""
    fmt, bound = points.format, points.input_bound
    signal_level(points)
    gradients = fmt.largest, 2.0**fmt.emax, fmt.next_down(2.0), fmt.smallest
    for z, g, sign in product((bound, -bound), gradients, (1, -1)):
        plan_paths(points, THRESHOLD_LAYERS, z, sign * g)


@lru_cache(maxsize=256)
def _oriented(activation: RoundedActivation) -> tuple[Mirror, OperatingPoints] | str:
    """The first mirror image that is covered, or else why σ itself is not."""
    causes = []
    for inner, outer in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
        mirror = Mirror(activation, inner, outer)
        try:
            return mirror, _narrowed(read_points(mirror.image()))
        except NotCovered as refusal:
            causes.append(str(refusal))
    return causes[0]


def _narrowed(points: OperatingPoints) -> OperatingPoints:
    bound = _largest(
        points.input_bound, lambda it: _require_inputs(replace(points, input_bound=it))
    )
    return replace(points, input_bound=bound)


def _covered(activation: RoundedActivation) -> tuple[Mirror, OperatingPoints]:
    found = _oriented(activation)
    if isinstance(found, str):
        raise NotCovered(found)
    return found


def orientation(activation: RoundedActivation) -> Mirror:
    """The mirror image of σ that has its flat tail on the left, and rises."""
    return _covered(activation)[0]


def operating_points(activation: RoundedActivation) -> OperatingPoints:
    """The shape of that image."""
    return _covered(activation)[1]


def input_bound(activation: RoundedActivation) -> float:
    """Mσ: the stated one, or the largest power of two below it that the construction supports."""
    found = _oriented(activation)
    return stated_input_bound(activation) if isinstance(found, str) else found[1].input_bound


@lru_cache(maxsize=256)
def upstream_bound(activation: RoundedActivation) -> float:
    """Hσ: the stated one, or less for an unbounded σ that needs it to reach Ω in a few units."""
    stated, largest = stated_upstream_bound(activation), activation.format.largest

    def require(bound: float) -> None:
        if largest_term(operating_points(activation), bound) < largest / 16:
            raise NotCovered("too many units")

    with suppress(NotCovered):
        return _largest(stated, require) if stated == largest else stated
    return stated
