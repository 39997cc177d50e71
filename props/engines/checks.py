"""The check of one trial: bits where the declaration fixes them, and else its enclosure."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fpcheck.props.engines.trials import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine
from fpcheck.reference.arrays import Floats, Mask, same_bits
from fpcheck.reference.declared.arithmetic import Direction
from fpcheck.reference.declared.enclosure import enclosure


class Mishap(NamedTuple):
    """An engine gave no usable answer. The message completes "The engine ..."."""

    kind: str
    message: str


class Subject(Protocol):
    """The engine under test."""

    name: str
    directions: Sequence[Direction]

    def run(self, trial: Trial, direction: Direction) -> Floats | Mishap: ...


class Expectation(NamedTuple):
    """What is allowed. Unless it is `exact`, bounds that are NaN allow anything."""

    low: Floats
    high: Floats
    exact: bool

    def allows(self, got: Floats) -> Mask:
        if self.exact:
            return np.asarray((got == self.low) | same_bits(got, self.low))
        return np.isnan(self.low) | ((self.low <= got) & (got <= self.high))


class Failure(NamedTuple):
    """A mishap, or the first result that is not allowed, at (row, column) of the batch."""

    trial: Trial
    direction: Direction
    mishap: Mishap | None = None
    place: tuple[int, ...] = ()
    got: float = np.nan
    low: float = np.nan
    high: float = np.nan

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


def run_engine(engine: DeclaredEngine, trial: Trial, direction: Direction) -> Floats:
    return engine.forward(*trial[:2]) if direction == "forward" else engine.backward(*trial)


def is_fixed(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> bool:
    """Whether the declaration leaves one right answer."""
    network, batch = trial.network, len(trial.x)
    sums = [arithmetic.for_sum("forward", it.inputs, batch) for it in network.layers]
    if direction == "backward":
        sums[-1:] = [arithmetic.for_sum("backward", it.outputs, batch) for it in network.layers]
    is_exact = network.depth == 1 or not arithmetic.ulps_of(network.activation.name)
    return is_exact and all(it.fixes_sums for it in sums)


def expect(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> Expectation:
    if is_fixed(arithmetic, trial, direction):
        result = run_engine(DeclaredEngine(arithmetic), trial, direction)
        return Expectation(result, result, exact=True)
    upstream = trial.upstream if direction == "backward" else None
    return Expectation(*enclosure(trial.network, arithmetic, trial.x, upstream), exact=False)


def check(
    subject: Subject, arithmetic: Arithmetic, trial: Trial, directions: Sequence[Direction] = ()
) -> Tally | Failure:
    """Run the trial, by default in each direction that the engine has."""
    tally = Tally()
    for direction in directions or subject.directions:
        got = subject.run(trial, direction)
        if isinstance(got, Mishap):
            return Failure(trial, direction, got)
        expected = expect(arithmetic, trial, direction)
        wrong = ~(expected.allows(got) & trial.network.format.contains(got))
        for place in map(tuple, np.argwhere(wrong)[:1].tolist()):
            numbers = (float(it[place]) for it in (got, expected.low, expected.high))
            return Failure(trial, direction, None, place, *numbers)
        if expected.exact:
            tally = tally.plus(Tally(got.size, 0, int(np.sum(~same_bits(got, expected.low)))))
        else:
            tally = tally.plus(Tally(0, int(np.sum(~np.isnan(expected.low)))))
    return tally
