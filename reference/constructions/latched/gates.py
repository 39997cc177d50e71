"""The gate, which lets a gradient through at z alone, and the weights that then take it to 1.

A gate is two units that read one relay, and have opposite output weights. A detector moves one of
them to another slope at z. Anywhere else they are equal, so their gradients cancel exactly.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.latched.latches import Latch, Signal, pushes
from fpcheck.reference.constructions.latched.shape import Point, Shape, first_good
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import Stage, power_below, transfer, weights_near
from fpcheck.reference.constructions.wiring import Term, Wiring

_RESTS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0)
_SHIFTS = (1.0, 2.0, 4.0)


class GateWeights(NamedTuple):
    """What takes one h to 1: the output weight, and those of two relays, the upper one first."""

    output: float
    relays: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Gate:
    """The moving unit is at `opened` at z. Elsewhere it is at `closed`, as the other always is."""

    closed: Point
    opened: Point
    push: float  # its weight on the detector

    @property
    def contrast(self) -> float:
        return abs(self.opened.slope - self.closed.slope)

    @property
    def load(self) -> float:
        """The largest factor that the output weight meets, besides the upstream gradient."""
        steepness = max(abs(self.opened.slope), abs(self.closed.slope))
        size = max(abs(self.opened.value), abs(self.closed.value))
        return max(1, size, steepness * max(1, abs(self.push)))

    def add(self, wiring: Wiring, relay: Signal, detector: Signal, weight: float) -> list[Term]:
        """Add the gate to the last hidden layer. Its output terms add exactly 0 to a sum of 0.

        Each unit has a copy that does not read the relay. The copy cancels its value, and also
        the gradient that it would send to the detector.
        """
        layer, bias = wiring.depth - 1, self.closed.pre
        carried, pushed = relay.terms(1.0), detector.terms(self.push)
        return [
            (wiring.unit(layer, carried + pushed, bias), weight),
            (wiring.unit(layer, pushed, bias), -weight),
            (wiring.unit(layer, carried, bias), -weight),
            (wiring.unit(layer, (), bias), weight),
        ]


def plan_gate(shape: Shape, latch: Latch) -> Gate:
    """A gate whose two slopes are far apart."""
    gates = []
    for closed, push in product(shape.finite_points(_RESTS), pushes(shape, latch, _SHIFTS)):
        opened = shape.at(add(shape.format, push.shift, closed.pre))
        if opened.is_finite and opened.slope != closed.slope:
            gates.append(Gate(closed=closed, opened=opened, push=push.weight))
    if not gates:
        refuse(shape.activation, "no two different slopes were found between -4 and 4")
    return first_good(gates, lambda gate: gate.contrast / gate.load)


def largest_output_weight(shape: Shape, gate: Gate, largest_upstream: float) -> float:
    """The largest power of two that leaves a closed gate finite under every upstream gradient."""
    return power_below(shape.format.largest / gate.load / max(largest_upstream, 1))


def passes_every_gradient(shape: Shape, gate: Gate, relay: Point, largest_upstream: float) -> bool:
    """Whether the two slopes keep even ω apart, as far as the relay."""
    weight = largest_output_weight(shape, gate, largest_upstream)
    return weight >= 1 and weight * gate.contrast * min(1, abs(relay.slope)) >= 2


def _output_weights(fmt: Format, wanted: float, cap: float) -> Iterator[float]:
    """First those near `wanted`. Smaller ones follow, as steep slopes may overflow with those."""
    wanted = min(wanted, cap)
    while wanted >= fmt.smallest:
        yield from weights_near(fmt, wanted, cap)
        wanted /= 2


def gate_weights(
    shape: Shape, gate: Gate, relay: Point, h: float, largest_upstream: float
) -> GateWeights:
    """Weights that turn h into a gradient of 1, two relays below an open gate."""
    fmt = shape.format
    cap = largest_output_weight(shape, gate, largest_upstream)
    stage = Stage(cap=fmt.largest, slope=abs(relay.slope))
    for output in _output_weights(fmt, 1 / power_below(abs(h)), cap):
        at_gate = multiply(fmt, h, output)
        opened = multiply(fmt, at_gate, gate.opened.slope)
        closed = multiply(fmt, at_gate, gate.closed.slope)
        passed = multiply(fmt, add(fmt, opened, -closed), relay.slope)
        if not 0 < abs(passed) < math.inf:
            continue
        sizes = transfer(fmt, abs(passed), 1.0, stage, stage)
        if sizes is not None:  # the relays' two slopes have one sign, so only `passed` may flip it
            upper, lower = sizes
            return GateWeights(output=output, relays=(math.copysign(upper, passed), lower))
    refuse(shape.activation, f"no weights were found that take {h!r} through a gate")
