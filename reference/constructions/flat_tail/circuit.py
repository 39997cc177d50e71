"""A network under construction, and the two gadgets that everything else is wired from."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import doubling, largest_weight
from fpcheck.reference.constructions.wiring import Term, Wiring

_LIVE = attrgetter("live")


class Signal(NamedTuple):
    """A unit that is either dead or has a value of at least `live`.

    Where a dead unit's value is not 0, a dead `twin` comes right after it.
    """

    layer: int
    unit: int
    twin: int | None
    live: float


def twinned(unit: int, twin: int | None, weight: float) -> list[Term]:
    """Twin: two terms that add exactly 0 to a sum of 0 whenever the two units are equal.

    The gradient still reaches `unit` with that weight. A unit whose value is 0 needs no twin.
    """
    return [(unit, weight)] if twin is None else [(unit, weight), (twin, -weight)]


@lru_cache(maxsize=2**12)
def quench_weight(
    points: OperatingPoints,
    live: float,
    bias: float,
    gradient: float = 1.0,
    noise: tuple[float, ...] = (),
) -> float | None:
    """The weight of a NOR gate: one input at `live` kills a gate with that bias.

    `gradient` bounds what reaches the gate, and times the weight must stay finite. `noise` bounds,
    term by term, what else is added after the inputs. ⊕ and ⊗ are monotone, so the worst case is a
    single live input, and it is evaluated here as the engine would.
    """
    fmt = points.format
    if live <= points.rest:
        return None
    cap = largest_weight(fmt, gradient, points.rest)
    for weight in doubling(fmt, (bias - points.dead) / (live - points.rest), cap):
        at_rest = multiply(fmt, weight, points.rest)
        total = add(fmt, multiply(fmt, -weight, live), at_rest)
        while (drifted := add(fmt, add(fmt, total, -at_rest), at_rest)) > total:
            total = drifted  # the dead inputs that follow can round the sum up
        for term in (*noise, bias):
            total = add(fmt, total, term)
        if total <= points.dead:
            return weight
    return None


class Circuit(Wiring):
    """A network under construction whose units can be dead."""

    def __init__(self, points: OperatingPoints, inputs: int, depth: int) -> None:
        super().__init__(points.activation, inputs, depth)
        self.points = points

    def constant_twin(self, layer: int, pre: float) -> int | None:
        """A unit with no inputs and the value σ(pre), unless that is 0."""
        return self.unit(layer, (), pre) if self.points.value(pre) else None

    def signal(self, layer: int, terms: Iterable[Term], bias: float, live: float) -> Signal:
        """Add a unit that is either dead or at least `live`, and its twin."""
        unit = self.unit(layer, terms, bias)
        twin = self.constant_twin(layer, self.points.dead)
        return Signal(layer=layer, unit=unit, twin=twin, live=live)

    def nor_terms(
        self,
        inputs: Sequence[Signal],
        bias: float,
        gradient: float = 1.0,
        noise: tuple[float, ...] = (),
    ) -> list[Term]:
        """Terms that sum to exactly 0 if every input is dead, and otherwise kill the gate."""
        weakest = min(map(_LIVE, inputs))
        weight = quench_weight(self.points, weakest, bias, gradient, noise)
        if weight is None:
            refuse(self.points.activation, "no finite weight reaches its flat tail")
        terms: list[Term] = []
        for signal in sorted(inputs):
            terms += twinned(signal.unit, signal.twin, -weight)
        return terms

    def nor(self, inputs: Sequence[Signal], bias: float, gradient: float = 1.0) -> Signal:
        """NOR: exactly σ(bias) if every input is dead, and otherwise dead.

        Either the gate is dead or all of its inputs are, so no gradient passes.
        """
        terms = self.nor_terms(inputs, bias, gradient)
        return self.signal(inputs[0].layer + 1, terms, bias, self.points.value(bias))


def stays_finite(points: OperatingPoints, pre: float) -> bool:
    """Whether σ and σ′ are finite at every pre-activation up to `pre`."""
    return not math.isnan(pre) and pre <= points.finite_up_to
