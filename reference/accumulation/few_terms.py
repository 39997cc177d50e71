"""The least and greatest result of every way to add up to four products.

Rounding is monotone. So the least sum of a set of terms is the least, over its splits in two, of
the rounded sum of the two parts' least sums, and likewise the greatest. Each product and each
partial sum may also stay unrounded, which admits FMA and a wider accumulator than was declared.
"""

from itertools import combinations

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds, lowest_bit
from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import near_sum, products_fit_float64
from fpcheck.reference.arrays import Floats

MOST_TERMS = 4
_SUMS_AT_ONCE = 2**14


def _exact_product(fmt: Format, a: Floats, b: Floats) -> Bounds:
    """a·b, or the float64 values on both sides of it."""
    product = a * b
    if products_fit_float64(fmt):
        return Bounds(product, product)
    significand = np.abs(product) / (lowest_bit(a) * lowest_bit(b))
    is_exact = (a == 0) | (b == 0) | (significand < 2.0**53)
    around = Bounds(np.nextafter(product, -np.inf), np.nextafter(product, np.inf))
    return around.exactly_where(is_exact, product)


def _distinct_ends(bounds: Bounds) -> list[Floats]:
    if np.array_equal(bounds.low, bounds.high):
        return [bounds.low]
    return [bounds.low, bounds.high]


class Trees:
    """Every way to bracket and order the terms of a sum, under the rules for that sum."""

    def __init__(self, fmt: Format, rules: Arithmetic) -> None:
        self.format = fmt
        self.rules = rules
        self.accumulator = rules.accumulator_for(fmt)

    def _maybe_rounded(self, into: Format, unrounded: Bounds) -> Bounds:
        """Bounds that hold whether the values are rounded or not."""
        ends = np.array(unrounded)
        if self.rules.saturates and into == self.format:
            ends = np.clip(ends, -into.largest, into.largest)
        low, high = into.round(ends)
        either = Bounds(np.minimum(low, unrounded.low), np.maximum(high, unrounded.high))
        if self.rules.flushes_subnormals:
            return either.with_zero_below(2.0**into.emin)
        return either

    def _products(self, a: Bounds, b: Bounds) -> Bounds:
        corners = [
            _exact_product(self.format, a_end, b_end)
            for a_end in _distinct_ends(a)
            for b_end in _distinct_ends(b)
        ]
        low = np.min([corner.low for corner in corners], axis=0)
        high = np.max([corner.high for corner in corners], axis=0)
        into = self.format if self.rules.rounds_products else self.accumulator
        return self._maybe_rounded(into, Bounds(low, high))

    def _sums(self, terms: Bounds) -> Bounds:
        """Sum over the first axis, by working out every subset of the terms, smallest first."""
        everything = tuple(range(len(terms.low)))
        ends = np.array(terms)
        # For each subset, its least and its greatest sum.
        sums: dict[tuple[int, ...], Floats] = {(term,): ends[:, term] for term in everything}
        for size in range(2, len(everything) + 1):
            for subset in combinations(everything, size):
                splits = _splits(subset)
                firsts = np.array([sums[first] for first, _ in splits])
                seconds = np.array([sums[second] for _, second in splits])
                totals = near_sum(self.accumulator, firsts, seconds)
                unrounded = Bounds(totals[:, 0].min(axis=0), totals[:, 1].max(axis=0))
                sums[subset] = np.array(self._maybe_rounded(self.accumulator, unrounded))
        low, high = sums[everything]
        may_be_nan = (low == -np.inf) & (high == np.inf)
        return Bounds(low, high).open_where(may_be_nan)

    def dot_products(self, sparse: Bounds, dense: Bounds) -> Bounds:
        """Each row of `sparse` times each row of `dense`. Both are finite.

        A row of `sparse` with more than `MOST_TERMS` non-zero entries gives open results.
        """
        is_term = (sparse.low != 0) | (sparse.high != 0)
        counts = is_term.sum(axis=1)
        ends = np.full((2, len(sparse.low), len(dense.low)), np.nan)
        short_rows = np.flatnonzero(counts <= MOST_TERMS)
        rows_at_once = max(_SUMS_AT_ONCE // len(dense.low), 1)
        for start in range(0, len(short_rows), rows_at_once):
            rows = short_rows[start : start + rows_at_once]
            terms = max(counts[rows].max(), 1)
            # (terms, rows): each row's non-zero columns, padded with columns that hold a zero.
            columns = np.argsort(~is_term[rows], axis=1, kind="stable")[:, :terms].T
            sparse_factors = Bounds(*(end[rows, columns][:, :, None] for end in sparse))
            dense_factors = Bounds(*(end.T[columns] for end in dense))
            ends[:, rows] = self._sums(self._products(sparse_factors, dense_factors))
        return Bounds(*ends)


def _splits(subset: tuple[int, ...]) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each way to part the terms in two, once."""
    splits = []
    for size in range(1, len(subset)):
        for second in combinations(subset[1:], size):
            first = tuple(term for term in subset if term not in second)
            splits.append((first, second))
    return splits
