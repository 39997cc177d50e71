"""An earlier audit's JSON as a baseline: what is new, what is worse, and what was fixed."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fpcheck.audit.faults import Extent, Fault
from fpcheck.props.documents import read_document
from fpcheck.props.results import Result
from fpcheck.reference import BadInput

_NOWHERE = Extent(0, 0.0, np.zeros((0, 2), np.int64))


class Change(NamedTuple):
    """A fault or verdict against the baseline. `subject` is "nan in the value", or a statement."""

    subject: str
    state: Literal["new", "worse", "same", "better", "fixed"]
    detail: str = ""

    @property
    def fails(self) -> bool:
        return self.state in ("new", "worse")


class Baseline(NamedTuple):
    extents: dict[str, Extent]
    verdicts: dict[str, tuple[str, bool]]


def subject_of(kind: str, of: str) -> str:
    return f"{kind} in the {of}"


def _extent(fault: dict[str, Any]) -> Extent:
    if "survey" not in fault:
        return _NOWHERE
    survey = fault["survey"]
    runs = np.array([run.split(":") for run in survey["runs"].split()], np.int64).reshape(-1, 2)
    return Extent(int(survey["count"]), float(survey["ulps"] or math.inf), runs)


def read_baseline(path: Path, conditions: dict[str, Any]) -> Baseline:
    """The baseline, if it was made under the same `conditions`."""
    document = read_document(path)
    try:
        for key, ours in conditions.items():
            if (theirs := document["audit"][key]) != ours:
                raise BadInput(f"{path}: its {key} is {theirs!r:.80}, but this audit's is {ours!r}")
        return Baseline(
            {subject_of(it["kind"], it["of"]): _extent(it) for it in document.get("faults", [])},
            {it["statement"]: (it["verdict"], bool(it["passed"])) for it in document["results"]},
        )
    except (KeyError, TypeError, AttributeError, OverflowError, ValueError) as error:
        if isinstance(error, BadInput):
            raise
        raise BadInput(f"{path}: not an audit's results, as `audit --json` writes them") from None


def _compare(subject: str, now: Extent, before: Extent) -> Change:
    if now.inputs > before.inputs:
        return Change(subject, "worse", f"{now.inputs:,} inputs, was {before.inputs:,}")
    if now.ulps > before.ulps:
        return Change(subject, "worse", f"up to {now.ulps:,.0f} ulps, was {before.ulps:,.0f}")
    if len(now.runs):
        home = np.searchsorted(before.runs[:, 0], now.runs[:, 0], side="right") - 1
        if ((home < 0) | (now.runs[:, 1] > before.runs[home, 1])).any():
            return Change(subject, "worse", "on inputs that did not have it")
    if now.inputs < before.inputs:
        return Change(subject, "better", f"{now.inputs:,} inputs, was {before.inputs:,}")
    if now.ulps < before.ulps:
        return Change(subject, "better", f"up to {now.ulps:,.0f} ulps, was {before.ulps:,.0f}")
    return Change(subject, "same")


def changes(baseline: Baseline, faults: Sequence[Fault], results: Sequence[Result]) -> list[Change]:
    """Each failing fault and verdict, of then or of now. Only the surveyed inputs are compared."""
    found, now = [], {subject_of(it.kind, it.of): it for it in faults if it.fails}
    for subject, fault in now.items():
        if subject in baseline.extents:
            found.append(_compare(subject, fault.survey or _NOWHERE, baseline.extents[subject]))
        else:
            found.append(Change(subject, "new", f"{fault.count:,} inputs"))
    checked = {it.statement for it in results}
    for subject in baseline.extents:
        if subject not in now and f"kernel-{subject.split()[-1]}" in checked:
            found.append(Change(subject, "fixed"))
    for name in baseline.verdicts.keys() - checked:
        if name.startswith("kernel-"):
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
