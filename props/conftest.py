"""Parametrises the properties, so that xdist can spread them, and hands each a runner.

An argument's name says what a property ranges over.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest

from fpcheck.engines.subjects import Engine
from fpcheck.plugin import RESULT_PROPERTY, cases_folder, engine_terms, run_seed, saved_at_start
from fpcheck.props.engines.conformance import Rig, families_for, is_case_for
from fpcheck.props.lemmas import label
from fpcheck.props.runner import Runner, Setting
from fpcheck.props.settings import (
    CERTIFIED_FORMATS,
    ITERATED_FORMATS,
    OWN_ENGINE_FORMATS,
    Instance,
    Scope,
)
from fpcheck.reference import Format, RoundedActivation


def _label(value: Setting | Instance | RoundedActivation) -> str:
    if isinstance(value, Instance):
        return f"{label(value.lemma)}-{value.format}"
    if isinstance(value, Setting):
        return f"{value.format}-{value.activation}"
    return f"{value.format}-{value.name}"


def _scope(config: pytest.Config) -> Scope:
    return Scope(*(config.getoption(f"fpcheck_{it}") for it in ("format", "activation", "effort")))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    scope = _scope(metafunc.config)
    ranges: dict[str, Callable[[], Sequence[object]]] = {
        "setting": scope.theorem_settings,
        "theorem_format": lambda: scope.format_settings(theorems_only=True),
        "any_format": lambda: scope.format_settings(theorems_only=False),
        "whole_line": lambda: scope.whole_domains(1),
        "long_line": scope.long_lines,
        "float32": scope.float32_settings,
        "narrow_format": scope.narrow_settings,
        "relu_format": lambda: scope.relu_settings(CERTIFIED_FORMATS, 64),
        "below_float64": lambda: scope.relu_settings(CERTIFIED_FORMATS, 32),
        "small_relu_format": lambda: scope.relu_settings(CERTIFIED_FORMATS, 16),
        "tiny_relu_format": lambda: scope.relu_settings(ITERATED_FORMATS, 10),
        "whole_square": lambda: scope.whole_domains(2),
        "wired": scope.wired_settings,
        "whole_plane": scope.whole_planes,
        "proof": scope.proofs,
        "enumeration": scope.enumerations,
        "sampling": scope.samplings,
    }
    for name, values in ranges.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, values(), ids=_label)
    if "rig" in metafunc.fixturenames:
        _parametrize_engine(metafunc)


def _parametrize_engine(metafunc: pytest.Metafunc) -> None:
    config, names = metafunc.config, metafunc.fixturenames
    terms = engine_terms(config)
    formats = terms.formats
    if not config.getoption("fpcheck_engine"):
        formats = _scope(config).formats_or(OWN_ENGINE_FORMATS)
        formats = [] if "survival" in metafunc.function.__name__ else formats
    if "saved_case" in names:
        cases = [
            (fmt, path)
            for fmt in formats
            for path in map(Path, saved_at_start(config))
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
    terms, folder = engine_terms(pytestconfig), cases_folder(pytestconfig)
    arithmetic, activations = terms.arithmetic(engine_format), terms.activations(engine_format)
    return Rig(engine_under_test, arithmetic, activations, folder)


@pytest.fixture
def runner(request: pytest.FixtureRequest) -> Runner:
    properties = request.node.user_properties
    return Runner(
        run_seed(request.config),
        request.config.getoption("fpcheck_effort"),
        lambda result: properties.append((RESULT_PROPERTY, result.as_json())),
    )


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """With an engine named, the properties that do not run on it are not even imported."""
    is_other = collection_path.name.startswith("test_") and collection_path.stem != "test_engines"
    return True if is_other and config.getoption("fpcheck_engine") else None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Drop the placeholder of a property with nothing to range over, as float32's whole line.

    Saved cases go first. With an engine named, what does not run on it is left out.
    """
    if config.getoption("fpcheck_engine"):
        ours = [it for it in items if it.path.parent == Path(__file__).parent]
        if ours:
            items[:] = [it for it in ours if "rig" in getattr(it, "fixturenames", ())]
    items.sort(key=lambda it: "saved_case" not in getattr(it, "fixturenames", ()))
    here = Path(__file__).parent
    items[:] = [
        it for it in items if not (it.path.parent == here and it.get_closest_marker("skip"))
    ]
