"""Python definitions of an activation: the function is called once on a symbol, to get a formula.

The formula is what gets cached and stored, so no file ever refers to the user's code.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from numbers import Real
from typing import Any, NoReturn

from fpcheck.reference.activations.formulas import FUNCTIONS, MAX_LENGTH
from fpcheck.reference.errors import BadInput, FpcheckError, NotCovered

# How tightly a formula's outermost operation binds. A lower rank needs brackets inside a higher.
_COMPARISON, _SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(6)
_RANKS = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER}

# NumPy's and SciPy's names, where they are not the formula's.
_RENAMED = {
    "absolute": "abs",
    "fabs": "abs",
    "maximum": "max",
    "minimum": "min",
    "arctan": "atan",
    "expit": "sigmoid",
}
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "power": "^",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
# NumPy's functions that a formula writes in other terms.
_REWRITTEN: dict[str, Callable[..., "Symbol"]] = {
    "negative": lambda a: -a,
    "square": lambda a: a**2,
    "reciprocal": lambda a: 1 / a,
    "clip": lambda a, low, high: _call("min", _call("max", a, low), high),
    "logaddexp": lambda a, b: a + _call("softplus", b - a),
}


def _symbol(operand: Any) -> "Symbol":
    if isinstance(operand, Symbol):
        return operand
    if not isinstance(operand, Real) or not math.isfinite(operand):
        raise BadInput(f"a definition cannot use {operand!r:.40}: it is no finite number")
    if operand < 0:
        return -_symbol(-operand)
    if isinstance(operand, int | Fraction):
        return Symbol(str(operand), _ATOM if operand.denominator == 1 else _PRODUCT)
    if operand == math.pi:
        return Symbol("pi")
    return Symbol(repr(abs(float(operand))).removesuffix(".0"))


def _infix(operator: str, left: Any, right: Any) -> "Symbol":
    rank = _RANKS.get(operator, _COMPARISON)
    groups_from_left = rank in (_SUM, _PRODUCT)
    left_text = _symbol(left).within(rank if groups_from_left else rank + 1)
    right_text = _symbol(right).within(rank + 1)
    if rank <= _SUM:
        return Symbol(f"{left_text} {operator} {right_text}", rank)
    return Symbol(f"{left_text}{operator}{right_text}", rank)


def _call(name: str, *arguments: Any) -> "Symbol":
    name = _RENAMED.get(name, name)
    if name in _OPERATORS:
        return _infix(_OPERATORS[name], *arguments)
    if name in _REWRITTEN:
        return _REWRITTEN[name](*arguments)
    if name not in FUNCTIONS:
        raise BadInput(f"a definition cannot use {name}: it has {', '.join(FUNCTIONS)}")
    first, *others = arguments
    texts = [_symbol(first).within(_COMPARISON if name == "where" else _SUM)]
    texts += [_symbol(argument).within(_SUM) for argument in others]
    return Symbol(f"{name}({', '.join(texts)})")


def _operator(operator: str) -> Callable[["Symbol", Any], Any]:
    return lambda symbol, other: _infix(operator, symbol, other)


def _reflected(operator: str) -> Callable[["Symbol", Any], Any]:
    return lambda symbol, other: _infix(operator, other, symbol)


def _unwrapped(operand: Any) -> Any:
    """The scalar in an array of no dimensions, which is how NumPy passes a constant."""
    return operand[()] if hasattr(operand, "dtype") else operand


class Symbol:
    """A formula so far. It takes Python's operators, NumPy's functions, and `.erf()` and so on."""

    def __init__(self, text: str, rank: int = _ATOM) -> None:
        if len(text) > MAX_LENGTH:
            raise NotCovered(f"the definition's formula is over {MAX_LENGTH:,} characters")
        self.text, self.rank = text, rank

    def within(self, rank: int) -> str:
        """The text, in brackets if it binds less tightly than `rank`."""
        if self.rank == _COMPARISON and rank != _COMPARISON:
            raise BadInput(f"the comparison {self.text[:40]} may only stand first in numpy.where")
        return self.text if self.rank >= rank else f"({self.text})"

    __add__, __radd__ = _operator("+"), _reflected("+")
    __sub__, __rsub__ = _operator("-"), _reflected("-")
    __mul__, __rmul__ = _operator("*"), _reflected("*")
    __truediv__, __rtruediv__ = _operator("/"), _reflected("/")
    __pow__, __rpow__ = _operator("^"), _reflected("^")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))

    def __eq__(self, other: Any) -> Any:
        return _infix("==", self, other)

    def __ne__(self, other: Any) -> Any:
        return _infix("!=", self, other)

    def __neg__(self) -> "Symbol":
        return Symbol(f"-{self.within(_SIGNED)}", _SIGNED)

    def __abs__(self) -> "Symbol":
        return _call("abs", self)

    def __bool__(self) -> NoReturn:
        raise BadInput("a definition cannot branch on x: use numpy.where, maximum or minimum")

    def __float__(self) -> NoReturn:
        raise BadInput("a definition cannot turn x into a float: use numpy's functions, not math's")

    def __getattr__(self, name: str) -> Callable[..., "Symbol"]:
        if name not in (*FUNCTIONS, "clip"):
            raise AttributeError(f"x has no {name}")
        return lambda *others: _call(name, self, *others)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> "Symbol":
        return _call(ufunc.__name__, *map(_unwrapped, inputs))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "Symbol":
        return _call(function.__name__, *inputs, *options.values())


def formula_of(
    definition: Callable[[Any], Any],
    *,
    slopes: Mapping[float, float] | None = None,
    values: Mapping[float, float] | None = None,
) -> str:
    """The formula of a Python function of x. `slopes` and `values` declare σ′ and σ at points.

    A float stands for the decimal that it prints as, and `math.pi` for π.
    """
    try:
        parts = [_symbol(definition(Symbol("x"))).within(_SUM)]
    except FpcheckError:
        raise
    except Exception as error:
        raise BadInput(f"the definition raised {type(error).__name__}: {error}") from None
    for quantity, declared in (("value", values), ("slope", slopes)):
        for point, number in (declared or {}).items():
            parts.append(f"{quantity}({_symbol(point).text}) = {_symbol(number).text}")
    return "; ".join(parts)
