"""Parametrises the properties, so that xdist can spread them, and hands each a runner.

An argument's name says what a property ranges over.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hypothesis
import pytest
from hypothesis.database import DirectoryBasedExampleDatabase

from fpcheck.engines.subjects import Engine
from fpcheck.props import finds
from fpcheck.props.engines.conformance import Rig, families_for, is_case_for
from fpcheck.props.lemmas import label
from fpcheck.props.runner import Runner, Setting
from fpcheck.props.settings import OWN_ENGINE_FORMATS, Instance, expected_seconds, scope_of
from fpcheck.reference import Format, RoundedActivation
from fpcheck.sessions import (
    DETAILS_PROPERTY,
    JOB,
    RESULT_PROPERTY,
    TURN,
    Job,
    Turn,
    engine_terms,
    run_seed,
    saved_at_start,
)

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


@pytest.fixture
def runner(request: pytest.FixtureRequest) -> Runner:
    properties, config = request.node.user_properties, request.config
    properties.append((DETAILS_PROPERTY, {"chapter": request.path.stem.removeprefix("test_")}))
    turn = request.node.stash.get(TURN, Turn(run_seed(config)))
    return Runner(
        turn.seed,
        turn.effort * config.getoption("fpcheck_effort"),
        lambda result: properties.append((RESULT_PROPERTY, result.as_json())),
        lambda details: properties.append((DETAILS_PROPERTY, details)),
        turn.steers,
        turn.known_bugs,
        turn.deadline,
    )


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
