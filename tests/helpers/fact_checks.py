"""Holding the facts that a proof assumes of free words to what the circuits really give."""

import numpy as np
import z3
from circuit_simulator import Simulator

from fpcheck.props.solver import Number, circuits, words
from fpcheck.props.solver.abstraction import Abstraction
from fpcheck.props.solver.long_floats import ieee_format
from fpcheck.props.solver.terms import free_word


def results_of_each_kind(a, b, c):
    """Sums and products that share operands, in several widths and with unequal factors."""
    wide = ieee_format(a.format.exponent_bits + 1, a.format.mantissa_bits + 3)
    of_wide_sum = (a.to(wide) + c.to(wide)) * c.to(wide)
    return [a + b, c + b, a * c, c * b, a.fma(c, b), a * b + c, of_wide_sum]


def _true_words(loosened):
    """Pairs of a free word and what a circuit gives in its place."""
    for a, b, total, precision in loosened.sums:
        true_total = circuits.unrounded_sum(a, b, precision)
        cut = words.with_sticky(true_total.significand, precision + 2)
        yield total.exponent, true_total.exponent
        yield total.significand.arg(1), words.bottom(cut, precision + 1)
    for left, right, product in loosened.products:
        yield product, words.partial_products(left, right)[-1]


def facts_hold(fmt, *operand_patterns):
    """For each triple of bit patterns, whether the true sums and products obey all the facts."""
    backend = Abstraction(frees_sums=True)
    numbers = [Number(backend, fmt, circuits.unpack(fmt, free_word(x, fmt.bits))) for x in "abc"]
    results = results_of_each_kind(*numbers)
    always = z3.And([z3.Or(x > 1, z3.Not(x > 1)) for x in results])
    loosened = backend.loosened(always)
    assert (len(loosened.sums), len(loosened.products)) == (5, 4)
    replacements = list(_true_words(loosened))
    facts = loosened.formula
    for _ in range(2):  # the operands of one result hold other results
        facts = z3.substitute(facts, *replacements)
    return np.asarray(Simulator(dict(zip("abc", operand_patterns, strict=True))).values(facts))
