"""Probes: units of the first layer that move away from their value at z when x does.

A probe puts z at the anchor of a *flank*, a stretch on which σ is monotone. It sees x from where x
moves σ at all, until x leaves the flank. A probe with a smaller weight takes over there.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.latched.shape import Point, Shape
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import doubling, nearest

_ANCHORS_TRIED = 4
_MOST_DRIFT = 4  # a rounded bias may land z this many steps from an anchor that is not 0


class Flank(NamedTuple):
    """From `start` to `end`, which may be the lower, reading ⊗ σ never falls."""

    start: float
    anchor: float
    end: float
    step: float  # the least move from the anchor that shows in reading ⊗ σ
    reading: float  # the weight with which a latch reads a probe

    def holds(self, pre: float) -> bool:
        return min(self.start, self.end) <= pre <= max(self.start, self.end)


class Probe(NamedTuple):
    """The unit σ(weight ⊗ x ⊕ bias)."""

    weight: float
    bias: float

    def pre(self, fmt: Format, x: float) -> float:
        return add(fmt, multiply(fmt, self.weight, x), self.bias)

    def peak(self, shape: Shape, bound: float) -> float:
        """A bound on the size of its value, for every |x| ≤ bound."""
        low, high = sorted(self.pre(shape.format, x) for x in (-bound, bound))
        return shape.peak(low, high)


def plan_probes(shape: Shape, flank: Flank, bound: float, z: float, side: int) -> list[Probe]:
    """Probes of which at least one sees each x on that side of z, up to `bound` in size."""
    fmt = shape.format
    nearest_unseen = fmt.next_up(z) if side > 0 else fmt.next_down(z)
    probes = []
    while abs(nearest_unseen) <= bound:
        probe = _probe_that_sees(shape, flank, z, nearest_unseen)
        probes.append(probe)
        if flank.holds(probe.pre(fmt, side * bound)):
            break
        halfway = nearest(fmt, z + (flank.end - flank.anchor) / 2 / probe.weight)
        halfway = max(-bound, min(halfway, bound))
        if side * halfway <= side * nearest_unseen or not flank.holds(probe.pre(fmt, halfway)):
            refuse(shape.activation, "it is monotone on too short a stretch")
        nearest_unseen = halfway
    return probes


def _probe_that_sees(shape: Shape, flank: Flank, z: float, x: float) -> Probe:
    """The probe of least weight that reads more at x than at z."""
    fmt = shape.format
    sign = math.copysign(1, x - z) * math.copysign(1, flank.end - flank.start)
    for size in doubling(fmt, flank.step / abs(x - z), 2.0**fmt.emax):
        weight = sign * size
        probe = Probe(weight=weight, bias=add(fmt, flank.anchor, -multiply(fmt, weight, z)))
        pres = [probe.pre(fmt, z), probe.pre(fmt, x)]
        if not all(map(flank.holds, pres)):
            break
        if _rises(shape, flank.reading, pres):
            return probe
    refuse(shape.activation, f"no unit was found that tells {z!r} from {x!r}")


def _rises(shape: Shape, reading: float, pres: Sequence[float]) -> bool:
    readings = [multiply(shape.format, reading, shape.at(pre).value) for pre in pres]
    return all(earlier < later for earlier, later in pairwise(readings))


def plan_flank(shape: Shape) -> Flank:
    """The flank that resolves the least step, and of those the one that is read most lightly."""
    anchors = [point for point in shape.central if point.pre != 0 and point.slope != 0]
    anchors.sort(key=lambda point: _expected_step(shape.format, point))
    flanks = [
        *_flanks_at(shape, 0.0, 1),
        *_flanks_at(shape, 0.0, -1),
        *(flank for point in anchors[:_ANCHORS_TRIED] for flank in _flanks_at(shape, point.pre, 1)),
    ]
    if not flanks:
        refuse(shape.activation, "it is nowhere monotone between -4 and 4")
    return min(flanks, key=lambda flank: (flank.step, abs(flank.reading)))


def _expected_step(fmt: Format, point: Point) -> float:
    return max(fmt.ulp(point.pre), fmt.ulp(point.value) / abs(point.slope))


def _flanks_at(shape: Shape, anchor: float, direction: int) -> Iterator[Flank]:
    """The finest flank that runs from this anchor in this direction, if there is one."""
    fmt = shape.format
    for step in doubling(fmt, fmt.ulp(anchor), 0.25):
        places = range(2) if anchor == 0 else range(-_MOST_DRIFT, _MOST_DRIFT + 1)
        pres = [nearest(fmt, anchor + direction * place * step) for place in places]
        rise = shape.at(pres[1]).value - shape.at(pres[0]).value
        if rise == 0 or not math.isfinite(rise):
            continue
        sign = 1 if rise > 0 else -1
        for size in doubling(fmt, fmt.smallest / abs(rise), 1.0):
            if _rises(shape, sign * size, pres):
                start = 0.0 if anchor == 0 else _end_of_rise(shape, anchor, -direction, -sign)
                end = _end_of_rise(shape, anchor, direction, sign)
                yield Flank(start=start, anchor=anchor, end=end, step=step, reading=sign * size)
                return


def _end_of_rise(shape: Shape, anchor: float, direction: int, sign: int) -> float:
    """How far sign·σ rises from the anchor. It may turn just before the last sample that rises."""
    ahead = direction * shape.samples >= direction * anchor
    pres = shape.samples[ahead][::direction].tolist()
    values = (sign * shape.values[ahead][::direction]).tolist()
    for place, (value, following) in enumerate(pairwise(values)):
        if not value <= following < math.inf:
            return float(pres[max(place - 1, 0)])
    return float(pres[-1])
