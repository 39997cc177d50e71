"""A check: one function, and the cells that it is run in. Each cell becomes one pytest test.

`@for_all` makes most checks. `@check` is for one that finds its own verdict, as a proof does.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from fpcheck.harness.claims import summary_of
from fpcheck.harness.jobs import CHECK_ATTRIBUTE, JobKind
from fpcheck.harness.runner import Runner
from fpcheck.harness.scope import Scope

Function = TypeVar("Function", bound=Callable[..., object])


@dataclass(frozen=True)
class Cell:
    """One test of a check, and one cell of the table of results.

    `label` ends the test's name. `subject` is what the test is about, or a strategy that draws it.
    `seconds` is roughly what it takes on one core, and 0 if it is quick. `why_not_run` may give a
    reason to list it as not run. `statement` and `summary` replace the check's own.
    `night_effort` multiplies the cases that `@for_all` draws in a night's later rounds.
    """

    label: str
    subject: Any
    format: str = "-"
    activation: str | None = None
    seconds: float = 0
    why_not_run: Callable[[], str | None] = lambda: None
    statement: str | None = None
    summary: str | None = None
    night_effort: float = 1.0


Range = Callable[[Scope], Iterable[Cell]]


@dataclass(frozen=True, kw_only=True)
class Check:
    """`kind` says how often a night runs it, and `summary` what it claims, in a line.

    Only the checks `of_engine` run under `--fpcheck-engine`. A `cross_check` repeats another by
    other means, and the closing table sums those up.
    """

    over: Range
    run: Callable[[Runner, Cell], None]
    kind: JobKind
    summary: str
    of_engine: bool = False
    cross_check: bool = False


def attach(function: Function, declared: object) -> Function:
    """The plugin collects a function that carries a declaration. It is otherwise unchanged."""
    setattr(function, CHECK_ATTRIBUTE, declared)
    return function


def check(
    *, over: Range, kind: JobKind, of_engine: bool = False, cross_check: bool = False
) -> Callable[[Function], Function]:
    """Declare a function of a runner and a cell's subject, which hands the runner its results."""

    def declare(function: Function) -> Function:
        def run(runner: Runner, cell: Cell) -> None:
            function(runner, cell.subject)

        declared = Check(
            over=over,
            run=run,
            kind=kind,
            summary=summary_of(function),
            of_engine=of_engine,
            cross_check=cross_check,
        )
        return attach(function, declared)

    return declare
