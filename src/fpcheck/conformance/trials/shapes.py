"""The shapes of matrix products on which real kernels change path.

A kernel computes a product in *tiles*, blocks of a fixed size. A size is *aligned* if it is a whole
number of tiles, and *ragged* if there is a remainder, which takes code of its own.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference.accumulation.declaration import Direction

TILES = (16, 32, 64, 128, 256)
LONGEST = 16_384

# 1 for each axis that is ragged, and 0 for each that is aligned with a tile.
_PARTLY_RAGGED = ((0, 0, 1), (0, 1, 0), (0, 1, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0))


class Shape(NamedTuple):
    """One pass through a layer gives `batch` × `units` results, each a sum of `terms` products."""

    batch: int
    terms: int
    units: int

    @classmethod
    def of(cls, trial: Trial, direction: Direction) -> "Shape":
        """Of a pass through the network's largest layer."""
        largest = max(trial.network.layers, key=lambda layer: layer.inputs * layer.outputs)
        forward = cls(batch=len(trial.x), terms=largest.inputs, units=largest.outputs)
        return forward if direction == "forward" else forward.transposed()

    def __str__(self) -> str:
        return "×".join(map(str, self))

    @property
    def products(self) -> int:
        return self.batch * self.terms * self.units

    @property
    def largest_matrix(self) -> int:
        """The count of numbers in the largest of the values, the weights and the results."""
        return self.products // min(self)

    def transposed(self) -> "Shape":
        """The shape of the opposite pass through the same layer."""
        return Shape(batch=self.batch, terms=self.units, units=self.terms)

    def with_results_of_at_least(self, size: int) -> "Shape":
        """Sums of the same length, in at least that many rows and units."""
        return self._replace(batch=max(self.batch, size), units=max(self.units, size))

    def fits_in(self, other: "Shape") -> bool:
        return all(ours <= theirs for ours, theirs in zip(self, other, strict=True))


def outermost(shapes: Iterable[Shape]) -> list[Shape]:
    """Those that fit in no other, largest first."""
    kept: list[Shape] = []
    for shape in sorted(set(shapes), key=lambda shape: (shape.products, shape), reverse=True):
        if not any(shape.fits_in(larger) for larger in kept):
            kept.append(shape)
    return kept


def cube(size: int) -> Shape:
    return Shape(size, size, size)


def on_each_axis(size: int, second: int, third: int) -> list[Shape]:
    """Three shapes, in which `size` is in turn the terms, the batch and the units."""
    return [
        Shape(batch=third, terms=size, units=second),
        Shape(batch=size, terms=second, units=third),
        Shape(batch=second, terms=third, units=size),
    ]


def main_tile_shapes() -> list[Shape]:
    """Sizes on a tile's size and just past it: all three, and for slow engines each two."""
    cubes = [cube(tile + step) for tile in TILES for step in (0, 1)]
    return sorted([*cubes, *on_each_axis(5, 257, 257)], key=lambda shape: shape.products)


def other_tile_shapes(rng: np.random.Generator) -> Iterator[Shape]:
    """More sizes around each tile's, aligned on some axes and ragged on others."""
    for tile in TILES:
        yield cube(tile - 1)
        yield cube(tile + tile // 2)
        for is_ragged in _PARTLY_RAGGED:
            ragged_sizes = tile + rng.choice([-1, 1], 3)
            yield Shape(*np.where(is_ragged, ragged_sizes, tile).tolist())
        # Several tiles on one axis, and remainders of any size.
        yield from on_each_axis(2 * tile + 8, tile, tile // 2 + 1)
        yield Shape(*rng.integers(tile + 2, tile + tile // 2, 3).tolist())
    yield from (cube(size) for size in (49, 97, 193))  # just past tiles of 48, 96 and 192
    yield from on_each_axis(768, 64, 64)
    yield from on_each_axis(1025, 33, 33)


def vector_shapes() -> list[Shape]:
    """A vector times a matrix, either way round, and an outer product."""
    return [*on_each_axis(1, 256, 256), Shape(1, 513, 257), Shape(1, 1024, 256), Shape(257, 513, 1)]


def layer_shapes() -> list[Shape]:
    """Past the blocks that libraries cut for their caches, and the tiles a GPU runs at once."""
    few_rows = [
        Shape(4, 512, 512),
        Shape(3, 1024, 1024),
        Shape(8, 1025, 1027),
        Shape(1, 2048, 1040),
    ]
    many_tiles = [Shape(1100, 64, 300), Shape(300, 64, 1100), Shape(1664, 16, 1408)]
    cubes = [cube(512), Shape(515, 577, 513), cube(1024)]
    return sorted([*few_rows, *many_tiles, *cubes], key=lambda shape: shape.largest_matrix)


def other_long_shapes(rng: np.random.Generator) -> Iterator[Shape]:
    """One long size, around a power of two or anywhere, beside two short ones."""
    anywhere = rng.integers(1400, LONGEST, 2).tolist()
    for size in (1536, 2047, 2048, 3072, 4095, 4096, 8191, 8192, 8193, LONGEST - 1, *anywhere):
        yield from on_each_axis(size, *rng.integers(2, 9, 2).tolist())
    for size in (4097, LONGEST):
        yield from on_each_axis(size, 1, 1)
    yield from on_each_axis(2176, 128, 128)
    yield from on_each_axis(4161, 65, 65)
    yield from on_each_axis(LONGEST, 32, 32)


def drawn_shape(rng: np.random.Generator, largest_matrix: int) -> Shape:
    """Any three sizes to `LONGEST` whose matrices fit. Half are on or beside a tile's multiple."""
    while True:
        sizes = np.exp(rng.uniform(0, math.log(LONGEST), 3))
        tiles = rng.choice([4, 8, *TILES], 3)
        near_a_tile = np.ceil(sizes / tiles) * tiles + rng.choice([-1, 0, 0, 1], 3)
        sizes = np.where(rng.random(3) < 0.5, near_a_tile, np.rint(sizes))
        shape = Shape(*np.minimum(sizes, LONGEST).astype(int).tolist())
        if largest_matrix // 256 <= shape.largest_matrix <= largest_matrix:
            return shape
