"""Fused blocks: how many products one step adds, and how many bits of each it keeps.

Each experiment is a sum of a small term and a huge pair ±C. As the pair cancels, the result is the
small term or 0, so even a narrow output shows what a step did far below its greatest term.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.probe.products.black_box import (
    BlackBox,
    Window,
    leading_count,
    sparse_terms,
)
from fpcheck.reference.arrays import Floats

_LARGEST_BLOCK = 128
_LENGTH = 1024  # so that the first run of a split sum still holds whole blocks


class Block(NamedTuple):
    """The fields `block_size` and `alignment_bits` of a declaration."""

    size: int
    alignment_bits: int | None


def find_block(box: BlackBox, window: Window) -> Block | None:
    """None if the sums look like those of one addition after another, in some order."""
    small, huge = 2.0**window.least, 2.0**window.greatest
    places = np.arange(2, _LARGEST_BLOCK + 1)

    # C - C + small loses the small term only if it is aligned with the pair, in the same step.
    after_the_pair = sparse_terms(_LENGTH, (0, huge), (1, -huge), (places, small))
    lost = leading_count(got != small for got in _results(box, after_the_pair))
    if 0 < lost < len(places):
        return Block(size=2 + lost, alignment_bits=_alignment_bits(box, window, pair_at=0))

    # small + C - C keeps it only if the sum is exact. That ends where a step parts the pair.
    before_the_pair = sparse_terms(_LENGTH, (0, small), (places - 1, huge), (places, -huge))
    kept = leading_count(got == small for got in _results(box, before_the_pair))
    if 0 < kept < len(places):
        return Block(size=2 + kept, alignment_bits=None)
    return None


def small_blocks(box: BlackBox, window: Window) -> list[Block]:
    """Steps of one or two products, which have no room for the experiments of `find_block`."""
    of_two = Block(size=2, alignment_bits=_alignment_bits(box, window, pair_at=2))
    return [Block(size=1, alignment_bits=None), of_two]


def _alignment_bits(box: BlackBox, window: Window, pair_at: int) -> int | None:
    """The greatest n for which C·2^-n survives a step that holds ±C. None if every n does."""
    huge = 2.0**window.greatest
    smalls = huge * 2.0 ** -np.arange(1, window.span + 1)
    small_at = 2 if pair_at == 0 else 0
    terms = sparse_terms(_LENGTH, (pair_at, huge), (pair_at + 1, -huge), (small_at, smalls))
    results = _results(box, terms)
    bits = leading_count(got == small for got, small in zip(results, smalls, strict=True))
    return bits if 0 < bits < window.span else None


def _results(box: BlackBox, terms: Floats) -> Iterator[float]:
    """The sums one by one. Those that are not asked for are not run."""
    for evidence in box.observe_terms(terms):
        yield from evidence.got.tolist()
