"""`fpcheck report`: one report from the folders of several runs or shards."""

from collections.abc import Sequence
from pathlib import Path

from fpcheck.campaign.reports import folders, views, writers
from fpcheck.campaign.reports.changes import changes
from fpcheck.campaign.reports.records import Report
from fpcheck.harness.documents import write_document
from fpcheck.reference import BadInput
from fpcheck.reference.files import require_writable, write_atomically
from fpcheck.support.columns import aligned
from fpcheck.targets.names import AnyPath

_Check = tuple[frozenset[str], str]  # the options of a run, and a test


def _without_repeats(reports: Sequence[Report]) -> list[Report]:
    """A run that is named twice counts once."""
    distinct = []
    seen: set[tuple[object, ...]] = set()
    for part in reports:
        runs = {(run.seed, run.started, *run.shard) for run in part.runs}
        if runs and runs <= seen:
            continue
        if runs & seen:
            raise BadInput(
                "two of the reports share some of their runs; name the runs' own folders"
            )
        seen |= runs
        distinct.append(part)
    return distinct


def _not_run_in_any(parts: Sequence[Report]) -> dict[str, str]:
    """A test counts as run if another report ran it with the same options."""
    ran: set[_Check] = set()
    reasons: dict[_Check, str] = {}
    for part in parts:
        options = frozenset(option for run in part.runs for option in run.options)
        ran |= {(options, line.test) for line in part.results if line.test not in part.not_run}
        reasons |= {(options, test): reason for test, reason in part.not_run.items()}
    return {
        test: reason for (options, test), reason in reasons.items() if (options, test) not in ran
    }


def _merged(reports: Sequence[Report]) -> Report:
    parts = _without_repeats(reports)
    merged = Report(not_run=_not_run_in_any(parts))
    for part in parts:
        merged.runs += part.runs
        for line in part.results:
            merged.take(line)
        for failure in part.finds.values():
            merged.note(failure)
        merged.reached += part.reached
        merged.add_claims(part.claims)
        merged.left_out |= part.left_out
        if part.changes is not None:
            merged.changes = list(dict.fromkeys([*(merged.changes or []), *part.changes]))
    return merged


def report(
    sources: Sequence[AnyPath],
    *,
    earlier: AnyPath | None = None,
    output: AnyPath | None = None,
    html_file: AnyPath | None = None,
    json_file: AnyPath | None = None,
) -> Report:
    """Merge report folders. `output` is a folder that gets every form of the result."""
    paths = [Path(source) for source in sources]
    merged = _merged([folders.open_report(path) for path in paths])
    if earlier is not None:
        merged.changes = changes(folders.open_report(Path(earlier)), merged)
    inputs = [path / folders.SNAPSHOT if path.is_dir() else path for path in paths]
    for file in filter(None, (html_file, json_file)):
        require_writable(Path(file), *inputs)
    if output is not None:
        Path(output).mkdir(parents=True, exist_ok=True)
        require_writable(Path(output, folders.SNAPSHOT), *inputs)
        Path(output, folders.JOURNAL).unlink(missing_ok=True)
        try:
            folders.write_snapshot(Path(output), merged)
        finally:  # no page of an earlier merge may stay
            folders.write_views(Path(output), merged)
    if html_file is not None:
        write_atomically(Path(html_file), writers.page(merged))
    if json_file is not None:
        write_document(Path(json_file), merged.as_json())
    return merged


def terminal_lines(merged: Report) -> list[str]:
    table = aligned(views.totals(merged), numeric=3)
    return [
        *table,
        *map(views.describe, merged.runs),
        *views.summary(merged),
        views.outcome(merged),
    ]
