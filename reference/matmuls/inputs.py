"""Reading the operands of a matrix product: their numbers, their format and their shapes."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.lanes import MODES, grid_of, has_grid
from fpcheck.reference.arrays import AnyArray, Floats, as_floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.foreign_arrays import as_numpy, read_array
from fpcheck.reference.matmuls.input_kernels import count_off_grid, look_up, round_within_range

MAX_RESULTS = 2**28
_MANY = 2**11  # fewer numbers are not worth loading a compiled loop
_Shape = tuple[int, ...]


def read_numbers(array: object, name: str) -> AnyArray:
    """An array of any framework in its own float type. Integers, as in a list, become float64."""
    stored = as_numpy(array, name)
    if stored.dtype.kind not in "iu":
        return read_array(stored, name).stored
    if ((stored > 2**53) | (stored < -(2**53))).any():
        raise BadInput(f"{name} holds an integer beyond 2^53; pass an array of floats")
    return stored.astype(np.float64)


def common_format(a: AnyArray, b: AnyArray) -> Format:
    """The format of the dtype that both have."""
    if a.dtype.name != b.dtype.name:
        raise BadInput(
            f"a is {a.dtype.name} and b is {b.dtype.name}; pass a format that holds both"
        )
    return get_format(a.dtype)


def values_of(fmt: Format, stored: AnyArray, name: str) -> Floats:
    """The numbers in float64, refused unless the format holds them all."""
    values = _widened(stored)
    if _holds_dtype(fmt, stored.dtype):
        return values
    if values.size >= _MANY and has_grid(fmt) and not count_off_grid(values.ravel(), grid_of(fmt)):
        return values
    return fmt.require(values, name)


def factors_of(steps: Steps, stored: AnyArray, name: str) -> Floats:
    """`Steps.load_factors` of the numbers, refused unless they are values of the inputs' format."""
    rules, values = steps.arithmetic, values_of(steps.format, stored, name)
    operands = rules.operands_for(steps.format)
    if values.size >= _MANY and rules.operands not in (None, "float64") and has_grid(operands):
        loaded, rounded = steps.load(steps.format, values).ravel(), np.empty(values.shape)
        mode = MODES.index(rules.operand_rounding)
        if not round_within_range(loaded, grid_of(operands), mode, rounded.ravel()):
            return steps.load(operands, rounded)
    return steps.load_factors(rules, values)


@cache
def _holds_dtype(fmt: Format, dtype: np.dtype[Any]) -> bool:
    """Whether the format holds whatever the dtype does, ∞ and NaN too."""
    stored_format = get_format(dtype)
    return fmt == stored_format or (fmt.has_infinity and holds(fmt, stored_format))


def _widened(stored: AnyArray) -> Floats:
    """In float64 and in C order. NumPy is slow to convert the types of 8 and 16 bits."""
    if stored.size < _MANY or stored.itemsize > 2:
        with np.errstate(invalid="ignore"):  # a signalling NaN is no cause for a warning
            return stored.astype(np.float64, order="C")
    values = np.empty(stored.shape)
    patterns = np.array(stored.view(f"u{stored.itemsize}"), dtype=np.uint16, order="C")
    look_up(_values_by_pattern(stored.dtype), patterns.ravel(), values.ravel())
    return values


@cache
def _values_by_pattern(dtype: np.dtype[Any]) -> Floats:
    return as_floats(np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype))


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
            np.broadcast_to(a, (*self.batch, self.rows, self.terms)),
            np.broadcast_to(b, (*self.batch, self.terms, self.columns)),
            np.broadcast_to(c, self.result).reshape(*self.batch, self.rows, self.columns),
        )


def _broadcast(first: _Shape, second: _Shape) -> _Shape | None:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        return None
