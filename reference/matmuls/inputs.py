"""Reading the operands of a matrix product: their numbers, their format and their shapes."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import AnyArray
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.foreign_arrays import as_numpy, read_array

MAX_RESULTS = 2**28
_Shape = tuple[int, ...]


def read_numbers(array: object, name: str) -> AnyArray:
    """An array of any framework in its own float type. Integers, as in a list, become float64."""
    stored = as_numpy(array, name)
    if stored.dtype.kind not in "iu":
        return stored if _is_format(stored.dtype) else read_array(stored, name).stored
    if ((stored > 2**53) | (stored < -(2**53))).any():
        raise BadInput(f"{name} holds an integer beyond 2^53; pass an array of floats")
    return stored.astype(np.float64)


def common_format(a: AnyArray, b: AnyArray) -> Format:
    """The format of the dtype that both have."""
    if _format_of(a.dtype) != _format_of(b.dtype):
        raise BadInput(
            f"a is {a.dtype.name} and b is {b.dtype.name}; pass a format that holds both"
        )
    return _format_of(a.dtype)


@cache
def _is_format(dtype: np.dtype[Any]) -> bool:
    """A dtype is slow to tell its name, so each is asked once. `read_array` words the refusal."""
    try:
        get_format(dtype)
    except BadInput:
        return False
    return True


@cache
def _format_of(dtype: np.dtype[Any]) -> Format:
    return get_format(dtype)


@dataclass(frozen=True)
class Shapes:
    """The sizes of a @ b + c by the rules of `np.matmul`."""

    batch: _Shape
    rows: int
    terms: int
    columns: int
    result: _Shape  # without the axis of an operand that is a vector

    @classmethod
    def of(cls, a: _Shape, b: _Shape, c: _Shape) -> "Shapes":
        mismatch = f"a of shape {a} and b of shape {b} cannot be multiplied"
        if not a or not b:
            raise BadInput(f"{mismatch}: each needs at least one axis")
        rows, columns = a[-2:-1], b[1:][-1:]  # each is empty for a vector
        terms_of_b = b[-2] if columns else b[0]
        if a[-1] != terms_of_b:
            raise BadInput(f"{mismatch}: their sums have {a[-1]} and {terms_of_b} terms")
        batch = _broadcast(a[:-2], b[:-2])
        if batch is None:
            raise BadInput(f"{mismatch}: their batch axes do not broadcast")
        result = (*batch, *rows, *columns)
        if _broadcast(c, result) != result:
            raise BadInput(
                f"c has the shape {c}, which does not broadcast to the result's {result}"
            )
        if math.prod(result) > MAX_RESULTS:
            raise NotCovered(
                f"the product has {math.prod(result):,} results; at most {MAX_RESULTS:,} are held"
            )
        return cls(
            batch=batch,
            rows=math.prod(rows),
            terms=a[-1],
            columns=math.prod(columns),
            result=result,
        )

    def as_matrices(
        self, a: AnyArray, b: AnyArray, c: AnyArray
    ) -> tuple[AnyArray, AnyArray, AnyArray]:
        """Views with all the batch axes, followed by the two axes of a matrix."""
        if b.ndim == 1:
            b = b[:, None]
        return (
            _spread(a, (*self.batch, self.rows, self.terms)),
            _spread(b, (*self.batch, self.terms, self.columns)),
            _spread(c, self.result).reshape(*self.batch, self.rows, self.columns),
        )


def _spread(array: AnyArray, shape: _Shape) -> AnyArray:
    """Broadcast only if need be: such a view is read-only, which costs a compiled loop a copy."""
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _broadcast(first: _Shape, second: _Shape) -> _Shape | None:
    if first in (second, ()):
        return second
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        return None
