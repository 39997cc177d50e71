"""Working out a @ b + c one piece at a time."""

import math
from collections.abc import Iterator

import numpy as np

from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.dense_sums import dense_sums, is_compiled
from fpcheck.reference.accumulation.dot_products import BIAS_AMONG_PRODUCTS, finish_sums
from fpcheck.reference.accumulation.stacks import Stack
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import AnyArray, Floats
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.matmuls.inputs import (
    Shapes,
)
from fpcheck.reference.matmuls.loading import factors_of, values_of
from fpcheck.reference.matmuls.short_sums import add_short_sums

MAX_SLOW_PRODUCTS = 2**24
# Small products are taken in groups, and large ones in tiles of rows. That bounds the memory.
_NUMBERS_IN_GROUP = 2**20
_NUMBERS_IN_TILE = 2**17
_LEAST_ROWS_IN_TILE = 32


def product_in_tiles(steps: Steps, shapes: Shapes, a: AnyArray, b: AnyArray, c: AnyArray) -> Floats:
    """For operands as they are stored, and an arithmetic that fixes the result."""
    _require_affordable(steps, math.prod(shapes.result) * shapes.terms)
    a, b, c = shapes.as_matrices(a, b, c)
    results = np.empty((math.prod(shapes.batch), shapes.rows, shapes.columns))
    if results.size:
        for products in _groups_of_products(shapes):
            group = [_matrices_at(shapes, products, matrices) for matrices in (a, b, c)]
            if not add_short_sums(steps, *group, results=results[products]):
                _multiply(steps, *group, results=results[products])
    return results.reshape(shapes.result)


def _require_affordable(steps: Steps, products: int) -> None:
    if products > MAX_SLOW_PRODUCTS and not is_compiled(steps, steps.arithmetic):
        raise NotCovered(
            f"this arithmetic is too wide for the compiled loops, and without them at most "
            f"{MAX_SLOW_PRODUCTS:,} products are taken, not {products:,}"
        )


def _groups_of_products(shapes: Shapes) -> Iterator[slice]:
    """Runs of the batch, each of as many products as fit in a group."""
    rows, terms, columns = shapes.rows, shapes.terms, shapes.columns
    step = max(_NUMBERS_IN_GROUP // max(rows * terms, terms * columns, rows * columns), 1)
    count = math.prod(shapes.batch)
    for start in range(0, count, step):
        yield slice(start, min(start + step, count))


def _matrices_at(shapes: Shapes, products: slice, matrices: AnyArray) -> AnyArray:
    """One operand of these products of the batch, counted as if it had a single axis."""
    if len(shapes.batch) <= 1:
        return matrices.reshape(math.prod(shapes.batch), *matrices.shape[-2:])[products]
    return matrices[np.unravel_index(np.arange(products.start, products.stop), shapes.batch)]


def _multiply(steps: Steps, a: AnyArray, b: AnyArray, c: AnyArray, *, results: Floats) -> None:
    """Fill in the results of a group of products, some rows at a time."""
    rules, (_, rows, terms) = steps.arithmetic, a.shape
    right = factors_of(steps, b, "b")
    height = max(_NUMBERS_IN_TILE // max(b.shape[1:]), _LEAST_ROWS_IN_TILE)
    for top in range(0, rows, height):
        tile = np.s_[:, top : top + height]
        left = factors_of(steps, a[tile], "a")
        bias = _bias_values(steps, c[tile])
        if terms:
            sums = dense_sums(steps, rules, Stack(a=left, b=right, c=bias))
        elif rules.bias in BIAS_AMONG_PRODUCTS:
            sums = steps.load_bias(rules.accumulator_for(steps.format), bias)
        else:
            sums = np.zeros(bias.shape)
        results[tile] = finish_sums(steps, rules, sums, bias)


def _bias_values(steps: Steps, c: AnyArray) -> Floats:
    """c may hold values of the accumulator, or of the inputs or the output where that is wider."""
    accumulator: Format = steps.arithmetic.accumulator_for(steps.format)
    is_wide_enough = holds(accumulator, steps.bias_format)
    return values_of(accumulator if is_wide_enough else steps.bias_format, c, "c")
