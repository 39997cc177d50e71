"""The compiled loops for fused blocks. `exact_blocks` says what a step computes.

float64 holds every product exactly, and every term once it is cut. A step works on many sums at
once, one in each *lane*. ∞ and NaN need no case of their own: they survive the scaling and the
cutting, and meet in the additions as IEEE 754 has it.
"""

from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.lanes import (
    LAST_BINADE,
    LEAST_BINADE,
    Grid,
    binade_in,
    flush,
    greater,
    lesser,
    reciprocal,
    round_in_mode,
    to_odd,
    two_sum,
)
from fpcheck.reference.arithmetic.rounding import inlined
from fpcheck.reference.arrays import AnyArray

_LANES = 128


class Block(NamedTuple):
    """The constants of one step."""

    size: int
    least_normal_operand: float
    alignment: float  # 2^-alignment_bits, or 0 if the step is exact
    late_join: float  # 2^-late_join_bits, or 0 if the running sum is aligned with the products
    flushes_total_below: float
    grid: Grid
    mode: int


@compiled
def add_blocks_by_rows(a: AnyArray, b: AnyArray, totals: AnyArray, block: Any) -> None:
    """totals += a @ b for stacks of matrices. The lanes are neighbouring results of one row."""
    products, rows, terms = a.shape
    factors, binades = np.empty((block.size, _LANES)), np.empty((block.size, _LANES))
    addends, tops = np.empty((block.size + 1, _LANES)), np.empty(_LANES)
    for product in range(products):
        for left in range(0, b.shape[2], _LANES):
            width = min(b.shape[2] - left, _LANES)
            for start in range(0, terms, block.size):
                count = min(terms - start, block.size)
                for term in range(count):
                    row_of_b = b[product, start + term, left:]
                    for lane in range(width):
                        factors[term, lane] = row_of_b[lane]
                        binades[term, lane] = _binade_or_zero(row_of_b[lane], block)
                for row in range(rows):
                    for lane in range(width):
                        tops[lane] = LEAST_BINADE
                    for term in range(count):
                        weight = a[product, row, start + term]
                        binade = _binade_or_zero(weight, block)
                        for lane in range(width):
                            addends[term, lane] = weight * factors[term, lane]
                            tops[lane] = greater(binade * binades[term, lane], tops[lane])
                    _step(addends, count, tops, totals[product, row, left:], width, block)


@compiled
def add_blocks_by_results(a: AnyArray, b: AnyArray, totals: AnyArray, block: Any) -> None:
    """The same for small matrices. The lanes are one result of each of many products."""
    products, rows, terms = a.shape
    weights, factors, running = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    addends, tops = np.empty((block.size + 1, _LANES)), np.empty(_LANES)
    for first in range(0, products, _LANES):
        width = min(products - first, _LANES)
        some_a, some_b, some_totals = a[first:], b[first:], totals[first:]
        for row in range(rows):
            for column in range(b.shape[2]):
                for lane in range(width):
                    running[lane] = some_totals[lane, row, column]
                for start in range(0, terms, block.size):
                    count = min(terms - start, block.size)
                    for lane in range(width):
                        tops[lane] = LEAST_BINADE
                    for term in range(count):
                        for lane in range(width):
                            weights[lane] = some_a[lane, row, start + term]
                            factors[lane] = some_b[lane, start + term, column]
                        for lane in range(width):
                            addends[term, lane] = weights[lane] * factors[lane]
                            binade = _binade_or_zero(weights[lane], block)
                            binade *= _binade_or_zero(factors[lane], block)
                            tops[lane] = greater(binade, tops[lane])
                    _step(addends, count, tops, running, width, block)
                for lane in range(width):
                    some_totals[lane, row, column] = running[lane]


@inlined
def _binade_or_zero(operand: float, block: Any) -> float:
    """A zero has no say in the alignment."""
    return binade_in(operand, block.least_normal_operand) if operand != 0 else 0.0


@inlined
def _step(
    addends: AnyArray, count: int, tops: AnyArray, totals: AnyArray, width: int, block: Any
) -> None:
    """Add `count` rows of products to the totals. `tops` is 2 to their greatest exponent."""
    for lane in range(width):
        addends[count, lane] = flush(totals[lane], block.flushes_total_below)
    if block.alignment == 0:
        _add_exactly(addends, count + 1, totals, width)
    elif block.late_join == 0:
        for lane in range(width):
            total = addends[count, lane]
            binade = binade_in(total, block.grid.least_normal) if total != 0 else 0.0
            tops[lane] = greater(binade, tops[lane])
        _add_aligned(addends, count + 1, tops, totals, width, block.alignment)
    else:
        _add_aligned(addends, count, tops, totals, width, block.alignment)
        for lane in range(width):
            totals[lane] = _joined_late(totals[lane], tops[lane], addends[count, lane], block)
    for lane in range(width):
        totals[lane] = round_in_mode(totals[lane], block.grid, block.mode)


@inlined
def _add_aligned(
    addends: AnyArray, count: int, tops: AnyArray, sums: AnyArray, width: int, alignment: float
) -> None:
    """Cut each addend to a whole number of quanta, and add those. That addition is exact."""
    for lane in range(width):
        tops[lane] = lesser(tops[lane], LAST_BINADE)
        sums[lane] = 0.0
    quanta_in_top = reciprocal(alignment)
    for term in range(count):
        for lane in range(width):
            sums[lane] += np.trunc(addends[term, lane] * (reciprocal(tops[lane]) * quanta_in_top))
    for lane in range(width):
        sums[lane] *= tops[lane] * alignment


@inlined
def _joined_late(dot: float, top_of_dot: float, total: float, block: Any) -> Any:
    top = greater(top_of_dot, binade_in(total, block.grid.least_normal))
    joined = _cut_down(dot, 0.5 * top * block.late_join) + _cut_down(total, top * block.alignment)
    return _cut_down(joined, binade_in(joined, block.grid.least_normal) * block.late_join)


@inlined
def _cut_down(x: float, quantum: float) -> Any:
    return np.floor(x * reciprocal(quantum)) * quantum


@inlined
def _add_exactly(addends: AnyArray, count: int, sums: AnyArray, width: int) -> None:
    """The exact sums, rounded to odd in float64.

    A sweep replaces neighbouring addends by their rounding error and their rounded sum, which keeps
    the total. Once a sweep changes nothing, each addend is at most half an ulp of the next. The
    last is then a neighbour of the total, and the one before it says on which side the total lies.
    """
    changes = 1
    while changes:
        changes = 0
        for term in range(1, count):
            lower, upper = addends[term - 1], addends[term]
            for lane in range(width):
                total, lost = two_sum(lower[lane], upper[lane])
                changes += abs(lost - lower[lane]) > 0
                lower[lane], upper[lane] = lost, total
    for lane in range(width):
        sums[lane] = to_odd(addends[count - 1, lane], addends[count - 2, lane])
