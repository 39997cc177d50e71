"""One side of many dot products as it reaches the multiplier, and what bounds need of it."""

from functools import cached_property

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds, lowest_bit
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.stored_bounds import Storage
from fpcheck.reference.arrays import Floats, Integers, Mask


def _as_operands(roundings: Roundings, given: Bounds) -> Bounds:
    rules = roundings.rules
    loaded = Storage(roundings.format, rules).maybe_flushed(given)
    if rules.operands is None:
        return loaded
    return Storage(roundings.operands, rules, rules.operand_rounding).rounded(loaded)


def loaded_bias(roundings: Roundings, bias: Floats) -> Bounds:
    """A bias may be flushed if it is subnormal in the format of the inputs or of the output."""
    biases = Bounds(bias, bias)
    for fmt in (roundings.format, roundings.output):
        biases = Storage(fmt, roundings.rules).maybe_flushed(biases)
    return biases


class Factors:
    """A row of factors for each dot product. Each factor is a range, which may be a single value.

    `operands` has them all. In every other attribute, one that may not be finite counts as 0.
    """

    def __init__(self, roundings: Roundings, given: Bounds) -> None:
        self.roundings = roundings
        self.operands = _as_operands(roundings, given)
        is_finite = self.operands.is_finite
        self.are_all_finite = bool(is_finite.all())
        self.finite = self.operands.exactly_where(~is_finite, 0.0)
        low, high = self.finite
        self.is_row_known: Mask = (low == high).all(axis=1)
        self.are_all_known = bool(self.is_row_known.all())

    @cached_property
    def middles(self) -> Floats:
        low, high = self.finite
        if self.are_all_known:
            return low
        return np.where(low == high, low, low / 2 + high / 2)

    @cached_property
    def radii(self) -> Floats:
        return np.maximum(self.finite.high - self.middles, self.middles - self.finite.low)

    @cached_property
    def sizes(self) -> Floats:
        """At least each magnitude. Where terms are aligned, a subnormal counts as a normal."""
        low, high = self.finite
        sizes = np.abs(low) if self.are_all_known else np.maximum(-low, high)
        if self.roundings.cut:
            np.maximum(sizes, 2.0**self.roundings.operands.emin, out=sizes, where=sizes > 0)
        return sizes

    @cached_property
    def largest_sizes(self) -> Floats:
        return np.asarray(self.sizes.max(axis=1, initial=0.0))

    @cached_property
    def is_nonzero(self) -> Mask:
        return self.sizes > 0

    @cached_property
    def nonzero_counts(self) -> Integers:
        return np.asarray(np.count_nonzero(self.is_nonzero, axis=1))

    @cached_property
    def divisors(self) -> Floats:
        """For each row that is known, the greatest power of two that divides all its factors."""
        return np.asarray(lowest_bit(self.finite.low).min(axis=1, initial=np.inf))

    @cached_property
    def nonzero_columns(self) -> Integers:
        """The columns of each row, those with a non-zero factor first."""
        return np.argsort(~self.is_nonzero, axis=1, kind="stable")
