"""The compiled loop for IEEE operations in any order. It gives the bits of `ordered_sums`.

It walks the order's tree from left to right with a stack of partial sums, for many neighbouring
results of one row at once. Each is in a *lane* of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.grids import (
    Grid,
    flush,
    round_to_nearest,
    to_odd,
    two_sum,
)
from fpcheck.reference.arithmetic.rounding import inlined
from fpcheck.reference.arithmetic.vectors import fma
from fpcheck.reference.arrays import AnyArray

_LANES = 256
BIAS = -1


class Walk(NamedTuple):
    """The leaves of an order's tree, from left to right."""

    terms: AnyArray  # the place of each in the sum, or `BIAS`
    depths: AnyArray  # where its path leaves that of the leaf before it; -1 for the first
    is_fusable: AnyArray  # whether it is added to the sum on its left as a lone product


class Roundings(NamedTuple):
    products: Grid
    bias: Grid
    sums: Grid
    flushes_addends_below: float
    fuses: bool


@compiled
def add_in_walk(
    a: AnyArray, b: AnyArray, c: AnyArray, sums: AnyArray, walk: Any, roundings: Any
) -> None:
    """Fill `sums` with a @ b for stacks of matrices, and with c if the walk has a bias."""
    products, rows, _ = a.shape
    height = walk.depths.max() + 2
    stack, depths = np.empty((height, _LANES)), np.empty(height, np.int64)
    for product in range(products):
        for left in range(0, b.shape[2], _LANES):
            width = min(b.shape[2] - left, _LANES)
            for row in range(rows):
                top = -1
                for leaf in range(len(walk.terms)):
                    term = walk.terms[leaf]
                    if term == BIAS:
                        weight, factors, grid = 1.0, c[product, row, left:], roundings.bias
                    else:
                        weight, factors = a[product, row, term], b[product, term, left:]
                        grid = roundings.products
                    top = _close_branches(stack, depths, top, walk.depths[leaf], width, roundings)
                    if roundings.fuses and walk.is_fusable[leaf]:
                        _fuse(weight, factors, stack[top], width, roundings)
                    else:
                        top += 1
                        depths[top] = walk.depths[leaf]
                        for lane in range(width):
                            stack[top, lane] = round_to_nearest(weight * factors[lane], grid)
                _close_branches(stack, depths, top, 0, width, roundings)
                results = sums[product, row, left:]
                for lane in range(width):
                    results[lane] = stack[0, lane]


@inlined
def _close_branches(
    stack: AnyArray, depths: AnyArray, top: int, depth: int, width: int, roundings: Any
) -> int:
    """Add each branch that began at this depth or below to the sum on its left. Gives the new top.

    The float64 sum of two values of up to 25 bits rounds as their exact sum does.
    """
    below = roundings.flushes_addends_below
    while top > 0 and depths[top] >= depth:
        totals, branch = stack[top - 1], stack[top]
        for lane in range(width):
            total = flush(totals[lane], below) + flush(branch[lane], below)
            totals[lane] = round_to_nearest(total, roundings.sums)
        top -= 1
    return top


@inlined
def _fuse(weight: float, factors: AnyArray, totals: AnyArray, width: int, roundings: Any) -> None:
    below = roundings.flushes_addends_below
    is_float64 = roundings.sums.ulp_of_one == 0
    for lane in range(width):
        factor, total = flush(factors[lane], below), flush(totals[lane], below)
        if is_float64:
            total = fma(weight, factor, total)
        else:
            head, tail = two_sum(weight * factor, total)
            total = to_odd(head, tail)
        totals[lane] = round_to_nearest(total, roundings.sums)
