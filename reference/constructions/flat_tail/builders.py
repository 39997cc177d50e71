"""The networks of Lemmas 3.4 and 3.5 and Theorems 3.1 and 3.2, and the limits on building them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.constructions.flat_tail import losses
from fpcheck.reference.constructions.flat_tail.banks import bank_terms, least_bit
from fpcheck.reference.constructions.flat_tail.circuit import Circuit, Term
from fpcheck.reference.constructions.flat_tail.detectors import (
    THRESHOLD_LAYERS,
    Detectors,
    signal_level,
)
from fpcheck.reference.constructions.flat_tail.gradients import gradient_terms
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.flat_tail.support import (
    operating_points,
    orientation,
    upstream_bound,
)
from fpcheck.reference.constructions.flat_tail.values import (
    MAX_VALUE_TERMS,
    largest_term,
    value_terms,
)
from fpcheck.reference.constructions.flat_tail.weights import power_below
from fpcheck.reference.constructions.problems import Problem
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network

LEAST_DEPTH = 7
SPARED_LAYERS = THRESHOLD_LAYERS - 1  # by a network that need only be right on its table
MAX_DEPTH = 2**14
MAX_UNITS = 2**25


def value_limit(activation: RoundedActivation, largest_upstream: float) -> float:
    """The largest |f*| that the builder takes: Ω, or what `MAX_VALUE_TERMS` output terms reach."""
    term = largest_term(operating_points(activation), float(largest_upstream))
    return min(MAX_VALUE_TERMS * term, activation.format.largest)


def build_network(
    problem: Problem, depth: int | None = None, *, progress: Progress | None = None
) -> Network:
    """Theorem 3.1: f = f* and D(x, h*(x)) = g*(x), at any depth from 7 (the default).

    Several sizes of h at one x make it Theorem 3.2, at any depth from 15. D is then 0 for other y.
    Off the table, f and D(x, y) are 0 on all of X for every |y| ≤ max|h*|. This is f₂ # f₁ with one
    set of detectors for both. Some tables allow one or two layers less, and then nothing is
    promised at other x.
    """
    return _build(problem, depth, problem.largest_upstream, progress, gradients=True, values=True)


def full_depth(problem: Problem) -> int:
    """The least depth at which the builder takes every table of this kind."""
    return losses.LEAST_DEPTH if problem.has_several_losses else LEAST_DEPTH


def build_shallowest(problem: Problem, *, progress: Progress | None = None) -> Network:
    """`build_network` at the least depth that the table allows."""
    full = full_depth(problem)
    for depth in range(full - SPARED_LAYERS, full):
        with suppress(NotCovered):
            return build_network(problem, depth, progress=progress)
    return build_network(problem, full, progress=progress)


def build_value_network(
    problem: Problem, depth: int | None = None, *, largest_upstream: float | None = None
) -> Network:
    """Lemma 3.4: f = f* and D(x, y) = 0 on X, for every |y| ≤ `largest_upstream` (default Hσ)."""
    most = upstream_bound(problem.activation)
    bound = most if largest_upstream is None else largest_upstream
    if not (0 <= bound <= most and problem.format.contains(bound)):
        raise BadInput(f"largest_upstream must be a {problem.format} value from 0 to Hσ = {most!r}")
    return _build(problem, depth, float(bound), None, gradients=False, values=True)


def build_gradient_network(problem: Problem, depth: int | None = None) -> Network:
    """Lemma 3.5: f = 0 on X and D(x, h*(x)) = g*(x)."""
    return _build(problem, depth, problem.largest_upstream, None, gradients=True, values=False)


def _count_value_terms(problem: Problem, bound: float) -> float:
    sizes = np.abs(problem.f)
    term = largest_term(operating_points(problem.activation), bound)
    limit = value_limit(problem.activation, bound)
    if sizes[row := int(sizes.argmax())] > limit:
        raise NotCovered(
            f"{problem.name_rows(row)}: f = {float(problem.f[row])!r} needs "
            f"{sizes[row] / term:.3g} output units, over the limit of {MAX_VALUE_TERMS:,} a value: "
            f"{problem.activation.name} is bounded, and no output weight may exceed Ω / max|h|; "
            f"with max|h| = {bound!r}, keep |f| ≤ {limit!r}"
        )
    sizes, points = sizes[problem.leading_rows], operating_points(problem.activation)
    banked = least_bit(points, signal_level(points), bound, float(sizes.max()))
    return float(np.ceil(np.minimum(sizes, banked) / term).sum() + 4 * (sizes.max() / term))


@lru_cache(maxsize=256)
def _within(points: OperatingPoints, reach: float) -> OperatingPoints:
    return replace(points, input_bound=min(reach, points.input_bound))


def _entries(problem: Problem, progress: Progress | None) -> Iterator[losses.Entry]:
    for row in problem.loss_rows:
        h, g = float(problem.h[row]), problem.g[row]
        if g.any():
            yield losses.Entry(problem.x[row].tolist(), abs(h), (np.sign(h) * g).tolist())
        if progress:
            progress(1)


def _build(
    problem: Problem,
    depth: int | None,
    bound: float,
    progress: Progress | None,
    *,
    gradients: bool,
    values: bool,
) -> Network:
    by_size = gradients and problem.has_several_losses
    least = losses.LEAST_DEPTH if by_size else LEAST_DEPTH
    depth = least if depth is None else depth
    if not least - SPARED_LAYERS <= depth <= MAX_DEPTH:
        kind = " for several sizes of h at one x" * by_size
        raise NotCovered(
            f"the builder covers depths {least} to {MAX_DEPTH:,}{kind}, and some tables from "
            f"{least - SPARED_LAYERS}; not {depth}"
        )
    rows = problem.leading_rows
    estimate = len(rows) * (20 * problem.inputs + 4 * depth)
    estimate += len(problem.loss_rows) * (10 * problem.inputs + 6) * by_size
    estimate += 5 * int(_count_value_terms(problem, bound)) if values else 0
    if estimate > MAX_UNITS:
        raise NotCovered(f"the network could take {estimate:,} units; the limit is {MAX_UNITS:,}")

    points = operating_points(problem.activation)
    if depth >= least:
        detectors = Detectors(Circuit(points, problem.inputs, depth))
        return _wire(problem, detectors, bound, progress, gradients, values)
    reach = 2 * power_below(max(float(np.abs(problem.x).max()), 1.0))
    try:
        circuit = Circuit(_within(points, reach), problem.inputs, depth)
        detectors = Detectors(circuit, problem.x[rows].tolist())
        return _wire(problem, detectors, bound, progress, gradients, values)
    except NotCovered as refusal:
        cause = str(refusal).rpartition(": ")[2]
        raise NotCovered(f"depth {depth} is too little here: {cause}; {least} will do") from None


def _wire(
    problem: Problem,
    detectors: Detectors,
    bound: float,
    progress: Progress | None,
    gradients: bool,
    values: bool,
) -> Network:
    circuit, rows = detectors.circuit, problem.leading_rows
    x, f, h, g = (it[rows].tolist() for it in (problem.x, problem.f, problem.h, problem.g))
    output: list[Term] = []
    # Gradient terms cancel only while the sum is still 0, so they all precede the values.
    if gradients and problem.has_several_losses:
        output += losses.loss_terms(detectors, _entries(problem, progress), bound)
    elif gradients:
        for z, h_z, g_z in zip(x, h, g, strict=True):
            output += gradient_terms(detectors, z, h_z, g_z, bound) if any(g_z) else []
            if progress:
                progress(1)
    if values:
        terms, rests = bank_terms(detectors, x, f, bound)
        output += terms
        for z, rest in zip(x, rests, strict=True):
            output += value_terms(detectors, z, rest, bound) if rest else []
    circuit.unit(circuit.depth, output, 0.0)
    return orientation(problem.activation).turn_back(circuit.network())
