"""Running a claim over drawn or listed cases, and saying truthfully what happened."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar

import hypothesis
import pytest
from hypothesis import strategies as st

from fpcheck.harness.claims import STATEMENTS, Case, Claim, Refuted, reproducer
from fpcheck.harness.results import Result, Verdict
from fpcheck.harness.rounding_events import RARITIES, rarities
from fpcheck.harness.saved_cases import bug_of, case_file
from fpcheck.harness.seeds import import_own_modules
from fpcheck.harness.shrinking import shrink_rows
from fpcheck.reference import FpcheckError, Problem, RoundedActivation
from fpcheck.reference.files import is_disk_failure
from fpcheck.support import interrupts

_MOST_PRINTED = 20_000  # characters of a case

File = tuple[str, dict[str, Any]]  # its name and content
Drawn = TypeVar("Drawn")


class Setting(NamedTuple):
    """One cell of the results table, and the activations that it draws."""

    format: str
    activation: str
    activations: st.SearchStrategy[RoundedActivation]


class _NoShrinking(BaseException):
    """The failure is not worth shrinking: its bug has been reported, or the disk is at fault."""


class _Tally:
    """Calls a claim, counting the cases that pass and keeping the last that did not.

    `on_first_failure` is called before any shrinking.
    """

    def __init__(
        self, claim: Claim, known_bugs: Collection[str], on_first_failure: Callable[[], object]
    ) -> None:
        self.claim, self.known_bugs, self.on_first_failure = claim, known_bugs, on_first_failure
        self.cases, self.inputs = 0, 0
        self.failure: tuple[Case, Exception] | None = None
        self.reached: Counter[str] = Counter()

    def __call__(self, case: Case) -> None:
        try:
            compared = self.claim(**case)
        except Exception as error:
            interrupts.raise_if_stopped(error)
            is_first = self.failure is None
            if is_first or not is_disk_failure(error):
                self.failure = case, error
            if is_disk_failure(error) or (is_first and bug_of(error) in self.known_bugs):
                raise _NoShrinking from None
            if is_first:
                self.on_first_failure()
            raise
        if self.failure is None:
            self.cases += compared > 0
            self.inputs += compared

    def fails(self, case: Case) -> bool:
        try:
            self(case)
        except Exception:
            return True
        return False

    def watch(self, case: Case, *, steers: bool) -> None:
        seen = None if self.failure else rarities(case)
        if seen is not None:
            self.reached.update({"watched": 1} | {it: int(seen[it] > 0) for it in RARITIES})
            for name in RARITIES * steers:
                hypothesis.target(seen[name], label=name)


def _fails_on(tally: _Tally, case: Case, problem: Problem) -> bool:
    return tally.fails(case | {"problem": problem})


def _stored(
    claim: Claim, case: Case, name: str, fmt: str, activation: str | None
) -> dict[str, Any]:
    file, content = case_file(claim, case, name, fmt, activation)
    return {"file": file, "case": content, "reproducer": reproducer(claim, case)[:_MOST_PRINTED]}


@dataclass(frozen=True)
class Runner:
    """Runs one property. `effort` multiplies its number of cases, and `record` takes its result.

    `detail` takes what else a report holds. The next three fields are a night's `Task`.
    `hold` takes a failed result and its find before they are shrunk. They are on record from then
    on, whatever ends the run, until the test ends with a find of its own.
    """

    seed: int
    effort: float
    record: Callable[[Result], object]
    detail: Callable[[dict[str, Any]], object] = lambda details: None
    steers: bool = False
    known_bugs: Collection[str] = ()
    deadline: float = math.inf
    hold: Callable[[Result, dict[str, Any]], object] = lambda result, find: None

    def seed_for(self, *names: object) -> int:
        """A seed that depends on the run's seed and on `names`, and not on the worker."""
        return int.from_bytes(hashlib.sha256(repr((self.seed, *names)).encode()).digest()[:6])

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.effort))

    def sample(
        self,
        claim: Claim,
        setting: Setting,
        cases: Callable[[st.DrawFn, RoundedActivation], Case],
        count: int,
    ) -> None:
        """Try about `count` cases that Hypothesis draws, and shrink a failure."""

        @st.composite
        def drawn(draw: st.DrawFn) -> Case:
            return cases(draw, draw(setting.activations))

        self.sample_cases(
            claim, drawn(), count, STATEMENTS[claim], setting.format, setting.activation
        )

    def sample_cases(
        self,
        claim: Claim,
        cases: st.SearchStrategy[Case],
        count: int,
        name: str,
        fmt: str,
        activation: str | None,
    ) -> None:
        """As `sample`, from a strategy of whole cases and under any statement's name."""

        def run(tally: _Tally) -> None:
            def use(case: Case) -> None:
                tally(case)
                tally.watch(case, steers=self.steers)

            self._given(cases, count, (name, fmt, activation), use)

        self._conclude(claim, name, fmt, activation, "sampled", run)

    def examples(
        self, strategy: st.SearchStrategy[Drawn], count: int, *names: object
    ) -> list[Drawn]:
        """About `count` examples, for a check that shrinks in its own way."""
        drawn: list[Drawn] = []
        self._given(strategy, count, names, drawn.append)
        return drawn

    def _given(
        self,
        strategy: st.SearchStrategy[Drawn],
        count: int,
        names: tuple[object, ...],
        use: Callable[[Drawn], None],
    ) -> None:
        import_own_modules()

        @hypothesis.seed(self.seed_for(*names))
        @hypothesis.settings(
            max_examples=max(self.scaled(count), 2),
            deadline=None,
            database=None,
            derandomize=False,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
        )
        @hypothesis.given(strategy)
        def check(example: Drawn) -> None:
            use(example)

        check()

    def leave_out(self, reason: str) -> NoReturn:
        """For a cell in which the statement claims nothing. It is listed as not run."""
        pytest.skip(reason)

    def replay(
        self, claim: Claim, case: Case, name: str, fmt: str, activation: str | None, source: File
    ) -> None:
        """Try a case from a file."""
        self._conclude(claim, name, fmt, activation, "sampled", lambda it: it(case), source=source)

    def expect(self, result: Result, replay: tuple[Claim, Case] | None = None) -> None:
        """Record a result from elsewhere, and fail unless it is the one expected."""
        self.record(result)
        if not result.passed:
            bug = f"{result.statement} {result.verdict}"
            find = {"bug": bug}
            if replay:
                find |= _stored(*replay, result.statement, result.format, result.activation)
            self.detail({"find": find})
            pytest.fail(result.describe(), pytrace=False)

    def exhaust(
        self, claim: Claim, activation: RoundedActivation, cases: Iterable[Case], note: str
    ) -> None:
        """Try listed cases, each of which covers every input. `note` says of what."""

        def run(tally: _Tally) -> None:
            for case in cases:
                if tally.fails(case):
                    if "problem" in case:
                        shrink_rows(case["problem"], partial(_fails_on, tally, case))
                    return

        fmt = activation.format.name
        self._conclude(claim, STATEMENTS[claim], fmt, activation.name, "exhausted", run, note)

    def _conclude(
        self,
        claim: Claim,
        name: str,
        fmt: str,
        activation: str | None,
        success: Verdict,
        run: Callable[[_Tally], None],
        note: str | None = None,
        *,
        source: File | None = None,
    ) -> None:
        started = time.perf_counter()

        def result_of(verdict: Verdict, note: str | None, error: Exception | None = None) -> Result:
            return Result(
                statement=name,
                format=fmt,
                verdict=verdict,
                cases=tally.cases + bool(tally.failure),
                seconds=time.perf_counter() - started,
                passed=verdict == success,
                activation=activation,
                inputs=tally.inputs,
                witness=error.witness if isinstance(error, Refuted) else None,
                note=note,
            )

        def failure_of(case: Case | None, error: Exception | None) -> tuple[Result, dict[str, Any]]:
            if isinstance(error, Refuted):
                result = result_of("refuted", str(error), error)
            elif error is not None:
                result = result_of("unknown", f"{type(error).__name__}: {error}")
            else:
                result = result_of("unknown", "nothing was compared")
            bug = bug_of(error) if error else f"{name} {result.note}"
            find: dict[str, Any] = {"bug": bug, "message": str(result.note)[:400]}
            if case:
                find |= _stored(claim, case, name, fmt, activation)
            if case and source:
                find |= {"file": source[0], "case": source[1]}
            return result, find

        def hold_first_failure() -> None:
            if tally.failure and not source:
                with interrupts.deferred():
                    self.hold(*failure_of(*tally.failure))

        tally = _Tally(claim, self.known_bugs, hold_first_failure)
        error: Exception | None = None
        ending: BaseException | None = None
        try:
            with suppress(_NoShrinking):
                run(tally)
        except Exception as raised:
            if tally.failure is None:
                interrupts.raise_if_stopped(raised)
            error = raised
        except BaseException as raised:  # the run may end while a failure is being shrunk
            if tally.failure is None:
                raise
            ending = raised
        case, error = tally.failure or (None, error)
        if error and is_disk_failure(error):
            raise error
        if error is None and tally.cases == 0 and source:
            self.leave_out("a saved case whose premise no longer holds")
        if tally.reached:
            self.detail({"reached": dict(tally.reached)})
        if error is None and tally.cases:
            self.record(result_of(success, note))
            return
        with interrupts.deferred():
            result, find = failure_of(case, error)
            self.record(result)
            self.detail({"find": find})
        if isinstance(ending, KeyboardInterrupt):
            raise ending
        _fail(result, find, error)


def _fail(result: Result, find: dict[str, Any], error: Exception | None) -> NoReturn:
    """An error that no claim raises on purpose is shown with its traceback."""
    cell = result.format + (f" with {result.activation}" if result.activation else "")
    text = f"{result.statement} in {cell}: {result.verdict}\n{result.note}"
    if "reproducer" in find:
        text += f"\n\nThe shrunk case, ready to paste:\n\n{find['reproducer']}\n"
    expected = error is None or isinstance(error, Refuted | FpcheckError)
    raise pytest.fail.Exception(text, pytrace=not expected) from (None if expected else error)
