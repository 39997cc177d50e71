"""The latch: a sum that rounds to one of two neighbouring floats, by the sign of its first terms.

Adding a power of two C to a sum s gives more than C exactly if s exceeds half an ulp of C, since
a tie goes to C. A *ladder* adds such *rungs*, each half an ulp of the next, from the subnormal
range up to half an ulp of the bias. So a sum of ω lifts the result one float above the bias, and a
sum of 0 leaves it at the bias.

A latch can therefore read another with a weight of about ω, in which every gradient underflows.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fpcheck.reference.constructions.latched.shape import Point, Shape, first_good, reciprocal
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import QUARTERS, doubling, nearest, power_below, solve
from fpcheck.reference.constructions.wiring import Term, Wiring

LATCHES_IN_LINE = 4  # the least number that a gradient must cross to reach a comparator
_LEAST_REACH = 2.0**-2
_REACH_OF_A_SMALL_SIGMA = 2.0
_BIASES_TRIED = 16
_NO_STATES = "it has no two finite, unequal values at large neighbouring floats"


class Rung(NamedTuple):
    """A constant unit, and the weight that makes its value one power of two of the ladder."""

    constant: Point
    weight: float


@dataclass(frozen=True, kw_only=True)
class Latch:
    """A unit that is at `high` if its inputs sum to more than 0, and otherwise at `low`."""

    reach: float  # that sum may be up to this size: half the gap from `low` to `high`
    low: Point
    high: Point
    rungs: tuple[Rung, ...]
    link: float  # the tiny weight with which one latch reads another

    @property
    def steepness(self) -> float:
        return max(abs(self.low.slope), abs(self.high.slope))

    @property
    def load(self) -> float:
        """The most that a gradient grows on its way into a latch and on to its constant units."""
        of_rungs = (abs(rung.weight) * max(1, abs(rung.constant.slope)) for rung in self.rungs)
        return max(1, self.steepness * max(1, *of_rungs))


class Signal(NamedTuple):
    """A unit, and its twin: a constant unit right after it, with one of the values that it has."""

    unit: int
    twin: int | None  # none is needed for a value of 0

    def terms(self, weight: float) -> list[Term]:
        """Terms that add exactly 0 to a sum of 0 whenever the unit equals its twin."""
        if self.twin is None:
            return [(self.unit, weight)]
        return [(self.unit, weight), (self.twin, -weight)]


def signal(wiring: Wiring, layer: int, terms: Iterable[Term], bias: float, rest: Point) -> Signal:
    """Add a unit, and a twin that stays at `rest`."""
    unit = wiring.unit(layer, terms, bias)
    if rest.value == 0:
        return Signal(unit=unit, twin=None)
    return Signal(unit=unit, twin=wiring.unit(layer, (), rest.pre))


def ladder(wiring: Wiring, latch: Latch, layer: int) -> list[Term]:
    """Add the constant units for latches in `layer`. Their inputs must already be there."""
    return [(wiring.unit(layer - 1, (), rung.constant.pre), rung.weight) for rung in latch.rungs]


class Push(NamedTuple):
    """A weight on a latch whose twin is high. The two add `shift` if the latch is low, else 0."""

    weight: float
    shift: float


def pushes(shape: Shape, latch: Latch, sizes: Iterable[float]) -> Iterator[Push]:
    """Pushes of both signs, with shifts of about these sizes."""
    fmt, swing = shape.format, abs(latch.high.value - latch.low.value)
    for size in sizes:
        for mantissa in QUARTERS:
            weight = nearest(fmt, mantissa * power_below(min(size / swing, fmt.largest)))
            shift = _difference(shape, weight, latch.low, latch.high)
            if shift != 0 and math.isfinite(shift):
                yield Push(weight=weight, shift=shift)
                yield Push(weight=-weight, shift=-shift)


def _difference(shape: Shape, weight: float, unit: Point, twin: Point) -> float:
    fmt = shape.format
    return add(fmt, multiply(fmt, weight, unit.value), multiply(fmt, -weight, twin.value))


def plan_latch(shape: Shape) -> Latch:
    """The latch of the widest reach that σ has a use for."""
    fmt = shape.format
    reach = 2.0 ** (fmt.emax - fmt.mantissa_bits - 1)  # its bias is in the top binade
    peak = shape.peak(-fmt.largest, fmt.largest)
    if peak < reach:
        reach = min(reach, max(2 * power_below(peak), _REACH_OF_A_SMALL_SIGMA))
    while not (states := _pairs_of_states(shape, reach)):
        reach /= 2
        if reach < _LEAST_REACH:
            refuse(shape.activation, _NO_STATES)
    low, high = first_good(states, _swing_over_slope)
    rungs, link = _rungs(shape, reach), _link(shape, low, high)
    latch = Latch(reach=reach, low=low, high=high, rungs=rungs, link=link)
    _require_underflow(shape, latch)
    return latch


def _pairs_of_states(shape: Shape, reach: float) -> list[tuple[Point, Point]]:
    """Even floats with a gap of 2·reach on both sides, each with the next float.

    A carrier's absorber sits at the even one, so the slope there must have a reciprocal.
    """
    fmt, gap = shape.format, 2 * reach
    significands = range(3 * 2 ** (fmt.mantissa_bits - 1), 2 ** (fmt.mantissa_bits + 1), 2)
    pairs = []
    for side in (1, -1):
        for significand in significands[:_BIASES_TRIED]:
            low = shape.at(side * significand * gap)
            if not low.is_finite:
                break
            high, weight = shape.at(low.pre + gap), reciprocal(fmt, low.slope)
            can_absorb = weight is not None and math.isfinite(multiply(fmt, weight, low.value))
            if can_absorb and high.is_finite and high.value != low.value:
                pairs.append((low, high))
    return pairs


def _swing_over_slope(states: tuple[Point, Point]) -> float:
    """A wide swing spares the readers' weights, and a slope near 1 spares the absorber's."""
    low, high = states
    steepness = max(1, abs(low.slope), abs(high.slope))
    return abs(high.value - low.value) * min(1, abs(low.slope)) / steepness


def _rungs(shape: Shape, reach: float) -> tuple[Rung, ...]:
    """The ladder, from the bottom. Large constants take small weights, which spare the gradient."""
    fmt = shape.format
    heights = [reach]
    while heights[-1] > 2.0**fmt.emin:
        heights.append(math.ldexp(heights[-1], -fmt.mantissa_bits - 1))
    large = [side * reach * mantissa for mantissa in QUARTERS for side in (1, -1)]
    constants = [point for point in shape.finite_points(large) + shape.central if point.value]
    constants.sort(key=lambda point: -abs(point.value) / max(1, abs(point.slope)))
    return tuple(_rung(shape, constants, height) for height in reversed(heights))


def _rung(shape: Shape, constants: Sequence[Point], height: float) -> Rung:
    for constant in constants:
        if abs(constant.value) * shape.format.smallest <= height:
            weight = solve(shape.format, constant.value, height)
            if weight is not None:
                return Rung(constant=constant, weight=weight)
    refuse(shape.activation, f"no multiple of a value of it is exactly {height!r}")


def _link(shape: Shape, low: Point, high: Point) -> float:
    """The least power of two under which a high latch still differs from its low twin."""
    for weight in doubling(shape.format, 0.0, 1.0):
        difference = _difference(shape, weight, high, low)
        if difference != 0:
            return math.copysign(weight, difference)
    refuse(shape.activation, _NO_STATES)


def _require_underflow(shape: Shape, latch: Latch) -> None:
    """Follow the largest gradient down a line of latches. It must vanish, and not overflow first.

    All but the top latch share their constant units with other points. A sum of equal terms stops
    growing at 2^(M+1) times one of them, so the number of points does not matter.
    """
    fmt = shape.format
    gradient = fmt.largest
    for _ in range(LATCHES_IN_LINE):
        gradient = multiply(fmt, gradient, abs(latch.link))
        if gradient * latch.load > fmt.largest / 2 ** (fmt.mantissa_bits + 2):
            refuse(shape.activation, "its slopes are too steep for a gradient to underflow")
        gradient = multiply(fmt, gradient, latch.steepness)
    if gradient != 0:
        refuse(shape.activation, "its slopes are too steep for a gradient to underflow")
