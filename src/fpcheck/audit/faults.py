"""Faults: the differences of one kind, with their count, their ranges and their worst example."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.frame.changes import FaultKey
from fpcheck.audit.observations import QUANTITIES, VALUE, Observation
from fpcheck.audit.ranges import Range, hex_ranges, merge_runs, ranges_of, runs_of
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats, Integers, Mask

_MOST_RUNS = 2**13


class Kind(IntEnum):
    """The kinds of difference, gravest first. Those from `KINK` on are reported without failing."""

    NAN = 1
    OVERFLOW = 2
    WRONG_SIGN = 3
    LOST_TAIL = 4
    FLUSHED_SUBNORMAL = 5
    OUT_OF_RANGE = 6
    NOT_MONOTONE = 7
    NOT_REPEATABLE = 8
    DEPENDS_ON_UPSTREAM = 9
    DEPENDS_ON_LAYOUT = 10
    BEYOND_MAX_ULPS = 11
    KINK = 12
    SIGN_OF_ZERO = 13
    LAST_BIT = 14
    NON_FINITE_INPUT = 15

    @property
    def label(self) -> str:
        """Its name in `Fault.kind`, in output and in files."""
        return self.name.lower().replace("_", "-")

    @property
    def fails(self) -> bool:
        return self < Kind.KINK


# These are differences between two calls of the kernel, whatever the correct result is.
INCONSISTENCIES = (Kind.NOT_REPEATABLE, Kind.DEPENDS_ON_UPSTREAM, Kind.DEPENDS_ON_LAYOUT)
_KINDS_BY_LABEL = {kind.label: kind for kind in Kind}


class Extent(NamedTuple):
    """How far a fault reaches: its number of inputs, its largest error, and its runs of inputs."""

    inputs: int
    ulps: float
    runs: Integers

    def covers(self, first: Integers, last: Integers) -> Mask:
        """Whether each range of ordinals lies within one run."""
        if not len(self.runs):
            return np.zeros(len(first), np.bool_)
        run = np.searchsorted(self.runs[:, 0], first, side="right") - 1
        return np.asarray((run >= 0) & (last <= self.runs[run, 1]))

    def as_json(self) -> dict[str, Any]:
        runs = " ".join(f"{first}:{last}" for first, last in self.runs.tolist())
        return {"count": self.inputs, "ulps": _whole_or_none(self.ulps), "runs": runs}


@dataclass(frozen=True)
class Fault:
    """The differences of one `kind` in the value or the derivative (`of`).

    `x`, `got` and `expected` are the worst example, and `ulps` is its error. `ranges` cover every
    input that has the fault. `survey` is its extent on the inputs that do not depend on the kernel.
    """

    kind: str
    of: str
    fails: bool
    count: int
    x: float
    got: float
    expected: float
    ulps: float
    ranges: list[Range]
    survey: Extent | None = None
    neighbour: tuple[float, float] | None = None  # if not monotone: the x before, and its result
    note: str | None = None
    reproducer: str | None = None

    def as_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "kind": self.kind,
            "of": self.of,
            "count": self.count,
            **hex_example(self),
            "ulps": _whole_or_none(self.ulps),
            "ranges": hex_ranges(self.ranges),
        }
        if self.note:
            stored["note"] = self.note
        if self.reproducer:
            stored["reproducer"] = self.reproducer
        if self.survey and self.fails:
            stored["survey"] = self.survey.as_json()
        return stored


def kind_of(fault: Fault) -> Kind:
    return _KINDS_BY_LABEL[fault.kind]


def order_of(fault: Fault) -> int:
    return QUANTITIES.index(fault.of)


def key_of(fault: Fault) -> FaultKey:
    return FaultKey(kind=fault.kind, of=fault.of)


def hex_example(fault: Fault) -> dict[str, str]:
    """The worst example, as files store it."""
    example = {"x": fault.x, "got": fault.got, "expected": fault.expected}
    return {name: float(number).hex() for name, number in example.items()}


def _whole_or_none(ulps: float) -> int | None:
    return int(ulps) if np.isfinite(ulps) else None


class Tally:
    """Gathers faults from observations that come in ascending order."""

    def __init__(self, fmt: Format) -> None:
        self.format = fmt
        self._worst: dict[tuple[Kind, int], Fault] = {}
        self._extents: dict[tuple[Kind, int], Extent] = {}

    def add(self, kind: Kind, order: int, seen: Observation, chosen: Mask, ulps: Floats) -> None:
        """Count the chosen inputs under `kind`. `ulps` has the error of each chosen input."""
        if not len(ulps):
            return
        worst = _worst_example(kind, order, seen, chosen, ulps)
        inputs = len(ulps)
        runs = runs_of(self.format, seen.x, chosen)
        if earlier := self._extents.get((kind, order)):
            worst = min(self._worst[kind, order], worst, key=_rank_as_example)
            inputs += earlier.inputs
            runs = np.concatenate([earlier.runs, runs])
        self._worst[kind, order] = worst
        self._extents[kind, order] = Extent(
            inputs=inputs, ulps=worst.ulps, runs=merge_runs(runs, _MOST_RUNS)
        )

    def faults(self) -> list[Fault]:
        """Gravest first."""
        faults = []
        for key in sorted(self._extents):
            extent = self._extents[key]
            ranges = ranges_of(self.format, extent.runs)
            faults.append(
                replace(self._worst[key], count=extent.inputs, ranges=ranges, survey=extent)
            )
        return faults


def _worst_example(kind: Kind, order: int, seen: Observation, chosen: Mask, ulps: Floats) -> Fault:
    """A fault at one input: of those with the largest error, the one nearest to 1 in size."""
    candidates = np.flatnonzero(chosen)[ulps == ulps.max()]
    index = candidates[_binades_from_one(seen.x[candidates]).argmin()]
    neighbour = None
    if kind == Kind.NOT_MONOTONE:
        neighbour = float(seen.x[index - 1]), float(seen.got[VALUE, index - 1])
    return Fault(
        kind=kind.label,
        of=QUANTITIES[order],
        fails=kind.fails,
        count=1,
        x=float(seen.x[index]),
        got=float(seen.got[order, index]),
        expected=float(seen.expected[order, index]),
        ulps=float(ulps.max()),
        ranges=[],
        neighbour=neighbour,
    )


def _rank_as_example(fault: Fault) -> tuple[float, float]:
    """The least rank is the example that `_worst_example` would choose."""
    return -fault.ulps, float(_binades_from_one(np.array(fault.x)))


def _binades_from_one(x: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.abs(np.log2(np.abs(x))))
