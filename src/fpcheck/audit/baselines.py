"""An earlier audit's JSON as a baseline: what is new, what is worse, and what was fixed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fpcheck.audit.comparison import Comparison
from fpcheck.audit.faults import Errors, Extent
from fpcheck.audit.judge import QUANTITIES, Kind
from fpcheck.audit.stored import read_audit
from fpcheck.harness.results import Result, Verdict

_NOWHERE = Extent(0, 0.0, np.zeros((0, 2), np.int64))
# A baseline without `layouts` shares the same errors out among these kinds by other rules.
_INFERRED_KINDS = (Kind.LOST_TAIL, Kind.FLUSHED_SUBNORMAL, Kind.OUT_OF_RANGE, Kind.BEYOND_MAX_ULPS)


class Change(NamedTuple):
    """A fault or verdict against the baseline. `subject` is "nan in the value", or a statement."""

    subject: str
    state: Literal["new", "worse", "same", "better", "fixed"]
    detail: str = ""

    @property
    def fails(self) -> bool:
        return self.state in ("new", "worse")


class Baseline(NamedTuple):
    """`families` are those of the layouts that ran, or None if the file does not say."""

    extents: dict[str, Extent]
    verdicts: dict[str, tuple[Verdict, bool]]
    families: list[str] | None


def subject_of(kind: str, of: str) -> str:
    return f"{kind} in the {of}"


def read_baseline(path: Path, conditions: dict[str, Any]) -> Baseline:
    """The baseline, if it was made under the same `conditions`."""
    stored = read_audit(path, conditions)
    extents = {
        subject_of(fault.kind, fault.of): fault.survey.extent() if fault.survey else _NOWHERE
        for fault in stored.faults
    }
    verdicts = {result.statement: (result.verdict, result.passed) for result in stored.results}
    if stored.layouts is None:
        return Baseline(extents, verdicts, None)
    return Baseline(extents, verdicts, [row.family for row in stored.layouts if row.run])


def _compare(subject: str, now: Extent, before: Extent) -> Change:
    if now.inputs > before.inputs:
        return Change(subject, "worse", f"{now.inputs:,} inputs, was {before.inputs:,}")
    if now.ulps > before.ulps:
        return Change(subject, "worse", f"up to {now.ulps:,.0f} ulps, was {before.ulps:,.0f}")
    if not before.covers(*now.runs.T).all():
        return Change(subject, "worse", "on inputs that did not have it")
    if now.inputs < before.inputs:
        return Change(subject, "better", f"{now.inputs:,} inputs, was {before.inputs:,}")
    if now.ulps < before.ulps:
        return Change(subject, "better", f"up to {now.ulps:,.0f} ulps, was {before.ulps:,.0f}")
    return Change(subject, "same")


def _fault_changes(baseline: Baseline, comparison: Comparison) -> dict[str, Change]:
    now = {subject_of(fault.kind, fault.of): fault for fault in comparison.faults if fault.fails}
    found = {}
    for subject, fault in now.items():
        if subject in baseline.extents:
            found[subject] = _compare(subject, fault.survey or _NOWHERE, baseline.extents[subject])
        else:
            found[subject] = Change(subject, "new", f"{fault.count:,} inputs")
    checked = QUANTITIES[: len(comparison.compared)]
    for subject in baseline.extents:
        if subject not in now and subject.split()[-1] in checked:
            found[subject] = Change(subject, "fixed")
    return found


def _are_all_known(errors: Errors, extents: list[Extent]) -> bool:
    known = np.zeros(len(errors.places), np.bool_)
    for extent in extents:
        known |= extent.covers(errors.places, errors.places) & (errors.ulps <= extent.ulps)
    return bool(known.all())


def _renamed(baseline: Baseline, comparison: Comparison, found: dict[str, Change]) -> list[str]:
    """The subjects that differ only because known errors have moved from one kind to another."""
    renamed = []
    for of in QUANTITIES:
        subjects = {subject_of(kind.label, of): kind.label for kind in _INFERRED_KINDS}
        extents = [baseline.extents[name] for name in subjects if name in baseline.extents]
        changed = [name for name in subjects if name in found and found[name].state != "same"]
        errors = [
            comparison.errors.get((subjects[name], of)) for name in changed if found[name].fails
        ]
        if extents and errors and all(new and _are_all_known(new, extents) for new in errors):
            renamed += changed
    return renamed


def _kernel_changes(baseline: Baseline, comparison: Comparison) -> Iterator[Change]:
    found = _fault_changes(baseline, comparison)
    if baseline.families is None:
        for subject in _renamed(baseline, comparison, found):
            found[subject] = Change(subject, "same", "known errors, under other kinds")
    for subject, change in found.items():
        is_about_layouts = subject.startswith(Kind.DEPENDS_ON_LAYOUT.label)
        if change.fails and is_about_layouts and baseline.families is None:
            change = change._replace(detail=f"{change.detail}; the baseline tried fewer layouts")
        yield change
    for coverage in comparison.coverage:
        if not coverage.run and coverage.family in (baseline.families or []):
            yield Change(coverage.family, "worse", "the baseline ran them, and this audit does not")


def changes(
    baseline: Baseline, comparison: Comparison | None, results: Sequence[Result]
) -> list[Change]:
    """Each failing fault and verdict, of then or of now. Only the surveyed inputs are compared."""
    found = list(_kernel_changes(baseline, comparison)) if comparison else []
    checked = {result.statement for result in results}
    for name in baseline.verdicts:
        if name.startswith("kernel-") and name not in checked:
            found.append(Change(name, "worse", "the baseline checked it, and this audit does not"))
    for result in results:
        if result.statement.startswith("kernel-") and result.verdict != "unknown":
            continue
        verdict, passed = baseline.verdicts.get(result.statement, ("not checked", True))
        if not result.passed:
            state: Any = "same" if verdict == result.verdict else "new" if passed else "worse"
            found.append(Change(result.statement, state, f"{result.verdict}, was {verdict}"))
        elif not passed:
            found.append(Change(result.statement, "fixed", f"{result.verdict}, was {verdict}"))
    return found
