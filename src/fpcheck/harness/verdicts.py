"""Running a claim over drawn, listed or saved cases, and saying truthfully what happened."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import UnsatisfiedAssumption

from fpcheck.harness import failures
from fpcheck.harness.array_memory import snapshot
from fpcheck.harness.case_values import CannotBeSaved, decode, encode
from fpcheck.harness.claims import Case, Claim, Refuted, is_built_in
from fpcheck.harness.pieces import comparing_in_pieces
from fpcheck.harness.results import Result, Verdict
from fpcheck.harness.rounding_events import ROUNDING_EVENTS, rounding_events
from fpcheck.harness.runner import Failure, Runner
from fpcheck.harness.saved_cases import CaseFile, Heading
from fpcheck.harness.table_shrinking import shrink_rows
from fpcheck.reference import FpcheckError, Problem
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts

_DOES_NOT_REPEAT = (
    "This case passes when it is tried again. The property is flaky, or it depends on earlier "
    "calls or on something that a saved case does not hold."
)

_STEERED_SHARE = 0.25  # of a property's count, on top of it


class _NoShrinking(BaseException):
    """The failure is not worth shrinking: its bug has been reported, or the disk is at fault."""


def _call(claim: Claim, case: Case) -> int:
    """`pytest.fail` and `pytest.raises` fail with an error that is no `Exception`."""
    import pytest  # an audit imports the properties, and has no use for pytest

    try:
        return claim(case)
    except pytest.fail.Exception as failed:
        raise AssertionError(str(failed)) from failed


class _Tally:
    """One claim in one cell: the cases that have passed, and the last one that failed.

    Once a case has failed, the later ones are steps in shrinking it, and are not counted.
    `source` is the file that the case came from, if it is a saved one.
    """

    def __init__(
        self, runner: Runner, claim: Claim, heading: Heading, source: CaseFile | None = None
    ) -> None:
        self.runner, self.claim, self.heading, self.source = runner, claim, heading, source
        self.is_a_users = not is_built_in(claim.function)
        self.started = time.perf_counter()
        self.cases = 0
        self.inputs = 0
        self.failing_case: Case | None = None
        self.error: Exception | None = None
        self.reached: Counter[str] = Counter()

    def _compare(self, case: Case, piece: str | None) -> int:
        if piece is None:
            return _call(self.claim, case)
        with comparing_in_pieces(self.runner.pieces, piece):
            return self.runner.piece(piece, lambda: _call(self.claim, case))

    def try_case(self, case: Case, piece: str | None = None) -> None:
        """A case that is named as a `piece` is not tried again after a stop."""
        as_drawn = snapshot(case) if self.is_a_users else case  # a kernel may work in place
        try:
            compared = self._compare(case, piece)
        except UnsatisfiedAssumption:
            raise
        except Exception as error:
            interrupts.raise_if_stopped(error)
            self._note_failure(as_drawn, error)
            raise
        if self.error is None and compared:
            self.cases += 1
            self.inputs += compared

    def _note_failure(self, case: Case, error: Exception) -> None:
        is_first = self.error is None
        if is_disk_failure(error):
            if is_first:
                self.error = error
            raise _NoShrinking from None
        self.failing_case, self.error = case, error
        if not is_first:
            return
        if failures.bug_of(self.claim, error) in self.runner.known_bugs:
            raise _NoShrinking from None
        if self.source is None:
            with interrupts.deferred():
                result = self.failed_result()
                self.runner.hold(result, self.failure(result))

    def fails(self, case: Case, piece: str | None = None) -> bool:
        try:
            self.try_case(case, piece)
        except UnsatisfiedAssumption:
            return False
        except Exception:
            return True
        return False

    def fails_alike(self, case: Case) -> bool:
        """Whether it meets the bug that has been found. A failure of another kind is forgotten."""
        found_case, found = self.failing_case, self.error
        if found is None or not self.fails(case) or self.error is None:
            return False
        if failures.bug_of(self.claim, self.error) == failures.bug_of(self.claim, found):
            return True
        self.failing_case, self.error = found_case, found
        return False

    def count_rounding_events(self, case: Case, *, steers: bool) -> None:
        """With `steers`, Hypothesis is also told to aim at more of them."""
        events = rounding_events(case)
        if events is None:
            return
        self.reached["watched"] += 1
        for name in ROUNDING_EVENTS:
            self.reached[name] += events[name] > 0
            if steers:
                hypothesis.target(events[name], label=name)

    def result(self, verdict: Verdict, note: str | None, *, passed: bool) -> Result:
        return Result(
            statement=self.heading.statement,
            format=self.heading.format,
            verdict=verdict,
            cases=self.cases if self.failing_case is None else self.cases + 1,
            seconds=time.perf_counter() - self.started,
            passed=passed,
            activation=self.heading.activation,
            inputs=self.inputs,
            witness=self.error.witness if isinstance(self.error, Refuted) else None,
            note=note,
        )

    def failed_result(self) -> Result:
        """Only an assertion that fails on a case refutes. Any other error decides nothing."""
        if self.error is None:
            return self.result("unknown", "nothing was compared", passed=False)
        message = failures.first_line_of(self.error)
        if isinstance(self.error, AssertionError) and self.failing_case is not None:
            return self.result("refuted", message or "an assertion failed", passed=False)
        return self.result("unknown", f"{type(self.error).__name__}: {message}", passed=False)

    def failure(self, result: Result) -> Failure:
        if self.error is None:
            bug = f"{result.statement} {result.note}"
        else:
            bug = failures.bug_of(self.claim, self.error)
        failure: Failure = {"bug": bug, "message": str(result.note)[: failures.MOST_CHARACTERS]}
        if self.failing_case is not None:
            failure |= failures.with_case(self.claim, self.failing_case, self.heading)
            if self.source is not None:
                failure |= {"file": self.source.name, "case": self.source.content}
        return failure


def _try_one_case(tally: _Tally, case: Case) -> None:
    """Hypothesis runs it, since the claim may call `assume` or `note`."""

    def try_case(_: None) -> None:
        tally.fails(case)  # the tally keeps the error, and there is nothing to shrink

    tally.runner.try_examples(st.none(), 1, (), try_case)


def _run_to_the_end(tally: _Tally, try_cases: Callable[[], None]) -> BaseException | None:
    """Leave any error in the tally. Returns what ended the run while a failure was being shrunk."""
    try:
        with suppress(_NoShrinking):
            try_cases()
    except Exception as error:
        if tally.error is None:  # of a strategy, or of Hypothesis itself
            interrupts.raise_if_stopped(error)
            tally.error = error
    except BaseException as ending:
        if tally.error is None:
            raise
        return ending
    return None


def _conclude(
    tally: _Tally, try_cases: Callable[[], None], success: Verdict, note: str | None = None
) -> None:
    runner = tally.runner
    ending = _run_to_the_end(tally, try_cases)
    if tally.error is not None and is_disk_failure(tally.error):
        raise tally.error
    if tally.reached:
        runner.detail({"reached": dict(tally.reached)})
    if tally.error is None and tally.cases:
        runner.record(tally.result(success, note, passed=True))
        return
    if tally.error is None and tally.source is not None:
        runner.leave_out("a saved case whose premise no longer holds")
    with interrupts.deferred():
        result = tally.failed_result()
        failure = tally.failure(result)
        runner.record(result)
        runner.detail({"find": failure})
    if isinstance(ending, KeyboardInterrupt):
        raise ending
    runner.fail(_failure_text(tally, result))


def _passes_when_replayed(tally: _Tally) -> bool:
    """Whether a user's failing case is lost on the way through its file."""
    try:
        saved = decode(encode(tally.failing_case))
    except CannotBeSaved:
        return False
    again = _Tally(
        replace(tally.runner, hold=lambda result, failure: None), tally.claim, tally.heading
    )
    with suppress(_NoShrinking):
        _try_one_case(again, saved)
    return again.error is None


def _failure_text(tally: _Tally, result: Result) -> str:
    """An error that fpcheck does not raise on purpose is shown with its traceback."""
    title = result.statement
    if result.format != "-":
        title += f" in {result.format}"
    if result.activation:
        title += f" with {result.activation}"
    parts = [f"{title}: {result.verdict}\n{result.note}"]
    if tally.error is not None and not isinstance(tally.error, Refuted | FpcheckError):
        parts.append(failures.traceback_of(tally.error))
    if tally.failing_case is not None:
        parts.append(failures.case_text(tally.claim, tally.failing_case))
        if tally.is_a_users and tally.source is None and _passes_when_replayed(tally):
            parts.append(_DOES_NOT_REPEAT)
    return "\n\n".join(parts)


def _drop_rows(failing: Case, fails: Callable[[Case], bool]) -> None:
    """Try the case with fewer and fewer rows of its table. The tally keeps the last that fails."""

    def shrink_table(name: str) -> None:
        shrink_rows(failing[name], lambda smaller: fails(failing | {name: smaller}))

    for name, value in failing.items():
        if isinstance(value, Problem):
            shrink_table(name)


def sample(
    runner: Runner,
    claim: Claim,
    heading: Heading,
    cases: st.SearchStrategy[Case],
    count: int,
    cheaper: st.SearchStrategy[Case] | None = None,
) -> None:
    """Try about `count` cases that Hypothesis draws, and shrink a failure.

    A built-in property's cases are independent. Where they are instrumented, a night's later rounds
    add a search that is steered toward rounding events. `cheaper` draws a part of `cases`, and
    takes their place unless the claim's premise holds nowhere in it.
    """
    tally = _Tally(runner, claim, heading)

    def try_case(case: Case, steers: bool = False) -> None:
        tally.try_case(case)
        if not tally.is_a_users and tally.error is None:
            tally.count_rounding_events(case, steers=steers)

    def search(drawn: st.SearchStrategy[Case]) -> None:
        runner.try_examples(drawn, count, heading, try_case, independent=not tally.is_a_users)
        if runner.steers and tally.reached:
            more = math.ceil(count * _STEERED_SHARE)
            runner.try_examples(drawn, more, (*heading, "steered"), partial(try_case, steers=True))

    def try_cases() -> None:
        try:
            if cheaper is not None:
                search(cheaper)
            if not tally.cases:
                search(cases)
        except Exception:
            if tally.failing_case is not None and not tally.is_a_users:
                # Hypothesis cannot take a row out of all of a table's columns at once.
                _drop_rows(tally.failing_case, tally.fails_alike)
            raise

    _conclude(tally, try_cases, "sampled")


def exhaust(
    runner: Runner, claim: Claim, heading: Heading, cases: Iterable[Case], covers: str
) -> None:
    """Try listed cases, each of which covers every input. A failing table loses rows.

    Each case is a piece of the check, and so is each block of a long table within it.
    """
    tally = _Tally(runner, claim, heading)

    def try_cases() -> None:
        numbered = enumerate(cases, start=1)
        failing = next((case for place, case in numbered if tally.fails(case, f"case {place}")), {})
        _drop_rows(failing, tally.fails)

    _conclude(tally, try_cases, "exhausted", covers)


def replay(runner: Runner, claim: Claim, heading: Heading, case: Case, source: CaseFile) -> None:
    """Try a case from a file."""
    tally = _Tally(runner, claim, heading, source)
    _conclude(tally, lambda: _try_one_case(tally, case), "sampled")
