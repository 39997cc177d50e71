"""What a check is run with: its seed and effort, and where its results go."""

import hashlib
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS

from fpcheck.harness.pieces import Pieces
from fpcheck.harness.results import Result
from fpcheck.harness.scope import Scope
from fpcheck.harness.seeds import import_own_modules

Drawn = TypeVar("Drawn")
Failure = dict[str, Any]  # for a report: bug, message, and any file, case and reproducer

# Hypothesis follows most fresh examples with several that differ from it in one place. It does not
# for another backend, so its own generator is registered as one. Failures are shrunk as ever.
_INDEPENDENT = "fpcheck-independent"
AVAILABLE_PROVIDERS[_INDEPENDENT] = AVAILABLE_PROVIDERS["hypothesis"]


@dataclass(frozen=True)
class Runner:
    """`effort` multiplies the number of cases. `record` takes each result.

    `detail` takes what else a report holds. `steers`, `known_bugs` and `deadline` are those of a
    night's `Task`. `hold` takes a failed result and its failure before the case is shrunk. They
    are on record from then on, whatever ends the run, until the test ends with a smaller case.
    """

    seed: int
    effort: float
    record: Callable[[Result], object]
    detail: Callable[[dict[str, Any]], object] = lambda details: None
    steers: bool = False
    known_bugs: Collection[str] = ()
    deadline: float = math.inf
    hold: Callable[[Result, Failure], object] = lambda result, failure: None
    scope: Scope = field(default_factory=Scope)
    pieces: Pieces = field(default_factory=Pieces)

    def seed_for(self, *names: object) -> int:
        """A seed that depends on the run's seed and on `names`, and not on the worker."""
        return int.from_bytes(hashlib.sha256(repr((self.seed, *names)).encode()).digest()[:6])

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.effort))

    def piece(self, name: str, work: Callable[[], int]) -> int:
        """Do one piece of a long check, unless it passed before a night was stopped.

        `work` raises if the piece fails, and else returns a count, as of its inputs or queries.
        That count is returned either way. A piece that counts 0 has not passed, and is not kept.
        A check that resumes has the seed that it began with.
        """
        return self.pieces.run(name, work)

    def try_examples(
        self,
        strategy: st.SearchStrategy[Drawn],
        count: int,
        names: tuple[object, ...],
        use: Callable[[Drawn], None],
        *,
        independent: bool = False,
    ) -> None:
        """Call `use` on about `count` examples. If it raises, Hypothesis shrinks the example.

        `independent` examples are each drawn afresh. None is a variation, and none is steered.
        """
        import_own_modules()

        @hypothesis.seed(self.seed_for(*names))
        @hypothesis.settings(
            max_examples=max(self.scaled(count), 2),
            backend=_INDEPENDENT if independent else "hypothesis",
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

    def examples(
        self, strategy: st.SearchStrategy[Drawn], count: int, *names: object
    ) -> list[Drawn]:
        """About `count` examples, for a check that shrinks in its own way."""
        drawn: list[Drawn] = []
        self.try_examples(strategy, count, names, drawn.append, independent=True)
        return drawn

    def leave_out(self, reason: str) -> NoReturn:
        """For a cell in which the statement claims nothing. It is listed as not run."""
        import pytest  # an audit imports the properties, and has no use for pytest

        pytest.skip(reason)

    def fail(self, text: str) -> NoReturn:
        """Fail the test with this text alone. The harness's own frames would tell nothing."""
        import pytest

        raise pytest.fail.Exception(text, pytrace=False) from None

    def expect(self, result: Result, saved: Failure | None = None) -> None:
        """Record a result, and fail unless it is the expected one. `saved` has its case."""
        self.record(result)
        if not result.passed:
            failure = {"bug": f"{result.statement} {result.verdict}"}
            self.detail({"find": failure | (saved or {})})
            self.fail(result.describe())
