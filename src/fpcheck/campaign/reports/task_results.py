"""What one run of one test adds to a report. A worker sends it, and the journal keeps it."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import pytest

from fpcheck.harness.collection import EXPECTED_TO_FAIL
from fpcheck.harness.jobs import Job
from fpcheck.harness.results import Count, Result
from fpcheck.harness.sessions import DETAILS_PROPERTY, RESULT_PROPERTY, UserProperties
from fpcheck.support.texts import encodable

_MOST_CHARACTERS = 20_000
_UNSHRUNK = "The test did not end, so this case may not be the smallest."

FileName = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\.json\Z")]


class TaskFailure(msgspec.Struct, frozen=True, omit_defaults=True):
    """Failures with one `bug` are reported together. A crash or a hang has no `case`."""

    bug: str
    message: str = ""
    text: str = ""
    file: FileName | None = None
    case: dict[str, Any] | None = None
    reproducer: str = ""


class TaskResult(msgspec.Struct, frozen=True, omit_defaults=True):
    """`not_run` is the reason for a skip, and `disk_failure` says what the test could not write.

    `reached` counts cases by their rounding events. `claims` gives a line for each statement,
    which may be empty. `node_id` is set for a user's test, which is not in `fpcheck.props`.
    `statement` is that of the test's job.
    """

    test: str
    seed: int
    results: list[Result]
    group: str = msgspec.field(default="", name="chapter")
    cross_check: bool = False
    not_run: str | None = None
    disk_failure: str | None = msgspec.field(default=None, name="unwritten")
    reached: dict[str, Count] = msgspec.field(default_factory=dict)
    claims: dict[str, str] = msgspec.field(default_factory=dict)
    failure: TaskFailure | None = msgspec.field(default=None, name="find")
    node_id: str | None = None
    statement: str | None = None

    @property
    def first_failed(self) -> Result | None:
        return next((result for result in self.results if not result.passed), None)

    @property
    def has_case(self) -> bool:
        return self.failure is not None and self.failure.case is not None


def from_properties(job: Job, node_id: str, seed: int, properties: UserProperties) -> TaskResult:
    """What a test has told of itself so far."""
    told: dict[str, Any] = {"results": [], "claims": {}}
    for name, value in properties:
        if name == RESULT_PROPERTY:
            told["results"].append(value)
            told["claims"].setdefault(value["statement"], "")
        elif name == DETAILS_PROPERTY:
            told |= value | {"claims": told["claims"] | value.get("claims", {})}
    told |= {"test": job.test, "chapter": job.group, "cross_check": job.cross_check, "seed": seed}
    told["statement"] = job.statement
    if job.test == node_id:
        told["node_id"] = node_id
    return msgspec.convert(encodable(told), TaskResult)


def disk_failure_details(error: BaseException) -> dict[str, str]:
    """For `DETAILS_PROPERTY`. A test that a full or read-only disk stopped has not failed."""
    cause = encodable(f"a test could not write a file ({error})")
    return {"not_run": cause, "unwritten": cause}


def _statement_for(test: str) -> str:
    """A label for a `@check` that failed before it named a statement: test_a_b[c] gives a-b."""
    function = test.partition("[")[0].rpartition("::")[2]
    return function.removeprefix("test_").replace("_", "-")


def _bug_for(told: TaskResult, cause: str) -> str:
    """Built-in tests share one bug if their errors read alike. A user's tests share none."""
    bug = re.sub(r"\d+", "", cause)[:120]
    return f"{bug} in {told.node_id}" if told.node_id else bug


def with_failure(told: TaskResult, cause: str, text: str = "") -> TaskResult:
    """The result of a test that failed. `cause` and `text` fill in what the test did not tell."""
    cause, text = encodable(cause), encodable(text or cause)
    results, claims = told.results, told.claims
    if told.first_failed is None:
        unknown = Result(
            statement=told.statement or _statement_for(told.test),
            format="-",
            verdict="unknown",
            cases=0,
            seconds=0.0,
            passed=False,
            note=cause,
        )
        results, claims = [*results, unknown], {unknown.statement: ""} | claims
    failure = told.failure or TaskFailure(bug=_bug_for(told, cause))
    failure = msgspec.structs.replace(
        failure, message=failure.message or cause, text=failure.text or text
    )
    return msgspec.structs.replace(told, results=results, claims=claims, failure=failure)


def with_crash(told: TaskResult, cause: str) -> TaskResult:
    """For a test that crashed or hung. Nothing shows that another test did so for the same bug."""
    failure = told.failure or TaskFailure(bug=f"a crash or a hang in {told.test}")
    return with_failure(msgspec.structs.replace(told, failure=failure), cause)


def unfinished_failure(told: TaskResult) -> TaskResult | None:
    """The failure of a test that has not ended, if it has told of one."""
    failed = told.first_failed
    if failed is None or told.failure is None:
        return None
    message = told.failure.message or failed.note or failed.verdict
    text = "\n\n".join([message, _UNSHRUNK, told.failure.reproducer]).strip()
    return with_failure(told, message, text[:_MOST_CHARACTERS])


def cause_of(report: pytest.TestReport) -> str:
    """The first line of a failure's message."""
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        message: str = crash.message
    else:  # only a missing fixture has `errorstring`
        message = getattr(report.longrepr, "errorstring", str(report.longrepr))
    return message.removeprefix("Failed: ").partition("\n")[0][:300]


def from_reports(job: Job, seed: int, reports: Sequence[pytest.TestReport]) -> TaskResult:
    """From pytest's reports of a test's set-up, call and teardown, or xdist's of its crash."""
    properties = max((report.user_properties for report in reports), key=len)
    result = from_properties(job, reports[0].nodeid, seed, properties)
    for report in reports:
        if report.failed and report.when not in ("setup", "call", "teardown"):
            result = with_crash(result, cause_of(report))
        elif report.failed:
            result = with_failure(result, cause_of(report), report.longreprtext[:_MOST_CHARACTERS])
        elif report.skipped and hasattr(report, "wasxfail"):  # it was marked while it ran
            result = msgspec.structs.replace(
                result, results=[], failure=None, not_run=EXPECTED_TO_FAIL
            )
        elif report.skipped and isinstance(report.longrepr, tuple):
            reason = report.longrepr[2].removeprefix("Skipped: ")
            result = msgspec.structs.replace(result, not_run=encodable(reason))
    return result
