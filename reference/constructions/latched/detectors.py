"""Detectors: for each point z, a latch that is low at z and high on the rest of X.

Layer 1 holds probes. Layer 2 has a latch for each, a *comparator*, that is high if the probe sees
x. Layer 3 has a latch for each point that is high if any of its comparators is, and each later
layer repeats it. No gradient gets through that line of latches.
"""

from collections.abc import Sequence

from fpcheck.reference.constructions.latched.latches import Latch, Signal, ladder, signal
from fpcheck.reference.constructions.latched.probes import Flank, Probe, plan_probes
from fpcheck.reference.constructions.latched.shape import Shape
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.wiring import Term, Wiring

Coordinate = tuple[int, float]  # an axis, and a point's place on it


class Detectors:
    """The detectors of one activation, for inputs up to `bound` in size."""

    def __init__(self, shape: Shape, latch: Latch, flank: Flank, bound: float) -> None:
        self.shape, self.latch, self.flank, self.bound = shape, latch, flank, bound

    def probes(self, z: float) -> list[Probe]:
        """Probes that together see every x other than z, and stay within the latch's reach."""
        shape, flank, bound = self.shape, self.flank, self.bound
        probes = plan_probes(shape, flank, bound, z, 1) + plan_probes(shape, flank, bound, z, -1)
        for probe in probes:
            at_z = shape.at(probe.pre(shape.format, z)).value
            swing = abs(flank.reading) * (probe.peak(shape, bound) + abs(at_z))
            if not swing <= self.latch.reach:
                refuse(shape.activation, f"a unit that tells {z!r} from its neighbours overflows")
        return probes

    def add(self, wiring: Wiring, points: Sequence[Sequence[float]], top: int) -> list[Signal]:
        """Add a detector for each point, up to layer `top`. The twins there are high.

        The points share a layer's constant units, which must follow all that the latches read. So
        this goes layer by layer.
        """
        coordinates = dict.fromkeys(pair for z in points for pair in enumerate(z))
        readings = {pair: self._add_probes(wiring, pair) for pair in coordinates}
        rungs = ladder(wiring, self.latch, 2)
        comparators = {
            pair: [self._add_latch(wiring, 2, terms + rungs) for terms in of_probes]
            for pair, of_probes in readings.items()
        }
        inputs = [[unit for pair in enumerate(z) for unit in comparators[pair]] for z in points]
        for layer in range(3, top):
            rungs = ladder(wiring, self.latch, layer)
            sums = [self._any(below) + rungs for below in inputs]
            inputs = [[self._add_latch(wiring, layer, terms)] for terms in sums]
        return [self._add_top_latch(wiring, top, below) for below in inputs]

    def _add_probes(self, wiring: Wiring, coordinate: Coordinate) -> list[list[Term]]:
        """For each probe, terms that sum to 0 at z and to more than 0 where it sees x."""
        axis, z = coordinate
        readings = []
        for probe in self.probes(z):
            at_z = self.shape.at(probe.pre(self.shape.format, z))
            unit = signal(wiring, 1, [(axis, probe.weight)], probe.bias, rest=at_z)
            readings.append(unit.terms(self.flank.reading))
        return readings

    def _any(self, latches: Sequence[Signal]) -> list[Term]:
        """Terms that sum to 0 if all these latches are low, and otherwise to a little more."""
        return [term for latch in sorted(latches) for term in latch.terms(self.latch.link)]

    def _add_latch(self, wiring: Wiring, layer: int, terms: Sequence[Term]) -> Signal:
        return signal(wiring, layer, terms, self.latch.low.pre, rest=self.latch.low)

    def _add_top_latch(self, wiring: Wiring, layer: int, below: Sequence[Signal]) -> Signal:
        """Its gradient may be near Ω, so it cannot share constant units with another."""
        terms = self._any(below) + ladder(wiring, self.latch, layer)
        return signal(wiring, layer, terms, self.latch.low.pre, rest=self.latch.high)
