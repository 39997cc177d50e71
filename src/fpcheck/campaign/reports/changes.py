"""What has changed between two reports."""

from fpcheck.campaign.reports.cells import cells, worded_verdict
from fpcheck.campaign.reports.records import Report

_MOST_CELLS_LISTED = 40


def _failure_changes(earlier: Report, report: Report) -> list[str]:
    new = [failure for bug, failure in report.finds.items() if bug not in earlier.finds]
    gone = [failure for bug, failure in earlier.finds.items() if bug not in report.finds]
    return [
        *(f"New failure: {failure.message}" for failure in new),
        *(f"Not found again: {failure.message}" for failure in gone),
    ]


def _versions(report: Report) -> dict[str, str]:
    versions: dict[str, str] = {}
    for run in report.runs:
        for machine in run.machines:
            versions |= machine
    return versions


def _software_changes(earlier: Report, report: Report) -> list[str]:
    old, new = _versions(earlier), _versions(report)
    lines = [
        f"{name}: {old[name]}, now {version}"
        for name, version in new.items()
        if name in old and old[name] != version
    ]
    if earlier.runs and report.runs and earlier.runs[0].code != report.runs[0].code:
        lines.append("fpcheck's source has changed")
    return lines


def _cell_changes(earlier: Report, report: Report) -> list[str]:
    """Cells that began to fail come first, and then those that were mended."""
    before, after = cells(earlier.results), cells(report.results)
    differing = [
        place
        for place in after.keys() & before.keys()
        if (before[place].verdict, before[place].passed)
        != (after[place].verdict, after[place].passed)
    ]
    differing.sort(
        key=lambda place: (before[place].passed == after[place].passed, after[place].passed, place)
    )
    lines = []
    for place in differing[:_MOST_CELLS_LISTED]:
        name = " ".join(part for part in place if part)
        lines.append(f"{name}: {worded_verdict(before[place])}, now {worded_verdict(after[place])}")
    counts = {
        "more with another verdict": len(differing) - _MOST_CELLS_LISTED,
        "new": len(after.keys() - before.keys()),
        "not run this time": len(before.keys() - after.keys()),
    }
    return lines + [f"Cells {words}: {count:,}" for words, count in counts.items() if count > 0]


def changes(earlier: Report, report: Report) -> list[str]:
    """Failures that came or went, other versions, and cells whose verdict differs."""
    return [
        *_failure_changes(earlier, report),
        *_software_changes(earlier, report),
        *_cell_changes(earlier, report),
    ]
