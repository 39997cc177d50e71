"""The hooks that tell a test's own failure from the run being stopped, or the disk being full."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pytest

from fpcheck.harness.sessions import DETAILS_PROPERTY, HOLD, JOB
from fpcheck.support import interrupts
from fpcheck.support.texts import encodable


@contextmanager
def _holding_if_stopped(item: pytest.Item) -> Iterator[None]:
    """A test that is stopped keeps the failure that it recorded on its way out."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or interrupts.is_stopped():
            item.config.stash[HOLD](item, [])
        raise


def _make_sendable(report: pytest.TestReport) -> None:
    """xdist dies of text that it cannot encode."""
    from fpcheck.campaign.reports.task_results import cause_of

    if isinstance(report.longrepr, tuple):
        report.longrepr = encodable(report.longrepr)
    elif report.longrepr is not None and encodable(str(report.longrepr)) != str(report.longrepr):
        report.longrepr = encodable(f"{cause_of(report)}\n\n{report.longrepr}")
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
    from fpcheck.campaign.reports.task_results import unwritten
    from fpcheck.reference.files import is_disk_failure

    error = call.excinfo.value if call.excinfo else None
    with _holding_if_stopped(item):
        if error is not None:
            interrupts.raise_if_stopped(error)
        report = yield
    if error is not None and is_disk_failure(error):
        details = encodable(unwritten(error))
        for properties in (item.user_properties, report.user_properties):
            properties.append((DETAILS_PROPERTY, details))
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, details["not_run"])
    _make_sendable(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if JOB not in item.stash:
        return (yield)
    with _holding_if_stopped(item):
        return (yield)
