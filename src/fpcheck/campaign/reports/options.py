"""What a report says of the options that a run was given."""

import shlex
from pathlib import Path

import pytest

import fpcheck.props


def deciding_options(config: pytest.Config) -> list[str]:
    """Those of our options that decide what a test does."""
    options = []
    for name in ("format", "activation"):
        options += [f"--fpcheck-{name}={value}" for value in config.getoption(f"fpcheck_{name}")]
    for name, default in (("engine", None), ("arithmetic", None), ("device", None), ("effort", 1)):
        if (value := config.getoption(f"fpcheck_{name}")) != default:
            options.append(f"--fpcheck-{name}={value}")
    return options


def _is_whole_suite(config: pytest.Config, argument: str) -> bool:
    if config.option.pyargs and argument in ("fpcheck", "fpcheck.props"):
        return True
    properties = Path(fpcheck.props.__path__[0]).resolve()
    return properties.is_relative_to(Path(config.invocation_params.dir, argument).resolve())


def selection(config: pytest.Config) -> str:
    """pytest's own arguments, where they choose other tests than the whole suite."""
    words = []
    was_told_where = config.args_source == pytest.Config.ArgsSource.ARGS
    if was_told_where and not all(_is_whole_suite(config, place) for place in config.args):
        words += config.args
    for flag, value in (("-k", config.option.keyword), ("-m", config.option.markexpr)):
        if value:
            words += [flag, value]
    words += [f"--deselect={test}" for test in config.option.deselect or []]
    return shlex.join(words)
