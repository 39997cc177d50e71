"""The last layers of a point's circuit, which reach the output at that point and at no other.

Elsewhere its units in the last hidden layer are exactly 0. So the output sum has at most two terms
that are not: the share of the value that comes with the gradient path, and the remainder.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fpcheck.reference.constructions.portable.anchors import Anchors
from fpcheck.reference.constructions.portable.chains import Step
from fpcheck.reference.constructions.portable.detectors import nor_step
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.weights import power_above, power_below
from fpcheck.reference.constructions.wiring import Term, Wiring


class Share(NamedTuple):
    """What a gradient path adds to the output at its own point: `weight` times `gate_value`."""

    weight: float  # a power of two, with either sign
    gate_value: float


def plan_share(limits: Limits, f: float, h: float, largest_upstream: float) -> Share:
    """A share that leaves an exact and normal remainder of f, and a normal gradient of h."""
    anchors = limits.anchors
    if anchors.wire:
        return _share_of_positive_gate(limits, f)
    if anchors.at_zero and f:
        return Share(weight=math.copysign(power_below(abs(f)), f), gate_value=anchors.at_zero)
    weight = min(1 / power_below(abs(h)) / anchors.slope, limits.most_gate_weight(largest_upstream))
    return Share(weight=max(weight, limits.least_normal), gate_value=anchors.at_zero)


def _share_of_positive_gate(limits: Limits, f: float) -> Share:
    if f == 0:
        return Share(weight=1.0, gate_value=1.0)
    scale, leading_bit = _output_scale(limits.anchors, f), power_below(abs(f))
    size = leading_bit / 2 if leading_bit > limits.least_normal else 3 * leading_bit
    return Share(weight=math.copysign(scale, f), gate_value=size / scale)


def _output_scale(anchors: Anchors, f: float) -> float:
    """Where a unit holds f itself: the output weight that leaves room to shut that unit."""
    return max(1.0, power_below(abs(f)) / (anchors.reach / 16))


def layers_after_gates(anchors: Anchors) -> int:
    """The output, and before it a layer that brings a rest of -1 to 0."""
    return 2 if anchors.rest else 1


def layers_of_miss(anchors: Anchors) -> int:
    return 2 if anchors.rest and anchors.is_identity else 1


class Gates:
    """Gate: a unit that is dead at every point but one, where its sum is as if it had no gate.

    A point's gates read its miss, which is dead at that point and so lets no gradient through.
    """

    def __init__(self, wiring: Wiring, anchors: Anchors, hit: int, f: float) -> None:
        self._wiring, self._anchors = wiring, anchors
        self._layer = wiring.depth - layers_after_gates(anchors)
        self._scale = _output_scale(anchors, f)
        if anchors.is_identity:
            drop = power_above(1.25 * (abs(f) / self._scale) + 3 * anchors.tail)
            self._miss = self._add_large_miss(hit, 2 * drop)
            self._shut = Step(weight=-0.5, bias=0.0)  # so that any h times the weight is finite
        else:
            nor = nor_step(anchors)
            self._miss = wiring.unit(self._layer - 1, [(hit, nor.weight)], nor.bias)
            weight = -3 * anchors.tail / (anchors.live - anchors.rest)
            self._shut = Step(weight=weight, bias=-weight * anchors.rest)

    def _add_large_miss(self, hit: int, level: float) -> int:
        """A unit that is 0 where the hit is live, and at least `level` where that is dead."""
        wiring, anchors = self._wiring, self._anchors
        weight = 2 * level / anchors.live
        layer = self._layer - layers_of_miss(anchors)
        miss = wiring.unit(layer, [(hit, -weight)], level + weight * anchors.rest)
        if anchors.rest == 0:
            return miss
        return wiring.unit(layer + 1, [(miss, 1.0)], -anchors.rest)

    def add_gradient(self, source: int, step: Step) -> int:
        """The last unit of a gradient path, whose gate takes that step from the unit `source`."""
        gate = self._add_gate([(source, step.weight)], step.bias)
        return self._less_twin(gate) if self._anchors.rest else gate

    def add_value(self, value: float) -> Term:
        """An output term that is `value` at the point, and passes no gradient."""
        anchors = self._anchors
        if anchors.is_identity:
            gate = self._add_gate([], abs(value) / self._scale)
            unit = self._less_twin(gate) if anchors.rest else gate
            return unit, math.copysign(self._scale, value)
        unit = self._add_gate([], anchors.tail)
        if anchors.rest:
            half = anchors.tail / 2  # it takes the gate's values -1 and 1 to 0 and the upper tail
            unit = self._wiring.unit(self._layer + 1, [(unit, half)], half)
        return unit, value / anchors.live

    def _add_gate(self, terms: Sequence[Term], bias: float) -> int:
        terms = sorted([*terms, (self._miss, self._shut.weight)])
        return self._wiring.unit(self._layer, terms, bias + self._shut.bias)

    def _less_twin(self, gate: int) -> int:
        """Twin: a gate at 0. The difference is 0 elsewhere, and the gate's value at the point."""
        weight = 1 / self._anchors.slope
        twin = self._add_gate([], 0.0)
        return self._wiring.unit(self._layer + 1, [(gate, weight), (twin, -weight)], 0.0)
