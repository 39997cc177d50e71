"""An audit against an earlier one: what is new, what is worse, and what was fixed."""

from collections.abc import Sequence

import numpy as np

from fpcheck.audit.accuracy.measuring import Errors
from fpcheck.audit.baseline_files import Baseline, StoredResult
from fpcheck.audit.comparison import KERNEL_STATEMENTS, Comparison
from fpcheck.audit.faults import Extent, key_of
from fpcheck.audit.frame.changes import Change, FaultKey, State, compare_extents
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import QUANTITIES
from fpcheck.harness.results import Result

_NOWHERE = Extent(inputs=0, ulps=0.0, runs=np.zeros((0, 2), np.int64))
# A baseline without the key `layouts` divides the same errors among these kinds by other rules.
_INFERRED_KINDS = (Kind.LOST_TAIL, Kind.FLUSHED_SUBNORMAL, Kind.OUT_OF_RANGE, Kind.BEYOND_MAX_ULPS)


def changes_since(
    baseline: Baseline, comparison: Comparison | None, results: Sequence[Result]
) -> list[Change]:
    """A change for each fault and verdict that fails in either audit, and each check left out."""
    changes = []
    if comparison is not None:
        fault_changes = _fault_changes(baseline, comparison)
        if baseline.families is None:
            fault_changes = _allowing_for_other_rules(fault_changes, baseline, comparison)
        changes += list(fault_changes.values())
        changes += _families_left_out(baseline, comparison)
    changes += _statements_left_out(baseline, results)
    for result in results:
        if change := _verdict_change(result, baseline.results.get(result.statement)):
            changes.append(change)
    return changes


def _fault_changes(baseline: Baseline, comparison: Comparison) -> dict[FaultKey, Change]:
    """Only the surveyed or swept inputs are compared."""
    changes = {}
    for fault in comparison.faults:
        if not fault.fails:
            continue
        key = key_of(fault)
        if key in baseline.extents:
            before = baseline.extents[key] or _NOWHERE
            state, detail = _compare_extents(now=fault.survey or _NOWHERE, before=before)
        else:
            state, detail = "new", f"{fault.count:,} inputs"
        changes[key] = Change(subject=str(key), state=state, detail=detail)

    checked_quantities = QUANTITIES[: len(comparison.compared)]
    for key in baseline.extents:
        if key not in changes and key.of in checked_quantities:
            changes[key] = Change(subject=str(key), state="fixed")
    return changes


def _compare_extents(*, now: Extent, before: Extent) -> tuple[State, str]:
    return compare_extents(
        counts=(now.inputs, before.inputs),
        ulps=(now.ulps, before.ulps),
        has_spread=not before.covers(now.runs[:, 0], now.runs[:, 1]).all(),
        noun="input",
    )


def _allowing_for_other_rules(
    changes: dict[FaultKey, Change], baseline: Baseline, comparison: Comparison
) -> dict[FaultKey, Change]:
    """The changes since a baseline without the key `layouts`, which also tried fewer layouts."""
    allowed = dict(changes)
    for quantity in QUANTITIES:
        for key in _moved_between_kinds(quantity, changes, baseline, comparison):
            detail = "known errors, under other kinds"
            allowed[key] = Change(subject=str(key), state="same", detail=detail)
    for key, change in changes.items():
        if key.kind == Kind.DEPENDS_ON_LAYOUT.label and change.fails:
            detail = f"{change.detail}; the baseline tried fewer layouts"
            allowed[key] = change._replace(detail=detail)
    return allowed


def _moved_between_kinds(
    quantity: str, changes: dict[FaultKey, Change], baseline: Baseline, comparison: Comparison
) -> list[FaultKey]:
    """The faults that differ only because known errors have moved from one kind to another."""
    keys = [FaultKey(kind=kind.label, of=quantity) for kind in _INFERRED_KINDS]
    known = [baseline.extents[key] or _NOWHERE for key in keys if key in baseline.extents]
    changed = [key for key in keys if key in changes and changes[key].state != "same"]
    failing = [key for key in changed if changes[key].fails]
    if not known or not failing:
        return []
    for key in failing:
        if key not in comparison.errors or not _are_all_within(comparison.errors[key], known):
            return []
    return changed


def _are_all_within(errors: Errors, extents: list[Extent]) -> bool:
    is_within = np.zeros(len(errors.ordinals), np.bool_)
    for extent in extents:
        is_within |= extent.covers(errors.ordinals, errors.ordinals) & (errors.ulps <= extent.ulps)
    return bool(is_within.all())


def _families_left_out(baseline: Baseline, comparison: Comparison) -> list[Change]:
    ran_before = baseline.families or []
    detail = "the baseline ran them, and this audit does not"
    return [
        Change(subject=coverage.family, state="worse", detail=detail)
        for coverage in comparison.coverage
        if coverage.run == 0 and coverage.family in ran_before
    ]


def _statements_left_out(baseline: Baseline, results: Sequence[Result]) -> list[Change]:
    checked = {result.statement for result in results}
    detail = "the baseline checked it, and this audit does not"
    return [
        Change(subject=statement, state="worse", detail=detail)
        for statement in KERNEL_STATEMENTS
        if statement in baseline.results and statement not in checked
    ]


def _verdict_change(result: Result, before: StoredResult | None) -> Change | None:
    if result.statement in KERNEL_STATEMENTS and result.verdict != "unknown":
        return None  # the kernel's faults are compared one by one
    verdict_before = before.verdict if before else "not checked"
    failed_before = before is not None and not before.passed
    if result.passed and not failed_before:
        return None

    state: State
    if result.passed:
        state = "fixed"
    elif result.verdict == verdict_before:
        state = "same"
    elif failed_before:
        state = "worse"
    else:
        state = "new"
    detail = f"{result.verdict}, was {verdict_before}"
    return Change(subject=result.statement, state=state, detail=detail)
