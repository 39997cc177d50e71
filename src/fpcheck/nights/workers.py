"""A worker's night: ask for a task, run it until it ends or time does, and hand in the entry."""

import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from fpcheck.nights.desks import Message
from fpcheck.reports import machines
from fpcheck.reports.entries import Entry, entry_of, mishap
from fpcheck.sessions import JOB, TURN, Turn

LATER_EFFORT = 4.0  # Hypothesis opens each batch with its simplest cases, so long ones waste less
LONGEST_TASK = 1800.0  # seconds, on top of the solver's limit
_GRACE = 10.0


class OutOfTime(BaseException):
    """No `except Exception` stops it, so it is never taken for a failing case."""


@contextmanager
def _alarm(deadline: float, give_up: Callable[[], object]) -> Iterator[None]:
    """Raise `OutOfTime` in this thread, which need not be the main one, from the deadline on."""
    thread, over, lock = ctypes.c_ulong(threading.get_ident()), threading.Event(), threading.Lock()

    def ring() -> None:
        while not over.wait(max(deadline - time.monotonic(), 1.0)):
            if time.monotonic() > deadline + _GRACE:  # native code that never returns
                give_up()
            with lock:
                if not over.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(OutOfTime))

    def unless_ours(unraisable: Any) -> None:  # it may land in a finaliser
        if unraisable.exc_type is not OutOfTime:
            hook(unraisable)

    hook, sys.unraisablehook = sys.unraisablehook, unless_ours
    threading.Thread(target=ring, daemon=True).start()
    try:
        yield
    finally:
        with lock:
            over.set()
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, None)
        sys.unraisablehook = hook


def _run(item: pytest.Item, task: Message, give_up: Callable[[], object]) -> Entry | None:
    """None if the night ended before the test had anything to say."""
    config, is_later = item.config, task["round"] > 0
    longest = LONGEST_TASK * max(config.getoption("fpcheck_effort"), 1) + config.getoption(
        "fpcheck_timeout"
    )
    deadline, entry = time.monotonic() + min(task["seconds_left"], longest), None
    effort = LATER_EFFORT if is_later else 1.0
    item.stash[TURN] = Turn(task["seed"], effort, is_later, task["known_bugs"], deadline)
    item.user_properties.clear()
    item._report_sections.clear()
    keep_fixtures: Any = item.session  # as the next item, it keeps the session's own
    with suppress(OutOfTime), _alarm(deadline, give_up):
        entry = entry_of(runtestprotocol(item, log=False, nextitem=keep_fixtures), task["seed"])
    if entry and time.monotonic() < deadline - 0.1:
        return entry
    if entry and ((entry["results"] and "find" not in entry) or "case" in entry.get("find", {})):
        return entry
    if longest < task["seconds_left"]:
        item.session._setupstate.teardown_exact(keep_fixtures)
        return mishap(item.nodeid, task["seed"], f"it did not end within {longest:,.0f} s")
    return None


def _give_memory_back(*, was_long: bool) -> None:
    """glibc would keep what a test has freed for the rest of the night."""
    if was_long:
        gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def work(
    session: pytest.Session, ask: Callable[[Message], Message | None], give_up: Callable[[], object]
) -> None:
    items = {it.name: it for it in session.items if JOB in it.stash}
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
            with suppress(OSError, EOFError):
                ask({"leaves": True})
            raise
        _give_memory_back(was_long=bool(item.stash[JOB].seconds))
        task = ask({"entry": entry, "memory": machines.memory_in_use()})
