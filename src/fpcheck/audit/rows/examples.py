"""A fault's example in words, in JSON, and as a program that needs no fpcheck."""

import inspect
import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from fpcheck.audit.array_programs import array_program
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.wording import DIGITS_OF_AN_INPUT
from fpcheck.audit.program_parts import literal
from fpcheck.audit.replays import packed
from fpcheck.audit.rows.kernel import RowKernel
from fpcheck.audit.rows.kinds import GRADIENT
from fpcheck.audit.rows.layouts import PATTERN_ROWS, Layout
from fpcheck.audit.rows.plan import Matrix
from fpcheck.audit.rows.request import Request, Shape
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats
from fpcheck.support.numerals import shortest
from fpcheck.targets.array_kernels import viewed

_MOST_WORDS = 6  # for one row
_MOST_LITERALS = 64  # in a program; a larger matrix is packed
_LONGEST_STORED_ROW = 256  # in JSON; the program has any row


def with_example(request: Request, fault: KernelFault, example: KernelFault) -> KernelFault:
    """The fault with that example, whose matrix gives way to what JSON can hold."""
    matrix: Matrix = example.details["matrix"]
    row, column = example.details["index"]
    details: dict[str, Any] = {
        "shape": list(matrix.x.shape),
        "index": [row, column],
        "allowed": list(example.details["allowed"]),
    }
    if layout := example.details.get("layout"):
        details["view"] = layout.view
    if matrix.x.shape[1] <= _LONGEST_STORED_ROW:
        details["row"] = matrix.x[row].tolist()
        if fault.of == GRADIENT:
            details["upstream"] = matrix.upstream[row].tolist()
    return replace(
        fault,
        inputs=example.inputs,
        got=example.got,
        expected=example.expected,
        details=details,
        at=_place_in_words(request, example),
    )


def _place_in_words(request: Request, example: KernelFault) -> str:
    matrix: Matrix = example.details["matrix"]
    row, column = example.details["index"]
    words = f"[{column}] of x = {_row_in_words(request.format, matrix.x[row])}"
    if "layout" in example.details:  # whose words have the shape
        words += f", row {row:,},"
    elif len(matrix.x) > 1:
        words += f", row {row} of a {Shape(*matrix.x.shape)} matrix"
    if example.of == GRADIENT:
        words += (
            f" under the upstream gradient {_row_in_words(request.output, matrix.upstream[row])}"
        )
    return words


def _row_in_words(fmt: Format, row: Floats) -> str:
    """As "(1024, 1, ..., 1; 16 long)"."""
    words: list[str] = []
    for number, run in itertools.groupby(row.tolist()):
        if len(words) >= _MOST_WORDS:
            words.append("...")
            break
        text, count = shortest(fmt, number, DIGITS_OF_AN_INPUT), len(list(run))
        words += [text] * count if count <= 3 else [text, "...", text]
    length = f"; {len(row):,} long" if "..." in words else ""
    return f"({', '.join(words)}{length})"


def program_for(request: Request, kernel: RowKernel, example: KernelFault) -> str:
    matrix: Matrix = example.details["matrix"]
    row, column = example.details["index"]
    low, high = example.details["allowed"]
    layout: Layout | None = example.details.get("layout")
    body = [*_lines_for_view(kernel, layout), f"x = {_expression(matrix.x, layout)}"]
    if example.of == GRADIENT:
        body.append(f"upstream = {_expression(matrix.upstream, layout)}")
        body.append(f"got = gradients(x, upstream=upstream)[0][{row}, {column}]")
    else:
        body.append(f"got = values(x)[{row}, {column}]")
    body.append(f"expected = {literal(example.expected)}")
    body.append('print("got", got, "and expected", expected)')
    if math.isnan(example.expected):
        body.append('assert not np.isfinite(got), "a NaN or an infinity in the row does not show"')
    else:
        condition = f"{literal(low)} <= got <= {literal(high)}"
        body.append(f'assert {condition}, "no sound kernel gives this"')
    title = (
        f"{example.kind} in the {example.of} of {request.operation} in {request.format}, "
        f"as {kernel.held.name} computes it."
    )
    return array_program(kernel.held.facts, title, body, jit=kernel.uses_jit)


def _lines_for_view(kernel: RowKernel, layout: Layout | None) -> list[str]:
    if layout is None or layout.view == "plain":
        return []
    library = "np" if kernel.held.framework == "numpy" else kernel.held.framework
    return [
        "from typing import Any",
        inspect.getsource(viewed),
        "def kernel(x, plain_kernel=kernel):",
        f"    return plain_kernel(viewed(x, {layout.view!r}, {library}))",
        "",
    ]


def _expression(matrix: Floats, layout: Layout | None) -> str:
    """The matrix of a layout repeats its first rows."""
    if layout is None:
        return _array_expression(matrix)
    return f"np.resize({_array_expression(matrix[:PATTERN_ROWS])}, {matrix.shape})"


def _array_expression(matrix: Floats) -> str:
    if matrix.size > _MOST_LITERALS:
        return f"{packed(np.ravel(matrix))}.reshape{matrix.shape}"
    rows = [f"[{', '.join(map(literal, row))}]" for row in matrix.tolist()]
    return f"np.array([{', '.join(rows)}])"
