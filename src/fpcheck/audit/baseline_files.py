"""Reading what a baseline needs from the file that `audit --json` writes."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from fpcheck.audit.faults import Extent
from fpcheck.audit.frame.changes import FaultKey, require_same_conditions
from fpcheck.harness.documents import read_document, validated
from fpcheck.harness.results import Verdict

_Count = Annotated[int, Meta(ge=0)]
_RUN = "-?[0-9]{1,19}:-?[0-9]{1,19}"


class _StoredConditions(Struct):
    formula: str
    format: str
    max_ulps: int | float
    sweep: str | None


class _StoredExtent(Struct):
    """`ulps` is None for an infinite error. `runs` is written "first:last first:last"."""

    count: _Count
    ulps: Annotated[float, Meta(ge=0)] | None
    runs: Annotated[str, Meta(pattern=f"^{_RUN}( {_RUN})*$")]

    def __post_init__(self) -> None:
        ends = self._ends()
        if ends != sorted(ends) or max(map(abs, ends)) >= 2**63:
            raise ValueError("Expected ascending runs of ordinals")

    def _ends(self) -> list[int]:
        return [int(end) for end in self.runs.replace(":", " ").split()]

    def extent(self) -> Extent:
        return Extent(
            inputs=self.count,
            ulps=math.inf if self.ulps is None else self.ulps,
            runs=np.array(self._ends(), np.int64).reshape(-1, 2),
        )


class _StoredFault(Struct):
    kind: str
    of: Literal["value", "derivative"]
    survey: _StoredExtent | None = None


class StoredResult(Struct):
    statement: str
    verdict: Verdict
    passed: bool


class _StoredCoverage(Struct):
    family: str
    run: _Count


class _StoredAudit(Struct):
    audit: _StoredConditions
    results: list[StoredResult]
    faults: list[_StoredFault] = []
    layouts: list[_StoredCoverage] | None = None


class Baseline(NamedTuple):
    """An earlier audit. A fault that only its search found has no extent.

    `families` are those of the layouts that ran, or None if the file has no key `layouts`.
    """

    extents: dict[FaultKey, Extent | None]
    results: dict[str, StoredResult]  # by statement
    families: list[str] | None


def read_baseline(path: Path, conditions: dict[str, Any]) -> Baseline:
    """The stored audit, which must have been made under the same `conditions`."""
    document = read_document(path)
    complaint = f"{path}: not an audit's results, as `audit --json` writes them"
    stored = validated(document, _StoredAudit, complaint)
    require_same_conditions(path, document["audit"], conditions)

    extents = {
        FaultKey(kind=fault.kind, of=fault.of): fault.survey.extent() if fault.survey else None
        for fault in stored.faults
    }
    families = None
    if stored.layouts is not None:
        families = [coverage.family for coverage in stored.layouts if coverage.run]
    results = {result.statement: result for result in stored.results}
    return Baseline(extents=extents, results=results, families=families)
