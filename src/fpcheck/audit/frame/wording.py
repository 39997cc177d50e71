"""The sentences that audits share, for the terminal and the page alike."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

from fpcheck.audit.frame.changes import Change
from fpcheck.audit.frame.policy import Policy, Standing
from fpcheck.audit.frame.severity import LARGEST_ORDINARY_INPUT, Severity, Size, limits_for
from fpcheck.audit.ranges import Range, ranges_of
from fpcheck.reference import Format
from fpcheck.support.numerals import ALL_DIGITS, shortest, tidy_exponent
from fpcheck.support.texts import counted, printable

BRIEF_DIGITS = 5  # which is all of them up to 16 bits
DIGITS_OF_AN_INPUT = 9  # which is all of them in float32

_WIDTH = 100
_MOST_LINES_OF_A_SENTENCE = 6


@dataclass(frozen=True, kw_only=True)
class FaultRow:
    """A difference in words. `at`, `got` and `expected` are its gravest example.

    `of` is as "the derivative", and `symbol` stands for that in a table. `where` is as
    "x in [1, 2]", and `at` as "x = 1.5". `state` compares it with a baseline.
    """

    kind: str
    of: str
    symbol: str
    standing: Standing
    count: int
    size: Size
    ulps: float
    where: str
    at: str
    got: str
    expected: str
    note: str | None
    reproducer: str | None
    state: str

    @property
    def severity(self) -> str:
        return self.size.severity.label

    @property
    def error(self) -> str:
        """That of the example."""
        return rounded_up(self.size.gravest)

    @property
    def largest_error(self) -> str:
        return rounded_up(self.size.absolute)

    @property
    def relative_error(self) -> str:
        return rounded_up(self.size.relative)

    @property
    def most_ulps(self) -> str:
        return f"{self.ulps:,.0f}" if self.ulps < 1e6 else rough(self.ulps)


def gravest_first(rows: Sequence[FaultRow]) -> list[FaultRow]:
    return sorted(rows, key=lambda row: row.size.rank)


def with_standing(rows: Sequence[FaultRow], *standings: Standing) -> list[FaultRow]:
    return [row for row in rows if row.standing in standings]


def wrapped(sentences: Sequence[str], indent: int = 2) -> list[str]:
    wrapper = textwrap.TextWrapper(
        width=_WIDTH,
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
        max_lines=_MOST_LINES_OF_A_SENTENCE,
    )
    return [line for sentence in sentences for line in wrapper.wrap(sentence)]


# Numbers.


def rough(number: float) -> str:
    return "∞" if math.isinf(number) else tidy_exponent(f"{number:.2g}")


def rounded_up(error: float, digits: int = 2) -> str:
    """A short number that is no less than the error."""
    bound = Context(prec=digits, rounding=ROUND_CEILING).plus(Decimal(repr(error)))
    return rough(float(bound))


def inputs_in(name: str, fmt: Format, ranges: Sequence[Range], most: int = 2) -> str:
    """As "x = 1", or "x in [-2, -1] or [3, 4]"."""
    are_points = len(ranges) <= most and all(low == high for low, high in ranges)
    return f"{name} {'=' if are_points else 'in'} {spans(fmt, ranges, most, between=' or ')}"


def spans(fmt: Format, ranges: Sequence[Range], most: int = 2, between: str = " ") -> str:
    """The ranges, joined into at most `most`. Two that mirror each other are written once."""
    joined = list(ranges)
    if len(joined) > most:
        joined = ranges_of(fmt, fmt.ordinals(np.reshape(ranges, (-1, 2))), most)
    if len(joined) == 2:
        negative, (low, high) = joined
        if negative == (-high, -low):
            return f"±{_span(fmt, low, high)}"
    return between.join(_span(fmt, low, high) for low, high in joined)


def _span(fmt: Format, low: float, high: float) -> str:
    first, last = shortest(fmt, low, BRIEF_DIGITS), shortest(fmt, high, BRIEF_DIGITS)
    return first if first == last else f"[{first}, {last}]"


def told_apart(fmt: Format, got: float, expected: float) -> tuple[str, str]:
    """The two results, in more than a few digits only where they would look alike."""
    for digits in range(BRIEF_DIGITS, ALL_DIGITS + 1):
        texts = shortest(fmt, got, digits), shortest(fmt, expected, digits)
        if texts[0] != texts[1]:
            break
    return texts


# The opening line.


def kernel_name(implementation: str, device: str | None) -> str:
    return printable(implementation + ("" if device is None else f" on the device {device}"))


def opening_line(
    name: str,
    rows: Sequence[FaultRow],
    *,
    scope: str,
    output: Format,
    policy: Policy,
    changes: Sequence[Change] | None,
    is_decided: bool,
    further_options: str | None = "",
) -> str:
    """What a person should do about the kernel. `rows` are its differences, gravest first.

    `further_options` are those that an exit status of 0 takes besides a tolerance, or None if no
    tolerance can be promised to do.
    """
    faults = with_standing(rows, "fault")
    if changes is not None:
        return _against_baseline(name, faults, changes, is_decided)
    if not faults:
        return _without_faults(name, rows, scope, policy, is_decided)
    atol = _harmless_tolerance(faults, output)
    if atol is None or further_options is None:
        return f"{name} has {_tally_of(faults)}: {_describe(faults[0])}."
    return _with_small_faults(name, faults, f"--atol {atol} {further_options}".strip())


def _harmless_tolerance(faults: Sequence[FaultRow], output: Format) -> str | None:
    """An --atol that accepts every fault, and is too small to hide a grave one later."""
    errors = [fault.size.absolute for fault in faults]
    limit = limits_for(output).large_absolute
    if min(errors) == 0 or max(errors) >= limit:  # the sign of a zero has no error to accept
        return None
    atol = rounded_up(max(errors), digits=1)
    return atol if float(atol) < limit else None


def _tally_of(faults: Sequence[FaultRow]) -> str:
    """As "a grave fault" or "8 faults, 2 of them grave. The worst"."""
    severity = faults[0].severity
    if len(faults) == 1:
        return f"a {severity} fault"
    alike = sum(fault.severity == severity for fault in faults)
    if alike == len(faults):
        return f"{len(faults)} {severity} faults. The worst"
    return f"{len(faults)} faults, {alike} of them {severity}. The worst"


def _describe(fault: FaultRow) -> str:
    words = f"{fault.kind} in {fault.of}"
    if fault.where:
        words += f" for {fault.where}"
    words += f"; at {fault.at} it gives {fault.got}, not {fault.expected}"
    if 0 < fault.size.gravest < math.inf:
        words += f" (an error of {fault.error})"
    return words


def _without_faults(
    name: str, rows: Sequence[FaultRow], scope: str, policy: Policy, is_decided: bool
) -> str:
    if not is_decided:
        return (
            f"{name} showed no fault on {scope}, but not all could be judged, so it did not pass."
        )
    options = []
    if with_standing(rows, "within-atol"):
        options.append(f"--atol {_exactly(policy.atol)}")
    if with_standing(rows, "ignored"):
        options.append(f"--ignore {','.join(policy.ignored)}")
    but = f", apart from what {' and '.join(options)} accepted" if options else ""
    return f"{name} passed: it has no fault on {scope}{but}."


def _with_small_faults(name: str, faults: Sequence[FaultRow], options: str) -> str:
    worst = faults[0]
    them = "it" if len(faults) == 1 else "them"
    advice = f"To accept {them}, pass {options}"
    if worst.size.severity > Severity.NEGLIGIBLE:
        return f"{name} has {_tally_of(faults)}: {_describe(worst)}. {advice}"
    number = "a negligible fault" if len(faults) == 1 else f"{len(faults)} faults, all negligible"
    example = f"{worst.kind} in {worst.of} at {worst.at}"
    return f"{name} has {number}: no error is above {worst.error} ({example}). {advice}"


def _against_baseline(
    name: str, faults: Sequence[FaultRow], changes: Sequence[Change], is_decided: bool
) -> str:
    regressed = [fault for fault in faults if fault.state in ("new", "worse")]
    if regressed:
        worst = regressed[0]
        return f"{name} has a {worst.state} fault, which is {worst.severity}: {_describe(worst)}."
    if failing := [change for change in changes if change.fails]:
        return f"The audit of {name} is worse than its baseline: {failing[0].describe()}."
    known = f"; it has {counted(len(faults), 'known fault')}" if faults else ""
    if not is_decided:
        return f"{name} showed nothing new or worse, but not all could be judged{known}."
    return f"{name} passed: no fault is new or worse than in the baseline{known}."


# Notes beside the result.


def _exactly(number: float) -> str:
    return tidy_exponent(repr(number).removesuffix(".0"))


def policy_notes(policy: Policy, rows: Sequence[FaultRow]) -> list[str]:
    """What each option left out, or added."""
    notes = []
    if policy.range is not None:
        low, high = map(_exactly, policy.range)
        notes.append(f"--range left out every input outside [{low}, {high}].")
    if policy.atol:
        excused = _listed(with_standing(rows, "within-atol"))
        notes.append(f"--atol {_exactly(policy.atol)} accepted {excused}.")
    if policy.ignored:
        ignored = _listed(with_standing(rows, "ignored"))
        notes.append(f"--ignore {','.join(policy.ignored)} accepted {ignored}.")
    if policy.fail_on:
        notes.append(f"--fail-on counts {', '.join(policy.fail_on)} among the faults.")
    return notes


def _listed(rows: Sequence[FaultRow]) -> str:
    texts = [
        f"{row.kind} {row.count:,} in {row.of} ({row.severity}, off by up to {row.largest_error})"
        for row in rows
    ]
    return ", ".join(texts) or "nothing, as there was no such difference"


def remark_notes(rows: Sequence[FaultRow]) -> list[str]:
    remarks = sorted(with_standing(rows, "remark"), key=lambda row: row.kind)
    counts = [f"{row.kind} {row.count:,} in {row.of}" for row in remarks]
    return [f"Not failing: {', '.join(counts)}."] if counts else []


def kind_meanings(policy: Policy, rows: Sequence[FaultRow]) -> list[str]:
    """A kind whose name explains itself has no meaning to give."""
    kinds = dict.fromkeys(policy.kinds[row.kind] for row in rows)
    return [f"{kind.name}: {kind.meaning}." for kind in kinds if kind.meaning]


def severity_meanings(fmt: Format, rows: Sequence[FaultRow]) -> list[str]:
    limits = limits_for(fmt)
    large = (
        f"NaN, ∞, or an error of at least {rough(limits.large_absolute)} and "
        f"{rough(100 * limits.large_relative)}%"
    )
    ordinary = f"{LARGEST_ORDINARY_INPUT:,.0f} in size"
    meanings = {
        Severity.GRAVE: f"{large}, at inputs up to {ordinary}",
        Severity.MODERATE: f"{large}, but only at inputs beyond {ordinary}",
        Severity.MINOR: (
            f"each error is below {rough(limits.large_absolute)}, or below "
            f"{rough(100 * limits.large_relative)}% of the result"
        ),
        Severity.NEGLIGIBLE: f"no error is above {rough(limits.negligible)}",
    }
    present = dict.fromkeys(row.size.severity for row in rows)
    return [f"{severity.label}: {meanings[severity]}." for severity in present]
