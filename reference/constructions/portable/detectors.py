"""Finding a point of the table. A unit is dead in σ's lower tail, and live in its upper tail."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.portable.anchors import ULPS_OFF, Anchors, refuse_activation
from fpcheck.reference.constructions.portable.chains import Step, add_chain
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.weights import nearest, power_above, power_below
from fpcheck.reference.constructions.wiring import Wiring

_SAFE_SHARE = 0.875  # of a margin; the rest covers the roundings of the next sum
_MOST_STEPS = 32  # of an amplifier; only a σ that levels off right of 0 comes near it


def nor_step(anchors: Anchors, inputs: int = 1) -> Step:
    """NOR: the pre-activation is exactly `tail` if all inputs are dead, and else at most -2·tail.

    Each input gets the weight. One side of the gate is always dead, so no gradient passes.
    """
    weight = power_above(3 * anchors.tail / (anchors.live - anchors.rest))
    return Step(weight=-weight, bias=anchors.tail + inputs * weight * anchors.rest)


@lru_cache(maxsize=2**12)
def plan_amplifier(anchors: Anchors, gap: float, bound: float, fan_in: int) -> tuple[Step, ...]:
    """Amplifier: steps that send the two sides of a gap to σ's two tails. Each swaps the sides.

    The unit before has a pre-activation from `gap` to `bound` on one side. On the other it is 0, or
    negative by enough that no engine's σ is above σ(0).
    The last unit's values are small enough for a NOR in which `fan_in` inputs are live.
    """
    fmt = anchors.activation.format
    steps: list[Step] = []
    while not steps or gap < anchors.tail:
        middle, margin = _middle_of_gap(anchors, min(gap, anchors.tail))
        if margin <= 0 or len(steps) == _MOST_STEPS:
            refuse_activation(anchors.activation, "it rises too slowly to tell these inputs apart")
        largest_value = 1.0 if anchors.is_bounded else max(bound, 1 + middle)
        most = power_below(anchors.reach / max(largest_value, 8))
        weight = power_above(min(anchors.tail / margin, most))
        steps.append(Step(weight=-weight, bias=weight * middle))
        gap, bound = nearest(fmt, weight * margin), weight * (middle - anchors.floor)
    nor = nor_step(anchors)
    if not anchors.is_bounded and fan_in * -nor.weight * bound > anchors.reach:
        steps.append(nor)
    return tuple(steps)


def _middle_of_gap(anchors: Anchors, gap: float) -> tuple[float, float]:
    """A value between σ(0) and σ(gap), and how far any engine's σ stays from it on both sides."""
    fmt = anchors.activation.format
    value = anchors.activation.at(gap).value
    least = value - ULPS_OFF * fmt.ulp(value)
    middle = nearest(fmt, (anchors.at_zero + least) / 2)
    return middle, _SAFE_SHARE * min(middle - anchors.at_zero, least - middle)


class Threshold(NamedTuple):
    """Threshold: dead where a coordinate is `inside` or before, and live from `outside` on.

    No point of the table lies between those two values.
    """

    coordinate: int
    inside: float
    outside: float


def plan_threshold(
    limits: Limits, threshold: Threshold, largest_input: float, fan_in: int
) -> list[Step]:
    """The steps of a threshold, for a coordinate of at most that size."""
    anchors = limits.anchors
    gap = power_below(abs(threshold.outside - threshold.inside))
    most = limits.most_first_weight(largest_input)
    weight = max(1.0, min(anchors.tail / gap, most))
    bound = weight * 2 * power_above(largest_input)
    amplifier = plan_amplifier(anchors, min(weight * gap, anchors.tail), bound, fan_in)
    return [_first_step(threshold, weight, swaps=len(amplifier)), *amplifier]


def _first_step(threshold: Threshold, weight: float, swaps: int) -> Step:
    """It is 0 at one end of the gap, and positive at the end that `swaps` steps turn live."""
    zero, positive = threshold.inside, threshold.outside
    if swaps % 2:
        zero, positive = positive, zero
    if positive < zero:
        weight = -weight
    return Step(weight=weight, bias=-weight * zero)


def _lengthened(
    anchors: Anchors, threshold: Threshold, steps: list[Step], layers: int
) -> list[Step]:
    """The same threshold in that many layers."""
    first, *later = steps
    later += [nor_step(anchors)] * (layers - len(steps))
    return [_first_step(threshold, abs(first.weight), swaps=len(later)), *later]


def fences(points: Floats) -> list[list[Threshold]]:
    """For each of some distinct points, thresholds that are all dead at that point alone.

    A point gets the two on a coordinate only if they rule out some point that is still left.
    """
    found: list[list[Threshold]] = [[] for _ in points]
    groups = np.zeros(len(points), dtype=np.int64)  # equal for points that agree so far
    for coordinate, column in enumerate(points.T):
        values, ranks = np.unique(column, return_inverse=True)
        finer_groups = np.unique(groups * len(values) + ranks, return_inverse=True)[1]
        is_split = np.bincount(finer_groups)[finer_groups] < np.bincount(groups)[groups]
        for row in np.flatnonzero(is_split).tolist():
            rank = int(ranks[row])
            found[row] += [
                Threshold(coordinate, inside=float(values[rank]), outside=float(values[beside]))
                for beside in (rank - 1, rank + 1)
                if 0 <= beside < len(values)
            ]
        groups = finer_groups
    return found


class Detectors:
    """Detector: for each point a hit, which is the NOR of its thresholds and live there alone."""

    def __init__(self, limits: Limits, points: Floats) -> None:
        self._anchors = limits.anchors
        self._fences = fences(points)
        largest_inputs = np.abs(points).max(axis=0).tolist()
        fan_in = points.shape[1]  # only one of a coordinate's two thresholds can be live
        self._plans = {
            threshold: plan_threshold(
                limits, threshold, largest_inputs[threshold.coordinate], fan_in
            )
            for fence in self._fences
            for threshold in fence
        }
        self.least_layers = max(map(len, self._plans.values()), default=1) + 1

    def add_hits(self, wiring: Wiring, layer: int) -> list[int]:
        """Add a hit for each point to `layer`, which is at least `least_layers`."""
        pairs_of_nors = (layer - self.least_layers) // 2
        first_hit_layer = layer - 2 * pairs_of_nors
        units = {}
        for threshold, plan in self._plans.items():
            steps = _lengthened(self._anchors, threshold, plan, first_hit_layer - 1)
            units[threshold] = add_chain(wiring, 1, threshold.coordinate, steps)
        delay = [nor_step(self._anchors)] * (2 * pairs_of_nors)
        hits = []
        for fence in self._fences:
            hit = self._add_nor(wiring, first_hit_layer, [units[threshold] for threshold in fence])
            hits.append(add_chain(wiring, first_hit_layer + 1, hit, delay))
        return hits

    def _add_nor(self, wiring: Wiring, layer: int, inputs: Sequence[int]) -> int:
        weight, bias = nor_step(self._anchors, len(inputs))
        return wiring.unit(layer, [(unit, weight) for unit in sorted(inputs)], bias)
