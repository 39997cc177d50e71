"""Reading the columns x, f, h and g of a CSV file into a format. See docs/files.md."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import numpy as np

from fpcheck.reference import BadInput, Format, Problem, RoundedActivation
from fpcheck.reference.arrays import Floats
from fpcheck.support.numerals import read_number
from fpcheck.support.progress import progress_bar
from fpcheck.support.refusals import errors_about
from fpcheck.tables.csv_files import read_csv
from fpcheck.tables.decimal_marks import find_decimal_mark
from fpcheck.tables.table import numbered_columns

_KNOWN_COLUMN = re.compile(r"[fh]|[xg][0-9]{0,7}")
_VECTOR_QUANTITIES = ("x", "g")
_MOST_LISTED = 12


class _Columns:
    """The columns of one file, each rounded once into the format when it is asked for.

    A quantity is "x", "f", "h" or "g". The first and the last may take several columns.
    """

    def __init__(self, path: Path, fmt: Format) -> None:
        csv = read_csv(path, _KNOWN_COLUMN)
        known = [index for index, name in enumerate(csv.header) if _KNOWN_COLUMN.fullmatch(name)]
        cells = [row[index] for row in csv.rows.values() for index in known]
        decimal_mark = find_decimal_mark(cells, csv.delimiter if len(csv.header) > 1 else None)
        self.format = fmt
        self.header = csv.header
        self.rows = csv.rows
        self._decimal_mark = decimal_mark.mark
        self._reading_notes = csv.notes + decimal_mark.notes
        self._exact_columns: dict[str, list[Fraction]] = {}
        self._numbers_changed = 0

    def names(self, quantity: str) -> list[str]:
        """The quantity's columns in their order: `x`, or `x1` to `xd`."""
        known = filter(_KNOWN_COLUMN.fullmatch, self.header)
        present = [name for name in known if name.startswith(quantity)]
        if not present:
            raise BadInput(f"the header has no column {quantity}")
        if present == [quantity]:
            return present
        expected = numbered_columns(quantity, len(present))
        if sorted(present) != sorted(expected):
            needed = f"one column {quantity}"
            if quantity in _VECTOR_QUANTITIES:
                needed += f", or {quantity}1 to {quantity}d"
            raise BadInput(f"the header has {', '.join(present[:_MOST_LISTED])}; it needs {needed}")
        return expected

    def read(self, quantity: str) -> Floats:
        """The quantity's rounded values, with the shape (rows, columns)."""
        names = self.names(quantity)
        with progress_bar(f"reading {quantity}", len(names) * len(self.rows)) as progress:
            return np.array([self._read_column(name, progress) for name in names]).T

    def _read_column(self, name: str, progress: Callable[[int], object]) -> list[float]:
        index = self.header.index(name)
        exact_values, rounded_values = [], []
        for line, row in self.rows.items():
            cell = row[index]
            if not cell:
                raise BadInput(f"row {line}: {name} is empty")
            try:
                exact, rounded = self._read_cell(cell)
            except BadInput as error:
                raise BadInput(f"row {line}: {name} = {cell[:40]!r} {error}") from None
            if exact != rounded:
                self._numbers_changed += 1
            exact_values.append(exact)
            rounded_values.append(rounded)
            progress(1)
        self._exact_columns[name] = exact_values
        return rounded_values

    def _read_cell(self, cell: str) -> tuple[Fraction, float]:
        """The number as it is written, and as it is rounded."""
        negative, magnitude = read_number(cell, self._decimal_mark)
        rounded = self.format.round_exact(magnitude)
        if not math.isfinite(rounded):
            raise BadInput(f"is out of range: {self.format} ends at {self.format.largest!r}")
        if negative:
            return -magnitude, -rounded
        return magnitude, rounded

    def refuse_collisions(self, x: Floats) -> None:
        """Refuse two points that are written differently, but round to the same `x`."""
        columns = [self._exact_columns[name] for name in self.names("x")]
        written_at_line = dict(zip(self.rows, zip(*columns, strict=True), strict=True))
        first_line_of: dict[tuple[float, ...], int] = {}
        for line, point in zip(self.rows, x.tolist(), strict=True):
            first_line = first_line_of.setdefault(tuple(point), line)
            if written_at_line[first_line] != written_at_line[line]:
                raise BadInput(
                    f"rows {first_line} and {line}: the points collide after rounding; "
                    f"in {self.format} both are x = {', '.join(map(repr, point))}"
                )

    def notes(self) -> list[str]:
        """What the user should know about the file and the columns that were read so far."""
        notes = list(self._reading_notes)
        if self._numbers_changed:
            total = len(self.rows) * len(self._exact_columns)
            notes.append(
                f"{self._numbers_changed} of {total} numbers changed when rounded to {self.format}"
            )
        ignored = [name for name in self.header if name and not _KNOWN_COLUMN.fullmatch(name)]
        if ignored:
            shown = ", ".join(repr(name[:40]) for name in ignored[:_MOST_LISTED])
            notes.append(f"ignored columns: {shown}")
        return notes


def read_problem(path: Path, activation: RoundedActivation) -> tuple[Problem, list[str]]:
    """A whole table as a problem, and notes for the user. Refusals name rows by line number."""
    with errors_about(path):
        columns = _Columns(path, activation.format)
        widths = {quantity: len(columns.names(quantity)) for quantity in "xfhg"}
        if widths["x"] != widths["g"]:
            raise BadInput(f"the header has {widths['x']} x columns but {widths['g']} g columns")
        x, f, h, g = map(columns.read, "xfhg")
        columns.refuse_collisions(x)
        problem = Problem(activation, x, f[:, 0], h[:, 0], g, row_numbers=list(columns.rows))
    return problem, columns.notes()


def read_inputs(path: Path, fmt: Format, inputs: int) -> tuple[Floats, Floats, list[str]]:
    """The x columns, h (1 if there is no such column), and notes for the user."""
    with errors_about(path):
        columns = _Columns(path, fmt)
        width = len(columns.names("x"))
        if width != inputs:
            raise BadInput(f"the table has {width} x columns but the network takes {inputs}")
        x = columns.read("x")
        h = columns.read("h")[:, 0] if "h" in columns.header else np.ones(len(x))
    return x, h, columns.notes()
