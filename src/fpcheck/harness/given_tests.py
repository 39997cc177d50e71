"""A user's plain `@given` test in a night: a fresh seed each round, and a counted result."""

import functools
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import hypothesis
import pytest

from fpcheck.harness.claims import summary_of
from fpcheck.harness.failures import first_line_of
from fpcheck.harness.items import group_of, runner_for
from fpcheck.harness.jobs import Job, JobKind
from fpcheck.harness.results import Result, Verdict
from fpcheck.harness.runner import Runner
from fpcheck.harness.sessions import JOB, run_seed
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts

_IS_GIVEN = pytest.StashKey[bool]()
_MOST_CHARACTERS = 400  # of a failure's message


@contextmanager
def _counting_passes(function: Any) -> Iterator[list[None]]:
    """The list grows by one for each example that passes. `inner_test` is there to be wrapped."""
    inner_test = function.hypothesis.inner_test
    passes: list[None] = []

    @functools.wraps(inner_test)
    def counted(*arguments: object, **keywords: object) -> object:
        returned = inner_test(*arguments, **keywords)
        passes.append(None)
        return returned

    function.hypothesis.inner_test = counted
    try:
        yield passes
    finally:
        function.hypothesis.inner_test = inner_test


def _tell_failure(runner: Runner, result: Result) -> None:
    runner.record(result)
    bug = f"{result.statement} {result.verdict}"
    runner.detail({"find": {"bug": bug, "message": str(result.note)}})


class _GivenTests:
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not (isinstance(item, pytest.Function) and item.stash.get(_IS_GIVEN, False)):
            return (yield)
        runner, started = runner_for(item, summary_of(item.function)), time.perf_counter()
        # The first round is an ordinary run, which replays what Hypothesis's own database holds.
        if runner.seed != run_seed(item.config):
            hypothesis.seed(runner.seed_for(item.nodeid))(item.function)

        def result(verdict: Verdict, cases: int, note: str | None = None) -> Result:
            return Result(
                statement=item.nodeid,
                format="-",
                verdict=verdict,
                cases=cases,
                seconds=time.perf_counter() - started,
                passed=verdict == "sampled",
                note=note,
            )

        with _counting_passes(item.function) as passes:
            try:
                yield
            except (Exception, pytest.fail.Exception) as error:
                interrupts.raise_if_stopped(error)
                if not is_disk_failure(error):
                    is_false = isinstance(error, AssertionError | pytest.fail.Exception)
                    note = f"{type(error).__name__}: {first_line_of(error)}"[:_MOST_CHARACTERS]
                    verdict: Verdict = "refuted" if is_false else "unknown"
                    _tell_failure(runner, result(verdict, len(passes) + 1, note))
                raise
        if not passes:
            runner.expect(result("unknown", 0, "no example was run"))
        runner.record(result("sampled", len(passes)))


def enrol_given_tests(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and hypothesis.is_hypothesis_test(item.obj):
            item.stash[_IS_GIVEN] = True
            item.stash[JOB] = Job(test=item.nodeid, group=group_of(item), kind=JobKind.FUZZ)
    config.pluginmanager.register(_GivenTests())
