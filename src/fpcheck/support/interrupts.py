"""Making Ctrl-C and SIGTERM end the work in hand, and never pass for one of its failures.

The `KeyboardInterrupt` that a signal raises can go astray in three ways:

- A library turns it into another error. So the signal is remembered, and `raise_if_stopped` is
  asked before an error is believed.
- It cannot be raised at that moment: in a finaliser, or in a `deferred` step. So the signal is
  sent again.
- Native code never sees it. So a thread cancels that code, and after some seconds ends the process.

Time limits are no business of this module. Work that has one runs in a process that can be ended.
"""

import ctypes
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

GRACE_SECONDS = 5.0  # between a signal and giving up on the work
_POLL_SECONDS = 0.1

Action = Callable[[], object]


class _Watch:
    """What is known of the signals during one `heeded` block."""

    def __init__(self, signals: list[signal.Signals], give_up: Action | None) -> None:
        self.signals, self.give_up = signals, give_up
        self.has_signal = False
        self.owes_exception = False
        self.deferred_steps = 0
        self.cancels: list[Action] = []
        self.ended = threading.Event()

    def handle(self, number: int, frame: object) -> None:
        self.has_signal = True
        if self.deferred_steps or self.ended.is_set():
            self.owes_exception = True
        else:
            raise KeyboardInterrupt

    def listen(self, wakeups: socket.socket) -> None:
        """Python runs `handle` only between bytecodes, so a thread waits for the signal as well."""
        while not self.ended.is_set():
            (number,) = wakeups.recv(1)
            if number in self.signals:
                self.has_signal = True
                self._insist(number)

    def _insist(self, number: int) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while not self.ended.wait(_POLL_SECONDS):
            for cancel in list(self.cancels):
                cancel()
            if self.owes_exception:
                self.owes_exception = False
                signal.raise_signal(number)
            if self.give_up and time.monotonic() > deadline:
                self.give_up()


_watch: _Watch | None = None


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def is_interrupted() -> bool:
    """Whether a signal has asked this process to stop."""
    return _watch is not None and _watch.has_signal


def raise_if_stopped(error: BaseException | None = None) -> None:
    """Call before believing an error, which may be an interrupt in disguise."""
    if is_interrupted() and _is_main_thread():
        raise KeyboardInterrupt from None
    # Outside `heeded` no signal is remembered, and ctypes keeps only the name of what it wraps.
    if isinstance(error, ctypes.ArgumentError) and KeyboardInterrupt.__name__ in str(error):
        raise KeyboardInterrupt from None


@contextmanager
def deferred() -> Iterator[None]:
    """For a short step that must not be left half done. A signal takes effect after it."""
    watch = _watch
    if watch is None or not _is_main_thread():
        yield
        return
    watch.deferred_steps += 1
    try:
        yield
    finally:
        watch.deferred_steps -= 1


@contextmanager
def cancelled_by(cancel: Action) -> Iterator[None]:
    """For a native call that returns early when another thread calls `cancel`."""
    cancels = _watch.cancels if _watch else []
    cancels.append(cancel)
    try:
        yield
    finally:
        cancels.remove(cancel)
    raise_if_stopped()


@contextmanager
def _noticing_dropped_interrupts(watch: _Watch) -> Iterator[None]:
    """Python drops an exception that a finaliser raises, and tells only this hook."""

    def notice(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            watch.owes_exception = True
        else:
            usual_hook(dropped)

    usual_hook, sys.unraisablehook = sys.unraisablehook, notice
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook


@contextmanager
def _watching(watch: _Watch) -> Iterator[None]:
    global _watch
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    listener = threading.Thread(target=watch.listen, args=[reader], daemon=True)
    listener.start()
    with reader, writer, _noticing_dropped_interrupts(watch), ExitStack() as restore:
        restore.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        for number in watch.signals:
            restore.callback(signal.signal, number, signal.signal(number, watch.handle))
        _watch = watch
        try:
            yield
        finally:
            watch.ended.set()
            _watch = None
            writer.send(bytes([0]))  # the number of no signal, which only wakes the listener
            listener.join()


def _unclaimed_signals(*, sigterm: bool) -> list[signal.Signals]:
    """A signal that the program ignores, or handles in its own way, is left so."""
    signals = []
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signals.append(signal.SIGINT)
    if sigterm and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signals.append(signal.SIGTERM)
    return signals


@contextmanager
def heeded(*, sigterm: bool = False, give_up: Action | None = None) -> Iterator[None]:
    """After Ctrl-C, or SIGTERM if asked, the block ends with a `KeyboardInterrupt` and no other.

    That is a fresh one, with no deep traceback to print. `give_up` must end the process, and is
    called if the block goes on for `GRACE_SECONDS`. Within another such block, the outer one rules.
    """
    watch = _Watch(_unclaimed_signals(sigterm=sigterm), give_up)
    try:
        with ExitStack() as stack:
            if _watch is None and watch.signals and _is_main_thread():
                stack.enter_context(_watching(watch))
            yield
    except BaseException as error:
        if not watch.has_signal:
            raise_if_stopped(error)
            raise
    if watch.has_signal:
        raise KeyboardInterrupt from None
    raise_if_stopped()
