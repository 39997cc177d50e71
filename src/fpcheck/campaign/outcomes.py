"""The hooks that tell a test's own failure from the run being stopped, or the disk being full."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import pytest

from fpcheck.campaign.reports import task_results
from fpcheck.campaign.reports.task_results import TaskResult
from fpcheck.harness.collection import is_expected_to_fail
from fpcheck.harness.sessions import DETAILS_PROPERTY, HOLD, JOB, UserProperties, task_of
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable


def hold_failures_with(
    config: pytest.Config, put_on_record: Callable[[TaskResult], object]
) -> None:
    """Provide `HOLD`, by which a test puts its failure on record before it has ended."""

    def hold(item: pytest.Item, more: UserProperties) -> None:
        if JOB not in item.stash or is_expected_to_fail(item):
            return
        properties = [*item.user_properties, *more]
        told = task_results.from_properties(
            item.stash[JOB], item.nodeid, task_of(item).seed, properties
        )
        if failure := task_results.unfinished_failure(told):
            with interrupts.deferred():
                put_on_record(failure)

    config.stash[HOLD] = hold


@contextmanager
def _holding_if_stopped(item: pytest.Item) -> Iterator[None]:
    """A test that is stopped keeps the failure that it recorded on its way out."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or interrupts.is_interrupted():
            item.config.stash[HOLD](item, [])
        raise


def _skip_for_the_disk(item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
    details = task_results.disk_failure_details(error)
    for properties in (item.user_properties, report.user_properties):
        properties.append((DETAILS_PROPERTY, details))
    report.outcome, report.longrepr = "skipped", (str(item.path), 0, details["not_run"])


def _would_be_garbled(longrepr: object) -> bool:
    """xdist dies of text that it cannot encode, and sends a missing fixture as bare text."""
    return encodable(str(longrepr)) != str(longrepr) or hasattr(longrepr, "errorstring")


def _make_sendable(report: pytest.TestReport) -> None:
    if isinstance(report.longrepr, tuple):
        report.longrepr = encodable(report.longrepr)
    elif report.longrepr is not None and _would_be_garbled(report.longrepr):
        report.longrepr = encodable(f"{task_results.cause_of(report)}\n\n{report.longrepr}")
    report.sections = encodable(report.sections)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """An error is no failure of the property if the run is being stopped, or the disk is full.

    It is not even formatted then, which takes a minute with the solver's terms in the traceback.
    """
    if JOB not in item.stash:
        return (yield)
    from fpcheck.reference.files import is_disk_failure

    error = call.excinfo.value if call.excinfo else None
    with _holding_if_stopped(item):
        if error is not None or call.when == "setup":  # the test before may have swallowed it
            interrupts.raise_if_stopped(error)
        report = yield
    if call.excinfo and is_disk_failure(call.excinfo.value):  # unittest's is there only now
        _skip_for_the_disk(item, report, call.excinfo.value)
    _make_sendable(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if JOB not in item.stash:
        return (yield)
    with _holding_if_stopped(item):
        return (yield)
