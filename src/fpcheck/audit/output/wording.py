"""An audit in sentences. The terminal and the page show the same ones."""

from collections.abc import Sequence

import numpy as np

from fpcheck.audit.faults import Fault, key_of, kind_of
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame import opening
from fpcheck.audit.frame import wording as shared
from fpcheck.audit.frame.changes import change_notes, state_of
from fpcheck.audit.frame.wording import FaultRow, spans
from fpcheck.audit.kinds import INCONSISTENCIES, Kind
from fpcheck.audit.observations import DERIVATIVE
from fpcheck.audit.theory import coverage_of
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound
from fpcheck.support.numerals import shortest
from fpcheck.support.texts import counted

SYMBOLS = {"value": "σ", "derivative": "σ′"}
SYMBOL_LEGEND = "σ is this activation, and σ′ is its derivative."

_MOST_LISTED = 3
_DEPTH_OF_THE_PAPER = 7
_VERDICT_MEANINGS = {
    "exhausted": "every case was tried",
    "sampled": "a sample was tried",
    "refuted": "there is a counterexample",
    "unknown": "it was not decided",
}


def _first_few(texts: Sequence[str]) -> str:
    listed = ", ".join(texts[:_MOST_LISTED])
    if len(texts) > _MOST_LISTED:
        return f"{listed} and {len(texts) - _MOST_LISTED} more"
    return listed


def function_notes(audit: Audit) -> list[str]:
    """The kinks, the poles, and where the function has no result."""
    fmt = audit.activation.format
    lines = []
    if audit.kinks:
        slopes = [
            f"σ′({shortest(fmt, kink.x)}) = {shortest(fmt, kink.slope)}" for kink in audit.kinks
        ]
        lines.append(f"Kinks, where the slope is a convention: {_first_few(slopes)}")
    if audit.poles:
        pairs = [f"{shortest(fmt, low)} and {shortest(fmt, high)}" for low, high in audit.poles]
        lines.append(f"Poles: a denominator passes through 0 between {_first_few(pairs)}")
    lines += [f"Declared without effect: {text}" for text in audit.idle_declarations]
    for gap in audit.gaps:
        status = "undefined (a pole, or no real value)" if gap.status == "undefined" else gap.status
        where = f"{counted(gap.inputs, 'input')}: {spans(fmt, gap.ranges, 3)}"
        lines.append(f"{SYMBOLS[gap.of]} is {status} at {where}")
    return lines


def theorem_outcome(audit: Audit) -> str:
    if audit.bounds is None:
        if audit.theory[-1].verdict == "refuted":
            return "Theorem 3.1 is impossible for this activation."
        return "Theorem 3.1 is undecided: no construction of ours covers this activation."
    activation = audit.activation
    input_bound, upstream_bound = (_bound(activation.format, bound) for bound in audit.bounds)
    outcome = (
        f"Theorem 3.1 holds, for inputs |x| ≤ {input_bound} "
        f"and upstream gradients |h| ≤ {upstream_bound}."
    )
    if audit.bounds != (stated_input_bound(activation), stated_upstream_bound(activation)):
        outcome += " That is less than for the six activations of the paper."
    return " ".join([outcome, *_limits_of_the_theorem(activation)])


def _limits_of_the_theorem(activation: RoundedActivation) -> list[str]:
    """Sentences on where the builder falls short of the paper, other than in x and h."""
    fmt, coverage = activation.format, coverage_of(activation)
    sentences = []
    if coverage.largest_value < fmt.largest:
        limit = f"Values may be up to {_bound(fmt, coverage.largest_value)} in size"
        if coverage.largest_value_at_1 > coverage.largest_value:
            limit += f", or {_bound(fmt, coverage.largest_value_at_1)} where every |h| ≤ 1"
        sentences.append(f"{limit}.")
    if coverage.depth > _DEPTH_OF_THE_PAPER:
        sentences.append(f"It takes {coverage.depth} layers or more.")
    if coverage.why_not_theorem_3_2 is not None:
        reason = coverage.why_not_theorem_3_2
        sentences.append(f"Several sizes of h at one x are not covered: {reason}.")
    return sentences


def _bound(fmt: Format, bound: float) -> str:
    if bound < 1e6:
        return f"{bound:g}"
    if bound == fmt.largest:
        return "the largest float"
    return f"2^{int(np.log2(bound))}"


def theory_legend(audit: Audit) -> str:
    """What the words and symbols in the results of the conditions and the theorem mean."""
    verdicts = dict.fromkeys(result.verdict for result in audit.theory)
    meanings = [f'"{verdict}" means that {_VERDICT_MEANINGS[verdict]}' for verdict in verdicts]
    legend = f"Here {'; '.join(meanings)}."
    if all(result.passed for result in audit.theory):
        return legend
    return f"{legend} ω is the least positive float."  # the note on a failure may name it


def claim(statement: str) -> str:
    from fpcheck.props import catalogue, test_conditions, test_theorems  # they import Hypothesis

    return catalogue.claims_in(test_conditions, test_theorems).get(statement, "")


def fault_row(audit: Audit, fault: Fault) -> FaultRow:
    fmt = audit.activation.format
    example = fault.gravest or fault.worst
    got, expected = shared.told_apart(fmt, example.got, example.expected)
    return FaultRow(
        kind=fault.kind,
        of=f"the {fault.of}",
        symbol=SYMBOLS[fault.of],
        standing=fault.standing,
        count=fault.count,
        size=fault.size,
        ulps=fault.ulps,
        where=shared.inputs_in("x", fmt, fault.ranges) if fault.ranges else "",
        at=f"x = {shortest(fmt, example.x, shared.DIGITS_OF_AN_INPUT)}",
        got=got,
        expected=expected,
        note=_fault_note(fmt, fault),
        reproducer=fault.reproducer,
        state=state_of(audit.changes, key_of(fault)) if fault.fails else "",
    )


def _fault_note(fmt: Format, fault: Fault) -> str | None:
    if fault.note is None:
        return None
    if kind_of(fault) in INCONSISTENCIES:  # the note has the two results of the worst example
        return f"{SYMBOLS[fault.of]}({shortest(fmt, fault.x)}) is {fault.note}."
    return f"{fault.note}."


def fault_rows(audit: Audit) -> list[FaultRow]:
    """The kernel's differences of every standing, gravest first."""
    return shared.gravest_first([fault_row(audit, fault) for fault in audit.differences])


def has_kernel_passed(audit: Audit) -> bool:
    """Whether the exit status would be 0 without the theorem."""
    return audit.without_theory().status == ExitStatus.OK


def opening_line(audit: Audit, rows: Sequence[FaultRow]) -> str:
    assert audit.comparison is not None
    of_kernel = audit.without_theory()
    is_decided = all(result.verdict != "unknown" for result in of_kernel.results)
    line = opening.opening_line(
        _kernel_name(audit),
        rows,
        scope=audit.comparison.results[0].note or "",
        output=audit.activation.format,
        policy=audit.policy,
        changes=of_kernel.changes,
        is_decided=is_decided or has_kernel_passed(audit),
        further_options=_further_options(audit) if is_decided else None,
    )
    if has_kernel_passed(audit) and audit.status != ExitStatus.OK:
        outcome = "undecided" if audit.status == ExitStatus.UNDECIDED else "impossible"
        line += (
            f" The exit status is {audit.status:d} only because Theorem 3.1 is {outcome} for this "
            "activation; --no-theorems checks the kernel alone."
        )
    return line


def _further_options(audit: Audit) -> str | None:
    if any(kind_of(fault) == Kind.NOT_REPEATABLE for fault in audit.faults):
        return None  # the next run has other errors
    return "" if all(result.passed for result in audit.theory) else "--no-theorems"


def _kernel_name(audit: Audit) -> str:
    assert audit.comparison is not None
    return shared.kernel_name(audit.comparison.implementation, audit.comparison.facts["device"])


def kernel_outcome(audit: Audit) -> str:
    assert audit.comparison is not None
    faults = counted(len(audit.faults), "fault") if audit.faults else "no fault"
    return f"{_kernel_name(audit)} has {faults} on {audit.comparison.results[0].note}."


def kernel_notes(audit: Audit) -> list[str]:
    if audit.comparison is None:
        return []
    notes = list(audit.comparison.facts["notes"])
    if DERIVATIVE not in audit.comparison.seen.orders:
        notes.append("The kernel gives no derivative, so σ′ was not checked.")
    if audit.comparison.was_rounded:
        fmt = audit.activation.format
        notes.append(f"Its results came in a wider type, and were rounded to {fmt}.")
    if audit.comparison.assumed:
        notes.append(audit.comparison.assumed)
    return notes


def coverage_notes(audit: Audit) -> list[str]:
    """The layouts in which the kernel was called, and those in which it was not."""
    if audit.comparison is None:
        return []
    families_run = []
    families_by_reason: dict[str, list[str]] = {}
    for coverage in audit.comparison.coverage:
        if coverage.run:
            families_run.append(f"{coverage.family} {coverage.extent}".strip())
        if coverage.not_run:
            families_by_reason.setdefault(coverage.not_run, []).append(coverage.family)

    notes = []
    if families_run:
        total = sum(coverage.run for coverage in audit.comparison.coverage)
        notes.append(f"Called in {total:,} layouts: {'; '.join(families_run)}.")
    for reason, families in families_by_reason.items():
        notes.append(f"Not run ({', '.join(families)}): {reason}.")
    return notes


def baseline_notes(audit: Audit) -> list[str]:
    if audit.changes is None:
        return []
    lines = change_notes(audit.changes)
    if audit.status == ExitStatus.OK:
        lines.append("Nothing is new or worse than in the baseline.")
    return lines
