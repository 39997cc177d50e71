"""Sums in fused blocks, as tensor cores take them: a step adds many products and rounds once."""

from functools import lru_cache

import numpy as np

from fpcheck.reference.accumulation.block_kernel import (
    Block,
    Reading,
    add_blocks_by_products,
    add_blocks_by_rows,
)
from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.exact_blocks import fused_step
from fpcheck.reference.accumulation.orders import ALTERNATE_PAIRS
from fpcheck.reference.accumulation.stacks import FEW_LANES, Stack
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.grids import MODES, grid_of
from fpcheck.reference.arithmetic.operations import products_fit_float64
from fpcheck.reference.arrays import Floats


def fused_sums(steps: Steps, rules: Arithmetic, block_size: int, stack: Stack) -> Floats:
    """The sums in the accumulator, with c if the rules put it among the products."""
    accumulator = rules.accumulator_for(steps.format)
    if rules.order == ALTERNATE_PAIRS:
        stack = _dealt_in_pairs(stack, block_size)
    if rules.bias == "first":
        return _after_steps(steps, rules, block_size, stack, steps.load_bias(accumulator, stack.c))
    zeros = np.zeros(stack.c.shape)
    if rules.bias != "after-first-block":
        return _after_steps(steps, rules, block_size, stack, zeros)
    sums = _after_steps(steps, rules, block_size, stack.run(0, block_size), zeros)
    sums = steps.add(accumulator, sums, steps.load_bias(accumulator, stack.c))
    if stack.terms <= block_size:
        return sums
    return _after_steps(steps, rules, block_size, stack.run(block_size, stack.terms), sums)


def _dealt_in_pairs(stack: Stack, block_size: int) -> Stack:
    """Of each two blocks of terms, the pairs 0, 2, 4, ... and then the pairs 1, 3, 5, ...

    Zero terms fill the last two blocks.
    """
    filling = -stack.terms % (2 * block_size)
    a = np.pad(stack.a, ((0, 0), (0, 0), (0, filling)))
    b = np.pad(stack.b, ((0, 0), (0, filling), (0, 0)))
    places = np.arange(a.shape[2]).reshape(-1, block_size // 2, 2, 2).swapaxes(1, 2).ravel()
    return Stack(a=a[:, :, places], b=b[:, places], c=stack.c)


def _after_steps(
    steps: Steps, rules: Arithmetic, block_size: int, stack: Stack, totals: Floats
) -> Floats:
    """The totals after every block of the stack's terms."""
    if not can_compile_blocks(steps.format, rules, block_size):
        return _after_exact_steps(steps, rules, block_size, stack, totals)
    block = block_of(steps, rules, block_size)
    stack = stack._replace(c=totals.copy())
    if suits_lanes_of_products(totals.shape):
        a, b, totals = stack.laid_out(turned=False)
        add_blocks_by_products(a, b, totals, block, Reading())
        return totals
    a, b, totals = stack.laid_out(turned=stack.is_tall)
    add_blocks_by_rows(a, b, totals, block)
    return totals.swapaxes(1, 2) if stack.is_tall else totals


def can_compile_blocks(fmt: Format, rules: Arithmetic, block_size: int) -> bool:
    """Whether float64 holds each product and, once they are cut, the sum of a step's terms."""
    accumulator = rules.accumulator_for(fmt)
    factors_fit = products_fit_float64(rules.operands_for(fmt)) or products_fit_float64(fmt)
    fraction_bits = max(rules.alignment_bits or 0, (rules.late_join_bits or 0) + 1)
    whole_bits = (4 * (block_size + 1)).bit_length()  # a product's significand is below 4
    sums_fit = accumulator.exponent_bits <= 9 and accumulator.mantissa_bits <= 50
    return factors_fit and sums_fit and fraction_bits + whole_bits <= 53


def suits_lanes_of_products(shape: tuple[int, ...]) -> bool:
    """Whether results of this shape fill more lanes across the products than along a matrix."""
    products, rows, columns = shape
    return max(rows, columns) < min(products, FEW_LANES)


@lru_cache(maxsize=64)
def block_of(steps: Steps, rules: Arithmetic, block_size: int) -> Block:
    fmt = steps.format
    grid = grid_of(rules.accumulator_for(fmt), flushes=steps.flushes_outputs)
    return Block(
        size=block_size,
        least_normal_operand=2.0 ** rules.operands_for(fmt).emin,
        alignment=0.0 if rules.alignment_bits is None else 2.0**-rules.alignment_bits,
        late_join=0.0 if rules.late_join_bits is None else 2.0**-rules.late_join_bits,
        flushes_total_below=grid.least_normal if steps.flushes_inputs else 0.0,
        grid=grid._replace(ulp_of_one=2.0 ** -rules.block_bits_for(fmt), zero=0.0),
        mode=MODES.index(rules.block_rounding),
    )


def _after_exact_steps(
    steps: Steps, rules: Arithmetic, block_size: int, stack: Stack, totals: Floats
) -> Floats:
    """One sum and one step at a time, in rationals. This is the slow path of wide formats."""
    accumulator = rules.accumulator_for(steps.format)
    for start in range(0, stack.terms, block_size):
        block = stack.run(start, start + block_size)
        before, totals = steps.load(accumulator, totals), np.empty(totals.shape)
        for (product, row, column), total in np.ndenumerate(before):
            factors = block.a[product, row].tolist(), block.b[product, :, column].tolist()
            pairs = list(zip(*factors, strict=True))
            totals[product, row, column] = fused_step(rules, steps.format, pairs, float(total))
        totals = steps.flush_results(accumulator, totals) + 0.0  # a zero is +0
    return totals
