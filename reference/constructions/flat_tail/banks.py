"""Shared output units for the leading bits of large values, where σ is bounded.

A *bank* adds one power of two, with one sign, at every point whose value has that bit. One NOR
gate over those points' hits drives all its units. Each is either dead or saturated, so it passes
no gradient, and its weight need only be safe from the upstream gradient itself.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fpcheck.reference.constructions.flat_tail.circuit import Signal, quench_weight, twinned
from fpcheck.reference.constructions.flat_tail.detectors import Detectors, signal_level
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.flat_tail.values import largest_term
from fpcheck.reference.constructions.weights import largest_weight, power_below
from fpcheck.reference.constructions.wiring import Term


class Banks(NamedTuple):
    """What the banks of one network have in common."""

    least_bit: float
    weight: float  # the largest that one of their units may have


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


def plan_banks(points: OperatingPoints, bound: float, largest: float) -> Banks | None:
    """The banks for values up to `largest` and upstream gradients up to `bound`, if σ has any."""
    level = signal_level(points)
    weight = _bank_weight(points, level, bound)
    if weight is None:
        return None
    return Banks(least_bit=least_bit(points, level, bound, largest), weight=weight)


def bank_terms(
    detectors: Detectors, x: Sequence[Sequence[float]], f: Sequence[float], banks: Banks | None
) -> tuple[list[Term], list[float]]:
    """Output terms for the leading bits of each value, and what is left of it."""
    if banks is None:
        return [], list(f)
    hits_by_bit: defaultdict[float, list[Signal]] = defaultdict(list)
    remainders = []
    for z, value in zip(x, f, strict=True):
        bits, remainder = _leading_bits(value, banks.least_bit)
        remainders.append(remainder)
        if bits:
            hit = detectors.hit(z, detectors.level)
            for bit in bits:
                hits_by_bit[bit].append(hit)

    terms: list[Term] = []
    # Largest first: the sum is then a multiple of the bit, so half a bit more cannot overflow.
    for bit in sorted(hits_by_bit, key=abs, reverse=True):
        miss = bank_miss(detectors, hits_by_bit[bit])
        terms += bank_units(detectors, miss, bit, banks.weight)
    return terms, remainders


def bank_miss(detectors: Detectors, hits: Sequence[Signal]) -> Signal:
    """A signal that is dead at the points of these hits, and live elsewhere."""
    return detectors.circuit.nor(hits, detectors.level)


def bank_units(detectors: Detectors, miss: Signal, bit: float, most: float) -> list[Term]:
    """Output terms with weights up to `most`, which add `bit` if the miss is dead, and else 0."""
    circuit, points = detectors.circuit, detectors.circuit.points
    assert points.saturation is not None  # or no banks were planned
    total_weight = bit / (1 - points.rest)  # a unit goes from `rest` to 1
    weight = math.copysign(min(abs(total_weight), most), bit)
    gating, layer = circuit.nor_terms([miss], points.saturation), miss.layer + 1
    terms: list[Term] = []
    for _ in range(int(total_weight / weight)):  # as many as thousands of equal NOR gates
        unit = circuit.unit(layer, gating, points.saturation)
        terms += twinned(unit, circuit.constant_twin(layer, points.dead), weight)
    return terms


def _leading_bits(value: float, least: float) -> tuple[list[float], float]:
    """The signed powers of two of size `least` or more in `value`, and what is left of it."""
    bits = []
    while abs(value) >= least:
        bits.append(math.copysign(power_below(abs(value)), value))
        value -= bits[-1]
    return bits, value
