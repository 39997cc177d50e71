"""What a proof may assume of the product of two significands, without the multiplier.

Each fact is written once. It is assumed of words, and proved of integers of any size.
"""

from typing import Any

import z3

Natural = Any  # a Z3 integer, or a word so wide that nothing here overflows or looks negative
Formula = Any


def is_bounded(product: Natural, factor: Natural, other: Natural, one: Natural) -> Formula:
    """`one` is the value of the top bit of the significand `other`."""
    return z3.And(
        z3.Implies(other >= one, product >= factor * one),
        z3.Implies(other <= one, product <= factor * one),
        product <= factor * (2 * one),
    )


def are_in_order(x: Natural, x_product: Natural, y: Natural, y_product: Natural) -> Formula:
    """The two products have the same second factor."""
    return z3.And(
        z3.Implies(x <= y, x_product <= y_product), z3.Implies(y <= x, y_product <= x_product)
    )


def counterexamples() -> dict[str, Formula]:
    """For each fact, the integers of which it is false."""
    x, y, factor, one = z3.Ints("x y factor one")
    are_natural = z3.And(x >= 0, y >= 0, factor >= 0)
    bounded = is_bounded(factor * x, factor, other=x, one=one)
    in_order = are_in_order(x, factor * x, y, factor * y)
    return {
        "product-bounds": z3.And(are_natural, x < 2 * one, z3.Not(bounded)),
        "product-order": z3.And(are_natural, z3.Not(in_order)),
    }
