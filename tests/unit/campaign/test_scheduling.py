"""A night's plan and its books, with no process behind a worker's name."""

import errno
import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from sample_results import failing_with_case, task_result

from fpcheck.campaign.lifelines import Finished, PiecePassed
from fpcheck.campaign.night.plans import Plan, carried_over, round_seed
from fpcheck.campaign.night.scheduler import Scheduler
from fpcheck.campaign.reports import folders
from fpcheck.campaign.reports.closing import summarise
from fpcheck.campaign.reports.collected import Collected
from fpcheck.campaign.reports.recording import Recorder
from fpcheck.campaign.reports.records import Pending
from fpcheck.campaign.reports.task_results import TaskFailure
from fpcheck.harness.jobs import Job, JobKind
from fpcheck.reports import report

JOBS = [
    Job("long", "theorems", JobKind.ONCE, seconds=50),
    Job("a", "theorems", JobKind.FUZZ),
    Job("b", "theorems", JobKind.FUZZ),
    Job("old", "saved", JobKind.REPLAY),
]


@pytest.fixture
def scheduler(recorder):
    made = Scheduler(recorder, deadline=time.monotonic() + 999, longest_task=99)
    jobs = {f"test_x.py::{job.test}": job for job in JOBS}
    made.meet(Collected(jobs=jobs, left_out={}, machine={}, code=recorder.run.code))
    return made


def test_saved_failures_come_first_and_fuzzing_fills_the_rest():
    plan = Plan(JOBS, 1, done=[])
    tasks = [plan.take(100) for _ in range(6)]
    assert [(task.job.kind, task.round) for task in tasks] == [
        ("replay", 0),
        ("fuzz", 0),
        ("fuzz", 0),
        ("once", 0),
        ("fuzz", 1),
        ("fuzz", 1),
    ]
    plan.retire("a")
    assert ([plan.take(1).job.test for _ in range(2)], plan.take(0)) == (["b", "b"], None)
    assert Plan(JOBS[:1], 1, done=[]).take(49) is None
    assert len({round_seed(seed, number) for seed in range(9) for number in range(9)}) == 81


def test_only_an_unfinished_night_of_the_same_code_is_continued(recorder):
    recorder.add(task_result("long", "exhausted"))
    jobs, earlier = [*JOBS, Job("longer", "theorems", JobKind.ONCE, 99)], report(["r"])
    earlier.runs[0].hours = 8

    def carried():
        return [line.test for line in carried_over(earlier, recorder.run, jobs)]

    earlier.not_run["longer"] = "it was skipped"
    assert carried() == []
    earlier.not_run["longer"] = Pending.NO_TIME
    assert carried() == ["long"]
    recorder.run.options = earlier.runs[0].options = ["--fpcheck-arithmetic=engine.json"]
    assert carried() == ["long"]
    recorder.run.options = earlier.runs[0].options = ["--fpcheck-engine=torch"]
    assert carried() == []
    recorder.run.options = earlier.runs[0].options = []
    earlier.runs[0].code = "other"
    assert carried() == []


def test_a_test_that_kills_two_workers_has_failed(scheduler):
    for worker in ("first", "second"):
        assert scheduler.next_task(worker).test == "old"
        scheduler.lose(worker)
    assert [failure.tests for failure in report(["r"]).finds.values()] == [["old"]]
    assert scheduler.next_task("third").test != "old"


def test_two_tests_that_crash_are_two_failures(scheduler):
    for worker in ("first", "second", "third", "fourth"):
        scheduler.next_task(worker)
        scheduler.lose(worker)
    assert [len(failure.tests) for failure in report(["r"]).finds.values()] == [1, 1]


@pytest.mark.parametrize(
    ("earlier_round", "is_told", "is_unfinished"),
    [(None, True, True), (2, True, True), (20, True, False), (60, False, False)],
)
def test_a_test_that_is_running_at_the_end_is_told_of_if_it_may_have_hung(
    recorder, monkeypatch, earlier_round, is_told, is_unfinished
):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("fpcheck.campaign.night.scheduler.time", clock)
    now = 0
    scheduler = Scheduler(recorder, deadline=(earlier_round or 0) + 50, longest_task=99)
    scheduler.meet(Collected(jobs={"a": JOBS[1]}, left_out={}, machine={}, code=recorder.run.code))
    if earlier_round:
        scheduler.next_task("worker")
        now += earlier_round
        scheduler.finish("worker", Finished(task_result("a"), mebibytes=1))
    scheduler.next_task("worker")
    now += 50
    scheduler.drop_running_tasks()
    scheduler.close()
    page = Path("r/report.html").read_text()
    assert ("a was still running when the night ended, after 50.0 s" in page) == is_told
    assert report(["r"]).not_run == ({"a": Pending.STILL_RUNNING} if is_unfinished else {})
    assert ("No result" in page) == (earlier_round is None)
    table = "\n".join(summarise(recorder.report.results, recorder.report.not_run))
    assert ("sampled, then did not finish" in table) == (earlier_round == 2)


def test_a_worker_with_other_source_is_noted(scheduler, recorder):
    scheduler.meet(Collected(jobs={}, left_out={}, machine={"CPU": "far"}, code="other"))
    assert recorder.run.notes == ["A worker ran other source of fpcheck than the controller has."]
    assert recorder.run.machines[-1] == {"CPU": "far"}


def test_on_a_full_disk_the_reserve_is_spent_and_then_the_night_stops(
    scheduler, recorder, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def run_a_task():
        test = scheduler.next_task("worker").test
        scheduler.finish("worker", Finished(task_result(test), mebibytes=1))

    monkeypatch.setattr(folders.Folder, "append", full)
    run_a_task()
    assert (Path("r/.reserve").exists(), len(report(["r"]).results)) == (False, 1)
    monkeypatch.setattr(folders, "write_atomically", full)
    run_a_task()
    assert scheduler.next_task("worker") is None
    scheduler.close()
    assert (recorder.status, report(["r"]).status) == (3, 3)
    assert "No space left" in report(["r"]).runs[0].state


@pytest.mark.parametrize("ending", ["time", "overrun", "death", "crash report", "close"])
def test_a_held_failure_stands_if_its_test_never_ends(scheduler, recorder, ending):
    task = scheduler.next_task("worker")
    recorder.hold(failing_with_case("find-large.json", test=task.test, seed=task.seed))
    if ending == "time":
        scheduler.drop_running_tasks()
    elif ending == "overrun":
        scheduler.fail_overrun("worker")
    elif ending == "death":
        scheduler.lose("worker")
    elif ending == "crash report":
        crash = TaskFailure(bug="crash", message="crash", text="crash")
        recorder.add(task_result(task.test, "unknown", seed=task.seed, failure=crash))
    else:
        recorder.close("interrupted")
    assert recorder.report.finds["bug"].file == "find-large.json"
    assert (report(["r"]).status, os.listdir(".fpcheck/cases")) == (1, ["find-large.json"])


def begin_long_check(recorder, code=None):
    """A night of the one long check, which a worker has just been given."""
    recorder.run.hours = 8
    scheduler = Scheduler(recorder, deadline=time.monotonic() + 999, longest_task=99)
    jobs = {"long": JOBS[0]}
    scheduler.meet(Collected(jobs=jobs, left_out={}, machine={}, code=code or recorder.run.code))
    return scheduler, scheduler.next_task("worker")


@pytest.fixture
def next_night(pytester, recorder):
    """Ends the night, and gives the recorder of another one in its folder."""
    nights = [recorder]

    def begin():
        nights[-1].close("interrupted")
        nights.append(Recorder(pytester.parseconfigure(), pytester.path / "r", time.monotonic()))
        return nights[-1]

    yield begin
    nights[-1].close("finished")


def test_a_long_check_goes_on_with_its_seed_and_pieces_until_it_ends(recorder, next_night):
    scheduler, first = begin_long_check(recorder)
    scheduler.keep_piece("worker", PiecePassed("a", 5))
    scheduler.lose("worker")
    assert scheduler.next_task("other").passed_pieces == {"a": 5}
    scheduler.keep_piece("other", PiecePassed("b", 6))
    next_night()  # which ends before it has any test
    begin_long_check(next_night())  # and one that passes no piece
    scheduler, task = begin_long_check(next_night())
    assert (task.seed, task.passed_pieces) == (first.seed, {"a": 5, "b": 6})
    assert scheduler.recorder.run.seed != first.seed
    assert report(["r"]).results == []
    failure = TaskFailure(bug="bug")
    ended = task_result("long", "unknown", seed=task.seed, failure=failure)
    scheduler.finish("worker", Finished(ended, mebibytes=1))
    assert f"--fpcheck-seed={first.seed} " in scheduler.recorder.report.finds["bug"].reproducer
    _, afresh = begin_long_check(next_night())
    assert (afresh.passed_pieces, afresh.seed == first.seed) == ({}, False)


@pytest.mark.parametrize("change", ["code", "options", "earlier worker", "later worker"])
def test_pieces_do_not_count_under_other_source_or_options(recorder, next_night, change):
    scheduler, _ = begin_long_check(recorder, "other" if change == "earlier worker" else None)
    scheduler.keep_piece("worker", PiecePassed("a", 5))
    later = next_night()
    if change == "code":
        later.run.code = "other"
    if change == "options":
        later.run.options = ["--fpcheck-effort=2"]
    _, task = begin_long_check(later, "other" if change == "later worker" else None)
    assert task.passed_pieces == {}


def test_a_check_of_many_minutes_is_begun_if_one_is_left():
    jobs = [Job("longest", "theorems", JobKind.ONCE, seconds=3000)]
    assert Plan(jobs, 1, done=[]).take(59) is None
    assert Plan(jobs, 1, done=[]).take(60).job == jobs[0]
