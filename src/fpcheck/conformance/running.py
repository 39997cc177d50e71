"""Running trials on an engine until one fails; then shrinking and explaining it."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.causes.naming import name_cause
from fpcheck.conformance.checks import Failure, Subject, Tally, check
from fpcheck.conformance.expectations import is_fixed
from fpcheck.conformance.pacing import TimedSubject
from fpcheck.conformance.shrinking import shrink
from fpcheck.conformance.trials.families import FAMILIES, Activations, small_problems, trial_of
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness import saved_cases
from fpcheck.harness.results import Result
from fpcheck.harness.saved_cases import ENGINE_CLAIM, CaseFile, Heading, SavedCase
from fpcheck.reference import Arithmetic, BadInput, Format, Network

PREFIX = "engine-"
_MOST_SAVED = 2**17  # non-zero numbers
UNEXPLAINED = "not looked for, as the run ended first"


class Rig(NamedTuple):
    """An engine in one format: what it declares, and what to try."""

    subject: TimedSubject
    arithmetic: Arithmetic
    activations: Activations


class Outcome(NamedTuple):
    """A result and, if it is a refutation, the trial that failed."""

    result: Result
    failure: Failure | None = None


def drawn_trials(
    family: str, activations: Activations, seed: int, effort: float
) -> Iterator[Trial]:
    """The family once for each whole unit of effort, and that share of it for the rest."""
    rng = np.random.default_rng(seed)
    while effort > 0:
        for turn, trial in enumerate(FAMILIES[family](activations, rng)):
            if turn == 0 or rng.random() < effort:
                yield trial
        effort -= 1


def families_for(arithmetic: Arithmetic, activations: Activations) -> list[str]:
    """All, but theorem networks only where they exist and the declaration fixes their results."""
    problems = small_problems(activations, np.random.default_rng(0))
    has_theorems = any(is_fixed(arithmetic, trial_of(it), "forward") for it in problems)
    return [name for name in FAMILIES if name != "theorems" or has_theorems]


def _passed(result: Result, total: Tally) -> Result:
    ways = ["bits"] * bool(total.bits) + ["bounds"] * bool(total.bounded)
    note = f"by {' and '.join(ways)}"
    if total.other_zeros:
        note += "; some zeros have the other sign"
    inputs = total.bits + total.bounded
    return replace(result, verdict="sampled", passed=True, inputs=inputs, note=note)


def conclude(fmt: Format, family: str, findings: Iterable[Tally | Failure]) -> Outcome:
    """Take findings up to the first failure, which is not yet shrunk or explained."""
    started, total, cases, failure = time.perf_counter(), Tally(), 0, None
    for found in findings:
        cases += 1
        if isinstance(found, Failure):
            failure = found
            break
        total = total.plus(found)
    seconds = time.perf_counter() - started
    result = Result(PREFIX + family, fmt.name, "unknown", cases, seconds, passed=False)
    if failure:
        note = f"the engine {failure.mishap.message}" if failure.mishap else UNEXPLAINED
        result = replace(result, verdict="refuted", witness=failure.witness, note=note)
    elif total.bits or total.bounded:
        result = _passed(result, total)
    else:
        result = replace(result, note="nothing was compared")
    return Outcome(result, failure)


def explained(
    subject: Subject, arithmetic: Arithmetic, outcome: Outcome, deadline: float = math.inf
) -> Outcome:
    """With its failure shrunk and the cause named, as far as `time.monotonic()` allows."""
    result, original = outcome
    if original is None:
        return outcome
    started = time.perf_counter()
    shrunk = shrink(subject, arithmetic, original, deadline)
    cause = name_cause(subject, arithmetic, shrunk, original, deadline)
    seconds = result.seconds + time.perf_counter() - started
    result = replace(result, witness=shrunk.failure.witness, note=cause, seconds=seconds)
    return Outcome(result, shrunk.failure)


def conform(
    subject: Subject,
    arithmetic: Arithmetic,
    fmt: Format,
    family: str,
    trials: Iterable[Trial],
    *,
    explain: bool = True,
) -> Outcome:
    """Stop at the first failure. To `explain` it is to shrink it and name its cause."""
    outcome = conclude(fmt, family, (check(subject, arithmetic, trial) for trial in trials))
    return explained(subject, arithmetic, outcome) if explain else outcome


def is_worth_saving(trial: Trial) -> bool:
    """A larger trial would take megabytes. Its seed draws it again."""
    return trial.non_zeros <= _MOST_SAVED


def case_file(engine: str, outcome: Outcome) -> CaseFile:
    """The failing trial of an outcome, saved as every failing case is."""
    assert outcome.failure is not None
    result, trial = outcome.result, outcome.failure.trial
    heading = Heading(result.statement, result.format)
    return saved_cases.case_file(
        ENGINE_CLAIM, trial._asdict(), heading, engine=engine, cause=result.note or ""
    )


def trial_from(saved: SavedCase) -> Trial:
    case = saved.arguments()
    network, x, upstream = (case.get(name) for name in Trial._fields)
    if not (
        isinstance(network, Network)
        and isinstance(x, np.ndarray)
        and isinstance(upstream, np.ndarray)
    ):
        raise BadInput("a trial is malformed: it needs a network, and the arrays x and upstream")
    inputs = network.as_inputs(x)
    return Trial(network, inputs, network.as_upstream(upstream, inputs))
