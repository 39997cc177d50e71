"""The pytest plugin: its options, and what they set going.

It loads in every pytest run of its environment, so it imports nothing heavy, changes no setting
unless the command line names fpcheck, and prints only when a property has run.
"""

import argparse
import gc
import sys
import tempfile
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from fpcheck.campaign import outcomes, starting
from fpcheck.harness import collection, sessions
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.harness.sessions import SHARED
from fpcheck.support import garbage, interrupts
from fpcheck.support.texts import encodable


def _format(text: str) -> str:
    from fpcheck.reference import FpcheckError
    from fpcheck.reference.arithmetic.formats import get_format

    try:
        return get_format(text).require_signed("the suite").name
    except FpcheckError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _activation(text: str) -> str:
    from fpcheck.reference import FpcheckError
    from fpcheck.targets.names import find_activation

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


def _shard(text: str) -> tuple[int, int]:
    from fpcheck.cli.arguments import shard

    index, count = shard(text)
    if not 1 <= index <= count <= sessions.MAX_SHARDS:
        raise argparse.ArgumentTypeError(f"shard I/N needs 1 ≤ I ≤ N ≤ {sessions.MAX_SHARDS}")
    return index, count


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
    text = "use this many hours: saved failures, the long checks, and then fresh cases"
    group.addoption("--fpcheck-hours", metavar="H", type=_positive, help=text)
    text = "write the report here as results come (default with --fpcheck-hours: fpcheck-report)"
    group.addoption("--fpcheck-report", metavar="DIR", type=Path, help=text)
    group.addoption("--fpcheck-shard", metavar="I/N", type=_shard, help="run share I of N, from 1")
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
        help="check this engine alone: torch, jax, jax-jit, onnxruntime, module:object, or a "
        "function f(a, b) such as module:function, torch:matmul or jax:numpy.matmul",
    )
    group.addoption(
        "--fpcheck-arithmetic",
        metavar="NAME_OR_FILE",
        help="hold the engine to a unit such as h100, or to the declaration in a JSON file, which "
        "`fpcheck probe --json` may have written",
    )
    group.addoption(
        "--fpcheck-device",
        metavar="D",
        help="where a torch or jax engine runs: cpu, cuda, cuda:1, mps, or jax's gpu and tpu",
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


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """pytest captures output in temporary files. Where none can be written, no report can be."""
    options = early_config.known_args_namespace
    if options.fpcheck_hours or options.fpcheck_report:
        try:
            tempfile.gettempdir()
        except OSError:
            print("fpcheck: no temporary file can be written, so nothing ran", file=sys.stderr)
            raise SystemExit(int(ExitStatus.UNDECIDED)) from None
    return (yield)


def _names_fpcheck(config: pytest.Config) -> bool:
    arguments = map(str, config.invocation_params.args)
    return any(argument.startswith(("--fpcheck-", "fpcheck.props")) for argument in arguments)


def pytest_unconfigure(config: pytest.Config) -> None:
    """pytest is about to look over every object several times."""
    if _names_fpcheck(config):
        gc.freeze()


def pytest_configure(config: pytest.Config) -> None:
    started = time.monotonic()
    if _names_fpcheck(config):
        garbage.collect_less_often()
    config.pluginmanager.register(collection)
    config.pluginmanager.register(outcomes)
    if config.getoption("fpcheck_hours") and config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args, config.option.pyargs = ["fpcheck.props"], True
    if shared := getattr(config, "workerinput", {}).get("fpcheck"):
        config.stash[SHARED] = shared
        starting.start_worker(config)
        return
    _note_namesakes(config.getoption("fpcheck_format"))
    starting.arrange_workers(config)
    config.stash[SHARED] = sessions.settle(config)
    if any(config.getoption(f"fpcheck_{name}") for name in ("engine", "arithmetic", "device")):
        _meet_engine(config)
    starting.start_controller(config, started)


def _note_namesakes(formats: list[str]) -> None:
    for name in dict.fromkeys(formats):
        from fpcheck.reference.arithmetic.names import namesake_note  # it imports NumPy

        if note := namesake_note(name):
            print(f"fpcheck: {note}", file=sys.stderr)


def _meet_engine(config: pytest.Config) -> None:
    """Learn what the engine offers, and refuse what it does not, before any worker starts."""
    from fpcheck.conformance.engine_under_test import Engine
    from fpcheck.conformance.suite import engine_scope
    from fpcheck.reference import FpcheckError
    from fpcheck.targets.declarations import formats_named_in, read_name_or_file

    name, seconds = config.getoption("fpcheck_engine"), config.getoption("fpcheck_engine_timeout")
    device = config.getoption("fpcheck_device")
    try:
        declared = read_name_or_file(config.getoption("fpcheck_arithmetic"))
        config.stash[SHARED]["declaration"] = encodable(declared)
        formats = config.getoption("fpcheck_format") or formats_named_in(declared)
        with (
            interrupts.heeded(),
            Engine(name or "reference", seconds, device=device, formats=formats) as engine,
        ):
            config.stash[SHARED]["engine"] = encodable(engine.facts)
        engine_scope(sessions.scope_of(config))
    except (FpcheckError, OSError) as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["fpcheck"] = node.config.stash[SHARED]
    node.workerinput["mainargv"] = encodable(node.workerinput["mainargv"])  # which it only prints


def pytest_report_header(config: pytest.Config) -> list[str]:
    """A night names its seed at once, in case it never ends."""
    hours, seed = config.getoption("fpcheck_hours"), sessions.run_seed(config)
    return [f"fpcheck: {hours:g} hours with seed {seed}"] if hours else []
