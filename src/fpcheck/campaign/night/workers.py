"""A worker's night: ask for a task, run it until it ends or time does, and hand in the entry."""

import ctypes
import gc
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from fpcheck.campaign.night.scheduler import Message
from fpcheck.campaign.reports import machines
from fpcheck.campaign.reports import task_results as entries
from fpcheck.campaign.reports.task_results import Entry, entry_of, mishap
from fpcheck.harness.jobs import Task
from fpcheck.harness.sessions import HOLD, JOB, TASK
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts
from fpcheck.targets.loading import describe

LATER_EFFORT = 4.0  # Hypothesis opens each batch with its simplest cases, so long ones waste less
LONGEST_TASK = 1800.0  # seconds, on top of the solver's limit


def _run_protocol(item: pytest.Item, seed: int) -> Entry:
    keep_fixtures: Any = item.session  # as the next item, it keeps the session's own
    try:
        return entry_of(runtestprotocol(item, log=False, nextitem=keep_fixtures), seed)
    except pytest.exit.Exception:
        raise
    except Exception as error:  # of pytest or a plugin, which must not end the night
        cause = describe(error)
        item.session._setupstate.teardown_exact(keep_fixtures)
        if is_disk_failure(error):
            return entries.from_properties(item.nodeid, [], seed) | entries.unwritten(error)
        return mishap(item.nodeid, seed, cause)


def _run(item: pytest.Item, task: Message, give_up: Callable[[], object]) -> Entry | None:
    """None if the night ended first. The recorder holds any failure that the test had by then."""
    config, is_later = item.config, task["round"] > 0
    longest = LONGEST_TASK * max(config.getoption("fpcheck_effort"), 1) + config.getoption(
        "fpcheck_timeout"
    )
    deadline, entry = time.monotonic() + min(task["seconds_left"], longest), None
    effort = LATER_EFFORT if is_later else 1.0
    item.stash[TASK] = Task(task["seed"], effort, is_later, task["known_bugs"], deadline)
    item.user_properties.clear()
    item._report_sections.clear()
    with interrupts.alarm(deadline, give_up):
        entry = _run_protocol(item, task["seed"])
    is_late = time.monotonic() > deadline - 0.1
    if entry and not (is_late and _may_be_a_time_out(entry)):
        return entry
    if entry is None:
        item.config.stash[HOLD](item, [])
    if longest < task["seconds_left"]:
        keep_fixtures: Any = item.session
        item.session._setupstate.teardown_exact(keep_fixtures)
        return mishap(item.nodeid, task["seed"], f"it did not end within {longest:,.0f} s")
    return None


def _may_be_a_time_out(entry: Entry) -> bool:
    """The solver is given only the time that is left, and then says `unknown`."""
    failures = {result["verdict"] for result in entry["results"] if not result["passed"]}
    return failures == {"unknown"} and "case" not in entry.get("find", {})


def _give_memory_back(*, was_long: bool) -> None:
    """glibc would keep what a test has freed for the rest of the night."""
    if was_long:
        gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def work(
    session: pytest.Session, ask: Callable[[Message], Message | None], give_up: Callable[[], object]
) -> None:
    items = {it.stash[JOB].test: it for it in session.items if JOB in it.stash}
    hello = {
        "jobs": [tuple(it.stash[JOB]) for it in items.values()],
        "nodeids": {name: it.nodeid for name, it in items.items()},
        "machine": machines.machine(),
        "code": machines.code_digest(),
    }
    task = ask(hello)
    while task:
        item = items[task["test"]]
        try:
            entry = _run(item, task, give_up)
        except KeyboardInterrupt:
            with suppress(OSError, EOFError), interrupts.deferred():
                ask({"leaves": True})
            raise
        _give_memory_back(was_long=bool(item.stash[JOB].seconds))
        task = ask({"entry": entry, "memory": machines.memory_in_use()})
