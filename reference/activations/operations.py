"""The operations of the grammar of formulas, in terms of `Expression`'s own few."""

from collections.abc import Callable

from fpcheck.reference.activations.expressions import ONE, ZERO, Expression, constant, node
from fpcheck.reference.activations.identities import stable_call, stable_sum

MAX_EXPONENT = 999
# The signs of a - b for which each comparison of a with b holds.
COMPARISONS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}, "==": {0}, "!=": {-1, 1}}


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
    true_signs = COMPARISONS[comparison.op]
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


def simplified(op: str, *operands: Expression) -> Expression:
    """An operation of the grammar, as the same real function in `Expression`'s own operations."""
    if op in _OPERATIONS:
        return _OPERATIONS[op](*operands)
    if op in COMPARISONS:  # only `_where` ever sees this node
        left, right = operands
        return node(op, left - right)
    return stable_call(op, *operands)
