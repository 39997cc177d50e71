"""The pytest hooks that collect checks and choose which tests take part.

They are active in every pytest run, so they import little until they meet a check.
"""

import inspect
from collections.abc import Generator, Sequence

import pytest

from fpcheck.harness.jobs import CHECK_ATTRIBUTE, Job, JobKind
from fpcheck.harness.sessions import DETAILS_PROPERTY, JOB, LEFT_OUT, OF_ENGINE

_NO_PROPERTY = "it is neither a @for_all nor a @given test"
_EXPECTED_TO_FAIL = "it is marked xfail"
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


def _why_left_out(item: pytest.Item) -> str | None:
    if item.config.getoption("fpcheck_engine") and not item.stash.get(OF_ENGINE, False):
        return _NOT_OF_ENGINE
    if item.get_closest_marker("xfail"):
        return _EXPECTED_TO_FAIL
    if JOB not in item.stash:
        return _NO_PROPERTY
    return None


def _narrow(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A night, a shard or a named engine runs only the tests that take part in it."""
    left_out = {item: why for item in items if (why := _why_left_out(item))}
    config.hook.pytest_deselected(items=list(left_out))
    if config.getoption("fpcheck_hours"):
        config.stash[LEFT_OUT] = {item.nodeid: why for item, why in left_out.items()}
    kept = [item for item in items if item not in left_out]
    index, count = config.getoption("fpcheck_shard") or (1, 1)
    share = _share([item.stash[JOB] for item in kept], index, count)
    items[:] = [item for item in kept if item.stash[JOB] in share]


def _is_replay(item: pytest.Item) -> bool:
    return JOB in item.stash and item.stash[JOB].kind == JobKind.REPLAY


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keep this run's share of the tests, with the saved cases first."""
    config.stash[LEFT_OUT] = {}
    is_night = bool(config.getoption("fpcheck_hours"))
    if not (is_night or any(JOB in item.stash for item in items)):
        return
    if is_night:
        from fpcheck.harness.given_tests import enrol_given_tests

        enrol_given_tests(config, items)
    if is_night or config.getoption("fpcheck_shard") or config.getoption("fpcheck_engine"):
        _narrow(config, items)
    items.sort(key=lambda item: not _is_replay(item))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if JOB in item.stash:
        job = item.stash[JOB]
        about = {"test": job.test, "chapter": job.group, "cross_check": job.cross_check}
        item.user_properties.append((DETAILS_PROPERTY, about))
    return (yield)
