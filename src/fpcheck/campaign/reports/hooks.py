"""How a run with a report ends: its exit status, and the table."""

import os
import sys
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from fpcheck.campaign.reports import views
from fpcheck.campaign.reports.closing import summarise
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.campaign.reports.records import FINISHED, INTERRUPTED, Pending
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable

_ORDINARY_ENDINGS = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


def _state_after(exitstatus: int) -> str:
    if exitstatus in _ORDINARY_ENDINGS:
        return FINISHED
    if exitstatus == pytest.ExitCode.INTERNAL_ERROR:
        return "pytest met an internal error"
    return INTERRUPTED


class Reporting:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        recorder = self.recorder
        with suppress(KeyboardInterrupt), interrupts.heeded(sigterm=True):  # it is ending anyway
            recorder.close(_state_after(exitstatus))
        if exitstatus not in _ORDINARY_ENDINGS:
            return
        has_lost_results = recorder.write_error or recorder.has_unsaved_case
        if has_lost_results or (exitstatus == pytest.ExitCode.OK and recorder.folder):
            session.exitstatus = int(recorder.status)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_survive_a_full_log(self, session: pytest.Session) -> Generator[None, None, None]:
        """The summary may go to the disk that is full. Python's own exit status would be 1."""
        try:
            yield
            sys.stdout.flush()
        except OSError as error:
            if not is_disk_failure(error):
                raise
            session.exitstatus = int(ExitStatus.UNDECIDED)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        report = self.recorder.report
        if self.recorder.folder or report.entries or report.left_out:
            terminalreporter.section("fpcheck")
            for line in self._closing_lines():
                terminalreporter.write_line(encodable(line))

    def _closing_lines(self) -> list[str]:
        report, run, folder = self.recorder.report, self.recorder.run, self.recorder.folder
        unfinished = views.by_reason(report.not_run).get(Pending.STILL_RUNNING, [])
        lines = summarise(report.results, unfinished) if report.lines else []
        lines += views.summary(report)
        lines += [f"Saved as {path}, which replays first." for path in self.recorder.saved.values()]
        if folder or report.entries:
            lines += [
                f"Repeat this run with --fpcheck-seed {run.seed}, from the same installation."
            ]
        if folder:
            where = self.recorder.write_error or f"The report is {folder.path / 'report.html'}"
            lines += [views.describe(run), f"{views.outcome(report)} {where}"]
        elif run.engine or report.not_run:
            lines += [views.outcome(report)]
        return lines
