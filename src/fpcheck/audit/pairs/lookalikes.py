"""The functions that a kernel may compute by mistake, in place of the formula."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from fpcheck.audit.pairs.judging import quantity_of
from fpcheck.reference.activations.definitions import define
from fpcheck.reference.activations.expressions import (
    Expression,
    X,
    Y,
    constant,
    differentiate,
    parts,
    replace_parts,
    substitute,
)
from fpcheck.reference.activations.functions import RealFunction
from fpcheck.reference.activations.operations import simplified

_MOST_CLAMPS = 4  # of which every subset is tried
_ACTIVATIONS = {
    "gelu": "gelu, the erf form of GELU",
    "gelu_tanh": "gelu_tanh, the tanh form of GELU",
    "quick_gelu": "quick_gelu, which is x·sigmoid(1.702·x)",
    "swish": "swish",
    "sigmoid": "sigmoid",
    "relu": "relu",
}


class Lookalike(NamedTuple):
    """`function` is one result of it, and `note` says in a sentence what the mistake is."""

    kind: str
    note: str
    function: RealFunction


class Limit(NamedTuple):
    """An input that the kernel seems to stop at `level`. `operation` is "min" or "max"."""

    variable: Expression
    operation: str
    level: float


def lookalikes(function: RealFunction, order: int, limits: Sequence[Limit]) -> Iterator[Lookalike]:
    """For the kernel's result number `order`. Within a kind, the simplest comes first."""
    plain = function.definition.plain

    def mistake(kind: str, note: str, expression: Expression) -> Lookalike:
        mistaken = quantity_of(function.with_expression(expression), order)
        return Lookalike(kind=kind, note=note, function=mistaken)

    if order:
        other = quantity_of(function, 3 - order)
        note = f"It is the derivative in {other.by}."
        yield Lookalike(kind="swapped-gradients", note=note, function=other)
    yield mistake("swapped-inputs", "It computes f(y, x).", substitute(plain, x=Y, y=X))

    for clamps in _subsets_of_clamps(plain):
        words = f"the clamp of {_in_words([_describe(clamp) for clamp in clamps])}"
        yield mistake("ignored-clamp", f"It ignores {words}.", _without(plain, clamps))
        if order:
            note = f"The gradient passes straight through {words}, where it should stop."
            slope = function.with_expression(_straight_through(plain, clamps, order))
            yield Lookalike(kind="ignored-clamp", note=note, function=slope)
    if limits:
        words = _in_words([(limit.variable.op, f"{limit.level:.4g}") for limit in limits])
        yield mistake(
            "undeclared-clamp", f"It seems to clamp {words}.", _with_limits(plain, limits)
        )
    for note, expression in _other_activations(plain):
        yield mistake("other-activation", note, expression)


def _clamps(plain: Expression) -> dict[Expression, Expression]:
    """Each choice between a constant and something that varies, and the latter."""
    found = {}
    for part in parts(plain):
        if part.op in ("branch", "corner"):
            choices = set(part.arguments[1:])
            varying = [choice for choice in choices if choice.varies]
            if len(choices) == 2 and len(varying) == 1:
                found[part] = varying[0]
    return found


def _subsets_of_clamps(plain: Expression) -> Iterator[dict[Expression, Expression]]:
    clamps = sorted(_clamps(plain).items(), key=lambda entry: _describe(entry[0]))
    sizes = range(1, len(clamps) + 1) if len(clamps) <= _MOST_CLAMPS else (1, len(clamps))
    for size in sizes:
        yield from map(dict, itertools.combinations(clamps, size))


def _describe(clamp: Expression) -> tuple[str, str]:
    """What is clamped, and where."""
    level = next(choice for choice in clamp.arguments[1:] if not choice.varies)
    place = f"{float(level.number):g}" if level.op == "constant" else "a constant"
    if clamp.has_x and clamp.has_y:
        return "a function of x and y", place
    name = "x" if clamp.has_x else "y"
    is_of_input = all(part in (X, Y) for part in _unclamped(clamp))
    return name if is_of_input else f"a function of {name}", place


def _in_words(clamps: Sequence[tuple[str, str]]) -> str:
    """As "x at 7, and y at -7 and 7"."""
    groups = itertools.groupby(clamps, key=lambda clamp: clamp[0])
    return ", and ".join(
        f"{subject} at {' and '.join(place for _, place in group)}" for subject, group in groups
    )


def _unclamped(part: Expression) -> list[Expression]:
    """What varies inside nested selections."""
    if part.op not in ("branch", "corner"):
        return [part]
    return [inner for choice in part.arguments[1:] if choice.varies for inner in _unclamped(choice)]


def _without(plain: Expression, clamps: Mapping[Expression, Expression]) -> Expression:
    """Inner clamps go first, as the outer ones hold them."""
    replacements: dict[Expression, Expression] = {}
    for clamp in sorted(clamps, key=lambda clamp: clamp.height):
        replacements[clamp] = replace_parts(clamps[clamp], replacements)
    return replace_parts(plain, replacements)


def _straight_through(
    plain: Expression, clamps: Mapping[Expression, Expression], order: int
) -> Expression:
    """The derivative if the clamps keep their values, but have a slope of 1."""
    if order == 1:
        return differentiate(plain, clamps)

    def swapped(expression: Expression) -> Expression:
        return substitute(expression, x=Y, y=X)

    swapped_clamps = {swapped(clamp): swapped(inside) for clamp, inside in clamps.items()}
    return swapped(differentiate(swapped(plain), swapped_clamps))


def _with_limits(plain: Expression, limits: Sequence[Limit]) -> Expression:
    clamped = {X: X, Y: Y}
    for variable, operation, level in limits:
        clamped[variable] = simplified(operation, clamped[variable], constant(Fraction(level)))
    return replace_parts(plain, clamped)


def _other_activations(plain: Expression) -> Iterator[tuple[str, Expression]]:
    """The formula with each usual activation in it replaced by each of the others."""
    present = set(parts(plain))
    for argument in (X, Y, *_clamps(plain)):
        calls = {name: substitute(define(name).plain, x=argument, y=Y) for name in _ACTIVATIONS}
        meant = next((name for name, call in calls.items() if call in present), None)
        for name, call in calls.items():
            if meant is not None and name != meant:
                note = f"In place of {meant} it computes {_ACTIVATIONS[name]}."
                yield note, replace_parts(plain, {calls[meant]: call})
