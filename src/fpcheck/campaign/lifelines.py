"""What a run does when it is cut short: the line between each worker and the report, and signals.

xdist tells the controller of a test only when the test has ended. A worker's lifeline carries a
failure at once, and in the other direction the request to stop.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pytest

from fpcheck.harness.sessions import HOLD, JOB, UserProperties, task_of
from fpcheck.support import interrupts

if TYPE_CHECKING:
    from fpcheck.campaign.reports.recording import Recorder

_CHANNEL = "fpcheck-lifeline"
_STOP, _STOPPED = "stop", "stopped"
_PATIENCE = 2.0  # seconds, for the workers to hand in what they have


def _has_properties(session: pytest.Session) -> bool:
    return any(JOB in item.stash for item in session.items)


def _leave() -> None:
    os._exit(pytest.ExitCode.INTERRUPTED)


def _holding(
    send: Callable[[dict[str, Any]], object],
) -> Callable[[pytest.Item, UserProperties], None]:
    def hold(item: pytest.Item, more: UserProperties) -> None:
        from fpcheck.campaign.reports.task_results import unfinished

        entry = unfinished(item.nodeid, [*item.user_properties, *more], task_of(item).seed)
        if entry:
            with interrupts.deferred():
                send(entry)

    return hold


class WorkerEnd:
    def __init__(self, config: pytest.Config) -> None:
        self._channel = config.workerinput[_CHANNEL]  # type: ignore[attr-defined]
        self._channel.setcallback(lambda stop: interrupts.interrupt())
        config.stash[HOLD] = _holding(lambda entry: self._channel.send(json.dumps(entry)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            if not _has_properties(session):
                return (yield)
            with interrupts.heeded(give_up=_leave):
                return (yield)
        finally:
            with suppress(OSError):
                self._channel.send(_STOPPED)


class ControllerEnd:
    """`recorder` gives the run's recorder, and makes one if there is none yet."""

    def __init__(
        self, config: pytest.Config, recorder: Callable[[], "Recorder"], *, has_report: bool
    ) -> None:
        self._recorder, self._has_report = recorder, has_report
        self._running: list[tuple[Any, threading.Event]] = []  # each channel, and if it has ended
        config.stash[HOLD] = _holding(lambda entry: recorder().hold(entry))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        ended = threading.Event()

        def receive(text: str) -> None:
            if text == _STOPPED:
                ended.set()
            else:
                self._recorder().hold(json.loads(text))

        channel.setcallback(receive, endmarker=_STOPPED)
        self._running.append((channel, ended))

    def _stop_workers(self) -> None:
        for channel, _ in self._running:
            with suppress(OSError):
                channel.send(_STOP)
        deadline = time.monotonic() + _PATIENCE
        for _, ended in self._running:
            ended.wait(max(deadline - time.monotonic(), 0))

    def _give_up(self) -> None:
        self._recorder().close("interrupted")
        _leave()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        if not self._has_report:
            return (yield)
        with interrupts.heeded(sigterm=True, give_up=self._give_up):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Another project's run is left as pytest has it."""
        if not (self._has_report or _has_properties(session)):
            return (yield)
        with interrupts.heeded(sigterm=True, give_up=self._give_up):
            try:
                return (yield)
            finally:
                if interrupts.is_interrupted():
                    with interrupts.deferred():
                        self._stop_workers()
                        self._recorder().close("interrupted")
