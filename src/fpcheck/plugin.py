"""The pytest plugin: options, the run's seed, and the closing table.

It loads in every pytest run of its environment, so it imports nothing heavy, changes no setting,
and prints only when a property has run.
"""

import argparse
import os
from typing import Any

import pytest

RESULT_PROPERTY = "fpcheck"
_CROSS_CHECK = "fpcheck_cross_check"
_SEED = pytest.StashKey[int]()


def _format(text: str) -> str:
    from fpcheck.reference import FpcheckError, get_format

    try:
        return get_format(text).name
    except FpcheckError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _activation(text: str) -> str:
    from fpcheck.names import find_activation
    from fpcheck.reference import FpcheckError

    try:
        return find_activation(text, "float64").name
    except FpcheckError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> float:
    try:
        if 0 < float(text) <= 1e6:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and at most 1e6")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fpcheck")
    for name, letter, check in (("format", "F", _format), ("activation", "A", _activation)):
        text = f"check this {name} in place of the default ones; may be repeated"
        group.addoption(
            f"--fpcheck-{name}", metavar=letter, type=check, action="append", default=[], help=text
        )
    group.addoption(
        "--fpcheck-seed", metavar="N", type=int, help="repeat a run (default: a fresh seed)"
    )
    group.addoption(
        "--fpcheck-effort",
        metavar="X",
        type=_positive,
        default=1.0,
        help="draw X times as many cases (default: 1)",
    )
    group.addoption(
        "--fpcheck-timeout",
        metavar="S",
        type=_positive,
        default=600.0,
        help="the solver's limit for one lemma in one format, in seconds (default: 600)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_CROSS_CHECK}: fpcheck sums these up in its table")
    seed = getattr(config, "workerinput", {}).get("fpcheck_seed", config.getoption("fpcheck_seed"))
    config.stash[_SEED] = int.from_bytes(os.urandom(4)) if seed is None else seed


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["fpcheck_seed"] = run_seed(node.config)


def run_seed(config: pytest.Config) -> int:
    """The one seed of this run, on every worker."""
    return config.stash[_SEED]


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    results = [
        (value, _CROSS_CHECK in report.keywords)
        for outcome in ("passed", "failed")
        for report in terminalreporter.stats.get(outcome, [])
        for name, value in getattr(report, "user_properties", [])
        if name == RESULT_PROPERTY
    ]
    if results:
        from fpcheck.summary import summarise

        terminalreporter.section("fpcheck")
        for line in summarise(results, run_seed(config)):
            terminalreporter.write_line(line)
