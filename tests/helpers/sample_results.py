"""Results as a worker would hand them in, for the tests of reports and nights."""

from fpcheck.campaign.reports.task_results import TaskFailure, TaskResult
from fpcheck.harness.results import Result

HOSTILE_TEXT = "<script>document.title = 'x'</script> | *x* \x00 \\udce9"


def task_result(test, verdict="sampled", *, seed=1, **more):
    result = Result(
        statement="theorem-3.1",
        format="float16",
        activation=test,
        verdict=verdict,
        cases=5,
        seconds=1,
        passed=verdict not in ("refuted", "unknown"),
    )
    return TaskResult(test=test, group="theorems", seed=seed, results=[result], **more)


def failing_with_case(file, bug="bug", *, test="a", seed=1):
    case = {"version": 1, "claim": "some-claim", "case": {"x": file}}
    failure = TaskFailure(bug=bug, message=file, text=file, file=file, case=case)
    return task_result(test, "refuted", seed=seed, failure=failure)


def record_a_hostile_run(recorder):
    """Two tests pass, two meet one bug, one is not run and one is left out."""
    recorder.expect(["later"])
    recorder.report.left_out["test_other.py::test_plain"] = HOSTILE_TEXT
    recorder.add(task_result("relu", claims={"theorem-3.1": f"Claimed: {HOSTILE_TEXT}"}))
    recorder.add(task_result("gelu", "proved"))
    failure = TaskFailure(bug="bug", message=HOSTILE_TEXT, text=HOSTILE_TEXT)
    for test in (HOSTILE_TEXT, "tanh"):
        recorder.add(task_result(test, "refuted", failure=failure))
    recorder.close("finished")
