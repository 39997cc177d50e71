"""A formula as one quotient of polynomials, in which terms that cancel exactly are gone.

The variables of the polynomials are *atoms*: the inputs, exponentials, and calls that algebra
cannot open. So the slope of `x - log(exp(x) + exp(x))` is plainly 0, which no enclosure can show.
A normal form equals its formula wherever that has a value, but may have values elsewhere too.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx

from fpcheck.reference.activations.expressions import (
    ONE,
    PI,
    ZERO,
    Algebra,
    Evaluator,
    Expression,
    Imprecise,
    X,
    Y,
    constant,
    node,
)
from fpcheck.reference.activations.identities import stable_sum
from fpcheck.reference.activations.operations import simplified

Polynomial = Any  # an `fmpq_mpoly`

# Past these sizes the algebra would cost more than it saves.
_MOST_ATOMS = 16
_MOST_TERMS = 64
_MOST_DEGREE = 24
_MOST_MULTIPLE = 4  # exp(k·u) is a power of exp(u) up to this k

_RING: Any = fmpq_mpoly_ctx.get(("atom", _MOST_ATOMS), "lex")


def _fraction(number: Any) -> Fraction:
    return Fraction(int(number.p), int(number.q))


class Ratio:
    """A quotient of polynomials in lowest terms."""

    def __init__(self, numerator: Polynomial, denominator: Polynomial) -> None:
        if denominator.is_zero():
            raise Imprecise
        common = numerator.gcd(denominator)
        self.numerator, self.denominator = numerator / common, denominator / common
        for polynomial in (self.numerator, self.denominator):
            if len(polynomial) > _MOST_TERMS or polynomial.total_degree() > _MOST_DEGREE:
                raise Imprecise

    @classmethod
    def of(cls, number: Fraction | int) -> "Ratio":
        return cls(_RING.constant(fmpq(number.numerator, number.denominator)), _RING.constant(1))

    def leading_coefficient(self) -> Fraction:
        if self.numerator.is_zero():
            return Fraction(0)
        return _fraction(self.numerator.coeffs()[0] / self.denominator.coeffs()[0])

    def is_constant(self) -> bool:
        return bool(self.numerator.is_constant() and self.denominator.is_constant())

    def __neg__(self) -> "Ratio":
        return Ratio(-self.numerator, self.denominator)

    def __add__(self, other: "Ratio") -> "Ratio":
        numerator = self.numerator * other.denominator + other.numerator * self.denominator
        return Ratio(numerator, self.denominator * other.denominator)

    def __mul__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.numerator * other.numerator, self.denominator * other.denominator)

    def __pow__(self, power: int) -> "Ratio":
        if power < 0:
            return Ratio(self.denominator**-power, self.numerator**-power)
        return Ratio(self.numerator**power, self.denominator**power)


class NormalForms(Algebra[Ratio]):
    """For a group of points. `sign_of` gives the sign that an expression has at all of them."""

    def __init__(self, sign_of: Callable[[Expression], int]) -> None:
        super().__init__()
        self._sign_of = sign_of
        self._atoms: list[Expression] = []
        self._exponents: dict[int, Ratio] = {}  # of each atom that is an exponential, by its place
        self._zeros: list[Polynomial] = []  # sin² + cos² - 1 for each angle, and sqrt(u)² - u

    def quotient(self, expression: Expression) -> tuple[Expression, Expression]:
        """The numerator and the denominator of the normal form."""
        ratio = self.at(self._atom(X), self._atom(Y))(expression)
        numerator = ratio.numerator
        for zero in self._zeros:
            numerator = min(numerator, numerator % zero, key=len)
        return self._factored(numerator), self._factored(ratio.denominator)

    def rational(self, number: Fraction) -> Ratio:
        return Ratio.of(number)

    def pi(self) -> Ratio:
        return self._atom(PI)

    def branch(self, value: Evaluator[Ratio], part: Expression) -> Ratio:
        selector, below, at, above = part.arguments
        return value({-1: below, 0: at, 1: above}[self._sign_of(selector)])

    def corner(self, value: Evaluator[Ratio], part: Expression) -> Ratio:
        selector, below, above = part.arguments
        return value(above if self._sign_of(selector) > 0 else below)

    def power(self, base: Ratio, exponent: Ratio) -> Ratio:
        return self._atom(node("power", self._expression(base), self._expression(exponent)))

    def apply(self, function: str, argument: Ratio) -> Ratio:
        one = Ratio.of(1)
        if function == "reciprocal":
            return argument**-1
        if function == "exp":
            return self._exp(argument)
        if function == "expm1":
            return self._exp(argument) + -one
        if function == "sigmoid":
            return (one + self._exp(-argument)) ** -1
        if function == "tanh":
            return Ratio.of(2) * self.apply("sigmoid", argument + argument) + -one
        if function == "log":
            return self._log(argument)
        if function == "log1p":
            return self._log(one + argument)
        if function == "softplus":
            return self._log(one + self._exp(argument))
        if function in ("sin", "cos"):
            sine, cosine = (self._call(wave, argument).numerator for wave in ("sin", "cos"))
            self._zeros.append(sine**2 + cosine**2 - 1)
        if function == "sqrt":
            root = self._call(function, argument).numerator
            self._zeros.append(root**2 * argument.denominator - argument.numerator)
        return self._call(function, argument)

    def _place(self, atom: Expression) -> int:
        if atom not in self._atoms:
            if len(self._atoms) == _MOST_ATOMS:
                raise Imprecise
            self._atoms.append(atom)
        return self._atoms.index(atom)

    def _atom(self, atom: Expression) -> Ratio:
        return Ratio(_RING.gen(self._place(atom)), _RING.constant(1))

    def _call(self, function: str, argument: Ratio) -> Ratio:
        return self._atom(node(function, self._expression(argument)))

    def _exp(self, argument: Ratio) -> Ratio:
        """A power of an exponential that is an atom already, or else of a new one."""
        if argument.numerator.is_zero():
            return Ratio.of(1)
        for place, exponent in self._exponents.items():
            multiple = argument * exponent**-1
            if multiple.is_constant() and _is_small_and_whole(multiple.leading_coefficient()):
                return self._atom(self._atoms[place]) ** int(multiple.leading_coefficient())
        lead = argument.leading_coefficient()
        power = int(lead) if _is_small_and_whole(lead) else 1
        exponent = argument * Ratio.of(Fraction(1, power))
        atom = node("exp", self._expression(exponent))
        self._exponents[self._place(atom)] = exponent
        return self._atom(atom) ** power

    def _log(self, argument: Ratio) -> Ratio:
        """Each exponential comes out of the logarithm, to the power that dominates here."""
        total = Ratio.of(0)
        for place, exponent in self._exponents.items():
            atom = self._atoms[place]
            above = [int(powers[place]) for powers in argument.numerator.monoms()]
            below = [int(powers[place]) for powers in argument.denominator.monoms()]
            if above and any(above + below):
                dominant = max if self._sign_of(atom.arguments[0]) > 0 else min
                power = dominant(above) - dominant(below)
                argument *= self._atom(atom) ** -power
                total += Ratio.of(power) * exponent
        excess = argument + Ratio.of(-1)
        if excess.numerator.is_zero():
            return total
        if len(excess.numerator) < len(argument.numerator):
            return total + self._call("log1p", excess)
        return total + self._call("log", argument)

    def _expression(self, ratio: Ratio) -> Expression:
        return self._factored(ratio.numerator) / self._factored(ratio.denominator)

    def _factored(self, polynomial: Polynomial) -> Expression:
        """A product of irreducible sums, which cancel less than the whole does."""
        if polynomial.is_zero():
            return ZERO
        coefficient, factors = polynomial.factor()
        product = constant(_fraction(coefficient))
        for factor, power in factors:
            terms = [self._term(powers, number) for powers, number in factor.terms()]
            product *= _power(reduce(stable_sum, terms), power)
        return product

    def _term(self, powers: list[int], coefficient: Any) -> Expression:
        term = ONE
        for atom, power in zip(self._atoms, powers, strict=False):
            term *= _power(atom, power)
        size = constant(abs(_fraction(coefficient))) * term
        return -size if coefficient < 0 else size


def _is_small_and_whole(number: Fraction) -> bool:
    return number.denominator == 1 and abs(number) <= _MOST_MULTIPLE


def _power(base: Expression, exponent: int) -> Expression:
    return simplified("**", base, constant(int(exponent)))
