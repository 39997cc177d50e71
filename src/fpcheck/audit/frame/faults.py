"""The differences of one kind, in an audit of a gated activation, of rows or of a cast."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpcheck.audit.frame.changes import FaultKey
from fpcheck.audit.frame.policy import Standing
from fpcheck.audit.frame.severity import Size, whole_or_none
from fpcheck.audit.ranges import Range, hex_ranges


@dataclass(frozen=True, kw_only=True)
class Reach:
    """How far a fault reaches on the inputs that do not depend on the kernel.

    Baselines compare that, since where a search goes does depend on it.
    """

    count: int
    ulps: float
    size: Size
    ranges: dict[str, list[Range]]

    def as_json(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "ulps": whole_or_none(self.ulps),
            **self.size.as_json(),
            "ranges": {name: hex_ranges(ranges) for name, ranges in self.ranges.items()},
        }


@dataclass(frozen=True, kw_only=True)
class KernelFault:
    """`count` results differ in one way (`kind`), in the value or in a gradient (`of`).

    `inputs`, `got`, `expected` and `details` are the gravest example. `ulps` and `size` are the
    largest among all the results, and `ranges` cover each input of them. `where` and `at` are
    words to show in place of `ranges` and `inputs`.
    """

    kind: str
    of: str
    standing: Standing
    count: int
    inputs: dict[str, float]
    got: float
    expected: float
    ulps: float
    size: Size
    ranges: dict[str, list[Range]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    survey: Reach | None = None
    where: str | None = None
    at: str | None = None
    note: str | None = None
    reproducer: str | None = None

    @property
    def x(self) -> float:
        return self.inputs.get("x", math.nan)

    @property
    def fails(self) -> bool:
        return self.standing == "fault"

    @property
    def severity(self) -> str:
        return self.size.severity.label

    @property
    def key(self) -> FaultKey:
        return FaultKey(kind=self.kind, of=self.of)

    def hex_example(self) -> dict[str, str]:
        example = self.inputs | {"got": self.got, "expected": self.expected}
        return {name: float(number).hex() for name, number in example.items()}

    def as_json(self) -> dict[str, Any]:
        stored = {
            "kind": self.kind,
            "of": self.of,
            "count": self.count,
            **self.size.as_json(),
            **self.hex_example(),
            **{name: _stored(detail) for name, detail in self.details.items()},
            "ulps": whole_or_none(self.ulps),
            "ranges": {name: hex_ranges(ranges) for name, ranges in self.ranges.items()},
        }
        texts = {"where": self.where, "note": self.note, "reproducer": self.reproducer}
        stored |= {name: text for name, text in texts.items() if text}
        if self.survey and self.fails:
            stored["survey"] = self.survey.as_json()
        return stored


def _stored(detail: Any) -> Any:
    """Floats are stored in hex, also in a list or an array."""
    if isinstance(detail, np.ndarray | np.generic):
        detail = detail.tolist()
    if isinstance(detail, list | tuple):
        return [_stored(member) for member in detail]
    return detail.hex() if isinstance(detail, float) else detail
