"""Faults: the differences of one kind, with their count, their ranges and their worst example."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.frame.changes import FaultKey
from fpcheck.audit.frame.policy import Standing
from fpcheck.audit.frame.severity import NO_ERROR, Size, whole_or_none
from fpcheck.audit.kinds import KINDS_BY_LABEL, Kind
from fpcheck.audit.observations import QUANTITIES
from fpcheck.audit.ranges import Range, hex_ranges
from fpcheck.reference.arrays import Integers, Mask


class Example(NamedTuple):
    x: float
    got: float
    expected: float

    def as_json(self) -> dict[str, str]:
        return {name: float(number).hex() for name, number in self._asdict().items()}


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
        return {"count": self.inputs, "ulps": whole_or_none(self.ulps), "runs": runs}


@dataclass(frozen=True)
class Fault:
    """The differences of one `kind` in the value or the derivative (`of`).

    `x`, `got` and `expected` are the example with the most `ulps`, and `gravest` is the one that
    decides the severity. `ranges` cover every input that has the fault. `survey` is its extent on
    the inputs that do not depend on the kernel.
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
    standing: Standing = "fault"
    size: Size = NO_ERROR
    gravest: Example | None = None

    @property
    def severity(self) -> str:
        return self.size.severity.label

    @property
    def worst(self) -> Example:
        return Example(x=self.x, got=self.got, expected=self.expected)

    def as_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "kind": self.kind,
            "of": self.of,
            "count": self.count,
            **hex_example(self),
            "ulps": whole_or_none(self.ulps),
            "ranges": hex_ranges(self.ranges),
            **self.size.as_json(),
            "gravest": (self.gravest or self.worst).as_json(),
        }
        if self.note:
            stored["note"] = self.note
        if self.reproducer:
            stored["reproducer"] = self.reproducer
        if self.survey and self.fails:
            stored["survey"] = self.survey.as_json()
        return stored


def kind_of(fault: Fault) -> Kind:
    return KINDS_BY_LABEL[fault.kind]


def order_of(fault: Fault) -> int:
    return QUANTITIES.index(fault.of)


def key_of(fault: Fault) -> FaultKey:
    return FaultKey(kind=fault.kind, of=fault.of)


def hex_example(fault: Fault) -> dict[str, str]:
    """The worst example, as files store it."""
    return fault.worst.as_json()
