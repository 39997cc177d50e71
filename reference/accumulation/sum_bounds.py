"""Bounds on what an accumulator holds at the end of many dot products, in any order.

The *bulk* of a sum is the larger of its positive terms together and its negative terms together. No
partial sum exceeds it by more than the error so far, so each addition errs by a known share of it.
If all terms are multiples of a power of two q and the bulk is small beside q, nothing is lost at
all. Call these under `np.errstate(all="ignore")`.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.bounds import MARGIN, Bounds, lowest_bit
from fpcheck.reference.accumulation.factors import Factors, loaded_bias
from fpcheck.reference.accumulation.few_terms import MOST_TERMS, FewTerms
from fpcheck.reference.accumulation.non_finite import with_non_finite_terms
from fpcheck.reference.accumulation.overflows import Overflows
from fpcheck.reference.accumulation.roundings import unit_roundoff
from fpcheck.reference.accumulation.trees import trees_apply
from fpcheck.reference.arrays import Floats, Mask

_FLOAT64_ROUNDOFF = 2.0**-53
_FLOAT64_SMALLEST = 2.0**-1074
_FLOAT32_COUNTS_UP_TO = 2**24


class _Terms(NamedTuple):
    """What is known of the terms of each sum. All but `middle` are upper bounds."""

    middle: Floats  # their sum, with each factor at the middle of its range
    radius: Floats  # how far the ranges of the factors can move that sum
    nonzero: Floats  # how many of them are not 0
    magnitude: Floats  # Σ|term|
    largest: Floats  # the size of one term


class SumBounds:
    """Each row of `left` times each row of `right`. The work on the products is done once."""

    def __init__(self, left: Factors, right: Factors) -> None:
        self.left = left
        self.right = right
        self.roundings = left.roundings
        self.length = left.finite.low.shape[1]
        self._margin = MARGIN + self.length * 2.0**-50  # also for float64's error in long sums

    def with_bias(self, bias: Floats) -> Bounds:
        """The bias is one more term, at any place of the sum. It is broadcast over the sums."""
        is_bias_finite = np.isfinite(bias)
        sums = self._of_finite_terms(np.where(is_bias_finite, bias, 0.0))
        if self.left.are_all_finite and self.right.are_all_finite and is_bias_finite.all():
            return sums
        return with_non_finite_terms(sums, self.left, self.right, bias)

    def _of_finite_terms(self, bias: Floats) -> Bounds:
        biases = loaded_bias(self.roundings, bias)
        terms = self._terms(biases)
        bulk = self._bulk(terms)
        is_exact = self._is_exact(terms, bulk, biases)
        if is_exact.all():
            return Bounds(terms.middle, terms.middle)
        error = self._rounding_error(terms, bulk)
        distance = (terms.radius + error + self._float64_error(terms, bulk)) * self._margin
        sums = Bounds(terms.middle - distance, terms.middle + distance)
        overflows = Overflows(self.left, self.right, biases, largest_term=terms.largest)
        if overflows.are_possible(bulk + distance).any():
            sums = overflows.added_to(sums, count=terms.nonzero, error=error)
        has_few_terms = (terms.nonzero <= MOST_TERMS) & ~is_exact
        if has_few_terms.any() and trees_apply(self.roundings):
            few = FewTerms(left=self.left, right=self.right, biases=biases)
            sums = few.tightened(sums, where=has_few_terms, products=self._products.nonzero)
        return sums.exactly_where(is_exact, terms.middle)

    @cached_property
    def _products(self) -> _Terms:
        """The terms without the bias."""
        left, right = self.left, self.right
        magnitude = left.sizes @ right.sizes.T
        radius = np.zeros((1, 1))
        if not left.are_all_known:
            radius = radius + left.radii @ right.sizes.T
        if not right.are_all_known:
            radius = radius + np.abs(left.middles) @ right.radii.T
        return _Terms(
            middle=left.middles @ right.middles.T,
            radius=radius,
            nonzero=self._product_counts(),
            magnitude=magnitude,
            largest=np.minimum(np.outer(left.largest_sizes, right.largest_sizes), magnitude),
        )

    def _product_counts(self) -> Floats:
        """Where zeros are rare, the sparser of the two rows gives a bound that is nearly right."""
        left, right = self.left, self.right
        most_zeros = 2 * self.length - left.nonzero_counts.min() - right.nonzero_counts.min()
        if most_zeros <= self.length // 8 or self.length > _FLOAT32_COUNTS_UP_TO:
            counts = np.minimum.outer(left.nonzero_counts, right.nonzero_counts)
        else:
            counts = left.is_nonzero.astype(np.float32) @ right.is_nonzero.astype(np.float32).T
        return np.asarray(counts, dtype=np.float64)

    def _terms(self, biases: Bounds) -> _Terms:
        """The products and the bias."""
        products = self._products
        bias = np.where(biases.low < 0, biases.low, biases.high)  # the other end is this or 0
        bias_size = np.abs(bias)
        return _Terms(
            middle=products.middle + bias,
            radius=products.radius + (biases.high - biases.low),
            nonzero=products.nonzero + (bias != 0),
            magnitude=products.magnitude + bias_size,
            largest=np.maximum(products.largest, bias_size) * self._margin,
        )

    def _bulk(self, terms: _Terms) -> Floats:
        """At least the bulk, and the size at which a fused step aligns any term."""
        bulk: Floats = terms.magnitude / 2 + np.abs(terms.middle) / 2 + terms.radius / 2
        bulk *= self._margin
        return np.maximum(bulk, terms.largest) if self.roundings.cut else bulk

    def _is_exact(self, terms: _Terms, bulk: Floats, biases: Bounds) -> Mask:
        """Where no term and no partial sum is rounded, cut, flushed or too large."""
        left, right, roundings = self.left, self.right, self.roundings
        step = np.minimum(np.outer(left.divisors, right.divisors), lowest_bit(biases.low))
        is_exact = np.outer(left.is_row_known, right.is_row_known) & (biases.low == biases.high)
        is_exact &= step >= roundings.least_kept
        is_exact &= bulk < step * roundings.exact_span
        is_exact &= bulk < min(fmt.largest for fmt in roundings.sum_formats)
        if roundings.products != roundings.accumulator:
            is_exact &= terms.largest < step / unit_roundoff(roundings.products)
            is_exact &= terms.largest < roundings.products.largest
        return np.asarray(is_exact | (terms.nonzero == 0))

    def _rounding_error(self, terms: _Terms, bulk: Floats) -> Floats:
        """The most that the declared roundings, cuts and underflows change each sum."""
        roundings = self.roundings
        additions = np.maximum(terms.nonzero - 1, 0)
        growth = np.expm1(additions * np.log1p(roundings.error_of_addition))
        error = terms.magnitude * roundings.error_of_term
        error += terms.nonzero * roundings.underflow_of_term
        error += (bulk + error) * growth
        if roundings.partials is not None:  # each term is in one partial sum
            error += (terms.magnitude + error) * roundings.error_of_partial * (1 + growth)
        return np.asarray(error)

    def _float64_error(self, terms: _Terms, bulk: Floats) -> Floats:
        """Our own error in `middle`, which is such a sum too, and in the two ends around it."""
        relative = (terms.nonzero + 4) * _FLOAT64_ROUNDOFF
        underflows = terms.nonzero.max() * 4 * _FLOAT64_SMALLEST
        return np.asarray(bulk * relative + underflows)
