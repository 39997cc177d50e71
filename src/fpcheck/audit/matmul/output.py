"""An audit of a matmul as lines for a terminal, as a page, and as files."""

from collections import Counter
from typing import NamedTuple

from fpcheck.audit.frame.files import OutputFiles
from fpcheck.audit.frame.wording import wrapped
from fpcheck.audit.matmul import wording
from fpcheck.audit.matmul.findings import MatmulAudit


class FillingRow(NamedTuple):
    """The counts of trials with one filling."""

    filling: str
    ran: int
    failed: int
    not_run: int


def summarise_matmul(audit: MatmulAudit) -> list[str]:
    lines = wrapped([wording.title(audit), wording.outcome(audit), *wording.assumptions(audit)])
    for fault in audit.faults:
        lines += ["", f"  {fault.kind}: {wording.extent(fault)}"]
        lines += wrapped([f"    {note}" for note in wording.fault_notes(fault)], indent=6)
    if audit.suggestion is not None:
        lines += ["", wording.SUGGESTION, f"  {wording.suggested_option(audit)}"]
    lines += ["", *wrapped([*wording.relation_notes(audit), *wording.coverage_notes(audit)])]
    if audit.changes is not None:
        lines += ["", *wrapped(wording.baseline_notes(audit))]
    return lines


def write_files(outputs: OutputFiles, audit: MatmulAudit) -> None:
    outputs.write(
        document=audit.as_json,
        page=lambda: _page(audit),
        programs={fault.kind: fault.reproducer for fault in audit.faults},
    )


def _page(audit: MatmulAudit) -> str:
    from fpcheck.support.pages import render  # only this needs Jinja

    return render("matmul_audit.html", audit=audit, wording=wording, rows=_filling_rows(audit))


def _filling_rows(audit: MatmulAudit) -> list[FillingRow]:
    coverage = audit.coverage
    failing = {trial for fault in audit.faults for trial in fault.trials}
    ran = Counter(trial.filling for trial in coverage.ran)
    failed = Counter(trial.filling for trial in coverage.ran if str(trial) in failing)
    not_run = Counter(trial.filling for trial in coverage.not_run)
    return [
        FillingRow(filling=name, ran=ran[name], failed=failed[name], not_run=not_run[name])
        for name in ran | not_run
    ]
