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

_COMPARISON, _SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(6)

# NumPy's and SciPy's names, where they are not the formula's.
_RENAMED = {"absolute": "abs", "fabs": "abs", "maximum": "max", "minimum": "min"} | {
    "arctan": "atan",
    "expit": "sigmoid",
}
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "^"} | {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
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
    return Symbol("pi" if operand == math.pi else repr(abs(float(operand))).removesuffix(".0"))


def _infix(operator: str, left: Any, right: Any) -> "Symbol":
    rank = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER}.get(operator, 0)
    first = _symbol(left).within(rank + (rank in (_POWER, _COMPARISON)))
    gap = " " * (rank <= _SUM)
    return Symbol(f"{first}{gap}{operator}{gap}{_symbol(right).within(rank + 1)}", rank)


def _call(name: str, *arguments: Any) -> "Symbol":
    name = _RENAMED.get(name, name)
    if name in _OPERATORS:
        return _infix(_OPERATORS[name], *arguments)
    rewritten: dict[str, Callable[..., Symbol]] = {
        "negative": lambda a: -a,
        "square": lambda a: a**2,
        "reciprocal": lambda a: 1 / a,
        "clip": lambda a, low, high: _call("min", _call("max", a, low), high),
        "logaddexp": lambda a, b: a + _call("softplus", b - a),
    }
    if name in rewritten:
        return rewritten[name](*arguments)
    if name not in FUNCTIONS:
        raise BadInput(f"a definition cannot use {name}: it has {', '.join(FUNCTIONS)}")
    ranks = [_COMPARISON if name == "where" else _SUM, *[_SUM] * (len(arguments) - 1)]
    texts = (_symbol(it).within(rank) for it, rank in zip(arguments, ranks, strict=True))
    return Symbol(f"{name}({', '.join(texts)})")


def _operator(operator: str, *, swapped: bool = False) -> Callable[["Symbol", Any], Any]:
    return lambda a, b: _infix(operator, b, a) if swapped else _infix(operator, a, b)


class Symbol:
    """A formula so far. It takes Python's operators, NumPy's functions, and `.erf()` and so on."""

    def __init__(self, text: str, rank: int = _ATOM) -> None:
        if len(text) > MAX_LENGTH:
            raise NotCovered(f"the definition's formula is over {MAX_LENGTH:,} characters")
        self.text, self.rank = text, rank

    def within(self, rank: int) -> str:
        if self.rank == _COMPARISON != rank:
            raise BadInput(f"the comparison {self.text[:40]} may only stand first in numpy.where")
        return self.text if self.rank >= rank else f"({self.text})"

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __pow__, __rpow__ = _operator("^"), _operator("^", swapped=True)
    __lt__, __le__, __gt__, __ge__ = (_operator(it) for it in ("<", "<=", ">", ">="))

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
        return _call(ufunc.__name__, *(it[()] if hasattr(it, "dtype") else it for it in inputs))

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
