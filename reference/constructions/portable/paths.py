"""Gradient paths, which turn h into g at their own point and stay finite at every other.

At its own point each forward sum of a path is exact, and each backward sum has one term. The
gradient of a unit means the one at its pre-activation.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.constructions.portable.anchors import Anchors
from fpcheck.reference.constructions.portable.chains import Step, add_chain
from fpcheck.reference.constructions.portable.transfers import reciprocal_pair
from fpcheck.reference.constructions.weights import power_below
from fpcheck.reference.constructions.wiring import Wiring


def wire_step(anchors: Anchors, gain: float) -> Step:
    """Wire: a unit that sits at `anchors.wire` if the one before does, and has that gain."""
    weight = gain / anchors.slope
    return Step(weight=weight, bias=anchors.wire - weight * anchors.wire_value)


def plan_ramp(anchors: Anchors, exponent: int, bound: float, final_bound: float) -> list[Step]:
    """Ramp: wires whose gains multiply to ±2^exponent, and that overflow at no point.

    `bound` limits the value of the unit before, and `final_bound` that of the last. The weights
    are negative and σ is bounded below, so a unit's own weight bounds its value.
    """
    fmt, steps = anchors.activation.format, []
    if anchors.wire:  # the bias 1 + |weight| must be exact
        least, most = 2.0**-fmt.mantissa_bits, 2.0**fmt.mantissa_bits
    else:  # the bias may be half the weight, and must be normal
        least, most = 2.0 ** (fmt.emin + 1), anchors.reach / 2
    if anchors.is_bounded:
        bound = 1.0
    while exponent != 0 or bound > final_bound:
        most_here = min(most, power_below(anchors.reach / bound))
        lowest, highest = (_exponent(weight * anchors.slope) for weight in (least, most_here))
        shift = max(lowest, min(exponent, highest))
        steps.append(wire_step(anchors, -(2.0**shift)))
        exponent -= shift
        if not anchors.is_bounded:
            bound = 1 + abs(steps[-1].weight) * (anchors.wire_value - anchors.floor)
    return steps


def ladder_to_one(fmt: Format, value: float) -> list[float]:
    """Ladder: values from `value` to 1, such that the sum of two in a row is exact.

    Units with the weight -1 can take those values in either order, and leave a gradient as it is.
    `value` is a power of two, or three times one.
    """
    span, values = 2.0**fmt.mantissa_bits, [value]
    while value != 1:
        if value > 1:
            value = max(1.0, power_below(value) / span)
        else:
            last_bit = math.ldexp(1, 1 - value.as_integer_ratio()[1].bit_length())
            value = min(1.0, last_bit * span)
        values.append(value)
    return values


def ladder_steps(values: Sequence[float]) -> list[Step]:
    """The units that take the values after the first, each from the one before."""
    return [Step(weight=-1.0, bias=before + after) for before, after in pairwise(values)]


class Path(NamedTuple):
    """A branch from each coordinate whose g is not 0, a unit that joins them, a trunk and a gate.

    Backward, the gate and the trunk take h to a gradient of ±1, and each branch takes that to g.
    """

    branches: dict[int, list[Step]]  # by coordinate
    signs: dict[int, float]  # of each branch's weight in the joining unit
    trunk: list[Step]
    gate: Step

    @property
    def layers(self) -> int:
        """How many it takes, up to the unit before the gate."""
        return max(map(len, self.branches.values())) + 1 + len(self.trunk)


def plan_path(
    anchors: Anchors,
    *,
    point: Sequence[float],
    gradient: Sequence[float],
    largest_inputs: Sequence[float],
    upstream: float,
    gate_value: float,
) -> Path:
    """The path of one row. `upstream` is what reaches the gate: h times its output weight.

    `gate_value` is σ(0), or for a wire of 1 any value that starts a ladder.
    """
    branch_bound = anchors.reach / (16 * len(point))  # it leaves room to add them up
    branches = {
        coordinate: _plan_branch(anchors, z, abs(g), largest_inputs[coordinate], branch_bound)
        for coordinate, (z, g) in enumerate(zip(point, gradient, strict=True))
        if g != 0
    }
    *trunk, gate = _plan_trunk(anchors, abs(upstream) * anchors.slope, gate_value, len(point))
    trunk_sign = math.copysign(1, upstream) * _sign_of([*trunk, gate])
    signs = {
        coordinate: math.copysign(1, gradient[coordinate]) * trunk_sign * _sign_of(steps)
        for coordinate, steps in branches.items()
    }
    return Path(branches=branches, signs=signs, trunk=trunk, gate=gate)


def _plan_branch(
    anchors: Anchors, z: float, g: float, largest_input: float, final_bound: float
) -> list[Step]:
    """Steps from a coordinate to the wire, whose gains multiply to ±g."""
    if anchors.wire == 0 or z == 0:
        steps = [Step(weight=1.0, bias=anchors.wire - z)]
        bound = largest_input + max(abs(z), 1)
    else:
        # This first value makes the bias exact and normal.
        values = ladder_to_one(anchors.activation.format, 3 * power_below(abs(z)))
        steps = [Step(weight=math.copysign(1, z), bias=values[0] - abs(z)), *ladder_steps(values)]
        bound = steps[-1].bias - anchors.floor
    steps += plan_ramp(anchors, _exponent(g), bound, final_bound)
    return [*steps, _mantissa_step(anchors, g / power_below(g))]


def _plan_trunk(anchors: Anchors, gradient: float, gate_value: float, inputs: int) -> list[Step]:
    """Steps from the joining unit to the gate, that take the gate's `gradient` to ±1."""
    fmt = anchors.activation.format
    first, second = reciprocal_pair(fmt, gradient / power_below(gradient))
    exponent = _exponent(gradient)
    if exponent < 0:  # a product just below the least normal value could be flushed
        first, exponent = 2 * first, exponent + 1
    joined_bound = min(anchors.reach / 8, inputs * 2.0 ** (fmt.mantissa_bits + 2))
    steps = plan_ramp(anchors, -exponent, joined_bound, anchors.reach / 8)
    steps += [_mantissa_step(anchors, second), _mantissa_step(anchors, first)]
    if anchors.wire == 0:
        return steps
    ladder = ladder_steps(ladder_to_one(fmt, gate_value)[::-1])
    return steps + (ladder or [wire_step(anchors, -1.0)])


def _mantissa_step(anchors: Anchors, gain: float) -> Step:
    """At a wire of 1 only a positive weight has an exact bias. A negative one bounds the value."""
    return wire_step(anchors, gain if anchors.wire else -gain)


def _exponent(number: float) -> int:
    return math.frexp(number)[1] - 1


def _sign_of(steps: Sequence[Step]) -> float:
    return math.prod(math.copysign(1, step.weight) for step in steps)


def add_path(wiring: Wiring, anchors: Anchors, path: Path, last_layer: int) -> int:
    """Add all of a path but its gate. Returns its unit in `last_layer`."""
    keep = _mantissa_step(anchors, 1.0)  # it lengthens a path, and may turn its sign
    longest = max(map(len, path.branches.values()))
    trunk_padding = [keep] * (last_layer - path.layers)
    terms = []
    for coordinate, steps in path.branches.items():
        padding = [keep] * (longest - len(steps))
        end = add_chain(wiring, 1, coordinate, steps + padding)
        sign = path.signs[coordinate] * _sign_of(padding + trunk_padding)
        terms.append((end, sign / anchors.slope))
    bias = anchors.wire - sum(weight for _, weight in terms) * anchors.wire_value
    joined = wiring.unit(longest + 1, terms, bias)
    return add_chain(wiring, longest + 2, joined, trunk_padding + path.trunk)
