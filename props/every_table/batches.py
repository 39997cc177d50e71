"""Both passes through many fragments at once, which differ in their numbers alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from fpcheck.props.every_table.lookups import Arithmetic
from fpcheck.props.every_table.recording import DEPTH, Fragment, Node, Ports, Unit
from fpcheck.props.every_table.suspects import Region, broken_in
from fpcheck.reference.arrays import AnyArray, Floats, Mask

INPUT: Node = (0, 0)
OUTPUT: Node = (DEPTH, 0)
_MOST_FRAGMENTS = 256  # in a batch, so that its arrays stay in the processor's cache

# The numbers of another row of the table, lane by lane: its z, its h or its f.
Lanes = Mapping[str, AnyArray]


class State(NamedTuple):
    value: AnyArray
    slope: AnyArray


class Instance(NamedTuple):
    """A fragment, and the numbers for which the builder emits it."""

    region: Region
    fragment: Fragment


class _Units(NamedTuple):
    """One unit of each fragment."""

    sources: list[Node]
    weights: list[AnyArray]
    bias: AnyArray


class Batch:
    """`gadget` names the fragments when a claim about them is broken."""

    def __init__(self, arithmetic: Arithmetic, gadget: str, instances: Sequence[Instance]) -> None:
        self.arithmetic, self.gadget = arithmetic, gadget
        self.regions = [instance.region for instance in instances]
        self.zero = arithmetic.of(0.0)
        steps, self.results = instances[0].fragment
        self.ports = [step for step in steps if isinstance(step, Ports)]

        numbers = np.array([_numbers(instance.fragment) for instance in instances])
        self.require(arithmetic.is_finite(arithmetic.of(numbers)), "its weights are finite floats")
        columns = (self._shortened(column) for column in numbers.T)
        widths, units = [0] * (DEPTH + 1), {}
        for step in steps:
            if isinstance(step, Unit):
                sources = [(step.layer - 1, source) for source in step.sources]
                weights = [next(columns) for _ in sources]
                units[step.layer, widths[step.layer]] = _Units(sources, weights, next(columns))
            widths[step.layer] += 1 if isinstance(step, Unit) else len(step.indices)
        self._units = {node: units[node] for node in sorted(units)}

    def _shortened(self, column: Floats) -> AnyArray:
        """What is the same in all fragments is computed once."""
        is_constant = (column == column[0]).all()
        return self.arithmetic.of(column[:1] if is_constant else column[:, None])

    def column(self, name: str) -> Floats:
        """A number that each fragment has one choice of."""
        return np.array([region[name] for region in self.regions])

    def require(self, holds: Mask, claim: str, other_row: Lanes | None = None) -> None:
        if holds.all():
            return
        row, lane = np.argwhere(~holds)[0].tolist()
        lanes = {}
        for name, array in (other_row or {}).items():
            numbers = self.arithmetic.number(array)
            lanes[name] = [float(numbers[row % len(numbers), lane % numbers.shape[1]])]
        raise broken_in(self.regions[row], f"{self.gadget}: {claim}", lanes)

    def require_layout(self, holds: bool, claim: str) -> None:
        """For a claim that does not depend on the fragments' numbers."""
        self.require(np.array([[holds]]), claim)

    def require_equal(
        self, a: AnyArray, b: AnyArray, claim: str, other_row: Lanes | None = None
    ) -> None:
        self.require(self.arithmetic.equal(a, b), claim, other_row)

    def require_state(
        self, state: State, pre: float | AnyArray, claim: str, other_row: Lanes | None = None
    ) -> None:
        """A unit has the value and the slope of this pre-activation."""
        for got, expected in zip(state, self.at(pre), strict=True):
            self.require_equal(got, expected, claim, other_row)

    def at(self, pre: float | AnyArray) -> State:
        """The state of a unit with this pre-activation."""
        return State(*self.arithmetic.activate(self.arithmetic.of(pre)))

    def readers_of(self, source: Node) -> list[Node]:
        return [node for node, unit in self._units.items() if source in unit.sources]

    def terms_of(self, node: Node, states: Mapping[Node, State]) -> Iterator[AnyArray]:
        unit = self._units[node]
        for source, weight in zip(unit.sources, unit.weights, strict=True):
            yield self.arithmetic.multiply(weight, states[source].value)

    def sum_of(self, node: Node, states: Mapping[Node, State], start: AnyArray) -> AnyArray:
        """A unit's terms, added in turn to `start`."""
        return reduce(self.arithmetic.add, self.terms_of(node, states), start)

    def forward(
        self, given: Mapping[Node, State], other_row: Lanes | None = None
    ) -> dict[Node, State]:
        """The state of each hidden unit, from those of the input or the ports. All are finite."""
        arithmetic, states = self.arithmetic, dict(given)
        for node, unit in self._units.items():
            is_fed = all(source in states for source in unit.sources)
            self.require_layout(is_fed, "it reads only the units of its contract")
            if node == OUTPUT or node in given:
                continue
            pre = arithmetic.add(self.sum_of(node, states, self.zero), unit.bias)
            value, slope = states[node] = State(*arithmetic.activate(pre))
            is_finite = arithmetic.is_finite(value) & arithmetic.is_finite(slope)
            self.require(is_finite, "its values and slopes are finite", other_row)
        return states

    def backward(
        self,
        states: Mapping[Node, State],
        seeds: Mapping[Node, AnyArray],
        other_row: Lanes | None = None,
    ) -> dict[Node, AnyArray]:
        """The gradient of each unit's pre-activation, from those of the last. All are finite."""
        arithmetic, gradients = self.arithmetic, dict(seeds)
        arriving: defaultdict[Node, AnyArray] = defaultdict(lambda: self.zero)
        # From the last layer down, and within a layer in the order of the sums.
        for node in sorted({*states, *seeds}, key=lambda node: (-node[0], node[1])):
            if node not in seeds:
                gradients[node] = arithmetic.multiply(arriving[node], states[node].slope)
                is_finite = arithmetic.is_finite(gradients[node])
                self.require(is_finite, "its gradients are finite", other_row)
            if unit := self._units.get(node):
                for source, weight in zip(unit.sources, unit.weights, strict=True):
                    term = arithmetic.multiply(gradients[node], weight)
                    arriving[source] = arithmetic.add(arriving[source], term)
        return gradients


def _numbers(fragment: Fragment) -> list[float]:
    numbers: list[float] = []
    for step in fragment.steps:
        if isinstance(step, Unit):
            numbers += step.weights
            numbers.append(step.bias)
    return numbers


def _layout(fragment: Fragment) -> object:
    """All of a fragment but its weights and biases."""
    steps = [step if isinstance(step, Ports) else step[:2] for step in fragment.steps]
    return *steps, fragment.results


def batches(arithmetic: Arithmetic, gadget: str, instances: Iterable[Instance]) -> Iterator[Batch]:
    """Each instance is in one of them."""
    waiting: defaultdict[object, list[Instance]] = defaultdict(list)
    for instance in instances:
        layout = _layout(instance.fragment)
        waiting[layout].append(instance)
        if len(waiting[layout]) == _MOST_FRAGMENTS:
            yield Batch(arithmetic, gadget, waiting.pop(layout))
    for rest in waiting.values():
        yield Batch(arithmetic, gadget, rest)
