"""Which theorems survive an engine's arithmetic, as far as our networks show."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fpcheck.conformance.checks import Mishap, Subject
from fpcheck.conformance.trials.families import Activations, random, small_problems
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.assertions import require_odd, require_rows
from fpcheck.harness.claims import Refuted
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import NotCovered, Problem, build_gradient_network, build_network
from fpcheck.reference import build_value_network as build_values
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats

PREFIX = "survival of "


def _run(subject: Subject, trial: Trial, direction: Direction) -> Floats:
    got = subject.run(trial, direction)
    if isinstance(got, Mishap):
        raise NotCovered(f"the engine {got.message}")
    return got


def _table(subject: Subject, name: str, problem: Problem) -> int:
    f, g = problem.f[:, None], problem.g
    if name == "lemma-3.4":
        network, g = build_values(problem, largest_upstream=problem.largest_upstream), 0 * g
    elif name == "lemma-3.5":
        network, f = build_gradient_network(problem), 0 * f
    else:
        network = build_network(problem)
    trial = Trial(network, problem.x, problem.h[:, None])
    for direction, wanted in zip(subject.directions, (f, g), strict=False):
        got, message = _run(subject, trial, direction), f"{direction}, {problem.activation.name}"
        require_rows(got == wanted, message, x=problem.x, got=got, expected=wanted)
    return len(problem)


def _oddness(subject: Subject, trial: Trial) -> int:
    plus = _run(subject, trial, "backward")
    minus = _run(subject, trial._replace(upstream=-trial.upstream), "backward")
    return require_odd(trial.x, trial.upstream, plus, minus)


def survival(subject: Subject, activations: Activations, seed: int) -> Iterator[Result]:
    """A refutation here is news and no failure: conformance says whether the engine is right."""
    rng, fmt = np.random.default_rng(seed), activations[0].format.name
    problems = list(small_problems([*activations] * -(-6 // len(activations)), rng))

    def decide(name: str, claim: Callable[..., int], cases: Sequence[object]) -> Result:
        verdict: Verdict
        started, verdict, witness, note = time.perf_counter(), "sampled", None, None
        try:
            inputs = sum(map(claim, cases))
        except Refuted as refutation:
            verdict, inputs, witness, note = "refuted", 0, refutation.witness, str(refutation)
        except NotCovered as mishap:
            verdict, inputs, note = "unknown", 0, str(mishap)
        seconds, passed = time.perf_counter() - started, verdict != "unknown"
        return Result(
            PREFIX + name, fmt, verdict, len(cases), seconds, passed, None, inputs, witness, note
        )

    has_backward = "backward" in subject.directions
    names = ("theorem-3.1", "lemma-3.4", "lemma-3.5") if has_backward else ("lemma-3.4",)
    for name in names if problems else ():
        yield decide(name, partial(_table, subject, name), problems)
    if has_backward:
        yield decide(
            "necessity", lambda it: _oddness(subject, it), list(random(activations, rng))[:12]
        )
