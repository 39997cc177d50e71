"""An encoding that leaves multipliers and adders out: each exact result is a free word.

A solver cannot see through a multiplier of more than a dozen bits, nor compare two long adders.
Most lemmas need to know little of either, and what holds of all words that obey a few facts holds
of the exact results. Rounding stays as it is. So a claim that is proved here is true, and a model
shows nothing.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import z3

from fpcheck.props.solver import product_facts, sum_facts
from fpcheck.props.solver.bitvectors import BitVectors, Product, Sum
from fpcheck.props.solver.circuits import Float, last_set_exponent
from fpcheck.props.solver.numbers import Truth
from fpcheck.props.solver.sum_facts import Addition, Fields
from fpcheck.props.solver.terms import Bit, Word, any_of, free_word, identity, joined, negated, word
from fpcheck.props.solver.words import (
    bit,
    extended,
    padded,
    signed_to,
    with_sticky,
)

_LEAST_HARD_BITS = 4  # of each factor


class Loosened(NamedTuple):
    """A query with the facts on its free words, and those words."""

    formula: Truth
    sums: list[Sum]
    products: list[Product]


def _is_hard_factor(significand: Word) -> bool:
    return significand.size() >= _LEAST_HARD_BITS and not z3.is_bv_value(significand)


def _mentions(formula: Truth, variable: Word) -> bool:
    return not z3.substitute(formula, (variable, word(0, variable.size()))).eq(formula)


def _is_finite(*numbers: Float) -> Bit:
    return negated(any_of(*(any_of(number.nan, number.infinite) for number in numbers)))


def _fields(a: Float, exponent_bits: int, significand_bits: int) -> Fields:
    """With the significand padded or cut to that length, and a spare bit on top of each word."""
    return Fields(
        zero=a.zero,
        negative=a.negative,
        exponent=signed_to(a.exponent, exponent_bits + 1),
        significand=extended(with_sticky(a.significand, significand_bits), 1),
    )


def _additions(*sums: Sum) -> list[Addition]:
    """In fields of equal widths. The totals are cut to the shortest of them."""
    exponent_bits = max(entry.total.exponent.size() for entry in sums)
    operand_bits = max(x.significand.size() for entry in sums for x in (entry.a, entry.b))
    total_bits = min(entry.total.significand.size() for entry in sums)
    return [
        Addition(
            a=_fields(entry.a, exponent_bits, operand_bits),
            b=_fields(entry.b, exponent_bits, operand_bits),
            total=_fields(entry.total, exponent_bits, total_bits),
        )
        for entry in sums
    ]


def _grid_facts(entry: Sum) -> Iterator[Truth]:
    """For the grid of each number's own last set bit. Any other grid follows from those."""
    numbers = entry.a, entry.b, entry.total
    places = [last_set_exponent(number) for number in numbers]
    width = max(place.size() for place in places)
    places = [signed_to(place, width) for place in places]
    is_whole = negated(bit(entry.total.significand, 0))
    for grid in places:
        a, b, total = (x.zero | (place >= grid) for x, place in zip(numbers, places, strict=True))
        yield sum_facts.stays_on_the_grid(a, b, total, total_is_whole=is_whole)


def _facts_on_sum(entry: Sum) -> Truth:
    widths = entry.total.exponent.size(), entry.total.significand.size()
    a, b, total = (_fields(number, *widths) for number in (entry.a, entry.b, entry.total))
    facts = z3.And(
        sum_facts.is_near_its_operand(a, b, total),
        sum_facts.is_near_its_operand(b, a, total),
        *_grid_facts(entry),
    )
    return z3.Implies(_is_finite(entry.a, entry.b), facts)


def _facts_on_two_sums(one: Sum, other: Sum) -> Truth:
    first, second = _additions(one, other)
    in_order = z3.And(sum_facts.are_in_order(first, second), sum_facts.are_in_order(second, first))
    return z3.Implies(_is_finite(one.a, one.b, other.a, other.b), in_order)


def _naturals(*words: Word) -> list[Word]:
    """At one width, with a clear sign bit."""
    width = max(source.size() for source in words) + 1
    return [extended(source, width - source.size()) for source in words]


def _facts_on_product(entry: Product) -> Truth:
    left, right, product = _naturals(*entry)
    return z3.And(
        product_facts.is_bounded(product, left, other=right, one=2 ** (entry.right.size() - 1)),
        product_facts.is_bounded(product, right, other=left, one=2 ** (entry.left.size() - 1)),
    )


def _facts_on_two_products(one: Product, other: Product) -> Iterator[Truth]:
    """If they share a factor. Zeros are appended to the shorter other factor, and its product."""
    for shared, x in ((one.left, one.right), (one.right, one.left)):
        for candidate, y in ((other.left, other.right), (other.right, other.left)):
            if identity(candidate) == identity(shared):
                size = max(x.size(), y.size())
                long_x, long_y = _naturals(padded(x, size), padded(y, size))
                size += shared.size()
                of_x, of_y = _naturals(padded(one.product, size), padded(other.product, size))
                yield product_facts.are_in_order(long_x, of_x, long_y, of_y)


class Abstraction(BitVectors):
    """Long products are free, and with `frees_sums` so is every sum that takes an adder."""

    def __init__(self, *, frees_sums: bool) -> None:
        super().__init__()
        self._frees_sums = frees_sums
        self._free: list[Sum | Product] = []  # each after those that its operands depend on

    def adder(self, a: Float, b: Float, precision: int) -> Float:
        """The flags and the sign need no adder, and are kept."""
        total = super().adder(a, b, precision)
        if not self._frees_sums:
            return total
        name = f"sum.{len(self._free)}"
        fraction = free_word(f"{name}.fraction", precision + 1)  # with a guard and a sticky bit
        total = total._replace(
            exponent=free_word(f"{name}.exponent", total.exponent.size()),
            significand=joined(word(1, 1), fraction),
        )
        self._free.append(Sum(a=a, b=b, total=total, precision=precision))
        return total

    def multiplier(self, left: Word, right: Word) -> Word:
        if not (_is_hard_factor(left) and _is_hard_factor(right)):
            return super().multiplier(left, right)
        product = free_word(f"product.{len(self._free)}", left.size() + right.size())
        self._free.append(Product(left=left, right=right, product=product))
        return product

    def loosened(self, formula: Truth) -> Loosened:
        """The formula, with the facts on the free words that it depends on."""
        sums: list[Sum] = []
        products: list[Product] = []
        for entry in reversed(self._free):
            if isinstance(entry, Sum) and _mentions(formula, entry.total.exponent):
                sums.append(entry)
                formula = z3.And(formula, _facts_on_sum(entry))
            elif isinstance(entry, Product) and _mentions(formula, entry.product):
                products.append(entry)
                formula = z3.And(formula, _facts_on_product(entry))
        facts = [_facts_on_two_sums(*pair) for pair in combinations(sums, 2)]
        for pair in combinations(products, 2):
            facts += _facts_on_two_products(*pair)
        return Loosened(formula=z3.And(formula, *facts), sums=sums, products=products)
