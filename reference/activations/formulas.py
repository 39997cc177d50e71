"""The parser of formulas in x and y. Nothing here reaches `eval`."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from fractions import Fraction
from typing import NamedTuple, NoReturn

from fpcheck.reference.activations import built_ins
from fpcheck.reference.activations.expressions import PI, SLOPES, Expression, X, Y, constant, node
from fpcheck.reference.activations.operations import COMPARISONS, MAX_EXPONENT, simplified
from fpcheck.reference.errors import BadInput, NotCovered

MAX_LENGTH = 2000
MAX_NESTING = 64
MAX_DECLARATIONS = 16

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE](?P<exponent>[+-]?[0-9]+))?)"
    r"|[A-Za-z_]\w*|\*\*|[<>=!]=|\"\w*\"|'\w*'|\S"
)
FUNCTIONS = sorted({*SLOPES, "abs", "min", "max", "rsqrt", "where"} - {"reciprocal"})
# Minus signs, dashes, crosses and dots, as pasted from a paper.
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00d7\u00b7\u22c5", "--***")

# What `; slope(0) = 0.5` and `; value(0) = 1` say: by quantity and point, a constant.
Declarations = dict[tuple[str, Fraction], Expression]


_INPUTS = {"x": X, "y": Y}


class _Token(NamedTuple):
    text: str
    column: int
    number: Fraction | None = None


def parse(text: str) -> tuple[Expression, Declarations]:
    """Parse a formula and its declarations. A decimal in it is that exact rational."""
    parser = _Parser(text, _INPUTS)
    expression, declarations = parser.sum(), parser.declarations()
    parser.expect("")
    return expression, declarations


def parse_as_written(text: str) -> Expression:
    """One node for each operation, under its own symbol or name, with nothing folded.

    The `op` of a function or a built-in is its formula in x, such as `leaky_relu(x, 0.2)`.
    """
    parser = _LiteralParser(text, _INPUTS)
    expression = parser.sum()
    parser.expect("")
    require_one_input(expression, text)
    return expression


def require_one_input(expression: Expression, text: str) -> None:
    if expression.has_y:
        shown = " ".join(text.split())[:40]
        raise BadInput(f"{shown!r} has a second input, y, but a function of x alone is needed here")


class _Parser:
    """Recursive descent, with Python's precedence. `names` holds what x and y stand for."""

    def __init__(self, text: str, names: Mapping[str, Expression]) -> None:
        if len(text) > MAX_LENGTH:
            raise NotCovered(
                f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}"
            )
        self.text, self.names = text.translate(_TYPOGRAPHY), names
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

    def operate(self, op: str, *operands: Expression) -> Expression:
        return simplified(op, *operands)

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
        token = self.tokens[-1]
        if token.number is not None:
            self.tokens.pop()
            return constant(token.number)
        if self.accept("pi"):
            return PI
        # A parameter may have the name of a function, as `min` has in `clamp`.
        is_called = token.text in FUNCTIONS and self.is_followed_by("(")
        if token.text in self.names and not is_called:
            return self.names[self.tokens.pop().text]
        if self.accept("("):
            result = self.sum()
        else:
            name = self.function_name()
            self.expect("(")
            result = self.call(name)
        self.expect(")")
        return result

    def is_followed_by(self, text: str) -> bool:
        """Whether the token after the next one is `text`."""
        return len(self.tokens) > 1 and self.tokens[-2].text == text

    def function_name(self) -> str:
        """Take the name of a function, or any name of a built-in."""
        if function := self.accept(*FUNCTIONS):
            return function
        text = self.tokens[-1].text
        if not text.isidentifier():
            self.fail("x, pi, a number or a function")
        key = built_ins.name_key(text)
        if key not in built_ins.NAMES:
            close = get_close_matches(key[:40], built_ins.NAMES, n=1)
            example = built_ins.NAMES[close[0]] if close else "gelu"
            functions = " ".join(FUNCTIONS)
            self.fail(f"x, pi, a number, a built-in such as {example}, or a function ({functions})")
        self.tokens.pop()
        return built_ins.NAMES[key]

    def next_argument(self) -> Expression:
        self.expect(",")
        return self.sum()

    def call(self, name: str) -> Expression:
        first = self.sum()
        if name == "where":
            comparison = self.accept(*COMPARISONS) or self.fail("a comparison")
            condition = self.operate(comparison, first, self.sum())
            return self.operate(name, condition, self.next_argument(), self.next_argument())
        if name in ("min", "max"):
            return self.operate(name, first, self.next_argument())
        if name == "abs":
            return self.operate(name, first)
        return self.apply(name, first)

    def apply(self, name: str, argument: Expression) -> Expression:
        """A function or a built-in of `argument`, with the parameters that come next."""
        name, given = self.parameters(name)
        if name == "rsqrt":
            return self.operate("/", constant(Fraction(1)), self.operate("sqrt", argument))
        if name in FUNCTIONS and not given:
            return self.operate(name, argument)
        variant = built_ins.variant_for(name, given)
        if variant is None:
            missing = [key for key in built_ins.parameter_names(name) if key not in given]
            self.fail(f"{name}'s parameter {missing[0]}")
        names = {"x": argument, **given}
        for key, default in variant.parameters.items():
            if key not in given and default is not None:
                names[key] = _Parser(default, {}).sum()
        return _Parser(variant.formula, names).sum()

    def parameters(self, name: str) -> tuple[str, dict[str, Expression]]:
        """The built-in that is meant, and the parameters given to it. `None` leaves one out."""
        remaining = built_ins.parameter_names(name)
        given = {}
        has_keyword = False
        while remaining and self.accept(","):
            has_keyword |= self.is_followed_by("=")
            key = self.keyword(name, remaining) if has_keyword else remaining[0]
            remaining.remove(key)
            if key == "approximate":
                name = self.form_of_gelu()
            elif not self.accept("None"):
                given[key] = self.sum()
        if self.tokens[-1].text == ",":
            self.fail(f"')', as {name} takes no more arguments")
        return name, given

    def keyword(self, name: str, remaining: list[str]) -> str:
        key = self.accept(*remaining) or self.fail(f"{name}'s parameter {' or '.join(remaining)}")
        self.expect("=")
        return key

    def form_of_gelu(self) -> str:
        word = self.tokens[-1].text.strip("'\"")
        if word not in built_ins.GELU_FORMS:
            self.fail("'tanh' or 'none'")
        self.tokens.pop()
        return built_ins.GELU_FORMS[word]


class _LiteralParser(_Parser):
    """Keeps each operation as it is written."""

    def operate(self, op: str, *operands: Expression) -> Expression:
        return node(op, *operands)

    def apply(self, name: str, argument: Expression) -> Expression:
        start = self.tokens[-1]
        _, given = self.parameters(name)
        if any(parameter.varies for parameter in given.values()):
            self.fail("constant parameters", start)
        parameters = self.text[start.column - 1 : self.tokens[-1].column - 1]
        return node(f"{name}(x{parameters})", argument)
