"""Lemma 3.4's gadget: output terms worth f*(z) at z and 0 elsewhere, which pass no gradient.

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

from fpcheck.reference.arithmetic.exact import add, multiply
from fpcheck.reference.constructions.flat_tail.circuit import Term, quench_weight, stays_finite
from fpcheck.reference.constructions.flat_tail.detectors import Detectors, signal_level
from fpcheck.reference.constructions.flat_tail.operating_points import (
    QUARTERS,
    OperatingPoints,
    refuse,
)
from fpcheck.reference.constructions.flat_tail.weights import nearest, power_below, solve, split_sum

MAX_VALUE_TERMS = 2**12


class Level(NamedTuple):
    """A value unit σ(-weight⊗miss ⊕ bias) that is `value` when the miss is dead, and else 0.

    `paths` lists the factors that a gradient into the unit meets before a dead unit stops it, at z
    and elsewhere. `gain` is about the most that they enlarge it on the way.
    """

    value: float
    miss_bias: float
    weight: float
    bias: float
    paths: tuple[tuple[float, ...], ...]
    gain: float


@lru_cache(maxsize=256)
def _hit_bias(points: OperatingPoints) -> float:
    """As strong a hit as a detector can kill. A strong hit lets the weights behind it be small."""
    live = points.value(signal_level(points))
    bias = points.saturation or power_below(points.room)
    while not quench_weight(points, live, bias):
        if bias < 1:
            refuse(points.activation, "no finite weight reaches its flat tail")
        bias /= 2
    return bias


def _level(points: OperatingPoints, pre: float) -> Level | None:
    """The level whose live pre-activation is about `pre`."""
    fmt, strong = points.format, _hit_bias(points)
    miss_bias = strong if points.saturation or points.rest == 0 else max(pre, 1.0)
    miss = points.value(miss_bias)
    behind = quench_weight(points, points.value(strong), miss_bias)
    paths: list[tuple[float, ...]] = []
    if points.rest == 0:  # elsewhere the unit is dead
        weight, bias = quench_weight(points, miss, pre), pre
    else:  # elsewhere it rests at σ(0) = 0, where a gradient passes on to the dead hit
        weight = nearest(fmt, pre / (miss - points.rest))
        bias = multiply(fmt, weight, miss)
        pre = add(fmt, multiply(fmt, -weight, points.rest), bias)
        paths.append((points.slope(0.0), weight, points.slope(miss_bias), behind or 0.0))
    usable = math.isfinite(pre) and stays_finite(points, pre) and points.value(pre) > 0
    if not (weight and behind and usable):
        return None
    paths.append((points.slope(pre), weight))
    gain = max(1.0, *(abs(it) for path in paths for it in accumulate(path, mul)))
    return Level(points.value(pre), miss_bias, weight, bias, tuple(paths), gain)


@lru_cache(maxsize=256)
def _levels(points: OperatingPoints) -> list[Level]:
    """Levels of many sizes and mantissas. Powers of two, which divide exactly, come first."""
    if points.rest != 0 and points.value(0.0) != 0:
        refuse(points.activation, "it is 0 neither in its flat tail nor at 0")
    fmt, strong = points.format, _hit_bias(points)
    scales = [1.0, 2.0, 4.0, 0.5, 0.25]
    scales += [strong] if points.saturation else [2.0 ** (fmt.emax // 2), strong / 2, strong / 4]
    wanted = dict.fromkeys(nearest(fmt, it * scale) for it in QUARTERS for scale in scales)
    levels = [level for pre in wanted if (level := _level(points, pre))]
    return sorted(levels, key=lambda level: level.value != power_below(level.value))


@lru_cache(maxsize=2**12)
def _plan_term(points: OperatingPoints, bound: float, part: float) -> tuple[Level, float] | None:
    """A level and an output weight that give `part`, and keep gradients up to `bound` finite."""
    fmt = points.format
    for level in _levels(points):
        size = abs(part) / level.value
        if size / 2 * level.gain * bound > fmt.largest or size < fmt.smallest / 2:
            continue
        if weight := solve(fmt, level.value, part):
            gradient = multiply(fmt, bound, weight)
            ends = (reduce(partial(multiply, fmt), path, gradient) for path in level.paths)
            if all(map(math.isfinite, ends)):
                return level, weight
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


def value_terms(detectors: Detectors, z: Sequence[float], f: float, bound: float) -> Iterator[Term]:
    """Output terms for f*(z) = `f`, given upstream gradients up to `bound`."""
    circuit, points = detectors.circuit, detectors.circuit.points
    plan = partial(_plan_term, points, bound)
    for level, weight in split_sum(points.format, f, plan, 2 * MAX_VALUE_TERMS):
        miss = circuit.nor([detectors.hit(z, _hit_bias(points))], level.miss_bias)
        yield circuit.unit(circuit.depth - 1, [(miss.unit, -level.weight)], level.bias), weight
