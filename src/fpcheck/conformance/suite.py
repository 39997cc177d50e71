"""Conformance as tests of the suite: their cells, and what becomes of each outcome."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from fpcheck.conformance import large, running
from fpcheck.conformance.engine_under_test import Engine, Terms
from fpcheck.conformance.portability import PREFIX as PORTABILITY_PREFIX
from fpcheck.conformance.printing import failure_text
from fpcheck.conformance.running import Outcome, Rig
from fpcheck.conformance.trials import plans
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.checks import Cell
from fpcheck.harness.replays import require_whole
from fpcheck.harness.runner import Failure, Runner
from fpcheck.harness.saved_cases import ENGINE_CLAIM, SavedFile
from fpcheck.harness.scope import Scope
from fpcheck.reference import Format, FpcheckError

_OWN_ENGINE_FORMATS = ("e5m2", "bfloat16", "float32")  # one for each common way that it rounds
_MOST_PRODUCTS_OF_A_SMALL_CASE = 2**17

_TRIED_ON = {
    "random": "small and deep random networks",
    "drawn": "the networks that Hypothesis draws",
    "ties": "sums and products halfway between two values",
    "cancellation": "opposite products among others",
    "subnormals": "the smallest values and signed zeros",
    "overflow": "the largest values, infinities and NaN",
    "activations": "the kinks and tails of each activation",
    "widths": "layers of many widths",
    "batches": "batches of many sizes",
    "theorems": "the networks of Theorem 3.1",
    "tiles": "shapes around the tiles of real kernels",
    "long": "very long sums, layers and batches",
    "layers": "the layers of real models",
    "shapes": "freely drawn large shapes",
    "saved": "the cases on which earlier runs failed",
}
_KEPT = {
    "theorem-3.1": "the networks of Theorem 3.1 keep their values and gradients",
    "lemma-3.4": "the networks of Lemma 3.4 keep their values, and their gradients of 0",
    "lemma-3.5": "the networks of Lemma 3.5 keep their gradients, and their values of 0",
    "necessity": "gradients change sign with the upstream gradient",
}
CLAIMS = {
    running.PREFIX + name: f"The engine computes what it declares, on {trials}."
    for name, trials in _TRIED_ON.items()
} | {
    PORTABILITY_PREFIX + name: f"On this engine, {kept}. If they do not, that is no failure."
    for name, kept in _KEPT.items()
}


def terms_of(scope: Scope) -> Terms:
    return Terms(scope.engine.facts, scope.formats, scope.activations, scope.engine.declaration)


@cache
def _engine_of(scope: Scope) -> Engine:
    """It is started by the first test that needs it, and lasts for the run."""
    engine = Engine(scope.engine.name or "reference", scope.engine.seconds)
    return scope.cleanup.enter_context(engine)


def rig_for(scope: Scope, fmt: Format) -> Rig:
    terms = terms_of(scope)
    return Rig(_engine_of(scope), terms.arithmetic(fmt), terms.activations(fmt))


# The cells


def _formats(scope: Scope) -> list[Format]:
    if scope.engine.name:
        return terms_of(scope).formats
    return scope.formats_or(_OWN_ENGINE_FORMATS)


def _cell(label: str, subject: object, name: str) -> Cell:
    return Cell(label=label, subject=subject, summary=CLAIMS[running.PREFIX + name])


def each_family(scope: Scope) -> Iterator[Cell]:
    terms = terms_of(scope)
    for fmt in _formats(scope):
        for family in running.families_for(terms.arithmetic(fmt), terms.activations(fmt)):
            yield _cell(f"{fmt}-{family}", (fmt, family), family)


def each_plan(scope: Scope) -> list[Cell]:
    formats = _formats(scope)
    return [_cell(f"{fmt}-{plan}", (fmt, plan), plan) for fmt in formats for plan in plans.PLANS]


def drawn_networks(scope: Scope) -> list[Cell]:
    return [_cell(fmt.name, fmt, "drawn") for fmt in _formats(scope)]


def formats_of_a_named_engine(scope: Scope) -> list[Cell]:
    if not scope.engine.name:
        return []
    return [Cell(label=fmt.name, subject=fmt) for fmt in _formats(scope)]


class SavedTrials(NamedTuple):
    """The cases of one file that are in one format. A damaged file has no format."""

    file: SavedFile
    format: Format | None


def _trials_in(file: SavedFile, fmt: Format, terms: Terms) -> list[Trial]:
    """Those that need no activation beyond the run's."""
    in_format = [saved for saved in file.cases if saved.format == fmt.name]
    trials = [running.trial_from(saved) for saved in in_format if saved.claim == ENGINE_CLAIM]
    return [
        trial
        for trial in trials
        if trial.network.depth == 1 or trial.network.activation in terms.activations(fmt)
    ]


def _has_trials(file: SavedFile, fmt: Format, terms: Terms) -> bool:
    """A malformed one counts, so that its test fails."""
    with suppress(FpcheckError):
        return bool(_trials_in(file, fmt, terms))
    return True


def saved_trials(scope: Scope) -> Iterator[Cell]:
    terms = terms_of(scope)
    for file in scope.saved_files:
        if file.damage and scope.engine.name:  # props/test_saved.py does not run then
            yield _cell(file.path.stem, SavedTrials(file, None), "saved")
        for fmt in _formats(scope):
            if _has_trials(file, fmt, terms):
                is_its_own = fmt.name == file.cases[0].format
                label = file.path.stem if is_its_own else f"{file.path.stem}-{fmt}"
                yield _cell(label, SavedTrials(file, fmt), "saved")


# The outcomes


def _failure_of(rig: Rig, outcome: Outcome, source: SavedFile | None) -> Failure:
    cause = outcome.result.note or ""
    failure: Failure = {"bug": cause, "message": cause}
    if source is not None:
        failure["file"], failure["case"] = source.source
    elif outcome.failure and running.is_worth_saving(outcome.failure.trial):
        failure["file"], failure["case"] = running.case_file(rig.subject.name, outcome)
    return failure


def _settle(runner: Runner, rig: Rig, outcome: Outcome, source: SavedFile | None = None) -> None:
    """Record the outcome. A failure is on record before it is shrunk."""
    if outcome.failure is None:
        runner.record(outcome.result)
        if not outcome.result.passed:
            runner.fail(outcome.result.describe())
        return
    runner.hold(outcome.result, _failure_of(rig, outcome, source))
    shrunk = running.explained(rig.subject, rig.arithmetic, outcome, runner.deadline)
    runner.record(shrunk.result)
    runner.detail({"find": _failure_of(rig, shrunk, source)})
    smallest = shrunk.failure or outcome.failure
    runner.fail(failure_text(shrunk.result.note or "", smallest, outcome.failure))


def _try(rig: Rig, family: str, trials: Iterable[Trial]) -> Outcome:
    fmt = rig.activations[0].format
    return running.conform(rig.subject, rig.arithmetic, fmt, family, trials, explain=False)


def require_conformance(runner: Runner, rig: Rig, family: str, trials: Iterable[Trial]) -> None:
    _settle(runner, rig, _try(rig, family, trials))


def _timed_out_on_a_large_case(outcome: Outcome) -> bool:
    failure = outcome.failure
    if failure is None or failure.kind != "hung":
        return False
    return len(failure.trial.x) * failure.trial.weights > _MOST_PRODUCTS_OF_A_SMALL_CASE


def replay(runner: Runner, saved: SavedTrials) -> None:
    file, fmt = saved
    require_whole(runner, file)
    assert fmt is not None  # only a damaged file has none
    try:
        trials = _trials_in(file, fmt, terms_of(runner.scope))
    except FpcheckError as error:
        runner.fail(f"{file.path}: {error}; mend or delete it")
    rig = rig_for(runner.scope, fmt)
    outcome = _try(rig, "saved", trials)
    if outcome.result.verdict == "unknown":  # it was saved for a crash alone
        runner.leave_out("a saved case that the engine answers, and whose numbers are left open")
    if _timed_out_on_a_large_case(outcome) and file.cases[0].engine != rig.subject.name:
        runner.leave_out("a large case of another engine, which this one has no time for")
    _settle(runner, rig, outcome, file)


def require_large_products(runner: Runner, rig: Rig, plan: str) -> None:
    """As far as the engine has time. What it has no time for is listed as not run."""
    fmt, formats = rig.activations[0].format, terms_of(runner.scope).formats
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
