"""Parametrises the properties, so that xdist can spread them, and hands each a runner.

An argument's name says what a property ranges over.
"""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hypothesis
import pytest
from hypothesis.database import DirectoryBasedExampleDatabase

from fpcheck.campaign.reports import task_results as entries
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.running import Rig, families_for, is_case_for
from fpcheck.harness import saved_cases as finds
from fpcheck.harness.results import Result
from fpcheck.harness.runner import Runner, Setting
from fpcheck.harness.sessions import (
    DETAILS_PROPERTY,
    HOLD,
    JOB,
    RESULT_PROPERTY,
    TASK,
    Job,
    Task,
    engine_terms,
    run_seed,
    saved_at_start,
)
from fpcheck.props.lemmas import label
from fpcheck.props.settings import OWN_ENGINE_FORMATS, Instance, expected_seconds, scope_of
from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable

_HERE = Path(__file__).parent


def _label(value: Setting | Instance | RoundedActivation) -> str:
    if isinstance(value, Instance):
        return f"{label(value.lemma)}-{value.format}"
    if isinstance(value, Setting):
        return f"{value.format}-{value.activation}"
    return f"{value.format}-{value.name}"


def _is_fuzzing(config: pytest.Config) -> bool:
    return bool(config.getoption("markexpr") == "hypothesis")


def pytest_configure(config: pytest.Config) -> None:
    """`hypothesis fuzz` needs a database, which a CI profile lacks."""
    if _is_fuzzing(config) and hypothesis.settings().database is None:
        database = DirectoryBasedExampleDatabase(".hypothesis/examples")
        hypothesis.settings.register_profile("fpcheck-fuzz", database=database, derandomize=False)
        hypothesis.settings.load_profile("fpcheck-fuzz")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    scope = scope_of(metafunc.config)
    for name, values in (scope.sampled_ranges() | scope.complete_ranges()).items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, values(), ids=_label)
    if "saved_find" in metafunc.fixturenames:
        paths = [it for it in saved_at_start(metafunc.config) if it.name.startswith(finds.PREFIX)]
        metafunc.parametrize("saved_find", paths, ids=[it.stem for it in paths])
    if "rig" in metafunc.fixturenames:
        _parametrize_engine(metafunc)


def _parametrize_engine(metafunc: pytest.Metafunc) -> None:
    config, names = metafunc.config, metafunc.fixturenames
    terms = engine_terms(config)
    formats = terms.formats
    if not config.getoption("fpcheck_engine"):
        formats = scope_of(config).formats_or(OWN_ENGINE_FORMATS)
        formats = [] if "survival" in metafunc.function.__name__ else formats
    if "saved_case" in names:
        cases = [
            (fmt, path)
            for fmt in formats
            for path in saved_at_start(config)
            if is_case_for(path, terms.activations(fmt))
        ]
        metafunc.parametrize(
            ("engine_format", "saved_case"), cases, ids=[it.stem for _, it in cases]
        )
    elif "family" in names:
        pairs = [
            (fmt, name)
            for fmt in formats
            for name in families_for(terms.arithmetic(fmt), terms.activations(fmt))
        ]
        metafunc.parametrize(("engine_format", "family"), pairs, ids=str)
    else:
        metafunc.parametrize("engine_format", formats, ids=str)


@pytest.fixture(scope="session")
def engine_under_test(pytestconfig: pytest.Config) -> Iterator[Engine]:
    name, seconds = (pytestconfig.getoption(f"fpcheck_{it}") for it in ("engine", "engine_timeout"))
    with Engine(name or "reference", seconds) as engine:
        yield engine


@pytest.fixture
def rig(pytestconfig: pytest.Config, engine_under_test: Engine, engine_format: Format) -> Rig:
    terms = engine_terms(pytestconfig)
    arithmetic, activations = terms.arithmetic(engine_format), terms.activations(engine_format)
    return Rig(engine_under_test, arithmetic, activations)


def _turn(item: pytest.Item) -> Task:
    return item.stash.get(TASK, Task(run_seed(item.config)))


def _hold(item: pytest.Item, more: list[tuple[str, Any]]) -> None:
    """Put any failure that a test has told of on record, without waiting for the test to end."""
    properties = [*item.user_properties, *more]
    if entry := entries.unfinished(item.nodeid, properties, _turn(item).seed):
        with interrupts.deferred():
            item.config.stash[HOLD](entry)


@contextmanager
def _holding_if_stopped(item: pytest.Item) -> Iterator[None]:
    """A test that is stopped keeps the failure that it recorded on its way out."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or interrupts.is_stopped():
            _hold(item, [])
        raise


@pytest.fixture
def runner(request: pytest.FixtureRequest) -> Runner:
    item, config = request.node, request.config
    properties, turn = item.user_properties, _turn(item)
    properties.append((DETAILS_PROPERTY, {"chapter": request.path.stem.removeprefix("test_")}))

    def hold(result: Result, find: dict[str, Any]) -> None:
        _hold(item, [(RESULT_PROPERTY, result.as_json()), (DETAILS_PROPERTY, {"find": find})])

    return Runner(
        seed=turn.seed,
        effort=turn.effort * config.getoption("fpcheck_effort"),
        record=lambda result: properties.append((RESULT_PROPERTY, encodable(result.as_json()))),
        detail=lambda details: properties.append((DETAILS_PROPERTY, encodable(details))),
        steers=turn.steers,
        known_bugs=turn.known_bugs,
        deadline=turn.deadline,
        hold=hold,
    )


def _make_sendable(report: pytest.TestReport) -> None:
    """xdist dies of text that it cannot encode."""
    if isinstance(report.longrepr, tuple):
        report.longrepr = encodable(report.longrepr)
    elif report.longrepr is not None and encodable(str(report.longrepr)) != str(report.longrepr):
        cause = entries.cause_of(report)
        report.longrepr = encodable(f"{cause}\n\n{report.longrepr}")
    report.sections = encodable(report.sections)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """An error is no failure of the property if the run is being stopped, or the disk is full.

    It is not even formatted then, which takes a minute with the solver's terms in the traceback.
    """
    error = call.excinfo.value if call.excinfo else None
    with _holding_if_stopped(item):
        if error is not None:
            interrupts.raise_if_stopped(error)
        report = yield
    if error is not None and is_disk_failure(error):
        details = encodable(entries.unwritten(error))
        for properties in (item.user_properties, report.user_properties):
            properties.append((DETAILS_PROPERTY, details))
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, details["not_run"])
    _make_sendable(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    with _holding_if_stopped(item):
        yield


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """With an engine named, the properties that do not run on it are not even imported."""
    if collection_path.stem == "test_fuzz":
        return None if _is_fuzzing(config) else True
    is_other = collection_path.name.startswith("test_") and collection_path.stem != "test_engines"
    return True if is_other and config.getoption("fpcheck_engine") else None


def _job(item: pytest.Function, config: pytest.Config) -> Job:
    parameters: dict[str, Any] = item.callspec.params
    for name, value in parameters.items():
        if name.startswith("saved_"):
            return Job(item.name, "replay", 0)
        if name in scope_of(config).complete_ranges():
            return Job(item.name, "once", expected_seconds(name, value))
    return Job(item.name, "once" if "survival" in item.name else "fuzz", 0)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keep this run's share of the properties, with the saved cases first.

    A property with nothing to range over, as float32's whole line, has a placeholder that goes.
    A night, a shard or a named engine also leaves out the tests that are not ours.
    """
    ours = [it for it in items if it.path.parent == _HERE and isinstance(it, pytest.Function)]
    if not ours:
        return
    others = [it for it in items if it.path.parent != _HERE]
    if any(config.getoption(f"fpcheck_{it}") for it in ("engine", "hours", "shard")):
        others = []
    jobs = {it: _job(it, config) for it in ours if not it.get_closest_marker("skip")}
    if config.getoption("fpcheck_engine"):
        jobs = {it: job for it, job in jobs.items() if "rig" in it.fixturenames}
    index, count = config.getoption("fpcheck_shard") or (1, 1)
    dealt = sorted((it for it in jobs.values() if it.kind != "replay"), key=lambda it: it[::-1])
    share = set(dealt[index - 1 :: count])
    for item, job in jobs.items():
        item.stash[JOB] = job
    replays = [it for it, job in jobs.items() if job.kind == "replay"]
    items[:] = [*replays, *(it for it, job in jobs.items() if job in share), *others]
