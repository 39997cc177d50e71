"""The three conditions on an activation σ, in our own wording. docs/audit.md states them in full.

A condition is refuted only where that makes Theorem 3.1 impossible. A search that merely fails
raises `NotCovered`. ω is a format's least positive value, and Ω its largest.
"""

import math
from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st

from fpcheck.harness import ranges
from fpcheck.harness.claims import Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.props.test_gadgets import inputs, test_flat_tail, test_transfer, upstream_sizes
from fpcheck.props.test_latched import test_gate
from fpcheck.reference import NotCovered, RoundedActivation, input_bound, upstream_bound
from fpcheck.reference.activations.features import is_constant
from fpcheck.reference.activations.rounded import Response
from fpcheck.reference.arithmetic import exact
from fpcheck.reference.arithmetic.operations import multiply
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.constructions import first_units
from fpcheck.reference.constructions.flat_tail.support import orientation
from fpcheck.reference.constructions.selection import construction_for, is_latched
from fpcheck.strategies import floats

EXAMPLES = 20


def some_inputs(activation: RoundedActivation) -> st.SearchStrategy[list[float]]:
    return st.lists(inputs(activation), min_size=1, max_size=12)


def least_input_without(units: Floats, x: Floats) -> float | None:
    """The x of least size for which the search found no unit, if there is one."""
    unserved = x[np.isnan(units[0])]
    return min(unserved.tolist(), key=abs, default=None)


def unit_at(activation: RoundedActivation, w: float, b: float, x: float) -> Response:
    """σ and σ′ of a unit that the search found, by exact arithmetic and none of its own code."""
    fmt = activation.format
    return activation.at(exact.add(fmt, exact.multiply(fmt, w, x), b))


def some_steepest_unit_tells_0_from_the_next_float(activation: RoundedActivation) -> bool:
    """Tried with the weights ±Ω, and biases from the whole range."""
    fmt = activation.format
    biases = fmt.from_ordinals(np.linspace(-1, 1, 4097) * (fmt.largest_ordinal * (1 - 2**-50)))
    for weight in (fmt.largest, -fmt.largest):
        w = np.full_like(biases, weight)
        at_zero = first_units.value_and_slope(activation, w, biases, 0.0)[0]
        beside = first_units.value_and_slope(activation, w, biases, fmt.smallest)[0]
        if ((at_zero < beside) | (at_zero > beside)).any():
            return True
    return False


@for_all("condition-separation", over=ranges.each_theorem_format, examples=EXAMPLES, x=some_inputs)
def test_separation(activation: RoundedActivation, x: Sequence[float] | Floats) -> int:
    """Some unit of a first layer tells each input from the next float, and does not overflow.

    No weight takes ω past Ω⊗ω, and that moves no bias beyond `reach`. If σ is constant up to there,
    no unit tells 0 from ω.
    """
    fmt = activation.format
    nudge = float(multiply(fmt, fmt.largest, fmt.smallest))
    reach = 2.0 ** (math.frexp(nudge)[1] + fmt.mantissa_bits + 1)
    if is_constant(activation, 0, reach):
        if some_steepest_unit_tells_0_from_the_next_float(activation):
            raise NotCovered("the witness that no unit tells 0 from ω does not replay")
        raise Refuted(
            f"no first-layer unit tells 0 from ω: σ is constant on [-{reach:g}, {reach:g}]",
            x=[0.0, fmt.smallest],
        )
    points = as_floats(x)
    units = first_units.separating_units(activation, input_bound(activation), points)
    unserved = least_input_without(units, points)
    if unserved is not None:
        raise NotCovered(f"no unit was found that tells {unserved!r} from the next float")
    for point, (w, b) in zip(points.tolist(), units.T.tolist(), strict=True):
        here, above = (unit_at(activation, w, b, it).value for it in (point, fmt.next_up(point)))
        if not (here < above or here > above):
            raise NotCovered(f"the unit that tells {point!r} from the next float does not replay")
    return len(points)


@for_all(
    "condition-gain",
    over=ranges.each_theorem_format,
    examples=EXAMPLES,
    x=lambda activation: st.lists(floats(activation.format), max_size=8),
    h=lambda activation: st.lists(upstream_sizes(activation), max_size=4),
)
def test_gain(
    activation: RoundedActivation, x: Sequence[float] | Floats, h: Sequence[float]
) -> int:
    """The activation can switch a gradient off, and three units take any gradient to one value."""
    if is_constant(activation, 1, math.inf):
        raise Refuted(
            f"σ′ is {activation.at(0.0).slope:g} everywhere, so no gradient depends on x",
            x=[0.0, activation.format.smallest],
        )
    construction_for(activation)  # if none covers it, this says why
    bound = upstream_bound(activation)
    try:
        if is_latched(activation):
            return sum(test_gate(activation, size, bound) for size in (*h, bound))
        upright = orientation(activation).image()
        return test_flat_tail(upright, x) + sum(test_transfer(upright, size, bound) for size in h)
    except Refuted as failure:
        raise NotCovered(f"σ has not the shape that the construction needs: {failure}") from None


@for_all("condition-delivery", over=ranges.each_theorem_format, examples=EXAMPLES, x=some_inputs)
def test_delivery(activation: RoundedActivation, x: Sequence[float] | Floats) -> int:
    """At each input, some unit of a first layer passes on at least 1/16 of a gradient."""
    if is_constant(activation, 1, math.inf) and activation.at(0.0).slope == 0:
        raise Refuted("σ′ is 0 everywhere, so every gradient is 0", x=0.0, g=1.0)
    points = as_floats(x)
    units = first_units.delivering_units(activation, input_bound(activation), points)
    unserved = least_input_without(units, points)
    if unserved is not None:
        raise NotCovered(f"no unit was found that has a slope at {unserved!r}")
    for point, (w, b) in zip(points.tolist(), units.T.tolist(), strict=True):
        gain = exact.multiply(activation.format, unit_at(activation, w, b, point).slope, w)
        if not 1 / 16 <= abs(gain) < math.inf:
            raise NotCovered(f"the unit that has a slope at {point!r} does not replay")
    return len(points)
