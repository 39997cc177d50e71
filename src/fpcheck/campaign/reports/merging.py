"""`fpcheck report`: one report from the folders of several runs or shards."""

from collections.abc import Sequence
from pathlib import Path

from fpcheck.campaign.reports import folders, views, writers
from fpcheck.campaign.reports.records import Report
from fpcheck.harness.documents import write_document
from fpcheck.reference import BadInput
from fpcheck.reference.files import require_writable, write_atomically
from fpcheck.support.columns import aligned
from fpcheck.targets.names import AnyPath

_Check = tuple[frozenset[str], str]  # the options of a run, and a test


def _merged(reports: Sequence[Report]) -> Report:
    """A run that is named twice counts once."""
    merged = Report()
    ran: set[_Check] = set()
    left_out: dict[_Check, str] = {}
    for part in reports:
        known = [(it.seed, it.started, it.shard) for it in merged.runs]
        repeated = [(it.seed, it.started, it.shard) in known for it in part.runs]
        if any(repeated):
            if all(repeated):
                continue
            raise BadInput(
                "two of the reports share some of their runs; name the runs' own folders"
            )
        merged.runs += part.runs
        for line in part.results:
            merged.take(line)
        for find in part.finds.values():
            merged.note(find)
        options = frozenset(option for run in part.runs for option in run.options)
        ran |= {(options, it.test) for it in part.results if it.test not in part.not_run}
        left_out |= {(options, test): reason for test, reason in part.not_run.items()}
        merged.reached += part.reached
        if part.changes is not None:
            merged.changes = list(dict.fromkeys([*(merged.changes or []), *part.changes]))
    merged.not_run = {key[1]: reason for key, reason in left_out.items() if key not in ran}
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
    paths = [Path(it) for it in sources]
    merged = _merged([folders.open_report(it) for it in paths])
    if earlier is not None:
        merged.changes = views.changes(folders.open_report(Path(earlier)), merged)
    inputs = [it / folders.SNAPSHOT if it.is_dir() else it for it in paths]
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
