"""The sentences that audits share, for the terminal and the page alike."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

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
        """The largest of the fault's severity. An example that was shrunk may have less."""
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


def kernel_name(implementation: str, device: str | None) -> str:
    return printable(implementation + ("" if device is None else f" on the device {device}"))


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
    """The number to two digits."""
    if math.isinf(number):
        return "∞"
    rounded = float(f"{number:.2g}")
    return tidy_exponent(f"{rounded:g}")


def exactly(number: float) -> str:
    return tidy_exponent(repr(number).removesuffix(".0"))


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


# Notes beside the result.


def policy_notes(policy: Policy, rows: Sequence[FaultRow]) -> list[str]:
    """What each option left out, or added."""
    notes = []
    if policy.range is not None:
        low, high = map(exactly, policy.range)
        notes.append(f"--range left out every input outside [{low}, {high}].")
    if policy.atol:
        excused = _listed(with_standing(rows, "within-atol"))
        notes.append(f"--atol {exactly(policy.atol)} accepted {excused}.")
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


def refused_layouts(count: int, first: object, refusal: object) -> str:
    """`refusal` is that of the `first` layout, and completes "It ..."."""
    return (
        f"The kernel refused {counted(count, 'layout')}, which is no fault. "
        f"On {first}, it {refusal}."
    )
