"""A worker's night: run each task that the controller sends, and send back its result."""

import ctypes
import faulthandler
import gc
import os
import queue
import signal
import time
import warnings
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from fpcheck.campaign import outcomes
from fpcheck.campaign.lifelines import (
    Assigned,
    Dismissed,
    Finished,
    Held,
    Lifeline,
    Message,
    PiecePassed,
    Started,
    Stop,
)
from fpcheck.campaign.night.processes import kill_group, lead_own_group
from fpcheck.campaign.reports import machines, task_results
from fpcheck.campaign.reports.collected import Collected
from fpcheck.campaign.reports.task_results import TaskResult
from fpcheck.harness.jobs import Task
from fpcheck.harness.sessions import DETAILS_PROPERTY, JOB, TASK
from fpcheck.reference.files import is_disk_failure
from fpcheck.targets.loading import describe

LATER_EFFORT = 4.0  # Hypothesis opens each batch with its simplest cases, so long ones waste less
_WATCHDOG_SECONDS = 10.0  # past a task's limit, by which the controller should have ended it
_STDERR = 2


class _Kept(Exception):
    """Ends a call of a hook early, so that the plugins after ours do not hear of it."""


class _QuietProtocol:
    """Runs a test many times, and keeps pytest and xdist from collecting a record of each time.

    The controller tells pytest one outcome for each test when the night is over.
    """

    def __init__(self) -> None:
        self._reports: list[pytest.TestReport] = []
        self._is_later_round = False

    def run(self, item: Any, *, is_later_round: bool) -> list[pytest.TestReport]:
        self._reports, self._is_later_round = [], is_later_round
        item.user_properties.clear()
        item.add_report_section = lambda when, key, content: None  # captured output would pile up
        # With the session as the next item, the session's fixtures alone stay set up.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.session)
        return self._reports

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_logreport")
    def pytest_keep_report(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        raise _Kept

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_logreport(self) -> Generator[None, object, object]:
        with suppress(_Kept):
            yield
        return []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """pytest lists the warnings of the first round. One that is an error stays an error."""
        __tracebackhide__ = True
        with warnings.catch_warnings(record=self._is_later_round):
            yield


def _give_memory_back(*, was_long: bool) -> None:
    """glibc would keep what a test has freed for the rest of the night."""
    if was_long:
        gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def _result_of_error(item: pytest.Item, seed: int, error: Exception) -> TaskResult:
    """For an error of pytest or of a plugin, around the test."""
    job = item.stash[JOB]
    if is_disk_failure(error):
        details = [(DETAILS_PROPERTY, task_results.disk_failure_details(error))]
        return task_results.from_properties(job, item.nodeid, seed, details)
    untold = task_results.from_properties(job, item.nodeid, seed, properties=[])
    return task_results.with_failure(untold, describe(error))


class NightWorker:
    """The hooks of an xdist worker in a night."""

    def __init__(self, config: pytest.Config) -> None:
        lead_own_group()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # to die of it, and never to fail a test
        self._tasks: queue.SimpleQueue[Assigned | None] = queue.SimpleQueue()
        self._is_dismissed = False
        self._protocol = _QuietProtocol()
        self._lifeline = Lifeline.to_controller(config)
        self._lifeline.send(Started(os.getpid()))
        self._lifeline.listen(self._receive)
        outcomes.hold_failures_with(config, lambda result: self._lifeline.send(Held(result)))

    def _receive(self, message: Message | None) -> None:
        match message:
            case Assigned():
                self._tasks.put(message)
            case Dismissed():
                self._is_dismissed = True
                self._tasks.put(None)
            case Stop():
                kill_group(os.getpid())
            case None if not self._is_dismissed:  # the controller has died
                kill_group(os.getpid())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if not session.testsfailed:  # in collection
            self._work(session)
        return (yield)  # to xdist's own loop, which has no test to run

    def _work(self, session: pytest.Session) -> None:
        items = {item.stash[JOB].test: item for item in session.items if JOB in item.stash}
        session.config.pluginmanager.register(self._protocol)
        self._lifeline.send(Collected.by(session))
        while task := self._tasks.get():
            # Native code that keeps the GIL hears no message, but this watchdog needs none.
            faulthandler.dump_traceback_later(
                task.seconds + _WATCHDOG_SECONDS, exit=True, file=_STDERR
            )
            finished = self._run(items[task.test], task)
            faulthandler.cancel_dump_traceback_later()
            self._lifeline.send(finished)

    def _run(self, item: pytest.Item, task: Assigned) -> Finished:
        job, is_later_round = item.stash[JOB], task.round > 0
        item.stash[TASK] = Task(
            seed=task.seed,
            effort=LATER_EFFORT if is_later_round else 1.0,
            steers=is_later_round,
            known_bugs=task.known_bugs,
            deadline=time.monotonic() + task.seconds,
            passed_pieces=task.passed_pieces,
            keep_piece=lambda name, count: self._lifeline.send(PiecePassed(name, count)),
        )
        try:
            reports = self._protocol.run(item, is_later_round=is_later_round)
            result = task_results.from_reports(job, task.seed, reports)
        except pytest.exit.Exception:
            raise
        except Exception as error:  # it may have left fixtures half set up
            result = _result_of_error(item, task.seed, error)
            return Finished(result, machines.memory_in_use(), is_spoiled=True)
        _give_memory_back(was_long=job.seconds > 0)
        return Finished(result, machines.memory_in_use())
