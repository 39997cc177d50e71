"""What the construction needs to know of σ, read off the rounded function and never its name."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, takewhile

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.activations.rounded import Response
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.ranges import (
    require_format,
    stated_input_bound,
)
from fpcheck.reference.constructions.weights import QUARTERS, nearest, power_below, solve


@dataclass(frozen=True, eq=False)
class OperatingPoints:
    """The shape of a rounded σ.

    The gadgets rely on σ being flat below `dead`, between `floor` and σ(0) up to 0, and rising from
    there. That is tested on samples here, and `fpcheck build` runs each network that it builds.
    """

    activation: RoundedActivation
    format: Format
    dead: float  # at and below this pre-activation σ is `rest` and σ′ is 0
    rest: float  # the value of a dead unit
    floor: float  # a lower bound on σ
    saturation: float | None  # for a bounded σ, where its upper flat tail begins
    finite_up_to: float  # σ and σ′ are finite up to here; ∞ for a bounded σ
    relay: float  # a pre-activation with a small value and a steep slope
    pivot: float  # the gradient that units at `relay` pass along: 1, or the value just below
    input_bound: float

    def value(self, pre: float) -> float:
        return _response(self, pre).value

    def slope(self, pre: float) -> float:
        return _response(self, pre).slope


@lru_cache(maxsize=2**12)  # a builder asks for the same few points again and again
def _response(points: OperatingPoints, pre: float) -> Response:
    return points.activation.at(pre)


def samples_of(fmt: Format) -> list[float]:
    """Ascending positive samples: four in each binade where activations bend, and a few beyond."""
    near = [mantissa * 2.0**exponent for exponent in range(-4, 13) for mantissa in QUARTERS]
    far = [2.0**exponent for exponent in (-16, -8, 16, 32, 128, 512)]
    top = [fmt.largest * share for share in (0.25, 0.5, 0.75, 1)]
    return sorted({nearest(fmt, x) for x in (fmt.smallest, *near, *far, *top)} - {0.0})


def _flat_tail(activation: RoundedActivation, samples: list[float], side: int) -> float | None:
    """The sample nearest to 0 from which, on that side, σ is at its limit and σ′ is 0."""
    limit = activation.at(side * math.inf)
    if not math.isfinite(limit.value) or limit.slope != 0:
        return None
    flat = list(takewhile(lambda x: activation.at(side * x) == limit, reversed(samples)))
    return side * flat[-1] if flat else None


def _is_finite_at(activation: RoundedActivation, x: float) -> bool:
    value, slope = activation.at(x)
    return math.isfinite(value) and math.isfinite(slope)


def _relay(activation: RoundedActivation, samples: list[float]) -> float:
    """Slopes above 1/2 keep a gradient of ω alive, and powers of two keep weights plain."""
    candidates = [0.0, 0.5, 1.0, *(x for x in samples if 1 / 16 <= x <= 2)]
    slopes = {x: activation.at(x).slope for x in candidates}
    steepest = max(slopes.values())
    enough = 0.5 if steepest > 0.5 else steepest / 2
    usable = [x for x, slope in slopes.items() if slope > max(enough, 0)]
    if not usable:
        refuse(activation, "it has no usable slope between 0 and 2")
    powers_of_two = [x for x in usable if slopes[x] == power_below(slopes[x])]
    return (powers_of_two or usable)[0]


def _last_finite(activation: RoundedActivation, known: float) -> float:
    """How far σ and σ′ stay finite above `known`, to a quarter of a binade."""
    fmt = activation.format
    if known >= fmt.largest / 4:
        return known
    ordinals = range(fmt.ordinal(known), fmt.largest_ordinal, 2 ** (fmt.mantissa_bits - 2))

    def overflows(ordinal: int) -> bool:
        return not _is_finite_at(activation, fmt.from_ordinal(ordinal))

    return fmt.from_ordinal(ordinals[bisect_left(ordinals, True, key=overflows) - 1])


def _require_shape(
    activation: RoundedActivation, samples: list[float], finite_samples: list[float]
) -> None:
    """Refuse unless σ is finite and at most σ(0) left of 0, and rises right of 0."""
    left = [activation.at(-x) for x in samples]
    right = [activation.at(x).value for x in (0.0, *finite_samples)]
    if not all(-math.inf < value <= right[0] and math.isfinite(slope) for value, slope in left):
        refuse(activation, "it is not finite and at most σ(0) left of 0")
    if not all(a <= b for a, b in pairwise(right)) or not right[0] < right[-1]:
        refuse(activation, "it does not rise right of 0")


def _floor(activation: RoundedActivation, samples: list[float], rest: float) -> float:
    """A lower bound on σ. A dip, as GELU has, may bottom out between samples, so it gets slack."""
    lowest = min(activation.at(-x).value for x in samples)
    if lowest == rest:
        return rest
    fmt = activation.format
    return fmt.next_down(nearest(fmt, lowest - (rest - lowest) / 4))


def read_points(activation: RoundedActivation) -> OperatingPoints:
    """The shape of σ as it stands, with the input bound that the theorems state."""
    fmt = activation.format
    require_format(fmt)
    samples = samples_of(fmt)
    dead = _flat_tail(activation, samples, -1)
    if dead is None:
        refuse(activation, "it has no flat tail toward -∞")
    saturation = _flat_tail(activation, samples, +1)
    finite_samples = list(takewhile(lambda x: _is_finite_at(activation, x), samples))
    _require_shape(activation, samples, finite_samples)

    rest = activation.at(dead).value
    relay = _relay(activation, samples)
    # For some slopes no product gives 1. For every slope some product gives the value below 1.
    reaches_one = solve(fmt, activation.at(relay).slope, 1.0) is not None
    return OperatingPoints(
        activation=activation,
        format=fmt,
        dead=dead,
        rest=rest,
        floor=_floor(activation, samples, rest),
        saturation=saturation,
        finite_up_to=math.inf if saturation else _last_finite(activation, finite_samples[-1]),
        relay=relay,
        pivot=1.0 if reaches_one else fmt.next_down(1.0),
        input_bound=stated_input_bound(activation),
    )
