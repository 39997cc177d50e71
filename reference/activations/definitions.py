"""Real activations: a formula, and the derivative that the program takes of it."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from fractions import Fraction
from functools import lru_cache

from fpcheck.reference.activations.built_ins import (
    BUILT_IN,
    GATED,
    NAMES,
    VARIANTS,
    name_key,
    parameter_names,
)
from fpcheck.reference.activations.expressions import Expression, X, constant, differentiate, node
from fpcheck.reference.activations.formulas import parse, require_one_input
from fpcheck.reference.errors import BadInput

THEOREM_ACTIVATIONS = ("relu", "elu", "gelu", "swish", "sigmoid", "tanh")


@dataclass(frozen=True)
class Activation:
    """A real function and its derivative. `name` is a built-in's name, or else the formula.

    `plain` is the formula without what it declares at single points. If it has a second input y,
    `slope` is the partial derivative in x.
    """

    name: str
    formula: str
    plain: Expression = field(compare=False, repr=False)
    value: Expression = field(compare=False, repr=False)
    slope: Expression = field(compare=False, repr=False)
    declared_slopes: frozenset[Fraction] = field(compare=False, repr=False)
    declared_values: frozenset[Fraction] = field(compare=False, repr=False)


def _except_at(point: Fraction, there: Expression, elsewhere: Expression) -> Expression:
    return node("branch", X - constant(point), elsewhere, there, elsewhere)


def define(text: str) -> Activation:
    """A built-in by name, or a formula in x. Either may go on with `; slope(0) = 0.5`."""
    definition = define_in_x_and_y(text)
    require_one_input(definition.plain, text)
    return definition


@lru_cache(maxsize=256)
def define_in_x_and_y(text: str) -> Activation:
    """As `define`, but the formula may have a second input."""
    head, semicolon, tail = text.partition(";")
    built_in = _built_in_named(head.strip())
    formula = (BUILT_IN | GATED)[built_in] + semicolon + tail if built_in else text
    plain, declarations = parse(formula)
    if declarations and plain.has_y:
        raise BadInput("a formula in x and y declares no points: write them with where(...)")
    if not plain.varies:
        _refuse_call_without_x(head)
    value, slope = plain, differentiate(plain)
    for (quantity, point), declared in declarations.items():
        if quantity == "value":
            value = _except_at(point, declared, value)
        else:
            slope = _except_at(point, declared, slope)
            # Mark the point in the value too, so that no polynomial is fitted across it.
            value = _except_at(point, value, value)
    formula = " ".join(formula.split())
    return Activation(
        name=built_in if built_in and not tail else formula,
        formula=formula,
        plain=plain,
        value=value,
        slope=slope,
        declared_slopes=frozenset(point for quantity, point in declarations if quantity == "slope"),
        declared_values=frozenset(point for quantity, point in declarations if quantity == "value"),
    )


def _refuse_call_without_x(constant_formula: str) -> None:
    """`leaky_relu(0.2)` is a constant, but whoever writes it means the parameter."""
    call = re.fullmatch(r"\s*(\w+)\s*\(([^()]*)\)\s*", constant_formula)
    if call and (name := NAMES.get(name_key(call[1]))) in VARIANTS:
        arguments = " ".join(call[2].split())[:40]
        raise BadInput(f"{name}({arguments}) has no x in it: write {name}(x, {arguments})")


def _built_in_named(text: str) -> str | None:
    """The built-in that `text` names, or None if it is a formula. An unknown name is refused."""
    key = name_key(text)
    if text[:1].isalpha() and key in NAMES:
        name = NAMES[key]
        if name not in BUILT_IN | GATED:
            call = f"{name}(x, {', '.join(parameter_names(name))})"
            raise BadInput(f"{name} has no default parameters: write {call}, with numbers for them")
        return name
    if not text.isidentifier() or key in ("x", "y", "pi"):
        return None
    close = get_close_matches(key[:40], NAMES, n=1)
    advice = f"did you mean {NAMES[close[0]]}? Use" if close else "use"
    raise BadInput(
        f"unknown activation {text[:40]!r}: {advice} {', '.join(BUILT_IN)}, or a formula in x"
    )
