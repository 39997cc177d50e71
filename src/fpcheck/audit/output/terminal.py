"""An audit as lines for a terminal."""

from collections.abc import Sequence

from fpcheck.audit.faults import INCONSISTENCIES, Fault, kind_of
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame.wording import wrapped
from fpcheck.audit.output import wording
from fpcheck.reference import Format
from fpcheck.support.columns import aligned
from fpcheck.support.numerals import shortest


def summarise_activation(audit: Audit) -> list[str]:
    """The lines for a terminal."""
    lines = wrapped([_title(audit), wording.SYMBOL_LEGEND, *wording.function_notes(audit)])
    if audit.theory:
        lines += ["", *_theory_lines(audit)]
    if audit.comparison is not None:
        lines += ["", *_kernel_lines(audit)]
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


def _kernel_lines(audit: Audit) -> list[str]:
    fmt = audit.activation.format
    notes = [
        *wording.kind_meanings(audit.faults),
        *(_fault_note(fmt, fault) for fault in audit.faults if fault.note),
        *wording.kernel_notes(audit),
        *wording.coverage_notes(audit),
    ]
    return [
        *wrapped([wording.kernel_outcome(audit)]),
        *_fault_table(fmt, audit.faults),
        *wrapped(notes),
    ]


def _fault_table(fmt: Format, faults: Sequence[Fault]) -> list[str]:
    if not faults:
        return []
    rows = [["kind", "of", "count", "inputs", "worst x", "got", "expected"]]
    for fault in faults:
        inputs = wording.spans(fmt, fault.ranges)
        example = wording.example(fmt, fault, wording.BRIEF_DIGITS)
        rows.append([fault.kind, wording.SYMBOLS[fault.of], f"{fault.count:,}", inputs, *example])
    return [f"  {line}" for line in aligned(rows, numeric=3)]


def _fault_note(fmt: Format, fault: Fault) -> str:
    if kind_of(fault) in INCONSISTENCIES:  # the note has the two results of the worst example
        return f"{wording.SYMBOLS[fault.of]}({shortest(fmt, fault.x)}) is {fault.note}."
    return f"{fault.note}."
