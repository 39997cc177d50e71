"""Assembling a whole network from the gadgets, and the limits on its depth and size."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fpcheck.reference.constructions.flat_tail import losses
from fpcheck.reference.constructions.flat_tail.banks import bank_terms, least_bit, plan_banks
from fpcheck.reference.constructions.flat_tail.circuit import Circuit
from fpcheck.reference.constructions.flat_tail.detectors import (
    THRESHOLD_LAYERS,
    Detectors,
    signal_level,
)
from fpcheck.reference.constructions.flat_tail.gradients import gradient_terms
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.flat_tail.support import operating_points, orientation
from fpcheck.reference.constructions.flat_tail.values import (
    MAX_VALUE_TERMS,
    largest_term,
    largest_value,
    value_terms,
)
from fpcheck.reference.constructions.protocol import MAX_DEPTH, DepthRange, Request, require_size
from fpcheck.reference.constructions.target_table import TargetTable
from fpcheck.reference.constructions.weights import power_below
from fpcheck.reference.constructions.wiring import Term
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network

FULL_DEPTH = 7
SPARED_LAYERS = THRESHOLD_LAYERS - 1  # by a network that need only be right on its table


def depths(request: Request) -> DepthRange:
    full = losses.FULL_DEPTH if request.has_several_losses else FULL_DEPTH
    return DepthRange(least=full - SPARED_LAYERS, full=full, most=MAX_DEPTH)


def build(request: Request, depth: int, progress: Progress | None) -> Network:
    """The network of a request. Its values and its gradients share one set of detectors."""
    table = request.table
    points = operating_points(table.activation)
    if request.values:
        _require_values_within_limit(request, points)
    require_size(_estimate_units(request, points, depth))

    full = depths(request).full
    if depth >= full:
        return _assemble(request, Detectors(Circuit(points, table.inputs, depth)), progress)
    try:
        return _assemble(request, _table_detectors(table, points, depth), progress)
    except NotCovered as refusal:
        raise NotCovered(
            f"depth {depth} is too little here: {refusal.reason}; {full} will do",
            reason=refusal.reason,
        ) from None


@lru_cache(maxsize=2**10)
def value_limit(points: OperatingPoints, bound: float) -> float:
    """The largest |f| that is built beside upstream gradients up to `bound`.

    A part under an ulp of f would be rounded in the output sum. So a term must reach that ulp, or
    else the banks must take the leading bits.
    """
    fmt, limit = points.format, largest_value(points, bound)
    while fmt.ulp(limit) > largest_term(points, bound):
        if math.isfinite(least_bit(points, signal_level(points), bound, limit)):
            break
        limit = fmt.next_down(power_below(limit))
    return limit


def _require_values_within_limit(request: Request, points: OperatingPoints) -> None:
    table, bound = request.table, request.largest_upstream
    limit = value_limit(points, bound)
    row = int(np.abs(table.f).argmax())
    f = float(table.f[row])
    if abs(f) <= limit:
        return
    needed = abs(f) / largest_term(points, bound)
    if needed > MAX_VALUE_TERMS:
        cause = f"over the limit of {MAX_VALUE_TERMS:,} a value: {table.activation.name} is bounded"
    else:
        cause = f"too many for an exact sum in {table.format}"
    raise NotCovered(
        f"{table.name_rows(row)}: f = {f!r} needs {needed:.3g} output units, {cause}, "
        f"and no output weight may exceed Ω / max|h|; with max|h| = {bound!r}, keep |f| ≤ {limit!r}"
    )


def _estimate_units(request: Request, points: OperatingPoints, depth: int) -> int:
    """A generous guess at the network's size, so that a huge one is refused before it is built."""
    table = request.table
    units = len(table.leading_rows) * (20 * table.inputs + 4 * depth)
    if request.has_several_losses:
        units += len(table.loss_rows) * (10 * table.inputs + 6)
    if request.values:
        units += 5 * _estimate_value_terms(table, points, request.largest_upstream)
    return units


def _estimate_value_terms(table: TargetTable, points: OperatingPoints, bound: float) -> int:
    sizes = np.abs(table.f[table.leading_rows])
    term = largest_term(points, bound)
    least_banked = least_bit(points, signal_level(points), bound, float(sizes.max()))
    own_terms = np.ceil(np.minimum(sizes, least_banked) / term).sum()
    shared_terms = 4 * (sizes.max() / term)
    return int(own_terms + shared_terms)


def _table_detectors(table: TargetTable, points: OperatingPoints, depth: int) -> Detectors:
    """Detectors that tell only the table's own points apart, and so take fewer layers."""
    reach = 2 * power_below(max(float(np.abs(table.x).max()), 1.0))
    circuit = Circuit(_within(points, reach), table.inputs, depth)
    return Detectors(circuit, table.x[table.leading_rows].tolist())


@lru_cache(maxsize=256)
def _within(points: OperatingPoints, reach: float) -> OperatingPoints:
    """The points for inputs up to `reach`. Plans are cached by their identity, so this is too."""
    return replace(points, input_bound=min(reach, points.input_bound))


def _assemble(request: Request, detectors: Detectors, progress: Progress | None) -> Network:
    table, bound = request.table, request.largest_upstream
    output: list[Term] = []
    # Gradient terms cancel only while the sum is still 0, so they all precede the values.
    if request.has_several_losses:
        output += losses.loss_terms(detectors, _entries(table, progress), bound)
    elif request.gradients:
        output += _all_gradient_terms(table, detectors, bound, progress)
    if request.values:
        output += _all_value_terms(table, detectors, bound)
    circuit = detectors.circuit
    circuit.unit(circuit.depth, output, 0.0)
    return orientation(table.activation).turn_back(circuit.network())


def _entries(table: TargetTable, progress: Progress | None) -> Iterator[losses.Entry]:
    """The rows of Theorem 3.2 whose gradient is not 0, each turned to a positive h."""
    for row in table.loss_rows:
        h, g = float(table.h[row]), table.g[row]
        if g.any():
            yield losses.Entry(z=table.x[row].tolist(), size=abs(h), g=(np.sign(h) * g).tolist())
        if progress:
            progress(1)


def _all_gradient_terms(
    table: TargetTable, detectors: Detectors, bound: float, progress: Progress | None
) -> list[Term]:
    rows = table.leading_rows
    columns = table.x[rows].tolist(), table.h[rows].tolist(), table.g[rows].tolist()
    terms: list[Term] = []
    for z, h, g in zip(*columns, strict=True):
        if any(g):
            terms += gradient_terms(detectors, z, h, g, bound)
        if progress:
            progress(1)
    return terms


def _all_value_terms(table: TargetTable, detectors: Detectors, bound: float) -> list[Term]:
    x, f = table.x[table.leading_rows].tolist(), table.f[table.leading_rows].tolist()
    banks = plan_banks(detectors.circuit.points, bound, table.largest_value)
    terms, remainders = bank_terms(detectors, x, f, banks)
    for z, remainder in zip(x, remainders, strict=True):
        if remainder:
            terms += value_terms(detectors, z, remainder, bound)
    return terms
