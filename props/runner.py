"""Running a claim over drawn or listed cases, and saying truthfully what happened."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import hypothesis
import pytest
from hypothesis import strategies as st

from fpcheck.props.claims import STATEMENTS, Claim, Refuted, reproducer
from fpcheck.props.results import Result, Verdict
from fpcheck.reference import FpcheckError, Problem, RoundedActivation

Case = dict[str, Any]
Drawn = TypeVar("Drawn")


class Setting(NamedTuple):
    """One cell of the results table, and the activations that it draws."""

    format: str
    activation: str
    activations: st.SearchStrategy[RoundedActivation]


class _Tally:
    """Calls a claim, counting the cases that pass and keeping the last that did not."""

    def __init__(self, claim: Claim) -> None:
        self.claim, self.cases, self.inputs = claim, 0, 0
        self.failure: tuple[Case, Exception] | None = None

    def __call__(self, case: Case) -> None:
        try:
            compared = self.claim(**case)
        except Exception as error:
            self.failure = case, error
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

    def shrink_problem(self, case: Case) -> None:
        """Drop runs of rows from a failing table for as long as it still fails."""
        problem: Problem = case["problem"]
        run, tries = len(problem) // 2, 200
        while run and tries:
            for start in range(0, len(problem), run):
                kept = [*range(start), *range(start + run, len(problem))]
                tries -= 1
                if kept and self.fails(case | {"problem": problem.select(kept)}):
                    problem = problem.select(kept)
                    run = min(run, len(problem) // 2)
                    break
                if not tries:
                    break
            else:
                run //= 2


@dataclass(frozen=True)
class Runner:
    """Runs one property. `effort` multiplies its number of cases, and `record` takes its result."""

    seed: int
    effort: float
    record: Callable[[Result], object]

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
            self._given(cases, count, (name, fmt, activation), tally)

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
        @hypothesis.seed(self.seed_for(*names))
        @hypothesis.settings(
            max_examples=max(self.scaled(count), 2),
            deadline=None,
            database=None,
            derandomize=False,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        )
        @hypothesis.given(strategy)
        def check(example: Drawn) -> None:
            use(example)

        check()

    def expect(self, result: Result) -> None:
        """Record a result from elsewhere, and fail unless it is the one expected."""
        self.record(result)
        if not result.passed:
            pytest.fail(result.describe(), pytrace=False)

    def exhaust(
        self, claim: Claim, activation: RoundedActivation, cases: Iterable[Case], note: str
    ) -> None:
        """Try listed cases, each of which covers every input. `note` says of what."""

        def run(tally: _Tally) -> None:
            for case in cases:
                if tally.fails(case):
                    if "problem" in case:
                        tally.shrink_problem(case)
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
    ) -> None:
        tally, started = _Tally(claim), time.perf_counter()
        error: Exception | None = None
        try:
            run(tally)
        except Exception as raised:
            error = raised
        verdict, witness, report = success, None, ""
        if tally.failure:
            case, error = tally.failure
            report = f"\n\nThe shrunk case, ready to paste:\n\n{reproducer(claim, case)}\n"
        if isinstance(error, Refuted):
            verdict, witness, note = "refuted", error.witness, str(error)
        elif error is not None:
            verdict, note = "unknown", f"{type(error).__name__}: {error}"
        elif tally.cases == 0:
            verdict, note = "unknown", "nothing was compared"
        passed = verdict == success
        seconds = time.perf_counter() - started
        cases = tally.cases + bool(tally.failure)
        self.record(
            Result(
                name, fmt, verdict, cases, seconds, passed, activation, tally.inputs, witness, note
            )
        )
        if not passed:
            where = f"{fmt} with {activation}" if activation else fmt
            message = f"{name} in {where}: {verdict}\n{note}{report}"
            expected = error is None or isinstance(error, Refuted | FpcheckError)
            raise pytest.fail.Exception(message, pytrace=not expected) from (
                None if expected else error
            )
