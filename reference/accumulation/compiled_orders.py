"""Sums of IEEE operations in a declared order, through the compiled loop in `order_kernel`."""

from functools import lru_cache

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.dot_products import (
    BIAS_AMONG_PRODUCTS,
    ascending_rows,
    bias_path,
)
from fpcheck.reference.accumulation.order_kernel import BIAS, Roundings, Walk, add_in_walk
from fpcheck.reference.accumulation.orders import is_in_lane_or_block, paths
from fpcheck.reference.accumulation.stacks import Stack
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.grids import Grid, grid_of
from fpcheck.reference.arrays import Floats


def can_compile_order(steps: Steps, rules: Arithmetic) -> bool:
    """Whether one float64 operation and one rounding give each result."""
    formats = (rules.accumulator_for(steps.format), _product_format(steps, rules))
    return all(
        fmt.name == "float64" or (fmt.exponent_bits <= 9 and fmt.mantissa_bits <= 24)
        for fmt in formats
    )


def compiled_ordered_sums(steps: Steps, rules: Arithmetic, stack: Stack) -> Floats:
    """The sums in the accumulator, with c if the rules put it among the products."""
    if rules.bias in BIAS_AMONG_PRODUCTS:
        stack = stack._replace(c=steps.load_bias(rules.accumulator_for(steps.format), stack.c))
    is_turned = stack.is_tall
    a, b, c = stack.laid_out(turned=is_turned)
    sums = np.empty(c.shape)
    add_in_walk(
        a, b, c, sums, _walk(rules.order, stack.terms, rules.bias), _roundings(steps, rules)
    )
    return sums.swapaxes(1, 2) if is_turned else sums


def _product_format(steps: Steps, rules: Arithmetic) -> Format:
    return steps.format if rules.rounds_products else rules.accumulator_for(steps.format)


def _roundings(steps: Steps, rules: Arithmetic) -> Roundings:
    def grid(fmt: Format) -> Grid:
        return grid_of(fmt, saturates=steps.saturates(fmt), flushes=steps.flushes_outputs)

    accumulator = rules.accumulator_for(steps.format)
    sums = bias = grid(accumulator)
    if rules.rounds_products:  # a bias may be wider than the products, and is only flushed
        bias = grid_of(accumulator)._replace(flushes_below=grid(steps.bias_format).flushes_below)
    return Roundings(
        products=grid(_product_format(steps, rules)),
        bias=bias,
        sums=sums,
        flushes_addends_below=sums.least_normal if steps.flushes_inputs else 0.0,
        fuses=bool(rules.fma) and not rules.rounds_products,
    )


@lru_cache(maxsize=64)
def _walk(order: str, terms: int, bias: str) -> Walk:
    leaves = np.arange(terms)
    leaf_paths = 2 * paths(order, terms)  # doubled, to leave room for the bias
    if bias in BIAS_AMONG_PRODUCTS:
        leaves = np.append(leaves, BIAS)
        leaf_paths = np.vstack([leaf_paths, bias_path(bias, leaf_paths)])
    ascending = ascending_rows(leaf_paths)
    leaves, leaf_paths = leaves[ascending], leaf_paths[ascending]
    depths = np.append(-1, (leaf_paths[1:] != leaf_paths[:-1]).argmax(axis=1))
    # A leaf is a whole branch if the next leaf is not under it. The first term of a lane or a block
    # is rounded even then.
    is_whole_branch = (np.append(depths[1:], -1) <= depths) & (depths >= 0)
    starts_group = depths < leaf_paths.shape[1] - 1
    is_rounded_alone = starts_group & is_in_lane_or_block(order, leaf_paths[:, 0])
    return Walk(terms=leaves, depths=depths, is_fusable=is_whole_branch & ~is_rounded_alone)
