"""Finding the terms of the sums that have few, so that `trees` can try every way to add them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.bounds import MARGIN, Bounds
from fpcheck.reference.accumulation.factors import Factors
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.trees import Trees, product_bounds
from fpcheck.reference.arrays import Floats, Integers, Mask

MOST_TERMS = 4
_SUMS_AT_ONCE = 2**12
_MOST_COLUMNS_SEARCHED = 2**22  # in all, for sums whose two rows both have many non-zero factors


class _Places(NamedTuple):
    """Some of the sums: for each, its row of the left factors and its row of the right ones."""

    left: Integers
    right: Integers


@dataclass(frozen=True)
class FewTerms:
    """For each row of `left` times each row of `right`, with a bias."""

    left: Factors
    right: Factors
    biases: Bounds

    def tightened(self, sums: Bounds, *, where: Mask, products: Floats) -> Bounds:
        """Narrow the sums at those places. Each sum has at most that many non-zero `products`."""
        low, high = sums.low.copy(), sums.high.copy()
        columns_to_search = np.minimum.outer(self.left.nonzero_counts, self.right.nonzero_counts)
        most_columns = max(MOST_TERMS, _MOST_COLUMNS_SEARCHED // np.count_nonzero(where))
        is_tried = where & (columns_to_search <= most_columns)
        for count in range(MOST_TERMS + 1):
            left_rows, right_rows = np.nonzero(is_tried & (products == count))
            for start in range(0, len(left_rows), _SUMS_AT_ONCE):
                part = slice(start, start + _SUMS_AT_ONCE)
                places = _Places(left=left_rows[part], right=right_rows[part])
                bias = Bounds(*(np.broadcast_to(end, low.shape)[places] for end in self.biases))
                by_trees = self._by_trees(places, self._columns_of_terms(places, count), bias)
                low[places], high[places] = by_trees.intersection(Bounds(low[places], high[places]))
        return Bounds(low, high)

    def _columns_of_terms(self, places: _Places, count: int) -> Integers:
        """(count, sums): where both rows are non-zero. The sparser row's columns are searched."""
        left, right = self.left, self.right
        left_counts = left.nonzero_counts[places.left]
        right_counts = right.nonzero_counts[places.right]
        width = np.minimum(left_counts, right_counts).max()
        is_left_sparser: Mask = left_counts <= right_counts
        candidates = np.empty((len(places.left), width), np.int64)
        for factors, rows, is_sparser in (
            (left, places.left, is_left_sparser),
            (right, places.right, ~is_left_sparser),
        ):
            if is_sparser.any():
                candidates[is_sparser] = factors.nonzero_columns[rows[is_sparser], :width]
        if width > count:
            is_term = left.is_nonzero[places.left[:, None], candidates]
            is_term &= right.is_nonzero[places.right[:, None], candidates]
            terms_first = np.argsort(~is_term, axis=1, kind="stable")[:, :count]
            candidates = np.take_along_axis(candidates, terms_first, axis=1)
        return candidates.T

    def _by_trees(self, places: _Places, columns: Integers, bias: Bounds) -> Bounds:
        left, right, roundings = self.left, self.right, self.left.roundings
        at_left, at_right = (places.left, columns), (places.right, columns)
        has_bias = bool(bias.low.any() or bias.high.any())
        terms = product_bounds(
            roundings,
            Bounds(left.finite.low[at_left], left.finite.high[at_left]),
            Bounds(right.finite.low[at_right], right.finite.high[at_right]),
            is_last=len(columns) == 1 and not has_bias,
        )
        if has_bias:
            terms = Bounds(np.vstack([terms.low, bias.low]), np.vstack([terms.high, bias.high]))
        largest_product = (left.sizes[at_left] * right.sizes[at_right]).max(axis=0, initial=0.0)
        return Trees(roundings, _reach(roundings, terms, largest_product)).sums(terms)


def _reach(roundings: Roundings, terms: Bounds, largest_product: Floats) -> Floats:
    """At least the size at which a fused step aligns any term or partial sum."""
    count = len(terms.low)
    positive, negative = np.maximum(terms.high, 0), np.maximum(-terms.low, 0)
    bulk = np.maximum(positive.sum(axis=0), negative.sum(axis=0))
    with_underflows = (bulk + count * roundings.underflow_of_term) * MARGIN
    return np.asarray(np.maximum(with_underflows, largest_product) * roundings.growth(count))
