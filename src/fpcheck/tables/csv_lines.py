"""Single lines of a CSV file: records, comments, and cells that are numbers."""

import csv
import re
from typing import NamedTuple

from fpcheck.reference import BadInput
from fpcheck.support.numerals import read_number

DELIMITERS = ";,\t| "  # on a tie the semicolon wins, which keeps a lone column of 0,5 whole

_COMMENT_MARK = re.compile(r' *"?(#+|//|%(?=[ a-zA-Z]))')
_SPREADSHEET_ERROR = re.compile(r"#([^\sa-z]+[!?]|[^\sa-z]/[^\sa-z]|NV)")  # #DIV/0!, #N/A
# A line on which every quoted cell ends properly, if \" is read as a quote inside the cell.
_CLOSED_AS_IN_R = re.compile(r'([^"\\]|"(\\"|[^"])*+"(?=[;,|\s]|$))*+')
_NOT_FINITE = re.compile(r"[+-]?(nan?|inf|infinity)", re.IGNORECASE)


class Record(NamedTuple):
    """The cells of `lines[start:end]`. Only a quoted cell makes that more than one line."""

    cells: list[str]
    start: int
    end: int

    @property
    def line_number(self) -> int:
        """As an editor shows it, counted from 1."""
        return self.start + 1


def is_number(cell: str) -> bool:
    """Whether the cell is meant as a number, with either decimal mark. NaN and ∞ count."""
    for mark in ".,":
        try:
            read_number(cell, mark)
        except BadInput:
            continue
        return True
    return bool(_NOT_FINITE.fullmatch(cell))


def _with_doubled_quotes(line: str) -> str:
    """R's write.table puts a backslash before a quote within quotes, where CSV doubles it."""
    if '\\"' in line and _CLOSED_AS_IN_R.fullmatch(line):
        return line.replace('\\"', '""')
    return line


def read_record(lines: list[str], start: int, delimiter: str, *, alone: bool = False) -> Record:
    """The record that begins on a line. If `alone`, an open quote takes no further line."""
    stop = start + 1 if alone else len(lines)
    source = (_with_doubled_quotes(lines[index]) for index in range(start, stop))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = [cell.strip() for cell in next(reader)]
    except csv.Error as error:
        raise BadInput(f"row {start + 1}: {error}; is a quote left open?") from None
    return Record(cells=cells, start=start, end=start + reader.line_num)


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of a text that is not one of the file's lines as it stands."""
    return read_record([line], 0, delimiter).cells


def comment_text(line: str) -> str | None:
    """What follows the mark, if the line begins as a comment does."""
    mark = _COMMENT_MARK.match(line)
    if mark is None:
        return None
    first_cell = re.split(r"[;,\t|\n]", line, maxsplit=1)[0].strip(' "')
    if _SPREADSHEET_ERROR.fullmatch(first_cell):
        return None
    return line[mark.end() :]


def begins_like_a_comment(line: str) -> bool:
    return comment_text(line) is not None


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return cells[:width]
