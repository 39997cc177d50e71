"""Real functions of x and y as shared trees: construction, differentiation and evaluation."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

_MOST_FOLDED_BITS = 4096  # a tower of powers must not be worked out in integers


class Expression:
    """One node. Equal trees are one object, so common subexpressions are evaluated once.

    `op` is "x", "y", "pi", "constant", "add", "multiply", "negate", "power" (of a base that is
    not 0), the name of a function of one argument, or one of two selections:

    - "branch" (s, below, at, above) picks by the sign of s;
    - "corner" (s, below, above) does too, where the sides differ by 2|s| at most.
    """

    __slots__ = ("__weakref__", "arguments", "has_x", "has_y", "height", "number", "op", "varies")

    def __init__(self, op: str, arguments: tuple["Expression", ...], number: Fraction) -> None:
        self.op, self.arguments, self.number = op, arguments, number
        self.has_x: bool = op == "x" or any(argument.has_x for argument in arguments)
        self.has_y: bool = op == "y" or any(argument.has_y for argument in arguments)
        self.varies = self.has_x or self.has_y
        self.height: int = 1 + max((argument.height for argument in arguments), default=0)

    def __add__(self, other: "Expression") -> "Expression":
        if self.op == other.op == "constant":
            return constant(self.number + other.number)
        if self is ZERO:
            return other
        if other is ZERO:
            return self
        return node("add", self, other)

    def __neg__(self) -> "Expression":
        if self.op == "constant":
            return constant(-self.number)
        return self.arguments[0] if self.op == "negate" else node("negate", self)

    def __sub__(self, other: "Expression") -> "Expression":
        return self + -other

    def __mul__(self, other: "Expression") -> "Expression":
        if self.op == other.op == "constant":
            product = self.number * other.number
            if (product.numerator * product.denominator).bit_length() < _MOST_FOLDED_BITS:
                return constant(product)
        if self is ONE:
            return other
        if other is ONE:
            return self
        if self is other and self.op == "negate":  # one node for a square, whatever the sign
            return self.arguments[0] * self.arguments[0]
        return node("multiply", self, other)

    def __truediv__(self, other: "Expression") -> "Expression":
        if other.op == "constant" and other.number:
            return self * constant(1 / other.number)
        return self * node("reciprocal", other)


def parts(expression: Expression) -> Iterator[Expression]:
    """Every node of the tree, once."""
    pending, seen = [expression], {expression}
    while pending:
        part = pending.pop()
        yield part
        fresh = [argument for argument in dict.fromkeys(part.arguments) if argument not in seen]
        seen.update(fresh)
        pending += fresh


_NODES: WeakValueDictionary[object, Expression] = WeakValueDictionary()


def node(op: str, *arguments: Expression, number: Fraction = Fraction(0)) -> Expression:
    """The one `Expression` with this operation and these arguments."""
    return _NODES.setdefault((op, arguments, number), Expression(op, arguments, number))


def constant(number: Fraction | int) -> Expression:
    return node("constant", number=Fraction(number))


X, Y, PI = node("x"), node("y"), node("pi")
ZERO, ONE, TWO = constant(0), constant(1), constant(2)


def substitute(expression: Expression, *, x: Expression, y: Expression) -> Expression:
    """The same tree, with these in the places of x and y."""
    return replace_parts(expression, {X: x, Y: y})


def replace_parts(
    expression: Expression, replacements: Mapping[Expression, Expression]
) -> Expression:
    """The same tree, with some varying parts replaced. Nothing is replaced within those."""
    known = dict(replacements)

    def replaced(part: Expression) -> Expression:
        if part.varies and part not in known:
            known[part] = node(part.op, *map(replaced, part.arguments))
        return known.get(part, part)

    return replaced(expression)


def _bell(u: Expression) -> Expression:
    """sigmoid′, in a form that keeps its relative accuracy in both tails."""
    return node("sigmoid", u) * node("sigmoid", -u)


def _gaussian(u: Expression) -> Expression:
    return TWO / node("sqrt", PI) * node("exp", -(u * u))


SLOPES: dict[str, Callable[[Expression], Expression]] = {
    "exp": lambda u: node("exp", u),
    "expm1": lambda u: node("exp", u),
    "log": lambda u: ONE / u,
    "log1p": lambda u: ONE / (ONE + u),
    "sqrt": lambda u: ONE / (TWO * node("sqrt", u)),
    "tanh": lambda u: constant(4) * _bell(TWO * u),
    "sigmoid": _bell,
    "softplus": lambda u: node("sigmoid", u),
    "erf": _gaussian,
    "erfc": lambda u: -_gaussian(u),
    "sin": lambda u: node("cos", u),
    "cos": lambda u: -node("sin", u),
    "atan": lambda u: ONE / (ONE + u * u),
    "reciprocal": lambda u: -((ONE / u) * (ONE / u)),
}


def differentiate(
    expression: Expression, passed_through: Mapping[Expression, Expression] | None = None
) -> Expression:
    """The derivative in x by the chain rule, with y held fixed.

    A *selector* is the first argument of a selection. Where one is 0, the result holds only if it
    is 0 all around x. `edges` finds the slope at the other such points.

    A part that is `passed_through` gets the slope of another one in place of its own.
    """
    known: dict[Expression, Expression] = {X: ONE}

    def times(factor: Expression, slope: Expression) -> Expression:
        return ZERO if slope is ZERO else factor * slope

    def rule(op: str, first: Expression, *rest: Expression) -> Expression:
        if op == "add":
            return slope_of(first) + slope_of(rest[0])
        if op == "negate":
            return -slope_of(first)
        if op == "multiply":
            return times(rest[0], slope_of(first)) + times(first, slope_of(rest[0]))
        if op == "power":
            relative = times(rest[0] / first, slope_of(first))
            relative += times(node("log", first), slope_of(rest[0]))
            return times(node("power", first, rest[0]), relative)
        if op == "branch":
            return node("branch", first, *map(slope_of, rest))
        if op == "corner":
            below, above = map(slope_of, rest)
            return node("branch", first, below, below, above)
        if op == "sqrt":  # its domain has an edge at 0
            inside = times(SLOPES[op](first), slope_of(first))
            return node("branch", first, inside, ZERO, inside)
        return times(SLOPES[op](first), slope_of(first))

    def slope_of(part: Expression) -> Expression:
        if passed_through and part in passed_through:
            return slope_of(passed_through[part])
        if part not in known:
            known[part] = rule(part.op, *part.arguments) if part.has_x else ZERO
        return known[part]

    return slope_of(expression)


class Imprecise(ArithmeticError):
    """The algebra cannot decide this at its precision."""


class Undefined(ArithmeticError):
    """The function has no real value here."""


Number = TypeVar("Number")
Evaluator = Callable[[Expression], Number]


class Algebra(Generic[Number]):
    """A kind of number in which expressions are evaluated. The numbers have +, * and unary -."""

    def __init__(self) -> None:
        self._constants: dict[Expression, Any] = {}

    def rational(self, number: Fraction) -> Number:
        raise NotImplementedError

    def pi(self) -> Number:
        raise NotImplementedError

    def apply(self, function: str, argument: Number) -> Number:
        raise NotImplementedError

    def sign(self, number: Number) -> int:
        """-1, 0 or 1, or raise `Imprecise`."""
        raise NotImplementedError

    def power(self, base: Number, exponent: Any) -> Number:
        return self.apply("exp", exponent * self.apply("log", base))

    def branch(self, value: Evaluator[Number], part: Expression) -> Number:
        selector, below, at, above = part.arguments
        return value({-1: below, 0: at, 1: above}[self.sign(value(selector))])

    def corner(self, value: Evaluator[Number], part: Expression) -> Number:
        selector, below, above = part.arguments
        return value(above if self.sign(value(selector)) > 0 else below)

    def at(self, x: Number, y: Number | None = None) -> Evaluator[Number]:
        """An evaluator at `x` and `y`. It never enters a branch that is not taken."""
        return self.given({X: x, Y: y})

    def given(self, values: Mapping[Expression, Number | None]) -> Evaluator[Number]:
        """An evaluator that starts from the values of the inputs, and of other varying parts."""
        varying: dict[Expression, Any] = dict(values)

        def value(part: Expression) -> Any:
            known = varying if part.varies else self._constants
            result = known.get(part)
            if result is not None:
                return result
            op, arguments = part.op, part.arguments
            if op == "multiply":
                result = value(arguments[0]) * value(arguments[1])
            elif op == "add":
                result = value(arguments[0]) + value(arguments[1])
            elif op == "negate":
                result = -value(arguments[0])
            elif op == "branch":
                result = self.branch(value, part)
            elif op == "corner":
                result = self.corner(value, part)
            elif op == "power":
                result = self.power(value(arguments[0]), value(arguments[1]))
            elif op == "constant":
                result = self.rational(part.number)
            elif op == "pi":
                result = self.pi()
            else:
                result = self.apply(op, value(arguments[0]))
            known[part] = result
            return result

        return value
