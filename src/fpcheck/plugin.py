"""The pytest plugin: its options, and what they set going.

It loads in every pytest run of its environment, so it imports nothing heavy, changes no setting,
and prints only when a property has run.
"""

import argparse
import os
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from fpcheck.campaign import lifelines, outcomes
from fpcheck.harness import collection, sessions
from fpcheck.harness.sessions import SHARED
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable

if TYPE_CHECKING:
    from fpcheck.campaign.reports.recording import Recorder


def _format(text: str) -> str:
    from fpcheck.reference import FpcheckError, get_format

    try:
        return get_format(text).name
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
    started, hours = time.monotonic(), config.getoption("fpcheck_hours")
    config.pluginmanager.register(collection)
    config.pluginmanager.register(outcomes)
    if hours and config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args, config.option.pyargs = ["fpcheck.props"], True
    if shared := getattr(config, "workerinput", {}).get("fpcheck"):
        config.stash[SHARED] = shared
        config.pluginmanager.register(lifelines.WorkerEnd(config))
        if hours:
            from fpcheck.campaign.night.hooks import RemoteWorker

            config.pluginmanager.register(RemoteWorker())
        return
    _require_sendable(config)
    config.stash[SHARED] = sessions.settle(config)
    if config.getoption("fpcheck_engine") or config.getoption("fpcheck_arithmetic"):
        _meet_engine(config)
    is_idle = config.option.collectonly or config.option.help
    if (hours or config.getoption("fpcheck_report")) and not is_idle:
        _start_report(config, started)
    else:
        listener = _Listener(config, started)
        config.pluginmanager.register(listener)
        lifeline = lifelines.ControllerEnd(config, listener.recorder, has_report=False)
        config.pluginmanager.register(lifeline)


def _require_sendable(config: pytest.Config) -> None:
    """xdist sends its workers the arguments and the working folder, and takes only Unicode."""
    arguments = [str(it) for it in config.invocation_params.args]
    if getattr(config.option, "tx", None) and any("fpcheck" in it for it in arguments):
        for text in (*arguments, str(config.invocation_params.dir)):
            if encodable(text) != text:
                cause = "is not UTF-8, which xdist cannot pass on; rename it, or leave out -n"
                raise pytest.UsageError(f"{encodable(text)} {cause}")


def _meet_engine(config: pytest.Config) -> None:
    """Learn what the engine offers, and refuse what it does not, before any worker starts."""
    from fpcheck.conformance.engine_under_test import Engine
    from fpcheck.conformance.suite import terms_of
    from fpcheck.reference import FpcheckError

    name, seconds = config.getoption("fpcheck_engine"), config.getoption("fpcheck_engine_timeout")
    try:
        with interrupts.heeded(), Engine(name or "reference", seconds) as engine:
            config.stash[SHARED]["engine"] = encodable(engine.facts)
        terms_of(sessions.scope_of(config))
    except (FpcheckError, OSError) as error:
        raise pytest.UsageError(str(error)) from None


def _start_report(config: pytest.Config, started: float) -> None:
    from fpcheck.campaign.reports import folders
    from fpcheck.campaign.reports.hooks import Reporting
    from fpcheck.campaign.reports.recording import Recorder
    from fpcheck.reference import FpcheckError
    from fpcheck.reference.files import is_disk_failure

    shard = config.getoption("fpcheck_shard")
    name = config.getoption("fpcheck_report") or "fpcheck-report" + (
        f"-{shard[0]}" if shard else ""
    )
    path = Path(config.invocation_params.dir, name)
    try:
        recorder = Recorder(config, path, started)
    except FpcheckError as error:
        raise pytest.UsageError(str(error)) from None
    except OSError as error:
        if not (is_disk_failure(error) or isinstance(error, PermissionError)):
            raise pytest.UsageError(f"{path}: {error.strerror}") from None
        cause = f"{path} cannot be written: {error.strerror}"
        for view in folders.VIEWS:  # they tell of the run before
            if os.path.exists(path / view):
                folders.retract(path, view, f"The last run did not start. {cause}")
        pytest.exit(encodable(cause), returncode=3)
    config.add_cleanup(lambda: recorder.close("pytest ended before it ran a test"))
    if recorder.failure:
        pytest.exit(recorder.failure, returncode=3)
    config.pluginmanager.register(Reporting(recorder))
    if hours := config.getoption("fpcheck_hours"):
        from fpcheck.campaign.night.hooks import Controller

        config.pluginmanager.register(Controller(recorder, hours * 3600))
        if getattr(config.option, "maxworkerrestart", "") is None:  # xdist's default is 4 a worker
            config.option.maxworkerrestart = str(sys.maxsize)
    lifeline = lifelines.ControllerEnd(config, lambda: recorder, has_report=True)
    config.pluginmanager.register(lifeline)


class _Listener:
    """Starts a report in memory when a property first speaks."""

    def __init__(self, config: pytest.Config, started: float) -> None:
        self.config, self.started = config, started
        self._recorder: Recorder | None = None
        self._lock = threading.Lock()

    def recorder(self) -> "Recorder":
        from fpcheck.campaign.reports.recording import Recorder

        with self._lock:
            if self._recorder is None:
                self._recorder = Recorder(self.config, None, self.started)
            return self._recorder

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if sessions.is_property(report):
            from fpcheck.campaign.reports.hooks import Reporting

            self.config.pluginmanager.unregister(self)
            self.config.pluginmanager.register(Reporting(self.recorder()))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["fpcheck"] = node.config.stash[SHARED]


def pytest_report_header(config: pytest.Config) -> list[str]:
    """A night names its seed at once, in case it never ends."""
    hours, seed = config.getoption("fpcheck_hours"), sessions.run_seed(config)
    return [f"fpcheck: {hours:g} hours with seed {seed}"] if hours else []
