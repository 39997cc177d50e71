"""Values: a unit that a detector moves off a zero of σ, and an output weight that makes it f."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from fpcheck.reference.constructions.latched.latches import Latch, pushes
from fpcheck.reference.constructions.latched.shape import Point, Shape, first_good
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import nearest, weights_near

_SHIFTS = (1.0, 0.5, 2.0, 0.25, 2.0**-4, 2.0**-8)
_MOST_TERMS = 4
_FURTHEST_ROOT = 256


class ValueUnit(NamedTuple):
    """A unit that has `value` at z, and is at the zero elsewhere."""

    push: float  # its weight on the detector
    value: float
    load: float  # the most that a gradient grows from here to the detector's constant units


class ValueTerm(NamedTuple):
    unit: ValueUnit
    weight: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Values:
    """`fine` is at most 1 in size, so it can deliver ω. `coarse` goes furthest.

    σ need not be exactly 0 at `zero`. It is then so small that a term and its twin are absorbed by
    any sum that holds a value of a larger weight. So terms must come in descending order of weight.
    """

    shape: Shape
    zero: Point
    fine: ValueUnit
    coarse: ValueUnit

    def limit(self, largest_upstream: float) -> float:
        """The largest |f| beside upstream gradients up to that size."""
        return max(self._reach(unit, largest_upstream) for unit in (self.fine, self.coarse))

    def terms(self, f: float, largest_upstream: float) -> list[ValueTerm]:
        """Terms that sum to f at z. The first may be an ulp short, and the next makes that up."""
        fmt = self.shape.format
        terms: list[ValueTerm] = []
        total = 0.0
        while total != f:
            if len(terms) == _MOST_TERMS:
                refuse(self.shape.activation, f"no {_MOST_TERMS} units deliver {f!r}")
            term = self._term_up_to(f - total, largest_upstream)
            terms.append(term)
            total = add(fmt, total, multiply(fmt, term.weight, term.unit.value))
        return terms

    def _term_up_to(self, wanted: float, largest_upstream: float) -> ValueTerm:
        fmt, size = self.shape.format, abs(wanted)
        unit = self.fine if size <= self._reach(self.fine, largest_upstream) else self.coarse
        value = abs(unit.value)
        near = weights_near(fmt, size / value, self._cap(unit, largest_upstream))
        fitting = [weight for weight in near if multiply(fmt, weight, value) <= size]
        weight = max(fitting, key=lambda weight: multiply(fmt, weight, value), default=0.0)
        return ValueTerm(unit=unit, weight=weight if (wanted > 0) == (unit.value > 0) else -weight)

    def _cap(self, unit: ValueUnit, largest_upstream: float) -> float:
        """The largest output weight. Half of the range is left for the later terms' gradients."""
        fmt = self.shape.format
        return nearest(fmt, fmt.largest / max(1, 2 * largest_upstream * unit.load))

    def _reach(self, unit: ValueUnit, largest_upstream: float) -> float:
        fmt = self.shape.format
        return min(multiply(fmt, self._cap(unit, largest_upstream), abs(unit.value)), fmt.largest)


def plan_values(shape: Shape, latch: Latch) -> Values:
    """The value units that reach furthest under a given gradient."""
    fmt, zero = shape.format, _zero(shape)
    swing = abs(latch.high.value - latch.low.value)
    rounding_errors = 1 + 2.0 ** (2 - fmt.mantissa_bits)
    least_value = abs(zero.value) * 2 ** (fmt.mantissa_bits + 2) * rounding_errors
    units = []
    for push in pushes(shape, latch, (*_SHIFTS, swing, swing / 2)):
        moved = shape.at(add(fmt, push.shift, zero.pre))
        if moved.is_finite and abs(moved.value) > least_value:
            steepness = max(abs(moved.slope), abs(zero.slope))
            load = max(1, steepness * max(1, abs(push.weight) * latch.load))
            units.append(ValueUnit(push=push.weight, value=moved.value, load=load))
    small = [unit for unit in units if abs(unit.value) <= 1]
    if not small:
        refuse(shape.activation, "no float was found at which it is close enough to 0")
    fine = first_good(small, _reach_under_a_gradient)
    return Values(shape=shape, zero=zero, fine=fine, coarse=max(units, key=_reach_under_a_gradient))


def _reach_under_a_gradient(unit: ValueUnit) -> float:
    return abs(unit.value) / unit.load


def _zero(shape: Shape) -> Point:
    """A float at which σ is 0. Failing that, one beside a root at which σ is as small as can be."""
    best = min(shape.central, key=lambda point: abs(point.value))
    if best.value == 0:
        return best
    for point in _beside_roots(shape):
        if point.is_finite and abs(point.value) < abs(best.value):
            best = point
        if abs(best.value) <= 2.0 ** (-shape.format.mantissa_bits - 3):
            break
    return best


def _beside_roots(shape: Shape) -> Iterator[Point]:
    """The floats on both sides of each change of sign, from the centre outward."""
    fmt = shape.format
    for size, side in product(range(min(_FURTHEST_ROOT, int(fmt.largest))), (1, -1)):
        inner, outer = (shape.at(nearest(fmt, side * end)) for end in (size, size + 1))
        if inner.value * outer.value < 0:
            yield from _close_in(shape, inner, outer)


def _close_in(shape: Shape, first: Point, second: Point) -> tuple[Point, Point]:
    """Bisect between two points at which σ has opposite signs, until they are neighbours."""
    fmt = shape.format
    while abs(fmt.ordinal(first.pre) - fmt.ordinal(second.pre)) > 1:
        middle = shape.at(fmt.from_ordinal((fmt.ordinal(first.pre) + fmt.ordinal(second.pre)) // 2))
        if (middle.value > 0) == (first.value > 0):
            first = middle
        else:
            second = middle
    return first, second
