"""The calls that an audit makes to a matmul, as its worker sees them.

An operand travels as its distinct rows (for a) or columns (for b), with a map that repeats them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.targets.engines import facts_of
from fpcheck.targets.isolation import Message
from fpcheck.targets.matmuls import MatmulKernel
from fpcheck.targets.memory_layouts import Layout
from fpcheck.targets.recognition import TRIAL_LENGTH

CONTIGUOUS = "contiguous"
SAME_ROWS, SAME_COLUMNS = "expanded from one row", "expanded from one column"
SLICE_MARGIN = 3  # columns that a sliced operand leaves out: one on its left, and the rest after it


def layout_named(name: str, shape: tuple[int, ...]) -> Layout | None:
    """As `x`, `w.T`, `x[:, 1:-2]`, `x[:, ::2]` or an expanded vector lies in memory."""
    rows, columns = shape
    layouts = {
        CONTIGUOUS: None,
        "transposed": Layout(shape=shape, strides=(1, rows)),
        "sliced": Layout(shape=shape, strides=(columns + SLICE_MARGIN, 1), offset=1),
        "strided": Layout(shape=shape, strides=(2 * columns, 2)),
        SAME_ROWS: Layout(shape=shape, strides=(0, 1)),
        SAME_COLUMNS: Layout(shape=shape, strides=(1, 0)),
    }
    return layouts[name]


class AuditedMatmul(MatmulKernel):
    def __init__(
        self, implementation: str | Callable[..., Any], dtype: str, device: str | None = None
    ) -> None:
        shapes = [(TRIAL_LENGTH, TRIAL_LENGTH)] * 2
        super().__init__(implementation, dtype, device, trial_shapes=shapes)

    def describe(self) -> Message:
        """The facts, and what the function's attribute `arithmetic` declares."""
        return facts_of(self.function.target, facts=self.function.facts)

    def run_repeated(self, *parts: Floats, layouts: list[str]) -> Message:
        """As `run`. `parts` are the rows of a, their map, the columns of b, and their map."""
        a, b = _operands(*parts)
        a_layout, b_layout = layouts
        return self.run(a, b, layout_named(a_layout, a.shape), layout_named(b_layout, b.shape))

    def run_after(self, *parts: Floats) -> Message:
        """As `run_twice`, with four `parts` for each call."""
        return self.run_twice(*_operands(*parts[:4]), *_operands(*parts[4:]))


def _operands(
    rows: Floats, row_map: Floats, columns: Floats, column_map: Floats
) -> tuple[Floats, Floats]:
    return rows[row_map.astype(np.intp)], columns.take(column_map.astype(np.intp), axis=1)
