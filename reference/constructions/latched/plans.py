"""Every gadget's operating points for one activation, and the ranges that they support."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.constructions.latched.carriers import Carriers, plan_relay
from fpcheck.reference.constructions.latched.detectors import Detectors
from fpcheck.reference.constructions.latched.gates import Gate, passes_every_gradient, plan_gate
from fpcheck.reference.constructions.latched.latches import Latch, plan_latch
from fpcheck.reference.constructions.latched.probes import Flank, plan_flank
from fpcheck.reference.constructions.latched.shape import Point, Shape
from fpcheck.reference.constructions.latched.values import Values, plan_values
from fpcheck.reference.constructions.protocol import Refusal, refuse
from fpcheck.reference.constructions.ranges import (
    LEAST_BOUND,
    largest_bound,
    require_format,
    stated_input_bound,
    stated_upstream_bound,
)
from fpcheck.reference.errors import NotCovered


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that the builder needs to know of σ."""

    shape: Shape
    latch: Latch
    relay: Point
    gate: Gate
    values: Values
    detectors: Detectors
    carriers: Carriers
    input_bound: float
    upstream_bound: float


def plan_for(activation: RoundedActivation) -> Plan:
    """The plan, or `NotCovered` with what σ lacks."""
    found = _plan_or_refusal(activation)
    if isinstance(found, Refusal):
        raise NotCovered(found.message, reason=found.reason)
    return found


@lru_cache(maxsize=256)
def _plan_or_refusal(activation: RoundedActivation) -> Plan | Refusal:
    try:
        return _plan(activation)
    except NotCovered as refusal:
        return Refusal(message=str(refusal), reason=refusal.reason)


def _plan(activation: RoundedActivation) -> Plan:
    require_format(activation.format)
    if not activation.format.has_infinity:
        refuse(activation, "latches need a format with ∞")
    shape = Shape(activation)
    if not shape.central:
        refuse(activation, "it is nowhere finite between -4 and 4")
    latch = plan_latch(shape)
    gate = plan_gate(shape, latch)
    values = plan_values(shape, latch)
    relay = plan_relay(shape)
    flank = plan_flank(shape)
    input_bound = _input_bound(shape, latch, flank, relay)
    return Plan(
        shape=shape,
        latch=latch,
        relay=relay,
        gate=gate,
        values=values,
        detectors=Detectors(shape, latch, flank, input_bound),
        carriers=Carriers(shape, latch, relay, input_bound),
        input_bound=input_bound,
        upstream_bound=_upstream_bound(shape, gate, relay, values),
    )


def _input_bound(shape: Shape, latch: Latch, flank: Flank, relay: Point) -> float:
    """The largest bound under which the hardest probes and carriers can be planned."""
    fmt = shape.format
    closest = 0.0, fmt.smallest, fmt.next_down(2.0 ** (fmt.emin + 1))
    largest_entries = fmt.largest, fmt.next_down(2.0)

    def plan_the_hardest(bound: float) -> None:
        detectors = Detectors(shape, latch, flank, bound)
        carriers = Carriers(shape, latch, relay, bound)
        for z, sign in product((*closest, bound), (1, -1)):
            detectors.probes(sign * z)
        for z, g, sign in product((bound, -bound, 0.0), largest_entries, (1, -1)):
            carriers.plan(z, sign * g)

    def can_be_planned(bound: float) -> bool:
        try:
            plan_the_hardest(bound)
        except NotCovered:
            return False
        return True

    bound = largest_bound(stated_input_bound(shape.activation), can_be_planned)
    if bound is None:
        plan_the_hardest(LEAST_BOUND)  # raises the refusal, which says what fails
    return bound or LEAST_BOUND


def _upstream_bound(shape: Shape, gate: Gate, relay: Point, values: Values) -> float:
    """The largest bound under which the gate works, and which leaves room for large values.

    Where not even |h| ≤ 1 leaves room for Ω, values and gradients share the exponents evenly.
    """
    largest = shape.format.largest
    room = values.limit(1.0)
    if room < largest:
        room = min(room, 4 * math.sqrt(largest))

    def works(bound: float) -> bool:
        return passes_every_gradient(shape, gate, relay, bound) and values.limit(bound) >= room

    bound = largest_bound(stated_upstream_bound(shape.activation), works)
    if bound is None:
        refuse(shape.activation, "its slopes are too alike to gate the least gradient")
    return bound
