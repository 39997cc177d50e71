"""Finding the terms of the sums that have few, so that `trees` can try every way to add them."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.bounds import MARGIN, Bounds
from fpcheck.reference.accumulation.factors import Factors
from fpcheck.reference.accumulation.trees import Trees, product_bounds
from fpcheck.reference.arrays import Floats, Integers, Mask

MOST_TERMS = 4
_SUMS_AT_ONCE = 2**12
_MOST_COLUMNS_SEARCHED = 2**22  # in all, for sums whose two rows both have many non-zero factors


class _Places(NamedTuple):
    """Some of the sums: for each, its row of the left factors and its row of the right ones."""

    left: Integers
    right: Integers


def tightened_by_trees(
    sums: Bounds, counts: Floats, left: Factors, right: Factors, biases: Bounds
) -> Bounds:
    """Narrow the sums whose count of non-zero products is given. Other counts are NaN."""
    low, high = sums.low.copy(), sums.high.copy()
    biases = Bounds(*(np.broadcast_to(end, low.shape) for end in biases))
    searched = np.minimum.outer(left.nonzero_counts, right.nonzero_counts)
    has_few = ~np.isnan(counts)
    is_affordable = searched <= max(MOST_TERMS, _MOST_COLUMNS_SEARCHED // has_few.sum())
    for count in range(MOST_TERMS + 1):
        every_left, every_right = np.nonzero((counts == count) & is_affordable)
        for start in range(0, len(every_left), _SUMS_AT_ONCE):
            part = slice(start, start + _SUMS_AT_ONCE)
            places = _Places(left=every_left[part], right=every_right[part])
            columns = _columns_of_terms(left, right, places, count)
            bias = Bounds(biases.low[places], biases.high[places])
            by_trees = _by_trees(left, right, places, columns, bias)
            low[places], high[places] = by_trees.intersection(Bounds(low[places], high[places]))
    return Bounds(low, high)


def _columns_of_terms(left: Factors, right: Factors, places: _Places, count: int) -> Integers:
    """(count, sums): where both rows are non-zero. The sparser row's columns are searched."""
    left_counts, right_counts = left.nonzero_counts[places.left], right.nonzero_counts[places.right]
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


def _by_trees(
    left: Factors, right: Factors, places: _Places, columns: Integers, bias: Bounds
) -> Bounds:
    roundings = left.roundings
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
    positive, negative = np.maximum(terms.high, 0), np.maximum(-terms.low, 0)
    bulk = np.maximum(positive.sum(axis=0), negative.sum(axis=0))
    grown_bulk = (bulk + len(terms.low) * roundings.underflow_of_term) * MARGIN
    reach = np.maximum(grown_bulk, largest_product) * roundings.growth(len(terms.low))
    return Trees(roundings, reach).sums(terms)
