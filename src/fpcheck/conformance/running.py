"""Running trials on an engine until one fails; then shrinking and explaining it."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.causes.naming import name_cause
from fpcheck.conformance.checks import EngineUnderTest, Failure, Tally, check
from fpcheck.conformance.expectations import is_fixed
from fpcheck.conformance.pacing import TimedEngine
from fpcheck.conformance.shrinking import shrink
from fpcheck.conformance.trials.families import FAMILIES, Activations, theorems
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format

PREFIX = "engine-"  # of each statement's id
UNEXPLAINED = "not looked for, as the run ended first"


class EngineInFormat(NamedTuple):
    """The engine under test, what it declares for one format, and the activations to try there.

    `assumed` has a sentence a line, on how the engine is run and what it is held to.
    """

    engine: TimedEngine
    arithmetic: Arithmetic
    activations: Activations
    assumed: str | None = None

    @property
    def format(self) -> Format:
        return self.activations[0].format


class Outcome(NamedTuple):
    """A result and, if it is a refutation, the trial that failed."""

    result: Result
    failure: Failure | None = None


def drawn_trials(
    family: str, activations: Activations, seed: int, effort: float
) -> Iterator[Trial]:
    """The whole family once for each unit of effort, and a random part of it for a fraction."""
    rng = np.random.default_rng(seed)
    while effort > 0:
        for number, trial in enumerate(FAMILIES[family](activations, rng)):
            if number == 0 or rng.random() < effort:
                yield trial
        effort -= 1


def families_for(arithmetic: Arithmetic, activations: Activations) -> list[str]:
    """All, but theorem networks only where they exist and the declaration fixes their results."""
    theorem_trials = theorems(activations, np.random.default_rng(0))
    if any(is_fixed(arithmetic, trial, "forward") for trial in theorem_trials):
        return list(FAMILIES)
    return [name for name, family in FAMILIES.items() if family is not theorems]


def run_trials(tested: EngineInFormat, family: str, trials: Iterable[Trial]) -> Outcome:
    """Check the trials up to the first failure, which is not yet shrunk or explained."""
    verdicts = (check(tested.engine, tested.arithmetic, trial) for trial in trials)
    return conclude(tested.format, family, verdicts)


def conclude(fmt: Format, family: str, verdicts: Iterable[Tally | Failure]) -> Outcome:
    """The outcome of a family's trials. No verdict is asked for after the first failure."""
    started = time.perf_counter()
    total, cases, failure = Tally(), 0, None
    for verdict in verdicts:
        cases += 1
        if isinstance(verdict, Failure):
            failure = verdict
            break
        total = total.plus(verdict)
    undecided = Result(
        statement=PREFIX + family,
        format=fmt.name,
        verdict="unknown",
        cases=cases,
        seconds=time.perf_counter() - started,
        passed=False,
        note="nothing was compared",
    )
    if failure:
        note = f"the engine {failure.no_answer.message}" if failure.no_answer else UNEXPLAINED
        refuted = replace(undecided, verdict="refuted", witness=failure.witness, note=note)
        return Outcome(result=refuted, failure=failure)
    compared = total.bits + total.bounded
    if compared == 0:
        return Outcome(result=undecided)
    note = _how_compared(total)
    return Outcome(replace(undecided, verdict="sampled", passed=True, inputs=compared, note=note))


def _how_compared(total: Tally) -> str:
    if total.bits and total.bounded:
        note = "by bits and bounds"
    elif total.bits:
        note = "by bits"
    else:
        note = "by bounds"
    if total.other_zeros:
        note += "; some zeros have the other sign"
    return note


def diagnose(
    engine: EngineUnderTest, arithmetic: Arithmetic, failure: Failure, deadline: float = math.inf
) -> tuple[Failure, str]:
    """The shrunk failure and its likely cause, as far as a `time.monotonic()` deadline allows."""
    shrunk = shrink(engine, arithmetic, failure, deadline)
    return shrunk.failure, name_cause(engine, arithmetic, shrunk, failure, deadline)


def explained(tested: EngineInFormat, outcome: Outcome, deadline: float = math.inf) -> Outcome:
    """The outcome with its failure shrunk, and the likely cause as its note."""
    if outcome.failure is None:
        return outcome
    started = time.perf_counter()
    shrunk, cause = diagnose(tested.engine, tested.arithmetic, outcome.failure, deadline)
    seconds = outcome.result.seconds + time.perf_counter() - started
    result = replace(outcome.result, witness=shrunk.witness, note=cause, seconds=seconds)
    return Outcome(result=result, failure=shrunk)
