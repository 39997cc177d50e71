"""A signal or a deadline ends the work, and is never taken for a failure."""

import ctypes
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import pytest
from hypothesis import strategies as st

from fpcheck.harness import verdicts
from fpcheck.harness.claims import Claim, Refuted
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import Heading
from fpcheck.props.solver import lemma, prove
from fpcheck.support import interrupts

PROGRAM = """
import ctypes, os, signal, threading, time, traceback
from fpcheck import interrupts
signal.signal(signal.SIGINT, signal.default_int_handler)
interrupts._REPEAT_SECONDS, interrupts._SIGNAL_GRACE = 0.05, {grace}
try:
    with interrupts.heeded(sigterm=True, give_up=lambda: os._exit(7)):
{work}
except KeyboardInterrupt as error:
    print([it.name for it in traceback.extract_tb(error.__traceback__)][-1])
"""
WORK = {
    "wrapped by ctypes": """
        class Term:
            def from_param(value): signal.raise_signal(signal.SIGINT)
        ctypes.PYFUNCTYPE(None, Term)(("Py_IncRef", ctypes.pythonapi))(1)
    """,
    "turned into another error": """
        try: signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt: raise ImportError from None
    """,
    "dropped in a finaliser": """
        class Term:
            def __del__(self): signal.raise_signal(signal.SIGINT)
        Term()
        while True: time.sleep(0.01)
    """,
    "deferred": """
        with interrupts.deferred():
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.2)
            print("whole", end=" ")
    """,
    "in the solver": """
        import z3
        from fpcheck.props.solver import Implication, lemma, prove
        check = z3.Solver.check
        def check_until_a_signal(solver):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
            return check(solver)
        z3.Solver.check = check_until_a_signal
        hard = lemma("hard")(lambda a, b: Implication(True, abs(a * b) >= abs(b * a)))
        print(prove(hard, "float64"))
    """,
}


def run(work, grace=100):
    program = PROGRAM.format(work=textwrap.indent(textwrap.dedent(work), " " * 8), grace=grace)
    return subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("name", WORK)
def test_a_signal_comes_out_as_a_fresh_interrupt(name):
    done = run(WORK[name])
    printed = "whole heeded\n" if name == "deferred" else "heeded\n"
    assert (done.returncode, done.stdout, done.stderr) == (0, printed, "")


def test_work_that_never_stops_is_given_up():
    work = "with interrupts.deferred():\n signal.raise_signal(signal.SIGINT)\n time.sleep(99)"
    assert run(work, grace=0.1).returncode == 7


def interrupted_in_ctypes():
    class Term:
        def from_param(self):
            raise KeyboardInterrupt

    ctypes.PYFUNCTYPE(None, Term)(("Py_IncRef", ctypes.pythonapi))(1)


def test_an_interrupt_while_terms_are_built_is_no_fault_of_the_lemma():
    with pytest.raises(KeyboardInterrupt):
        prove(lemma("it")(lambda x: interrupted_in_ctypes()), "e4m3")


def sample(claim, monkeypatch, events):
    runner = Runner(0, 1, events.append, hold=lambda result, find: events.append(find["case"]))
    cases = st.fixed_dictionaries({"x": st.integers(0, 99)})
    verdicts.sample(runner, Claim("it", claim), Heading("it", "e4m3"), cases, 50)


def test_an_interrupt_is_no_failing_case(monkeypatch):
    events = []
    with pytest.raises(KeyboardInterrupt):
        sample(lambda x: interrupted_in_ctypes(), monkeypatch, events)
    assert events == []


def test_an_error_that_the_end_of_time_caused_is_no_failing_case(monkeypatch):
    def claim(x):
        with suppress(interrupts.OutOfTime):
            while True:
                time.sleep(0.01)
        raise ValueError("as a library reports it")

    events = []
    with interrupts.alarm(0, give_up=print):
        sample(claim, monkeypatch, events)
        events.append("went on")
    assert events == []


def test_the_first_failure_is_held_before_it_is_shrunk_and_recorded_at_an_interrupt(monkeypatch):
    def claim(x):
        if events:
            raise KeyboardInterrupt
        if x:
            failing.append(x)
            raise Refuted("wrong")
        return 1

    events, failing = [], []
    with pytest.raises(KeyboardInterrupt):
        sample(claim, monkeypatch, events)
    held, result = events
    assert ([held["case"]["x"]], result.verdict) == (failing, "refuted")


def test_a_debugger_or_coverage_still_runs_afterwards():
    program = """
        import sys, time
        from fpcheck import interrupts
        with interrupts.heeded():
            pass
        with interrupts.alarm(0, lambda: None):
            while True:
                time.sleep(0.01)
        sys.settrace(lambda *_: None)
        (lambda: print("traced"))()
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    assert subprocess.run(command, capture_output=True, timeout=120).stdout == b"traced\n"
