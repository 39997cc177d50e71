"""Real activations: a formula, and the derivative that the program takes of it."""

from dataclasses import dataclass, field
from functools import lru_cache

from fpcheck.reference.activations.expressions import Expression, differentiate
from fpcheck.reference.activations.formulas import parse
from fpcheck.reference.errors import BadInput

BUILT_IN = {
    "relu": "max(x, 0)",
    "elu": "where(x > 0, x, expm1(x))",
    "gelu": "x*erfc(-x/sqrt(2))/2",
    "swish": "x*sigmoid(x)",
    "sigmoid": "sigmoid(x)",
    "tanh": "tanh(x)",
}
THEOREM_ACTIVATIONS = tuple(BUILT_IN)
_ALIASES = {"silu": "swish"}


@dataclass(frozen=True)
class Activation:
    """A real function and its derivative. `name` is a built-in's name, or else the formula."""

    name: str
    formula: str
    value: Expression = field(compare=False, repr=False)
    slope: Expression = field(compare=False, repr=False)


@lru_cache(maxsize=256)
def define(text: str) -> Activation:
    """A built-in by name, or a formula in x."""
    text = " ".join(text.split())
    name = _ALIASES.get(text.lower(), text.lower())
    if name not in BUILT_IN and text.isidentifier() and text not in ("x", "pi"):
        known = ", ".join(BUILT_IN)
        raise BadInput(f"unknown activation {text[:40]!r}: use {known}, or a formula in x")
    formula = BUILT_IN.get(name, text)
    value = parse(formula)
    return Activation(name if name in BUILT_IN else text, formula, value, differentiate(value))
