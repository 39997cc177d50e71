"""A circuit that runs in the backward pass, and tells which of some sizes the gradient y has.

Its nodes are constant units at a *wire*, a pre-activation whose slope is a power of two. Backward,
a node is the ordered sum of its sources times its weights, times that slope. Each weight is divided
by the slope, so the two cancel. All signals are odd in y, and after the first two stages they are
small multiples of ω, where a product rounds to a whole multiple.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import add, multiply
from fpcheck.reference.constructions.flat_tail.operating_points import (
    OperatingPoints,
    ladder_of,
    refuse,
)
from fpcheck.reference.constructions.flat_tail.weights import power_below, weights_near

Node = list[tuple[int, float]]  # nodes of the stage before, ascending, each with its weight
Stages = list[list[Node]]

SELECTOR_STAGES = 9


@lru_cache(maxsize=256)
def wire(points: OperatingPoints) -> float:
    """A pre-activation where σ′ is 1, or else the largest power of two below 1 that it takes."""
    fmt = points.format
    sizes = [x for x in ladder_of(fmt) if 1 / 16 <= x <= min(64, points.room)]
    samples = sorted([0.0, *sizes, *(-x for x in sizes)])
    slopes = [points.slope(x) for x in samples]
    wanted = min(power_below(max(slopes)), 1.0)
    found = [x for x, slope in zip(samples, slopes, strict=True) if slope == wanted]
    for (low, below), (high, above) in pairwise(zip(samples, slopes, strict=True)):
        first, last = fmt.ordinal(low), fmt.ordinal(high)
        while min(below, above) < wanted < max(below, above) and last - first > 1:
            middle = fmt.from_ordinal((first + last) // 2)
            if (slope := points.slope(middle)) == wanted:
                found.append(middle)
                break
            if (slope < wanted) == (below < wanted):
                first = fmt.ordinal(middle)
            else:
                last = fmt.ordinal(middle)
    if not found:
        refuse(points.activation, "Theorem 3.2 needs a slope that is exactly a power of two")
    return min(found, key=lambda x: abs(points.value(x)))


def require_wire(points: OperatingPoints, bound: float) -> None:
    """Refuse unless σ has a wire, and gradients up to `bound` pass it without overflow."""
    if bound > (most := points.format.largest * points.slope(wire(points))):
        refuse(points.activation, f"Theorem 3.2 needs |h| ≤ {most!r} at its slopes")


def sign_stages(fmt: Format, slope: float, bound: float) -> Stages:
    """Sign circuit: four stages from |y| ≤ `bound` to sign(y)·ω, followed by the digits of y.

    q[k] = y⊗2^-k underflows to a multiple of ω, so d[k] = q[k] - 2·q[k+1] is -ω, 0 or ω. The
    highest digit that is not 0 has the sign of y. In one sum of C·d[k], -C·d[k], d[k] for k
    ascending, such a digit wipes the sum and takes its place, and a digit of 0 leaves it.
    """
    unit, lowest = 1 / slope, fmt.mantissa_bits - fmt.emin
    count = math.frexp(bound)[1] + lowest + 1
    coarse = [[(0, unit * 2.0**-k)] for k in range(max(count - lowest, 1))]
    quotients = [[(max(k - lowest, 0), unit * 2.0 ** -min(k, lowest))] for k in range(count)]
    wiper = unit * 2.0 ** (fmt.mantissa_bits + 2)
    gain = 1.0 if wiper <= fmt.largest else wiper / 2.0**fmt.emax
    digits = [
        [(k, unit * scale), (k + 1, -2 * unit * scale)][: count - k]
        for k in range(count)
        for scale in (gain, gain, 1.0)
    ]
    sign = list(enumerate([wiper / gain, -wiper / gain, unit] * count))
    return [coarse, quotients, digits, [sign, *([(3 * k + 2, unit)] for k in range(count))]]


def _step(points: OperatingPoints, slope: float, least_top: int) -> tuple[int, float]:
    """A count `top` and a weight that take top·ω to ω, and every smaller multiple of ω to 0."""
    fmt = points.format
    for top in range(least_top, min(4 * least_top, 2 ** (fmt.mantissa_bits + 1)) + 1):
        counts = np.arange(top + 1)
        for weight in weights_near(
            fmt, (0.5 / slope + 0.5 * (slope < 1)) / (top - 0.5), fmt.largest
        ):
            results = multiply(fmt, multiply(fmt, counts * fmt.smallest, weight), slope)
            if (results == np.where(counts == top, fmt.smallest, 0)).all():
                return top, weight
    refuse(points.activation, "Theorem 3.2 needs more mantissa bits to count its digits")


def _digits(fmt: Format, slope: float, stages: Stages, sizes: Sequence[float]) -> list[list[int]]:
    """For each size its features: 2k if digit k is ω, and 2k + 1 if it is -ω."""
    signals = np.array([sizes])
    for stage in stages[:2]:
        sources, weights = zip(*(node[0] for node in stage), strict=True)
        signals = multiply(fmt, multiply(fmt, signals[list(sources)], np.c_[list(weights)]), slope)
    digits = add(fmt, signals, -2 * np.pad(signals[1:], ((0, 1), (0, 0))))
    return [(2 * (k := np.flatnonzero(it)) + (it[k] < 0)).tolist() for it in digits.T]


def selector_stages(points: OperatingPoints, sizes: Sequence[float], bound: float) -> Stages:
    """Selector: node j of the last stage is sign(y)·ω if |y| = sizes[j], and else 0.

    The digits of y add up to y, so they identify it, and at most M + 2 of them are not 0. Each
    has two *features*: one is sign(y)·ω if the digit agrees with the sign, the other if it opposes
    it, and else they are 0. Twice the features of a size, less all features, is largest at that
    size alone.
    """
    fmt, slope = points.format, points.slope(wire(points))
    unit, most = 1 / slope, fmt.mantissa_bits + 2
    require_wire(points, bound)
    stages = sign_stages(fmt, slope, bound)
    count = 2 * (len(stages[-1]) - 1)
    agreed, both = _step(points, slope, 2)
    sums = [[(0, unit * (agreed - 1)), (1 + k // 2, unit * (-1) ** k)] for k in range(count)]
    stages.append([[(0, unit)], *sums])
    stages.append([[(0, unit)], *([(1 + k, both)] for k in range(count))])
    total = [(1 + k, unit) for k in range(count)]
    stages.append([total, *([(k, unit)] for k in range(1 + count))])
    top, weight = _step(points, slope, most + 1)
    scores = [
        [(0, -unit), (1, unit * (top - len(own))), *((2 + k, 2 * unit) for k in own)]
        for start in range(0, len(sizes), 256)
        for own in _digits(fmt, slope, stages, sizes[start : start + 256])
    ]
    return [*stages, scores, [[(j, weight)] for j in range(len(sizes))]]
