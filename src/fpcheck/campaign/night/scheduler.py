"""The desk at which workers hand in an entry and are given their next task."""

import time
from typing import Any

from fpcheck.campaign.night.plans import UNFIT, Assignment, Plan, carried_over, round_seed
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.campaign.reports.records import FINISHED
from fpcheck.campaign.reports.task_results import Entry, mishap
from fpcheck.harness.documents import ENDED_FIRST
from fpcheck.harness.jobs import Job
from fpcheck.support import interrupts

Message = dict[str, Any]


class Desk:
    """Its methods are called from one thread for each worker."""

    def __init__(self, recorder: Recorder, deadline: float) -> None:
        self.recorder, self.deadline = recorder, deadline
        self.nodeids: dict[str, str] = {}
        self._plan: Plan | None = None
        self._holding: dict[str, tuple[Assignment, float]] = {}
        self._lost_before: set[Assignment] = set()
        self.met: set[str] = set()  # the workers that have asked for a task

    def _meet(self, hello: Message) -> Plan:
        recorder, run = self.recorder, self.recorder.run
        run.machines += [hello["machine"]] * (hello["machine"] not in run.machines)
        if hello["code"] != run.code:
            run.notes.append("A worker ran other source of fpcheck than the controller has.")
        if self._plan is None:
            jobs, self.nodeids = [Job(*it) for it in hello["jobs"]], hello["nodeids"]
            earlier = recorder.folder.earlier if recorder.folder else None
            for line in carried_over(earlier, run, jobs):
                recorder.report.take(line)
            done = {it.test for it in recorder.report.results}
            recorder.expect((it.test for it in jobs if it.test not in done), ENDED_FIRST)
            self._plan = Plan(jobs, run.seed, done)
        return self._plan

    def _take_in(self, plan: Plan, entry: Entry) -> None:
        if "find" in entry or ("not_run" in entry and not entry["results"]):
            plan.retire(entry["test"])
        self.recorder.add(entry)

    def _hand_back(self, worker: str) -> Assignment | None:
        if worker not in self._holding:
            return None
        task, since = self._holding.pop(worker)
        self.recorder.run.busy_seconds += time.monotonic() - since
        return task

    def _settle(self, plan: Plan, task: Assignment) -> bool:
        """Whether a task that handed in no entry had failed before it ended."""
        has_failed = self.recorder.settle(
            task.job.test, round_seed(self.recorder.run.seed, task.round)
        )
        if has_failed:
            plan.retire(task.job.test)
        return has_failed

    def _note_memory(self, mebibytes: float) -> None:
        minute, memory = (
            (time.monotonic() - self.recorder.started) // 60 + 1,
            self.recorder.run.memory,
        )
        if not memory or memory[-1][0] != minute:
            memory.append([minute, 0])
        memory[-1][1] = max(memory[-1][1], round(mebibytes))

    def answer(self, worker: str, message: Message) -> Message | None:
        """The next task, or None when the night is over for this worker."""
        with interrupts.deferred(), self.recorder.lock:
            self.met.add(worker)
            plan = self._plan if self._plan and "jobs" not in message else self._meet(message)
            finished = self._hand_back(worker)
            if message.get("entry"):
                self._take_in(plan, message["entry"])
            elif finished:
                self._settle(plan, finished)
            if "memory" in message:
                self._note_memory(message["memory"])
            left = self.deadline - time.monotonic()
            if message.get("leaves"):  # an interrupt of one worker ends the night
                interrupts.interrupt()
            is_over = message.get("leaves") or self.recorder.failure or interrupts.is_interrupted()
            task = None if is_over else plan.take(left)
            if task is None:
                return None
            self._holding[worker] = task, time.monotonic()
            self.recorder.run.workers = max(self.recorder.run.workers, len(self._holding))
            return {
                "test": task.job.test,
                "round": task.round,
                "seed": round_seed(self.recorder.run.seed, task.round),
                "seconds_left": left,
                "known_bugs": list(self.recorder.report.finds),
            }

    @property
    def is_busy(self) -> bool:
        return bool(self._holding)

    def close(self) -> None:
        """End a night that was not interrupted, and say why what is left was not run."""
        with self.recorder.lock:
            recorder, left = self.recorder, self.deadline - time.monotonic()
            is_abandoned = self._plan is not None and self._plan.take(left - 1) is not None
            if not (is_abandoned or recorder.failure):
                waiting = [
                    test for test, why in recorder.report.not_run.items() if why == ENDED_FIRST
                ]
                recorder.report.not_run |= dict.fromkeys(waiting, UNFIT)
            recorder.close("every worker was lost" if is_abandoned else FINISHED)

    def lose(self, worker: str) -> None:
        """Its task goes to another worker. If that one dies of it too, it is a find."""
        with self.recorder.lock:
            task, run = self._hand_back(worker), self.recorder.run
            if task is None or self._plan is None:
                return
            has_failed = self._settle(self._plan, task)
            if has_failed or time.monotonic() > self.deadline or interrupts.is_interrupted():
                return
            if task in self._lost_before:
                seed, cause = round_seed(run.seed, task.round), "two workers died in this test"
                self._take_in(self._plan, mishap(self.nodeids[task.job.test], seed, cause))
            else:
                run.notes.append(
                    f"Worker {worker} was lost in {task.job.test}, which was queued again."
                )
                self._lost_before.add(task)
                self._plan.repeat(task)
