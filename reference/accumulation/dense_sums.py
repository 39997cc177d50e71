"""The dot products of dense matrices, under any declaration that fixes their result."""

from dataclasses import replace

import numpy as np

from fpcheck.reference.accumulation.compiled_orders import can_compile_order, compiled_ordered_sums
from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.dot_products import inner_sums
from fpcheck.reference.accumulation.fused_sums import can_compile_blocks, fused_sums
from fpcheck.reference.accumulation.stacks import Stack
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats

_MOST_PRODUCTS_AT_ONCE = 2**21


def dense_sums(steps: Steps, rules: Arithmetic, stack: Stack) -> Floats:
    """What the accumulator holds after the last product, for sums of at least one term.

    That includes c only if the rules put it among the products. `finish_sums` does the rest.
    """
    if not rules.is_split:
        return _sums_of_run(steps, rules, stack)
    accumulator, length = rules.accumulator_for(steps.format), rules.run_length(stack.terms)
    without_bias = replace(rules, bias="last")
    first_rules = rules if rules.bias == "first" else without_bias
    sums = _partial_sums(steps, first_rules, stack.run(0, length))
    if rules.bias == "after-first-block":
        sums = steps.add(accumulator, sums, steps.load_bias(accumulator, stack.c))
    for start in range(length, stack.terms, length):
        partial = _partial_sums(steps, without_bias, stack.run(start, start + length))
        sums = steps.add(accumulator, sums, partial)
    return sums


def is_compiled(steps: Steps, rules: Arithmetic) -> bool:
    """Whether a compiled loop takes the sums. The other ways are a thousand times slower."""
    if rules.block_size is not None:
        return can_compile_blocks(steps.format, rules, rules.block_size)
    return steps.rounds_correctly and can_compile_order(steps, rules)


def _partial_sums(steps: Steps, rules: Arithmetic, run: Stack) -> Floats:
    """The sums of one run, as they are read back from where they were stored."""
    sums = _sums_of_run(steps, rules, run)
    if rules.partials is None:
        return sums
    partials = get_format(rules.partials)
    stored = steps.load(partials, steps.store(partials, sums))
    return rules.accumulator_for(steps.format).round(stored)


def _sums_of_run(steps: Steps, rules: Arithmetic, run: Stack) -> Floats:
    if rules.block_size is not None:
        return fused_sums(steps, rules, rules.block_size, run)
    if is_compiled(steps, rules):
        return compiled_ordered_sums(steps, rules, run)
    sums = np.empty(run.c.shape)
    height = max(_MOST_PRODUCTS_AT_ONCE // max(run.b[0].size, 1), 1)
    for product, (a, b, c) in enumerate(zip(run.a, run.b, run.c, strict=True)):
        for top in range(0, len(a), height):
            rows = slice(top, top + height)
            sums[product, rows] = inner_sums(steps, rules, _FullLayer(a[rows]), b, c[rows])
    return sums


class _FullLayer:
    """A matrix as a sparse layer that leaves out no weight."""

    def __init__(self, matrix: Floats) -> None:
        self.outputs, self.inputs = matrix.shape
        self.indptr = self.inputs * np.arange(self.outputs + 1)
        self.indices = np.tile(np.arange(self.inputs), self.outputs)
        self.weights = matrix.ravel()

    def dense(self) -> Floats:
        return self.weights.reshape(self.outputs, self.inputs)
