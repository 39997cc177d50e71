"""The check of one trial: an engine's answer against what its declaration allows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fpcheck.conformance.coverage import FORWARD_ONLY
from fpcheck.conformance.expectations import Expectation, expect
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format, FpcheckError
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats, Mask, same_bits
from fpcheck.targets.isolation import FailureKind


class NoAnswer(NamedTuple):
    """Why a call gave no usable answer, such as a crash. The message completes "The engine ..."."""

    kind: FailureKind | Literal["no such pass"]
    message: str
    is_out_of_memory: bool = False


class EngineFailed(FpcheckError):
    """The engine raised, crashed or hung. The command exits 1."""


class EngineUnderTest(Protocol):
    name: str
    directions: Sequence[Direction]

    def run(self, trial: Trial, direction: Direction) -> Floats | NoAnswer: ...


def noting_passes(engine: EngineUnderTest, result: Result) -> Result:
    """The result, with a word in its note's first line if the backward pass went unchecked."""
    if "backward" in engine.directions:
        return result
    if not result.note:
        return replace(result, note=FORWARD_ONLY)
    first_line, *other_lines = result.note.splitlines()
    return replace(result, note="\n".join([f"{first_line}; {FORWARD_ONLY}", *other_lines]))


def engine_failed(name: str, answer: NoAnswer, trial: Trial, direction: Direction) -> EngineFailed:
    return EngineFailed(f"{name} {answer.message} ({direction}, {trial.describe()})")


def require_answer(engine: EngineUnderTest, trial: Trial, direction: Direction) -> Floats:
    """The engine's results, for a command that cannot go on without them."""
    answer = engine.run(trial, direction)
    if isinstance(answer, NoAnswer):
        raise engine_failed(engine.name, answer, trial, direction)
    return answer


class Failure(NamedTuple):
    """A trial on which the engine gave no answer, or a wrong one.

    The first wrong result is `got`, at the (row, column) `place`, where `low` to `high` is allowed.
    `extent` says in words where all the wrong results are.
    """

    trial: Trial
    direction: Direction
    no_answer: NoAnswer | None = None
    place: tuple[int, ...] = ()
    got: float = np.nan
    low: float = np.nan
    high: float = np.nan
    extent: str = ""

    @property
    def kind(self) -> str:
        """The kind of the `NoAnswer`, or "wrong"."""
        return self.no_answer.kind if self.no_answer else "wrong"

    @property
    def witness(self) -> dict[str, str] | None:
        if self.no_answer:
            return None
        if same_bits(self.low, self.high):
            return {"got": self.got.hex(), "expected": self.low.hex()}
        return {"got": self.got.hex(), "low": self.low.hex(), "high": self.high.hex()}

    def describe(self) -> str:
        if self.no_answer:
            return f"{self.direction}: the engine {self.no_answer.message}"
        allowed = repr(self.low)
        if not same_bits(self.low, self.high):
            allowed += f" to {self.high!r}"
        return f"{self.direction}{list(self.place)} is {self.got!r}, expected {allowed}"


class Tally(NamedTuple):
    """How many results passed by their bits, how many within bounds, and as the other zero."""

    bits: int = 0
    bounded: int = 0
    other_zeros: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(
            bits=self.bits + other.bits,
            bounded=self.bounded + other.bounded,
            other_zeros=self.other_zeros + other.other_zeros,
        )


def wrong_results(output: Format, expected: Expectation, got: Floats) -> Mask:
    return ~(expected.bounds.allows(got) & output.contains(got))


def judge(
    arithmetic: Arithmetic, trial: Trial, direction: Direction, answer: Floats | NoAnswer
) -> Tally | Failure:
    """Compare the engine's answer with what the declaration allows."""
    if isinstance(answer, NoAnswer):
        return Failure(trial=trial, direction=direction, no_answer=answer)
    expected = expect(arithmetic, trial, direction)
    output = arithmetic.output_for(trial.network.format)
    return judge_against(expected, output, trial, direction, answer)


def judge_against(
    expected: Expectation, output: Format, trial: Trial, direction: Direction, answer: Floats
) -> Tally | Failure:
    """Compare an answer with those results. It must also be in the `output` format."""
    is_wrong = wrong_results(output, expected, answer)
    if not is_wrong.any():
        return _tally(expected, answer)
    row, column = np.argwhere(is_wrong)[0].tolist()
    low, high = _allowed_at(expected, (row, column))
    return Failure(
        trial=trial,
        direction=direction,
        place=(row, column),
        got=float(answer[row, column]),
        low=low,
        high=high,
        extent=_describe_extent(is_wrong),
    )


def check(
    engine: EngineUnderTest,
    arithmetic: Arithmetic,
    trial: Trial,
    directions: Sequence[Direction] = (),
) -> Tally | Failure:
    """Run the trial, by default in each direction that the engine has."""
    tally = Tally()
    for direction in directions or engine.directions:
        verdict = judge(arithmetic, trial, direction, engine.run(trial, direction))
        if isinstance(verdict, Failure):
            return verdict
        tally = tally.plus(verdict)
    return tally


def _tally(expected: Expectation, got: Floats) -> Tally:
    bounds, is_bits = expected
    is_zero = is_bits & (got == 0)
    has_other_sign = np.signbit(got[is_zero]) != np.signbit(bounds.low[is_zero])
    return Tally(
        bits=int(np.count_nonzero(is_bits)),
        bounded=int(np.count_nonzero(~is_bits & ~bounds.is_open)),
        other_zeros=int(np.count_nonzero(has_other_sign)),
    )


def _allowed_at(expected: Expectation, place: tuple[int, int]) -> tuple[float, float]:
    bounds = expected.bounds
    if bounds.is_open[place]:
        return -np.inf, np.inf
    if bounds.is_nan[place]:
        return np.nan, np.nan
    return float(bounds.low[place]), float(bounds.high[place])


def _describe_extent(is_wrong: Mask) -> str:
    rows = np.flatnonzero(is_wrong.any(axis=1))
    columns = np.flatnonzero(is_wrong.any(axis=0))
    return (
        f"{is_wrong.sum():,} of {is_wrong.size:,} results are wrong, within "
        f"[{rows[0]}:{rows[-1] + 1}, {columns[0]}:{columns[-1] + 1}]"
    )
