"""Conformance of the engine that `--fpcheck-engine` names, or else of our own compiled one."""

import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.conformance import large
from fpcheck.conformance import running as conformance
from fpcheck.conformance.portability import survival
from fpcheck.conformance.printing import failure_text
from fpcheck.conformance.running import Outcome, Rig, drawn_trials, load_case
from fpcheck.conformance.trials import plans
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.documents import read_document
from fpcheck.harness.runner import Runner
from fpcheck.harness.sessions import engine_terms
from fpcheck.reference import FpcheckError

_MOST_PRODUCTS_OF_A_SMALL_CASE = 2**17


def _find(rig: Rig, outcome: Outcome, source: Path | None) -> dict[str, Any]:
    cause = outcome.result.note or ""
    find: dict[str, Any] = {"bug": cause, "message": cause}
    if source:
        return find | {"file": source.name, "case": read_document(source)}
    if outcome.failure and conformance.is_worth_saving(outcome.failure.trial):
        find["file"], find["case"] = conformance.case_file(rig.subject.name, outcome.failure, cause)
    return find


def _settle(runner: Runner, rig: Rig, outcome: Outcome, source: Path | None = None) -> None:
    """Record the outcome. A failure is on record before it is shrunk."""
    if outcome.failure is None:
        runner.record(outcome.result)
        if not outcome.result.passed:
            pytest.fail(outcome.result.describe(), pytrace=False)
        return
    runner.hold(outcome.result, _find(rig, outcome, source))
    shrunk = conformance.explained(rig.subject, rig.arithmetic, outcome, runner.deadline)
    runner.record(shrunk.result)
    runner.detail({"find": _find(rig, shrunk, source)})
    text = failure_text(
        shrunk.result.note or "", shrunk.failure or outcome.failure, outcome.failure
    )
    pytest.fail(text, pytrace=False)


def _is_too_large_a_case_of_another(rig: Rig, outcome: Outcome, source: Path) -> bool:
    failure = outcome.failure
    if failure is None or failure.kind != "hung":
        return False
    is_large = len(failure.trial.x) * failure.trial.weights > _MOST_PRODUCTS_OF_A_SMALL_CASE
    return is_large and read_document(source).get("engine") != rig.subject.name


def _require(
    runner: Runner, rig: Rig, family: str, trials: Iterable[Trial], source: Path | None = None
) -> None:
    fmt = rig.activations[0].format
    outcome = conformance.conform(rig.subject, rig.arithmetic, fmt, family, trials, explain=False)
    if source and outcome.result.verdict == "unknown":  # it was saved for a crash alone
        runner.leave_out("a saved case that the engine answers, and whose numbers are left open")
    if source and _is_too_large_a_case_of_another(rig, outcome, source):
        runner.leave_out("a large case of another engine, which this one has no time for")
    _settle(runner, rig, outcome, source)


def test_saved_case(runner: Runner, rig: Rig, saved_case: Path) -> None:
    """A trial on which an earlier run failed."""
    try:
        trial = load_case(saved_case)
    except (FpcheckError, OSError) as error:
        raise pytest.fail.Exception(f"{error}; mend or delete it", pytrace=False) from None
    _require(runner, rig, "saved", [trial], saved_case)


def test_family(runner: Runner, rig: Rig, family: str) -> None:
    """Every value and gradient is the declared arithmetic's: by bits, or within its enclosure."""
    seed = runner.seed_for(family, rig.activations[0].format)
    _require(runner, rig, family, drawn_trials(family, rig.activations, seed, runner.effort))


@pytest.mark.parametrize("plan", plans.PLANS)
def test_large(runner: Runner, rig: Rig, plan: str, pytestconfig: pytest.Config) -> None:
    """The same, in the shapes on which real kernels branch, as far as the engine has time."""
    fmt, formats = rig.activations[0].format, engine_terms(pytestconfig).formats
    seconds = large.seconds_for_a_plan(plan, len(formats), runner.effort)
    if math.isfinite(runner.deadline):  # a night has time to spare
        seconds = max(seconds, (runner.deadline - time.monotonic()) / 10)
    place = formats.index(fmt) if fmt in formats else 0
    run = large.LargeRun(rig, seconds, large.Hand(place + runner.seed, len(formats)))
    outcome = run.outcome(plan, runner.seed_for(plan, fmt), runner.effort)
    not_run = run.coverage.not_run
    if not_run and outcome.result.verdict == "unknown":
        runner.leave_out(not_run)
    _settle(runner, rig, outcome)
    if not_run and run.coverage.breakdown:
        runner.leave_out(not_run)
    if not_run and plan != plans.FREE:  # a night goes on drawing shapes, of which some will fit
        runner.detail({"not_run": not_run})


def test_drawn(runner: Runner, rig: Rig) -> None:
    """The same, on the networks that Hypothesis draws."""

    @st.composite
    def trials(draw: st.DrawFn) -> Trial:
        network, rows = (
            draw(strategies.networks(st.sampled_from(rig.activations))),
            draw(st.integers(1, 3)),
        )
        x = draw(strategies.batches(network.format, rows, network.inputs))
        return Trial(network, x, draw(strategies.batches(network.format, rows, network.outputs)))

    _require(
        runner, rig, "drawn", runner.examples(trials(), 25, "drawn", rig.activations[0].format)
    )


def test_survival(runner: Runner, rig: Rig) -> None:
    """Reports which theorems our networks still realise on this engine."""
    results = list(survival(rig.subject, rig.activations, runner.seed_for(rig.activations[0])))
    for result in sorted(results, key=lambda it: not it.passed):
        runner.expect(result)
