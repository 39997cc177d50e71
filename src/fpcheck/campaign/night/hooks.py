"""How a night takes over pytest's loop.

xdist starts the workers, collects on each and replaces one that dies, but hands out no test. Each
worker has a channel of its own to the desk, through the same gateway, so remote ones work alike.
"""

import json
import os
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest
from tqdm import tqdm
from xdist.scheduler import LoadScheduling

from fpcheck.campaign.night.scheduler import Desk, Message
from fpcheck.campaign.night.workers import work
from fpcheck.campaign.reports import views
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.support import interrupts

_CLOSING_SECONDS = 2.0
_FROZEN_SECONDS = 30.0  # past the deadline, by which any worker that still runs has ended itself
_STILLBORN_PER_WORKER = 4
CHANNEL = "fpcheck-desk"


class _NoScheduling(LoadScheduling):  # type: ignore[misc]
    def schedule(self) -> None:
        self.collection = next(iter(self.node2collection.values()))
        for node in self.nodes:
            node.shutdown()


class RemoteWorker:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        config: Any = session.config
        channel = config.workerinput[CHANNEL]

        def ask(message: Message) -> Any:
            channel.send(json.dumps(message))
            return channel.receive()

        if not session.testsfailed:
            work(session, ask, lambda: os._exit(1))
        return (yield)


class Controller:
    """Without xdist it is its own worker."""

    def __init__(self, recorder: Recorder, seconds: float) -> None:
        self.recorder, self.seconds = recorder, seconds
        # A copy that no capture redirects.
        self._terminal = os.fdopen(os.dup(2), "w", errors="backslashreplace")
        self._stillborn = 0  # workers in a row that died before their first task
        self.desk = Desk(recorder, recorder.started + seconds - min(_CLOSING_SECONDS, seconds / 10))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[CHANNEL] = node.gateway.newchannel()

        def receive(text: str | None) -> None:
            if text is None:
                self.desk.lose(node.gateway.id)
                return
            answer = self.desk.answer(node.gateway.id, json.loads(text))
            with suppress(OSError):  # it has died meanwhile, and None follows
                channel.send(answer)

        channel.setcallback(receive, endmarker=None)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        return _NoScheduling(config, log)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """Dead workers are replaced without limit, unless none of them gets as far as a test."""
        if error is None or node.gateway.id in self.desk.met:
            self._stillborn = 0
            return
        self._stillborn += 1
        if self._stillborn > _STILLBORN_PER_WORKER * node.workerinput["workercount"]:
            self.recorder.close("workers keep dying as they start")
            pytest.exit(self.recorder.run.state, returncode=3)

    def _give_up(self) -> None:
        """For a test that cannot be stopped. pytest never gets to its summary."""
        self.desk.close()
        with suppress(OSError):
            print(
                f"\nfpcheck: {views.outcome(self.recorder.report)}", file=self._terminal, flush=True
            )
        os._exit(self.recorder.status)

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtestloop")
    def pytest_work_alone(self, session: pytest.Session) -> bool | None:
        if session.config.pluginmanager.has_plugin("dsession") or session.testsfailed:
            return None
        work(session, lambda message: self.desk.answer("main", message), self._give_up)
        return True

    def _show_progress(self, over: threading.Event) -> None:
        layout = "{percentage:3.0f}%|{bar}| {elapsed}, {desc}"
        with tqdm(
            total=self.seconds, bar_format=layout, leave=False, disable=None, file=self._terminal
        ) as bar:
            while not over.wait(1):
                with self.recorder.lock:
                    report = self.recorder.report
                    cases, finds = sum(it.cases for it in report.results), len(report.finds)
                bar.n = min(time.monotonic() - self.recorder.started, self.seconds)
                bar.set_description_str(
                    f"{views.counted(cases, 'case')}, {views.counted(finds, 'find')}"
                )

    def _outwait_frozen_workers(self, over: threading.Event) -> None:
        """xdist would wait for ever for one that is stopped, or stuck with the GIL."""
        while not over.wait(1):
            if self.desk.is_busy and time.monotonic() > self.desk.deadline + _FROZEN_SECONDS:
                self.recorder.run.notes.append("A worker did not answer at the end of the night.")
                self._give_up()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        over = threading.Event()
        progress = threading.Thread(target=self._show_progress, args=[over], daemon=True)
        progress.start()
        threading.Thread(target=self._outwait_frozen_workers, args=[over], daemon=True).start()
        try:
            result = yield
            interrupts.raise_if_stopped()
            self.desk.close()
            return result
        finally:
            with interrupts.deferred():
                over.set()
                progress.join()
                self.desk.deadline = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self.recorder.lock:
            self.recorder.settle_all()
            self._tell_pytest(session.config)

    def pytest_unconfigure(self) -> None:
        with suppress(OSError):
            self._terminal.close()

    def _tell_pytest(self, config: pytest.Config) -> None:
        """One outcome for each test, however often it ran, and one failure for each bug."""
        report, outcomes = self.recorder.report, dict[str, tuple[Any, Any]]()
        failed = {test for it in report.finds.values() for test in it.tests}
        outcomes |= {it.test: ("passed", None) for it in report.results if it.test not in failed}
        outcomes |= {test: ("skipped", (test, 0, why)) for test, why in report.not_run.items()}
        outcomes |= {it.tests[0]: ("failed", it.text) for it in report.finds.values()}
        for test, nodeid in self.desk.nodeids.items():
            if test in outcomes:
                location = nodeid.partition("::")[0], None, test
                told = pytest.TestReport(nodeid, location, {}, *outcomes[test], "call")
                config.hook.pytest_runtest_logreport(report=told)
