"""Real activations: a formula, and the derivative that the program takes of it."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from fractions import Fraction
from functools import lru_cache

from fpcheck.reference.activations.expressions import Expression, X, constant, differentiate, node
from fpcheck.reference.activations.formulas import parse
from fpcheck.reference.errors import BadInput

THEOREM_ACTIVATIONS = ("relu", "elu", "gelu", "swish", "sigmoid", "tanh")
BUILT_IN = {
    "relu": "max(x, 0)",
    "elu": "where(x > 0, x, expm1(x))",
    "gelu": "x*erfc(-x/sqrt(2))/2",
    "swish": "x*sigmoid(x)",
    "sigmoid": "sigmoid(x)",
    "tanh": "tanh(x)",
    "leaky_relu": "max(x, 0.01*x)",
    "relu6": "min(max(x, 0), 6)",
    "squared_relu": "max(x, 0)^2",
    "selu": "1.0507009873554804934193349852946"
    "*where(x > 0, x, 1.6732632423543772848170429916717*expm1(x))",
    "celu": "max(x, 0) + min(expm1(x), 0)",
    "softplus": "softplus(x)",
    "softsign": "x/(1 + abs(x))",
    "mish": "x*tanh(softplus(x))",
    "hardswish": "x*min(max(x + 3, 0), 6)/6",
    "hardsigmoid": "min(max(x + 3, 0), 6)/6",
    "gelu_tanh": "x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x^3)))/2",
    "sin": "sin(x)",
}
# Names match whatever their case, and with or without "_", "-" and spaces.
_NAMES = {name.replace("_", ""): name for name in BUILT_IN} | {
    "silu": "swish",
    "relu2": "squared_relu",
    "relusquared": "squared_relu",
    "hardsilu": "hardswish",
    "tanhgelu": "gelu_tanh",
    "gelunew": "gelu_tanh",
}


@dataclass(frozen=True)
class Activation:
    """A real function and its derivative. `name` is a built-in's name, or else the formula.

    `plain` is the formula without what it declares at single points.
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


@lru_cache(maxsize=256)
def define(text: str) -> Activation:
    """A built-in by name, or a formula in x. Either may go on with `; slope(0) = 0.5`."""
    head, semicolon, tail = text.partition(";")
    built_in = _built_in_named(head.strip())
    formula = BUILT_IN[built_in] + semicolon + tail if built_in else text
    plain, declarations = parse(formula)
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


def _built_in_named(text: str) -> str | None:
    """The built-in that `text` names, or None if it is a formula. An unknown name is refused."""
    key = re.sub(r"[-_\s]", "", text.lower())
    if text[:1].isalpha() and key in _NAMES:
        return _NAMES[key]
    if not text.isidentifier() or key in ("x", "pi"):
        return None
    close = get_close_matches(key[:40], _NAMES, n=1)
    advice = f"did you mean {_NAMES[close[0]]}? Use" if close else "use"
    raise BadInput(
        f"unknown activation {text[:40]!r}: {advice} {', '.join(BUILT_IN)}, or a formula in x"
    )
