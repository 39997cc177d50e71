"""The same contracts for ReLU, where there are too many pairs of z and g to emit each gadget.

The thresholds get a contract of their own. An inner gate is then checked for every z at once, on
all that thresholds and first units can send it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fpcheck.props.every_table.batches import INPUT, Batch, State
from fpcheck.props.every_table.contracts import Contracts
from fpcheck.props.every_table.first_units import FirstUnits
from fpcheck.props.every_table.intervals import Intervals
from fpcheck.props.every_table.recording import Fragment, Node
from fpcheck.props.every_table.suspects import Malformed
from fpcheck.props.every_table.tables import Tables

_MOST_FIRST_UNITS = 3  # that the builder may try for one g


class ReluContracts(Contracts):
    def __init__(self, tables: Tables) -> None:
        self.intervals = Intervals(tables.activation)
        super().__init__(tables, self.intervals)

    def checks(self) -> dict[str, Iterator[int]]:
        return {"thresholds": self.thresholds()} | super().checks()

    def thresholds(self) -> Iterator[int]:
        """Both are dead at z. At any other x, one is at least σ(level)."""

        def record(z: float) -> Fragment:
            return self.recorder.thresholds(z.hex())

        live = self.points.value(self.level)
        for batch in self._batches("thresholds", record, ({"z": [z]} for z in self.tables.z)):
            z = batch.column("z")
            elsewhere = self.intervals.others(self._line, z)
            at_z = self._from_input(batch, self.intervals.of(z))
            away = self._from_input(batch, elsewhere)
            for node in batch.results:
                batch.require_state(at_z[node], self.points.dead, "they are dead at z")
            lowest = [away[node].value[0] for node in batch.results]
            batch.require(np.maximum(*lowest) >= live, "one is live away from z", {"z": elsewhere})
            yield len(batch.regions)

    def _at_least(self, pre: float | Sequence[float]) -> State:
        """Every finite state of a unit from this pre-activation up."""
        largest = self.points.format.largest
        return State(*self.intervals.activate(self.intervals.between(pre, largest)))

    def _require_detection(self, batch: Batch, pres: Sequence[float]) -> dict[Node, State]:
        """As for any activation, but from the thresholds' contract."""
        gadgets = [ports.gadget for ports in batch.ports]
        batch.require_layout(gadgets == ["thresholds"], "it uses one pair of thresholds")
        above, below = ((batch.ports[0].layer, index) for index in batch.ports[0].indices)
        dead, level = self.points.dead, self.level
        x = State(batch.zero, self.intervals.of(1.0))
        at_z = batch.forward({INPUT: x, above: batch.at(dead), below: batch.at(dead)})
        anything = {node: self._at_least(dead) for node in batch.readers_of(INPUT)}
        one_is_live = {above: self._at_least([level, dead]), below: self._at_least([dead, level])}
        away = batch.forward({INPUT: x} | anything | one_is_live)
        for node, pre in zip(batch.results, pres, strict=False):
            batch.require_state(at_z[node], pre, "it is live at z")
            batch.require_state(away[node], dead, "it is dead away from z")
        return at_z

    def _hit(self, settings: tuple[float, ...], z: float) -> Fragment:
        fragment = self.recorder.hit(z.hex(), *settings)
        if any(step.layer == 1 for step in fragment.steps):
            raise Malformed("it reads x past its thresholds")
        return fragment

    @cached_property
    def _first_units(self) -> FirstUnits:
        return FirstUnits(self.tables)

    def inner_gates(self, gradients: Sequence[float]) -> Iterator[int]:
        def record(z: float, g: float, **pres: float) -> Fragment:
            return self._first_units.inner_gate(z, g, list(pres.values()))

        pres = {f"pre{number}": self._first_units.pres for number in range(_MOST_FIRST_UNITS)}
        regions = ({"z": self.tables.z, "g": [g], **pres} for g in gradients)
        for batch in self._batches("inner gate", record, regions):
            self._require_delivery(batch, self._require_detection(batch, [self.points.relay] * 2))
            yield len(batch.regions)
