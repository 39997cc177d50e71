"""`@for_all`: a property in one piece, for pytest, the night, the fuzzer and replay."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from hypothesis import strategies as st

from fpcheck.harness import verdicts
from fpcheck.harness.checks import Cell, Check, Function, Range, attach
from fpcheck.harness.claims import Case, Claim, is_built_in, summary_of
from fpcheck.harness.jobs import CHECK_ATTRIBUTE, JobKind
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import Heading
from fpcheck.harness.scope import Scope
from fpcheck.reference import BadInput, Format, RoundedActivation

Strategy = st.SearchStrategy[Any] | Callable[[Any], st.SearchStrategy[Any]]
# The strategy of whole cases, if any, and that of each other argument.
_Made = tuple[st.SearchStrategy[Case] | None, dict[str, st.SearchStrategy[Any]]]

_STATEMENT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}")  # it is part of file names
_FROM_THE_RANGE = ("fmt", "activation")


@dataclass(frozen=True)
class Listing:
    """Cases that each cover every input, and a few words that say of what."""

    cases: Iterable[Case]
    covers: str


def _given_by_the_range(subject: object) -> Case:
    if isinstance(subject, RoundedActivation):
        return {"activation": subject, "fmt": subject.format}
    if isinstance(subject, Format):
        return {"fmt": subject}
    return {}


def _can_be_a_key(subject: object) -> bool:
    try:
        hash(subject)
    except TypeError:
        return False
    return True


def _strategy_for(subject: object, strategy: Strategy) -> st.SearchStrategy[Any]:
    if isinstance(strategy, st.SearchStrategy):
        return strategy
    return strategy(subject)


@dataclass(frozen=True, kw_only=True)
class Property:
    """What `@for_all` declares, which describes the fields."""

    claim: Claim
    over: Range
    examples: int
    strategies: Mapping[str, Strategy]
    cases: Strategy | None
    every: Callable[[Runner, Any], Listing] | None
    cross_check: bool

    def cases_in(self, cell: Cell) -> st.SearchStrategy[Case]:
        parameters = list(inspect.signature(self.claim.function).parameters)

        def make_strategies(subject: object) -> _Made:
            whole = None if self.cases is None else _strategy_for(subject, self.cases)
            each = {name: _strategy_for(subject, given) for name, given in self.strategies.items()}
            return whole, each

        # Making a strategy takes longer than drawing from it.
        made_before = lru_cache(maxsize=256)(make_strategies)

        @st.composite
        def drawn_cases(draw: st.DrawFn) -> Case:
            subject = cell.subject
            if isinstance(subject, st.SearchStrategy):
                subject = draw(subject)
            offered = _given_by_the_range(subject)
            case = {name: offered[name] for name in parameters if name in offered}
            make = made_before if _can_be_a_key(subject) else make_strategies
            whole, each = make(subject)
            if whole is not None:
                case |= draw(whole)
            for name, strategy in each.items():
                case[name] = draw(strategy)
            return case

        return drawn_cases()

    def heading(self, cell: Cell) -> Heading:
        return Heading(cell.statement or self.claim.statement, cell.format, cell.activation)

    def _with_a_few_subjects(self, runner: Runner, cell: Cell) -> Cell:
        """For one of a night's many rounds: a few of the formats and activations of the cell.

        The first case with a new one costs as much as several more. The next round takes others.
        """
        count = math.ceil(math.sqrt(runner.scaled(self.examples)))
        names = self.claim.name, cell.label
        simplest, *fresh = replace(runner, effort=1).examples(cell.subject, count + 1, *names)
        return replace(cell, subject=st.sampled_from(fresh or [simplest]))

    def run(self, runner: Runner, cell: Cell) -> None:
        heading = self.heading(cell)
        if self.every is None:
            cases, cheaper = self.cases_in(cell), None
            if runner.steers and is_built_in(self.claim.function):  # a later round of a night
                runner = replace(runner, effort=runner.effort * cell.night_effort)
                if isinstance(cell.subject, st.SearchStrategy):
                    cheaper = self.cases_in(self._with_a_few_subjects(runner, cell))
            verdicts.sample(runner, self.claim, heading, cases, self.examples, cheaper)
        else:
            listing = self.every(runner, cell.subject)
            verdicts.exhaust(runner, self.claim, heading, listing.cases, listing.covers)

    def as_check(self) -> Check:
        return Check(
            over=self.over,
            run=self.run,
            kind=JobKind.ONCE if self.every else JobKind.FUZZ,
            summary=summary_of(self.claim.function),
            cross_check=self.cross_check,
        )


def property_of(function: object) -> Property | None:
    declared = getattr(function, CHECK_ATTRIBUTE, None)
    return declared if isinstance(declared, Property) else None


def _one_cell(scope: Scope) -> list[Cell]:
    return [Cell(label="", subject=None)]


def _require_no_method(function: Callable[..., object]) -> None:
    __tracebackhide__ = True
    owner = function.__qualname__.rpartition(".")[0]
    if owner and not owner.endswith("<locals>"):
        raise BadInput(f"{function.__qualname__} is in a class; a property is a plain function")


def _require_strategies(declared: Property) -> None:
    __tracebackhide__ = True
    name = declared.claim.name
    parameters = inspect.signature(declared.claim.function).parameters
    has_range = declared.over is not _one_cell
    for argument, strategy in declared.strategies.items():
        if argument not in parameters:
            raise BadInput(f"{name} has no argument {argument}")
        if isinstance(strategy, st.SearchStrategy):
            continue
        if not callable(strategy):
            raise BadInput(
                f"{name}: {argument} is neither a strategy nor a function that gives one"
            )
        if not has_range:
            raise BadInput(f"{name}: {argument} is a function; call it, or give a range with over=")
    if declared.cases is not None or declared.every is not None:
        return
    for argument, parameter in parameters.items():
        is_drawn = argument in declared.strategies or (has_range and argument in _FROM_THE_RANGE)
        if not is_drawn and parameter.default is inspect.Parameter.empty:
            raise BadInput(
                f"{name} has no strategy for {argument}; a property takes no fixture or parameter"
            )


def for_all(
    statement: str,
    /,
    *,
    over: Range = _one_cell,
    examples: int = 100,
    cases: Strategy | None = None,
    every: Callable[[Runner, Any], Listing] | None = None,
    cross_check: bool = False,
    **strategies: Strategy,
) -> Callable[[Function], Function]:
    """Declare that a function holds for all of its arguments. docs/properties.md has examples.

    The function asserts. It may return how many inputs it compared, and 0 where its premise does
    not hold. Its docstring's first paragraph is the line that reports show.

    statement: the id of its results.
    over: its range, such as `in_formats("float16")`. Each cell of that is one test, and gives the
        arguments `fmt` and `activation`, where the function has them.
    strategies: one for each other argument, or a function that makes one from the cell's format
        or activation.
    cases: likewise, for arguments that depend on each other. It draws a dict of them.
    examples: about how many cases a cell draws, at an effort of 1.
    every, cross_check: for the built-in properties. `every` lists the cases of a whole domain, in
        place of drawing any.
    """
    __tracebackhide__ = True  # pytest then shows a bad declaration at its own line
    if not (isinstance(statement, str) and _STATEMENT_ID.fullmatch(statement)):
        raise BadInput('for_all takes an id first, of letters, digits and "-._", such as "my-law"')
    if not (isinstance(examples, int) and examples >= 1):
        raise BadInput(f"{statement}: examples must be a whole number from 1")
    if not callable(over):
        raise BadInput(f'{statement}: over must be a range, such as in_formats("float16")')

    def declare(function: Function) -> Function:
        __tracebackhide__ = True
        _require_no_method(function)
        declared = Property(
            claim=Claim(statement, function),
            over=over,
            examples=examples,
            strategies=strategies,
            cases=cases,
            every=every,
            cross_check=cross_check,
        )
        _require_strategies(declared)
        return attach(function, declared)

    return declare
