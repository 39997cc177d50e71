"""A product with the shapes of `np.matmul`, laid out as a stack of matrices and cut into tiles.

A batch axis that only `a` has becomes more rows, and one that only `b` has becomes more columns.
Arrays stay in the user's dtype, and only one tile at a time is widened to float64.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import AnyArray, Floats, as_floats

Shape = tuple[int, ...]

_LONGEST_SIDE = 2048
_MOST_OPERAND_VALUES = 2**23  # in a tile's part of a, or of b
_SMALL_SIDE = 48  # smaller matrices share a tile, since each tile has a fixed cost


class Tile(NamedTuple):
    """Some rows and columns, of one or more matrices of the stack."""

    matrices: slice
    rows: slice
    columns: slice

    @classmethod
    def around(cls, place: Shape, side: int) -> "Tile":
        """The square that holds the result at (matrix, row, column). It may pass the edges."""
        matrix, row, column = place
        top, left = row - row % side, column - column % side
        return cls(slice(matrix, matrix + 1), slice(top, top + side), slice(left, left + side))


class TileValues(NamedTuple):
    """a is (matrices, M, K) and b is (matrices, K, N). c and got are (matrices, M, N)."""

    a: Floats
    b: Floats
    c: Floats | None
    got: Floats


class Indices(NamedTuple):
    """How the user would index one result, and its two vectors of factors."""

    got: Shape
    row_of_a: tuple[int | str, ...]
    column_of_b: tuple[int | str, ...]


class Product:
    """`got`, and the operands that it is said to be the product of. The shapes must fit."""

    def __init__(self, got: AnyArray, a: AnyArray, b: AnyArray, c: AnyArray | None) -> None:
        self.shape: Shape = got.shape
        self._a_shape: Shape = a.shape
        self._b_shape: Shape = b.shape
        a = a[None, :] if a.ndim == 1 else a
        b = b[:, None] if b.ndim == 1 else b
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        self.rows_per_matrix, self.terms = a.shape[-2:]
        self._full_shape = (*batch, self.rows_per_matrix, b.shape[-1])  # with a vector's axis too
        a = np.expand_dims(a, tuple(range(len(self._full_shape) - a.ndim)))
        b = np.expand_dims(b, tuple(range(len(self._full_shape) - b.ndim)))

        axes = range(len(batch))
        shared = [axis for axis in axes if a.shape[axis] == b.shape[axis]]
        only_a = [axis for axis in axes if a.shape[axis] > b.shape[axis]]
        only_b = [axis for axis in axes if a.shape[axis] < b.shape[axis]]
        row_axis, column_axis = len(batch), len(batch) + 1
        groups = (shared, [*only_a, row_axis], [*only_b, column_axis])
        self._axis_order = [axis for group in groups for axis in group]
        sizes = [math.prod(self._full_shape[axis] for axis in group) for group in groups]
        matrices, rows, columns = self.stack_shape = tuple(sizes)

        a = a.transpose(*shared, *only_b, *only_a, row_axis, column_axis)
        b = b.transpose(*shared, *only_a, row_axis, *only_b, column_axis)
        self._a = a.reshape(matrices, rows, self.terms)
        self._b = b.reshape(matrices, self.terms, columns)
        self._got = self._stacked(got)
        self._c = None if c is None else self._stacked(np.broadcast_to(c, self.shape))

    def _stacked(self, results: AnyArray) -> AnyArray:
        in_order = results.reshape(self._full_shape).transpose(self._axis_order)
        return in_order.reshape(self.stack_shape)

    def unstacked(self, stack: AnyArray) -> AnyArray:
        """An array with an entry for each result of the stack, in the shape of `got`."""
        in_order = stack.reshape([self._full_shape[axis] for axis in self._axis_order])
        return in_order.transpose(np.argsort(self._axis_order)).reshape(self.shape)

    def indices_of(self, place: Shape) -> Indices:
        """For the result at (matrix, row, column) of the stack."""
        sizes = [self._full_shape[axis] for axis in self._axis_order]
        in_order = np.unravel_index(np.ravel_multi_index(place, self.stack_shape), sizes)
        *batch, row, column = (int(in_order[position]) for position in np.argsort(self._axis_order))
        rows = (row,) if len(self._a_shape) > 1 else ()
        columns = (column,) if len(self._b_shape) > 1 else ()
        return Indices(
            got=(*batch, *rows, *columns),
            row_of_a=(*_batch_index(batch, self._a_shape), *rows, ":"),
            column_of_b=(*_batch_index(batch, self._b_shape), ":", *columns),
        )

    def tiles(self) -> Iterator[Tile]:
        """Together they hold each result once."""
        _, rows, columns = self.stack_shape
        side = min(max(_MOST_OPERAND_VALUES // max(self.terms, 1), 1), _LONGEST_SIDE)
        together = max(min(side, _SMALL_SIDE) // max(rows, columns), 1)
        cuts = map(_runs, self.stack_shape, (together, side, side))
        return map(Tile._make, product(*cuts))

    def values(self, tile: Tile) -> TileValues:
        return TileValues(
            a=as_floats(self._a[tile.matrices, tile.rows, :]),
            b=as_floats(self._b[tile.matrices, :, tile.columns]),
            c=None if self._c is None else as_floats(self._c[tile]),
            got=as_floats(self._got[tile]),
        )


def _runs(size: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]


def _batch_index(batch: list[int], operand_shape: Shape) -> list[int]:
    """An operand has the last batch axes only, and one of length 1 is broadcast."""
    sizes = operand_shape[:-2]
    places = batch[len(batch) - len(sizes) :]
    return [min(place, size - 1) for place, size in zip(places, sizes, strict=True)]
