"""A trial is the recipe for a case: a shape, a filling, layouts, and what is called before it."""

import math
import zlib
from typing import Literal, NamedTuple

import numpy as np

from fpcheck.audit.matmul.calls import BOTH_CONTIGUOUS, Call, Case, Layouts, distinct_sizes
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.matmuls.operands import FILLINGS

EXACT_SUMS = "exact-sums"
_PADDING = 32
_LONGER = 3

# "poison" is NaN, or else the largest value, in the shape padded to whole tiles: a kernel that
# keeps its buffers keeps those. "longer-poison" has longer sums, and so fills more parts of a
# split. "near-copy" differs in one number of each operand, which a cache must notice.
Before = Literal["poison", "longer-poison", "near-copy"]


class Trial(NamedTuple):
    shape: Shape
    filling: str = EXACT_SUMS
    layouts: Layouts = BOTH_CONTIGUOUS
    before: Before | None = None

    def __str__(self) -> str:
        """This is also the trial's key in a stored audit."""
        words = [str(self.shape), self.filling]
        if self.layouts != BOTH_CONTIGUOUS:
            words.append("@".join(self.layouts))
        if self.before:
            words.append(f"after {self.before}")
        return " ".join(words)


def rules_for(arithmetic: Arithmetic, shape: Shape) -> Arithmetic:
    return arithmetic.for_sum("forward", shape.terms, shape.batch)


def draw_case(trial: Trial, fmt: Format, arithmetic: Arithmetic, seed: int) -> Case:
    """The numbers depend on the trial and the seed alone, and not on which trials ran before."""
    rng = np.random.default_rng([seed, zlib.crc32(str(trial).encode())])
    shape = trial.shape
    rules = rules_for(arithmetic, shape)
    rows, columns = FILLINGS[trial.filling](rng, distinct_sizes(shape, rules), fmt, rules)
    call = Call.repeating(rows, columns, shape, rng).laid_out(trial.layouts)
    if trial.before == "poison":
        return Case(call=call, before=_poison(shape, fmt))
    if trial.before == "longer-poison":
        return Case(call=call, before=_poison(shape._replace(terms=_LONGER * shape.terms), fmt))
    if trial.before == "near-copy":
        return Case(call=call, before=_near_copy(call))
    return Case(call=call)


def _poison(shape: Shape, fmt: Format) -> Call:
    padded = Shape(*(math.ceil(size / _PADDING) * _PADDING for size in shape))
    numbers = np.full(padded.terms, np.nan if fmt.has_nan else fmt.largest)
    return Call.uniform(numbers, numbers, padded)


def _near_copy(call: Call) -> Call:
    """One row of a and one column of b have the other sign in one place each."""
    batch, terms, units = call.shape
    row, column = (vector.copy() for vector in call.factors_of((batch // 3, units // 3)))
    row[terms // 3] *= -1
    column[2 * terms // 3] *= -1
    row_map, column_map = call.row_map.copy(), call.column_map.copy()
    row_map[batch // 3], column_map[units // 3] = len(call.rows), call.columns.shape[1]
    return Call(
        rows=np.vstack([call.rows, row]),
        columns=np.column_stack([call.columns, column]),
        row_map=row_map,
        column_map=column_map,
    )
