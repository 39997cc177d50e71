"""Reading the operands of a matrix product: their numbers, their format and their shapes."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.grids import MODES, grid_of, has_grid
from fpcheck.reference.arrays import AnyArray, Floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.foreign_arrays import as_numpy, read_array
from fpcheck.reference.matmuls.input_kernels import (
    Fields,
    count_off_grid,
    decode,
    round_if_in_range,
)

MAX_RESULTS = 2**28
_MANY = 2**11  # fewer numbers are not worth loading a compiled loop
_Shape = tuple[int, ...]


def read_numbers(array: object, name: str) -> AnyArray:
    """An array of any framework in its own float type. Integers, as in a list, become float64."""
    stored = as_numpy(array, name)
    if stored.dtype in (np.float16, np.float32, np.float64):  # quicker than asking for its name
        return stored
    if stored.dtype.kind not in "iu":
        return read_array(stored, name).stored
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
def _format_of(dtype: np.dtype[Any]) -> Format:
    return get_format(dtype)


def values_of(fmt: Format, stored: AnyArray, name: str) -> Floats:
    """A copy of the numbers in float64 and in C order, refused unless the format holds them all."""
    values = _widened(stored)
    if _holds_dtype(fmt, stored.dtype) or is_surely_in(fmt, values):
        return values
    return fmt.require(values, name)


def is_surely_in(fmt: Format, stored: AnyArray) -> bool:
    """A quick test that the format holds all the numbers. False decides nothing."""
    if _holds_dtype(fmt, stored.dtype):
        return True
    has_loop = stored.dtype in (np.float32, np.float64) and has_grid(fmt) and fmt.has_negative_zero
    if stored.size < _MANY or not has_loop:
        return False
    return count_off_grid(np.require(stored, requirements="CAW").ravel(), grid_of(fmt)) == 0


def factors_of(steps: Steps, stored: AnyArray, name: str) -> Floats:
    """`Steps.load_factors` of the numbers, refused unless they are values of the inputs' format."""
    rules, values = steps.arithmetic, values_of(steps.format, stored, name)
    operands = rules.operands_for(steps.format)
    if values.size >= _MANY and rules.operands not in (None, "float64") and has_grid(operands):
        values = steps.load(steps.format, values)
        if round_if_in_range(
            values.ravel(), grid_of(operands), MODES.index(rules.operand_rounding)
        ):
            return steps.load(operands, values)
    return steps.load_factors(rules, values)


@cache
def _holds_dtype(fmt: Format, dtype: np.dtype[Any]) -> bool:
    """Whether the format holds whatever the dtype does, ∞ and NaN too."""
    stored_format = get_format(dtype)
    return fmt == stored_format or (fmt.has_infinity and holds(fmt, stored_format))


def _widened(stored: AnyArray) -> Floats:
    """In float64 and in C order. NumPy is slow to convert the types of 8 and 16 bits."""
    fields = _narrow_fields(stored.dtype)
    if stored.size >= _MANY and fields is not None:
        patterns = np.require(stored.view(f"u{stored.itemsize}"), requirements="CAW")
        values = np.empty(stored.shape)
        if not decode(patterns.ravel(), fields, values.ravel()):
            return values
    with np.errstate(invalid="ignore"):  # a signalling NaN is no cause for a warning
        return stored.astype(np.float64, order="C")


@cache
def _narrow_fields(dtype: np.dtype[Any]) -> Fields | None:
    """The fields of a type that `decode` can read."""
    fmt = get_format(dtype)
    if fmt.bits > 16 or not fmt.has_negative_zero or not dtype.isnative:
        return None
    return Fields(
        sign_bit=fmt.bits - 1,
        fraction_bits=fmt.mantissa_bits,
        emin=fmt.emin,
        largest_ordinal=fmt.largest_ordinal,
    )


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
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        return None
