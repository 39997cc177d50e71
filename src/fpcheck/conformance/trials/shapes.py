"""The shapes of matrix products on which real kernels change path."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference.accumulation.declaration import Direction

TILES = (16, 32, 64, 128, 256)
LONGEST = 16_384


class Shape(NamedTuple):
    """One pass through a layer gives `batch` × `units` results, each a sum of `terms` products."""

    batch: int
    terms: int
    units: int

    @classmethod
    def of(cls, trial: Trial, direction: Direction) -> "Shape":
        """Of a pass through the network's largest layer."""
        layer = max(trial.network.layers, key=lambda it: it.inputs * it.outputs)
        if direction == "forward":
            return cls(len(trial.x), layer.inputs, layer.outputs)
        return cls(len(trial.x), layer.outputs, layer.inputs)

    def __str__(self) -> str:
        return "×".join(map(str, self))

    @property
    def products(self) -> int:
        return self.batch * self.terms * self.units

    @property
    def largest_matrix(self) -> int:
        return self.products // min(self)

    def fits_in(self, other: "Shape") -> bool:
        return all(ours <= theirs for ours, theirs in zip(self, other, strict=True))


def outermost(shapes: Iterable[Shape]) -> list[Shape]:
    """Those that fit in no other, largest first."""
    kept: list[Shape] = []
    for shape in sorted(set(shapes), key=lambda it: (it.products, it), reverse=True):
        if not any(shape.fits_in(it) for it in kept):
            kept.append(shape)
    return kept


def _cube(size: int) -> Shape:
    return Shape(size, size, size)


def on_each_axis(size: int, second: int, third: int) -> list[Shape]:
    return [Shape(third, size, second), Shape(size, second, third), Shape(second, third, size)]


def main_tile_shapes() -> list[Shape]:
    """Sizes on a tile's size and just past it: all three, and for slow engines each two."""
    cubes = [_cube(tile + step) for tile in TILES for step in (0, 1)]
    return sorted([*cubes, *on_each_axis(5, 257, 257)], key=lambda it: it.products)


def other_tile_shapes(rng: np.random.Generator) -> Iterator[Shape]:
    for tile in TILES:
        yield _cube(tile - 1)
        yield _cube(tile + tile // 2)
        # Each size is aligned or ragged, and a ragged one is just short of a tile or just past it.
        for is_ragged in list(product((0, 1), repeat=3))[1:-1]:
            yield Shape(*(tile + rng.choice([-1, 1], 3) * np.array(is_ragged)).tolist())
        # Several tiles on one axis, and remainders of any size.
        yield from on_each_axis(2 * tile + 8, tile, tile // 2 + 1)
        yield Shape(*rng.integers(tile + 2, tile + tile // 2, 3).tolist())
    yield from (_cube(size) for size in (49, 97, 193))  # just past tiles of 48, 96 and 192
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
    cubes = [_cube(512), Shape(515, 577, 513), _cube(1024)]
    return sorted([*few_rows, *many_tiles, *cubes], key=lambda it: it.largest_matrix)


def main_long_shapes() -> Iterator[Shape]:
    """One size is long. The others are tiny, which even a slow engine has time for, or a tile."""
    for size, second, third in ((2049, 3, 4), (LONGEST, 2, 3), (2049, 33, 34)):
        yield from on_each_axis(size, second, third)


def other_long_shapes(rng: np.random.Generator) -> Iterator[Shape]:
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
