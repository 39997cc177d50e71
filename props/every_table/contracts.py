"""What each gadget must do, for all of its parameters and all that the others can send through it.

A check yields the number of fragments that it has tried, as it goes, or raises `Broken`. Every
contract also says that the gadget's values, slopes and gradients are finite.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np

from fpcheck.props.every_table.batches import INPUT, OUTPUT, Batch, Instance, State, batches
from fpcheck.props.every_table.linking import with_thresholds
from fpcheck.props.every_table.lookups import Arithmetic
from fpcheck.props.every_table.outlines import bits_and_remainder
from fpcheck.props.every_table.recording import Fragment, Node, Recorder
from fpcheck.props.every_table.suspects import Broken, Region, broken_in
from fpcheck.props.every_table.symbols import explore
from fpcheck.props.every_table.tables import Sharing, Tables
from fpcheck.reference.arrays import AnyArray
from fpcheck.reference.constructions.flat_tail.banks import Banks
from fpcheck.reference.constructions.flat_tail.detectors import signal_level

_GRADIENTS_OF_A_CHECK = 2**13


class Contracts:
    """Each is checked on every value of its parameters, of x and of the upstream gradient."""

    def __init__(self, tables: Tables, arithmetic: Arithmetic) -> None:
        self.tables, self.arithmetic = tables, arithmetic
        self.points, self.level = tables.points, signal_level(tables.points)
        self.recorder = Recorder(tables.points)
        self._line, self._upstreams = np.unique(tables.z), np.unique(tables.h)
        self._gradients = [g for g in tables.g if g != 0]
        self._hits_used: set[tuple[float, ...]] = set()
        self._hits_checked: set[tuple[float, ...]] = set()

    def checks(self) -> dict[str, Iterator[int]]:
        """None depends on another, so a night can stop between any two."""
        checks: dict[str, Iterator[int]] = {
            "gradient circuits": chain(self.gradient_circuits(), self.new_hits()),
            "value circuits": chain(self.value_circuits(), self.new_hits()),
            "banks": chain(self.banks(), self.new_hits()),
        }
        for start in range(0, len(self._gradients), _GRADIENTS_OF_A_CHECK):
            gradients = self._gradients[start : start + _GRADIENTS_OF_A_CHECK]
            checks[f"inner gates for g from {min(gradients):g} to {max(gradients):g}"] = (
                self.inner_gates(gradients)
            )
        return checks

    def _batches(
        self, gadget: str, record: Callable[..., Fragment], regions: Iterable[Region]
    ) -> Iterator[Batch]:
        def blame(region: Region, cause: str) -> Broken:
            return broken_in(region, f"{gadget}: {cause}")

        explored = (part for region in regions for part in explore(record, region, blame))
        return batches(self.arithmetic, gadget, (Instance(*part) for part in explored))

    # The gadgets that read the input

    def _from_input(self, batch: Batch, x: AnyArray) -> dict[Node, State]:
        return batch.forward({INPUT: State(x, self.arithmetic.of(1.0))}, {"z": x})

    def _require_detection(self, batch: Batch, pres: Sequence[float]) -> dict[Node, State]:
        """The results have these pre-activations at z, and are dead at every other x."""
        z, dead = batch.column("z"), self.points.dead
        elsewhere = self.arithmetic.others(self._line, z)
        at_z, away = (
            self._from_input(batch, self.arithmetic.of(z)),
            self._from_input(batch, elsewhere),
        )
        for node, pre in zip(batch.results, pres, strict=False):
            batch.require_state(at_z[node], pre, "it is live at z")
            batch.require_state(away[node], dead, "it is dead away from z", {"z": elsewhere})
        return at_z

    def _hit(self, settings: tuple[float, ...], z: float) -> Fragment:
        return with_thresholds(self.recorder, self.recorder.hit(z.hex(), *settings), z)

    def new_hits(self) -> Iterator[int]:
        """Each hit used so far is σ(bias) at z, and dead elsewhere. Its twin is always dead."""
        for settings in sorted(self._hits_used - self._hits_checked):
            regions = ({"z": [z]} for z in self.tables.z)
            for batch in self._batches("hit", partial(self._hit, settings), regions):
                self._require_detection(batch, [settings[0], self.points.dead])
                yield len(batch.regions)
            self._hits_checked.add(settings)

    def inner_gates(self, gradients: Sequence[float]) -> Iterator[int]:
        """The gate and its twin are σ(relay) at z, and dead elsewhere. At z, the gradients pivot
        and -pivot in them become g at the input."""

        def record(z: float, g: float) -> Fragment:
            return with_thresholds(self.recorder, self.recorder.inner_gate(z, g), z)

        regions = ({"z": [z], "g": [g]} for z in self.tables.z for g in gradients)
        for batch in self._batches("inner gate", record, regions):
            self._require_delivery(batch, self._require_detection(batch, [self.points.relay] * 2))
            yield len(batch.regions)

    def _require_delivery(self, batch: Batch, at_z: Mapping[Node, State]) -> None:
        of, pivot = self.arithmetic.of, self.points.pivot
        gate, twin = batch.results
        gradients = batch.backward(at_z, {gate: of(pivot), twin: of(-pivot)})
        batch.require_equal(gradients[INPUT], of(batch.column("g")), "it delivers g")

    # The circuits of one point

    def _from_ports(self, batch: Batch, is_at_z: bool) -> dict[Node, State]:
        """The forward pass, with hits and inner gates in the states that their contracts give."""
        dead, given = self.points.dead, {}
        for ports in batch.ports:
            if ports.gadget == "hit":
                self._hits_used.add(ports.settings)
                pres = [ports.settings[0], dead]
            elif ports.gadget == "inner gate":
                pres = [self.points.relay] * 2
            else:
                raise broken_in(batch.regions[0], f"{batch.gadget}: it reads no thresholds")
            for index, pre in zip(ports.indices, pres, strict=False):
                given[ports.layer, index] = batch.at(pre if is_at_z else dead)
        return batch.forward(given)

    def _require_gradients(
        self,
        batch: Batch,
        states: Mapping[Node, State],
        y: AnyArray,
        expected: Mapping[Node, AnyArray] | None = None,
    ) -> None:
        """Under the upstream gradients y, each port gets what is `expected`, or else 0."""
        gradients = batch.backward(states, {OUTPUT: y}, {"h": y})
        for ports in batch.ports:
            for index in ports.indices:
                node = ports.layer, index
                if expected and node in expected:
                    batch.require_equal(
                        gradients[node], expected[node], "it turns h into the pivot"
                    )
                else:
                    batch.require_equal(gradients[node], batch.zero, "it stops y", {"h": y})

    def _every_y(self, batch: Batch) -> AnyArray:
        return self.arithmetic.up_to(self._upstreams, batch.column("bound"))

    def gradient_circuits(self) -> Iterator[int]:
        """Its terms take an output sum of 0 to 0. At z it turns h into the pivot and its negative,
        in one inner gate and its twin. Elsewhere it stops every upstream gradient."""
        of, pivot = self.arithmetic.of, self.points.pivot
        regions = (
            {"z": self.tables.z, "h": [h], "g": self._gradients, "bound": [bound]}
            for bound in self.tables.bounds
            for h in self.tables.h
            if 0 < abs(h) <= bound
        )
        for batch in self._batches("gradient circuit", self.recorder.gradient_circuit, regions):
            gates = [ports for ports in batch.ports if ports.gadget == "inner gate"]
            batch.require_layout(len(gates) == 1, "it has one inner gate")
            gate, twin = ((gates[0].layer, index) for index in gates[0].indices)
            at_z, away = self._from_ports(batch, True), self._from_ports(batch, False)
            for states in (at_z, away):
                total = batch.sum_of(OUTPUT, states, start=batch.zero)
                batch.require_equal(total, batch.zero, "its terms cancel")
            pivots = {gate: of(pivot), twin: of(-pivot)}
            self._require_gradients(batch, at_z, of(batch.column("h")), pivots)
            self._require_gradients(batch, away, self._every_y(batch))
            yield len(batch.regions)

    def value_circuits(self) -> Iterator[int]:
        """At z its terms take the output sum from the banks' share of f to f. Elsewhere each is 0.
        It stops every upstream gradient."""

        def record(z: float, f: float, banked: float, bound: float) -> Fragment:
            return self.recorder.value_circuit(z, f - banked, bound)

        def regions() -> Iterator[Region]:
            for sharing in self.tables.sharings:
                for f in self._values(sharing):
                    bits, remainder = bits_and_remainder(f, sharing.banks)
                    if remainder != 0:
                        numbers = {"f": [f], "banked": [sum(bits)], "bound": [sharing.bound]}
                        yield {"z": self.tables.z, **numbers}

        of = self.arithmetic.of
        for batch in self._batches("value circuit", record, regions()):
            has_only_hits = all(ports.gadget == "hit" for ports in batch.ports)
            batch.require_layout(has_only_hits, "it reads only hits")
            at_z, away = self._from_ports(batch, True), self._from_ports(batch, False)
            total = batch.sum_of(OUTPUT, at_z, start=of(batch.column("banked")))
            batch.require_equal(total, of(batch.column("f")), "its terms add up to f")
            for term in batch.terms_of(OUTPUT, away):
                batch.require_equal(term, batch.zero, "its terms are 0 away from z")
            for states in (at_z, away):
                self._require_gradients(batch, states, self._every_y(batch))
            yield len(batch.regions)

    def _values(self, sharing: Sharing) -> list[float]:
        return [f for f in self.tables.f if abs(f) <= sharing.largest]

    # The banks

    def _from_given(self, batch: Batch, pres: Sequence[float | AnyArray]) -> dict[Node, State]:
        """The forward pass, from signals with these pre-activations. Their twins are dead."""
        batch.require_layout(len(batch.ports) == 1, "it reads only what it is given")
        layer, indices = batch.ports[0].layer, batch.ports[0].indices
        given = {(layer, index): batch.at(self.points.dead) for index in indices}
        units = indices[:: len(indices) // len(pres)]
        for index, pre in zip(units, pres, strict=True):
            given[layer, index] = batch.at(pre)
        return batch.forward(given)

    def banks(self) -> Iterator[int]:
        """A bank's miss is dead where one of its hits is live, and else live. If it is dead, the
        bank adds its bit to the output sum, and else nothing. It stops every upstream gradient."""
        example = None
        for sharing in self.tables.sharings:
            if sharing.banks is None:
                continue
            bits_of = {f: bits_and_remainder(f, sharing.banks)[0] for f in self._values(sharing)}
            for bit in sorted({bit for bits in bits_of.values() for bit in bits}):
                self._check_bank_units(bit, sharing.bound, sharing.banks, bits_of)
                example = bit, sharing.bound
                yield 1
        if example:
            self._hits_used.add((self.level, 1.0))
            for count in range(1, len(self._line) + 1):
                self._check_bank_miss(count, *example)
                yield 1

    def _check_bank_units(
        self, bit: float, bound: float, banks: Banks, bits_of: Mapping[float, Sequence[float]]
    ) -> None:
        def record(f: float, bound: float) -> Fragment:
            return self.recorder.bank_units(f, banks.weight)

        (batch,) = self._batches("bank", record, [{"f": [bit], "bound": [bound]}])
        of = self.arithmetic.of
        added = self._from_given(batch, [self.points.dead])
        idle = self._from_given(batch, [self.level])
        for f, bits in bits_of.items():
            larger = sum(other for other in bits if abs(other) > abs(bit))
            # The bank of -bit may come before this one, or after it.
            starts = of([larger, larger - bit] if -bit in bits else [larger])
            states, ends = (added, of(larger + bit)) if bit in bits else (idle, starts)
            total = batch.sum_of(OUTPUT, states, starts)
            batch.require_equal(total, ends, "it adds its bit exactly, or nothing", {"f": of(f)})
        for states in (added, idle):
            self._require_gradients(batch, states, self._every_y(batch))

    def _check_bank_miss(self, count: int, bit: float, bound: float) -> None:
        """In lane i only hit i is live, and in the last lane none is."""
        dead = self.points.dead
        try:
            (batch,) = self._batches("bank's miss", partial(self.recorder.bank_miss, count), [{}])
            is_live = np.eye(count, count + 1, dtype=bool)
            states = self._from_given(batch, list(np.where(is_live, self.level, dead)))
            pres = [np.where(is_live.any(axis=0), dead, self.level), np.array(dead)]
            for node, pre in zip(batch.results, pres, strict=False):
                batch.require_state(states[node], pre, f"it is the NOR of {count} hits")
        except Broken as broken:
            raise Broken(str(broken), [{"f": [bit]}] * count, [bound]) from broken
