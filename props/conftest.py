"""Parametrises the properties, so that xdist can spread them, and hands each a runner.

An argument's name says what a property ranges over.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from fpcheck.plugin import RESULT_PROPERTY, run_seed
from fpcheck.props.lemmas import label
from fpcheck.props.runner import Runner, Setting
from fpcheck.props.settings import Instance, Scope
from fpcheck.reference import RoundedActivation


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
        "whole_square": lambda: scope.whole_domains(2),
        "proof": scope.proofs,
        "enumeration": scope.enumerations,
        "sampling": scope.samplings,
    }
    for name, values in ranges.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, values(), ids=_label)


@pytest.fixture
def runner(request: pytest.FixtureRequest) -> Runner:
    properties = request.node.user_properties
    return Runner(
        run_seed(request.config),
        request.config.getoption("fpcheck_effort"),
        lambda result: properties.append((RESULT_PROPERTY, result.as_json())),
    )


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Drop the placeholder of a property with nothing to range over, as float32's whole line."""
    here = Path(__file__).parent
    items[:] = [
        it for it in items if not (it.path.parent == here and it.get_closest_marker("skip"))
    ]
