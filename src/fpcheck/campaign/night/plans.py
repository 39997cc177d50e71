"""Which test comes next: saved failures, everything once, and then rounds of fresh seeds."""

import hashlib
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from fpcheck.campaign.reports.records import Line, Report, Run
from fpcheck.harness.documents import ENDED_FIRST
from fpcheck.harness.jobs import Job

UNFIT = "no time left"


class Assignment(NamedTuple):
    """A test in a round. Round 0 is what a run without a budget does."""

    job: Job
    round: int


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:5])


def round_seed(seed: int, number: int) -> int:
    return _digest(seed, number) if number else seed


def carried_over(earlier: Report | None, run: Run, jobs: Sequence[Job]) -> list[Line]:
    """What the run before finished of the tests that run once, unless it finished them all.

    Only passes count, and only under the same code, versions, options and shard.
    """
    if earlier is None or len(earlier.runs) != 1:
        return []
    facts = [(it.code, it.options, it.shard, it.machines[:1]) for it in (run, earlier.runs[0])]
    once = {it.test for it in jobs if it.kind == "once"}
    undone = (UNFIT, ENDED_FIRST) if earlier.runs[0].hours else (UNFIT,)
    is_unfinished = any(earlier.not_run.get(it) in undone for it in once)
    if facts[0] != facts[1] or not is_unfinished or any("engine" in it for it in run.options):
        return []
    once -= {it.test for it in earlier.results if not it.passed}
    return [replace(it, carried=True) for it in earlier.results if it.test in once]


class Plan:
    """The order depends on the seed alone, so a night repeats on any number of workers."""

    def __init__(self, jobs: Sequence[Job], seed: int, done: Collection[str]) -> None:
        jobs = sorted(
            jobs, key=lambda it: (it.kind != "replay", it.seconds, _digest(seed, it.test))
        )
        self._queue = deque(Assignment(it, 0) for it in jobs if it.test not in done)
        self._fuzzed = [it for it in jobs if it.kind == "fuzz"]
        self._retired: set[str] = set()
        self._round = 0

    def retire(self, test: str) -> None:
        """It has failed, or cannot run. More rounds would say the same."""
        self._retired.add(test)

    def repeat(self, task: Assignment) -> None:
        self._queue.appendleft(task)

    def take(self, seconds_left: float) -> Assignment | None:
        while seconds_left > 0:
            if not self._queue:
                self._round += 1
                self._fuzzed = [it for it in self._fuzzed if it.test not in self._retired]
                self._queue += [Assignment(it, self._round) for it in self._fuzzed]
                if not self._queue:
                    break
            task = self._queue.popleft()
            if task.job.test not in self._retired and task.job.seconds <= seconds_left:
                return task
        return None
