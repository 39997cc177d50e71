"""Ending work at a signal or at a deadline, whatever it is doing.

One exception is not enough. Python drops it in a finaliser, ctypes turns it into an
`ArgumentError`, and native code never sees it. So the request is remembered, native work is
cancelled, the exception is raised until it gets through, and no error that follows is believed.
"""

import ctypes
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_REPEAT_SECONDS = 2.0
_SIGNAL_GRACE, _ALARM_GRACE = 5.0, 10.0  # seconds, for native code to return

Action = Callable[[], object]


class OutOfTime(BaseException):
    """No `except Exception` stops it, so it is never taken for a failing case."""


class _Watch:
    """Ends the work of the thread that made it, with the exception `ending`."""

    def __init__(self, ending: type[BaseException], grace: float, give_up: Action | None) -> None:
        self.ending, self.grace, self.give_up = ending, grace, give_up
        self.thread = threading.get_ident()
        self.is_due = False
        self.over, self.lock = threading.Event(), threading.Lock()

    def _inject(self) -> None:
        exception = ctypes.py_object(self.ending)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread), exception)

    def _withdraw(self) -> None:
        """Replace any exception that has not been delivered by one that is caught here.

        Withdrawing it with NULL leaves Python 3.11 looking for it for ever, which hangs a tracer.
        """
        with suppress(self.ending):
            self._inject()
            while True:
                time.sleep(0)

    def insist(self, *, was_raised: bool) -> None:
        """From another thread, until the work is over."""
        self.is_due, since = True, time.monotonic()
        while True:
            with self.lock:
                if self.over.is_set():
                    return
                for cancel in list(_cancels):
                    cancel()
                if not was_raised and not _deferring[self.thread]:
                    self._inject()
            was_raised = False
            if self.over.wait(_REPEAT_SECONDS):
                return
            if self.give_up and time.monotonic() > since + self.grace:
                self.give_up()

    @contextmanager
    def watching(self) -> Iterator[None]:
        def unless_ours(unraisable: Any) -> None:
            if unraisable.exc_type is not self.ending:
                hook(unraisable)

        hook, sys.unraisablehook = sys.unraisablehook, unless_ours
        _watches.append(self)
        try:
            yield
        finally:
            with self.lock:
                self.over.set()
                if self.is_due:
                    self._withdraw()
            _watches.remove(self)
            sys.unraisablehook = hook


_watches: list[_Watch] = []
_cancels: list[Action] = []
_deferring: Counter[int] = Counter()  # by thread


def _signal_watch() -> _Watch | None:
    return next((it for it in _watches if it.ending is KeyboardInterrupt), None)


def is_interrupted() -> bool:
    """Whether a signal has asked this process to stop."""
    watch = _signal_watch()
    return watch is not None and watch.is_due


def is_stopped() -> bool:
    """Whether a signal has come, or the time of an alarm."""
    return any(watch.is_due for watch in _watches)


def raise_if_stopped(error: BaseException | None = None) -> None:
    """Call before believing an error, which may be an interrupt in disguise.

    Of an interrupt that no watch has seen, ctypes keeps just the name.
    """
    for watch in _watches:
        if watch.is_due and watch.thread == threading.get_ident():
            raise watch.ending from None
    if isinstance(error, ctypes.ArgumentError) and "KeyboardInterrupt" in str(error):
        raise KeyboardInterrupt from None


def interrupt() -> None:
    """As a signal would, from any thread. It works where SIGINT is ignored too."""
    watch = _signal_watch()
    if watch and not watch.is_due:
        threading.Thread(target=lambda: watch.insist(was_raised=False), daemon=True).start()


@contextmanager
def deferred() -> Iterator[None]:
    """For a short step that must not be left half done. A stop takes effect after it."""
    _deferring[threading.get_ident()] += 1
    try:
        yield
    finally:
        _deferring[threading.get_ident()] -= 1


@contextmanager
def cancelled_by(cancel: Action) -> Iterator[None]:
    """For a native call that returns early when another thread calls `cancel`."""
    _cancels.append(cancel)
    try:
        yield
    finally:
        _cancels.remove(cancel)
    raise_if_stopped()


@contextmanager
def _handling(watch: _Watch, signals: Sequence[signal.Signals]) -> Iterator[None]:
    """Python runs a handler only between bytecodes, so a thread listens for the signals as well."""

    def handle(*_: object) -> None:
        watch.is_due = True
        if not _deferring[watch.thread] and not watch.over.is_set():
            raise KeyboardInterrupt

    def listen() -> None:
        with reader:
            while received := reader.recv(1):
                if received[0] in signals:
                    watch.insist(was_raised=True)

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    threading.Thread(target=listen, daemon=True).start()
    with writer, ExitStack() as restore:
        restore.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        for number in signals:
            restore.callback(signal.signal, number, signal.signal(number, handle))
        yield


@contextmanager
def heeded(*, sigterm: bool = False, give_up: Action | None = None) -> Iterator[None]:
    """After Ctrl-C, or SIGTERM if asked, the block ends with a `KeyboardInterrupt` and no other.

    That is a fresh one, with no deep traceback to print. `give_up` must end the process, and is
    called if the block goes on for seconds. A signal that is ignored or handled is left so.
    """
    if _signal_watch():
        yield
        raise_if_stopped()
        return
    watch = _Watch(KeyboardInterrupt, _SIGNAL_GRACE, give_up)
    wanted = [signal.SIGINT, signal.SIGTERM] if sigterm else [signal.SIGINT]
    defaults = signal.default_int_handler, signal.SIG_DFL
    signals = [number for number in wanted if signal.getsignal(number) in defaults]
    try:
        with ExitStack() as stack:
            if signals and threading.current_thread() is threading.main_thread():
                stack.enter_context(_handling(watch, signals))
            with watch.watching():
                yield
    except BaseException as error:
        if not watch.is_due and type(error) is not KeyboardInterrupt:
            raise_if_stopped(error)
            raise
        watch.is_due = True
    if watch.is_due:
        raise KeyboardInterrupt from None


@contextmanager
def alarm(deadline: float, give_up: Action) -> Iterator[None]:
    """End the block at a time of `time.monotonic`, but not within its first second."""
    watch = _Watch(OutOfTime, _ALARM_GRACE, give_up)

    def ring() -> None:
        if not watch.over.wait(max(deadline - time.monotonic(), 1.0)):
            watch.insist(was_raised=False)

    with suppress(OutOfTime), watch.watching():
        threading.Thread(target=ring, daemon=True).start()
        yield
