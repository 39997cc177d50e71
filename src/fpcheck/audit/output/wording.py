"""An audit in sentences. The terminal and the page show the same ones."""

from collections.abc import Sequence

import numpy as np

from fpcheck.audit.faults import Fault, Kind, key_of, kind_of
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame.changes import Change
from fpcheck.audit.observations import DERIVATIVE
from fpcheck.audit.ranges import Range, ranges_of
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.reference import Format
from fpcheck.reference.constructions.ranges import stated_input_bound, stated_upstream_bound
from fpcheck.support.numerals import ALL_DIGITS, shortest
from fpcheck.support.texts import counted

SYMBOLS = {"value": "σ", "derivative": "σ′"}
SYMBOL_LEGEND = "σ is this activation, and σ′ is its derivative."
BRIEF_DIGITS = 5  # which is all of them up to 16 bits

_LEAST_DIGITS_OF_X = 9  # which is all of them in float32
_MOST_LISTED = 3
# The kinds whose names do not explain themselves.
_KIND_MEANINGS = {
    Kind.LOST_TAIL: "the kernel reaches the function's limit too soon, and stays there",
    Kind.FLUSHED_SUBNORMAL: "subnormal inputs are read as 0, or subnormal results are set to 0",
    Kind.OUT_OF_RANGE: "the result is beyond a limit that the function never passes",
    Kind.DEPENDS_ON_UPSTREAM: "an upstream gradient of -1 does not give minus the gradient for 1",
    Kind.DEPENDS_ON_LAYOUT: "the result changes with the array's shape or place in memory, or jit",
    Kind.BEYOND_MAX_ULPS: "the error is above --max-ulps, for no cause that the audit can name",
    Kind.KINK: "at a corner of σ, the slope is another one between the left and the right slope",
    Kind.LAST_BIT: "the error is within --max-ulps",
}
_VERDICT_MEANINGS = {
    "exhausted": "every case was tried",
    "sampled": "a sample was tried",
    "refuted": "there is a counterexample",
    "unknown": "it was not decided",
}


def spans(fmt: Format, ranges: Sequence[Range], most: int = 2) -> str:
    """The ranges, joined into at most `most`. Two that mirror each other are written once."""
    joined = ranges_of(fmt, fmt.ordinals(np.reshape(ranges, (-1, 2))), most)
    if len(joined) == 2:
        negative, (low, high) = joined
        if negative == (-high, -low):
            return f"±{_span(fmt, low, high)}"
    return " ".join(_span(fmt, low, high) for low, high in joined)


def _span(fmt: Format, low: float, high: float) -> str:
    first, last = shortest(fmt, low, BRIEF_DIGITS), shortest(fmt, high, BRIEF_DIGITS)
    return first if first == last else f"[{first}, {last}]"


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
        return "Theorem 3.1 is undecided: our construction does not cover this activation."
    activation = audit.activation
    input_bound, upstream_bound = (_bound(activation.format, bound) for bound in audit.bounds)
    outcome = (
        f"Theorem 3.1 holds, for inputs |x| ≤ {input_bound} "
        f"and upstream gradients |h| ≤ {upstream_bound}."
    )
    if audit.bounds != (stated_input_bound(activation), stated_upstream_bound(activation)):
        outcome += " That is less than for the six activations of the paper."
    return outcome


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


def kernel_outcome(audit: Audit) -> str:
    assert audit.comparison is not None
    faults = counted(len(audit.faults), "fault") if audit.faults else "no fault"
    inputs = audit.comparison.results[0].note
    device = audit.comparison.facts["device"]
    where = "" if device is None else f" on the device {device}"
    return f"{audit.comparison.implementation}{where} has {faults} on {inputs}."


def kind_meanings(faults: Sequence[Fault]) -> list[str]:
    kinds = dict.fromkeys(kind_of(fault) for fault in faults)
    return [f"{kind.label}: {_KIND_MEANINGS[kind]}." for kind in kinds if kind in _KIND_MEANINGS]


def kernel_notes(audit: Audit) -> list[str]:
    if audit.comparison is None:
        return []
    notes = []
    if audit.remarks:
        counts = [
            f"{remark.kind} {remark.count:,} in {SYMBOLS[remark.of]}" for remark in audit.remarks
        ]
        notes.append(f"Not failing: {', '.join(counts)}.")
    if DERIVATIVE not in audit.comparison.seen.orders:
        notes.append("The kernel gives no derivative, so σ′ was not checked.")
    if audit.comparison.was_rounded:
        fmt = audit.activation.format
        notes.append(f"Its results came in a wider type, and were rounded to {fmt}.")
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
    lines = []
    for state in ("new", "worse", "better", "fixed"):
        texts = [_describe_change(change) for change in audit.changes if change.state == state]
        if texts:
            lines.append(f"{state.capitalize()}: {'; '.join(texts)}.")
    if audit.status == ExitStatus.OK:
        lines.append("Nothing is new or worse than in the baseline.")
    return lines


def _describe_change(change: Change) -> str:
    return f"{change.subject} ({change.detail})" if change.detail else change.subject


def baseline_state(audit: Audit, fault: Fault) -> str:
    """As "new" or "same". A difference that does not fail has no state."""
    states = {change.subject: change.state for change in audit.changes or []}
    return states.get(str(key_of(fault)), "")


def example(fmt: Format, fault: Fault, digits: int = ALL_DIGITS) -> list[str]:
    """x, got and expected, in more than `digits` only where the last two would look alike."""
    x = shortest(fmt, fault.x, max(digits, _LEAST_DIGITS_OF_X))
    for enough in range(digits, ALL_DIGITS + 1):
        got, expected = shortest(fmt, fault.got, enough), shortest(fmt, fault.expected, enough)
        if got != expected:
            break
    return [x, got, expected]
