"""Adding up products in a declared order, one IEEE operation at a time.

All the sums of a layer are worked on together. Each term has an *address*: the number of its sum,
followed by its path (see `orders`). With lanes(2), the four terms of sum 7 have the addresses

    7.0.0   7.0.2   7.1.1   7.1.3      (sum, lane, column)

One round adds up each group of terms whose addresses differ in the last digit alone, left to right.
The group becomes one term, and the digit is dropped: here 7.0 and 7.1 remain, and then 7.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.orders import is_in_lane_or_block
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers

_ALL = slice(None)


class Products(NamedTuple):
    """The terms of many sums. Term i is weights[i]·factors[i], for each input of a batch."""

    addresses: Integers  # (terms, digits), in ascending order
    weights: Floats  # (terms, 1)
    factors: Floats  # (terms, batch)


class _Groups(NamedTuple):
    """Runs of neighbouring terms."""

    starts: Integers
    lengths: Integers


class _RoundedTerms:
    """Terms without FMA: every product is rounded before it is added."""

    def __init__(self, steps: Steps, accumulator: Format, products: Floats) -> None:
        self.steps = steps
        self.accumulator = accumulator
        self.values = products

    def rounded(self, places: Integers | slice) -> Floats:
        return self.values[places]

    def added_to(self, totals: Floats, places: Integers) -> Floats:
        return self.steps.add(self.accumulator, totals, self.values[places])

    def replace(self, places: Integers, totals: Floats) -> None:
        self.values[places] = totals

    def keep_only(self, places: Integers) -> None:
        self.values = self.values[places]


class _FusedTerms:
    """Terms with FMA: a product stays two factors until it is added. A partial sum is 1·sum."""

    def __init__(self, steps: Steps, accumulator: Format, products: Products) -> None:
        self.steps = steps
        self.accumulator = accumulator
        self.weights = products.weights
        self.factors = products.factors

    def rounded(self, places: Integers | slice) -> Floats:
        return self.steps.multiply(self.accumulator, self.weights[places], self.factors[places])

    def added_to(self, totals: Floats, places: Integers) -> Floats:
        return self.steps.fma(self.accumulator, self.weights[places], self.factors[places], totals)

    def replace(self, places: Integers, totals: Floats) -> None:
        self.weights[places] = 1.0
        self.factors[places] = totals

    def keep_only(self, places: Integers) -> None:
        self.weights = self.weights[places]
        self.factors = self.factors[places]


_Terms = _RoundedTerms | _FusedTerms


def add_in_order(steps: Steps, rules: Arithmetic, products: Products) -> tuple[Integers, Floats]:
    """The numbers of the sums that have a term, and their (sums, batch) totals in the accumulator.

    This overwrites the arrays of `products`.
    """
    terms = _as_terms(steps, rules, products)
    addresses = products.addresses
    # A term that is alone in its group passes to the next round as it is, so that it can still be
    # fused there. The exception is the one term of a lane or a block, which is rounded at once.
    is_rounded_alone = is_in_lane_or_block(rules.order, addresses[:, 1])
    while addresses.shape[1] > 1:
        addresses = addresses[:, :-1]
        groups = _groups_of_equal_rows(addresses)
        is_added_up = (groups.lengths > 1) | is_rounded_alone[groups.starts]
        _add_up_groups(terms, _Groups(groups.starts[is_added_up], groups.lengths[is_added_up]))
        terms.keep_only(groups.starts)
        addresses = addresses[groups.starts]
        is_rounded_alone = np.zeros(len(addresses), bool)
    return addresses[:, 0], terms.rounded(_ALL)


def _as_terms(steps: Steps, rules: Arithmetic, products: Products) -> _Terms:
    accumulator = rules.accumulator_for(steps.format)
    if rules.fma and not rules.rounds_products:
        return _FusedTerms(steps, accumulator, products)
    product_format = steps.format if rules.rounds_products else accumulator
    rounded = steps.multiply(product_format, products.weights, products.factors)
    return _RoundedTerms(steps, accumulator, rounded)


def _groups_of_equal_rows(addresses: Integers) -> _Groups:
    is_first = np.ones(len(addresses), bool)
    is_first[1:] = (addresses[1:] != addresses[:-1]).any(axis=1)
    starts = np.flatnonzero(is_first)
    return _Groups(starts=starts, lengths=np.diff(starts, append=len(addresses)))


def _add_up_groups(terms: _Terms, groups: _Groups) -> None:
    """Replace the first term of each group by the group's sum, taken from left to right.

    Each step adds the next term of every group that has one. The longest groups are put first, so
    those that are unfinished are always a leading slice.
    """
    starts = groups.starts[np.argsort(-groups.lengths)]
    groups_longer_than = len(starts) - np.cumsum(np.bincount(groups.lengths))
    totals = terms.rounded(starts)
    for step in range(1, groups.lengths.max(initial=0)):
        unfinished = groups_longer_than[step]
        totals[:unfinished] = terms.added_to(totals[:unfinished], starts[:unfinished] + step)
    terms.replace(starts, totals)
