"""The check of one trial: an engine's answer against what its declaration allows."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fpcheck.conformance.expectations import Expectation, expect
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats, Mask, same_bits


class Mishap(NamedTuple):
    """An engine gave no usable answer. The message completes "The engine ..."."""

    kind: str
    message: str


class Subject(Protocol):
    """The engine under test."""

    name: str
    directions: Sequence[Direction]

    def run(self, trial: Trial, direction: Direction) -> Floats | Mishap: ...


class Failure(NamedTuple):
    """A mishap, or the first result that is not allowed, at (row, column) of the batch.

    `extent` says in words where all the wrong results are.
    """

    trial: Trial
    direction: Direction
    mishap: Mishap | None = None
    place: tuple[int, ...] = ()
    got: float = np.nan
    low: float = np.nan
    high: float = np.nan
    extent: str = ""

    @property
    def kind(self) -> str:
        return self.mishap.kind if self.mishap else "wrong"

    @property
    def witness(self) -> dict[str, str] | None:
        is_one = same_bits(self.low, self.high)
        numbers = {"expected": self.low} if is_one else {"low": self.low, "high": self.high}
        return (
            None if self.mishap else {k: it.hex() for k, it in {"got": self.got, **numbers}.items()}
        )

    def describe(self) -> str:
        if self.mishap:
            return f"{self.direction}: the engine {self.mishap.message}"
        is_one = same_bits(self.low, self.high)
        allowed = repr(self.low) if is_one else f"{self.low!r} to {self.high!r}"
        return f"{self.direction}{list(self.place)} is {self.got!r}, expected {allowed}"


class Tally(NamedTuple):
    """Results that were compared by bits or with bounds, and zeros that had the other sign."""

    bits: int = 0
    bounded: int = 0
    other_zeros: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(a + b for a, b in zip(self, other, strict=True)))


def wrong_results(fmt: Format, expected: Expectation, got: Floats) -> Mask:
    return ~(expected.bounds.allows(got) & fmt.contains(got))


def _extent(wrong: Mask) -> str:
    rows, columns = np.flatnonzero(wrong.any(axis=1)), np.flatnonzero(wrong.any(axis=0))
    return (
        f"{wrong.sum():,} of {wrong.size:,} results are wrong, within "
        f"[{rows[0]}:{rows[-1] + 1}, {columns[0]}:{columns[-1] + 1}]"
    )


def judge(
    arithmetic: Arithmetic, trial: Trial, direction: Direction, got: Floats | Mishap
) -> Tally | Failure:
    if isinstance(got, Mishap):
        return Failure(trial, direction, got)
    fmt, expected = trial.network.format, expect(arithmetic, trial, direction)
    (bounds, is_bits), wrong = expected, wrong_results(fmt, expected, got)
    if wrong.any():
        place = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        low, high = (np.nan if bounds.is_nan[place] else float(end[place]) for end in bounds)
        if bounds.is_open[place]:
            low, high = -np.inf, np.inf
        return Failure(trial, direction, None, place, float(got[place]), low, high, _extent(wrong))
    zeros = is_bits & (got == 0)
    other_zeros = np.signbit(got[zeros]) != np.signbit(bounds.low[zeros])
    return Tally(
        *(int(np.count_nonzero(it)) for it in (is_bits, ~is_bits & ~bounds.is_open, other_zeros))
    )


def check(
    subject: Subject, arithmetic: Arithmetic, trial: Trial, directions: Sequence[Direction] = ()
) -> Tally | Failure:
    """Run the trial, by default in each direction that the engine has."""
    tally = Tally()
    for direction in directions or subject.directions:
        found = judge(arithmetic, trial, direction, subject.run(trial, direction))
        if isinstance(found, Failure):
            return found
        tally = tally.plus(found)
    return tally
