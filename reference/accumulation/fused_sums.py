"""Sums in fused blocks, as tensor cores take them: a step adds many products and rounds once."""

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.exact_blocks import fused_step
from fpcheck.reference.accumulation.orders import ALTERNATE_PAIRS
from fpcheck.reference.accumulation.stacks import Stack
from fpcheck.reference.accumulation.steps import Steps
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
