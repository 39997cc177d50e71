"""What a baseline needs of the file that `audit --json` writes."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from fpcheck.audit.faults import Extent
from fpcheck.harness.documents import read_document
from fpcheck.harness.results import Verdict
from fpcheck.reference import BadInput

_Count = Annotated[int, Meta(ge=0)]
_RUN = "-?[0-9]{1,19}:-?[0-9]{1,19}"


class Conditions(Struct):
    formula: str
    format: str
    max_ulps: int | float
    sweep: str | None


class Survey(Struct):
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
        runs = np.array(self._ends(), np.int64).reshape(-1, 2)
        return Extent(self.count, math.inf if self.ulps is None else self.ulps, runs)


class StoredFault(Struct):
    kind: str
    of: Literal["value", "derivative"]
    survey: Survey | None = None


class StoredResult(Struct):
    statement: str
    verdict: Verdict
    passed: bool


class StoredCoverage(Struct):
    family: str
    run: _Count


class StoredAudit(Struct):
    audit: Conditions
    results: list[StoredResult]
    faults: list[StoredFault] = []
    layouts: list[StoredCoverage] | None = None


def read_audit(path: Path, conditions: dict[str, Any]) -> StoredAudit:
    """The stored audit, if it was made under the same `conditions`."""
    try:
        stored = msgspec.convert(read_document(path), StoredAudit)
    except msgspec.ValidationError as error:
        raise BadInput(
            f"{path}: not an audit's results, as `audit --json` writes them: {error!s:.160}"
        ) from None
    for key, ours in conditions.items():
        if (theirs := getattr(stored.audit, key)) != ours:
            raise BadInput(f"{path}: its {key} is {theirs!r:.80}, but this audit's is {ours!r}")
    return stored
