"""Lemma 3.5's gadget: output terms that add 0 everywhere and turn h into g at z.

Read it backward, as the gradient does:

1. The *outer gate* (layer depth - 1) is live only at z, so other points' gradients stop there.
2. Constant units take h to the *pivot*, 1 or the value just below. Their inputs never
   change, so their weights are free.
3. The *inner gate* is live only at z. With its twin it shields those units from x.
4. A *gradient path* leads to each coordinate. Its *relays* raise the pivot to a power of two near
   |g|, and its unit in layer 1 multiplies by what is left. Relay weights are negative, so no x
   drives a relay far up.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from fpcheck.reference.constructions.flat_tail.circuit import Circuit, stays_finite, twinned
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import (
    Stage,
    largest_weight,
    power_below,
    solve,
    split_sum,
    transfer,
)
from fpcheck.reference.constructions.wiring import Term

MAX_PATHS = 16  # for one coordinate of one point
_FREE_STAGES = 3
_GATE_CAP = 1.5  # on a path's weight in the inner gate, whose other inputs must outweigh it


class GradientPath(NamedTuple):
    """A gradient path. Its first unit σ(weight⊗x ⊕ bias) has the pre-activation `pre` at x = z."""

    weight: float
    bias: float
    pre: float
    relay_weights: tuple[float, ...]  # magnitudes, from layer 2 up to the inner gate


def first_bias(points: OperatingPoints, product: float) -> float:
    """A bias that takes this product to where σ has a slope. 0 can always be hit."""
    fmt = points.format
    wanted = 0.0 if points.slope(0.0) > 0 else points.relay
    bias = add(fmt, wanted, -product)
    return fmt.next_up(bias) if add(fmt, product, bias) < wanted else bias


def _place_first_unit(
    points: OperatingPoints, weight: float, z: float
) -> tuple[float, float] | None:
    """The bias for z and the pre-activation there, unless some x would make the unit overflow."""
    fmt = points.format
    product = multiply(fmt, weight, z)
    bias = first_bias(points, product)
    highest = add(fmt, multiply(fmt, abs(weight), points.input_bound), bias)
    if not (math.isfinite(bias) and stays_finite(points, highest)):
        return None
    return bias, add(fmt, product, bias)


@lru_cache(maxsize=2**12)
def _relay_stage(points: OperatingPoints, pre: float) -> Stage:
    """The stage that reads a unit at `pre`. The relay is finite with that unit at the floor."""
    largest = points.format.largest
    swing = max(abs(points.value(pre)) + abs(points.floor), 0.5)
    cap = power_below(min(points.finite_up_to, largest) / 2 / swing)
    return Stage(cap=cap, slope=points.slope(pre))


def _path_stages(points: OperatingPoints, layers: int, first_pre: float) -> tuple[Stage, ...]:
    """The stages that a gradient passes from the inner gate down to a first unit at `first_pre`."""
    into_first = _relay_stage(points, first_pre)
    if layers == 1:  # the gate reads the first unit itself
        return (Stage(cap=min(_GATE_CAP, into_first.cap), slope=into_first.slope),)
    into_relay = _relay_stage(points, points.relay)
    out_of_gate = Stage(cap=_GATE_CAP, slope=into_relay.slope)
    return out_of_gate, *[into_relay] * (layers - 2), into_first


def _deliverable(points: OperatingPoints, layers: int, g: float) -> Iterator[float]:
    """The gradients that the relays might hand to the first unit, the best first."""
    leading = max(power_below(abs(g)), 1.0) if layers > 1 else 1.0
    for halvings in range(5):
        power = leading / 2**halvings
        yield power
        # The first unit's slope is forced on us, and no product with it may be a power of two.
        yield points.format.next_down(power)


def _plan_path(points: OperatingPoints, layers: int, z: float, g: float) -> GradientPath | None:
    """A path through `layers` layers that turns the pivot in the inner gate into `g`."""
    fmt = points.format
    sign = (-1) ** layers  # each weight above the first is negative
    for delivered in _deliverable(points, layers, g):
        weight = solve(fmt, sign * delivered, g)
        if weight is None:
            continue
        placed = _place_first_unit(points, weight, z)
        if placed is None:
            continue
        bias, pre = placed
        if points.slope(pre) <= 0:
            continue
        weights = transfer(fmt, points.pivot, delivered, *_path_stages(points, layers, pre))
        if weights:
            return GradientPath(weight=weight, bias=bias, pre=pre, relay_weights=weights[::-1])
    return None


def plan_paths(points: OperatingPoints, layers: int, z: float, g: float) -> Sequence[GradientPath]:
    """Paths whose gradients add up to `g` exactly."""
    return split_sum(points.format, g, partial(_plan_path, points, layers, z), MAX_PATHS)


def gradient_path_terms(
    circuit: Circuit, layers: int, coordinate: int, z: float, g: float
) -> tuple[list[Term], list[float]]:
    """Gradient path: terms for a unit above `layers`. At z they add 0 and turn the pivot into g.

    Also returns an upper bound on each term over all of X.
    """
    points, fmt = circuit.points, circuit.points.format
    terms: list[Term] = []
    bounds: list[float] = []
    for path in plan_paths(points, layers, z, g):
        incoming, bias, pre = [(coordinate, path.weight)], path.bias, path.pre
        for layer, weight in enumerate(path.relay_weights, start=1):
            if layer > 1:
                bias = pre = points.relay
            unit = circuit.unit(layer, incoming, bias)
            incoming = twinned(unit, circuit.constant_twin(layer, pre), -weight)
        terms += incoming
        top_weight = path.relay_weights[-1]
        bounds.append(multiply(fmt, -top_weight, points.floor))  # the last unit, at its lowest
        bounds.append(multiply(fmt, top_weight, points.value(pre)))  # its twin
    return terms, bounds


@lru_cache(maxsize=2**12)
def free_stages(points: OperatingPoints, bound: float) -> tuple[Stage, ...]:
    """The output weight, which meets every upstream gradient, and the two free weights below it."""
    fmt = points.format
    value, slope = points.activation.at(points.relay)
    free = Stage(cap=largest_weight(fmt, value, points.rest), slope=slope)
    output = Stage(cap=min(free.cap, largest_weight(fmt, bound)), slope=slope)
    return output, *[free] * (_FREE_STAGES - 1)


def inner_gate(detectors: Detectors, z: Sequence[float], g: Sequence[float]) -> tuple[int, int]:
    """Two units of equal value, live only at z. There the first turns the pivot into g."""
    circuit, pre = detectors.circuit, detectors.circuit.points.relay
    mismatches = detectors.mismatches(z)  # before the paths, so that their terms come first
    path_terms: list[Term] = []
    noise: list[float] = []
    for coordinate, (z_k, g_k) in enumerate(zip(z, g, strict=True)):
        if g_k:
            terms, bounds = gradient_path_terms(circuit, detectors.layer, coordinate, z_k, g_k)
            path_terms += terms
            noise += bounds
    layer = detectors.layer + 1
    gating = circuit.nor_terms(mismatches, pre, noise=tuple(noise))
    return circuit.unit(layer, gating + path_terms, pre), circuit.unit(layer, gating, pre)


def _weights_to_pivot(
    points: OperatingPoints, h: float, bound: float, count: int
) -> tuple[float, ...]:
    """`count` weights from the output down. Three take |h| to the pivot, and the rest keep it."""
    stages = free_stages(points, bound)
    reaching = transfer(points.format, abs(h), points.pivot, *stages)
    keeping = transfer(points.format, points.pivot, points.pivot, stages[-1])
    if reaching is None or keeping is None:
        refuse(points.activation, f"three layers do not take the gradient {h!r} to 1")
    return reaching + keeping * (count - _FREE_STAGES)


def gradient_terms(
    detectors: Detectors, z: Sequence[float], h: float, g: Sequence[float], bound: float
) -> list[Term]:
    """Output terms that turn h into g at z, given upstream gradients up to `bound` elsewhere."""
    circuit, points = detectors.circuit, detectors.circuit.points
    fmt, pre = points.format, points.relay
    inner_layer, outer_layer = detectors.layer + 1, circuit.depth - 1
    output_weight, outer_weight, *constant_weights = _weights_to_pivot(
        points, h, bound, count=circuit.depth - inner_layer
    )

    twin: int | None
    unit, twin = inner_gate(detectors, z, g)
    for layer, weight in enumerate(reversed(constant_weights), start=inner_layer + 1):
        unit = circuit.unit(layer, twinned(unit, twin, weight), pre)
        twin = circuit.constant_twin(layer, pre)

    # The miss is made last: large terms that cancel after it would wipe it from the sum.
    miss = circuit.nor([detectors.hit(z, detectors.level)], detectors.level)
    at_gate = multiply(fmt, multiply(fmt, abs(h), output_weight), points.slope(pre))
    gating = circuit.nor_terms([miss], pre, gradient=2 * power_below(max(at_gate, 1.0)))
    outer_gate = circuit.unit(outer_layer, twinned(unit, twin, outer_weight) + gating, pre)
    outer_twin = circuit.unit(outer_layer, gating, pre)
    return twinned(outer_gate, outer_twin, math.copysign(output_weight, h))
