"""The contract of each gadget of the latched construction, checked alone on the engine.

docs/latched.md explains the gadgets. They serve activations with no flat tail.
"""

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st

from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_table
from fpcheck.harness.claims import Case
from fpcheck.harness.for_all import for_all
from fpcheck.props.test_gadgets import SIGNS, around, inputs, up_to_unit, upstream_sizes
from fpcheck.reference import RoundedActivation, input_bound, upstream_bound, value_limit
from fpcheck.reference.constructions.latched import builders, latches
from fpcheck.reference.constructions.latched.carriers import JOINING_LAYER
from fpcheck.reference.constructions.latched.plans import plan_for
from fpcheck.reference.constructions.latched.shape import reciprocal
from fpcheck.reference.constructions.weights import largest_weight
from fpcheck.reference.constructions.wiring import Wiring
from fpcheck.strategies import floats, floats_within, grids

EXAMPLES = 6
TOP = builders.DEPTH - 2  # the layer of a detector's last latch


@st.composite
def inputs_within_reach(draw: st.DrawFn, activation: RoundedActivation) -> list[float]:
    """The least inputs, and any others whose values are within the latch's reach."""
    plan, fmt = plan_for(activation), activation.format
    drawn = draw(st.lists(floats_within(fmt, plan.latch.reach), max_size=12))
    x = [0.0, fmt.smallest, -fmt.smallest, *drawn]
    return [number for number in x if abs(activation.at(number).value) <= plan.latch.reach]


@for_all("gadget-latch", over=ranges.latched_gadgets, examples=EXAMPLES, x=inputs_within_reach)
def test_latch(activation: RoundedActivation, x: Sequence[float]) -> int:
    """A latch is high if its inputs sum to more than 0, however little, and otherwise it is low."""
    latch = plan_for(activation).latch
    wiring = Wiring(activation, 1, 3)
    source = wiring.unit(1, [(0, 1.0)], 0.0)
    unit = wiring.unit(2, [(source, 1.0), *latches.ladder(wiring, latch, 2)], latch.low.pre)
    expected = np.where(activation.value(x) > 0, latch.high.value, latch.low.value)
    return require_table(up_to_unit(wiring, 2, unit), np.reshape(x, (-1, 1)), 0, expected, 0)


@st.composite
def points_near_each_other(draw: st.DrawFn, activation: RoundedActivation) -> list[list[float]]:
    dimensions = draw(st.integers(1, 3))
    x = draw(grids(activation.format, bound=input_bound(activation), dimensions=dimensions))
    return [list(point) for point in x.tolist()]


@for_all(
    "gadget-latch-line", over=ranges.latched_gadgets, examples=EXAMPLES, x=points_near_each_other
)
def test_latch_line(activation: RoundedActivation, x: Sequence[Sequence[float]]) -> int:
    """A line of latches is low at one point and high at every other, and it passes no gradient.

    The point is the first of `x`. The gradient is the largest that the top latch can bear.
    """
    plan, z = plan_for(activation), list(x[0])
    wiring = Wiring(activation, len(z), TOP + 1)
    (detector,) = plan.detectors.add(wiring, [z], TOP)
    beside = np.tile(z, (5, 1))
    beside[:, :1] = around(activation, z[0], [])
    tried = np.vstack([x, beside])
    expected = np.where((tried == z).all(axis=1), plan.latch.low.value, plan.latch.high.value)
    y = largest_weight(activation.format, 2 * plan.latch.load)
    return require_table(up_to_unit(wiring, TOP, detector.unit), tried, y, expected, 0)


@for_all(
    "gadget-absorber",
    over=ranges.latched_gadgets,
    examples=EXAMPLES,
    z=inputs,
    g=lambda activation: floats(activation.format),
    others=lambda activation: st.lists(inputs(activation), max_size=4),
)
def test_absorber(
    activation: RoundedActivation, z: float, g: float, others: Sequence[float]
) -> int:
    """A carrier has one value at every input, and at one point it turns a gradient of 1 into g."""
    plan = plan_for(activation)
    wiring = Wiring(activation, 1, JOINING_LAYER + 1)
    relay = plan.carriers.add(wiring, [z], [g])
    network = up_to_unit(wiring, JOINING_LAYER, relay.unit)
    everywhere = require_table(network, around(activation, z, others), 0, plan.relay.value, 0)
    y = reciprocal(activation.format, plan.relay.slope)
    assert y is not None
    return everywhere + require_table(network, [[z]], y, plan.relay.value, g)


@st.composite
def gradients_under_a_bound(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    size, other = draw(upstream_sizes(activation)), draw(upstream_sizes(activation))
    bound = draw(st.sampled_from([upstream_bound(activation), max(size, other)]))
    return {"h": size * draw(SIGNS), "bound": bound}


@for_all(
    "gadget-gate", over=ranges.latched_gadgets, examples=EXAMPLES, cases=gradients_under_a_bound
)
def test_gate(activation: RoundedActivation, h: float, bound: float) -> int:
    """A gate adds 0. It takes h to 1 at one point, and elsewhere stops every gradient."""
    plan = plan_for(activation)
    wiring = Wiring(activation, 1, builders.DEPTH)
    path = builders.add_path(wiring, plan, [0.0], h, [1.0], bound)
    (detector,) = plan.detectors.add(wiring, [[0.0]], TOP)
    wiring.unit(wiring.depth, plan.gate.add(wiring, path.relay, detector, path.output_weight), 0.0)
    beside = activation.format.smallest
    x, y = [[0.0], [beside], [beside], [-beside]], [h, h, bound, -bound]
    return require_table(wiring.network(), x, y, 0, [[1], [0], [0], [0]])


@st.composite
def values_under_a_bound(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    bound = draw(upstream_sizes(activation))
    limit = value_limit(activation, bound)
    values = st.just(limit) | floats_within(activation.format, limit)
    return {"f": draw(st.lists(values, min_size=2, max_size=4)), "bound": bound}


@for_all("gadget-value", over=ranges.latched_gadgets, examples=EXAMPLES, cases=values_under_a_bound)
def test_value(activation: RoundedActivation, f: Sequence[float], bound: float) -> int:
    """A point's value units add any f there, and disturb neither another value nor a gradient."""
    plan = plan_for(activation)
    points = (activation.format.smallest * np.arange(len(f))[:, None]).tolist()
    wiring = Wiring(activation, 1, builders.DEPTH)
    detectors = plan.detectors.add(wiring, points, TOP)
    wiring.unit(wiring.depth, builders.add_values(wiring, plan, detectors, f, bound), 0.0)
    return require_table(wiring.network(), points, bound, f, 0)
