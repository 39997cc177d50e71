"""A user's plain `@given` test in a night: a fresh seed each round, and a counted result."""

import functools
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import hypothesis
import pytest
from hypothesis.errors import HypothesisException

from fpcheck.harness.claims import summary_of
from fpcheck.harness.failures import first_line_of
from fpcheck.harness.items import group_of, runner_for
from fpcheck.harness.jobs import Job, JobKind
from fpcheck.harness.results import Result, Verdict
from fpcheck.harness.runner import Failure, Runner
from fpcheck.harness.sessions import JOB, run_seed
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts

_IS_GIVEN = pytest.StashKey[bool]()
_MOST_CHARACTERS = 400  # of a failure's message
_FAILURES = (Exception, pytest.fail.Exception)


class _GivenRun:
    """One run of a `@given` test, and what it tells its runner."""

    def __init__(self, statement: str, runner: Runner) -> None:
        self.statement, self.runner, self.started = statement, runner, time.perf_counter()
        self.passes = 0  # before the first failure; later examples are steps in shrinking it
        self.has_failed = False

    @contextmanager
    def counting(self, function: Any) -> Iterator[None]:
        """Hypothesis provides `inner_test` to be wrapped."""
        inner_test = function.hypothesis.inner_test

        @functools.wraps(inner_test)
        def counted(*arguments: object, **keywords: object) -> object:
            try:
                returned = inner_test(*arguments, **keywords)
            except HypothesisException:  # as from `assume`
                raise
            except _FAILURES as error:
                self._hold_first_failure(error)
                raise
            if not self.has_failed:
                self.passes += 1
            return returned

        function.hypothesis.inner_test = counted
        try:
            yield
        finally:
            function.hypothesis.inner_test = inner_test

    def result(self, verdict: Verdict, cases: int, note: str | None = None) -> Result:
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
        note = f"{type(error).__name__}: {first_line_of(error)}"[:_MOST_CHARACTERS]
        result = self.result("refuted" if is_false else "unknown", self.passes + 1, note)
        return result, {"bug": f"{result.statement} {result.verdict}", "message": note}

    def _hold_first_failure(self, error: BaseException) -> None:
        """The night may end while Hypothesis shrinks it."""
        if not self.has_failed and not is_disk_failure(error):
            self.has_failed = True
            self.runner.hold(*self._failure(error))

    def record_failure(self, error: BaseException) -> None:
        result, failure = self._failure(error)
        self.runner.record(result)
        self.runner.detail({"find": failure})


class _GivenTests:
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not (isinstance(item, pytest.Function) and item.stash.get(_IS_GIVEN, False)):
            return (yield)
        runner = runner_for(item, summary_of(item.function))
        # The first round is an ordinary run, which replays what Hypothesis's own database holds.
        if runner.seed != run_seed(item.config):
            hypothesis.seed(runner.seed_for(item.nodeid))(item.function)
        run = _GivenRun(item.nodeid, runner)
        try:
            with run.counting(item.function):
                yield
        except _FAILURES as error:
            interrupts.raise_if_stopped(error)
            if not is_disk_failure(error):
                run.record_failure(error)
            raise
        if not run.passes:
            runner.expect(run.result("unknown", 0, "no example was run"))
        runner.record(run.result("sampled", run.passes))


def enrol_given_tests(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and hypothesis.is_hypothesis_test(item.obj):
            item.stash[_IS_GIVEN] = True
            item.stash[JOB] = Job(test=item.nodeid, group=group_of(item), kind=JobKind.FUZZ)
    config.pluginmanager.register(_GivenTests())
