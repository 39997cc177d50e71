"""Turning a pytest run into a report, and ending it with the table."""

import os
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

import fpcheck.props
from fpcheck.campaign.reports import views
from fpcheck.campaign.reports.closing import summarise
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.campaign.reports.records import FINISHED
from fpcheck.campaign.reports.task_results import entry_of, name_of
from fpcheck.harness.documents import ENDED_FIRST
from fpcheck.harness.sessions import is_property
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable

_CHAPTERS = {name_of(it.name)[0] for it in Path(fpcheck.props.__path__[0]).glob("test_*.py")}


class Reporting:
    """It reads pytest's own reports, except in a night, whose desk fills the recorder."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self._listens = recorder, not recorder.run.hours
        self._workers: set[str] = set()

    def _expect(self, nodeids: list[str]) -> None:
        if self._listens and not self.recorder.report.entries:
            tests = (test for chapter, test in map(name_of, nodeids) if chapter in _CHAPTERS)
            self.recorder.expect(tests, ENDED_FIRST)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expect([it.nodeid for it in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: list[str]) -> None:
        self._expect(ids)
        if not self.recorder.report.entries:
            self._workers.add(node.gateway.id)
            self.recorder.run.workers = len(self._workers)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_news = report.when == "call" or not report.passed
        is_ours = is_property(report) or name_of(report.nodeid)[0] in _CHAPTERS  # after a crash
        if self._listens and is_news and is_ours:
            self.recorder.add(entry_of([report], self.recorder.run.seed))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        recorder, is_ordinary = self.recorder, exitstatus in (0, 1, 5)
        state = "pytest met an internal error" if exitstatus == 3 else "interrupted"
        with suppress(KeyboardInterrupt), interrupts.heeded(sigterm=True):  # it is ending anyway
            recorder.close(FINISHED if is_ordinary else state)
        if is_ordinary and (recorder.failure or recorder.has_unsaved_case):
            session.exitstatus = 3
        elif exitstatus == 0 and recorder.folder:
            session.exitstatus = recorder.status

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_survive_a_full_log(self, session: pytest.Session) -> Generator[None, None, None]:
        """The summary may go to the disk that is full. Python's own exit status would be 1."""
        try:
            yield
            sys.stdout.flush()
        except OSError as error:
            if not is_disk_failure(error):
                raise
            session.exitstatus = 3
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        report, run, folder = self.recorder.report, self.recorder.run, self.recorder.folder
        lines = summarise(report.results) if report.lines else []
        lines += views.summary(report)
        lines += [f"Saved as {it}, which replays first." for it in self.recorder.saved.values()]
        lines += [f"Repeat this run with --fpcheck-seed {run.seed}, from the same installation."]
        if folder:
            where = self.recorder.failure or f"The report is {folder.path / 'report.html'}"
            lines += [views.describe(run), f"{views.outcome(report)} {where}"]
        elif run.engine or report.not_run:
            lines += [views.outcome(report)]
        terminalreporter.section("fpcheck")
        for line in lines:
            terminalreporter.write_line(encodable(line))
