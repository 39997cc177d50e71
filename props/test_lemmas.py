"""Each lemma of props/lemmas/, run three ways from its one text: proved, enumerated and sampled."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fpcheck.harness import failures
from fpcheck.harness.checks import Cell, check
from fpcheck.harness.claims import Case, Claim, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.harness.jobs import JobKind
from fpcheck.harness.results import Result
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import Heading
from fpcheck.harness.scope import Scope
from fpcheck.props.lemmas import CATALOGUE, label, look_up
from fpcheck.props.solver import Lemma, exhaust, prove
from fpcheck.props.solver.numeric import first_failure
from fpcheck.reference import Format, get_format
from fpcheck.strategies import floats, ties

SMALL_FORMATS = ("e4m3", "e5m2", "e4m3fn")
WIDE_FORMATS = ("float16", "bfloat16", "float32", "float64")
MOST_ENUMERATED_BITS = 21

# Each variable also takes these, so that narrow premises (a power of two, nearly 1/m) are met.
PLAIN_NUMBERS = (0.0, 1.0, 0.5, 1.5)


class Instance(NamedTuple):
    """A lemma in a format for which it is stated."""

    lemma: Lemma
    format: Format


def instances(scope: Scope, formats: Sequence[Format]) -> list[Instance]:
    """If activations are named, the lemmas about other ones are left out."""
    chosen = []
    for lemma in CATALOGUE:
        if scope.activations and lemma.activation and lemma.activation not in scope.activations:
            continue
        chosen += [Instance(lemma, fmt) for fmt in formats if lemma.applies(fmt)]
    return chosen


def cell_of(instance: Instance, seconds: float = 0) -> Cell:
    lemma, fmt = instance
    return Cell(
        label=f"{label(lemma)}-{fmt}",
        subject=instance,
        format=fmt.name,
        activation=lemma.activation,
        seconds=seconds,
        statement=lemma.name,
        summary=lemma.summary,
    )


def within_the_solvers_reach(scope: Scope) -> Iterable[Cell]:
    """The wide formats wait for a night."""
    is_night = math.isinf(scope.effort)
    formats = scope.formats_or(SMALL_FORMATS + WIDE_FORMATS if is_night else SMALL_FORMATS)
    for instance in instances(scope, formats):
        bits = instance.format.bits
        if instance.lemma.is_within_reach(instance.format):
            yield cell_of(instance, seconds=bits / 2 if bits > 8 else 0)


def small_enough_to_list(scope: Scope) -> Iterable[Cell]:
    """Lemmas of three variables fit e4m2, and those with a counterexample need a long exponent."""
    chosen = instances(scope, scope.formats_or(SMALL_FORMATS))
    if not scope.formats:
        for instance in instances(scope, [get_format("e4m2")]):
            if len(instance.lemma.variables) == 3:
                chosen.append(instance)
        for instance in instances(scope, [get_format("e6m2"), get_format("e6m3")]):
            if instance.lemma.counterexample:
                chosen.append(instance)
    for instance in chosen:
        if instance.format.bits * len(instance.lemma.variables) <= MOST_ENUMERATED_BITS:
            yield cell_of(instance)


def true_lemmas_in_wide_formats(scope: Scope) -> Iterable[Cell]:
    """A night spends little on sampling one that it also proves."""
    for instance in instances(scope, scope.formats_or(WIDE_FORMATS)):
        if not (instance.lemma.false or instance.lemma.counterexample):
            is_proved = instance.lemma.is_within_reach(instance.format)
            yield replace(cell_of(instance), night_effort=0.25 if is_proved else 1.0)


@st.composite
def numbers_for(draw: st.DrawFn, instance: Instance) -> Case:
    """A number for each variable. The first two may be a tie, or neighbours."""
    lemma, fmt = instance
    numbers = floats(fmt)
    neighbours = numbers.map(lambda x: (x, fmt.next_down(x) if x > 0 else fmt.next_up(x)))
    pairs = st.tuples(numbers, numbers) | ties(fmt) | ties(fmt, operation="multiply") | neighbours
    drawn = [*draw(pairs), *(draw(numbers) for _ in lemma.variables[2:])]
    values = dict(zip(lemma.variables, drawn, strict=False))
    return {"name": label(lemma), "fmt": fmt, "values": values}


@for_all(
    "lemma", over=true_lemmas_in_wide_formats, examples=20, cases=numbers_for, cross_check=True
)
def test_sampling(name: str, fmt: Format, values: Mapping[str, float]) -> int:
    """The lemma holds whichever variable takes whichever of `values`, or a plain number.

    It counts the inputs that met the lemma's premises.
    """
    (lemma,) = look_up(name)
    axes = [[*values.values(), *PLAIN_NUMBERS] for _ in lemma.variables]
    columns = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    witness, met = first_failure(lemma, fmt, dict(zip(lemma.variables, columns, strict=True)))
    if witness:
        raise Refuted(f"false at {witness}", **witness)
    return met


def expect(runner: Runner, instance: Instance, result: Result) -> None:
    """A witness against a true lemma is saved as a case of `test_sampling`."""
    if not result.witness:
        runner.expect(result)
        return
    values = {variable: float.fromhex(text) for variable, text in result.witness.items()}
    case = {"name": label(instance.lemma), "fmt": instance.format, "values": values}
    heading = Heading(result.statement, result.format, result.activation)
    runner.expect(result, failures.with_case(Claim("lemma", test_sampling), case, heading))


@check(over=within_the_solvers_reach, kind=JobKind.ONCE)
def test_proof(runner: Runner, instance: Instance) -> None:
    seconds = runner.scope.solver_seconds
    expect(runner, instance, prove(instance.lemma, instance.format, seconds=seconds))


@check(over=small_enough_to_list, kind=JobKind.ONCE, cross_check=True)
def test_enumeration(runner: Runner, instance: Instance) -> None:
    expect(runner, instance, exhaust(instance.lemma, instance.format))
