"""The table that ends a run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fpcheck.campaign.reports.records import Line
from fpcheck.conformance import coverage
from fpcheck.conformance import portability as survival
from fpcheck.harness.results import Result
from fpcheck.reference import THEOREM_ACTIVATIONS
from fpcheck.reference.constructions.selection import describe_limits
from fpcheck.support.columns import aligned, by_width, short_name

_FIRST = (
    "theorem-3.1",
    "theorem-3.2",
    "lemma-3.4",
    "lemma-3.5",
    "composition",
    "necessity",
    "distinguishability",
)
_CROSS_CHECKS = "the lemmas, on the engine"
_MOST_FORMATS_LISTED = 7


def _formats(names: Iterable[str]) -> str:
    short = [short_name(it) for it in sorted(set(names) - {"generic"}, key=by_width)]
    if len(short) > _MOST_FORMATS_LISTED:
        short = [f"{len(short)} formats"]
    return " ".join(short + ["generic"] * ("generic" in names))


def _activations(names: set[str]) -> str:
    if names >= set(THEOREM_ACTIVATIONS):
        return ", ".join(["all six", *sorted(names - set(THEOREM_ACTIVATIONS))])
    return ", ".join(sorted(names)) or "-"


def _shapes(results: Sequence[Result]) -> list[str]:
    """The lines of a large trial's note after the first, which say what it covered."""
    formats: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for result in sorted(results, key=lambda it: it.statement, reverse=True):
        if result.statement.startswith("engine-") and result.passed:
            for line in (result.note or "").splitlines()[1:]:
                formats[result.statement, line].append(result.format)
    lines = [f"  {name} in {_formats(it)}: {line}" for (name, line), it in formats.items()]
    return [f"Shapes, as {coverage.LEGEND}:", *lines] if lines else []


def summarise(records: Sequence[Line]) -> list[str]:
    """One line for the formats that share a statement, a verdict and their activations.

    The lemmas' cross-checks that passed are gathered under one name.
    """
    results = [
        replace(it, statement=_CROSS_CHECKS, activation=None)
        if it.cross_check and it.passed
        else it
        for it in records
    ]
    cells: defaultdict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for result in results:
        verdict: str = result.verdict
        if not result.passed:
            verdict = f"{verdict} (FAILED)"
        elif verdict == "refuted" and result.statement.startswith(survival.PREFIX):
            verdict = "refuted: our networks need other arithmetic"
        elif verdict == "refuted":
            verdict = "refuted, as it must be"
        elif result.note and (verdict == "exhausted" or result.statement.startswith("engine-")):
            verdict = f"{verdict}: {result.note.splitlines()[0]}"
        cells[result.statement, verdict, result.format].append(result)
    lines: defaultdict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for (statement, verdict, _), cell in cells.items():
        names = _activations({it.activation for it in cell if it.activation})
        lines[statement, verdict, names] += cell

    def order(key: tuple[str, str, str]) -> tuple[object, ...]:
        place = _FIRST.index(key[0]) if key[0] in _FIRST else len(_FIRST)
        return place, key[0] == _CROSS_CHECKS, not key[0].startswith("gadget"), key

    rows = [("statement", "formats", "activations", "verdict", "cases", "inputs")]
    for statement, verdict, names in sorted(lines, key=order):
        line = lines[statement, verdict, names]
        inputs = sum(it.inputs or 0 for it in line)
        counts = f"{sum(it.cases for it in line):,}", f"{inputs:,}" if inputs else "-"
        rows.append((statement, _formats([it.format for it in line]), names, verdict, *counts))
    causes = {
        it.note for it in results if it.statement.startswith("engine-") and it.verdict == "refuted"
    }
    notes = _shapes(results) + [f"Likely cause: {cause}" for cause in sorted(map(str, causes))]
    if any(result.statement in ("theorem-3.1", "lemma-3.4", "composition") for result in results):
        notes = describe_limits() + notes
    return aligned(rows, numeric=2) + notes
