"""Adding up products in a declared order, one IEEE operation at a time.

All the sums of a layer are worked on together. Each term has an *address*: the number of its sum,
followed by its path (see `orders`). With lanes(2), the four terms of sum 7 have the addresses

    7.0.0   7.0.2   7.1.1   7.1.3      (sum, lane, column)

One round adds up each group of terms whose addresses differ in the last digit alone, left to right.
The group becomes one term, and the digit is dropped: here 7.0 and 7.1 remain, and then 7.

With a few long groups, the time would go on NumPy's overhead for each step. So their partial sums
are guessed, and many steps are then taken at once, each from the guess before it. A step counts
only if it started from the true partial sum, so a bad guess costs time and changes no result.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.orders import is_in_lane_or_block
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers, Mask, same_bits

_ALL = slice(None)
_LEAST_STEPS_AT_ONCE = 16
_NUMBERS_IN_CACHE = 2**14  # an operation on more than these is slower for each
_STEPS_AFTER_A_BAD_GUESS = 48  # these are taken one by one


class Products(NamedTuple):
    """The terms of many sums. Term i is weights[i]·factors[i], for each input of a batch."""

    addresses: Integers  # (terms, digits), in ascending order
    weights: Floats  # (terms, 1)
    factors: Floats  # (terms, batch)
    is_bias: Mask  # (terms,); a bias is the product 1·bias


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
    values = products.factors
    bias = values[products.is_bias]
    for part in _parts_that_fit_the_cache(values):
        values[part] = steps.multiply(product_format, products.weights[part], values[part])
    if rules.rounds_products:  # a bias may be wider than the products
        values[products.is_bias] = steps.flush_results(steps.bias_format, bias)
    return _RoundedTerms(steps, accumulator, values)


def _parts_that_fit_the_cache(matrix: Floats) -> list[slice]:
    """Slices that divide up its rows."""
    rows, columns = matrix.shape
    step = max(_NUMBERS_IN_CACHE // max(columns, 1), 1)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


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
    totals = terms.rounded(starts)
    added = 1  # terms of each unfinished group
    for length in np.unique(groups.lengths[groups.lengths > 1]).tolist():
        unfinished = np.count_nonzero(groups.lengths >= length)
        places = np.arange(added, length)[:, None] + starts[:unfinished]
        for part in _parts_that_fit_the_cache(totals[:unfinished]):
            totals[part] = _after_steps(terms, totals[part], places[:, part])
        added = length
    terms.replace(starts, totals)


def _after_steps(terms: _Terms, totals: Floats, places: Integers) -> Floats:
    """The (groups, batch) totals after adding the terms at (steps, groups) places, row by row."""
    most_at_once = _NUMBERS_IN_CACHE // max(totals.size, 1)
    at_once = 4 * _LEAST_STEPS_AT_ONCE
    while min(len(places), most_at_once) >= _LEAST_STEPS_AT_ONCE:
        totals, taken = _steps_from_guesses(terms, totals, places[: min(at_once, most_at_once)])
        places = places[taken:]
        at_once = max(4 * taken, _LEAST_STEPS_AT_ONCE)
        if taken < _LEAST_STEPS_AT_ONCE // 4:
            totals = _one_by_one(terms, totals, places[:_STEPS_AFTER_A_BAD_GUESS])
            places = places[_STEPS_AFTER_A_BAD_GUESS:]
    return _one_by_one(terms, totals, places)


def _one_by_one(terms: _Terms, totals: Floats, places: Integers) -> Floats:
    for next_terms in places:
        totals = terms.added_to(totals, next_terms)
    return totals


def _steps_from_guesses(terms: _Terms, totals: Floats, places: Integers) -> tuple[Floats, int]:
    """The totals after as many steps as started from a right guess, and the count of those."""
    before = _guessed_partial_sums(terms, totals, places[:-1])
    after = terms.added_to(before, places)
    is_next_guess_right = same_bits(after[:-1], before[1:]).all(axis=(1, 2))
    taken = len(places)
    if not is_next_guess_right.all():
        taken = int(is_next_guess_right.argmin()) + 1
    return after[taken - 1], taken


def _guessed_partial_sums(terms: _Terms, totals: Floats, places: Integers) -> Floats:
    """The totals, and then what NumPy's own addition makes of them after each step."""
    addends = np.concatenate([totals[None], terms.rounded(places)])
    with np.errstate(all="ignore"):
        in_dtype = addends.astype(terms.accumulator.dtype)  # None means float64
        guesses: Floats = np.add.accumulate(in_dtype).astype(np.float64)
    guesses[0] = totals
    return guesses
