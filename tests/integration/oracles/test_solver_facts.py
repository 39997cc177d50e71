"""What a proof assumes of free sums and products is true of the circuits that they stand for."""

import numpy as np
import pytest
import z3
from encoding_checks import patterns_of
from fact_checks import facts_hold

from fpcheck.props.solver import terms, words
from fpcheck.reference import get_format


@pytest.mark.parametrize("fmt", ["e2m3", "e4m3", "e4m3fnuz", "float32", "float64"])
def test_the_true_results_obey_the_facts(fmt):
    """That is on every triple of e2m3, and on samples beyond."""
    fmt = get_format(fmt)
    patterns = patterns_of(fmt)
    if fmt.bits <= 6:
        triples = np.ix_(patterns, patterns, patterns)
    else:
        triples = np.random.default_rng(0).choice(patterns, (3, 20_000 if fmt.bits == 8 else 500))
    assert facts_hold(fmt, *triples).all()


def test_each_row_of_the_multiplier_of_float64_adds_its_partial_product():
    """So by induction it gives the product of its factors as integers."""
    left, right = terms.free_word("left", 53), terms.free_word("right", 53)
    totals = words.partial_products(left, right)
    assert len(totals) == 53
    for place, total in enumerate(totals):
        so_far = terms.word(0, 53)
        if place:
            so_far = terms.free_word("so_far", totals[place - 1].size())
            total = z3.substitute(total, (totals[place - 1], so_far))
        row = z3.If(z3.Extract(place, place, right) == 1, z3.ZeroExt(place + 1, left) << place, 0)
        solver = z3.SolverFor("QF_FD")
        solver.add(total != z3.ZeroExt(1, so_far) + row)
        assert solver.check() == z3.unsat
