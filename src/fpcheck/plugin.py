"""The pytest plugin: options, the run's seed, and the closing table.

It loads in every pytest run of its environment, so it imports nothing heavy, changes no setting,
and prints only when a property has run.
"""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fpcheck.engines.subjects import Terms

RESULT_PROPERTY = "fpcheck"
_CROSS_CHECK = "fpcheck_cross_check"
_SHARED = pytest.StashKey[dict[str, Any]]()  # what all workers must agree on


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
    group.addoption(
        "--fpcheck-engine",
        metavar="ENGINE",
        help="check this engine alone: torch, jax, jax-jit, onnxruntime or module:object",
    )
    group.addoption(
        "--fpcheck-arithmetic",
        metavar="FILE",
        type=Path,
        help="hold the engine to the declaration that `fpcheck probe --json` wrote here",
    )
    group.addoption(
        "--fpcheck-engine-timeout",
        metavar="S",
        type=_positive,
        default=20.0,
        help="the limit for one call of the engine, in seconds (default: 20)",
    )
    group.addoption(
        "--fpcheck-cases",
        metavar="DIR",
        type=Path,
        default=Path(".fpcheck/cases"),
        help="where failing cases are saved, and replayed from (default: .fpcheck/cases)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_CROSS_CHECK}: fpcheck sums these up in its table")
    shared = getattr(config, "workerinput", {}).get("fpcheck")
    config.stash[_SHARED] = shared or _settle(config)
    if not shared and (
        config.getoption("fpcheck_engine") or config.getoption("fpcheck_arithmetic")
    ):
        _meet_engine(config)


def _settle(config: pytest.Config) -> dict[str, Any]:
    seed = config.getoption("fpcheck_seed")
    return {
        "seed": int.from_bytes(os.urandom(4)) if seed is None else seed,
        "cases": sorted(map(str, cases_folder(config).glob("*.json"))),
        "engine": dict.fromkeys(("formats", "activations", "arithmetic")),
    }


def _meet_engine(config: pytest.Config) -> None:
    """Learn what the engine offers, and refuse what it does not, before any worker starts."""
    from fpcheck.engines.subjects import Engine
    from fpcheck.reference import FpcheckError

    name, seconds = config.getoption("fpcheck_engine"), config.getoption("fpcheck_engine_timeout")
    try:
        with Engine(name or "reference", seconds) as engine:
            config.stash[_SHARED]["engine"] = engine.facts
        engine_terms(config)
    except (FpcheckError, OSError) as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["fpcheck"] = node.config.stash[_SHARED]


def run_seed(config: pytest.Config) -> int:
    """The one seed of this run, on every worker."""
    return int(config.stash[_SHARED]["seed"])


def cases_folder(config: pytest.Config) -> Path:
    return Path(config.invocation_params.dir, config.getoption("fpcheck_cases"))


def saved_at_start(config: pytest.Config) -> list[str]:
    return list(config.stash[_SHARED]["cases"])


def engine_terms(config: pytest.Config) -> "Terms":
    from fpcheck.engines.subjects import Terms

    asked = (config.getoption(f"fpcheck_{it}") for it in ("format", "activation", "arithmetic"))
    return Terms(config.stash[_SHARED]["engine"], *asked)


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
