"""Lemmas as data: a premise and a conclusion, written once over `Number`s."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
import z3
from numpy.typing import ArrayLike

from fpcheck.harness.claims import summary_of
from fpcheck.harness.results import Result, Verdict
from fpcheck.props.solver.long_floats import LongArrays
from fpcheck.props.solver.numbers import Backend, Number, Truth, Value
from fpcheck.reference import BadInput, Format, FpcheckError, NotCovered
from fpcheck.targets.loading import describe

SOLE_CLAIM = "claim"  # the name of the claim of a lemma that has only one

Witness = dict[str, float]  # a value for each variable
Free = Literal["products", "sums-and-products"]  # the exact results that a proof may leave free


class Implication(NamedTuple):
    """For all finite inputs, `premise` implies `conclusion`. A premise may be plain `True`.

    `steps` help the solver. Each is proved for all finite inputs, given the one before, and only
    then assumed.
    """

    premise: Truth
    conclusion: Truth
    steps: Sequence[Truth] = ()


class Clauses(NamedTuple):
    """A lemma in named parts, with the variants of it that must be refuted."""

    claims: Mapping[str, Implication]
    variants: Mapping[str, Implication]


Body = Callable[..., Implication | Clauses]


def _is_condition(truth: Truth) -> bool:
    return isinstance(truth, z3.BoolRef | bool) or getattr(truth, "dtype", None) == np.bool_


def _is_well_formed(clause: object) -> bool:
    return (
        isinstance(clause, Implication)
        and _is_condition(clause.premise)
        and _is_condition(clause.conclusion)
    )


def _in_hex(witness: Witness | None) -> dict[str, str] | None:
    return {variable: value.hex() for variable, value in witness.items()} if witness else None


@dataclass(frozen=True)
class Lemma:
    """Made by `@lemma`, which describes the fields.

    `letters` are the names of its variables, and `summary` says in one line what it claims.
    """

    name: str
    body: Body
    letters: tuple[str, ...]
    false: bool
    applies: Callable[[Format], bool]
    counterexample: Callable[[Format], Witness] | None
    activation: str | None
    reach: int
    summary: str = ""
    free: Free | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        return self.letters

    def clauses(self, backend: Backend, fmt: Format, values: Mapping[str, Value]) -> Clauses:
        """Run the body on the backend's values, and check what it returns."""
        try:
            numbers = [Number(backend, fmt, values[variable]) for variable in self.variables]
            clauses = self.body(*numbers)
        except FpcheckError as error:
            raise type(error)(f"lemma {self.name}: {error}") from None
        except Exception as error:
            raise BadInput(f"lemma {self.name} raised {describe(error)}") from error
        if isinstance(clauses, Implication):
            clauses = Clauses(claims={SOLE_CLAIM: clauses}, variants={})
        if not isinstance(clauses, Clauses) or not clauses.claims:
            raise BadInput(f"lemma {self.name} must return an Implication, or Clauses with a claim")
        if not all(map(_is_well_formed, [*clauses.claims.values(), *clauses.variants.values()])):
            raise BadInput(f"lemma {self.name}: a premise or conclusion is not a condition")
        return clauses

    def on_numbers(self, fmt: Format, values: Mapping[str, ArrayLike]) -> Clauses:
        """The lemma computed by the engine, on finite values or on arrays that broadcast."""
        arrays = {variable: fmt.require(values[variable], variable) for variable in self.variables}
        with np.errstate(invalid="ignore"):
            return self.clauses(LongArrays(), fmt, arrays)

    def is_within_reach(self, fmt: Format) -> bool:
        return fmt.mantissa_bits <= self.reach

    def require_stated(self, fmt: Format) -> None:
        fmt.require_signed("a lemma")
        if not self.applies(fmt):
            raise NotCovered(f"{self.name} is not stated for {fmt}")

    def result(
        self,
        fmt: Format,
        verdict: Verdict,
        witness: Witness | None,
        note: str | None,
        cases: int,
        seconds: float,
        inputs: int | None = None,
        assumed: str | None = None,
    ) -> Result:
        """What a verdict on the body means for the lemma.

        A `note` on a body that holds says what is wrong with the proof, so the lemma does not pass.
        """
        body_holds = verdict in ("proved", "exhausted")
        if self.false:
            passed = verdict == "refuted"
            if body_holds:
                note = "it must be refuted, but holds"
        else:
            passed = body_holds and note is None

        if self.counterexample and passed:  # all weights fail on the case, so it refutes the lemma
            verdict = "refuted"
            witness = self.counterexample(fmt)
        elif self.counterexample and verdict != "unknown":
            verdict = "unknown"
            note = f"the counterexample fails: {witness or note}"
            witness = None
        return Result(
            statement=self.name,
            format=fmt.name,
            verdict=verdict,
            cases=cases,
            seconds=seconds,
            passed=passed,
            activation=self.activation,
            inputs=inputs,
            witness=_in_hex(witness),
            note=note,
            assumed=assumed,
        )


def lemma(
    name: str,
    *,
    false: bool = False,
    applies: Callable[[Format], bool] = lambda fmt: True,
    counterexample: Callable[[Format], Witness] | None = None,
    activation: str | None = None,
    reach: int = 52,
    free: Free | None = None,
) -> Callable[[Body], Lemma]:
    """Make a lemma of a function. Its arguments range over all finite values of a format.

    The first paragraph of its docstring says what it claims, and is shown beside its name.

    A `false` lemma must be refuted. A statement that some weights *exist* is refuted another way:
    `counterexample` gives the case, and the body claims that all weights fail on it. `reach` is
    the most mantissa bits at which the solver is expected to finish.

    With `free`, each claim is first tried with those exact results as free numbers that obey a few
    proved facts, in place of their circuits. That changes only the time that a verdict takes.
    """
    if free not in (None, *get_args(Free)):
        raise BadInput(f"lemma {name}: free must be one of {', '.join(get_args(Free))}")

    def define(body: Body) -> Lemma:
        variables = tuple(inspect.signature(body).parameters)
        if not variables:
            raise BadInput(f"lemma {name} has no variable")
        return Lemma(
            name=name,
            body=body,
            letters=variables,
            false=false,
            applies=applies,
            counterexample=counterexample,
            activation=activation,
            reach=reach,
            summary=summary_of(body),
            free=free,
        )

    return define
