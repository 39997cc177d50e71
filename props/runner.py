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

from fpcheck.props.claims import STATEMENTS, Case, Claim, Refuted, reproducer
from fpcheck.props.finds import bug_of, case_file
from fpcheck.props.rarities import RARITIES, rarities
from fpcheck.props.results import Result, Verdict
from fpcheck.props.shrinking import shrink_rows
from fpcheck.reference import FpcheckError, Problem, RoundedActivation

_MOST_PRINTED = 20_000  # characters of a case

File = tuple[str, dict[str, Any]]  # its name and content
Drawn = TypeVar("Drawn")


class Setting(NamedTuple):
    """One cell of the results table, and the activations that it draws."""

    format: str
    activation: str
    activations: st.SearchStrategy[RoundedActivation]


class _Known(BaseException):
    """This bug has been reported, so its case is not worth shrinking."""


class _Tally:
    """Calls a claim, counting the cases that pass and keeping the last that did not."""

    def __init__(self, claim: Claim, known_bugs: Collection[str]) -> None:
        self.claim, self.known_bugs, self.cases, self.inputs = claim, known_bugs, 0, 0
        self.failure: tuple[Case, Exception] | None = None
        self.reached: Counter[str] = Counter()

    def __call__(self, case: Case) -> None:
        try:
            compared = self.claim(**case)
        except Exception as error:
            is_first, self.failure = self.failure is None, (case, error)
            if is_first and bug_of(error) in self.known_bugs:
                raise _Known from None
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

    `detail` takes what else a report holds. The last three fields are a night's `Turn`.
    """

    seed: int
    effort: float
    record: Callable[[Result], object]
    detail: Callable[[dict[str, Any]], object] = lambda details: None
    steers: bool = False
    known_bugs: Collection[str] = ()
    deadline: float = math.inf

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
        tally, started = _Tally(claim, self.known_bugs), time.perf_counter()
        error: Exception | None = None
        try:
            with suppress(_Known):
                run(tally)
        except Exception as raised:
            error = raised
        except BaseException as ending:  # the night may end while a failure is being shrunk
            if tally.failure is None or isinstance(ending, KeyboardInterrupt):
                raise
        case, error = tally.failure or (None, error)
        verdict, witness = success, None
        if isinstance(error, Refuted):
            verdict, witness, note = "refuted", error.witness, str(error)
        elif error is not None:
            verdict, note = "unknown", f"{type(error).__name__}: {error}"
        elif tally.cases == 0 and source:
            self.leave_out("a saved case whose premise no longer holds")
        elif tally.cases == 0:
            verdict, note = "unknown", "nothing was compared"
        counts = tally.cases + bool(case), time.perf_counter() - started, verdict == success
        self.record(Result(name, fmt, verdict, *counts, activation, tally.inputs, witness, note))
        if tally.reached:
            self.detail({"reached": dict(tally.reached)})
        if verdict == success:
            return
        text = f"{name} in {fmt}{f' with {activation}' * bool(activation)}: {verdict}\n{note}"
        find: dict[str, Any] = {
            "bug": bug_of(error) if error else f"{name} {note}",
            "message": str(note)[:400],
        }
        if case:
            find |= _stored(claim, case, name, fmt, activation)
            find |= {"file": source[0], "case": source[1]} if source else {}
            text += f"\n\nThe shrunk case, ready to paste:\n\n{find['reproducer']}\n"
        self.detail({"find": find})
        expected = error is None or isinstance(error, Refuted | FpcheckError)
        raise pytest.fail.Exception(text, pytrace=not expected) from (None if expected else error)
