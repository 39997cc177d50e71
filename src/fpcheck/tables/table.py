"""Tables of x, f, h and g in CSV files. The layout is in docs/files.md."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fpcheck.reference import BadInput, Format, FpcheckError, Problem, RoundedActivation
from fpcheck.reference.arrays import Floats
from fpcheck.support.numerals import decimal_mark, read_number
from fpcheck.tables.csv_files import read_sheet

_COLUMN = re.compile(r"[fh]|[xg][0-9]{0,7}")
_ONE_GROUP = re.compile(r"\D?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,234 can be read in two ways
_TWO_GROUPS = re.compile(r"([.,])[0-9]{3}\1[0-9]{3}")  # 1,234,567 cannot


class Table(NamedTuple):
    """Rows of a network's behaviour: x and g have shape (n, d), and f and h shape (n,)."""

    x: Floats
    f: Floats
    h: Floats
    g: Floats

    def csv_lines(self) -> Iterator[str]:
        """The table as CSV, in digits that read back as the same float64."""
        width = self.x.shape[1]
        suffixes = [str(k + 1) for k in range(width)] if width > 1 else [""]
        yield ",".join([*(f"x{k}" for k in suffixes), "f", "h", *(f"g{k}" for k in suffixes)])
        for row in np.column_stack(self).tolist():
            yield ",".join(map(repr, row))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of any refusal."""
    try:
        yield
    except FpcheckError as error:
        raise type(error)(f"{path}: {error}") from None


def _settle_decimal_mark(
    cells: list[str], delimiter: str, columns: int
) -> tuple[str | None, list[str]]:
    """The mark that decides what 1,234 and 1.234 are, or None; and a note if it is a guess."""
    has_semicolons = delimiter == ";" and columns > 1
    mark = decimal_mark(cells, default="," if has_semicolons else ".")
    doubtful = [cell for cell in cells if _ONE_GROUP.fullmatch(cell)]
    if not doubtful:
        return mark, []
    groups = filter(None, map(_TWO_GROUPS.search, cells))
    if any(group[1] == mark for group in groups):
        return None, []
    clear = [cell for cell in cells if not _ONE_GROUP.fullmatch(cell)]
    has_commas = delimiter == "," and columns > 1
    if not has_commas and not decimal_mark(clear, default=""):
        return mark, [f"{mark!r} was taken as the decimal mark in numbers such as {doubtful[0]}"]
    return mark, []


class _Columns:
    """The columns of one file, each rounded once into the format when it is asked for."""

    def __init__(self, path: Path, fmt: Format) -> None:
        self.format = fmt
        self.header, self.rows, delimiter, layout_notes = read_sheet(path, _COLUMN)
        places = [k for k, name in enumerate(self.header) if _COLUMN.fullmatch(name)]
        cells = [row[k] for row in self.rows.values() for k in places]
        self.mark, mark_notes = _settle_decimal_mark(cells, delimiter, len(self.header))
        self.reading_notes = layout_notes + mark_notes
        self.exact: dict[str, list[Fraction]] = {}
        self.changed = 0

    def names(self, letter: str) -> list[str]:
        """`x`, or `x1` to `xd`, and likewise for the other letters."""
        found = [name for name in self.header if name[:1] == letter and _COLUMN.fullmatch(name)]
        if not found:
            raise BadInput(f"the header has no column {letter}")
        expected = (
            [letter] if found == [letter] else [f"{letter}{k + 1}" for k in range(len(found))]
        )
        if sorted(found) != sorted(expected):
            either = f"one column {letter}" + (f", or {letter}1 to {letter}d" * (letter in "xg"))
            raise BadInput(f"the header has {', '.join(found[:12])}; it needs {either}")
        return expected

    def read(self, letter: str) -> Floats:
        return np.array([self._column(name) for name in self.names(letter)]).T

    def _column(self, name: str) -> list[float]:
        place, values = self.header.index(name), []
        self.exact[name] = []
        for line, row in self.rows.items():
            if not row[place]:
                raise BadInput(f"row {line}: {name} is empty")
            try:
                negative, size = read_number(row[place], self.mark)
                value = self.format.round_exact(size)
                if not math.isfinite(value):
                    raise BadInput(
                        f"is out of range: {self.format} ends at {self.format.largest!r}"
                    )
            except BadInput as error:
                raise BadInput(f"row {line}: {name} = {row[place][:40]!r} {error}") from None
            self.changed += size != value
            self.exact[name].append(-size if negative else size)
            values.append(-value if negative else value)
        return values

    def refuse_collisions(self, x: Floats) -> None:
        written = zip(*(self.exact[name] for name in self.names("x")), strict=True)
        seen: dict[tuple[float, ...], tuple[int, tuple[Fraction, ...]]] = {}
        for line, point, exact in zip(self.rows, x.tolist(), written, strict=True):
            first, first_exact = seen.setdefault(tuple(point), (line, exact))
            if first_exact != exact:
                raise BadInput(
                    f"rows {first} and {line}: the points collide after rounding; "
                    f"in {self.format} both are x = {', '.join(map(repr, point))}"
                )

    def notes(self) -> list[str]:
        notes = list(self.reading_notes)
        if self.changed:
            total = len(self.rows) * len(self.exact)
            notes.append(f"{self.changed} of {total} numbers changed when rounded to {self.format}")
        if others := [repr(it[:40]) for it in self.header if it and not _COLUMN.fullmatch(it)]:
            notes.append(f"ignored columns: {', '.join(others[:12])}")
        return notes


def read_problem(path: Path, activation: RoundedActivation) -> tuple[Problem, list[str]]:
    """A whole table as a problem, and notes for the user. Refusals name rows by line number."""
    with naming(path):
        columns = _Columns(path, activation.format)
        widths = [len(columns.names(letter)) for letter in "xfhg"]
        if widths[0] != widths[3]:
            raise BadInput(f"the header has {widths[0]} x columns but {widths[3]} g columns")
        x, f, h, g = map(columns.read, "xfhg")
        columns.refuse_collisions(x)
        problem = Problem(activation, x, f[:, 0], h[:, 0], g, row_numbers=list(columns.rows))
    return problem, columns.notes()


def read_inputs(path: Path, fmt: Format, inputs: int) -> tuple[Floats, Floats, list[str]]:
    """The x columns, h (1 if there is no such column), and notes for the user."""
    with naming(path):
        columns = _Columns(path, fmt)
        if (width := len(columns.names("x"))) != inputs:
            raise BadInput(f"the table has {width} x columns but the network takes {inputs}")
        x = columns.read("x")
        h = columns.read("h")[:, 0] if "h" in columns.header else np.ones(len(x))
    return x, h, columns.notes()
