"""A `KernelAudit` against an earlier one: what is new, what is worse, and what was fixed."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fpcheck.audit.frame.changes import (
    Change,
    FaultKey,
    State,
    compare_extents,
    require_same_conditions,
)
from fpcheck.audit.frame.faults import KernelFault, Reach
from fpcheck.audit.frame.findings import KernelAudit
from fpcheck.audit.frame.severity import Severity
from fpcheck.harness.documents import read_document, validated
from fpcheck.support.texts import counted

_EXPONENT = "[+-](102[0-3]|10[01][0-9]|[0-9]{1,3})"  # any that float64 has
_Hex = Annotated[str, Meta(pattern=rf"^-?(inf|0x[01]\.[0-9a-f]{{1,13}}p{_EXPONENT})$")]


class _StoredReach(Struct):
    """`ulps` is None for an infinite error."""

    count: Annotated[int, Meta(ge=0)]
    ulps: float | None
    ranges: dict[str, list[tuple[_Hex, _Hex]]]

    def covers(self, reach: Reach) -> bool:
        for name, ranges in reach.ranges.items():
            known = [tuple(map(float.fromhex, ends)) for ends in self.ranges.get(name, [])]
            for low, high in ranges:
                if not any(first <= low and high <= last for first, last in known):
                    return False
        return True


class _StoredFault(Struct):
    kind: str
    of: str
    severity: Literal["negligible", "minor", "moderate", "grave"]
    survey: _StoredReach | None = None


class _StoredResult(Struct):
    statement: str


class _StoredConditions(Struct):
    audit: dict[str, Any]


class Baseline(Struct):
    results: list[_StoredResult]
    faults: list[_StoredFault]


def read_baseline(path: Path, conditions: Mapping[str, Any]) -> Baseline:
    """The stored audit, which must have been made under the same `conditions`."""
    stored = read_document(path)
    complaint = f"{path}: not an audit's results, as `audit --json` writes them"
    require_same_conditions(path, validated(stored, _StoredConditions, complaint).audit, conditions)
    return validated(stored, Baseline, complaint)


def changes_since(baseline: Baseline, audit: KernelAudit) -> list[Change]:
    known = {FaultKey(kind=fault.kind, of=fault.of): fault for fault in baseline.faults}
    changes = [_change_of(fault, known.get(fault.key)) for fault in audit.faults]

    checked = {result.statement for result in audit.results}
    left_out = [result.statement for result in baseline.results if result.statement not in checked]
    detail = "the baseline checked it, and this audit does not"
    changes += [Change(subject=statement, state="worse", detail=detail) for statement in left_out]
    if not left_out:  # or else a fault may be gone only because nothing looked for it
        found = {fault.key for fault in audit.faults}
        changes += [Change(subject=str(key), state="fixed") for key in known if key not in found]
    return changes


def _change_of(fault: KernelFault, before: _StoredFault | None) -> Change:
    subject = str(fault.key)
    if before is None:
        return Change(subject=subject, state="new", detail=counted(fault.count, "result"))
    if fault.size.severity > Severity[before.severity.upper()]:
        detail = f"{fault.severity}, was {before.severity}"
        return Change(subject=subject, state="worse", detail=detail)
    state, detail = _compare_reach(fault.survey, before.survey)
    return Change(subject=subject, state=state, detail=detail)


def _compare_reach(now: Reach | None, before: _StoredReach | None) -> tuple[State, str]:
    """A fault that only a search found has no reach."""
    before = before or _StoredReach(count=0, ulps=0.0, ranges={})
    count, ulps = (now.count, now.ulps) if now else (0, 0.0)
    return compare_extents(
        counts=(count, before.count),
        ulps=(ulps, math.inf if before.ulps is None else before.ulps),
        has_spread=now is not None and not before.covers(now),
        noun="result",
    )
