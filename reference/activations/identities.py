"""Exact identities that take the cancellation out of the usual ways to write an activation.

They change no value and no domain. They let a fast enclosure decide what would take a slow one.
"""

from fpcheck.reference.activations.expressions import ONE, TWO, ZERO, Expression, node


def _one_plus(term: Expression) -> Expression | None:
    """1 + term as a single call, if there is one."""
    if term.op == "negate":
        return _one_minus(-term)
    if term.op == "tanh":
        return TWO * node("sigmoid", TWO * term.arguments[0])
    if term.op == "erf":
        return node("erfc", -term.arguments[0])
    return None


def _one_minus(term: Expression) -> Expression | None:
    """1 - term as a single call, if there is one."""
    if term.op == "tanh":
        return TWO * node("sigmoid", TWO * -term.arguments[0])
    if term.op == "erf":
        return node("erfc", term.arguments[0])
    if term.op == "exp":
        return -node("expm1", term.arguments[0])
    if term.op == "sigmoid":
        return node("sigmoid", -term.arguments[0])
    return None


def stable_sum(a: Expression, b: Expression) -> Expression:
    """a + b, with 1 ± tanh, 1 ± erf, 1 - exp, 1 - sigmoid and their negatives as single calls."""
    if a is -b and a.op != "constant":
        return ZERO * a  # and not ZERO, which has a value even where `a` has none
    for addend, term in ((a, b), (b, a)):
        if addend is ONE and (found := _one_plus(term)):
            return found
        if -addend is ONE and (found := _one_plus(-term)):
            return -found
    return a + b


def stable_call(function: str, argument: Expression) -> Expression:
    """The call, with log(1 + u) as log1p(u), and the logs of 1 + exp and sigmoid by softplus."""
    if function == "log" and argument.op == "sigmoid":
        return -node("softplus", -argument.arguments[0])
    if function == "log" and argument.op == "add" and ONE in argument.arguments:
        first, second = argument.arguments
        return stable_call("log1p", second if first is ONE else first)
    if function == "log1p" and argument.op == "exp":
        return node("softplus", argument.arguments[0])
    return node(function, argument)
