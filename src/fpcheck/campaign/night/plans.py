"""Which test comes next: saved failures, everything once, and then rounds of fresh seeds."""

import hashlib
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from fpcheck.campaign.reports.records import Begun, Line, Pending, Report, Run
from fpcheck.harness.jobs import Job, JobKind

_WORTH_STARTING_SECONDS = 60.0  # a longer check works in pieces, and the next night does the rest


class Assignment(NamedTuple):
    """A test in a round. Round 0 is what a run without a budget does."""

    job: Job
    round: int


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:5])


def round_seed(seed: int, number: int) -> int:
    return _digest(seed, number) if number else seed


def _checks_the_same(run: Run, earlier: Run) -> bool:
    """An engine under test may have changed unseen, so no two runs with one are the same."""
    return (
        run.engine is None
        and (run.code, run.options, run.shard) == (earlier.code, earlier.options, earlier.shard)
        and run.machines[:1] == earlier.machines[:1]
    )


def _goes_on_from(earlier: Report, run: Run) -> bool:
    is_one_night = len(earlier.runs) == 1 and bool(earlier.runs[0].hours)
    return is_one_night and _checks_the_same(run, earlier.runs[0])


def resumed(earlier: Report | None, run: Run) -> dict[str, Begun]:
    """The checks that an earlier night began and did not end."""
    if earlier is None or not _goes_on_from(earlier, run):
        return {}
    return earlier.begun


def carried_over(earlier: Report | None, run: Run, jobs: Sequence[Job]) -> list[Line]:
    """What the night before passed of the tests that run once, unless it got through them all."""
    if earlier is None or not _goes_on_from(earlier, run):
        return []
    run_once = {job.test for job in jobs if job.kind == JobKind.ONCE}
    if not any(isinstance(earlier.not_run.get(test), Pending) for test in run_once):
        return []
    passed = run_once - {line.test for line in earlier.results if not line.passed}
    return [replace(line, carried=True) for line in earlier.results if line.test in passed]


class Plan:
    """The order depends on the seed alone, so a night repeats on any number of workers."""

    def __init__(self, jobs: Sequence[Job], seed: int, done: Collection[str]) -> None:
        jobs = sorted(
            jobs, key=lambda job: (job.kind != JobKind.REPLAY, job.seconds, _digest(seed, job.test))
        )
        self._queue = deque(Assignment(job, round=0) for job in jobs if job.test not in done)
        self._fuzzed = [job for job in jobs if job.kind == JobKind.FUZZ]
        self._retired: set[str] = set()
        self._round = 0

    def retire(self, test: str) -> None:
        """It has failed, or cannot run. More rounds would say the same."""
        self._retired.add(test)

    def repeat(self, task: Assignment) -> None:
        self._queue.appendleft(task)

    def _queue_next_round(self) -> None:
        self._round += 1
        self._fuzzed = [job for job in self._fuzzed if job.test not in self._retired]
        self._queue += [Assignment(job, self._round) for job in self._fuzzed]

    def take(self, seconds_left: float) -> Assignment | None:
        """The next task that fits. Those before it, which do not, are dropped."""
        while seconds_left > 0:
            if not self._queue:
                self._queue_next_round()
            if not self._queue:
                break
            task = self._queue.popleft()
            fits = min(task.job.seconds, _WORTH_STARTING_SECONDS) <= seconds_left
            if fits and task.job.test not in self._retired:
                return task
        return None
