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
            return np.where(np.isnan(after), np.nan, after + 0.0)  # -0 + 0 is +0


def _function(formula: str, fmt: Format, x: Floats) -> Floats:
    """One real function, correctly rounded."""
    numbers, status = get_activation(formula, fmt).entries(x.ravel())
    unknown = status[0] == Status.UNKNOWN
    if unknown.any():
        raise NotCovered(f"{formula} cannot be rounded at x = {x.ravel()[unknown][0]}")
    values = numbers[0].reshape(x.shape)
    return np.where(x == _POLES.get(formula, math.nan), fmt.round(-math.inf), values)


def _power(part: Expression, fmt: Format) -> Step:
    """A power, of which one side must be constant. A square is one rounded product."""
    base, exponent = part.arguments
    if base.varies and exponent.varies:
        raise NotCovered("a power needs a constant on one side; write exp(b*log(a))")
    if exponent.varies:
        constant = _constant_side(base, fmt)
        formula, operand = f"({constant})**x", _compile(exponent, fmt)
    else:
        constant = _constant_side(exponent, fmt)
        formula, operand = f"x**({constant})", _compile(base, fmt)
        if constant == 2:
            return lambda x: _square(fmt, operand(x))
    return lambda x: _function(formula, fmt, operand(x))


def _constant_side(part: Expression, fmt: Format) -> Fraction:
    number = float(_compile(part, fmt)(np.zeros(())))
    if not math.isfinite(number):
        raise BadInput(f"the constant side of a power is {number} in {fmt}")
    return Fraction(number)


def _square(fmt: Format, values: Floats) -> Floats:
    return operations.multiply(fmt, values, values)


def _constant(value: float) -> Step:
    return lambda x: np.asarray(value)


def _compile(part: Expression, fmt: Format) -> Step:
    """A function that evaluates the expression, and rounds after each operation."""
    op = part.op
    if op == "x":
        return lambda x: x
    if op == "constant":
        return _constant(fmt.round_exact(part.number))
    if op == "pi":
        return _constant(get_activation("pi", fmt).at(0.0).value)
    if op == "**":
        return _power(part, fmt)
    operands = [_compile(argument, fmt) for argument in part.arguments]
    if op == "-":
        return lambda x: operations.add(fmt, operands[0](x), -operands[1](x))
    if op in _ROUNDED:
        return lambda x: _ROUNDED[op](fmt, operands[0](x), operands[1](x))
    if op in _EXACT:
        return lambda x: np.asarray(_EXACT[op](*(operand(x) for operand in operands)))
    return lambda x: _function(op, fmt, operands[0](x))


def get_map(source: str | Network, fmt: Format) -> Map:
    """A formula in x, or a network with as many outputs as inputs, rounded into a format."""
    if isinstance(source, str):
        return Map(format=fmt, dimensions=1, step=_compile(parse_as_written(source), fmt))
    if source.inputs != source.outputs:
        raise BadInput(
            f"a network is iterated on its own outputs, but this one takes {source.inputs} "
            f"numbers and gives {source.outputs}"
        )
    network = source.cast(fmt)
    return Map(format=fmt, dimensions=network.inputs, step=lambda states: forward(network, states))
