"""What the construction needs to know of σ, read off the rounded function and never its name."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NoReturn

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.flat_tail.weights import nearest, power_below, solve
from fpcheck.reference.constructions.ranges import require_theorem_format, stated_input_bound
from fpcheck.reference.errors import NotCovered

QUARTERS = (1.0, 1.25, 1.5, 1.75)  # the mantissas that every theorem format has


@dataclass(frozen=True, eq=False)
class OperatingPoints:
    """The shape of a rounded σ.

    The gadgets rely on σ being flat below `dead`, between `floor` and σ(0) up to 0, and rising from
    there. That is tested on a ladder of samples here, and on the built network by its checks.
    """

    activation: RoundedActivation
    format: Format
    dead: float  # at and below this pre-activation σ is `rest` and σ′ is 0
    rest: float
    floor: float  # a lower bound on σ
    saturation: float | None  # for a bounded σ, where its upper flat tail begins
    room: float  # σ and σ′ are finite up to here; ∞ for a bounded σ
    relay: float  # a pre-activation with a small value and a steep slope
    pivot: float  # the gradient that units at `relay` pass along: 1, or the value just below
    input_bound: float

    def value(self, pre: float) -> float:
        return self.activation.at(pre).value

    def slope(self, pre: float) -> float:
        return self.activation.at(pre).slope


def refuse(activation: RoundedActivation, cause: str) -> NoReturn:
    raise NotCovered(
        f"the construction does not cover {activation.name} in {activation.format}: {cause}"
    )


def ladder_of(fmt: Format) -> list[float]:
    """Ascending positive samples: four a binade where activations bend, and a few beyond."""
    near = [mantissa * 2.0**exponent for exponent in range(-4, 13) for mantissa in QUARTERS]
    far = [2.0**exponent for exponent in (-16, -8, 16, 32, 128, 512)]
    top = [fmt.largest * share for share in (0.25, 0.5, 0.75, 1)]
    return sorted({nearest(fmt, x) for x in (fmt.smallest, *near, *far, *top)} - {0.0})


def _flat_tail(activation: RoundedActivation, ladder: list[float], side: int) -> float | None:
    """The sample nearest to 0 from which, on that side, σ is at its limit and σ′ is 0."""
    limit = activation.at(side * math.inf)
    if not math.isfinite(limit.value) or limit.slope != 0:
        return None
    flat = list(takewhile(lambda x: activation.at(side * x) == limit, reversed(ladder)))
    return side * flat[-1] if flat else None


def _relay(activation: RoundedActivation, ladder: list[float]) -> float:
    """Slopes above 1/2 keep a gradient of ω alive, and powers of two keep weights plain."""
    points = [0.0, 0.5, 1.0, *(x for x in ladder if 1 / 16 <= x <= 2)]
    slopes = {x: activation.at(x).slope for x in points}
    steepest = max(slopes.values())
    enough = 0.5 if steepest > 0.5 else steepest / 2
    usable = [x for x, slope in slopes.items() if slope > max(enough, 0)]
    if not usable:
        refuse(activation, "it has no usable slope between 0 and 2")
    return min(usable, key=lambda x: slopes[x] != power_below(slopes[x]))


def _room(activation: RoundedActivation, known: float) -> float:
    """The last sample at which σ and σ′ are finite, from `known` up and at four a binade."""
    fmt = activation.format
    if known >= fmt.largest / 4:
        return known
    samples = range(fmt.ordinal(known), fmt.largest_ordinal, 2 ** (fmt.mantissa_bits - 2))

    def overflows(place: int) -> bool:
        return not all(map(math.isfinite, activation.at(fmt.from_ordinal(place))))

    return fmt.from_ordinal(samples[bisect_left(samples, True, key=overflows) - 1])


def read_points(activation: RoundedActivation) -> OperatingPoints:
    """The shape of σ as it stands, with the stated Mσ."""
    fmt = activation.format
    require_theorem_format(fmt)
    ladder = ladder_of(fmt)
    dead = _flat_tail(activation, ladder, -1)
    if dead is None:
        refuse(activation, "it has no flat tail toward -∞")
    saturation = _flat_tail(activation, ladder, +1)
    finite = list(takewhile(lambda x: all(map(math.isfinite, activation.at(x))), ladder))
    left = [activation.at(-x) for x in ladder]
    right = [activation.at(x).value for x in (0.0, *finite)]
    if not all(-math.inf < value <= right[0] and math.isfinite(slope) for value, slope in left):
        refuse(activation, "it is not finite and at most σ(0) left of 0")
    if not all(a <= b for a, b in pairwise(right)) or not right[0] < right[-1]:
        refuse(activation, "it does not rise right of 0")

    rest = activation.at(dead).value
    lowest = min(response.value for response in left)
    # A dip, as GELU has, may bottom out between two samples.
    floor = rest if lowest == rest else fmt.next_down(nearest(fmt, lowest - (rest - lowest) / 4))
    room = math.inf if saturation else _room(activation, finite[-1])
    relay = _relay(activation, ladder)
    # Some slopes take nothing to 1. They all take something to the value below it.
    pivot = 1.0 if solve(fmt, activation.at(relay).slope, 1.0) else fmt.next_down(1.0)
    bound = stated_input_bound(activation)
    return OperatingPoints(
        activation, fmt, dead, rest, floor, saturation, room, relay, pivot, bound
    )
