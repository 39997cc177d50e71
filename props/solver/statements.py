"""Lemmas as data: a premise and a conclusion, written once over `Number`s."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import z3
from numpy.typing import ArrayLike

from fpcheck.harness.results import Result, Verdict
from fpcheck.props.solver.arrays import Arrays
from fpcheck.props.solver.numbers import Backend, Number, Truth, Value
from fpcheck.reference import BadInput, Format, FpcheckError, NotCovered
from fpcheck.targets.loading import describe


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


@dataclass(frozen=True)
class Lemma:
    """Made by `@lemma`, which describes the fields."""

    name: str
    body: Body
    letters: tuple[str, ...]
    false: bool
    applies: Callable[[Format], bool]
    counterexample: Callable[[Format], dict[str, float]] | None
    activation: str | None
    reach: int

    def clauses(self, backend: Backend, fmt: Format, values: Mapping[str, Value]) -> Clauses:
        try:
            found = self.body(*(Number(backend, fmt, values[letter]) for letter in self.letters))
        except FpcheckError as error:
            raise type(error)(f"lemma {self.name}: {error}") from None
        except Exception as error:
            raise BadInput(f"lemma {self.name} raised {describe(error)}") from error
        if isinstance(found, Implication):
            found = Clauses({"claim": found}, {})
        if not isinstance(found, Clauses) or not found.claims:
            raise BadInput(f"lemma {self.name} must return an Implication, or Clauses with a claim")
        for part in (*found.claims.values(), *found.variants.values()):
            if not isinstance(part, Implication) or not all(map(_is_condition, part[:2])):
                raise BadInput(f"lemma {self.name}: a premise or conclusion is not a condition")
        return found

    def on_numbers(self, fmt: Format, values: Mapping[str, ArrayLike]) -> Clauses:
        """The lemma computed by the engine, on finite values or on arrays that broadcast."""
        arrays = {letter: fmt.require(values[letter], letter) for letter in self.letters}
        with np.errstate(invalid="ignore"):
            return self.clauses(Arrays(), fmt, arrays)

    def is_within_reach(self, fmt: Format) -> bool:
        return fmt.mantissa_bits <= self.reach

    def require_stated(self, fmt: Format) -> None:
        if not self.applies(fmt):
            raise NotCovered(f"{self.name} is not stated for {fmt}")

    def result(
        self,
        fmt: Format,
        verdict: Verdict,
        witness: dict[str, float] | None,
        note: str | None,
        cases: int,
        seconds: float,
        inputs: int | None = None,
    ) -> Result:
        """What a verdict on the body means for the statement. A proof with a note fails."""
        holds = verdict in ("proved", "exhausted")
        passed = verdict == "refuted" if self.false else holds and note is None
        if self.false and holds:
            note = "it must be refuted, but holds"
        if self.counterexample and passed:
            verdict, witness = "refuted", self.counterexample(fmt)
        elif self.counterexample and verdict != "unknown":
            verdict, witness, note = "unknown", None, f"the counterexample fails: {witness or note}"
        shown = {letter: value.hex() for letter, value in witness.items()} if witness else None
        return Result(
            self.name,
            fmt.name,
            verdict,
            cases,
            seconds,
            passed,
            self.activation,
            inputs,
            shown,
            note,
        )


def lemma(
    name: str,
    *,
    false: bool = False,
    applies: Callable[[Format], bool] = lambda fmt: True,
    counterexample: Callable[[Format], dict[str, float]] | None = None,
    activation: str | None = None,
    reach: int = 52,
) -> Callable[[Body], Lemma]:
    """Make a lemma of a function. Its arguments range over all finite values of a format.

    A `false` lemma must be refuted. A statement that some weights *exist* is refuted another way:
    `counterexample` gives the case, and the body claims that all weights fail on it. `reach` is
    the most mantissa bits at which the solver is expected to finish.
    """

    def define(body: Body) -> Lemma:
        letters = tuple(inspect.signature(body).parameters)
        if not letters:
            raise BadInput(f"lemma {name} has no variable")
        return Lemma(name, body, letters, false, applies, counterexample, activation, reach)

    return define
