"""Lines of units that have one input each. Most gadgets are planned as such a line."""

from collections.abc import Iterable
from typing import NamedTuple

from fpcheck.reference.constructions.wiring import Wiring


class Step(NamedTuple):
    """A unit with the pre-activation weight·u + bias, where u is the value of the one before."""

    weight: float
    bias: float


def add_chain(wiring: Wiring, layer: int, source: int, steps: Iterable[Step]) -> int:
    """Add the steps from `layer` on, after the unit `source`. Returns the last unit."""
    for step_layer, step in enumerate(steps, start=layer):
        source = wiring.unit(step_layer, [(source, step.weight)], step.bias)
    return source
