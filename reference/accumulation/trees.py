"""The least and greatest result of every way to add a few products.

Rounding is monotone. So the least sum of a set of terms is the least, over its splits in two, of
the rounded sum of the two parts' least sums, and likewise the greatest. Each product and each
partial sum may also stay unrounded, which admits FMA, fused blocks, and a wider accumulator than
was declared. Where blocks align their terms, each may also be cut.
"""

from itertools import combinations

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds, lowest_bit
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arithmetic.operations import products_fit_float64
from fpcheck.reference.arrays import Floats

_Subset = tuple[int, ...]


def trees_apply(roundings: Roundings) -> bool:
    """Not where a sum may saturate in one step and overflow in another."""
    has_only_ieee_steps = roundings.block is None and roundings.partials is None
    accumulator = roundings.accumulator
    return has_only_ieee_steps or (
        accumulator.has_infinity and not roundings.is_clipped(accumulator)
    )


def product_bounds(roundings: Roundings, a: Bounds, b: Bounds, *, is_last: bool) -> Bounds:
    """a·b for finite ranges of operands. Each end is exact, or a float64 just outside."""
    is_one_float64 = products_fit_float64(roundings.operands)
    is_one_float64 |= is_last and roundings.is_plain_float64
    corners = [
        Bounds(a_end * b_end, a_end * b_end) if is_one_float64 else _around_product(a_end, b_end)
        for a_end in _distinct_ends(a)
        for b_end in _distinct_ends(b)
    ]
    low = np.min([corner.low for corner in corners], axis=0)
    return Bounds(low, np.max([corner.high for corner in corners], axis=0))


def _around_product(a: Floats, b: Floats) -> Bounds:
    product = a * b
    significand = np.abs(product) / (lowest_bit(a) * lowest_bit(b))
    is_exact = (a == 0) | (b == 0) | (significand < 2.0**53)
    around = Bounds(np.nextafter(product, -np.inf), np.nextafter(product, np.inf))
    return around.exactly_where(is_exact, product)


def _distinct_ends(bounds: Bounds) -> list[Floats]:
    if np.array_equal(bounds.low, bounds.high):
        return [bounds.low]
    return [bounds.low, bounds.high]


def _sum_toward(limit: float, a: Floats, b: Floats) -> Floats:
    """a + b, rounded in float64 toward `limit`, which is +∞ or -∞."""
    total = a + b
    b_in_total = total - a
    lost = (a - (total - b_in_total)) + (b - b_in_total)  # Knuth's TwoSum
    falls_short = lost > 0 if limit > 0 else lost < 0
    return np.nextafter(total, limit, out=total, where=falls_short)


def _splits(subset: _Subset) -> list[tuple[_Subset, _Subset]]:
    """Each way to part the terms in two, once."""
    splits = []
    for size in range(1, len(subset)):
        for second in combinations(subset[1:], size):
            first = tuple(term for term in subset if term not in second)
            splits.append((first, second))
    return splits


class Trees:
    """Every way to bracket and order the terms of many sums.

    In each sum, no term and no partial sum is aligned as if it were larger than `reach`.
    """

    def __init__(self, roundings: Roundings, reach: Floats) -> None:
        self.roundings = roundings
        power_below = np.ldexp(0.5, np.frexp(reach)[1])
        top = np.maximum(power_below, 2.0**roundings.accumulator.emin)
        self.coarsest_cut = np.where(np.isfinite(reach), top * roundings.cut, np.nan)

    def sums(self, terms: Bounds) -> Bounds:
        """Sum over the first axis, by working out every subset of the terms, smallest first."""
        if self.roundings.products != self.roundings.accumulator:
            terms = self._maybe_rounded(self.roundings.products, terms)
        lows, highs = self._as_held(terms)
        everything = tuple(range(len(lows)))
        by_subset: dict[_Subset, Bounds] = {
            (term,): Bounds(lows[term], highs[term]) for term in everything
        }
        for size in range(2, len(everything) + 1):
            for subset in combinations(everything, size):
                firsts, seconds = zip(*_splits(subset), strict=True)
                totals = self._added(
                    np.array([by_subset[first] for first in firsts]),
                    np.array([by_subset[second] for second in seconds]),
                    is_last=subset == everything,
                )
                by_subset[subset] = self._as_held(totals)
        low, high = by_subset[everything]
        may_be_nan = (low == -np.inf) & (high == np.inf)
        return Bounds(low, high).open_where(may_be_nan)

    def _added(self, firsts: Floats, seconds: Floats, *, is_last: bool) -> Bounds:
        """The least and greatest unrounded sum. The arrays are by split, by end, and by sum."""
        if is_last and self.roundings.is_plain_float64:
            lows, highs = (firsts + seconds).swapaxes(0, 1)
        else:
            lows = _sum_toward(-np.inf, firsts[:, 0], seconds[:, 0])
            highs = _sum_toward(np.inf, firsts[:, 1], seconds[:, 1])
        return Bounds(lows.min(axis=0), highs.max(axis=0))

    def _as_held(self, exact: Bounds) -> Bounds:
        """All that a term or a sum may have become by the time that it is next added."""
        roundings = self.roundings
        held = self._maybe_rounded(roundings.accumulator, exact)
        if roundings.block is not None:
            mode = roundings.rules.block_rounding
            held = self._maybe_rounded(roundings.block, self._maybe_cut(held), mode)
            held = self._maybe_cut(held)
        if roundings.partials is not None:
            held = self._maybe_rounded(roundings.partials, held)
            held = self._maybe_rounded(roundings.accumulator, held)  # as it is read back
        return held

    def _maybe_rounded(
        self, into: Format, unrounded: Bounds, mode: RoundingMode = "nearest-even"
    ) -> Bounds:
        """Bounds that hold whether the values are rounded or not."""
        ends = np.array(unrounded)
        if self.roundings.is_clipped(into):
            ends = np.clip(ends, -into.largest, into.largest)
        low, high = into.round(ends, mode)
        either = Bounds(np.minimum(low, unrounded.low), np.maximum(high, unrounded.high))
        if self.roundings.rules.flushes_subnormals:
            return either.with_zero_below(2.0**into.emin)
        return either

    def _maybe_cut(self, uncut: Bounds) -> Bounds:
        """A finer cut leaves a value between where it was and where the coarsest one puts it."""
        if not self.roundings.cut:
            return uncut
        low, high = np.array(uncut) / self.coarsest_cut
        low = np.floor(low) if self.roundings.cuts_downward else np.trunc(low)
        low, high = low * self.coarsest_cut, np.trunc(high) * self.coarsest_cut
        return Bounds(np.minimum(low, uncut.low), np.maximum(high, uncut.high))
