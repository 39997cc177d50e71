"""A map of float vectors: a weight-tied network, or a formula with every operation rounded."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.activations import get_activation
from fpcheck.reference.activations.expressions import Expression
from fpcheck.reference.activations.formulas import parse_as_written
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.arithmetic import operations
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.networks.engine import forward
from fpcheck.reference.networks.network import Network

Step = Callable[[Floats], Floats]

_ROUNDED = {"+": operations.add, "*": operations.multiply, "/": operations.divide}
_EXACT: dict[str, Any] = {
    "negate": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "where": np.where,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_POLES = {"log(x)": 0.0, "log1p(x)": -1.0}  # where IEEE 754 gives -∞


class Map(NamedTuple):
    """Takes (n, dimensions) states to their successors. A state has one zero and one NaN."""

    format: Format
    dimensions: int
    step: Step

    def __call__(self, states: Floats) -> Floats:
        with np.errstate(all="ignore"):
            after = np.broadcast_to(self.step(states), states.shape)
            return np.where(np.isnan(after), np.nan, after + 0.0)


def _function(formula: str, fmt: Format, x: Floats) -> Floats:
    """One real function, correctly rounded."""
    numbers, status = get_activation(formula, fmt).entries(x.ravel())
    if (unknown := status[0] == Status.UNKNOWN).any():
        raise NotCovered(f"{formula} cannot be rounded at x = {x.ravel()[unknown][0]}")
    values = numbers[0].reshape(x.shape)
    return np.where(x == _POLES.get(formula, math.nan), fmt.round(-math.inf), values)


def _power(part: Expression, fmt: Format) -> Step:
    base, exponent = part.arguments
    if base.varies and exponent.varies:
        raise NotCovered("a power needs a constant on one side; write exp(b*log(a))")
    fixed, other = (base, exponent) if exponent.varies else (exponent, base)
    number, operand = float(_compile(fixed, fmt)(np.zeros(()))), _compile(other, fmt)
    if not math.isfinite(number):
        raise BadInput(f"the constant side of a power is {number} in {fmt}")
    if fixed is exponent and number == 2:
        return lambda x: operations.multiply(fmt, value := operand(x), value)
    formula = f"({Fraction(number)})**x" if exponent.varies else f"x**({Fraction(number)})"
    return lambda x: _function(formula, fmt, operand(x))


def _compile(part: Expression, fmt: Format) -> Step:
    op = part.op
    if op == "x":
        return lambda x: x
    if op in ("constant", "pi"):
        is_pi = op == "pi"
        value = get_activation("pi", fmt).at(0.0).value if is_pi else fmt.round_exact(part.number)
        return lambda x: np.asarray(value)
    if op == "**":
        return _power(part, fmt)
    first, *others = (_compile(it, fmt) for it in part.arguments)
    if op == "-":
        return lambda x: operations.add(fmt, first(x), -others[0](x))
    if op in _ROUNDED:
        return lambda x: _ROUNDED[op](fmt, first(x), others[0](x))
    if op in _EXACT:
        return lambda x: np.asarray(_EXACT[op](first(x), *(it(x) for it in others)))
    return lambda x: _function(f"{op}(x)", fmt, first(x))


def get_map(source: str | Network, fmt: Format) -> Map:
    """A formula in x, or a network with as many outputs as inputs, rounded into a format."""
    if isinstance(source, str):
        return Map(fmt, 1, _compile(parse_as_written(source), fmt))
    if source.inputs != source.outputs:
        raise BadInput(
            f"a network is iterated on its own outputs, but this one takes {source.inputs} "
            f"numbers and gives {source.outputs}"
        )
    network = source.cast(fmt)
    return Map(fmt, network.inputs, lambda states: forward(network, states))
