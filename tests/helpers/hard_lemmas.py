"""A true lemma that the solver does not finish in float32: it needs the multipliers themselves."""

from fpcheck.props.solver import Implication, lemma


@lemma("nearly-associative", reach=7)
def nearly_associative(a, b, c):
    """For factors from 1 to 2, the two ways to multiply three differ by at most 8 ulps."""
    are_moderate = (a >= 1) & (a <= 2) & (b >= 1) & (b <= 2) & (c >= 1) & (c <= 2)
    left, right = (a * b) * c, a * (b * c)
    return Implication(are_moderate, abs(left - right) <= left.ulp() * 8)
