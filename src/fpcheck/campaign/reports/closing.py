"""The table that ends a run."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from fpcheck.campaign.reports.records import Line
from fpcheck.conformance import coverage, statements
from fpcheck.reference import THEOREM_ACTIVATIONS
from fpcheck.reference.constructions.selection import describe_limits
from fpcheck.support.columns import aligned, by_width, short_name

_FIRST_STATEMENTS = (
    "theorem-3.1",
    "theorem-3.2",
    "lemma-3.4",
    "lemma-3.5",
    "composition",
    "necessity",
    "distinguishability",
)
_LIMITED_STATEMENTS = ("theorem-3.1", "lemma-3.4", "composition")  # by a construction's size
_CROSS_CHECKS = "the lemmas, on the engine"
_GADGET_GROUP = "gadgets"
LIMITS_HEADING = "What the proofs rest on"
_MOST_FORMATS_LISTED = 7
_MOST_GIVEN_TESTS_LISTED = 20


class _RowKey(NamedTuple):
    statement: str
    verdict: str
    activations: str


def statement_order(statement: str) -> int:
    """The paper's main results come first, and all others share the last place."""
    if statement in _FIRST_STATEMENTS:
        return _FIRST_STATEMENTS.index(statement)
    return len(_FIRST_STATEMENTS)


def _formats(names: Sequence[str]) -> str:
    short = [short_name(name) for name in sorted(set(names) - {"generic"}, key=by_width)]
    if len(short) > _MOST_FORMATS_LISTED:
        short = [f"{len(short)} formats"]
    if "generic" in names:
        short.append("generic")
    return " ".join(short)


def _activations(names: set[str]) -> str:
    if names >= set(THEOREM_ACTIVATIONS):
        return ", ".join(["all six", *sorted(names - set(THEOREM_ACTIVATIONS))])
    return ", ".join(sorted(names)) or "-"


def _is_portability(line: Line) -> bool:
    return line.statement in statements.OF_PORTABILITY


def _is_engine_trial(line: Line) -> bool:
    return line.statement in statements.OF_CONFORMANCE


def _verdict(line: Line) -> str:
    if not line.passed:
        return f"{line.verdict} (FAILED)"
    if line.verdict == "refuted" and _is_portability(line):
        return "refuted: our networks need other arithmetic"
    if line.verdict == "refuted":
        return "refuted, as it must be"
    if line.note and (line.verdict == "exhausted" or _is_engine_trial(line)):
        return f"{line.verdict}: {line.note.splitlines()[0]}"
    return line.verdict


def _gathered(lines: Sequence[Line], unfinished: Collection[str]) -> dict[_RowKey, list[Line]]:
    """One row for the formats that share a statement, a verdict and their activations."""
    by_format: defaultdict[tuple[str, str, str], list[Line]] = defaultdict(list)
    for line in lines:
        verdict = _verdict(line)
        if line.test in unfinished:
            verdict += ", then did not finish"
        by_format[line.statement, verdict, line.format].append(line)
    rows: defaultdict[_RowKey, list[Line]] = defaultdict(list)
    for (statement, verdict, _), in_format in by_format.items():
        activations = _activations({line.activation for line in in_format if line.activation})
        rows[_RowKey(statement, verdict, activations)] += in_format
    return rows


def _table(lines: Sequence[Line], unfinished: Collection[str]) -> list[str]:
    gathered = _gathered(lines, unfinished)

    def order(key: _RowKey) -> tuple[object, ...]:
        is_gadget = gathered[key][0].chapter == _GADGET_GROUP
        return statement_order(key.statement), key.statement == _CROSS_CHECKS, not is_gadget, key

    rows = [["statement", "formats", "activations", "verdict", "cases", "inputs"]]
    for key in sorted(gathered, key=order):
        formats = _formats([line.format for line in gathered[key]])
        cases = sum(line.cases for line in gathered[key])
        inputs = sum(line.inputs or 0 for line in gathered[key])
        counts = f"{cases:,}", f"{inputs:,}" if inputs else "-"
        rows.append([key.statement, formats, key.activations, key.verdict, *counts])
    return aligned(rows, numeric=2)


def _limit(lines: Sequence[Line]) -> list[str]:
    if not any(line.statement in _LIMITED_STATEMENTS for line in lines):
        return []
    return describe_limits()


def _shapes(trials: Sequence[Line]) -> list[str]:
    """The note of a large trial says what it covered, after its first line."""
    formats: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.statement, reverse=True):
        if trial.passed and trial.note:
            for covered in trial.note.splitlines()[1:]:
                formats[trial.statement, covered].append(trial.format)
    if not formats:
        return []
    return [f"Shapes, as {coverage.LEGEND}:"] + [
        f"  {statement} in {_formats(names)}: {covered}"
        for (statement, covered), names in formats.items()
    ]


def limits_of_proofs(lines: Sequence[Line]) -> list[str]:
    """What the proofs cover and assume: each sentence once, after the results that have it."""
    lines_with: defaultdict[str, list[Line]] = defaultdict(list)
    for line in lines:
        if line.verdict == "proved" and line.assumed and not _is_engine_trial(line):
            for sentence in line.assumed.splitlines():
                lines_with[sentence].append(line)
    limits = []
    for sentence, having in lines_with.items():
        names = ", ".join(dict.fromkeys(line.statement for line in having))
        limits.append(f"{names} in {_formats([line.format for line in having])}. {sentence}")
    return limits


def _proof_notes(lines: Sequence[Line]) -> list[str]:
    limits = limits_of_proofs(lines)
    return [f"{LIMITS_HEADING}:", *(f"  {limit}" for limit in limits)] if limits else []


def _assumptions(lines: Sequence[Line]) -> list[str]:
    formats: defaultdict[str, list[str]] = defaultdict(list)
    for line in lines:
        for sentence in (line.assumed or "").splitlines():
            formats[sentence].append(line.format)
    if not formats:
        return []
    return ["How the engine was judged:"] + [
        f"  In {_formats(names)}: {sentence}" for sentence, names in formats.items()
    ]


def _likely_causes(trials: Sequence[Line]) -> list[str]:
    causes = {str(trial.note) for trial in trials if trial.verdict == "refuted"}
    return [f"Likely cause: {cause}" for cause in sorted(causes)]


def _under_common_name(line: Line) -> Line:
    """The lemmas' cross-checks that passed are gathered under one name."""
    if line.cross_check and line.passed:
        return replace(line, statement=_CROSS_CHECKS, activation=None)
    return line


def _is_passed_given_test(line: Line) -> bool:
    """A plain Hypothesis test is its own statement."""
    return line.passed and line.statement == line.test


def _with_few_given_tests(lines: list[Line]) -> list[Line]:
    """Where many have passed, they share one name. The report has each."""
    passed = [line for line in lines if _is_passed_given_test(line)]
    if len(passed) <= _MOST_GIVEN_TESTS_LISTED:
        return lines
    others = [line for line in lines if not _is_passed_given_test(line)]
    return others + [replace(line, statement=f"{len(passed):,} @given tests") for line in passed]


def summarise(results: Sequence[Line], unfinished: Collection[str] = ()) -> list[str]:
    """`unfinished` names the tests whose last round did not end."""
    lines = _with_few_given_tests([_under_common_name(line) for line in results])
    trials = [line for line in lines if _is_engine_trial(line)]
    notes = _limit(lines) + _proof_notes(lines) + _shapes(trials) + _assumptions(trials)
    return _table(lines, unfinished) + notes + _likely_causes(trials)
