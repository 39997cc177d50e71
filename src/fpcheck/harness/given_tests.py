"""A user's plain Hypothesis test in a report: a counted result, and a fresh seed each round.

That is a `@given` function or method, or the `TestCase` of a state machine.
"""

import functools
import inspect
import sys
import time
import unittest
from collections.abc import Generator
from typing import Any

import hypothesis
import pytest
from hypothesis.errors import HypothesisException

from fpcheck.harness.claims import summary_of
from fpcheck.harness.failures import MOST_CHARACTERS, first_line_of
from fpcheck.harness.items import group_of, runner_for
from fpcheck.harness.jobs import Job, JobKind
from fpcheck.harness.results import Result, Verdict
from fpcheck.harness.runner import Failure, Runner
from fpcheck.harness.sessions import JOB, run_seed
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts

_SKIPS = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)

# Hypothesis keeps these on a test. It has no public way to read them, or to set one for a while.
_SEED = "_hypothesis_internal_use_seed"
_SETTINGS = "_hypothesis_internal_use_settings"
_MACHINE = "_hypothesis_state_machine_class"


def _is_failure(error: BaseException) -> bool:
    return not (isinstance(error, _SKIPS) or is_disk_failure(error))


class _GivenRun:
    """One run of a Hypothesis test, and what it tells its runner."""

    def __init__(self, statement: str, runner: Runner) -> None:
        self.statement, self.runner, self.started = statement, runner, time.perf_counter()
        self.passes = 0  # before the first failure; later examples are steps in shrinking it
        self.has_failed = False

    def count_calls(self, function: Any, patch: pytest.MonkeyPatch) -> None:
        """Hypothesis provides `inner_test` to be wrapped."""
        inner_test = function.hypothesis.inner_test

        @functools.wraps(inner_test)
        def counted(*arguments: object, **keywords: object) -> object:
            __tracebackhide__ = True
            try:
                returned = inner_test(*arguments, **keywords)
            except BaseException as error:
                self._end_example(error)
                raise
            self._end_example(None)
            return returned

        patch.setattr(function.hypothesis, "inner_test", counted)

    def count_machines(self, machine_class: Any, patch: pytest.MonkeyPatch) -> None:
        """Each example is one machine, which is torn down while any error is on its way out."""
        teardown = machine_class.teardown

        def counted(machine: object) -> None:
            __tracebackhide__ = True
            self._end_example(sys.exception())
            teardown(machine)

        patch.setattr(machine_class, "teardown", counted)

    def _end_example(self, error: BaseException | None) -> None:
        """The first failure is held, since the run may end while Hypothesis shrinks it."""
        if self.has_failed or isinstance(error, HypothesisException):  # as from `assume`
            return
        if error is None:
            self.passes += 1
        elif isinstance(error, Exception | pytest.fail.Exception) and _is_failure(error):
            self.has_failed = True
            self.runner.hold(*self._failure(error))

    def _result(self, verdict: Verdict, cases: int, note: str | None = None) -> Result:
        return Result(
            statement=self.statement,
            format="-",
            verdict=verdict,
            cases=cases,
            seconds=time.perf_counter() - self.started,
            passed=verdict == "sampled",
            note=note,
        )

    def _failure(self, error: BaseException) -> tuple[Result, Failure]:
        is_false = isinstance(error, AssertionError | pytest.fail.Exception)
        note = f"{type(error).__name__}: {first_line_of(error)}"[:MOST_CHARACTERS]
        result = self._result("refuted" if is_false else "unknown", self.passes + 1, note)
        return result, {"bug": f"{result.statement} {result.verdict}", "message": note}

    def record(self, error: BaseException | None) -> None:
        """`error` is what the whole test ended with."""
        if error is not None:
            interrupts.raise_if_stopped(error)
            if _is_failure(error):
                result, failure = self._failure(error)
                self.runner.record(result)
                self.runner.detail({"find": failure})
        elif self.passes:
            self.runner.record(self._result("sampled", self.passes))
        else:
            self.runner.detail({"not_run": "Hypothesis ran no example of it"})


_SUBJECT = pytest.StashKey[Any]()  # what Hypothesis runs: a function, or the class of a machine
_ENDED_RUN = pytest.StashKey[_GivenRun]()  # from the end of a test's call until its report


def _allow_more_instances(function: Any, patch: pytest.MonkeyPatch) -> None:
    """pytest makes a `unittest.TestCase` anew for each round, which a health check would refuse."""
    settings = getattr(function, _SETTINGS)
    suppressed = [*settings.suppress_health_check, hypothesis.HealthCheck.differing_executors]
    lenient = hypothesis.settings(settings, suppress_health_check=suppressed)
    patch.setattr(function, _SETTINGS, lenient)


def _use_seed(subject: Any, seed: int, patch: pytest.MonkeyPatch) -> None:
    """As `hypothesis.seed` does, for one round."""
    patch.setattr(subject, _SEED, seed, raising=False)
    if not inspect.isclass(subject):
        unstored = hypothesis.settings(getattr(subject, _SETTINGS), database=None)
        patch.setattr(subject, _SETTINGS, unstored)


def _start_run(item: pytest.Item, patch: pytest.MonkeyPatch) -> _GivenRun:
    subject = item.stash[_SUBJECT]
    runner = runner_for(item, summary_of(subject) if subject.__doc__ else "")
    run = _GivenRun(item.nodeid, runner)
    if inspect.isclass(subject):
        run.count_machines(subject, patch)
    else:
        run.count_calls(subject, patch)
        if item.config.getoption("fpcheck_hours"):
            _allow_more_instances(subject, patch)
    # The first round is an ordinary run, which replays what Hypothesis's own database holds.
    if runner.seed != run_seed(item.config):
        _use_seed(subject, runner.seed_for(item.nodeid), patch)
    return run


class _GivenTests:
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if not (_SUBJECT in item.stash and JOB in item.stash):
            return (yield)
        with pytest.MonkeyPatch.context() as patch:
            run = _start_run(item, patch)
            try:
                return (yield)
            finally:
                item.stash[_ENDED_RUN] = run

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """The call of a `unittest.TestCase` raises nothing. Its error is first known here."""
        if run := item.stash.get(_ENDED_RUN, None):
            del item.stash[_ENDED_RUN]
            run.record(call.excinfo.value if call.excinfo else None)


def _subject_of(function: Any) -> Any:
    """None if it is neither a `@given` function nor the test of a state machine."""
    if hasattr(function, _MACHINE):
        return getattr(function, _MACHINE)
    if not hasattr(function, "hypothesis"):
        return None
    # A decorator above @given, such as `mock.patch`, has only copies of its attributes.
    while hasattr(getattr(function, "__wrapped__", None), "hypothesis"):
        function = function.__wrapped__
    return function


def _why_it_cannot_join(subject: Any) -> str | None:
    if subject is None:
        return "its Hypothesis test is wrapped so that its examples cannot be counted"
    if not inspect.isclass(subject) and inspect.iscoroutinefunction(subject.hypothesis.inner_test):
        return "it is an async test"
    return None


def enrol_given_tests(config: pytest.Config, items: list[pytest.Item]) -> dict[pytest.Item, str]:
    """Give each Hypothesis test a job. Returns those that cannot have one, and why."""
    refused: dict[pytest.Item, str] = {}
    for item in items:
        if not (isinstance(item, pytest.Function) and hypothesis.is_hypothesis_test(item.obj)):
            continue
        subject = _subject_of(item.function)
        if reason := _why_it_cannot_join(subject):
            refused[item] = reason
            continue
        item.stash[_SUBJECT] = subject
        item.stash[JOB] = Job(
            test=item.nodeid, group=group_of(item), kind=JobKind.FUZZ, statement=item.nodeid
        )
    config.pluginmanager.register(_GivenTests())
    return refused
