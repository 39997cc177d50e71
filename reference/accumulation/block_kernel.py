"""The compiled loops for fused blocks. `exact_blocks` says what a step computes.

float64 holds every product exactly, and every term once it is cut. A step works on many sums at
once, one in each *lane*. ∞ and NaN need no case of their own: they survive the scaling and the
cutting, and meet in the additions as IEEE 754 has it.
"""

from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.grids import (
    LAST_BINADE,
    LEAST_BINADE,
    Grid,
    binade_in,
    flush,
    round_in_mode,
    to_odd,
    two_sum,
)
from fpcheck.reference.arithmetic.rounding import always_inlined, inlined
from fpcheck.reference.arithmetic.vector_memory import (
    fill_offsets,
    gather,
    load,
    load_run,
    scatter,
    store,
    store_run,
)
from fpcheck.reference.arithmetic.vectors import (
    LANES,
    any_lane,
    binade,
    floor,
    greater,
    lesser,
    magnitude,
    reciprocal,
    repeat,
    trunc,
    where,
)
from fpcheck.reference.arrays import AnyArray

_TERMS_IN_PANEL = 64  # about; so many rows of b stay in the processor's first cache


class Block(NamedTuple):
    """The constants of one step."""

    size: int
    least_normal_operand: float
    alignment: float  # 2^-alignment_bits, or 0 if the step is exact
    late_join: float  # 2^-late_join_bits, or 0 if the running sum is aligned with the products
    flushes_total_below: float
    grid: Grid
    mode: int


class Reading(NamedTuple):
    """How operands are read from an array that does not hold them ready in float64."""

    values_by_pattern: AnyArray = np.empty(0, np.float32)  # for an array of unsigned bit patterns
    dropped_bits: int = 0  # the last bits of a float32 that are ignored


@compiled
def add_blocks_by_rows(a: AnyArray, b: AnyArray, totals: AnyArray, block: Any) -> None:
    """totals += a @ b for stacks of matrices. The lanes are neighbouring results of one row."""
    products, rows, terms = a.shape
    columns, height = b.shape[2], block.size * max(_TERMS_IN_PANEL // block.size, 1)
    factors, binades = np.empty((height, LANES)), np.empty((height, LANES))
    addends = np.empty((block.size + 1, LANES))
    for product in range(products):
        for first in range(0, terms, height):
            count = min(terms - first, height)
            for left in range(0, columns, LANES):
                width = columns - left
                for term in range(count):
                    factor = load_run(b, (product * terms + first + term) * columns + left, width)
                    store(factors, term, factor)
                    store(binades, term, _binade_or_zero(factor, block.least_normal_operand))
                for row in range(rows):
                    place = (product * rows + row) * columns + left
                    total = load_run(totals, place, width)
                    for start in range(0, count, block.size):
                        top, stop = repeat(LEAST_BINADE), min(start + block.size, count)
                        for term in range(start, stop):
                            weight = a[product, row, np.uintp(first + term)]  # unsigned is quicker
                            store(addends, term - start, weight * load(factors, term))
                            scale = _binade_or_zero(weight, block.least_normal_operand)
                            top = greater(scale * load(binades, term), top)
                        total = _after_step(total, addends, stop - start, top, block)
                    store_run(totals, place, width, total)


@compiled
def add_blocks_by_products(
    a: AnyArray, b: AnyArray, totals: AnyArray, block: Any, reading: Any
) -> None:
    """The same for small matrices. The lanes are one result of each of neighbouring products."""
    products, rows, terms = a.shape
    columns, least = b.shape[2], block.least_normal_operand
    table, dropped = reading
    addends = np.empty((block.size + 1, LANES))
    offsets = np.empty((3, LANES), np.int64)
    in_a, in_b, in_totals = offsets[0], offsets[1], offsets[2]
    for first in range(0, products, LANES):
        if first == 0 or first + LANES > products:
            fill_offsets(in_a, rows * terms, products - first)
            fill_offsets(in_b, terms * columns, products - first)
            fill_offsets(in_totals, rows * columns, products - first)
        for row in range(rows):
            for column in range(columns):
                place = (first * rows + row) * columns + column
                row_start = (first * rows + row) * terms
                column_start = first * terms * columns + column
                total = gather(totals, place, in_totals, table, dropped)
                for start in range(0, terms, block.size):
                    top, stop = repeat(LEAST_BINADE), min(start + block.size, terms)
                    for term in range(start, stop):
                        weight = gather(a, row_start + term, in_a, table, dropped)
                        factor = gather(b, column_start + term * columns, in_b, table, dropped)
                        addend = weight * factor
                        store(addends, term - start, addend)
                        scale = greater(binade(weight), least) * greater(binade(factor), least)
                        top = greater(where(addend != 0.0, scale, 0.0), top)
                    total = _after_step(total, addends, stop - start, top, block)
                scatter(totals, place, in_totals, total)


@inlined
def _binade_or_zero(x: Any, least_normal: float) -> Any:
    """A zero has no say in the alignment."""
    return where(x != 0.0, greater(binade(x), least_normal), 0.0)


@always_inlined
def _after_step(total: Any, addends: AnyArray, count: int, top: Any, block: Any) -> Any:
    """Add `count` rows of products to the total. `top` is 2 to their greatest exponent."""
    total = flush(total, block.flushes_total_below)
    store(addends, count, total)
    if block.alignment == 0:
        total = _exact_sum(addends, count + 1)
    elif block.late_join == 0:
        top = greater(_binade_or_zero(total, block.grid.least_normal), top)
        total = _aligned_sum(addends, count + 1, top, block.alignment)
    else:
        total = _joined_late(_aligned_sum(addends, count, top, block.alignment), top, total, block)
    return round_in_mode(total, block.grid, block.mode)


@always_inlined
def _aligned_sum(addends: AnyArray, count: int, top: Any, alignment: float) -> Any:
    """Cut each addend to a whole number of quanta, and add those. That addition is exact."""
    quantum = lesser(top, LAST_BINADE) * alignment
    scale, quanta = reciprocal(quantum), repeat(0.0)
    for term in range(count):
        quanta = quanta + trunc(load(addends, term) * scale)
    return quanta * quantum


@inlined
def _joined_late(dot: Any, top_of_dot: Any, total: Any, block: Any) -> Any:
    top = lesser(greater(top_of_dot, binade_in(total, block.grid.least_normal)), LAST_BINADE)
    joined = _cut_down(dot, top * (block.late_join / 2)) + _cut_down(total, top * block.alignment)
    return _cut_down(joined, binade_in(joined, block.grid.least_normal) * block.late_join)


@inlined
def _cut_down(x: Any, quantum: Any) -> Any:
    return floor(x * reciprocal(quantum)) * quantum


@inlined
def _exact_sum(addends: AnyArray, count: int) -> Any:
    """The exact sum, rounded to odd in float64.

    A sweep replaces neighbouring addends by their rounding error and their rounded sum, which keeps
    the total. Once a sweep changes nothing, each addend is at most half an ulp of the next. The
    last is then a neighbour of the total, and the one before it says on which side the total lies.
    """
    while True:
        total, change = load(addends, 0), repeat(0.0)
        for term in range(1, count):
            lower = total
            total, lost = two_sum(lower, load(addends, term))
            change = greater(magnitude(where(magnitude(total) < np.inf, lost - lower, 0.0)), change)
            store(addends, term - 1, lost)
        store(addends, count - 1, total)
        if not any_lane(change > 0.0):
            return to_odd(total, load(addends, count - 2))
