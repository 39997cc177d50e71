"""Sharp operands for a plain loop, with no Hypothesis."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from fpcheck.reference import BadInput
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls.draws import Generator
from fpcheck.reference.matmuls.room import Sizes
from fpcheck.reference.matmuls.supply import LAYOUTS, Operands, Supply, checked_sizes
from fpcheck.testing.failures import ends_in_the_caller

# (M, K, N) on and beside the sizes of tiles. The small ones come first, as a failure on them is
# easier to read, and then some that are long in one direction.
_SHAPES = (
    *((1, 1, 1), (4, 4, 4), (1, 9, 17), (17, 8, 1), (16, 16, 16), (15, 33, 17), (64, 64, 64)),
    *((65, 127, 63), (33, 100, 129), (128, 128, 128), (129, 257, 65), (256, 256, 256)),
    *((1025, 16, 8), (8, 16, 1025), (16, 1025, 16), (8, 4096, 8), (4, 8193, 4)),
)
_ROUNDS_ON_ONE_SHAPE = 4
_TILE = 32


@ends_in_the_caller
def sharp_operands(
    fmt: Any,
    shape: Any = None,
    *,
    seed: int = 0,
    rounds: int | None = None,
    kinds: Any = None,
    framework: str | None = None,
    strided: bool = False,
    **declared: Any,
) -> Iterator[Operands]:
    """Pairs (a, b) whose product has few right results, so that `assert_matmul` misses little.

    `fmt` is a format or dtype, or a pair of them for a and b. `shape` is (M, K, N), and by default
    runs through sizes around those of tiles. Each of the `rounds` gives a pair of every kind for
    each shape; the default is 4 on a given shape, and else 1. The same seed gives the same pairs.

    The arrays are of the `framework`: "numpy", "torch" or "jax". By default they are NumPy's,
    unless `fmt` is a torch dtype. With `strided`, some are transposed or have gaps between rows.
    `declared` are the keywords that `assert_matmul` will get, and `output` if it is not `fmt`.
    """
    supply = Supply.of(fmt, kinds=kinds, framework=framework, keywords=declared)
    shapes = _SHAPES if shape is None else (checked_sizes(shape),)
    if rounds is None:
        rounds = 1 if shape is None else _ROUNDS_ON_ONE_SHAPE
    for name, number, least in (("rounds", rounds, 1), ("seed", seed, 0)):
        if not isinstance(number, int | np.integer) or number < least:
            raise BadInput(f"{name} is {number!r:.40}; give a whole number from {least} up")
    rng = np.random.default_rng(seed)

    def pairs() -> Iterator[Operands]:
        for _, sizes in product(range(rounds), shapes):
            if shape is None and "non-finite" in supply.kinds and supply.has_nan:
                yield _all_nan(supply, sizes)
            yield from _of_each_kind(supply, rng, sizes, strided=strided)

    return pairs()  # so that bad arguments are refused by this call, and not by the first pair


def _all_nan(supply: Supply, sizes: Sizes) -> Operands:
    """In the shape padded to whole tiles. A kernel that keeps its buffers keeps these NaNs."""
    rows, terms, columns = (math.ceil(size / _TILE) * _TILE for size in sizes)
    a, b = np.full((rows, terms), np.nan), np.full((terms, columns), np.nan)
    return supply.operands(a, b, (LAYOUTS[0], LAYOUTS[0]))


def _of_each_kind(
    supply: Supply, rng: Generator, sizes: Sizes, *, strided: bool
) -> Iterator[Operands]:
    """The first pair comes again with one value of each matrix negated, which a cache must see."""
    layouts = LAYOUTS if strided else LAYOUTS[:1]
    for position, kind in enumerate(supply.kinds):
        a, b = supply.values(kind, rng, sizes)
        a_layout, b_layout = rng.choice(layouts, 2).tolist()
        yield supply.operands(a, b, (a_layout, b_layout))
        if position == 0:
            yield supply.operands(_with_one_negated(a), _with_one_negated(b), (a_layout, b_layout))


def _with_one_negated(matrix: Floats) -> Floats:
    """Away from the ends, which are what a cheap key for a cache would look at."""
    places = np.argwhere(matrix != 0)
    changed = matrix.copy()
    if len(places):
        changed[tuple(places[len(places) * 3 // 5])] *= -1
    return changed
