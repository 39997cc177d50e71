"""What every form of a report says: its outcome, its warnings, its claims and its totals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fpcheck.campaign.reports.cells import cells, worded_verdict
from fpcheck.campaign.reports.records import FINISHED, Line, Pending, Report, Run
from fpcheck.props import catalogue
from fpcheck.support.texts import counted

_INSTRUMENTED = "watched"  # the key in `Report.reached` that counts all instrumented cases


def _first_few(names: Sequence[str], most: int) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def claim_of(report: Report, statement: str) -> str:
    """What a statement claims, in one line. If the report has none, this release's line."""
    return report.claims.get(statement) or catalogue.claim_of(statement) or ""


def _failure_tally(report: Report, cases: str) -> str:
    failed_cells = sum(not cell.passed for cell in cells(report.results).values())
    failures = len(report.finds) or failed_cells
    tally = f"{counted(failures, 'failure')} in {cases}; {counted(failed_cells, 'cell')} failed"
    if failures < failed_cells:
        return f"{tally} (one failure can show in several cells)"
    if failures > failed_cells:
        return f"{tally} (one cell can show several failures)"
    return tally


def _tally(report: Report) -> str:
    """The headline's first sentence, without its full stop."""
    cases = counted(sum(line.cases for line in report.results), "case")
    if carried := sum(line.cases for line in report.results if line.carried):
        cases += f" ({carried:,} of them carried over)"
    if report.has_failure:
        return _failure_tally(report, cases)
    if report.lines:
        return f"No failure in {cases}"
    if report.is_whole and Pending.STILL_RUNNING not in report.not_run.values():
        return "Nothing ran"
    return "No result"


def _share_not_run(report: Report) -> str:
    with_results = {line.test_name for line in report.results}
    total = counted(len(with_results | set(report.not_run)), "test")
    share = f"{len(report.not_run):,} of {total} not run"
    return f"{share} in full" if with_results & set(report.not_run) else share


def _what_was_checked(report: Report) -> str | None:
    """None if that was the suite alone."""
    engines = dict.fromkeys(run.engine for run in report.runs)
    if not any(engines):
        return None
    checked = ", ".join(f"engine {name}" if name else "the suite" for name in engines)
    return checked[0].upper() + checked[1:]


def outcome(report: Report) -> str:
    """The headline: what was checked, what was found, and what is missing."""
    headline = _tally(report)
    if report.not_run:
        headline += f", with {_share_not_run(report)}"
    if not report.is_whole:
        headline += ", but the report is not whole"
    if checked := _what_was_checked(report):
        headline = f"{checked}: {headline}"
    if report.other_failures:
        others = counted(len(report.other_failures), "other test")
        headline = f"{others} failed. Among the properties: {headline}"
    return f"{headline}."


def narrowings(report: Report) -> list[str]:
    """The options that kept the runs from being the whole suite. The headline has the engine."""
    lines = []
    for run in report.runs:
        options = [option for option in run.options if option != f"--fpcheck-engine={run.engine}"]
        if text := " ".join([*options, run.selection]).strip():
            lines.append(f"Run with {text}")
    return list(dict.fromkeys(lines))


def warnings(report: Report) -> Iterator[str]:
    """What a reader must know before trusting the outcome."""
    if report.other_failures:
        tests = _first_few(report.other_failures, 3)
        yield f"Other tests that failed: {tests}. pytest's own output says why."
    if report.missing_shards:
        yield f"Missing: shard {_first_few(report.missing_shards, 20)}."
    shards = [run for run in report.runs if run.shard[1] > 1]
    if len({(run.code, run.selection, *run.options) for run in shards}) > 1:
        yield "The shards differ in options or in code, so some tests may be in none of them."
    for run in report.runs:
        if run.state != FINISHED:
            yield f"The run with seed {run.seed} did not finish: {run.state}."
        yield from run.notes
    for test, begun in report.begun.items():
        pieces = counted(len(begun.pieces), "piece")
        yield f"The next night in this folder goes on with {test}, after {pieces} that passed."


def by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    """The tests that share each reason."""
    tests: defaultdict[str, list[str]] = defaultdict(list)
    for test, reason in sorted(reasons.items()):
        tests[str(reason)].append(test)
    return tests


def rounding_events(report: Report) -> list[str]:
    """One sentence, or none if no case was instrumented."""
    events = dict(sorted(report.reached.items()))
    instrumented = events.pop(_INSTRUMENTED, 0)
    if not instrumented:
        return []
    counts = ", ".join(f"{event} {count:,}" for event, count in events.items())
    return [f"Rounding events in {counted(instrumented, 'instrumented case')}: {counts}."]


def totals(report: Report) -> list[list[str]]:
    """By statement: cases, and cases an hour of the run. The first row is the head."""
    hours = max((run.seconds for run in report.runs), default=0) / 3600
    by_statement: defaultdict[str, list[Line]] = defaultdict(list)
    for line in report.results:
        by_statement[line.statement].append(line)
    rows = [["statement", "verdicts", "cases", "inputs", "cases an hour"]]
    for statement, lines in sorted(by_statement.items()):
        verdicts = ", ".join(sorted({worded_verdict(line) for line in lines}))
        cases = sum(line.cases for line in lines)
        inputs = sum(line.inputs or 0 for line in lines)
        fresh_cases = sum(line.cases for line in lines if not line.carried)
        rate = f"{fresh_cases / hours:,.0f}" if hours else "-"
        rows.append([statement, verdicts, f"{cases:,}", f"{inputs:,}", rate])
    return rows


def describe(run: Run) -> str:
    index, count = run.shard
    seed = f"Shard {index}/{count}, seed {run.seed}" if count > 1 else f"Seed {run.seed}"
    length = f"{run.seconds / 60:.1f} min" if run.seconds < 7200 else f"{run.seconds / 3600:.1f} h"
    line = f"{seed}: {length} from {run.started} on {counted(run.workers, 'worker')}"
    if run.hours:
        line += f", busy {run.worker_use:.0%}"
    if run.memory:
        line += f", at most {max(mebibytes for _, mebibytes in run.memory):,.0f} MiB each"
    return f"{line}."


def _lines_of_what_is_missing(report: Report) -> list[str]:
    """One line for each reason, however many tests share it."""
    lines = []
    for reason, tests in by_reason(report.not_run).items():
        heading = "Not finished" if reason == Pending.STILL_RUNNING else "Not run"
        lines.append(f"{heading}, {reason}: {_first_few(tests, 3)}")
    for reason, tests in by_reason(report.left_out).items():
        named = ", ".join(tests)
        if len(tests) > 3:
            files = list(dict.fromkeys(test.partition("::")[0] for test in tests))
            named = f"{counted(len(tests), 'test')} in {_first_few(files, 3)}"
        lines.append(f"Left out, {reason}: {named}")
    return lines


def summary(report: Report) -> list[str]:
    """For a terminal, after any table."""
    lines = []
    for failure in report.finds.values():
        tests = counted(len(failure.tests), "test")
        lines.append(f"Failure: {failure.statement}: {failure.message[:160]} ({tests})")
        if claim := claim_of(report, failure.statement):
            lines.append(f"  Its claim: {claim}")
    lines += _lines_of_what_is_missing(report)
    if carried := sum(line.carried for line in report.results):
        lines.append(f"Carried over from the run before: {counted(carried, 'result')}.")
    lines += rounding_events(report)
    lines += narrowings(report)
    lines += [f"Changed: {change}" for change in (report.changes or [])[:8]]
    return [*lines, *warnings(report)]
