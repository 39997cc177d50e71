"""Holding each result of a product to what one declaration allows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.reference import Arithmetic
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.arrays import AnyArray, Floats, Mask
from fpcheck.reference.matmuls.allowed import fixed_entries
from fpcheck.reference.matmuls.keywords import Declared
from fpcheck.reference.matmuls.mixed_formats import allowed_for_both
from fpcheck.testing.products import Product, Shape, Tile, TileValues


class Worst(NamedTuple):
    """The result that is furthest outside its range, measured in widths of that range."""

    excess: float
    place: Shape
    low: float
    high: float


@dataclass
class Judgement:
    """`is_wrong` has the shape of the product's stack, and the rest count its results."""

    arithmetic: Arithmetic
    is_wrong: Mask
    worst: Worst | None = None
    judged: int = 0
    unchecked: int = 0  # any number would have passed
    fixed: int = 0  # held to the declaration's own bits
    may_be_zero: int = 0
    centred_on_zero: int = 0

    @property
    def wrong(self) -> int:
        return int(np.count_nonzero(self.is_wrong))

    @property
    def passes_zeros(self) -> bool:
        """Whether all results may be 0, though they are not all meant to be."""
        return self.may_be_zero == self.judged > self.centred_on_zero


def judge(
    product: Product, declared: Declared, arithmetic: Arithmetic, tiles: Iterable[Tile]
) -> Judgement:
    # A declaration may depend on the number of rows, which a tile does not keep.
    rules = arithmetic.for_sum("forward", product.terms, product.rows_per_matrix)
    judgement = Judgement(arithmetic=rules, is_wrong=np.zeros(product.stack_shape, bool))
    with np.errstate(all="ignore"):
        for tile in tiles:
            _judge_tile(judgement, declared, tile, product.values(tile))
    return judgement


def _judge_tile(judgement: Judgement, declared: Declared, tile: Tile, values: TileValues) -> None:
    allowed, is_fixed = _allowed_in(values, declared, judgement.arithmetic)
    is_wrong = ~(allowed.allows(values.got) & declared.output.contains(values.got))
    judgement.is_wrong[tile] = is_wrong
    judgement.judged += is_wrong.size
    judgement.unchecked += int(np.count_nonzero(allowed.allows_any_number))
    judgement.fixed += int(np.count_nonzero(is_fixed))
    judgement.may_be_zero += int(np.count_nonzero(allowed.allows(np.zeros(1))))
    judgement.centred_on_zero += int(np.count_nonzero(allowed.low == -allowed.high))
    if not is_wrong.any():
        return
    low, high = allowed.low[is_wrong], allowed.high[is_wrong]
    excesses = _excesses(declared, values.got[is_wrong], low, high)
    position = int(excesses.argmax())
    if judgement.worst is None or excesses[position] > judgement.worst.excess:
        in_tile = np.unravel_index(np.flatnonzero(is_wrong)[position], is_wrong.shape)
        judgement.worst = Worst(
            excess=float(excesses[position]),
            place=tuple(run.start + int(step) for run, step in zip(tile, in_tile, strict=True)),
            low=float(low[position]),
            high=float(high[position]),
        )


def _excesses(declared: Declared, got: Floats, low: Floats, high: Floats) -> Floats:
    """A range is about one step wide at the least. A stray NaN or ∞ is worse than any number."""
    output = declared.output
    step = np.maximum(np.abs(low) * 2.0**-output.mantissa_bits, output.smallest)
    excesses = np.maximum(low - got, got - high) / (high - low + step)
    return np.where(np.isnan(excesses), math.inf, excesses)


def _allowed_in(values: TileValues, declared: Declared, rules: Arithmetic) -> tuple[Bounds, Mask]:
    """The bounds, and where they are the declaration's own bits.

    Several small products are worked out as one, whose diagonal blocks are the ones wanted.
    """
    matrices, rows, columns = values.got.shape
    terms = values.a.shape[2]
    a = values.a.reshape(matrices * rows, terms)
    b = values.b.transpose(1, 0, 2).reshape(terms, matrices * columns)
    c = None
    if values.c is not None:
        c = np.tile(values.c.reshape(matrices * rows, columns), matrices)

    def diagonal_blocks(results: AnyArray) -> AnyArray:
        blocks = results.reshape(matrices, rows, matrices, columns)
        return blocks.diagonal(axis1=0, axis2=2).transpose(2, 0, 1)

    low, high = allowed_for_both(a, b, c, declared=declared, rules=rules)
    is_fixed = fixed_entries((len(a), terms, b.shape[1]), format=declared.format, arithmetic=rules)
    return Bounds(diagonal_blocks(low), diagonal_blocks(high)), diagonal_blocks(is_fixed)
