"""What one run of one test adds to a report, as plain data that a worker can send."""

import re
from collections.abc import Sequence
from typing import Any

import pytest

from fpcheck.harness.sessions import DETAILS_PROPERTY, RESULT_PROPERTY

Entry = dict[str, Any]
UNWRITTEN = "unwritten"  # the key for a write that failed while the test ran
_MOST_CHARACTERS = 20_000
_UNSHRUNK = "The test did not end, so this case may not be the smallest."


def name_of(nodeid: str) -> tuple[str, str]:
    """The chapter, as in "theorems", and the test's name, which is the same on every machine."""
    path, _, name = nodeid.partition("::")
    return re.sub(r".*test_|\.py$", "", path), name


def mishap(nodeid: str, seed: int, cause: str, text: str = "") -> Entry:
    """A failure that has no case: a crash, a hang or an error around the property."""
    chapter, test = name_of(nodeid)
    statement = test.partition("[")[0].removeprefix("test_").replace("_", "-")
    result = {"statement": statement, "format": "-", "verdict": "unknown", "note": cause}
    return {
        "test": test,
        "chapter": chapter,
        "seed": seed,
        "results": [result | {"cases": 0, "seconds": 0.0, "passed": False}],
        "find": {"bug": re.sub(r"\d+", "", cause)[:120], "message": cause, "text": text or cause},
    }


def unwritten(error: BaseException) -> Entry:
    """The details of a test that a full or read-only disk has stopped. That is no find."""
    cause = f"a test could not write a file ({error})"
    return {"not_run": cause, UNWRITTEN: cause}


def from_properties(nodeid: str, properties: Sequence[tuple[str, Any]], seed: int) -> Entry:
    """What a test has told its runner."""
    chapter, test = name_of(nodeid)
    results = [value for name, value in properties if name == RESULT_PROPERTY]
    entry: Entry = {"test": test, "chapter": chapter, "seed": seed, "results": results}
    for details in (value for name, value in properties if name == DETAILS_PROPERTY):
        entry |= details
    return entry


def unfinished(nodeid: str, properties: Sequence[tuple[str, Any]], seed: int) -> Entry | None:
    """The failure of a test that has not ended, if it has told of one."""
    entry = from_properties(nodeid, properties, seed)
    failed = next((it for it in entry["results"] if not it["passed"]), None)
    if failed is None or "find" not in entry:
        return None
    message = entry["find"].get("message") or failed.get("note") or failed["verdict"]
    find = entry["find"] | {"message": message}
    text = "\n\n".join([find["message"], _UNSHRUNK, find.get("reproducer", "")]).strip()
    return entry | {"find": {"text": text[:_MOST_CHARACTERS]} | find}


def cause_of(report: pytest.TestReport) -> str:
    """The first line of a failure's message."""
    crash = getattr(report.longrepr, "reprcrash", None)
    message = crash.message if crash else str(report.longrepr)
    return message.removeprefix("Failed: ").partition("\n")[0][:300]


def entry_of(reports: Sequence[pytest.TestReport], seed: int) -> Entry:
    """From the reports of a test's set-up, call and teardown."""
    last = reports[-1]
    entry = from_properties(last.nodeid, last.user_properties, seed)
    results = entry["results"]
    for report in reports:
        if report.skipped and isinstance(report.longrepr, tuple):
            entry["not_run"] = report.longrepr[2].removeprefix("Skipped: ")
        if not report.failed:
            continue
        text, failed = (
            report.longreprtext[:_MOST_CHARACTERS],
            [it for it in results if not it["passed"]],
        )
        fallback = mishap(last.nodeid, seed, cause_of(report), text)
        entry["results"] = results if failed else results + fallback["results"]
        entry["find"] = fallback["find"] | entry.get("find", {})
    return entry
