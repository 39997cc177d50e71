"""The calls that an audit makes to a matmul, as its worker sees them.

An operand travels as its distinct rows (for a) or columns (for b), with a map that repeats them.
"""

import time
from typing import Any

import numpy as np

from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.targets.engines import facts_of
from fpcheck.targets.isolation import Message
from fpcheck.targets.matmuls import MatmulKernel, fetch, fetch_product
from fpcheck.targets.memory_layouts import Layout

CONTIGUOUS = "contiguous"
SLICE_MARGIN = 3  # columns that a sliced operand leaves out: one on its left, and the rest after it


def layout_named(name: str, shape: tuple[int, ...]) -> Layout | None:
    """As `x`, `w.T`, `x[:, 1:-2]` or `x[:, ::2]` lies in memory."""
    rows, columns = shape
    layouts = {
        CONTIGUOUS: None,
        "transposed": Layout(shape=shape, strides=(1, rows)),
        "sliced": Layout(shape=shape, strides=(columns + SLICE_MARGIN, 1), offset=1),
        "strided": Layout(shape=shape, strides=(2 * columns, 2)),
    }
    return layouts[name]


class AuditedMatmul(MatmulKernel):
    def describe(self) -> Message:
        """The facts, and what the function's attribute `arithmetic` declares."""
        facts, _ = super().describe()
        function = self.function
        return facts_of(function.call if facts["is_class"] else function.target, facts=facts)

    def run_repeated(self, *parts: Floats, layouts: list[str]) -> Message:
        """As `run`. `parts` are the rows of a, their map, the columns of b, and their map."""
        a, b = _operands(*parts)
        a_layout, b_layout = layouts
        return self.run(a, b, layout_named(a_layout, a.shape), layout_named(b_layout, b.shape))

    def run_after(self, *parts: Floats) -> Message:
        """Two calls in a row, each with four `parts`. The product is that of the second.

        If they have one shape, the second's numbers are written into the first's arrays, as a step
        of training does. `overwrites` in the reply says whether the first answer has changed.
        """
        earlier, later = _operands(*parts[:4]), _operands(*parts[4:])
        arrays = [self._device.put(operand, self._dtype) for operand in earlier]
        first_shape, shape = _shape_of_product(*earlier), _shape_of_product(*later)
        started = time.perf_counter()
        first_answer = self._call(arrays)
        first_product, _ = fetch_product(first_answer, first_shape)

        fresh = [self._device.put(operand, self._dtype) for operand in later]
        is_same_shape = [x.shape for x in earlier] == [x.shape for x in later]
        if is_same_shape and self.name.framework != "jax":  # whose arrays cannot be changed
            for array, numbers in zip(arrays, fresh, strict=True):
                array[...] = numbers
        else:
            arrays = fresh
        first_product = first_product.copy()  # it may share the answer's memory
        product, dtype = fetch_product(self._call(arrays), shape)
        seconds = (time.perf_counter() - started) / 2
        overwrites = not same_bits(first_product, fetch(first_answer)).all()
        return {"dtype": dtype, "seconds": seconds, "overwrites": overwrites}, [product]

    def _call(self, arrays: list[Any]) -> Any:
        with self._device.as_default():
            answer = self.function.call(*arrays)
        self._device.wait_for(answer)
        return answer


def _operands(
    rows: Floats, row_map: Floats, columns: Floats, column_map: Floats
) -> tuple[Floats, Floats]:
    return rows[row_map.astype(np.intp)], columns.take(column_map.astype(np.intp), axis=1)


def _shape_of_product(a: Floats, b: Floats) -> tuple[int, int]:
    return a.shape[0], b.shape[1]
