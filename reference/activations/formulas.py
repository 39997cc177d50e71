"""The parser of formulas in x. Nothing here reaches `eval`."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple, NoReturn

from fpcheck.reference.activations.expressions import (
    ONE,
    PI,
    SLOPES,
    ZERO,
    Expression,
    X,
    constant,
    node,
)
from fpcheck.reference.activations.identities import stable_call, stable_sum
from fpcheck.reference.errors import BadInput, NotCovered

MAX_LENGTH = 2000
MAX_NESTING = 64
MAX_EXPONENT = 999
MAX_DECLARATIONS = 16

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE](?P<exponent>[+-]?[0-9]+))?)"
    r"|[A-Za-z_]\w*|\*\*|[<>=!]=|\S"
)
# The signs of a - b for which each comparison of a with b holds.
_COMPARISONS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}, "==": {0}, "!=": {-1, 1}}
FUNCTIONS = sorted({*SLOPES, "abs", "min", "max", "where"} - {"reciprocal"})
# Minus signs, dashes, crosses and dots, as pasted from a paper.
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00d7\u00b7\u22c5", "--***")

# What `; slope(0) = 0.5` and `; value(0) = 1` say: by quantity and point, a constant.
Declarations = dict[tuple[str, Fraction], Expression]


class _Token(NamedTuple):
    text: str
    column: int
    number: Fraction | None = None


def parse(text: str) -> tuple[Expression, Declarations]:
    """Parse a formula and its declarations. A decimal in it is that exact rational."""
    parser = _Parser(text, _simplified)
    expression, declarations = parser.sum(), parser.declarations()
    parser.expect("")
    return expression, declarations


def parse_as_written(text: str) -> Expression:
    """One node for each operation, under its own symbol or name, with nothing folded."""
    parser = _Parser(text, node)
    expression = parser.sum()
    parser.expect("")
    return expression


def _general_power(base: Expression, exponent: Expression) -> Expression:
    """A negative base takes whole exponents only, and 0 takes no negative one."""
    undefined = ONE / ZERO
    positive = node("power", base, exponent)
    negative = positive
    if exponent.op == "constant" and exponent.number.denominator == 1:
        size = node("power", -base, exponent)
        negative = -size if exponent.number % 2 else size
    at_zero = node("branch", exponent, undefined, ONE, ZERO)
    return node("branch", base, negative, at_zero, positive)


def _power(base: Expression, exponent: Expression) -> Expression:
    """A whole or half-whole power as products and a square root, which keep rationals exact."""
    number = exponent.number
    if exponent.op != "constant" or number.denominator > 2 or abs(number) > MAX_EXPONENT:
        return _general_power(base, exponent)
    if number < 0:
        return ONE / _power(base, -exponent)
    if number.denominator == 2:
        return _power(node("sqrt", base), constant(2 * number))
    if number == 0:
        return ONE
    half = _power(base, constant(number // 2))
    return half * half * base if number % 2 else half * half


def _quotient(dividend: Expression, divisor: Expression) -> Expression:
    if dividend.op == divisor.op == "constant" and divisor.number:
        return constant(dividend.number / divisor.number)
    return dividend / divisor


def _where(comparison: Expression, if_true: Expression, if_false: Expression) -> Expression:
    (difference,) = comparison.arguments
    true_signs = _COMPARISONS[comparison.op]
    choices = [if_true if sign in true_signs else if_false for sign in (-1, 0, 1)]
    return node("branch", difference, *choices)


_OPERATIONS: dict[str, Callable[..., Expression]] = {
    "+": stable_sum,
    "-": lambda a, b: stable_sum(a, -b),
    "*": lambda a, b: a * b,
    "/": _quotient,
    "**": _power,
    "negate": lambda a: -a,
    "abs": lambda a: node("corner", a, -a, a),
    "min": lambda a, b: node("corner", a - b, a, b),
    "max": lambda a, b: node("corner", a - b, b, a),
    "where": _where,
}


def _simplified(op: str, *operands: Expression) -> Expression:
    """An operation of the grammar, as the same real function in `Expression`'s own operations."""
    if op in _OPERATIONS:
        return _OPERATIONS[op](*operands)
    if op in _COMPARISONS:  # only `_where` ever sees this node
        left, right = operands
        return node(op, left - right)
    return stable_call(op, *operands)


class _Parser:
    """Recursive descent, with Python's precedence. `operate` makes the node of an operation."""

    def __init__(self, text: str, operate: Callable[..., Expression]) -> None:
        if len(text) > MAX_LENGTH:
            raise NotCovered(
                f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}"
            )
        self.text, self.operate = text.translate(_TYPOGRAPHY), operate
        self.tokens = [self._token(found) for found in _TOKEN.finditer(self.text)]
        self.tokens.append(_Token(text="", column=len(text) + 1))  # the end
        self.tokens.reverse()  # the next token is the last, so that `pop` takes it
        self.nesting = 0

    @staticmethod
    def _token(found: re.Match[str]) -> _Token:
        if abs(int(found["exponent"] or 0)) > MAX_EXPONENT:
            raise NotCovered(f"column {found.start() + 1}: exponents stop at {MAX_EXPONENT}")
        number = Fraction(found[0]) if found["number"] else None
        return _Token(text=found[0], column=found.start() + 1, number=number)

    def fail(self, wanted: str, token: _Token | None = None) -> NoReturn:
        token = token or self.tokens[-1]
        before = self.text[: token.column - 1][-24:]
        after = self.text[token.column - 1 :][:16]
        place = " ".join(f"{before} ⟨here⟩ {after}".split())
        found = repr(token.text[:40]) if token.text else "the end"
        raise BadInput(
            f"column {token.column} of the formula, {place!r}: expected {wanted}, found {found}"
        )

    def accept(self, *texts: str) -> str | None:
        """Take the next token if it is one of `texts`."""
        return self.tokens.pop().text if self.tokens[-1].text in texts else None

    def expect(self, text: str) -> None:
        if self.accept(text) is None:
            self.fail(repr(text) if text else "an operator or the end")

    def within_limits(self, expression: Expression) -> Expression:
        if max(self.nesting, expression.height) > MAX_NESTING:
            raise NotCovered(f"the formula nests deeper than {MAX_NESTING} operations")
        return expression

    def declarations(self) -> Declarations:
        found: Declarations = {}
        while self.accept(";") and self.tokens[-1].text:
            if len(found) == MAX_DECLARATIONS:
                raise NotCovered(f"a formula has at most {MAX_DECLARATIONS} declarations")
            quantity = self.accept("slope", "value") or self.fail("slope(x) = y or value(x) = y")
            self.expect("(")
            start = self.tokens[-1]
            point = self.sum()
            if point.op != "constant" or (quantity, point.number) in found:
                self.fail(f"a number at which no {quantity} is declared yet", start)
            self.expect(")")
            self.expect("=")
            start = self.tokens[-1]
            declared = self.sum()
            if declared.varies:
                self.fail("a constant", start)
            found[quantity, point.number] = declared
        return found

    def sum(self) -> Expression:
        total = self.product()
        while op := self.accept("+", "-"):
            total = self.within_limits(self.operate(op, total, self.product()))
        return total

    def product(self) -> Expression:
        total = self.signed()
        while op := self.accept("*", "/"):
            total = self.within_limits(self.operate(op, total, self.signed()))
        return total

    def signed(self) -> Expression:
        self.nesting += 1
        self.within_limits(X)  # checks the nesting before Python's own stack runs out
        if self.accept("+"):
            result = self.signed()
        elif self.accept("-"):
            result = self.operate("negate", self.signed())
        else:
            result = self.atom()
            if self.accept("**", "^"):
                result = self.operate("**", result, self.signed())
        self.nesting -= 1
        return self.within_limits(result)

    def atom(self) -> Expression:
        if (number := self.tokens[-1].number) is not None:
            self.tokens.pop()
            return constant(number)
        if self.accept("x"):
            return X
        if self.accept("pi"):
            return PI
        if self.accept("("):
            result = self.sum()
        elif function := self.accept(*FUNCTIONS):
            self.expect("(")
            result = self.call(function)
        elif self.tokens[-1].text.isidentifier():
            self.fail(f"x, pi, a number or a function ({' '.join(FUNCTIONS)})")
        else:
            self.fail("x, pi, a number or a function")
        self.expect(")")
        return result

    def next_argument(self) -> Expression:
        self.expect(",")
        return self.sum()

    def call(self, name: str) -> Expression:
        first = self.sum()
        if name == "where":
            comparison = self.accept(*_COMPARISONS) or self.fail("a comparison")
            condition = self.operate(comparison, first, self.sum())
            return self.operate(name, condition, self.next_argument(), self.next_argument())
        if name in ("min", "max"):
            return self.operate(name, first, self.next_argument())
        return self.operate(name, first)
