"""Exact identities that take the cancellation out of the usual ways to write an activation.

They change no value and no domain. They let a cheap enclosure decide what would take a dear one.
"""

from fpcheck.reference.activations.expressions import ONE, TWO, ZERO, Expression, node


def _one_plus(term: Expression) -> Expression | None:
    negated = term.op == "negate"
    call = -term if negated else term
    if call.op not in ("tanh", "erf", "exp", "sigmoid"):
        return None
    inner = call.arguments[0]
    if call.op == "tanh":
        return TWO * node("sigmoid", TWO * (-inner if negated else inner))
    if call.op == "erf":
        return node("erfc", inner if negated else -inner)
    if not negated:
        return None
    return -node("expm1", inner) if call.op == "exp" else node("sigmoid", -inner)


def stable_sum(a: Expression, b: Expression) -> Expression:
    """a + b, with 1 ± tanh, 1 ± erf, 1 - exp, 1 - sigmoid and their negatives as single calls."""
    if a is -b and a.op != "constant":
        return ZERO * a
    for one, term in ((a, b), (b, a)):
        if one is ONE and (found := _one_plus(term)):
            return found
        if -one is ONE and (found := _one_plus(-term)):
            return -found
    return a + b


def stable_call(function: str, argument: Expression) -> Expression:
    """The call, with log(1 + u) as log1p(u), and the logs of 1 + exp and sigmoid by softplus."""
    if function == "log" and argument.op == "sigmoid":
        return -node("softplus", -argument.arguments[0])
    if function == "log" and argument.op == "add" and ONE in argument.arguments:
        first, second = argument.arguments
        function, argument = "log1p", second if first is ONE else first
    if function == "log1p" and argument.op == "exp":
        function, argument = "softplus", argument.arguments[0]
    return node(function, argument)
