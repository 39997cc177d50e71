"""Which theorems are portable to an engine: whether our networks still give their targets on it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from fpcheck.conformance.checks import EngineUnderTest, NoAnswer, noting_passes
from fpcheck.conformance.trials import families
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.assertions import require_odd, require_rows
from fpcheck.harness.claims import Refuted
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import (
    Format,
    Network,
    NotCovered,
    Problem,
    build_gradient_network,
    build_network,
    build_value_network,
)
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats

PREFIX = "survival of "  # of each statement's id, as stored reports have it
_CASES = 12

Case = TypeVar("Case")


def theorem_of(result: Result) -> str:
    """The id of the theorem whose portability the result is about."""
    return result.statement.removeprefix(PREFIX)


def check_portability(
    engine: EngineUnderTest, activations: Activations, seed: int
) -> Iterator[Result]:
    """A refutation here is no failure: whether the engine is right is decided by conformance."""
    rng, fmt = np.random.default_rng(seed), activations[0].format
    repeats = math.ceil(_CASES / (2 * len(activations)))  # each activation gives two problems
    problems = list(families.small_problems(list(activations) * repeats, rng))
    has_backward = "backward" in engine.directions

    if problems and has_backward:
        yield _decide("theorem-3.1", fmt, engine, _values_and_gradients, problems)
    if problems:
        yield noting_passes(engine, _decide("lemma-3.4", fmt, engine, _values_alone, problems))
    if problems and has_backward:
        yield _decide("lemma-3.5", fmt, engine, _gradients_alone, problems)
    if has_backward:
        trials = list(islice(families.random(activations, rng), _CASES))
        yield _decide("necessity", fmt, engine, _gradient_is_odd, trials)


def _decide(
    theorem: str,
    fmt: Format,
    engine: EngineUnderTest,
    claim: Callable[[EngineUnderTest, Case], int],
    cases: Sequence[Case],
) -> Result:
    """A `claim` returns the number of inputs that it compared, or raises `Refuted`."""
    started = time.perf_counter()
    verdict: Verdict = "sampled"
    inputs, witness, note = 0, None, None
    try:
        inputs = sum(claim(engine, case) for case in cases)
    except Refuted as refutation:
        verdict, witness, note = "refuted", refutation.witness, str(refutation)
    except NotCovered as error:
        verdict, note = "unknown", str(error)
    return Result(
        statement=PREFIX + theorem,
        format=fmt.name,
        verdict=verdict,
        cases=len(cases),
        seconds=time.perf_counter() - started,
        passed=verdict != "unknown",
        inputs=inputs,
        witness=witness,
        note=note,
    )


def _values_and_gradients(engine: EngineUnderTest, problem: Problem) -> int:
    return _require_targets(engine, build_network(problem), problem, f=problem.f, g=problem.g)


def _values_alone(engine: EngineUnderTest, problem: Problem) -> int:
    network = build_value_network(problem, largest_upstream=problem.largest_upstream)
    return _require_targets(engine, network, problem, f=problem.f, g=0 * problem.g)


def _gradients_alone(engine: EngineUnderTest, problem: Problem) -> int:
    network = build_gradient_network(problem)
    return _require_targets(engine, network, problem, f=0 * problem.f, g=problem.g)


def _require_targets(
    engine: EngineUnderTest, network: Network, problem: Problem, f: Floats, g: Floats
) -> int:
    """At the problem's inputs, the network must have the values `f` and the gradients `g`."""
    trial = Trial(network=network, x=problem.x, upstream=problem.h[:, None])
    for direction in engine.directions:
        expected = f[:, None] if direction == "forward" else g
        got = _run(engine, trial, direction)
        message = f"{direction}, {problem.activation.name}"
        require_rows(got == expected, message, x=problem.x, got=got, expected=expected)
    return len(problem)


def _gradient_is_odd(engine: EngineUnderTest, trial: Trial) -> int:
    """Negating the upstream gradient must negate the result."""
    plus = _run(engine, trial, "backward")
    minus = _run(engine, trial._replace(upstream=-trial.upstream), "backward")
    return require_odd(trial.x, trial.upstream, plus, minus)


def _run(engine: EngineUnderTest, trial: Trial, direction: Direction) -> Floats:
    answer = engine.run(trial, direction)
    if isinstance(answer, NoAnswer):
        raise NotCovered(f"the engine {answer.message}")
    return answer
