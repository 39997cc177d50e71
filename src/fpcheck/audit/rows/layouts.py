"""Whether rows that are right stay right in a large batch, and in a strided view.

A few rows are repeated to fill each layout, so only results that differ need judging.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.severity import absolute_errors, limits_for
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.audit.large_shapes import large_shapes, require_time_for
from fpcheck.audit.rows.counting import differences_in_part
from fpcheck.audit.rows.judging import Block, judge
from fpcheck.audit.rows.kernel import Outcome, RowKernel
from fpcheck.audit.rows.kinds import OF_A_LAYOUT
from fpcheck.audit.rows.plan import Matrix, drawer_for
from fpcheck.audit.rows.request import Request, Shape
from fpcheck.reference.arrays import Floats, Integers, Mask, same_bits
from fpcheck.reference.rows.balls import row_maxima
from fpcheck.reference.rows.draws import upstream_rows

PATTERN_ROWS = 7  # a prime, so that no block of rows maps the pattern onto itself
_LENGTHS_FOR_VIEWS = (16, 129)
_WORDS = {
    "plain": "",
    "padded": " that is the left half of a wider one",
    "transposed": " that is transposed in memory",
}


class Layout(NamedTuple):
    shape: Shape
    view: str = "plain"

    def __str__(self) -> str:
        return f"a {self.shape} matrix{_WORDS[self.view]}"


@dataclass(kw_only=True)
class LayoutCheck:
    """Each of the `faults` has its `layout` in its details."""

    cases: int = 0
    tried: list[Layout] = field(default_factory=list)
    refused: list[tuple[Layout, LayoutRefused]] = field(default_factory=list)
    faults: list[KernelFault] = field(default_factory=list)


def check_layouts(
    request: Request, kernel: RowKernel, *, only_length: int | None, is_inexact: bool
) -> LayoutCheck:
    """A kernel that `is_inexact` in the usual layout may fail in another by chance.

    So only its gross errors count here.
    """
    check = LayoutCheck()
    for layout in _layouts(only_length, has_strides=not kernel.compiles):
        try:
            usual = kernel.run(_pattern(request, layout.shape.length))
            outcome = _run(kernel, usual.matrix, layout)
        except LayoutRefused as refusal:
            check.refused.append((layout, refusal))
            continue
        check.tried.append(layout)
        check.cases += outcome.values.size
        for fault in _new_faults(request, usual, outcome, is_inexact):
            check.faults.append(replace(fault, details={**fault.details, "layout": layout}))
    return check


def _layouts(only_length: int | None, *, has_strides: bool) -> list[Layout]:
    """Smallest first."""
    shapes = [Shape(*shape) for shape in large_shapes(has_wide=False)]
    lengths: tuple[int, ...] = _LENGTHS_FOR_VIEWS
    if only_length is not None:
        rows = math.ceil(max(map(math.prod, shapes)) / only_length)
        shapes = [Shape(rows=max(rows, PATTERN_ROWS), length=only_length)]
        lengths = (only_length,)
    views = [
        Layout(shape=Shape(rows=PATTERN_ROWS, length=length), view=view)
        for length in lengths
        for view in ("padded", "transposed")
        if has_strides
    ]
    return [*views, *map(Layout, shapes)]


def _pattern(request: Request, length: int) -> Matrix:
    draw, shape = drawer_for(request), Shape(rows=PATTERN_ROWS, length=length)
    x = draw.rows(["ordinary"] * PATTERN_ROWS, length)
    return Matrix(x=x, upstream=upstream_rows(draw, shape, request.output))


def _run(kernel: RowKernel, pattern: Matrix, layout: Layout) -> Outcome:
    def run(shape: tuple[int, int]) -> Outcome:
        return kernel.run(Matrix(*(np.resize(rows, shape) for rows in pattern)), layout.view)

    if layout.shape.rows > PATTERN_ROWS:
        require_time_for(layout.shape, run, kernel.held)
    return run(layout.shape)


def _new_faults(
    request: Request, usual: Outcome, outcome: Outcome, is_inexact: bool
) -> list[KernelFault]:
    """A row that is wrong in the usual layout is left to the survey."""
    was_wrong = np.zeros(PATTERN_ROWS, bool)
    for block in judge(request, usual):
        for part in block.parts.values():
            was_wrong[block.rows] |= part.wrong_rows
    rows = _rows_to_judge(outcome)
    faults = []
    for block in judge(request, outcome, rows[~was_wrong[rows % PATTERN_ROWS]]):
        for of, part in block.parts.items():
            wrong = part.wrong & _is_far_off(block, of) if is_inexact else part.wrong
            faults += differences_in_part(request, block, of, {OF_A_LAYOUT: wrong})
    return faults


def _rows_to_judge(outcome: Outcome) -> Integers:
    """The first copy of each row, and any later one that gave other results."""
    differs = _differs_from_first_copy(outcome.values)
    if outcome.gradient is not None:
        differs |= _differs_from_first_copy(outcome.gradient)
    differs[:PATTERN_ROWS] = True
    return np.flatnonzero(differs)


def _differs_from_first_copy(results: Floats) -> Mask:
    first_copies = np.resize(results[:PATTERN_ROWS], results.shape)
    return np.asarray(~same_bits(results, first_copies).all(axis=1))


def _is_far_off(block: Block, of: str) -> Mask:
    """Whether half of the digits of the row's largest result are wrong."""
    part = block.parts[of]
    largest = row_maxima(np.abs(part.allowed.exact))
    half_the_digits = limits_for(part.allowed.format).large_relative
    return np.asarray(absolute_errors(part.got, part.allowed.exact) >= half_the_digits * largest)
