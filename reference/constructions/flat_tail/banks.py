"""Shared output units for the leading bits of large values, where σ is bounded.

A *bank* adds one power of two, with one sign, at every point whose value has that bit. One NOR
gate over those points' hits drives all its units. Each is either dead or saturated, so it passes
no gradient, and its weight need only be safe from the upstream gradient itself.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from fpcheck.reference.constructions.flat_tail.circuit import Signal, quench_weight, twinned
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.flat_tail.values import largest_term
from fpcheck.reference.constructions.weights import largest_weight, power_below
from fpcheck.reference.constructions.wiring import Term


def _bank_weight(points: OperatingPoints, level: float, bound: float) -> float | None:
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
    weight = _bank_weight(points, level, bound)
    ulp = points.format.ulp(largest)
    if weight is None or weight < ulp or not points.format.has_infinity:
        return math.inf
    return max(2 * largest_term(points, bound), 2 * ulp)


def bank_terms(
    detectors: Detectors, x: Sequence[Sequence[float]], f: Sequence[float], bound: float
) -> tuple[list[Term], list[float]]:
    """Output terms for the leading bits of each value, and what is left of it."""
    circuit, points, level = detectors.circuit, detectors.circuit.points, detectors.level
    most = _bank_weight(points, level, bound)
    if most is None or points.saturation is None:
        return [], list(f)
    least = least_bit(points, level, bound, max(map(abs, f)))
    hits_by_bit: defaultdict[float, list[Signal]] = defaultdict(list)
    remainders = []
    for z, value in zip(x, f, strict=True):
        bits, remainder = _leading_bits(value, least)
        remainders.append(remainder)
        if bits:
            hit = detectors.hit(z, level)
            for bit in bits:
                hits_by_bit[bit].append(hit)

    terms: list[Term] = []
    # Largest first: the sum is then a multiple of the bit, so half a bit more cannot overflow.
    for bit in sorted(hits_by_bit, key=abs, reverse=True):
        miss = circuit.nor(hits_by_bit[bit], level)
        total_weight = bit / (1 - points.rest)  # a unit goes from `rest` to 1
        weight = math.copysign(min(abs(total_weight), most), bit)
        for _ in range(int(total_weight / weight)):
            signal = circuit.nor([miss], points.saturation)
            terms += twinned(signal.unit, signal.twin, weight)
    return terms, remainders


def _leading_bits(value: float, least: float) -> tuple[list[float], float]:
    """The signed powers of two of size `least` or more in `value`, and what is left of it."""
    bits = []
    while abs(value) >= least:
        bits.append(math.copysign(power_below(abs(value)), value))
        value -= bits[-1]
    return bits, value
