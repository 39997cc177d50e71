"""An audit as lines for a terminal."""

from collections.abc import Sequence

from fpcheck.audit.faults import Fault
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame import wording as shared
from fpcheck.audit.frame.wording import FaultRow, with_standing, wrapped
from fpcheck.audit.output import paper_wording, wording
from fpcheck.support.columns import aligned
from fpcheck.support.numerals import shortest


def summarise_activation(audit: Audit) -> list[str]:
    """The lines for a terminal."""
    rows = wording.fault_rows(audit)
    lines = wrapped([_title(audit), wording.SYMBOL_LEGEND, *wording.function_notes(audit)])
    if audit.comparison is None:
        lines += wrapped(shared.policy_notes(audit.policy, rows))
    else:
        lines = [wording.opening_line(audit, rows), "", *lines, "", *_kernel_lines(audit, rows)]
    if audit.theory:
        lines += ["", *_theory_lines(audit)]
    if audit.paper_conditions:
        lines += ["", *_paper_lines(audit)]
    if audit.changes is not None:
        lines += ["", *wrapped(wording.baseline_notes(audit))]
    return lines


def _title(audit: Audit) -> str:
    activation = audit.activation
    title = f"{activation.name} in {activation.format}"
    if activation.definition.formula == activation.name:
        return title
    return f"{title}: {activation.definition.formula}"


def _theory_lines(audit: Audit) -> list[str]:
    lines = wrapped([wording.theorem_outcome(audit), wording.theory_legend(audit)])
    for result in audit.theory:
        lines += wrapped([f"  {result.statement}: {wording.claim(result.statement)}"], indent=6)
        lines += wrapped([f"    {result.verdict}: {result.note}"], indent=6)
    return lines


def _paper_lines(audit: Audit) -> list[str]:
    lines = wrapped([paper_wording.SECOND_HAND])
    for row in paper_wording.condition_rows(audit):
        lines += wrapped([f"  {row.statement}: {row.claim}"], indent=6)
        lines += wrapped([f"    {row.outcome}: {row.evidence}"], indent=6)
    return lines + wrapped(paper_wording.conclusions(audit))


def _kernel_lines(audit: Audit, rows: Sequence[FaultRow]) -> list[str]:
    faults = with_standing(rows, "fault")
    notes = [
        *shared.severity_meanings(audit.activation.format, faults),
        *shared.kind_meanings(audit.policy, faults),
        *(fault.note for fault in faults if fault.note),
        *shared.policy_notes(audit.policy, rows),
        *shared.remark_notes(rows),
        *wording.kernel_notes(audit),
        *wording.coverage_notes(audit),
    ]
    return [*wrapped([wording.kernel_outcome(audit)]), *_fault_table(audit), *wrapped(notes)]


def _fault_table(audit: Audit) -> list[str]:
    if not audit.faults:
        return []
    heading = ["severity", "kind", "of", "count", "inputs", "x", "got", "expected", "error"]
    faults = sorted(audit.faults, key=lambda fault: fault.size.rank)
    table = aligned([heading, *(_cells(audit, fault) for fault in faults)], numeric=4)
    return [f"  {line}" for line in table]


def _cells(audit: Audit, fault: Fault) -> list[str]:
    fmt = audit.activation.format
    row = wording.fault_row(audit, fault)
    x = shortest(fmt, (fault.gravest or fault.worst).x, shared.DIGITS_OF_AN_INPUT)
    name = [row.severity, row.kind, row.symbol]
    extent = [f"{row.count:,}", shared.spans(fmt, fault.ranges)]
    return [*name, *extent, x, row.got, row.expected, row.error]
