"""Which gadgets a table gets, in which order: as the proof needs it, and as the builder does it.

The builder runs here with a note in place of each gadget, on tables whose numbers are symbols.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fpcheck.props.every_table.recording import DEPTH, standing_in
from fpcheck.props.every_table.suspects import Broken, Malformed, Region
from fpcheck.props.every_table.symbols import Opaque, explore
from fpcheck.props.every_table.tables import Tables
from fpcheck.reference import build_network
from fpcheck.reference.constructions.flat_tail import banks as banks_module
from fpcheck.reference.constructions.flat_tail import builders
from fpcheck.reference.constructions.flat_tail.banks import Banks
from fpcheck.reference.constructions.flat_tail.detectors import signal_level

MOST_ROWS = 2
_TERMS_OF_A_GADGET = 16  # that stand for however many it has
_STEPS = ["a circuit", "detectors", "an output", "a network"]

# `build_network` is called as a program does, and as `fpcheck build --depth 7` does.
BUILD_OPTIONS: Sequence[dict[str, Any]] = ({}, {"depth": DEPTH, "progress": lambda rows: None})


class Row(NamedTuple):
    z: float
    f: float
    h: float
    g: float


class Outline:
    """Gadgets with their arguments, in the order of creation, and those that the output adds.

    One gadget names another by its place in that order.
    """

    def __init__(self) -> None:
        self.gadgets: list[tuple[Any, ...]] = []
        self.output: list[int] = []

    def add(self, gadget: str, *arguments: object) -> int:
        self.gadgets.append((gadget, *arguments))
        return len(self.gadgets) - 1


def bits_and_remainder(f: float, banks: Banks | None) -> tuple[list[float], float]:
    """The bits of f that banks deliver, the largest first, and the rest of f."""
    if banks is None or abs(f) < banks.least_bit:
        return [], f
    multiple = int(abs(f) / banks.least_bit)
    powers = [2**place for place in range(multiple.bit_length()) if multiple >> place & 1]
    bits = [math.copysign(power * banks.least_bit, f) for power in reversed(powers)]
    return bits, f - sum(bits)


def expected_outline(
    rows: Sequence[Row], bound: float, banks: Banks | None, level: float
) -> Outline:
    """The gradient circuits, then the banks from the largest down, then the value circuits."""
    outline = Outline()
    for z, _, h, g in rows:
        if g != 0:
            outline.output.append(outline.add("gradient circuit", z, h, g, bound))

    parts = [bits_and_remainder(row.f, banks) for row in rows]
    if banks is not None:
        hits_of = defaultdict(list)
        for row, (bits, _) in zip(rows, parts, strict=True):
            if bits:
                hit = outline.add("hit", row.z, level, 1.0)
                for bit in bits:
                    hits_of[bit].append(hit)
        for bit in sorted(hits_of, key=lambda bit: -abs(bit)):
            miss = outline.add("bank miss", hits_of[bit])
            outline.output.append(outline.add("bank units", miss, bit, banks.weight))

    for row, (_, remainder) in zip(rows, parts, strict=True):
        if remainder != 0:
            outline.output.append(outline.add("value circuit", row.z, remainder, bound))
    return outline


class _Made(Opaque):
    """Stands for the signal of the gadget at a place, or for one of its terms."""

    def __init__(self, place: int, term: int = 0) -> None:
        self.place, self.term = place, term


class _Terms(Opaque):
    """A gadget's terms. They can be read once, from first to last."""

    def __init__(self, place: int) -> None:
        self._unread = (_Made(place, term) for term in range(_TERMS_OF_A_GADGET))

    def __iter__(self) -> Iterator[_Made]:
        return self._unread


class _OutliningBuilder:
    """Takes the place of the builder's circuit, its detectors and its gadgets."""

    def __init__(self, tables: Tables, bound: float, largest: float, banks: Banks | None) -> None:
        self.points, self.depth, self.level = tables.points, DEPTH, signal_level(tables.points)
        self.circuit, self.outline = self, Outline()
        self._shared, self._banks = (self.points, bound, largest), banks
        self._steps: list[str] = []

    def _take_step(self, step: str) -> None:
        self._steps.append(step)
        if self._steps != _STEPS[: len(self._steps)]:
            raise Malformed(f"the builder makes {step} out of turn")

    def new_circuit(self, *settings: object) -> "_OutliningBuilder":
        self._take_step("a circuit")
        if settings != (self.points, 1, DEPTH):
            raise Malformed("the builder starts another kind of circuit")
        return self

    def new_detectors(self) -> "_OutliningBuilder":
        self._take_step("detectors")
        return self

    def plan_banks(self, *shared: object) -> Banks | None:
        if shared != self._shared:
            raise Malformed("the builder plans its banks for other bounds than the table's")
        return self._banks

    def gradient_terms(self, z: list[float], h: float, g: list[float], bound: float) -> _Terms:
        return _Terms(self.outline.add("gradient circuit", *z, h, *g, bound))

    def hit(self, z: list[float], bias: float, gradient: float = 1.0) -> _Made:
        return _Made(self.outline.add("hit", *z, bias, gradient))

    def bank_miss(self, hits: Sequence[_Made]) -> _Made:
        return _Made(self.outline.add("bank miss", [hit.place for hit in hits]))

    def bank_units(self, miss: _Made, bit: float, weight: float) -> _Terms:
        return _Terms(self.outline.add("bank units", miss.place, bit, weight))

    def value_terms(self, z: list[float], remainder: float, bound: float) -> _Terms:
        return _Terms(self.outline.add("value circuit", *z, remainder, bound))

    def unit(self, layer: int, terms: Iterable[_Made], bias: float) -> None:
        if layer != DEPTH or bias != 0:
            raise Malformed("the builder adds a unit that belongs to no gadget")
        self._take_step("an output")
        added = [(made.place, made.term) for made in terms]
        places = [place for place, _ in added[::_TERMS_OF_A_GADGET]]
        if added != list(product(places, range(_TERMS_OF_A_GADGET))):
            raise Malformed("the output does not add each term of a gadget once, in order")
        self.outline.output = places

    def network(self) -> Outline:
        self._take_step("a network")
        return self.outline


def _column(numbers: Sequence[float]) -> Any:
    return np.fromiter(numbers, dtype=object)


def _built_outline(
    tables: Tables,
    rows: Sequence[Row],
    bound: float,
    largest: float,
    banks: Banks | None,
    options: dict[str, Any],
) -> Outline:
    """What `build_network` does with the rows, after `Problem` has read them."""
    z, f, h, g = map(_column, zip(*rows, strict=True))
    problem: Any = SimpleNamespace(
        activation=tables.activation,
        format=tables.activation.format,
        inputs=1,
        x=z[:, None],
        f=f,
        h=h,
        g=g[:, None],
        leading_rows=list(range(len(rows))),
        has_several_losses=False,
        largest_upstream=bound,
        largest_value=largest,
    )
    builder = _OutliningBuilder(tables, bound, largest, banks)
    with (
        standing_in(
            builders,
            _require_values_within_limit=lambda *_: None,
            _estimate_units=lambda *_: 0,
            Circuit=builder.new_circuit,
            Detectors=_OutliningBuilder.new_detectors,
            plan_banks=builder.plan_banks,
            gradient_terms=_OutliningBuilder.gradient_terms,
            value_terms=_OutliningBuilder.value_terms,
        ),
        standing_in(
            banks_module,
            bank_miss=_OutliningBuilder.bank_miss,
            bank_units=_OutliningBuilder.bank_units,
        ),
    ):
        built: object = build_network(problem, **options)
    if built is not builder.outline:
        raise Malformed("the builder returns another network than its gadgets make")
    return builder.outline


def _compare_outlines(
    tables: Tables, banks: Banks | None, count: int, bound: float, largest: float, **numbers: float
) -> None:
    rows = [Row(*(numbers[f"{name}{row}"] for name in Row._fields)) for row in range(count)]
    expected = expected_outline(rows, bound, banks, signal_level(tables.points))
    for options in BUILD_OPTIONS:
        built = _built_outline(tables, rows, bound, largest, banks, options)
        if built.gadgets != expected.gadgets or built.output != expected.output:
            raise Malformed("the builder calls other gadgets, or in another order")


def _blame(count: int, region: Region, cause: str) -> Broken:
    rows = [{name: region[f"{name}{row}"] for name in Row._fields} for row in range(count)]
    return Broken(f"outline: {cause}", [*rows, {"f": region["largest"]}], region["bound"])


def check_outlines(tables: Tables) -> Iterator[int]:
    """The builder follows the expected outline on every table of up to `MOST_ROWS` rows."""
    sharings_of = defaultdict(list)
    for sharing in tables.sharings:
        sharings_of[sharing.banks].append(sharing)
    for banks, sharings in sharings_of.items():
        largest = max(sharing.largest for sharing in sharings)
        region = {
            "bound": [sharing.bound for sharing in sharings],
            "largest": sorted({abs(f) for f in tables.f if abs(f) <= largest}),
        }
        for count in range(1, MOST_ROWS + 1):
            region |= {f"{name}{count - 1}": getattr(tables, name) for name in Row._fields}
            compare = partial(_compare_outlines, tables, banks, count)
            for _ in explore(compare, region, partial(_blame, count)):
                yield 1
