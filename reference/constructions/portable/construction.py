"""The portable construction, as the rest of the program sees it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.portable.anchors import (
    read_anchors,
    refuse_activation,
    require_format,
)
from fpcheck.reference.constructions.portable.detectors import Detectors
from fpcheck.reference.constructions.portable.gates import (
    Gates,
    Share,
    layers_after_gates,
    layers_of_miss,
    plan_share,
)
from fpcheck.reference.constructions.portable.limits import Limits, limits_for
from fpcheck.reference.constructions.portable.paths import Path, add_path, plan_path
from fpcheck.reference.constructions.protocol import MAX_DEPTH, DepthRange, Request, require_size
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound
from fpcheck.reference.constructions.wiring import Term, Wiring
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network

_LEAST_DEPTH = 5  # of any table with a gradient, or with two points


class _Circuit(NamedTuple):
    """The plan for one point. Without a gradient it has no path, and a share of 0."""

    f: float
    path: Path | None
    share: Share


class _Plan:
    """All of a network's weights but those that lengthen it, and the depth that they take."""

    def __init__(self, request: Request) -> None:
        table = request.table
        limits = limits_for(request)
        require_size(_estimate_units(request, _LEAST_DEPTH, _LEAST_DEPTH))
        self.anchors, self.inputs = limits.anchors, table.inputs
        self.detectors = Detectors(limits, table.x[table.leading_rows])
        largest_inputs = np.abs(table.x).max(axis=0).tolist()
        self.circuits = [
            _plan_circuit(limits, request, row, largest_inputs) for row in table.leading_rows
        ]
        before_gates = max(
            self.detectors.least_layers + layers_of_miss(self.anchors),
            max((circuit.path.layers for circuit in self.circuits if circuit.path), default=0),
        )
        self.least_depth = before_gates + 1 + layers_after_gates(self.anchors)

    def assemble(self, depth: int, progress: Progress | None) -> Network:
        anchors = self.anchors
        wiring = Wiring(anchors.activation, self.inputs, depth)
        before_gates = depth - layers_after_gates(anchors) - 1
        hits = self.detectors.add_hits(wiring, before_gates - layers_of_miss(anchors))
        outputs: list[Term] = []
        for hit, (f, path, share) in zip(hits, self.circuits, strict=True):
            gates = Gates(wiring, anchors, hit, f)
            if path is not None:
                source = add_path(wiring, anchors, path, before_gates)
                outputs.append((gates.add_gradient(source, path.gate), share.weight))
            if remainder := f - share.weight * share.gate_value:
                outputs.append(gates.add_value(remainder))
            if progress is not None:
                progress(1)
        wiring.unit(depth, outputs, 0.0)
        return wiring.network()


def _estimate_units(request: Request, least_depth: int, depth: int) -> int:
    """Each coordinate has a branch and two thresholds. More depth lengthens trunks and hits."""
    table = request.table
    return 3 * len(table.leading_rows) * (table.inputs * least_depth + depth)


def _plan_circuit(
    limits: Limits, request: Request, row: int, largest_inputs: list[float]
) -> _Circuit:
    table = request.table
    f = float(table.f[row]) if request.values else 0.0
    if not (request.gradients and table.g[row].any()):
        return _Circuit(f=f, path=None, share=Share(weight=0.0, gate_value=0.0))
    h = float(table.h[row])
    share = plan_share(limits, f, h, request.largest_upstream)
    path = plan_path(
        limits.anchors,
        point=table.x[row].tolist(),
        gradient=table.g[row].tolist(),
        largest_inputs=largest_inputs,
        upstream=h * share.weight,
        gate_value=share.gate_value,
    )
    return _Circuit(f=f, path=path, share=share)


@lru_cache(maxsize=1)
def _plan(request: Request) -> _Plan:
    """A build asks for the depths first, and they take the same plan."""
    return _Plan(request)


class Portable:
    """A `Construction` whose networks give their table on any engine that has σ's anchors.

    They promise nothing at other inputs.
    """

    def require_format(self, fmt: Format) -> None:
        require_format(fmt)

    def require_activation(self, activation: RoundedActivation) -> None:
        read_anchors(activation)

    def require_several_losses(self, activation: RoundedActivation) -> None:
        refuse_activation(activation, "it takes one size of h for each x")

    def input_bound(self, activation: RoundedActivation) -> float:
        return stated_input_bound(activation)

    def upstream_bound(self, activation: RoundedActivation) -> float:
        return stated_upstream_bound(activation)

    def value_limit(self, activation: RoundedActivation, largest_upstream: float) -> float:
        return Limits(read_anchors(activation)).most_value(largest_upstream)

    def describe_limits(self) -> str:
        return (
            "Limit: a portable network takes no subnormals, caps max|f|·max|h|, and tells the "
            "closest inputs apart only where no input is huge."
        )

    def depths(self, request: Request) -> DepthRange:
        least = _plan(request).least_depth
        return DepthRange(least=least, full=least, most=MAX_DEPTH)

    def build(self, request: Request, depth: int, progress: Progress | None) -> Network:
        plan = _plan(request)
        require_size(_estimate_units(request, plan.least_depth, depth))
        return plan.assemble(depth, progress)
