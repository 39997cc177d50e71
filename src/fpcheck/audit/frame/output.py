"""A `KernelAudit` as lines for a terminal, and as a page."""

from collections.abc import Sequence

from fpcheck.audit.frame import wording
from fpcheck.audit.frame.changes import change_notes, state_of
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.findings import KernelAudit
from fpcheck.audit.frame.opening import opening_line
from fpcheck.audit.frame.wording import FaultRow, with_standing, wrapped
from fpcheck.support.columns import aligned
from fpcheck.support.numerals import shortest
from fpcheck.support.plots import Plot
from fpcheck.support.texts import printable


def summarise_kernel(audit: KernelAudit) -> list[str]:
    rows = _rows(audit)
    faults = with_standing(rows, "fault")
    lines = [_opening_line(audit, rows), ""]
    lines += wrapped([printable(audit.title), *map(printable, audit.assumptions)])
    if faults:
        lines += ["", *_fault_table(faults)]
        lines += wrapped(wording.severity_meanings(audit.output, faults))
        lines += wrapped(wording.kind_meanings(audit.policy, faults))
    notes = [*wording.policy_notes(audit.policy, rows), *wording.remark_notes(rows)]
    lines += ["", *wrapped([*notes, *_verdict_notes(audit), *map(printable, audit.coverage)])]
    if changed := change_notes(audit.changes or []):
        lines += ["", *wrapped([printable(note) for note in changed])]
    return lines


def _fault_table(faults: Sequence[FaultRow]) -> list[str]:
    """Inputs may take many words, so they go below each row."""
    cells = [["severity", "kind", "of", "count", "error"]]
    cells += [[row.severity, row.kind, row.symbol, f"{row.count:,}", row.error] for row in faults]
    heading, *table = aligned(cells, numeric=2)
    lines = [f"  {heading}"]
    for line, row in zip(table, faults, strict=True):
        sentences = [f"At {row.at} it gives {row.got}, not {row.expected}."]
        if row.where:
            sentences.insert(0, f"For {row.where}.")
        if row.note:
            sentences.append(row.note)
        lines += [f"  {line}", *wrapped([f"      {printable(' '.join(sentences))}"], indent=6)]
    return lines


def _verdict_notes(audit: KernelAudit) -> list[str]:
    return [
        printable(f"{result.statement}: {result.verdict}, on {result.note or audit.scope}.")
        for result in audit.results
    ]


def kernel_page(audit: KernelAudit, plots: Sequence[Plot]) -> str:
    from fpcheck.support.pages import render  # only this needs Jinja

    rows = _rows(audit)
    return render(
        "kernel_audit.html",
        audit=audit,
        rows=rows,
        opening=_opening_line(audit, rows),
        change_notes=change_notes(audit.changes or []),
        shared=wording,
        plots=plots,
    )


def _opening_line(audit: KernelAudit, rows: Sequence[FaultRow]) -> str:
    is_tolerable = all(fault.size.severity <= audit.tolerable for fault in audit.faults)
    return opening_line(
        wording.kernel_name(audit.implementation, audit.facts["device"]),
        rows,
        scope=audit.scope,
        output=audit.output,
        policy=audit.policy,
        changes=audit.changes,
        is_decided=audit.is_decided,
        further_options="" if is_tolerable else None,
    )


def _rows(audit: KernelAudit) -> list[FaultRow]:
    return wording.gravest_first([_row(audit, fault) for fault in audit.differences])


def _row(audit: KernelAudit, fault: KernelFault) -> FaultRow:
    fmt = audit.format
    got, expected = wording.told_apart(audit.output, fault.got, fault.expected)
    where = ", ".join(
        wording.inputs_in(name, fmt, ranges) for name, ranges in fault.ranges.items() if ranges
    )
    at = ", ".join(
        f"{name} = {shortest(fmt, x, wording.DIGITS_OF_AN_INPUT)}"
        for name, x in fault.inputs.items()
    )
    return FaultRow(
        kind=fault.kind,
        of=f"the {fault.of}",
        symbol=fault.of,
        standing=fault.standing,
        count=fault.count,
        size=fault.size,
        ulps=fault.ulps,
        where=where if fault.where is None else fault.where,
        at=fault.at or at,
        got=got,
        expected=expected,
        note=fault.note,
        reproducer=fault.reproducer,
        state=state_of(audit.changes, fault.key) if fault.fails else "",
    )
