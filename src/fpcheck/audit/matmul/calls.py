"""The operands of one call, and the cases that are made of calls."""

from dataclasses import dataclass, replace

import numpy as np

from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic
from fpcheck.reference.arrays import Floats, Integers
from fpcheck.reference.matmuls.draws import Generator
from fpcheck.targets.matmul_calls import CONTIGUOUS, SAME_COLUMNS, SAME_ROWS

Layouts = tuple[str, str]  # of a and of b
BOTH_CONTIGUOUS = (CONTIGUOUS, CONTIGUOUS)

# Primes, so that no tile holds a whole number of rounds. A fixed order is run term by term.
_MOST_DISTINCT = 37
_MOST_DISTINCT_SIMULATED = 17
_MOST_DISTINCT_NUMBERS = 2**16


@dataclass(frozen=True, kw_only=True)
class Call:
    """a is `rows[row_map]`, and b is `columns[:, column_map]`.

    Large operands repeat a few rows and columns in a random order. So every result of a product of
    any size is judged, at the cost of working out what a small one allows.
    """

    rows: Floats
    columns: Floats
    row_map: Integers
    column_map: Integers
    layouts: Layouts = BOTH_CONTIGUOUS

    @classmethod
    def repeating(cls, rows: Floats, columns: Floats, shape: Shape, rng: Generator) -> "Call":
        return cls(
            rows=rows,
            columns=columns,
            row_map=_shuffled_rounds(rng, len(rows), shape.batch),
            column_map=_shuffled_rounds(rng, columns.shape[1], shape.units),
        )

    @classmethod
    def uniform(cls, row: Floats, column: Floats, shape: Shape) -> "Call":
        """Every result is the same sum."""
        return cls(
            rows=row[None, :],
            columns=column[:, None],
            row_map=np.zeros(shape.batch, np.int64),
            column_map=np.zeros(shape.units, np.int64),
        )

    @property
    def shape(self) -> Shape:
        return Shape(len(self.row_map), len(self.columns), len(self.column_map))

    @property
    def is_uniform(self) -> bool:
        return len(self.rows) == 1 and self.columns.shape[1] == 1

    @property
    def parts(self) -> list[Floats]:
        """As the worker takes them."""
        return [self.rows, self.row_map.astype(float), self.columns, self.column_map.astype(float)]

    def laid_out(self, layouts: Layouts) -> "Call":
        """An expanded operand keeps only its first row or column."""
        call = replace(self, layouts=layouts)
        if layouts[0] == SAME_ROWS:
            call = replace(call, rows=self.rows[:1], row_map=np.zeros_like(self.row_map))
        if layouts[1] == SAME_COLUMNS:
            same_column = np.zeros_like(self.column_map)
            call = replace(call, columns=self.columns[:, :1], column_map=same_column)
        return call

    def factors_of(self, index: tuple[int, int]) -> tuple[Floats, Floats]:
        """The row of a and the column of b that make one result."""
        row, column = index
        return self.rows[self.row_map[row]], self.columns[:, self.column_map[column]]

    def used_places(self) -> Integers:
        """The places in a sum at which some product is not 0 times a finite number."""
        is_used = self.rows.any(axis=0) & self.columns.any(axis=1)
        is_used |= ~np.isfinite(self.rows).all(axis=0) | ~np.isfinite(self.columns).all(axis=1)
        return np.flatnonzero(is_used)

    def filled_places(self) -> Integers:
        """The places in a sum at which some factor is not 0."""
        return np.flatnonzero(self.rows.any(axis=0) | self.columns.any(axis=1))

    def with_terms(self, sources: Integers, targets: Integers, terms: int) -> "Call":
        """Sums of that many terms. Those at `sources` move to `targets`, and the rest are 0."""
        rows, columns = np.zeros((len(self.rows), terms)), np.zeros((terms, self.columns.shape[1]))
        rows[:, targets], columns[targets] = self.rows[:, sources], self.columns[sources]
        return replace(self, rows=rows, columns=columns)

    def cropped(self, shape: Shape) -> "Call":
        """The first rows, terms and columns."""
        kept_rows, row_map = np.unique(self.row_map[: shape.batch], return_inverse=True)
        kept_columns, column_map = np.unique(self.column_map[: shape.units], return_inverse=True)
        return replace(
            self,
            rows=self.rows[kept_rows, : shape.terms],
            columns=self.columns[: shape.terms, kept_columns],
            row_map=row_map,
            column_map=column_map,
        )


@dataclass(frozen=True, kw_only=True)
class Case:
    """The call that is judged, perhaps right after another, and perhaps tried several times."""

    call: Call
    before: Call | None = None
    tries: int = 1


def distinct_sizes(shape: Shape, rules: Arithmetic) -> Shape:
    """How many distinct rows, terms and columns a call of that shape has."""
    limit = _MOST_DISTINCT_SIMULATED if rules.fixes_sums else _MOST_DISTINCT
    most = min(max(_MOST_DISTINCT_NUMBERS // shape.terms, 4), limit)
    return Shape(min(shape.batch, most), shape.terms, min(shape.units, most))


def _shuffled_rounds(rng: Generator, distinct: int, size: int) -> Integers:
    if distinct == size:
        return np.arange(size)
    rounds = np.tile(np.arange(distinct), (-(-size // distinct), 1))
    return rng.permuted(rounds, axis=1).ravel()[:size]
