"""The controller's side of the worker processes: their messages, and their end.

No test is ever interrupted. When its time is up, its worker is killed. That loses no failure, since
a worker sends one before it shrinks it.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from fpcheck.campaign.lifelines import (
    Dismissed,
    Finished,
    Held,
    Lifeline,
    Message,
    PiecePassed,
    Started,
    Stop,
)
from fpcheck.campaign.night.processes import kill_group
from fpcheck.campaign.night.scheduler import Scheduler
from fpcheck.campaign.reports.collected import Collected

PATIENCE_SECONDS = 30.0  # past the deadline, for a worker that is starting up or shutting down


@dataclass
class Worker:
    """`node` is xdist's handle. `local_pid` is known only for a child of this very process."""

    name: str
    node: Any
    lifeline: Lifeline
    local_pid: int | None = None
    has_collected: bool = False
    is_dismissed: bool = False
    is_ended: bool = False


def _is_own_child(node: Any) -> bool:
    spec = node.gateway.spec
    return bool(spec.popen and not spec.via and not spec.python)


class Supervisor:
    """Each worker's messages come in a thread of their own, so every method takes the lock."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.workers: dict[str, Worker] = {}  # by name
        self._scheduler, self._lock = scheduler, scheduler.recorder.lock

    def adopt(self, node: Any) -> None:
        worker = Worker(name=node.gateway.id, node=node, lifeline=Lifeline.to_worker(node))
        worker.lifeline.listen(partial(self._receive, worker))
        with self._lock:
            self.workers[worker.name] = worker

    @property
    def is_time_up(self) -> bool:
        """A night too short to start a worker still waits to learn which tests it did not run."""
        overtime = time.monotonic() - self._scheduler.deadline
        return overtime > (0 if self._scheduler.has_tests else PATIENCE_SECONDS)

    def end_overdue_workers(self) -> None:
        with self._lock:
            if self.is_time_up:
                is_out_of_patience = time.monotonic() > self._scheduler.deadline + PATIENCE_SECONDS
                self.end_workers(also_dismissed=is_out_of_patience)
            for name in self._scheduler.overrunning_workers():
                self._scheduler.fail_overrun(name)
                self._end(self.workers[name])

    def end_workers(self, *, also_dismissed: bool = False) -> None:
        """A dismissed worker is tearing down its fixtures, and leaves by itself."""
        with self._lock:
            for worker in self.workers.values():
                if also_dismissed or not worker.is_dismissed:
                    self._end(worker)
            self._scheduler.drop_running_tasks()

    def _receive(self, worker: Worker, message: Message | None) -> None:
        with self._lock:
            if isinstance(message, Held):  # it counts even if its worker was ended meanwhile
                self._scheduler.recorder.hold(message.result)
            if worker.is_ended:
                return
            match message:
                case Started() if _is_own_child(worker.node):
                    worker.local_pid = message.pid
                case Collected():
                    worker.has_collected = True
                    self._scheduler.meet(message)
                    self._give_task(worker)
                case PiecePassed():
                    self._scheduler.keep_piece(worker.name, message)
                case Finished():
                    self._scheduler.finish(worker.name, message)
                    if message.is_spoiled:
                        self._end(worker)
                    else:
                        self._give_task(worker)
                case None if not worker.is_dismissed:
                    self._scheduler.lose(worker.name)
                    self._end(worker)  # for what it had started

    def _give_task(self, worker: Worker) -> None:
        task = self._scheduler.next_task(worker.name)
        worker.is_dismissed = task is None
        worker.lifeline.send(task or Dismissed())

    def _end(self, worker: Worker) -> None:
        """A worker on another machine kills itself. xdist is told at once, in case it is frozen."""
        if worker.is_ended:
            return
        worker.is_ended = True
        worker.lifeline.send(Stop())
        if worker.local_pid:
            kill_group(worker.local_pid)
        with suppress(OSError):
            worker.node.channel.close()
