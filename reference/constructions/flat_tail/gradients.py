"""Lemma 3.5's gadget: output terms that add 0 everywhere and turn h*(z) into g*(z) at z.

Read it backward, as the gradient does:

1. The *outer gate* (layer depth - 1) is live only at z, so other points' gradients stop there.
2. Constant units take h*(z) to the *pivot*, 1 or the value just below. Their inputs never
   change, so their weights are free.
3. The *inner gate* is live only at z. With its twin it shields those units from x.
4. For each coordinate, *relays* raise the pivot to a power of two near |g*|, and a *carrier* in
   layer 1 multiplies by what is left. Relay weights are negative, so no x drives a relay far up.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from fpcheck.reference.arithmetic.exact import add, multiply
from fpcheck.reference.constructions.flat_tail.circuit import Circuit, Term, stays_finite, twinned
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints, refuse
from fpcheck.reference.constructions.flat_tail.weights import (
    Stage,
    largest_weight,
    power_below,
    solve,
    split_sum,
    transfer,
)

MAX_CARRIERS = 16  # for one coordinate of one point
_FREE_STAGES = 3


class Path(NamedTuple):
    """A carrier σ(weight⊗x ⊕ bias) that is at `pre` when x = z, and the weights above it."""

    weight: float
    bias: float
    pre: float
    relay_weights: tuple[float, ...]  # magnitudes, from layer 2 up to the inner gate


def _place_carrier(points: OperatingPoints, weight: float, z: float) -> tuple[float, float] | None:
    """A bias that puts z where σ has a slope, and that pre-activation. 0 can always be hit."""
    fmt = points.format
    product = multiply(fmt, weight, z)
    wanted = 0.0 if points.slope(0.0) > 0 else points.relay
    bias = add(fmt, wanted, -product)
    if add(fmt, product, bias) < wanted:
        bias = fmt.next_up(bias)
    highest = add(fmt, multiply(fmt, abs(weight), points.input_bound), bias)
    if not (math.isfinite(bias) and stays_finite(points, highest)):
        return None
    return bias, add(fmt, product, bias)


@lru_cache(maxsize=2**12)
def _relay_stage(points: OperatingPoints, pre: float) -> Stage:
    """The stage that reads a unit at `pre`. The relay is finite with that unit at the floor."""
    largest = points.format.largest
    swing = max(abs(points.value(pre)) + abs(points.floor), 0.5)
    return Stage(power_below(min(points.room, largest) / 2 / swing), points.slope(pre))


def _plan_path(points: OperatingPoints, layers: int, z: float, g: float) -> Path | None:
    """A path through `layers` layers that turns the pivot in the inner gate into `g`."""
    fmt = points.format
    relay = _relay_stage(points, points.relay)
    into_gate = Stage(1.5, relay.slope)  # small, because the gate's other inputs must outweigh it
    leading = max(power_below(abs(g)), 1.0) if layers > 1 else 1.0
    for power in (leading / 2**halvings for halvings in range(5)):
        # The carrier's slope is forced on us, and may take nothing to a power of two.
        for delivered in (power, fmt.next_down(power)):
            weight = solve(fmt, (-1) ** layers * delivered, g)
            placed = weight and _place_carrier(points, weight, z)
            if not weight or not placed or points.slope(placed[1]) <= 0:
                continue
            stages = into_gate, *[relay] * (layers - 2), _relay_stage(points, placed[1])
            if layers == 1:  # the gate reads the carrier itself
                stages = (Stage(min(into_gate.cap, stages[-1].cap), stages[-1].slope),)
            if weights := transfer(fmt, points.pivot, delivered, *stages):
                return Path(weight, *placed, weights[::-1])
    return None


def plan_paths(points: OperatingPoints, layers: int, z: float, g: float) -> Sequence[Path]:
    """Paths whose gradients add up to `g` exactly."""
    return split_sum(points.format, g, partial(_plan_path, points, layers, z), MAX_CARRIERS)


def carrier_terms(
    circuit: Circuit, layers: int, coordinate: int, z: float, g: float
) -> tuple[list[Term], list[float]]:
    """Carrier: terms for a unit above `layers`. At x = z they add 0 and turn the pivot into g.

    Also returns an upper bound on each term over all of X.
    """
    points, fmt = circuit.points, circuit.points.format
    terms: list[Term] = []
    bounds: list[float] = []
    for path in plan_paths(points, layers, z, g):
        pair, bias, pre = [(coordinate, path.weight)], path.bias, path.pre
        for layer, weight in enumerate(path.relay_weights, start=1):
            if layer > 1:
                bias = pre = points.relay
            unit = circuit.unit(layer, pair, bias)
            pair = twinned(unit, circuit.constant_twin(layer, pre), -weight)
        terms += pair
        bounds += multiply(fmt, -weight, points.floor), multiply(fmt, weight, points.value(pre))
    return terms, bounds


@lru_cache(maxsize=2**12)
def free_stages(points: OperatingPoints, bound: float) -> tuple[Stage, ...]:
    """The output weight, which meets every upstream gradient, and the two free weights below it."""
    fmt, (value, slope) = points.format, points.activation.at(points.relay)
    free = Stage(largest_weight(fmt, value, points.rest), slope)
    return Stage(min(free.cap, largest_weight(fmt, bound)), slope), *[free] * (_FREE_STAGES - 1)


def inner_gate(detectors: Detectors, z: Sequence[float], g: Sequence[float]) -> tuple[int, int]:
    """Two units of equal value, live only at z. There the first turns the pivot into g."""
    circuit, pre = detectors.circuit, detectors.circuit.points.relay
    mismatches = detectors.mismatches(z)  # before the carriers, so that their terms come first
    carriers: list[Term] = []
    noise: list[float] = []
    for coordinate, (z_k, g_k) in enumerate(zip(z, g, strict=True)):
        if g_k:
            terms, bounds = carrier_terms(circuit, detectors.layer, coordinate, z_k, g_k)
            carriers += terms
            noise += bounds
    layer = detectors.layer + 1
    gating = circuit.nor_terms(mismatches, pre, noise=tuple(noise))
    return circuit.unit(layer, gating + carriers, pre), circuit.unit(layer, gating, pre)


def gradient_terms(
    detectors: Detectors, z: Sequence[float], h: float, g: Sequence[float], bound: float
) -> list[Term]:
    """Output terms for D(z, h) = g, given upstream gradients up to `bound` at other points."""
    circuit, points = detectors.circuit, detectors.circuit.points
    fmt, pre, depth = points.format, points.relay, circuit.depth
    stages = free_stages(points, bound)
    weights = transfer(fmt, abs(h), points.pivot, *stages)
    keep = transfer(fmt, points.pivot, points.pivot, stages[-1])
    if weights is None or keep is None:
        refuse(points.activation, f"three layers do not take the gradient {h!r} to 1")
    weights += keep * (depth - detectors.layer - 1 - _FREE_STAGES)

    layer = detectors.layer + 1
    twin: int | None
    unit, twin = inner_gate(detectors, z, g)
    for weight in reversed(weights[2:]):
        layer += 1
        unit = circuit.unit(layer, twinned(unit, twin, weight), pre)
        twin = circuit.constant_twin(layer, pre)

    # The miss is made last: large terms that cancel after it would wipe it from the sum.
    miss = circuit.nor([detectors.hit(z, detectors.level)], detectors.level)
    at_gate = multiply(fmt, multiply(fmt, abs(h), weights[0]), stages[0].slope)
    gating = circuit.nor_terms([miss], pre, gradient=2 * power_below(max(at_gate, 1.0)))
    unit = circuit.unit(depth - 1, twinned(unit, twin, weights[1]) + gating, pre)
    return twinned(unit, circuit.unit(depth - 1, gating, pre), math.copysign(weights[0], h))
