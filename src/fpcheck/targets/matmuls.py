"""A function `f(a, b)` that gives `a @ b` in NumPy, torch or jax, as its worker sees it.

Operands and results travel as float64. The function sees arrays of the input dtype.
"""

import time
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fpcheck.reference import Format, get_format
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.targets.answers import fetch, fetch_floats
from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.memory_layouts import Layout
from fpcheck.targets.placed_kernels import PlacedKernel

# How an operand lies in memory: row by row (None), column by column, or as a `Layout` says.
OperandLayout = Literal["transposed"] | Layout | Sequence[Any] | None


def dtype_for(fmt: Format) -> str:
    """The dtype in which a format's values reach a function: float64 if it has none of its own."""
    if fmt == get_format("tf32"):
        return "float32"
    return fmt.dtype_name or "float64"


class MatmulKernel(PlacedKernel):
    """`implementation` is a kernel's name or a callable. `dtype` is as `dtype_for` names it."""

    def run(
        self,
        a: Floats,
        b: Floats,
        a_layout: OperandLayout = None,
        b_layout: OperandLayout = None,
        dtype: str | None = None,
    ) -> Message:
        """The product as it came, not rounded. The reply has its `dtype` and the `seconds` taken.

        The argument `dtype` replaces the kernel's own for this call.
        """
        dtype = dtype or self._dtype
        self._limit_compiled_code((a.shape, b.shape, dtype))
        left = self._device.put(a, dtype, _layout_of(a, a_layout))
        right = self._device.put(b, dtype, _layout_of(b, b_layout))

        started = time.perf_counter()
        answer = self._call(left, right)
        seconds = time.perf_counter() - started

        product, result_dtype = fetch_floats(answer, (a.shape[0], b.shape[1]))
        if self.framework != "jax":  # whose arrays cannot be changed
            require_unchanged("operand a", a + 0.0, fetch(left) + 0.0)  # a dtype may have no -0
            require_unchanged("operand b", b + 0.0, fetch(right) + 0.0)
        return {"dtype": result_dtype, "seconds": seconds}, [product]

    def run_twice(
        self, earlier_a: Floats, earlier_b: Floats, a: Floats, b: Floats, dtype: str | None = None
    ) -> Message:
        """Two calls in a row. The product is that of the second.

        If they have one shape, the second's numbers are written into the first's arrays, as a step
        of training does. `overwrites` in the reply says whether the first answer has changed.
        """
        dtype = dtype or self._dtype
        arrays = [self._device.put(operand, dtype) for operand in (earlier_a, earlier_b)]
        started = time.perf_counter()
        first_answer = self._call(*arrays)
        first_product, _ = fetch_floats(first_answer, (len(earlier_a), earlier_b.shape[1]))

        fresh = [self._device.put(operand, dtype) for operand in (a, b)]
        is_same_shape = (earlier_a.shape, earlier_b.shape) == (a.shape, b.shape)
        if is_same_shape and self.framework != "jax":  # whose arrays cannot be changed
            for array, numbers in zip(arrays, fresh, strict=True):
                array[...] = numbers
        else:
            arrays = fresh
        product, result_dtype = fetch_floats(self._call(*arrays), (len(a), b.shape[1]))
        seconds = (time.perf_counter() - started) / 2
        overwrites = not same_bits(first_product, fetch(first_answer)).all()
        return {"dtype": result_dtype, "seconds": seconds, "overwrites": overwrites}, [product]

    def _call(self, a: Any, b: Any) -> Any:
        with self._device.as_default():
            answer = self.function.call(a, b)
        self._device.wait_for(answer)
        return answer


def require_unchanged(name: str, before: Floats, after: Floats) -> None:
    if before.shape == after.shape:
        is_identical = np.array_equal(before.view(np.int64), after.view(np.int64))  # the quick test
        if is_identical or same_bits(before, after).all():
            return
    raise UserCodeFailed("meddled", f"changed the {name} that it was given")


def _layout_of(operand: Floats, layout: OperandLayout) -> Layout | None:
    if layout is None:
        return None
    if isinstance(layout, str):  # "transposed"
        return Layout(shape=operand.shape, strides=(1, len(operand)))
    sent = Layout._make(layout)  # JSON has made lists of a `Layout` and its tuples
    return sent._replace(shape=tuple(sent.shape), strides=tuple(sent.strides))
