"""What the builder emits for one gadget alone: a fragment.

The builder's own functions run here, on a circuit that only takes notes. Where a gadget uses
another, it gets ports in place of that one's units, so each reads few of the table's numbers.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal, NamedTuple, NoReturn

from fpcheck.props.every_table.suspects import Malformed
from fpcheck.reference.constructions.flat_tail import banks, builders, gradients
from fpcheck.reference.constructions.flat_tail.circuit import Circuit, Signal
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints

DEPTH = 7
THRESHOLD_LAYER, HIT_LAYER, MISS_LAYER = 3, 4, 5

Node = tuple[int, int]  # a layer, and an index in it. The input is (0, 0)
Terms = Sequence[tuple[int, float]]


class Unit(NamedTuple):
    layer: int
    sources: tuple[int, ...]  # indices in the layer before
    weights: tuple[float, ...]
    bias: float


class Ports(NamedTuple):
    """Units of another gadget. A hit has a bias and a bound on its gradient as `settings`."""

    gadget: Literal["thresholds", "hit", "inner gate", "given"]
    layer: int
    indices: tuple[int, ...]
    settings: tuple[float, ...] = ()


class Fragment(NamedTuple):
    """Units and ports in the order of their creation, and the units that others may read.

    A gadget that gives output terms has none of those. Its last unit, in layer 7, holds the terms.
    """

    steps: tuple[Unit | Ports, ...]
    results: tuple[Node, ...] = ()


@contextmanager
def standing_in(module: object, **stand_ins: object) -> Iterator[None]:
    """The builder calls these in place of the module's own functions, in every thread."""
    originals = {name: getattr(module, name) for name in stand_ins}
    vars(module).update(stand_ins)
    try:
        yield
    finally:
        vars(module).update(originals)


class _Memory(dict[Any, Any]):
    """A gadget may look up what it has built itself, and not survey what else was built."""

    def _refuse(self) -> NoReturn:
        raise Malformed("a gadget looks at what was built before it")

    __iter__ = __reversed__ = __len__ = keys = values = items = _refuse


class Notes(Circuit):
    """A circuit that keeps no arrays, so a gadget cannot see what others have added."""

    def __init__(self, points: OperatingPoints) -> None:
        self.points, self.activation, self.inputs, self.depth = points, points.activation, 1, DEPTH
        self.steps: list[Unit | Ports] = []
        self._widths = [1] + [0] * DEPTH

    def unit(self, layer: int, terms: Terms, bias: float) -> int:  # type: ignore[override]
        if not 1 <= layer < DEPTH:
            raise Malformed(f"a gadget adds a unit to layer {layer}")
        return self._add(layer, terms, bias)

    def _add(self, layer: int, terms: Terms, bias: float) -> int:
        sources, weights, previous = [], [], -1
        for source, weight in terms:
            if not previous < source < self._widths[layer - 1]:
                raise Malformed(f"the inputs of a unit in layer {layer} do not ascend")
            previous = source
            sources.append(source)
            weights.append(float(weight))
        self.steps.append(Unit(layer, tuple(sources), tuple(weights), float(bias)))
        self._widths[layer] += 1
        return self._widths[layer] - 1

    def indices(self, layer: int, count: int) -> tuple[int, ...]:
        """Set aside the next units of a layer."""
        self._widths[layer] += count
        return tuple(range(self._widths[layer] - count, self._widths[layer]))

    def signals(self, ports: Ports, count: int, pre: float) -> list[Signal]:
        """New ports for signals that are σ(pre) when live, with twins if a dead unit is not 0."""
        has_twins = self.points.rest != 0
        indices = self.indices(ports.layer, count * (2 if has_twins else 1))
        self.steps.append(ports._replace(indices=indices))
        live = self.points.value(pre)
        if has_twins:
            return [Signal(ports.layer, unit, unit + 1, live) for unit in indices[::2]]
        return [Signal(ports.layer, unit, None, live) for unit in indices]

    def giving_terms(self, terms: Terms) -> Fragment:
        self._add(DEPTH, list(terms), 0.0)
        return Fragment(tuple(self.steps))

    def giving_units(self, layer: int, indices: Sequence[int]) -> Fragment:
        """The results must be the gadget's own units, in order, and nothing in it may read them."""
        is_own = not any(isinstance(step, Ports) and step.layer == layer for step in self.steps)
        is_in_order = list(indices) == sorted(set(indices) & set(range(self._widths[layer])))
        if not (is_own and is_in_order and all(step.layer <= layer for step in self.steps)):
            raise Malformed(f"a gadget does not end with its results, in layer {layer}")
        return Fragment(tuple(self.steps), tuple((layer, index) for index in indices))

    def giving_signals(
        self, signals: Sequence[Signal], layer: int, count: int, pre: float
    ) -> Fragment:
        """They must look like the ports that stand for them."""
        expected = layer, self.points.rest != 0, self.points.value(pre)
        found = [(signal.layer, signal.twin is not None, signal.live) for signal in signals]
        if found != [expected] * count:
            raise Malformed(f"a gadget gives the signals {list(signals)}")
        units = [index for signal in signals for index in (signal.unit, signal.twin)]
        return self.giving_units(layer, [index for index in units if index is not None])


class PortsForDetectors(Detectors):
    """Hands out ports, and only for the gadget's own z and g."""

    def __init__(self, notes: Notes, z: float = 0.0, g: float = 0.0) -> None:
        super().__init__(notes)
        self.notes = notes
        del self._thresholds  # what other points have built is none of a gadget's business
        self._misses = _Memory()
        self._z, self._g = [z], [g]

    def _require_own(self, z: Sequence[float]) -> None:
        if list(z) != self._z:
            raise Malformed("a gadget asks for the detector of another point")

    def mismatches(self, z: Sequence[float]) -> list[Signal]:
        self._require_own(z)
        return self.notes.signals(Ports("thresholds", THRESHOLD_LAYER, ()), 2, self.level)

    def hit(self, z: Sequence[float], bias: float, gradient: float = 1.0) -> Signal:
        self._require_own(z)
        settings = float(bias), float(gradient)
        return self.notes.signals(Ports("hit", HIT_LAYER, (), settings), 1, settings[0])[0]

    def inner_gate(self, z: Sequence[float], g: Sequence[float]) -> tuple[int, ...]:
        self._require_own(z)
        if list(g) != self._g:
            raise Malformed("a gadget asks for the inner gate of another gradient")
        indices = self.notes.indices(HIT_LAYER, 2)
        self.notes.steps.append(Ports("inner gate", HIT_LAYER, indices))
        return indices


class Recorder:
    """The fragment of each gadget. A number that a gadget only passes on may be a symbol."""

    def __init__(self, points: OperatingPoints) -> None:
        self.points = points
        self.thresholds = lru_cache(maxsize=2**10)(self._thresholds)
        self.hit = lru_cache(maxsize=2**14)(self._hit)

    def _thresholds(self, signed_z: str) -> Fragment:
        """z is in hexadecimal, since a cache would not tell -0 from 0."""
        notes = Notes(self.points)
        detectors = Detectors(notes)
        detectors._thresholds = _Memory()
        signals = detectors.mismatches([float.fromhex(signed_z)])
        return notes.giving_signals(signals, THRESHOLD_LAYER, 2, detectors.level)

    def _hit(self, signed_z: str, bias: float, gradient: float) -> Fragment:
        z = float.fromhex(signed_z)
        detectors = PortsForDetectors(Notes(self.points), z)
        signal = Detectors.hit(detectors, [z], bias, gradient)
        return detectors.notes.giving_signals([signal], HIT_LAYER, 1, bias)

    def inner_gate(self, z: float, g: float) -> Fragment:
        detectors = PortsForDetectors(Notes(self.points), z)
        gate, twin = gradients.inner_gate(detectors, [z], [g])
        return detectors.notes.giving_units(HIT_LAYER, [gate, twin])

    def gradient_circuit(self, z: float, h: float, g: float, bound: float) -> Fragment:
        detectors = PortsForDetectors(Notes(self.points), z, g)
        with standing_in(gradients, inner_gate=PortsForDetectors.inner_gate):
            terms = vars(builders)["gradient_terms"](detectors, [z], h, [g], bound)
        return detectors.notes.giving_terms(terms)

    def value_circuit(self, z: float, remainder: float, bound: float) -> Fragment:
        detectors = PortsForDetectors(Notes(self.points), z)
        terms = vars(builders)["value_terms"](detectors, [z], remainder, bound)
        return detectors.notes.giving_terms(terms)

    def bank_miss(self, count: int) -> Fragment:
        detectors = PortsForDetectors(Notes(self.points))
        notes, level = detectors.notes, detectors.level
        hits = notes.signals(Ports("given", HIT_LAYER, ()), count, level)
        return notes.giving_signals([banks.bank_miss(detectors, hits)], MISS_LAYER, 1, level)

    def bank_units(self, bit: float, weight: float) -> Fragment:
        detectors = PortsForDetectors(Notes(self.points))
        (miss,) = detectors.notes.signals(Ports("given", MISS_LAYER, ()), 1, detectors.level)
        return detectors.notes.giving_terms(banks.bank_units(detectors, miss, bit, weight))
