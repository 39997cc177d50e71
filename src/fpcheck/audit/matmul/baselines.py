"""An audit of a matmul against an earlier one: what is new, what is worse, and what was fixed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from fpcheck.audit.frame.changes import Change
from fpcheck.audit.matmul.faults import MatmulFault
from fpcheck.harness.documents import read_document, validated
from fpcheck.support.texts import counted


class _StoredFault(Struct):
    kind: str
    trials: dict[str, int]


class _StoredOmission(Struct):
    trials: list[str]


class Baseline(Struct):
    audit: dict[str, Any]
    faults: list[_StoredFault]
    not_run: list[_StoredOmission]


def read_baseline(path: Path) -> Baseline:
    complaint = f"{path}: not the results of `audit matmul --json`"
    return validated(read_document(path), Baseline, complaint)


def changes_since(baseline: Baseline, faults: Sequence[MatmulFault], ran: set[str]) -> list[Change]:
    """Trials are compared one by one, whichever kind of fault each audit put them down to."""
    before = {trial: count for fault in baseline.faults for trial, count in fault.trials.items()}
    untried = {trial for omission in baseline.not_run for trial in omission.trials}
    known_kinds = {fault.kind for fault in baseline.faults}
    changes = [_change_of(fault, before, untried, fault.kind in known_kinds) for fault in faults]

    failing = {trial for fault in faults for trial in fault.trials}
    kinds = {fault.kind for fault in faults}
    for stored in baseline.faults:
        if stored.kind in kinds or stored.trials.keys() & failing:
            continue
        if stored.trials.keys() & ran or not stored.trials:
            changes.append(Change(subject=stored.kind, state="fixed"))
        else:
            changes.append(Change(subject=stored.kind, state="same", detail="not tried again"))
    return changes


def _change_of(
    fault: MatmulFault, before: dict[str, int], untried: set[str], is_known_kind: bool
) -> Change:
    comparable = {trial: count for trial, count in fault.trials.items() if trial not in untried}
    worse = [trial for trial, count in comparable.items() if count > before.get(trial, 0)]
    if not is_known_kind and (worse or not comparable):
        return Change(subject=fault.kind, state="new", detail=counted(fault.count, "result"))
    if worse:
        detail = f"in {counted(len(worse), 'trial')}, such as {worse[0]}"
        return Change(subject=fault.kind, state="worse", detail=detail)
    if any(count < before[trial] for trial, count in comparable.items()):
        return Change(subject=fault.kind, state="better")
    return Change(subject=fault.kind, state="same")
