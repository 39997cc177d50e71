"""Theorem 3.2's gadget: output terms that add 0 everywhere, and give each size of h its own g.

Read it backward. From the upstream gradient y, the selector makes sign(y)·ω on the one line that
belongs to the size of y. Two weights raise that to the pivot in an inner gate for each point, and
from there it goes on as in `gradients`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fpcheck.reference.constructions.flat_tail.circuit import Circuit, twinned
from fpcheck.reference.constructions.flat_tail.detectors import THRESHOLD_LAYERS, Detectors
from fpcheck.reference.constructions.flat_tail.gradients import free_stages, inner_gate
from fpcheck.reference.constructions.flat_tail.selectors import (
    SELECTOR_STAGES,
    Node,
    Stages,
    selector_stages,
    wire,
)
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.weights import Stage, largest_weight, transfer
from fpcheck.reference.constructions.wiring import Term

# The thresholds, the gates, one raising stage, the selector, and the output.
FULL_DEPTH = THRESHOLD_LAYERS + 1 + 1 + SELECTOR_STAGES + 1


class Entry(NamedTuple):
    """At z, the upstream gradient `size` > 0 gives g."""

    z: Sequence[float]
    size: float
    g: Sequence[float]


def wire_up(circuit: Circuit, stages: Stages, inputs: Sequence[list[Term]]) -> list[Term]:
    """Make the stages' units, ending just below the output, and return the output's terms.

    `inputs` are the terms of each node of the last stage, which must add up to 0.
    """
    pre = wire(circuit.points)
    for place in reversed(range(len(stages))):
        layer = circuit.depth - 1 - place
        units_above = len(stages[place - 1]) if place > 0 else 1  # the output is one unit
        above: list[list[Term]] = [[] for _ in range(units_above)]
        for node, terms in zip(stages[place], inputs, strict=True):
            unit = circuit.unit(layer, terms, pre)
            twin = circuit.constant_twin(layer, pre)
            for source, weight in node:
                above[source] += twinned(unit, twin, weight)
        inputs = above
    return inputs[0]


def loss_terms(detectors: Detectors, entries: Iterable[Entry], bound: float) -> list[Term]:
    """Output terms that turn ±size into ±g at each entry, and any other |y| ≤ `bound` into 0."""
    circuit, points = detectors.circuit, detectors.circuit.points
    fmt = points.format
    value, slope = points.activation.at(wire(points))
    raising = Stage(cap=largest_weight(fmt, value), slope=slope)
    into_gate = free_stages(points, 1.0)[-1]
    weights = transfer(fmt, fmt.smallest, points.pivot, raising, into_gate)
    if weights is None:
        refuse(points.activation, "two layers do not take the gradient ω to 1")
    raising_weight, gate_weight = weights

    gates_by_size: defaultdict[float, list[Term]] = defaultdict(list)
    for z, size, g in entries:
        gates_by_size[size] += twinned(*inner_gate(detectors, z, g), gate_weight)
    if not gates_by_size:
        return []
    stages = selector_stages(points, list(gates_by_size), bound)
    stages.append([[(line, raising_weight)] for line in range(len(gates_by_size))])
    # Any depth that is left over goes to stages of one node, which pass y on unchanged.
    spare_layers = circuit.depth - 2 - detectors.layer - len(stages)
    passing_on: list[Node] = [[(0, 1 / slope)]]
    return wire_up(circuit, [passing_on] * spare_layers + stages, list(gates_by_size.values()))
