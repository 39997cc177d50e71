"""The pytest hooks that collect checks and choose which tests take part.

They are active in every pytest run, so they import little until they meet a check.
"""

import inspect
from collections.abc import Generator, Sequence

import pytest

from fpcheck.harness.jobs import CHECK_ATTRIBUTE, Job, JobKind
from fpcheck.harness.sessions import DETAILS_PROPERTY, JOB, LEFT_OUT, OF_ENGINE

Reasons = dict[pytest.Item, str]  # why each test is left out

EXPECTED_TO_FAIL = "it is marked xfail"
_NO_PROPERTY = "it is neither a @for_all nor a @given test"
_NOT_OF_ENGINE = "--fpcheck-engine checks the engine alone"


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> list[pytest.Item] | None:
    if not (inspect.isfunction(obj) and hasattr(obj, CHECK_ATTRIBUTE)):
        return None
    if obj.__module__ != collector.module.__name__:  # imported, to be called
        return []
    from fpcheck.harness.items import items_for

    return items_for(collector, name, obj)


def _share(jobs: Sequence[Job], index: int, count: int) -> set[Job]:
    """The jobs of one shard. Dealing them from the shortest up gives each as many long ones."""
    replays = [job for job in jobs if job.kind == JobKind.REPLAY]
    others = [job for job in jobs if job.kind != JobKind.REPLAY]
    others.sort(key=lambda job: (job.seconds, job.kind, job.test))
    return {*replays, *others[index - 1 :: count]}


def is_expected_to_fail(item: pytest.Item) -> bool:
    """A condition that is given as text counts as true."""
    for owner in (getattr(item, "cls", None), getattr(item, "function", None)):
        if getattr(owner, "__unittest_expecting_failure__", False):
            return True
    if item.config.getoption("runxfail", False):
        return False
    for mark in item.iter_markers("xfail"):
        conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
        if not conditions or any(conditions):
            return True
    return False


def _has_any_option(config: pytest.Config, *names: str) -> bool:
    return any(config.getoption(f"fpcheck_{name}") for name in names)


def _dismiss_expected_failures(items: list[pytest.Item]) -> Reasons:
    """Such a test has no job, so that its failure is neither reported nor saved."""
    dismissed = [item for item in items if JOB in item.stash and is_expected_to_fail(item)]
    for item in dismissed:
        del item.stash[JOB]
    return dict.fromkeys(dismissed, EXPECTED_TO_FAIL)


def _narrow(config: pytest.Config, items: list[pytest.Item], left_out: Reasons) -> None:
    """A night, a shard or a named engine runs only the tests that take part in it.

    The others are added to `left_out`.
    """
    for item in items:
        if config.getoption("fpcheck_engine") and not item.stash.get(OF_ENGINE, False):
            left_out[item] = _NOT_OF_ENGINE
        elif JOB not in item.stash:
            left_out.setdefault(item, _NO_PROPERTY)
    config.hook.pytest_deselected(items=list(left_out))
    kept = [item for item in items if item not in left_out]
    index, count = config.getoption("fpcheck_shard") or (1, 1)
    share = _share([item.stash[JOB] for item in kept], index, count)
    items[:] = [item for item in kept if item.stash[JOB] in share]


def _is_replay(item: pytest.Item) -> bool:
    return JOB in item.stash and item.stash[JOB].kind == JobKind.REPLAY


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keep this run's share of the tests, with the saved cases first."""
    left_out: Reasons = {}
    if _has_any_option(config, "hours", "shard", "report"):
        from fpcheck.harness.given_tests import enrol_given_tests

        left_out |= enrol_given_tests(config, items)
    has_jobs = any(JOB in item.stash for item in items)
    left_out |= _dismiss_expected_failures(items)
    if _has_any_option(config, "hours") or (
        has_jobs and _has_any_option(config, "shard", "engine")
    ):
        _narrow(config, items, left_out)
    config.stash[LEFT_OUT] = {item.nodeid: reason for item, reason in left_out.items()}
    items.sort(key=lambda item: not _is_replay(item))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if JOB in item.stash:
        job = item.stash[JOB]
        about = {"test": job.test, "chapter": job.group, "cross_check": job.cross_check}
        item.user_properties.append((DETAILS_PROPERTY, about))
    return (yield)
