"""Many small products on a tensor core, read straight from the arrays in which they came.

Each operand is used about once, so a copy of it in float64 would cost more than the arithmetic.
"""

from functools import cache
from typing import Any

import numpy as np

from fpcheck.reference.accumulation.block_kernel import Reading, add_blocks_by_products
from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.dot_products import finish_sums
from fpcheck.reference.accumulation.fused_sums import (
    block_of,
    can_compile_blocks,
    suits_lanes_of_products,
)
from fpcheck.reference.accumulation.stacks import for_loops
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arrays import AnyArray, Floats
from fpcheck.reference.matmuls.loading import is_surely_in


def add_short_sums(steps: Steps, a: AnyArray, b: AnyArray, c: AnyArray, *, results: Floats) -> bool:
    """Fill in the results for stacks of matrices, and give True. Or give False and do nothing."""
    rules, fmt = steps.arithmetic, steps.format
    if rules.block_size is None or not suits_lanes_of_products(results.shape):
        return False
    if not (_is_plain_chain(steps, rules.block_size) and _is_cut_at_most(steps, a.dtype)):
        return False
    accumulator = rules.accumulator_for(fmt)
    if a.dtype != b.dtype or not a.dtype.isnative or a.size == 0:
        return False
    if not (is_surely_in(fmt, a) and is_surely_in(fmt, b) and is_surely_in(accumulator, c)):
        return False
    with np.errstate(invalid="ignore"):  # a signalling NaN is no cause for a warning
        results[...] = c
    reading = Reading(
        values_by_pattern=_values_by_pattern(a.dtype),
        dropped_bits=fmt.mantissa_bits - rules.operands_for(fmt).mantissa_bits,
    )
    block = block_of(steps, rules, rules.block_size)
    add_blocks_by_products(_as_read(a), _as_read(b), results, block, reading)
    if accumulator != steps.output or rules.saturates:
        results[...] = finish_sums(steps, rules, results, bias=None)
    return True


def _is_plain_chain(steps: Steps, block_size: int) -> bool:
    """Whether c starts one chain of steps that the compiled loop can take."""
    rules = steps.arithmetic
    is_one_chain = rules.order == "left-to-right" and rules.bias == "first" and not rules.is_split
    can_compile = can_compile_blocks(steps.format, rules, block_size)
    return is_one_chain and can_compile and not rules.flushes_subnormals


def _is_cut_at_most(steps: Steps, dtype: np.dtype[Any]) -> bool:
    """Whether the operands are taken as they are, or as float32 without its last bits."""
    rules, fmt = steps.arithmetic, steps.format
    if rules.operands is None:
        return True
    operands = rules.operands_for(fmt)
    is_float32 = fmt.name == "float32" and dtype == np.float32
    is_shortened = operands.exponent_bits == 8 and holds(fmt, operands)
    return is_float32 and is_shortened and rules.operand_rounding == "toward-zero"


def _as_read(stored: AnyArray) -> AnyArray:
    """float32 and float64 are read as they are, and narrower types as bit patterns."""
    if stored.itemsize <= 2:
        stored = stored.view(f"u{stored.itemsize}")
    return for_loops(stored)


@cache
def _values_by_pattern(dtype: np.dtype[Any]) -> AnyArray:
    """In float32, which holds them all and takes half the room in the processor's cache."""
    if dtype.itemsize > 2:
        return np.empty(0, np.float32)
    patterns = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):  # a signalling NaN is no cause for a warning
        return patterns.view(dtype).astype(np.float32)
