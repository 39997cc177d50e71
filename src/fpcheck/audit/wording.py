"""An audit in words. The terminal prints these lines, and the page shows the same ones."""

import textwrap
from collections.abc import Sequence

import numpy as np

from fpcheck.audit.baselines import subject_of
from fpcheck.audit.faults import Fault, Range, ranges_of
from fpcheck.audit.findings import Audit
from fpcheck.audit.judge import Kind
from fpcheck.reference import Format
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound
from fpcheck.support.columns import aligned
from fpcheck.support.numerals import shortest

SYMBOLS = {"value": "σ", "derivative": "σ′"}
_OF_CALLS = [
    kind.label for kind in (Kind.NOT_REPEATABLE, Kind.DEPENDS_ON_UPSTREAM, Kind.DEPENDS_ON_LAYOUT)
]
_WIDTH = 100
_MOST_LISTED = 3
_BRIEF = 5  # digits, which is all of them up to 16 bits


def spans(fmt: Format, ranges: Sequence[Range], most: int = 2) -> str:
    """The ranges, joined into at most `most`. Two that mirror each other are written once."""
    ranges = ranges_of(fmt, fmt.ordinals(np.reshape(ranges, (-1, 2))), most)
    mirrored = len(ranges) == 2 and ranges[0] == (-ranges[1][1], -ranges[1][0])
    ends = [[shortest(fmt, it, _BRIEF) for it in pair] for pair in ranges[mirrored:]]
    texts = [low if low == high else f"[{low}, {high}]" for low, high in ends]
    return "±" * mirrored + " ".join(texts)


def _listed(texts: Sequence[str]) -> str:
    more = len(texts) - _MOST_LISTED
    return ", ".join(texts[:_MOST_LISTED]) + f" and {more} more" * (more > 0)


def features(audit: Audit) -> list[str]:
    """The kinks, the poles, and where there is no answer."""
    fmt, lines = audit.activation.format, []
    if audit.kinks:
        kinks = [f"σ′({shortest(fmt, it.x)}) = {shortest(fmt, it.slope)}" for it in audit.kinks]
        lines.append(f"Kinks: {_listed(kinks)}")
    if audit.poles:
        pairs = [f"{shortest(fmt, low)} and {shortest(fmt, high)}" for low, high in audit.poles]
        lines.append(f"Poles: a denominator passes through 0 between {_listed(pairs)}")
    lines += [f"Declared without effect: {text}" for text in audit.idle_declarations]
    for gap in audit.gaps:
        cause = "undefined (a pole, or no real value)" if gap.status == "undefined" else gap.status
        count = f"{gap.inputs:,} input{'s' * (gap.inputs > 1)}"
        lines.append(f"{SYMBOLS[gap.of]} is {cause} at {count}: {spans(fmt, gap.ranges, 3)}")
    return lines


def theorem_outcome(audit: Audit) -> str | None:
    if not audit.theory:
        return None
    if audit.bounds:
        m, h = (_bound(audit.activation.format, it) for it in audit.bounds)
        stated = stated_input_bound(audit.activation), stated_upstream_bound(audit.activation)
        less = ", which is less than for the paper's six" * (audit.bounds != stated)
        return f"Theorem 3.1 holds, for |x| ≤ Mσ = {m} and |h| ≤ Hσ = {h}{less}."
    if audit.theory[-1].verdict == "refuted":
        return "Theorem 3.1 is impossible for this activation."
    return "Theorem 3.1 is undecided: our construction does not cover this activation."


def _bound(fmt: Format, bound: float) -> str:
    if bound < 1e6:
        return f"{bound:g}"
    return "Ω" if bound == fmt.largest else f"2^{int(np.log2(bound))}"


def kernel_outcome(audit: Audit) -> str | None:
    if (comparison := audit.comparison) is None:
        return None
    result = next(it for it in audit.results if it.statement == "kernel-value")
    count = len(audit.faults)
    found = f"{count} fault{'s' * (count > 1)}" if count else "no fault"
    return f"{comparison.implementation} has {found} on {result.note}."


def kernel_notes(audit: Audit) -> list[str]:
    notes = []
    if audit.remarks:
        remarks = [f"{it.kind} {it.count:,} in {SYMBOLS[it.of]}" for it in audit.remarks]
        notes.append(f"Not failing: {', '.join(remarks)}.")
    if audit.comparison and len(audit.comparison.compared) == 1:
        notes.append("The kernel gives no derivative, so σ′ was not checked.")
    if audit.comparison and audit.comparison.was_rounded:
        notes.append(
            f"Its results came in a wider type, and were rounded to {audit.activation.format}."
        )
    return notes


def coverage_notes(audit: Audit) -> list[str]:
    """The layouts in which the kernel was called, and those in which it was not."""
    coverage = audit.comparison.coverage if audit.comparison else []
    covered = [f"{it.family} {it.extent}".strip() for it in coverage if it.run]
    notes = []
    if covered:
        notes.append(f"Called in {sum(it.run for it in coverage):,} layouts: {'; '.join(covered)}.")
    for reason in dict.fromkeys(family.not_run for family in coverage if family.not_run):
        names = ", ".join(family.family for family in coverage if family.not_run == reason)
        notes.append(f"Not run ({names}): {reason}.")
    return notes


def _fault_notes(audit: Audit) -> list[str]:
    fmt, notes = audit.activation.format, []
    for fault in audit.faults:
        if fault.note and fault.kind in _OF_CALLS:
            notes.append(f"{SYMBOLS[fault.of]}({shortest(fmt, fault.x)}) is {fault.note}.")
        elif fault.note:
            notes.append(f"{fault.note}.")
    return notes


def baseline_notes(audit: Audit) -> list[str]:
    if audit.changes is None:
        return []
    lines = []
    for state in ("new", "worse", "better", "fixed"):
        chosen = [it for it in audit.changes if it.state == state]
        if texts := [it.subject + f" ({it.detail})" * bool(it.detail) for it in chosen]:
            lines.append(f"{state.capitalize()}: {'; '.join(texts)}.")
    return lines + ["Nothing is new or worse than in the baseline."] * (audit.status == 0)


def example(fmt: Format, fault: Fault, digits: int = 17) -> list[str]:
    """x, got and expected, in more than `digits` only where the last two would look alike."""
    x = shortest(fmt, fault.x, max(digits, 9))
    while digits < 17 and shortest(fmt, fault.got, digits) == shortest(fmt, fault.expected, digits):
        digits += 1
    return [x, shortest(fmt, fault.got, digits), shortest(fmt, fault.expected, digits)]


def state_of(audit: Audit, fault: Fault) -> str:
    subject = subject_of(fault.kind, fault.of)
    return next((it.state for it in audit.changes or [] if it.subject == subject), "")


def _wrapped(lines: Sequence[str], indent: int = 2) -> list[str]:
    return [
        piece
        for line in lines
        for piece in textwrap.wrap(
            line, _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False, max_lines=4
        )
    ]


def summary(audit: Audit) -> list[str]:
    """The lines for a terminal."""
    activation, fmt = audit.activation, audit.activation.format
    formula = activation.definition.formula
    title = f"{activation.name} in {fmt}" + f": {formula}" * (formula != activation.name)
    lines = _wrapped([title, *features(audit)])
    if outcome := theorem_outcome(audit):
        rows = [f"  {it.statement:22}{it.verdict:11}{it.note}" for it in audit.theory]
        lines += ["", *_wrapped([outcome]), *_wrapped(rows, indent=35)]
    if outcome := kernel_outcome(audit):
        lines += ["", *_wrapped([outcome])]
        table = [
            (
                it.kind,
                SYMBOLS[it.of],
                f"{it.count:,}",
                spans(fmt, it.ranges),
                *example(fmt, it, _BRIEF),
            )
            for it in audit.faults
        ]
        heading = "kind", "of", "count", "inputs", "worst x", "got", "expected"
        lines += [f"  {row}" for row in aligned([heading, *table], numeric=3) if table]
        lines += _wrapped([*_fault_notes(audit), *kernel_notes(audit), *coverage_notes(audit)])
    return lines + [""] * (audit.changes is not None) + _wrapped(baseline_notes(audit))
