"""The books of a night: which worker has which task, and what became of each task.

It knows workers by name alone, and nothing of processes. Its callers hold the recorder's lock.
"""

import time
from typing import NamedTuple

from fpcheck.campaign.lifelines import Assigned, Finished, PiecePassed
from fpcheck.campaign.night.plans import Assignment, Plan, carried_over, resumed, round_seed
from fpcheck.campaign.reports.collected import Collected
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.campaign.reports.records import FINISHED, Pending
from fpcheck.campaign.reports.task_results import TaskResult, from_properties, with_crash
from fpcheck.harness.jobs import JobKind
from fpcheck.support.texts import counted

_NOTABLE_SECONDS = 1.0  # nothing is said of a later round that was stopped sooner
_FAR_LONGER = 10  # times a test's longest round, after which it counts as not finished


class _Running(NamedTuple):
    task: Assignment
    seed: int
    since: float


class Scheduler:
    """`deadline` ends the night, on the clock of `time.monotonic`.

    A task that takes over `longest_task` seconds has failed.
    """

    def __init__(self, recorder: Recorder, deadline: float, longest_task: float) -> None:
        self.recorder, self.deadline, self.longest_task = recorder, deadline, longest_task
        self.node_ids: dict[str, str] = {}  # by test
        self.has_tests = False  # until the first worker has collected them
        self._plan = Plan([], recorder.run.seed, done=[])
        self._running: dict[str, _Running] = {}  # by worker
        self._lost_once: set[Assignment] = set()
        self._longest_round: dict[str, float] = {}  # in seconds, by test, of those that ended
        self._has_one_source = True

    def meet(self, collected: Collected) -> None:
        """The tests of the first worker make the plan."""
        recorder, jobs = self.recorder, list(collected.jobs.values())
        recorder.meet(collected)
        # No piece may count for source that did not pass it.
        if collected.code != recorder.run.code:
            self._has_one_source = False
            recorder.report.begun.clear()
        if self.has_tests:
            return
        self.has_tests = True
        self.node_ids = {job.test: node_id for node_id, job in collected.jobs.items()}
        earlier = recorder.folder.earlier if recorder.folder else None
        carried = carried_over(earlier, recorder.run, jobs)
        recorder.carry_over(carried)
        if self._has_one_source:
            recorder.report.begun |= resumed(earlier, recorder.run)
        done = {line.test for line in carried}
        recorder.expect(job.test for job in jobs if job.test not in done)
        self._plan = Plan(jobs, recorder.run.seed, done)

    def next_task(self, worker: str) -> Assigned | None:
        """None if nothing is left that fits, or if results can no longer be written."""
        run, now = self.recorder.run, time.monotonic()
        task = None if self.recorder.write_error else self._plan.take(self.deadline - now)
        if task is None:
            return None
        seed, passed_pieces = round_seed(run.seed, task.round), {}
        if begun := self.recorder.report.begun.get(task.job.test):
            seed, passed_pieces = begun.seed, begun.pieces
            self.recorder.note(
                f"{task.job.test} went on after {counted(len(passed_pieces), 'piece')} that had "
                f"passed, with their seed, {seed}."
            )
        self._running[worker] = _Running(task, seed=seed, since=now)
        run.workers = max(run.workers, len(self._running))
        return Assigned(
            test=task.job.test,
            round=task.round,
            seed=seed,
            seconds=min(self.deadline - now, self.longest_task),
            known_bugs=list(self.recorder.report.finds),
            passed_pieces=passed_pieces,
        )

    def is_busy(self, worker: str) -> bool:
        return worker in self._running

    def keep_piece(self, worker: str, piece: PiecePassed) -> None:
        running = self._running.get(worker)
        if running and running.task.job.kind == JobKind.ONCE and self._has_one_source:
            self.recorder.keep_piece(running.task.job.test, running.seed, piece.name, piece.count)

    def finish(self, worker: str, finished: Finished) -> None:
        test, seconds = finished.result.test, time.monotonic() - self._running[worker].since
        self._longest_round[test] = max(seconds, self._longest_round.get(test, 0))
        self._release(worker)
        self._record(finished.result)
        self.recorder.note_memory(finished.mebibytes)

    def overrunning_workers(self) -> list[str]:
        started_by = time.monotonic() - self.longest_task
        return [worker for worker, running in self._running.items() if running.since < started_by]

    def fail_overrun(self, worker: str) -> None:
        self._fail(self._release(worker), f"it did not end within {self.longest_task:,.0f} s")

    def lose(self, worker: str) -> None:
        """The worker has died, so its task goes to another. A task that kills two has failed."""
        if not self.is_busy(worker):
            return
        running = self._release(worker)
        task = running.task
        if self.recorder.settle(task.job.test, running.seed):
            self._plan.retire(task.job.test)
        elif task in self._lost_once:
            self._fail(running, "two workers died in this test")
        else:
            self.recorder.note(
                f"Worker {worker} was lost in {task.job.test}, which was queued again."
            )
            self._lost_once.add(task)
            self._plan.repeat(task)

    def drop_running_tasks(self) -> None:
        """The night is over for them. A failure that one of them was shrinking stands."""
        now, stopped = time.monotonic(), list(self._running.values())
        for worker in list(self._running):
            self._release(worker)
        self.recorder.settle_all()
        if now < self.deadline:  # the night was interrupted, and the report says so
            return
        failed = {line.test for line in self.recorder.report.results if not line.passed}
        for running in stopped:
            if running.task.job.test not in failed:
                self._tell_of_stopped(running.task.job.test, seconds=now - running.since)

    def _tell_of_stopped(self, test: str, seconds: float) -> None:
        """Every night ends in the middle of some round. This tells of those that may have hung."""
        longest = self._longest_round.get(test)
        if test in self.recorder.report.begun:
            comparison = "It works in pieces."
        elif longest is None:
            comparison = "It never finished a round."
        elif seconds > max(longest, _NOTABLE_SECONDS):
            comparison = f"The longest round that it finished took {longest:,.1f} s."
        else:
            return
        self.recorder.note(
            f"{test} was still running when the night ended, after {seconds:,.1f} s. {comparison}"
        )
        if longest is None or seconds > _FAR_LONGER * longest:
            self.recorder.report.not_run[test] = Pending.STILL_RUNNING

    def close(self) -> None:
        """End a night that was not interrupted, and say why what is left was not run."""
        report = self.recorder.report
        if self._plan.take(self.deadline - time.monotonic() - 1):
            self.recorder.close("every worker was lost")
            return
        if not self.recorder.write_error:
            for test, reason in report.not_run.items():
                if reason is Pending.RUN_ENDED:
                    report.not_run[test] = Pending.NO_TIME
        self.recorder.close(FINISHED)

    def _release(self, worker: str) -> _Running:
        running = self._running.pop(worker)
        self.recorder.run.busy_seconds += time.monotonic() - running.since
        return running

    def _record(self, result: TaskResult) -> None:
        was_skipped = result.not_run is not None and not result.results
        if result.failure or was_skipped:
            self._plan.retire(result.test)
        self.recorder.add(result)

    def _fail(self, running: _Running, cause: str) -> None:
        job = running.task.job
        untold = from_properties(job, self.node_ids[job.test], running.seed, properties=[])
        self._record(with_crash(untold, cause))
