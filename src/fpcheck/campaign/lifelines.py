"""The line between an xdist worker and the controller, and the messages that it carries.

xdist tells the controller of a test only when the test has ended. A lifeline carries a failure at
once, and in a night the tasks too. It runs through xdist's gateway, so remote workers have one.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from fpcheck.campaign.reports.collected import Collected
from fpcheck.campaign.reports.task_results import TaskResult

_KEY = "fpcheck-lifeline"


class Started(msgspec.Struct, tag=True):
    """From a night's worker, which leads a process group of this number."""

    pid: int


class Held(msgspec.Struct, tag=True):
    """From a worker: a failure that its test has yet to shrink."""

    result: TaskResult


class PiecePassed(msgspec.Struct, tag=True):
    """From a night's worker, of the check that it is running."""

    name: str
    count: int


class Finished(msgspec.Struct, tag=True):
    """From a night's worker. `is_spoiled` asks for it to be replaced."""

    result: TaskResult
    mebibytes: float
    is_spoiled: bool = False


class Assigned(msgspec.Struct, tag=True):
    """To a night's worker: its next task. The worker is ended if that takes over `seconds`."""

    test: str
    round: int
    seed: int
    seconds: float
    known_bugs: list[str]
    passed_pieces: dict[str, int]


class Dismissed(msgspec.Struct, tag=True):
    """To a night's worker: there is no task left."""


class Stop(msgspec.Struct, tag=True):
    """To a worker: end now, in the middle of a test if need be."""


class Stopped(msgspec.Struct, tag=True):
    """From a worker: it has sent all that it had."""


Message = (
    Started | Collected | Held | PiecePassed | Finished | Assigned | Dismissed | Stop | Stopped
)


class Lifeline:
    """One end of the line."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel

    @classmethod
    def to_worker(cls, node: Any) -> "Lifeline":
        """To be called in xdist's hook `pytest_configure_node`."""
        node.workerinput[_KEY] = node.gateway.newchannel()
        return cls(node.workerinput[_KEY])

    @classmethod
    def to_controller(cls, config: Any) -> "Lifeline":
        return cls(config.workerinput[_KEY])

    def send(self, message: Message) -> None:
        with suppress(OSError):  # the other side is gone, which `listen` reports
            self._channel.send(json.dumps(msgspec.to_builtins(message)))

    def listen(self, receive: Callable[[Message | None], object]) -> None:
        """Another thread calls `receive` with each message, and with None once the line is cut."""

        def decode(text: str | None) -> None:
            receive(None if text is None else msgspec.convert(json.loads(text), Message))

        self._channel.setcallback(decode, endmarker=None)
