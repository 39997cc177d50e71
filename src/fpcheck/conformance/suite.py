"""Conformance as tests of the suite: their cells, and what becomes of each outcome."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from fpcheck.conformance import operand_forms, portable_networks, running
from fpcheck.conformance.checks import noting_passes
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.large import FormatPosition, LargeRun, seconds_for_plan
from fpcheck.conformance.printing import failure_text
from fpcheck.conformance.running import EngineInFormat, Outcome
from fpcheck.conformance.saved_trials import case_file, is_worth_saving, trials_in
from fpcheck.conformance.scope import EngineScope
from fpcheck.conformance.statements import CLAIMS
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.plans import PLANS
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.checks import Cell
from fpcheck.harness.replays import require_whole
from fpcheck.harness.runner import Failure, Runner
from fpcheck.harness.saved_cases import SavedFile
from fpcheck.harness.scope import Scope
from fpcheck.reference import Format, FpcheckError

_OWN_ENGINE_FORMATS = ("e5m2", "bfloat16", "float32")  # one for each common way that it rounds
_NO_BACKWARD_PASS = "the backward pass, as the engine has no `backward` method"
_MOST_PRODUCTS_OF_A_SMALL_CASE = 2**17


def engine_scope(scope: Scope) -> EngineScope:
    """Raises `BadInput` if the run asks for something that the engine lacks."""
    choice = scope.engine
    return EngineScope(choice.facts, scope.formats, scope.activations, choice.declaration)


@cache
def _engine_of(scope: Scope) -> Engine:
    """It is started by the first test that needs it, and lasts for the run."""
    choice, formats = scope.engine, engine_scope(scope).formats
    name = choice.name or "reference"
    engine = Engine(name, choice.seconds, device=choice.device, formats=formats)
    return scope.cleanup.enter_context(engine)


def engine_in(scope: Scope, fmt: Format) -> EngineInFormat:
    return engine_in_format(_engine_of(scope), engine_scope(scope), fmt)


def engine_in_format(engine: Engine, offered: EngineScope, fmt: Format) -> EngineInFormat:
    arithmetic = offered.arithmetic(fmt)
    engine.hold_to(fmt, arithmetic)
    return EngineInFormat(
        engine=engine,
        arithmetic=arithmetic,
        activations=offered.activations(fmt),
        assumed="\n".join([*engine.remarks, *offered.assumptions(fmt)]) or None,
    )


# The cells


class SavedTrials(NamedTuple):
    """The cases of one file that are in one format. A damaged file has no format."""

    file: SavedFile
    format: Format | None


def _formats(scope: Scope) -> list[Format]:
    if scope.engine.name:
        return engine_scope(scope).formats
    return scope.formats_or(_OWN_ENGINE_FORMATS)


def _cell(label: str, subject: object, name: str) -> Cell:
    return Cell(label=label, subject=subject, summary=CLAIMS[running.PREFIX + name])


def each_family(scope: Scope) -> Iterator[Cell]:
    offered = engine_scope(scope)
    for fmt in _formats(scope):
        for family in running.families_for(offered.arithmetic(fmt), offered.activations(fmt)):
            yield _cell(f"{fmt}-{family}", (fmt, family), family)


def each_plan(scope: Scope) -> list[Cell]:
    formats = _formats(scope)
    return [_cell(f"{fmt}-{plan}", (fmt, plan), plan) for fmt in formats for plan in PLANS]


def drawn_networks(scope: Scope) -> list[Cell]:
    return [_cell(fmt.name, fmt, "drawn") for fmt in _formats(scope)]


def formats_of_a_named_engine(scope: Scope) -> list[Cell]:
    if not scope.engine.name:
        return []
    return [Cell(label=fmt.name, subject=fmt) for fmt in _formats(scope)]


def formats_of_a_function(scope: Scope) -> list[Cell]:
    if not scope.engine.facts.get("is_function"):
        return []
    return [_cell(fmt.name, fmt, operand_forms.NAME) for fmt in _formats(scope)]


def formats_of_portable_networks(scope: Scope) -> list[Cell]:
    """Those in which the proof of a portable network covers the declaration."""
    offered = engine_scope(scope)
    return [
        _cell(fmt.name, fmt, portable_networks.NAME)
        for fmt in _formats(scope)
        if portable_networks.activations_for(offered, fmt)
    ]


def formats_left_out(scope: Scope) -> list[Cell]:
    """Each is listed as not run."""
    return [
        Cell(label=fmt.name, subject=reason, format=fmt.name)
        for fmt, reason in engine_scope(scope).left_out.items()
    ]


def saved_trials(scope: Scope) -> Iterator[Cell]:
    offered = engine_scope(scope)
    for file in scope.saved_files:
        if file.damage and scope.engine.name:  # props/test_saved.py does not run then
            yield _cell(file.path.stem, SavedTrials(file=file, format=None), "saved")
        for fmt in _formats(scope):
            if _has_trials(file, offered.activations(fmt)):
                is_first_format = fmt.name == file.cases[0].format
                label = file.path.stem if is_first_format else f"{file.path.stem}-{fmt}"
                yield _cell(label, SavedTrials(file=file, format=fmt), "saved")


def _has_trials(file: SavedFile, activations: Activations) -> bool:
    try:
        return bool(trials_in(file, activations))
    except FpcheckError:
        return True  # a malformed trial gets a test, which fails


# The tests


def require_conformance(
    runner: Runner, tested: EngineInFormat, family: str, trials: Iterable[Trial]
) -> None:
    _report(runner, tested, running.run_trials(tested, family, trials))


def require_operand_forms(runner: Runner, fmt: Format) -> None:
    tested, seed = engine_in(runner.scope, fmt), runner.seed_for(operand_forms.NAME, fmt)
    outcome = operand_forms.check_forms(_engine_of(runner.scope), tested.arithmetic, fmt, seed)
    runner.expect(replace(outcome.result, assumed=tested.assumed))
    if outcome.not_run:
        runner.detail({"not_run": outcome.not_run})


def require_portable_networks(runner: Runner, fmt: Format) -> None:
    """An activation whose anchors the engine lacks is listed as not run."""
    tested, seed = engine_in(runner.scope, fmt), runner.seed_for(portable_networks.NAME, fmt)
    activations = portable_networks.activations_for(engine_scope(runner.scope), fmt)
    run = portable_networks.PortableRun(tested)
    outcome = run.outcome(activations, seed, runner.effort)
    if run.not_run and outcome.result.cases == 0:
        runner.leave_out(run.not_run)
    if outcome.failure and run.needs_the_proof:  # so it cannot be shrunk, nor replayed from a file
        cause = outcome.result.note or ""
        runner.record(replace(outcome.result, assumed=tested.assumed))
        runner.detail({"find": {"bug": cause, "message": cause}})
        runner.fail(failure_text(cause, outcome.failure, outcome.failure._replace(extent="")))
    _report(runner, tested, outcome)
    if run.not_run and "backward" in tested.engine.directions:
        runner.detail({"not_run": run.not_run})
    elif run.not_run:
        runner.detail({"not_run": f"{run.not_run}; {_NO_BACKWARD_PASS}"})


def replay(runner: Runner, saved: SavedTrials) -> None:
    """Run the trials on which an earlier run failed."""
    file, fmt = saved
    require_whole(runner, file)
    assert fmt is not None  # only a damaged file has none
    tested = engine_in(runner.scope, fmt)
    try:
        trials = trials_in(file, tested.activations)
    except FpcheckError as error:
        runner.fail(f"{file.path}: {error}; mend or delete it")
    outcome = running.run_trials(tested, "saved", trials)
    if outcome.result.verdict == "unknown":  # it was saved for a crash alone
        runner.leave_out("a saved case that the engine answers, and whose numbers are left open")
    if _timed_out_on_a_large_case(outcome) and file.cases[0].engine != tested.engine.name:
        runner.leave_out("a large case of another engine, which this one has no time for")
    _report(runner, tested, outcome, source=file)


def _timed_out_on_a_large_case(outcome: Outcome) -> bool:
    failure = outcome.failure
    if failure is None or failure.kind != "hung":
        return False
    return len(failure.trial.x) * failure.trial.weights > _MOST_PRODUCTS_OF_A_SMALL_CASE


def require_large_products(runner: Runner, tested: EngineInFormat, plan: str) -> None:
    """As far as the engine has time. What it has no time for is listed as not run."""
    run = _large_run(runner, tested, plan)
    outcome = run.outcome(plan, runner.seed_for(plan, tested.format), runner.effort)
    not_run = run.coverage.not_run
    if not_run and outcome.result.verdict == "unknown":
        runner.leave_out(not_run)
    _report(runner, tested, outcome)
    if not_run and run.coverage.gave_up:
        runner.leave_out(not_run)
    # A plan that draws its shapes misses none in particular, and a night goes on to draw more.
    if not_run and not PLANS[plan].grows_with_effort:
        runner.detail({"not_run": not_run})


def _large_run(runner: Runner, tested: EngineInFormat, plan: str) -> LargeRun:
    formats = engine_scope(runner.scope).formats
    seconds = seconds_for_plan(plan, len(formats), runner.effort)
    if math.isfinite(runner.deadline):  # a night has time to spare
        seconds = max(seconds, (runner.deadline - time.monotonic()) / 10)
    position = formats.index(tested.format) if tested.format in formats else 0
    # With another seed, the format gets another share of the steps.
    among = FormatPosition(position=position + runner.seed, formats=len(formats))
    return LargeRun(tested, seconds, among)


# The outcomes


def _report(
    runner: Runner, tested: EngineInFormat, outcome: Outcome, source: SavedFile | None = None
) -> None:
    """Record the outcome, and fail the test unless it passed.

    A failure is on record before it is shrunk. `source` is the file of a case that was replayed.
    """
    outcome = outcome._replace(result=replace(outcome.result, assumed=tested.assumed))
    if outcome.failure is None:
        runner.record(noting_passes(tested.engine, outcome.result))
        if not outcome.result.passed:
            runner.fail(outcome.result.describe())
        if "backward" not in tested.engine.directions:
            runner.detail({"not_run": _NO_BACKWARD_PASS})
        return
    runner.hold(outcome.result, _failure_record(tested, outcome, source))
    shrunk = running.explained(tested, outcome, runner.deadline)
    runner.record(shrunk.result)
    runner.detail({"find": _failure_record(tested, shrunk, source)})
    smallest = shrunk.failure or outcome.failure
    runner.fail(failure_text(shrunk.result.note or "", smallest, outcome.failure))


def _failure_record(tested: EngineInFormat, outcome: Outcome, source: SavedFile | None) -> Failure:
    cause = outcome.result.note or ""
    record: Failure = {"bug": cause, "message": cause}
    if source is not None:
        record["file"], record["case"] = source.source
    elif outcome.failure and is_worth_saving(outcome.failure.trial):
        record["file"], record["case"] = case_file(tested.engine.name, outcome)
    return record
