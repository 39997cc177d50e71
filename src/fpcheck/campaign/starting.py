"""Choosing the hooks for this process: a night or a plain run, a controller or a worker.

Every pytest run comes through here, so the report's heavy imports wait until one is asked for.
"""

import dataclasses
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from fpcheck.campaign.plain_runs import PlainRun, PlainWorker
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.support.texts import encodable

if TYPE_CHECKING:
    from fpcheck.campaign.reports.recording import Recorder


def _is_idle(config: pytest.Config) -> bool:
    return bool(config.option.collectonly or config.option.help)


def arrange_workers(config: pytest.Config) -> None:
    """Settle xdist's options, before xdist reads them."""
    if config.getoption("fpcheck_hours") and not _is_idle(config):
        _require_supervised_workers(config)
    if getattr(config.option, "tx", None):
        _require_sendable_arguments(config)


def _require_supervised_workers(config: pytest.Config) -> None:
    """A night runs its tests where it can end them: on one worker, unless more are asked for."""
    option = config.option
    if not hasattr(option, "tx"):
        raise pytest.UsageError("--fpcheck-hours needs the plugin xdist, which is turned off")
    if option.usepdb:
        raise pytest.UsageError("--fpcheck-hours runs tests in workers, where --pdb cannot reach")
    if option.dist == "no" or not option.tx:
        option.dist, option.tx = "load", ["popen"]
    if option.maxworkerrestart is None:  # xdist's default is 4 for each worker
        option.maxworkerrestart = str(sys.maxsize)


def _require_sendable_arguments(config: pytest.Config) -> None:
    """xdist sends its workers the arguments and the working folder, and takes only Unicode.

    The folders of the report and of the cases are the controller's, so a worker may get any name.
    """
    invocation = config.invocation_params
    own_folders = [config.getoption("fpcheck_report"), config.getoption("fpcheck_cases")]
    arguments = [str(argument) for argument in invocation.args]
    needed = [text for text in arguments if Path(text.split("=", 1)[-1]) not in own_folders]
    for text in (*needed, str(invocation.dir)):
        if encodable(text) != text:
            raise pytest.UsageError(
                f"{encodable(text)} is not UTF-8, which xdist cannot pass to a worker; "
                "rename it, or leave out -n and --fpcheck-hours"
            )
    if encodable(arguments) != arguments:
        config.invocation_params = dataclasses.replace(invocation, args=encodable(arguments))


def start_worker(config: pytest.Config) -> None:
    if config.getoption("fpcheck_hours"):
        from fpcheck.campaign.night.workers import NightWorker

        config.pluginmanager.register(NightWorker(config))
    else:
        config.pluginmanager.register(PlainWorker(config))


def start_controller(config: pytest.Config, started: float) -> None:
    """`started` is on the clock of `time.monotonic`."""
    is_night = bool(config.getoption("fpcheck_hours"))
    if _is_idle(config) or not (is_night or config.getoption("fpcheck_report")):
        config.pluginmanager.register(PlainRun(config, started, recorder=None))
        return
    from fpcheck.campaign.night.hooks import Night
    from fpcheck.campaign.reports.hooks import Reporting

    recorder = _open_report(config, started)
    config.pluginmanager.register(Reporting(recorder))
    if is_night:
        config.pluginmanager.register(Night(config, recorder))
    else:
        config.pluginmanager.register(PlainRun(config, started, recorder))


def _report_path(config: pytest.Config) -> Path:
    shard = config.getoption("fpcheck_shard")
    default = f"fpcheck-report-{shard[0]}" if shard else "fpcheck-report"
    return Path(config.invocation_params.dir, config.getoption("fpcheck_report") or default)


def _open_report(config: pytest.Config, started: float) -> "Recorder":
    from fpcheck.campaign.reports import folders
    from fpcheck.campaign.reports.recording import Recorder
    from fpcheck.reference import FpcheckError
    from fpcheck.reference.files import is_disk_failure

    path = _report_path(config)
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
        pytest.exit(encodable(cause), returncode=ExitStatus.UNDECIDED)
    config.add_cleanup(lambda: recorder.close("pytest ended before it ran a test"))
    if recorder.write_error:
        pytest.exit(recorder.write_error, returncode=ExitStatus.UNDECIDED)
    return recorder
