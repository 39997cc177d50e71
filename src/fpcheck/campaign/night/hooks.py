"""How a night takes over the controller's side of pytest and xdist.

xdist starts the workers, collects on each and replaces one that dies, but hands out no test.
"""

import os
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any, Literal

import pytest
from tqdm import tqdm
from xdist.scheduler import LoadScheduling

from fpcheck.campaign.night.scheduler import Scheduler
from fpcheck.campaign.night.supervisor import Supervisor
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.campaign.reports.records import Failure, Report
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.support import interrupts
from fpcheck.support.texts import counted

LONGEST_TASK_SECONDS = 1800.0  # on top of the solver's limit
_CLOSING_SECONDS = 2.0  # of the budget, to write the report
_POLL_SECONDS = 0.2
_FAILED_STARTS_PER_WORKER = 4

_Outcome = tuple[Literal["passed", "failed", "skipped"], Any]  # and pytest's `longrepr`


class _NoScheduling(LoadScheduling):  # type: ignore[misc]
    def schedule(self) -> None:
        self.collection = next(iter(self.node2collection.values()))
        for node in self.nodes:
            node.shutdown()


class _TimeIsUp(Exception):
    """Leaves xdist's loop, which would replace the workers that the end of the night killed."""


def _led_by_message(failure: Failure) -> str:
    """pytest's FAILED line shows the first line of this."""
    if failure.message in failure.text.partition("\n")[0]:
        return failure.text
    return f"{failure.message}\n\n{failure.text}"


def _outcomes(report: Report) -> dict[str, _Outcome]:
    """One outcome for each test, however often it ran, and one failure for each bug."""
    failed = {test for failure in report.finds.values() for test in failure.tests}
    outcomes: dict[str, _Outcome] = {}
    for line in report.results:
        if line.test not in failed:
            outcomes[line.test] = "passed", None
    for test, reason in report.not_run.items():
        outcomes[test] = "skipped", (test, 0, str(reason))
    for failure in report.finds.values():
        outcomes[failure.tests[0]] = "failed", _led_by_message(failure)
    return outcomes


class Night:
    """The hooks of the process that the user started."""

    def __init__(self, config: pytest.Config, recorder: Recorder) -> None:
        self._recorder, self._seconds = recorder, config.getoption("fpcheck_hours") * 3600
        closing = min(_CLOSING_SECONDS, self._seconds / 10)
        effort = max(config.getoption("fpcheck_effort"), 1)
        self._scheduler = Scheduler(
            recorder,
            deadline=recorder.started + self._seconds - closing,
            longest_task=LONGEST_TASK_SECONDS * effort + config.getoption("fpcheck_timeout"),
        )
        self._supervisor = Supervisor(self._scheduler)
        self._failed_starts = 0  # in a row
        # A copy of stderr that no capture redirects.
        self._terminal = os.fdopen(os.dup(2), "w", errors="backslashreplace")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._supervisor.adopt(node)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        return _NoScheduling(config, log)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """When this returns, xdist replaces a worker that went down with an error."""
        worker = self._supervisor.workers[node.gateway.id]
        if error is None:
            if self._scheduler.is_busy(worker.name):  # its test has called `pytest.exit`
                raise KeyboardInterrupt
            return
        if self._supervisor.is_time_up:
            raise _TimeIsUp
        self._failed_starts = 0 if worker.has_collected else self._failed_starts + 1
        if self._failed_starts > _FAILED_STARTS_PER_WORKER * node.workerinput["workercount"]:
            self._abandon("workers keep dying as they start")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._recorder.note_other_failure(report.nodeid)

    def _abandon(self, cause: str) -> None:
        self._recorder.close(cause)
        pytest.exit(cause, returncode=ExitStatus.UNDECIDED)

    def _keep_watch(self, ended: threading.Event) -> None:
        while not ended.wait(_POLL_SECONDS):
            self._supervisor.end_overdue_workers()

    def _show_progress(self, ended: threading.Event) -> None:
        layout = "{percentage:3.0f}%|{bar}| {elapsed}, {desc}"
        with tqdm(
            total=self._seconds, bar_format=layout, leave=False, disable=None, file=self._terminal
        ) as bar:
            while not ended.wait(1):
                with self._recorder.lock:
                    cases = sum(line.cases for line in self._recorder.report.results)
                    failures = len(self._recorder.report.finds)
                bar.n = min(time.monotonic() - self._recorder.started, self._seconds)
                bar.set_description_str(f"{counted(cases, 'case')}, {counted(failures, 'failure')}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        ended = threading.Event()
        progress = threading.Thread(target=self._show_progress, args=[ended], daemon=True)
        progress.start()
        threading.Thread(target=self._keep_watch, args=[ended], daemon=True).start()
        with self._recorder.heeding_signals():
            try:
                with suppress(_TimeIsUp):
                    yield  # to xdist's loop
            finally:
                with interrupts.deferred():
                    self._supervisor.end_workers()
                    ended.set()
                    progress.join()
        if not self._scheduler.has_tests and self._supervisor.is_time_up:
            self._abandon("no worker started in time")
        with self._recorder.lock:
            self._scheduler.close()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self._recorder.lock:
            outcomes = _outcomes(self._recorder.report)
        for test, node_id in self._scheduler.node_ids.items():
            if test in outcomes:
                outcome, longrepr = outcomes[test]
                report = pytest.TestReport(
                    nodeid=node_id,
                    location=(node_id.partition("::")[0], None, test),
                    keywords={},
                    outcome=outcome,
                    longrepr=longrepr,
                    when="call",
                )
                session.config.hook.pytest_runtest_logreport(report=report)

    def pytest_unconfigure(self) -> None:
        with suppress(OSError):
            self._terminal.close()
