"""Assembling a whole network from the gadgets, and the limits on its depth and size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fpcheck.reference.constructions.latched.carriers import JOINING_LAYER
from fpcheck.reference.constructions.latched.gates import gate_weights
from fpcheck.reference.constructions.latched.latches import Signal, signal
from fpcheck.reference.constructions.latched.plans import Plan, plan_for
from fpcheck.reference.constructions.latched.shape import reciprocal
from fpcheck.reference.constructions.protocol import Request
from fpcheck.reference.constructions.wiring import Term, Wiring
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network

DEPTH = 8
MAX_WEIGHTS = 2**26


class Path(NamedTuple):
    """The relay that a gate reads, and the gate's output weight."""

    relay: Signal
    output_weight: float


def build(request: Request, depth: int, progress: Progress | None) -> Network:
    """The network of a request. Its values and its gradients share one set of detectors."""
    table, bound = request.table, request.largest_upstream
    plan = plan_for(table.activation)
    if request.values:
        _require_values_within_limit(request, plan)
    _require_size_within_limit(request, plan, depth)
    rows = table.leading_rows
    points, upstreams = table.x[rows].tolist(), table.h[rows].tolist()

    # A gate adds its relay before its detector, so the paths come first in each layer.
    wiring = Wiring(table.activation, table.inputs, depth)
    paths = {}
    for index, g in enumerate(table.g[rows].tolist()):
        if request.gradients and any(g):
            paths[index] = add_path(wiring, plan, points[index], upstreams[index], g, bound)
        if progress:
            progress(1)
    detectors = plan.detectors.add(wiring, points, top=depth - 2)

    # Gates cancel only while the sum is still 0, so they all precede the values.
    output: list[Term] = []
    for index, path in paths.items():
        output += plan.gate.add(wiring, path.relay, detectors[index], path.output_weight)
    if request.values:
        output += add_values(wiring, plan, detectors, table.f[rows].tolist(), bound)
    wiring.unit(depth, output, 0.0)
    return wiring.network()


def add_path(
    wiring: Wiring, plan: Plan, z: Sequence[float], h: float, g: Sequence[float], bound: float
) -> Path:
    """Add a point's carriers, and a line of relays from them up to the layer below its gate."""
    weights = gate_weights(plan.shape, plan.gate, plan.relay, h, bound)
    upper, lower = weights.relays
    unchanged = reciprocal(plan.shape.format, plan.relay.slope)
    assert unchanged is not None  # relays are chosen for that
    line = [unchanged for _ in range(wiring.depth - DEPTH)] + [lower, upper]
    relay = plan.carriers.add(wiring, z, g)
    for layer, weight in enumerate(line, start=JOINING_LAYER + 1):
        relay = plan.carriers.add_relay(wiring, layer, relay.terms(weight))
    return Path(relay=relay, output_weight=weights.output)


def add_values(
    wiring: Wiring, plan: Plan, detectors: Sequence[Signal], f: Sequence[float], bound: float
) -> list[Term]:
    """Add value units to the last hidden layer, and return their output terms."""
    zero = plan.values.zero
    planned = [
        (term, detector)
        for detector, value in zip(detectors, f, strict=True)
        for term in plan.values.terms(value, bound)
    ]
    planned.sort(key=lambda pair: -abs(pair[0].weight))
    output: list[Term] = []
    for term, detector in planned:
        unit = signal(wiring, wiring.depth - 1, detector.terms(term.unit.push), zero.pre, rest=zero)
        output += unit.terms(term.weight)
    return output


def _require_values_within_limit(request: Request, plan: Plan) -> None:
    table, bound = request.table, request.largest_upstream
    limit = plan.values.limit(bound)
    row = int(np.abs(table.f).argmax())
    f = float(table.f[row])
    if abs(f) > limit:
        raise NotCovered(
            f"{table.name_rows(row)}: f = {f!r} is too large for {table.activation.name} in "
            f"{table.format}, as the gradient through its output weight would overflow; "
            f"with max|h| = {bound!r}, keep |f| ≤ {limit!r}"
        )


def _require_size_within_limit(request: Request, plan: Plan, depth: int) -> None:
    """Refuse a huge network before it is built. Nearly all of its weights are rungs."""
    table = request.table
    coordinates = sum(len(np.unique(column)) for column in table.x.T)
    comparators = coordinates * len(plan.detectors.probes(0.0))  # 0 takes the most
    latches = comparators + len(table.leading_rows) * depth
    estimate = latches * (len(plan.latch.rungs) + 4) + 12 * table.x.size
    if estimate > MAX_WEIGHTS:
        raise NotCovered(
            f"the network could take {estimate:,} weights; the limit is {MAX_WEIGHTS:,}"
        )
