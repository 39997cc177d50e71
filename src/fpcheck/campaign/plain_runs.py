"""A run without a time budget. pytest or xdist runs the tests, and these hooks record them."""

import os
import queue
import signal
import threading
import time
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from fpcheck.campaign import outcomes
from fpcheck.campaign.lifelines import Held, Lifeline, Message, Stop, Stopped
from fpcheck.campaign.reports.collected import Collected
from fpcheck.campaign.reports.task_results import TaskResult, from_reports
from fpcheck.harness.jobs import Job
from fpcheck.harness.sessions import JOB, LEFT_OUT
from fpcheck.support import interrupts

if TYPE_CHECKING:
    from fpcheck.campaign.reports.recording import Recorder

_PATIENCE_SECONDS = 2.0  # for the workers to hand in what they have


def _has_jobs(session: pytest.Session) -> bool:
    return any(JOB in item.stash for item in session.items)


def _has_something_to_tell(session: pytest.Session) -> bool:
    return _has_jobs(session) or bool(session.config.stash.get(LEFT_OUT, {}))


class PlainWorker:
    """The hooks of an xdist worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._lifeline = Lifeline.to_controller(config)
        self._lifeline.listen(self._receive)
        outcomes.hold_failures_with(config, lambda result: self._lifeline.send(Held(result)))

    def _receive(self, message: Message | None) -> None:
        if isinstance(message, Stop) and not interrupts.is_interrupted():
            os.kill(os.getpid(), signal.SIGTERM)

    @pytest.hookimpl(tryfirst=True)  # before xdist tells the controller that collection is over
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if _has_something_to_tell(session) or session.config.getoption("fpcheck_report"):
            self._lifeline.send(Collected.by(session))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            if not _has_jobs(session):
                return (yield)
            with interrupts.heeded(
                sigterm=True, give_up=lambda: os._exit(pytest.ExitCode.INTERRUPTED)
            ):
                return (yield)
        finally:
            self._lifeline.send(Stopped())


class PlainRun:
    """The hooks of the process that the user started.

    Without `--fpcheck-report`, the recorder is made when one of our tests is collected. So another
    project's run is left as pytest has it.
    """

    def __init__(self, config: pytest.Config, started: float, recorder: "Recorder | None") -> None:
        self._config, self._started, self._recorder = config, started, recorder
        self._jobs: dict[str, Job] = {}  # by node id
        self._reports: dict[str, list[pytest.TestReport]] = {}  # of the tests that are running
        self._failed_files: list[str] = []  # in collection, when there may be no recorder yet
        self._collections: queue.SimpleQueue[Collected] = queue.SimpleQueue()
        self._workers: list[tuple[Lifeline, threading.Event]] = []  # and whether each has stopped
        outcomes.hold_failures_with(config, self._hold)

    def _hold(self, result: TaskResult) -> None:
        assert self._recorder, "a test ran that was never collected"
        self._recorder.hold(result)

    def _meet(self, collected: Collected) -> None:
        from fpcheck.campaign.reports.hooks import Reporting
        from fpcheck.campaign.reports.recording import Recorder

        if self._recorder is None:
            self._recorder = Recorder(self._config, None, self._started)
            self._config.pluginmanager.register(Reporting(self._recorder))
        self._recorder.meet(collected)
        for node_id in self._failed_files:
            self._recorder.note_other_failure(node_id)
        if self._recorder.folder and not self._jobs:
            self._recorder.expect(job.test for job in collected.jobs.values())
        self._jobs = collected.jobs

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and self._recorder:
            self._recorder.note_other_failure(report.nodeid)
        elif report.failed:
            self._failed_files.append(report.nodeid)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        will_run = not self._config.option.collectonly
        if self._recorder or (will_run and _has_something_to_tell(session)):
            self._meet(Collected.by(session))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        lifeline, stopped = Lifeline.to_worker(node), threading.Event()

        def receive(message: Message | None) -> None:
            match message:
                case Collected():
                    self._collections.put(message)
                case Held():
                    self._hold(message.result)
                case Stopped() | None:
                    stopped.set()

        lifeline.listen(receive)
        self._workers.append((lifeline, stopped))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        while not self._collections.empty():
            self._meet(self._collections.get())
        if self._recorder:
            self._recorder.run.workers = node.workerinput["workercount"]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid not in self._jobs:
            if report.failed and self._recorder:
                self._recorder.note_other_failure(report.nodeid)
            return
        self._reports.setdefault(report.nodeid, []).append(report)
        if report.when not in ("setup", "call"):  # the teardown, or the crash of its worker
            self._record(report.nodeid)

    def _record(self, node_id: str) -> None:
        assert self._recorder, "a test ran that was never collected"
        reports = self._reports.pop(node_id)
        if any(report.when == "call" or not report.passed for report in reports):
            self._recorder.add(from_reports(self._jobs[node_id], self._recorder.run.seed, reports))

    def _stop_workers(self) -> None:
        for lifeline, _ in self._workers:
            lifeline.send(Stop())
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for _, stopped in self._workers:
            stopped.wait(max(deadline - time.monotonic(), 0))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        if self._recorder is None:
            return (yield)
        with self._recorder.heeding_signals():
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if self._recorder is None:
            return (yield)
        with self._recorder.heeding_signals():
            try:
                return (yield)
            finally:
                with interrupts.deferred():
                    if interrupts.is_interrupted():
                        self._stop_workers()
                    for node_id in list(self._reports):  # tests stopped in their teardown
                        self._record(node_id)
