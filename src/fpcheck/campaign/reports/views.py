"""What every form of a report says: its outcome, its cells, its totals and what has changed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fpcheck.campaign.reports.records import FINISHED, Line, Report, Run

_STRENGTH = ("sampled", "exhausted", "proved", "refuted")
_MOST_CHANGES = 40


class Cell(NamedTuple):
    """A statement with an activation in a format, under its worst or else strongest verdict."""

    verdict: str
    passed: bool
    cases: int
    lines: list[Line]


Place = tuple[str, str, str]  # statement, activation, format


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _worded(it: Line | Cell) -> str:
    return it.verdict + (", as expected" * (it.verdict == "refuted") if it.passed else " (FAILED)")


def cells(lines: list[Line]) -> dict[Place, Cell]:
    grouped: defaultdict[Place, list[Line]] = defaultdict(list)
    for line in lines:
        grouped[line.statement, line.activation or "", line.format].append(line)
    found = {}
    for place, group in grouped.items():
        failed = [it for it in group if not it.passed]
        verdicts = {it.verdict for it in failed or group}
        verdict = next((it for it in _STRENGTH[::-1] if it in verdicts), "unknown")
        found[place] = Cell(verdict, not failed, sum(it.cases for it in group), group)
    return found


def _tally(report: Report) -> str:
    """The headline's first sentence, without its full stop."""
    failed = sum(not it.passed for it in cells(report.results).values())
    cases = counted(sum(it.cases for it in report.results), "case")
    if carried := sum(it.cases for it in report.results if it.carried):
        cases += f" ({carried:,} of them carried over)"
    if failed or report.finds:
        finds = counted(len(report.finds) or failed, "find")
        return f"{finds} in {cases}; {counted(failed, 'cell')} failed"
    if report.lines:
        return f"No find in {cases}"
    return "Nothing ran" if report.is_whole else "No result"


def outcome(report: Report) -> str:
    """The headline: what was checked, what was found, and what is missing."""
    headline = _tally(report)
    if report.not_run:
        tests = {it.test or f"{it.statement}[{it.format}]" for it in report.results}
        total = counted(len(tests | set(report.not_run)), "test")
        headline += f", with {len(report.not_run):,} of {total} not run"
        if tests & set(report.not_run):
            headline += " in full"
    if not report.is_whole:
        headline += ", but the report is not whole"
    engines = dict.fromkeys(run.engine for run in report.runs)
    if any(engines):
        subjects = (f"engine {name}" if name else "the suite" for name in engines)
        subject = ", ".join(subjects)
        headline = f"{subject[0].upper()}{subject[1:]}: {headline}"
    return f"{headline}."


def narrowings(report: Report) -> list[str]:
    """The options that kept the runs from being the whole suite."""
    found = []
    for run in report.runs:
        chosen = [it for it in run.options if not it.startswith("--fpcheck-engine=")]
        if text := " ".join([*chosen, run.selection]).strip():
            found.append(f"Run with {text}")
    return list(dict.fromkeys(found))


def warnings(report: Report) -> Iterator[str]:
    """What a reader must know before trusting the outcome."""
    if missing := report.missing_shards:
        yield f"Missing: shard {', '.join(missing[:20])}{', ...' * (len(missing) > 20)}."
    if len({(it.code, it.selection, *it.options) for it in report.runs if it.shard[1] > 1}) > 1:
        yield "The shards differ in options or in code, so some tests may be in none of them."
    for run in report.runs:
        if run.state != FINISHED:
            yield f"The run with seed {run.seed} did not finish: {run.state}."
        yield from run.notes


def not_run(report: Report) -> dict[str, list[str]]:
    """The tests, by reason."""
    reasons: defaultdict[str, list[str]] = defaultdict(list)
    for test, reason in sorted(report.not_run.items()):
        reasons[reason].append(test)
    return reasons


def reached(report: Report) -> str | None:
    watched = report.reached["watched"]
    counts = [
        f"{name} {count:,}" for name, count in sorted(report.reached.items()) if name != "watched"
    ]
    return (
        f"Of {counted(watched, 'watched case')}, these reached: {', '.join(counts)}."
        if watched
        else None
    )


def totals(report: Report) -> list[list[str]]:
    """By statement: cases, and cases an hour of the run. The first row is the head."""
    hours = max((it.seconds for it in report.runs), default=0) / 3600
    grouped: defaultdict[str, list[Line]] = defaultdict(list)
    for line in report.results:
        grouped[line.statement].append(line)
    rows = [["statement", "verdicts", "cases", "inputs", "cases an hour"]]
    for statement, lines in sorted(grouped.items()):
        verdicts = {_worded(it) for it in lines}
        rate = f"{sum(it.cases for it in lines if not it.carried) / hours:,.0f}" if hours else "-"
        counts = sum(it.cases for it in lines), sum(it.inputs or 0 for it in lines)
        rows.append([statement, ", ".join(sorted(verdicts)), *(f"{it:,}" for it in counts), rate])
    return rows


def describe(run: Run) -> str:
    shard = f"Shard {run.shard[0]}/{run.shard[1]}, seed" if run.shard[1] > 1 else "Seed"
    length = f"{run.seconds / 60:.1f} min" if run.seconds < 7200 else f"{run.seconds / 3600:.1f} h"
    line = f"{shard} {run.seed}: {length} from {run.started} on {counted(run.workers, 'worker')}"
    line += f", busy {run.worker_use:.0%}" if run.hours else ""
    line += f", at most {max(it[1] for it in run.memory):,.0f} MiB each" if run.memory else ""
    return f"{line}."


def _versions(report: Report) -> dict[str, str]:
    return {
        name: str(value) for run in report.runs for it in run.machines for name, value in it.items()
    }


def changes(earlier: Report, report: Report) -> list[str]:
    """Cells whose verdict differs, finds that came or went, and other versions."""
    before, after = cells(earlier.results), cells(report.results)
    found = [
        f"New find: {it.message}" for bug, it in report.finds.items() if bug not in earlier.finds
    ]
    found += [
        f"Not found again: {it.message}"
        for bug, it in earlier.finds.items()
        if bug not in report.finds
    ]
    old, new = _versions(earlier), _versions(report)
    found += [f"{it}: {old[it]}, now {new[it]}" for it in new if old.get(it, new[it]) != new[it]]
    if earlier.runs and report.runs and earlier.runs[0].code != report.runs[0].code:
        found += ["fpcheck's source has changed"]
    differing = [it for it in after if it in before and before[it][:2] != after[it][:2]]
    differing.sort(key=lambda it: (before[it].passed == after[it].passed, after[it].passed, it))
    for place in differing[:_MOST_CHANGES]:
        was, now = _worded(before[place]), _worded(after[place])
        found += [f"{' '.join(filter(None, place))}: {was}, now {now}"]
    for count, words in (
        (len(differing) - _MOST_CHANGES, "more with another verdict"),
        (len(after.keys() - before.keys()), "new"),
        (len(before.keys() - after.keys()), "not run this time"),
    ):
        found += [f"Cells {words}: {count:,}"] * (count > 0)
    return found


def summary(report: Report) -> list[str]:
    """For a terminal, after any table."""
    lines = [
        f"Find: {it.statement}: {it.message[:160]} ({counted(len(it.tests), 'test')})"
        for it in report.finds.values()
    ]
    for reason, tests in not_run(report).items():
        lines += [
            f"Not run, {reason}: {', '.join(tests[:3])}"
            + f" and {len(tests) - 3} more" * (len(tests) > 3)
        ]
    if carried := sum(it.carried for it in report.results):
        lines += [f"Carried over from the run before: {counted(carried, 'result')}."]
    lines += filter(None, [reached(report)])
    lines += narrowings(report)
    return [*lines, *(f"Changed: {it}" for it in (report.changes or [])[:8]), *warnings(report)]
