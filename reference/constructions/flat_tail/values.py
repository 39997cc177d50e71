"""Lemma 3.4's gadget: output terms worth f at z and 0 elsewhere, which pass no gradient.

A term is three units of its own, hit → miss → value, and an output weight. The output weight meets
every upstream gradient, and so do the weights behind it until a dead unit stops it. That caps the
weight, and a bounded σ must then add a large value up from several terms.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial, reduce
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from fpcheck.reference.constructions.flat_tail.circuit import quench_weight, stays_finite
from fpcheck.reference.constructions.flat_tail.detectors import Detectors, signal_level
from fpcheck.reference.constructions.flat_tail.operating_points import (
    OperatingPoints,
)
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import QUARTERS, nearest, power_below, solve, split_sum
from fpcheck.reference.constructions.wiring import Term

MAX_VALUE_TERMS = 2**12


class ValueUnit(NamedTuple):
    """A unit σ(-weight⊗miss ⊕ bias) that is `value` when the miss is dead, and else 0.

    `routes` lists the factors that a gradient into the unit meets before a dead unit stops it, at z
    and elsewhere. `gain` is about the most that they enlarge it on the way.
    """

    value: float
    miss_bias: float
    weight: float
    bias: float
    routes: tuple[tuple[float, ...], ...]
    gain: float


@lru_cache(maxsize=256)
def _hit_bias(points: OperatingPoints) -> float:
    """As strong a hit as a detector can kill. A strong hit lets the weights behind it be small."""
    live = points.value(signal_level(points))
    bias = points.saturation or power_below(points.finite_up_to)
    while not quench_weight(points, live, bias):
        if bias < 1:
            refuse(points.activation, "no finite weight reaches its flat tail")
        bias /= 2
    return bias


def _plan_value_unit(points: OperatingPoints, pre: float) -> ValueUnit | None:
    """The value unit whose pre-activation at z is about `pre`."""
    fmt, hit_bias = points.format, _hit_bias(points)
    miss_bias = hit_bias if points.saturation or points.rest == 0 else max(pre, 1.0)
    miss = points.value(miss_bias)
    miss_weight = quench_weight(points, points.value(hit_bias), miss_bias)
    if miss_weight is None:
        return None

    routes: list[tuple[float, ...]] = []
    if points.rest == 0:  # away from z the unit is dead
        weight, bias = quench_weight(points, miss, pre), pre
    else:  # away from z it is σ(0) = 0, where a gradient passes on to the dead hit
        weight = nearest(fmt, pre / (miss - points.rest))
        bias = multiply(fmt, weight, miss)
        pre = add(fmt, multiply(fmt, -weight, points.rest), bias)
        routes.append((points.slope(0.0), weight, points.slope(miss_bias), miss_weight))
    is_usable = math.isfinite(pre) and stays_finite(points, pre) and points.value(pre) > 0
    if not (weight and is_usable):
        return None
    routes.append((points.slope(pre), weight))
    gains = [abs(product) for route in routes for product in accumulate(route, mul)]
    return ValueUnit(
        value=points.value(pre),
        miss_bias=miss_bias,
        weight=weight,
        bias=bias,
        routes=tuple(routes),
        gain=max(1.0, *gains),
    )


@lru_cache(maxsize=256)
def _value_units(points: OperatingPoints) -> list[ValueUnit]:
    """Units whose values have many sizes and mantissas. Powers of two come first."""
    if points.rest != 0 and points.value(0.0) != 0:
        refuse(points.activation, "it is 0 neither in its flat tail nor at 0")
    fmt, hit_bias = points.format, _hit_bias(points)
    scales = [1.0, 2.0, 4.0, 0.5, 0.25]
    if points.saturation:
        scales += [hit_bias]
    else:
        scales += [2.0 ** (fmt.emax // 2), hit_bias / 2, hit_bias / 4]
    wanted = [nearest(fmt, mantissa * scale) for mantissa in QUARTERS for scale in scales]
    units = [unit for pre in dict.fromkeys(wanted) if (unit := _plan_value_unit(points, pre))]
    return sorted(units, key=lambda unit: unit.value != power_below(unit.value))


@lru_cache(maxsize=2**12)
def _plan_term(
    points: OperatingPoints, bound: float, part: float
) -> tuple[ValueUnit, float] | None:
    """A unit and an output weight that give `part`, and keep gradients up to `bound` finite."""
    fmt = points.format
    for unit in _value_units(points):
        rough_weight = abs(part) / unit.value
        if rough_weight / 2 * unit.gain * bound > fmt.largest or rough_weight < fmt.smallest / 2:
            continue
        weight = solve(fmt, unit.value, part)
        if weight is None:
            continue
        gradient = multiply(fmt, bound, weight)
        ends = (reduce(partial(multiply, fmt), route, gradient) for route in unit.routes)
        if all(map(math.isfinite, ends)):
            return unit, weight
    return None


@lru_cache(maxsize=2**10)
def largest_term(points: OperatingPoints, bound: float) -> float:
    """The largest power of two that one term delivers under upstream gradients up to `bound`."""
    term = power_below(points.format.largest)
    while not _plan_term(points, bound, term):
        if term < 1:
            refuse(
                points.activation, f"no output weight is safe from an upstream gradient {bound!r}"
            )
        term /= 2
    return term


def largest_value(points: OperatingPoints, bound: float) -> float:
    """The largest |f| under upstream gradients up to `bound`: Ω, or what the terms reach."""
    return min(MAX_VALUE_TERMS * largest_term(points, bound), points.format.largest)


def value_terms(detectors: Detectors, z: Sequence[float], f: float, bound: float) -> Iterator[Term]:
    """Output terms worth `f` at z, given upstream gradients up to `bound`."""
    circuit, points = detectors.circuit, detectors.circuit.points
    plan = partial(_plan_term, points, bound)
    for planned, weight in split_sum(points.format, f, plan, 2 * MAX_VALUE_TERMS):
        miss = circuit.nor([detectors.hit(z, _hit_bias(points))], planned.miss_bias)
        unit = circuit.unit(circuit.depth - 1, [(miss.unit, -planned.weight)], planned.bias)
        yield unit, weight
