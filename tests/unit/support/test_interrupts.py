"""A signal ends the work, and is never taken for a failure."""

import ctypes
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress

import pytest
from hypothesis import strategies as st

from fpcheck.harness import verdicts
from fpcheck.harness.claims import Claim, Refuted
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import Heading
from fpcheck.props.solver import lemma, prove
from fpcheck.support import interrupts


@pytest.fixture(autouse=True)
def usual_handlers():
    """A shell's background job, as CI may be, ignores SIGINT. And this run may have a watch."""
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    wakeups = signal.set_wakeup_fd(-1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interrupts, "_watch", None)
        yield
    signal.set_wakeup_fd(wakeups)
    signal.signal(signal.SIGINT, before[0])
    signal.signal(signal.SIGTERM, before[1])


def in_a_call_through_ctypes(action):
    class Argument:
        def from_param(self):
            action()

    ctypes.CFUNCTYPE(None, Argument)(("abs", ctypes.CDLL(None)))(1)


def wait_to_be_stopped():
    for _ in range(3000):
        time.sleep(0.01)
    raise SystemExit("it was never stopped")


def wrapped_by_ctypes():
    in_a_call_through_ctypes(lambda: signal.raise_signal(signal.SIGINT))


def turned_into_another_error():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        raise ImportError from None


def swallowed():
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("work", [wrapped_by_ctypes, turned_into_another_error, swallowed])
def test_a_signal_comes_out_as_a_fresh_interrupt(work):
    with pytest.raises(KeyboardInterrupt) as caught, interrupts.heeded(sigterm=True):
        work()
    assert traceback.extract_tb(caught.tb)[-1].name == "heeded"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def steps_until_stopped(work):
    steps = []

    def run():
        with interrupts.heeded():
            try:
                work(steps)
                wait_to_be_stopped()
            except KeyboardInterrupt:
                steps.append("stopped")

    with pytest.raises(KeyboardInterrupt):
        run()
    return steps


def test_an_interrupt_that_a_finaliser_drops_is_raised_again(monkeypatch):
    class Term:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    complaints = []
    monkeypatch.setattr(sys, "unraisablehook", complaints.append)
    assert (steps_until_stopped(lambda steps: Term()), complaints) == (["stopped"], [])


def test_a_deferred_step_is_finished_first():
    def work(steps):
        with interrupts.deferred():
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.25)
            steps.append("whole")

    assert steps_until_stopped(work) == ["whole", "stopped"]


def test_native_work_is_cancelled():
    def work(steps):
        cancelled = threading.Event()
        with interrupts.cancelled_by(cancelled.set), interrupts.deferred():
            signal.raise_signal(signal.SIGINT)
            steps.append(cancelled.wait(30))

    assert steps_until_stopped(work) == [True, "stopped"]


def test_work_that_never_stops_is_given_up(monkeypatch):
    def stuck():
        with interrupts.heeded(give_up=given_up.set), interrupts.deferred():
            signal.raise_signal(signal.SIGINT)
            given_up.wait(30)

    monkeypatch.setattr(interrupts, "GRACE_SECONDS", 0.1)
    given_up = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        stuck()
    assert given_up.is_set()


def test_an_ignored_signal_stays_ignored():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with interrupts.heeded(sigterm=True):
        signal.raise_signal(signal.SIGINT)
        assert not interrupts.is_interrupted()


def test_an_interrupt_while_terms_are_built_is_no_fault_of_the_lemma():
    with pytest.raises(KeyboardInterrupt):
        prove(lemma("any")(lambda x: wrapped_by_ctypes()), "e4m3")


def sample(claim, events):
    def hold(result, failure):
        events.append(failure["case"])

    runner = Runner(seed=0, effort=1, record=events.append, hold=hold)
    cases = st.fixed_dictionaries({"x": st.integers(0, 99)})
    verdicts.sample(runner, Claim("any", claim), Heading("any", "e4m3"), cases, 50)


def test_an_interrupt_in_ctypes_is_no_failing_case_even_if_no_signal_is_heeded():
    events = []
    with pytest.raises(KeyboardInterrupt):
        sample(lambda x: wrapped_by_ctypes(), events)
    assert events == []


def test_an_error_that_a_signal_caused_is_no_failing_case():
    events = []
    with pytest.raises(KeyboardInterrupt), interrupts.heeded(sigterm=True):
        sample(lambda x: turned_into_another_error(), events)
    assert events == []


def test_the_first_failure_is_held_before_it_is_shrunk_and_recorded_at_an_interrupt():
    def claim(x):
        if events:
            raise KeyboardInterrupt
        if x:
            failing.append(x)
            raise Refuted("wrong")
        return 1

    events, failing = [], []
    with pytest.raises(KeyboardInterrupt):
        sample(claim, events)
    held, result = events
    assert ([held["case"]["x"]], result.verdict) == (failing, "refuted")
