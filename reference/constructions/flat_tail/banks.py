"""Shared output units for the leading bits of large values, where σ is bounded.

A *bank* adds one power of two, with one sign, at every point whose value has that bit. One NOR
gate over those points' hits drives all its units. Each is either dead or saturated, so it passes
no gradient, and its weight need only be safe from the upstream gradient itself.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from fpcheck.reference.constructions.flat_tail.circuit import Signal, Term, quench_weight, twinned
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.flat_tail.values import largest_term
from fpcheck.reference.constructions.flat_tail.weights import largest_weight, power_below


def _weight(points: OperatingPoints, level: float, bound: float) -> float | None:
    """A bank unit's largest weight, if σ goes from 0 or -1 to 1 and one miss can kill the unit."""
    top = points.saturation
    if top is None or points.value(top) != 1 or points.rest not in (0, -1):
        return None
    if quench_weight(points, points.value(level), top) is None:
        return None
    return power_below(largest_weight(points.format, bound))


def least_bit(points: OperatingPoints, level: float, bound: float, largest: float) -> float:
    """The least bit that goes into a bank, for values up to `largest`; ∞ if there are no banks.

    A dead unit and its twin add and subtract half a bit. That is exact while the sum holds only
    banks, and half the least bit is a multiple of ulp(`largest`).
    """
    weight, ulp = _weight(points, level, bound), points.format.ulp(largest)
    if weight is None or weight < ulp or not points.format.has_infinity:
        return math.inf
    return max(2 * largest_term(points, bound), 2 * ulp)


def bank_terms(
    detectors: Detectors, x: Sequence[Sequence[float]], f: Sequence[float], bound: float
) -> tuple[list[Term], list[float]]:
    """Output terms for the leading bits of each value, and what is left of it."""
    circuit, points, level = detectors.circuit, detectors.circuit.points, detectors.level
    least, most = least_bit(points, level, bound, max(map(abs, f))), _weight(points, level, bound)
    if most is None or points.saturation is None:
        return [], list(f)
    hits: defaultdict[float, list[Signal]] = defaultdict(list)
    rests = []
    for z, rest in zip(x, f, strict=True):
        hit = None
        while abs(rest) >= least:
            hit = hit or detectors.hit(z, level)
            bit = math.copysign(power_below(abs(rest)), rest)
            hits[bit].append(hit)
            rest -= bit
        rests.append(rest)
    terms: list[Term] = []
    # Largest first: the sum is then a multiple of the bit, so half a bit more cannot overflow.
    for bit, signals in sorted(hits.items(), key=lambda it: -abs(it[0])):
        miss, total = circuit.nor(signals, level), bit / (1 - points.rest)
        weight = math.copysign(min(abs(total), most), bit)
        for _ in range(int(total / weight)):
            unit = circuit.nor([miss], points.saturation)
            terms += twinned(unit.unit, unit.twin, weight)
    return terms, rests
