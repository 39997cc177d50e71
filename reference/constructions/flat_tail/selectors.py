"""A circuit that runs in the backward pass, and tells the size of the upstream gradient y.

Its nodes are constant units at a *wire*, a pre-activation whose slope is a power of two. Backward,
a node is the ordered sum of its sources times its weights, times that slope. Each weight is divided
by the slope, so the two cancel. All signals are odd in y, and after the first two stages they are
small multiples of ω, where a product rounds to a whole multiple.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import add, multiply
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.flat_tail.operating_points import (
    OperatingPoints,
    samples_of,
)
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.weights import power_below, weights_near

Node = list[tuple[int, float]]  # nodes of the stage before, ascending, each with its weight
Stages = list[list[Node]]

SELECTOR_STAGES = 9
_SIZES_AT_ONCE = 256  # each has thousands of digits in float64


@lru_cache(maxsize=256)
def wire(points: OperatingPoints) -> float:
    """A pre-activation where σ′ is 1, or else the largest power of two below 1 that it takes."""
    sizes = [x for x in samples_of(points.format) if 1 / 16 <= x <= min(64, points.finite_up_to)]
    samples = sorted([0.0, *sizes, *(-x for x in sizes)])
    wanted = min(power_below(max(map(points.slope, samples))), 1.0)
    found = [x for x in samples if points.slope(x) == wanted]
    for low, high in pairwise(samples):
        between = _bisect_for_slope(points, wanted, low, high)
        if between is not None:
            found.append(between)
    if not found:
        refuse(points.activation, "Theorem 3.2 needs a slope that is exactly a power of two")
    return min(found, key=lambda x: abs(points.value(x)))


def _bisect_for_slope(
    points: OperatingPoints, wanted: float, low: float, high: float
) -> float | None:
    """A value between `low` and `high` at which σ′ is `wanted`, if σ′ crosses it and hits it."""
    fmt = points.format
    at_low, at_high = points.slope(low), points.slope(high)
    if not min(at_low, at_high) < wanted < max(at_low, at_high):
        return None
    first, last = fmt.ordinal(low), fmt.ordinal(high)
    while last - first > 1:
        middle = (first + last) // 2
        slope = points.slope(fmt.from_ordinal(middle))
        if slope == wanted:
            return fmt.from_ordinal(middle)
        if (slope < wanted) == (at_low < wanted):
            first = middle
        else:
            last = middle
    return None


def require_wire(points: OperatingPoints, bound: float) -> None:
    """Refuse unless σ has a wire, and gradients up to `bound` pass it without overflow."""
    most = points.format.largest * points.slope(wire(points))
    if bound > most:
        refuse(points.activation, f"Theorem 3.2 needs |h| ≤ {most!r} at its slopes")


def sign_stages(fmt: Format, slope: float, bound: float) -> Stages:
    """Sign circuit: four stages from |y| ≤ `bound` to sign(y)·ω, followed by the digits of y.

    q[k] = y⊗2^-k underflows to a multiple of ω, so d[k] = q[k] - 2·q[k+1] is -ω, 0 or ω. The
    highest digit that is not 0 has the sign of y. In one sum of C·d[k], -C·d[k], d[k] for k
    ascending, such a digit wipes the sum and takes its place, and a digit of 0 leaves it.
    """
    one = 1 / slope  # the weight that passes a signal on unchanged
    deepest_shift = fmt.mantissa_bits - fmt.emin  # ω is 2^-deepest_shift
    digit_count = math.frexp(bound)[1] + deepest_shift + 1

    # No weight is below ω, so the scale 2^-k takes two stages.
    coarse = [[(0, one * 2.0**-k)] for k in range(max(digit_count - deepest_shift, 1))]
    quotients = []
    for k in range(digit_count):
        shift = min(k, deepest_shift)
        quotients.append([(k - shift, one * 2.0**-shift)])

    # Likewise C is shared between two stages where it is above Ω.
    wiper = one * 2.0 ** (fmt.mantissa_bits + 2)
    early_share = 1.0 if wiper <= fmt.largest else wiper / 2.0**fmt.emax
    digits = []  # three copies of each: to add C·d[k], to subtract it, and to add d[k]
    for k in range(digit_count):
        for scale in (early_share, early_share, 1.0):
            digit = [(k, one * scale)]
            if k + 1 < digit_count:
                digit.append((k + 1, -2 * one * scale))
            digits.append(digit)

    sign = list(enumerate([wiper / early_share, -wiper / early_share, one] * digit_count))
    plain_digits = [[(3 * k + 2, one)] for k in range(digit_count)]
    return [coarse, quotients, digits, [sign, *plain_digits]]


def selector_stages(points: OperatingPoints, sizes: Sequence[float], bound: float) -> Stages:
    """Selector: node j of the last stage is sign(y)·ω if |y| = sizes[j], and else 0.

    The digits of y add up to y, so they identify it, and at most M + 2 of them are not 0. Each
    has two *features*: one is sign(y)·ω if the digit agrees with the sign, the other if it opposes
    it, and else they are 0. Twice the features of a size, less all features, is largest at that
    size alone.
    """
    require_wire(points, bound)
    fmt, slope = points.format, points.slope(wire(points))
    one = 1 / slope
    stages = sign_stages(fmt, slope, bound)
    stages += _feature_stages(points, slope, digit_count=len(stages[-1]) - 1)

    # The last stage so far holds the sum of all features, the sign, and then each feature.
    full_score, cut_weight = _plan_cut(points, slope, least_count=fmt.mantissa_bits + 3)
    scores = []
    for features in _features_of(fmt, slope, stages, sizes):
        less_all = (0, -one)
        top_up = (1, one * (full_score - len(features)))  # so that a match scores `full_score`
        twice_own = [(2 + feature, 2 * one) for feature in features]
        scores.append([less_all, top_up, *twice_own])
    lines = [[(size, cut_weight)] for size in range(len(sizes))]
    return [*stages, scores, lines]


def _feature_stages(points: OperatingPoints, slope: float, digit_count: int) -> Stages:
    """Three stages from the sign and the digits, to the features' sum, the sign and each feature.

    Feature 2k adds digit k to a multiple of the sign, and feature 2k + 1 subtracts it. A cut then
    keeps only the sums that have grown.
    """
    one = 1 / slope
    features = range(2 * digit_count)
    sign: Node = [(0, one)]
    full_count, cut_weight = _plan_cut(points, slope, least_count=2)
    sums = [[(0, one * (full_count - 1)), (1 + k // 2, one * (-1) ** k)] for k in features]
    cuts = [[(1 + k, cut_weight)] for k in features]
    total = [(1 + k, one) for k in features]
    copies = [[(1 + k, one)] for k in features]
    return [[sign, *sums], [sign, *cuts], [total, sign, *copies]]


def _plan_cut(points: OperatingPoints, slope: float, least_count: int) -> tuple[int, float]:
    """A count n, and a weight that rounds n·ω to ω and every smaller multiple of ω to 0."""
    fmt = points.format
    # A product of up to `tie`·ω ends as 0, after its own rounding and that of the slope.
    tie = 0.5 / slope
    if slope < 1:
        tie += 0.5
    for count in range(least_count, min(4 * least_count, 2 ** (fmt.mantissa_bits + 1)) + 1):
        multiples = np.arange(count + 1) * fmt.smallest
        for weight in weights_near(fmt, tie / (count - 0.5), fmt.largest):
            results = multiply(fmt, multiply(fmt, multiples, weight), slope)
            if results[-1] == fmt.smallest and not results[:-1].any():
                return count, weight
    refuse(points.activation, "Theorem 3.2 needs more mantissa bits to count its digits")


def _features_of(
    fmt: Format, slope: float, stages: Stages, sizes: Sequence[float]
) -> Iterator[list[int]]:
    """For each size its features: 2k if digit k is ω, and 2k + 1 if it is -ω."""
    for start in range(0, len(sizes), _SIZES_AT_ONCE):
        for digits in _digits_of(fmt, slope, stages, sizes[start : start + _SIZES_AT_ONCE]):
            places = np.flatnonzero(digits)
            yield np.where(digits[places] > 0, 2 * places, 2 * places + 1).tolist()


def _digits_of(fmt: Format, slope: float, stages: Stages, sizes: Sequence[float]) -> Floats:
    """One row of digits for each size, from running the two stages that make the quotients."""
    quotients = np.array([sizes])
    for stage in stages[:2]:
        sources = [node[0][0] for node in stage]
        weights = np.array([[node[0][1]] for node in stage])
        quotients = multiply(fmt, multiply(fmt, quotients[sources], weights), slope)
    next_quotients = np.pad(quotients[1:], ((0, 1), (0, 0)))
    return add(fmt, quotients, -2 * next_quotients).T
