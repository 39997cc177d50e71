"""Theorem 3.2's gadget: output terms that add 0 everywhere, and turn each y into its own gradient.

Read it backward. The selector makes sign(y)·ω on one line for each size of y. Two weights raise
that to the pivot in an inner gate for each point, and from there it goes on as in `gradients`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fpcheck.reference.constructions.flat_tail.circuit import Circuit, Term, twinned
from fpcheck.reference.constructions.flat_tail.detectors import THRESHOLD_LAYERS, Detectors
from fpcheck.reference.constructions.flat_tail.gradients import free_stages, inner_gate
from fpcheck.reference.constructions.flat_tail.operating_points import refuse
from fpcheck.reference.constructions.flat_tail.selectors import (
    SELECTOR_STAGES,
    Stages,
    selector_stages,
    wire,
)
from fpcheck.reference.constructions.flat_tail.weights import Stage, largest_weight, transfer

# The thresholds, the gates, one raising stage, the selector, and the output.
LEAST_DEPTH = THRESHOLD_LAYERS + 1 + 1 + SELECTOR_STAGES + 1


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
        above: list[list[Term]] = [[] for _ in (stages[place - 1] if place else [0])]
        for node, terms in zip(stages[place], inputs, strict=True):
            pair = circuit.unit(layer, terms, pre), circuit.constant_twin(layer, pre)
            for source, weight in node:
                above[source] += twinned(*pair, weight)
        inputs = above
    return inputs[0]


def loss_terms(detectors: Detectors, entries: Iterable[Entry], bound: float) -> list[Term]:
    """Output terms for D(z, ±size) = ±g at each entry, and D = 0 for every other |y| ≤ `bound`."""
    circuit, points = detectors.circuit, detectors.circuit.points
    fmt, (value, slope) = points.format, points.activation.at(wire(points))
    into_gate = free_stages(points, 1.0)[-1]
    rising = Stage(largest_weight(fmt, value), slope), into_gate
    weights = transfer(fmt, fmt.smallest, points.pivot, *rising)
    if weights is None:
        refuse(points.activation, "two layers do not take the gradient ω to 1")
    gates: defaultdict[float, list[Term]] = defaultdict(list)
    for z, size, g in entries:
        gates[size] += twinned(*inner_gate(detectors, z, g), weights[1])
    if not gates:
        return []
    stages = selector_stages(points, list(gates), bound)
    stages.append([[(j, weights[0])] for j in range(len(gates))])
    spare = circuit.depth - 2 - detectors.layer - len(stages)
    return wire_up(circuit, [[[(0, 1 / slope)]]] * spare + stages, list(gates.values()))
