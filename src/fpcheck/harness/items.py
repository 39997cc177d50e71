"""The pytest tests of a check: one for each cell, which hands the check a runner."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from fpcheck.harness.checks import Cell, Check
from fpcheck.harness.claims import Claim, is_built_in
from fpcheck.harness.for_all import Property, property_of
from fpcheck.harness.fuzzing import fuzz_target
from fpcheck.harness.jobs import CHECK_ATTRIBUTE, Job
from fpcheck.harness.pieces import Pieces
from fpcheck.harness.replays import replays_of
from fpcheck.harness.results import Result
from fpcheck.harness.runner import Failure, Runner
from fpcheck.harness.sessions import (
    DETAILS_PROPERTY,
    HOLD,
    JOB,
    OF_ENGINE,
    RESULT_PROPERTY,
    cases_folder,
    scope_of,
    task_of,
)
from fpcheck.support.texts import encodable

Collector = pytest.Module | pytest.Class

_OWNERS = pytest.StashKey[dict[str, str]]()  # the test that has each id


def runner_for(item: pytest.Item, summary: str) -> Runner:
    """It tells everything through the test's `user_properties`. `summary` is what is claimed."""
    config, task = item.config, task_of(item)
    claims: dict[str, str] = {}

    def about(result: Result) -> list[tuple[str, Any]]:
        if summary:
            claims[result.statement] = summary
        told = [(RESULT_PROPERTY, result.as_json()), (DETAILS_PROPERTY, {"claims": claims})]
        return list(encodable(told))

    def hold(result: Result, failure: Failure) -> None:
        config.stash[HOLD](item, [*about(result), (DETAILS_PROPERTY, {"find": failure})])

    return Runner(
        seed=task.seed,
        effort=task.effort * config.getoption("fpcheck_effort"),
        record=lambda result: item.user_properties.extend(about(result)),
        detail=lambda details: item.user_properties.append((DETAILS_PROPERTY, encodable(details))),
        steers=task.steers,
        known_bugs=task.known_bugs,
        deadline=task.deadline,
        hold=hold,
        scope=scope_of(config),
        pieces=Pieces(task.passed_pieces, task.keep_piece),
    )


def group_of(item: pytest.Item) -> str:
    """The heading that a report lists a test under: its file's name, as in "theorems"."""
    return item.path.stem.removeprefix("test_")


def _test_like(
    function: Callable[..., object], collector: Collector, name: str, run: Callable[[], None]
) -> pytest.Function:
    """A test that calls `run`, and has the marks of `function`."""
    vars(run)["pytestmark"] = getattr(function, "pytestmark", [])
    return pytest.Function.from_parent(collector, name=name, callobj=run)


def _item(
    collector: Collector, name: str, function: Callable[..., object], check: Check, cell: Cell
) -> pytest.Item:
    def run_cell() -> None:
        runner = runner_for(item, cell.summary or check.summary)
        reason = cell.why_not_run()
        if reason is not None:
            runner.leave_out(reason)
        check.run(runner, cell)

    full_name = f"{name}[{encodable(cell.label)}]" if cell.label else name
    item = _test_like(function, collector, full_name, run_cell)
    item.stash[OF_ENGINE] = check.of_engine
    declared = property_of(function)
    item.stash[JOB] = Job(
        test=item.name if is_built_in(function) else item.nodeid,
        group=group_of(item),
        kind=check.kind,
        seconds=cell.seconds,
        cross_check=check.cross_check,
        statement=cell.statement or (declared.claim.statement if declared else None),
    )
    return item


def _require_nothing_ignored(collector: Collector, claim: Claim) -> None:
    """Hypothesis's decorators each leave an attribute on the function, which nothing here reads."""
    if any("hypothesis" in attribute for attribute in vars(claim.function)):
        raise collector.CollectError(
            f"{claim.name} has @for_all, which takes the place of Hypothesis's decorators; "
            "remove those, and pass examples= for the number of cases"
        )
    marks = [*getattr(claim.function, "pytestmark", []), *collector.iter_markers()]
    if any(mark.name == "parametrize" for mark in marks):
        raise collector.CollectError(
            f"{claim.name} has @for_all, which cannot be parametrised; use st.sampled_from"
        )


def _require_an_id_of_its_own(collector: Collector, claim: Claim) -> None:
    """The id alone ties a user's results and saved cases to their property."""
    place = f"{collector.nodeid}::{claim.name}"
    owner = collector.config.stash.setdefault(_OWNERS, {}).setdefault(claim.statement, place)
    if owner != place:
        raise collector.CollectError(
            f"{place} has the id {claim.statement!r}, and so has {owner}; give each its own"
        )


def _is_fuzzing(config: pytest.Config) -> bool:
    """`hypothesis fuzz` collects its tests with this option."""
    return bool(config.getoption("markexpr") == "hypothesis")


def _fuzz_items(collector: Collector, name: str, declared: Property) -> list[pytest.Item]:
    config = collector.config
    target = fuzz_target(declared, scope_of(config), cases_folder(config))
    if target is None:
        return []
    return [_test_like(declared.claim.function, collector, name, target)]


def items_for(
    collector: Collector, name: str, function: Callable[..., object]
) -> list[pytest.Item]:
    declared: Check | Property = getattr(function, CHECK_ATTRIBUTE)
    if isinstance(declared, Check):
        checks = [declared]
    else:
        # A decorator above @for_all has wrapped the function that it saw.
        declared = replace(declared, claim=Claim(declared.claim.statement, function, known_as=name))
        _require_nothing_ignored(collector, declared.claim)
        if not is_built_in(function):
            _require_an_id_of_its_own(collector, declared.claim)
        if _is_fuzzing(collector.config):
            return _fuzz_items(collector, name, declared)
        checks = [declared.as_check()]
        if not is_built_in(function):  # those are replayed by props/test_saved.py
            checks.append(replays_of(declared.claim))
    scope = scope_of(collector.config)
    return [
        _item(collector, name, function, check, cell)
        for check in checks
        for cell in check.over(scope)
    ]
