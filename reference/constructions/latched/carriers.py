"""Carriers: paths from the input that pass a gradient back, and no value forward.

Layer 1 holds the *entry*, whose weight has the mantissa of g. Layer 2 holds the *absorber*, whose
bias is so large that the entry's value is rounded away. From there on every value is constant, and
a twin cancels it, so the weights of the *relays* that follow are free.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fpcheck.reference.constructions.latched.latches import Latch, Signal, signal
from fpcheck.reference.constructions.latched.probes import Probe
from fpcheck.reference.constructions.latched.shape import Point, Shape, reciprocal
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import power_below
from fpcheck.reference.constructions.wiring import Term, Wiring

JOINING_LAYER = 4  # where the carriers of one point meet, in a relay whose gradient is 1
_MOST_HALVINGS = 8
_LANDINGS_TRIED = 17  # the halves from -4 to 4
_MOST_NUDGES = 16


class Carrier(NamedTuple):
    """The weights that take a gradient of 1 to g."""

    entry: Probe
    absorber_weight: float
    relay_weight: float
    joining_weight: float


def plan_relay(shape: Shape) -> Point:
    """Where relays sit: with a value of at most 1 in size, and a slope as near 1 as can be."""
    usable = [
        point
        for point in shape.central
        if abs(point.value) <= 1 and reciprocal(shape.format, point.slope) is not None
    ]
    if not usable:
        refuse(shape.activation, "it has no usable slope between -4 and 4")
    return min(usable, key=lambda point: abs(math.log2(abs(point.slope))))


class Carriers:
    """The carriers of one activation, for inputs up to `bound` in size."""

    def __init__(self, shape: Shape, latch: Latch, relay: Point, bound: float) -> None:
        self.shape, self.latch, self.relay, self.bound = shape, latch, relay, bound

    def plan(self, z: float, g: float) -> Carrier:
        """A power of two goes from the joining relay to the entry, which multiplies it by the rest.

        That power is as large as will pass, since an entry of small weight is easier to absorb.
        """
        for halvings in range(_MOST_HALVINGS):
            power = max(power_below(abs(g)) / 2**halvings, 1.0)
            has_entries = False
            for entry in self._entries(z, g / power):
                has_entries = True
                carrier = self._carrier(entry, z, power)
                if carrier is not None:
                    return carrier
            if not has_entries:  # nor will there be any of a larger weight
                break
        refuse(self.shape.activation, f"no unit was found that delivers {g!r} at {z!r}")

    def _carrier(self, entry: Probe, z: float, power: float) -> Carrier | None:
        """The weights that take 1 to `power` behind this entry, if there are any."""
        joining = self._weight_for(1.0, power, self.relay.slope)
        relay = self._weight_for(power, power, self.latch.low.slope)
        absorber = self._weight_for(power, power, self._slope(entry, z))
        if joining is None or relay is None or absorber is None:
            return None
        if not self._is_absorbed(entry, absorber):
            return None
        return Carrier(
            entry=entry, absorber_weight=absorber, relay_weight=relay, joining_weight=joining
        )

    def _weight_for(self, gradient: float, wanted: float, slope: float) -> float | None:
        """A weight with (gradient ⊗ weight) ⊗ slope = wanted, where both are powers of two."""
        fmt = self.shape.format
        inverse = reciprocal(fmt, slope)
        if inverse is None:
            return None
        weight = multiply(fmt, inverse, wanted / gradient)
        arrives = multiply(fmt, multiply(fmt, gradient, weight), slope)
        return weight if arrives == wanted else None

    def _entries(self, z: float, weight: float) -> Iterator[Probe]:
        """Units with this weight that have a slope at z, and look small enough to absorb.

        Not every slope has a reciprocal, so each unit comes with a few of nearly the same bias.
        """
        fmt = self.shape.format
        for bias in self._biases(z, weight):
            entry = Probe(weight=weight, bias=bias)
            slope = self._slope(entry, z)
            if slope != 0 and self._is_absorbed(entry, 1 / slope):
                yield entry
                grain = fmt.ulp(max(abs(bias), abs(entry.pre(fmt, z))))
                for nudge in range(1, _MOST_NUDGES + 1):
                    yield Probe(weight=weight, bias=add(fmt, bias, nudge * grain))

    def _biases(self, z: float, weight: float) -> list[float]:
        """Those that land z on a plain number, and one that keeps all of X above 0."""
        fmt = self.shape.format
        at_z = multiply(fmt, weight, z)
        landings = [self.relay, *self.shape.central[:_LANDINGS_TRIED]]
        best, *others = fmt.round([landing.pre - at_z for landing in landings]).tolist()
        above_all = multiply(fmt, power_below(abs(weight)), 2 * self.bound)
        return [bias for bias in dict.fromkeys([best, above_all, *others]) if math.isfinite(bias)]

    def _slope(self, entry: Probe, z: float) -> float:
        return self.shape.at(entry.pre(self.shape.format, z)).slope

    def _is_absorbed(self, entry: Probe, weight: float) -> bool:
        """Whether the absorber's bias rounds this multiple of the entry away, on all of X."""
        return abs(weight) * entry.peak(self.shape, self.bound) <= self.latch.reach

    def add(self, wiring: Wiring, z: Sequence[float], g: Sequence[float]) -> Signal:
        """Add a point's carriers and the relay that joins them, which turns 1 into g at z."""
        low = self.latch.low
        joined: list[Term] = []
        for axis, (place, target) in enumerate(zip(z, g, strict=True)):
            if target == 0:
                continue
            carrier = self.plan(place, target)
            entry = wiring.unit(1, [(axis, carrier.entry.weight)], carrier.entry.bias)
            absorber = signal(wiring, 2, [(entry, carrier.absorber_weight)], low.pre, rest=low)
            relay = self.add_relay(wiring, 3, absorber.terms(carrier.relay_weight))
            joined += relay.terms(carrier.joining_weight)
        return self.add_relay(wiring, JOINING_LAYER, joined)

    def add_relay(self, wiring: Wiring, layer: int, terms: Sequence[Term]) -> Signal:
        """Add a relay. Its terms must sum to 0."""
        return signal(wiring, layer, terms, self.relay.pre, rest=self.relay)
