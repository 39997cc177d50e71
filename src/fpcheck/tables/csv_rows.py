"""The lines under a CSV file's header: which are rows, their delimiter, and any row names."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from fpcheck.reference import BadInput
from fpcheck.tables.csv_headers import Header, column_names
from fpcheck.tables.csv_lines import Record, begins_like_a_comment, is_number, read_record, trimmed

_ROW_DELIMITERS = "\t;| ,"  # those that a number can hold come last
_QUOTED = re.compile(r'^"(.*)"$')
_HOLDS_ANOTHER_CELL = re.compile(r"[\t;|]| [-+0-9]+$")


class Body(NamedTuple):
    """What stands under the header. `comments` and `empty_rows` are indices of lines."""

    records: list[Record]
    comments: list[int]
    empty_rows: list[int]  # such as ,,, which is also how pandas writes a row of NaN
    delimiter: str


def _is_comment(lines: list[str], start: int, header: Header, delimiter: str) -> bool:
    """A line that begins with # is a row if the # is part of a label."""
    if not begins_like_a_comment(lines[start]):
        return False
    if lines[start].lstrip().startswith('"'):
        return not any(map(is_number, read_record(lines, start, delimiter).cells[1:]))
    cells = read_record(lines, start, delimiter, alone=True).cells
    rows_begin_with_a_label = header.known_columns[0] > 0
    if rows_begin_with_a_label:
        return not header.is_mostly_filled_by(cells)
    is_overflowed_cell = len(cells[0]) > 1 and not cells[0].strip("#")  # a spreadsheet's ####
    return not (is_overflowed_cell and any(map(is_number, cells[1:])))


def _repeats_header(cells: list[str], header: Header) -> bool:
    column = header.known_columns[0]
    if len(cells) <= column or not cells[column][:1].isalpha():
        return False  # the quick answer for a row of numbers
    return column_names(cells[: len(header.names)]) == header.names


def read_body(lines: list[str], header: Header, delimiter: str) -> Body:
    body = Body(records=[], comments=[], empty_rows=[], delimiter=delimiter)
    start = header.end
    while start < len(lines):
        if _is_comment(lines, start, header, delimiter):
            body.comments.append(start)
            start += 1
            continue
        record = read_record(lines, start, delimiter)
        if not any(record.cells):
            if lines[start].strip():
                body.empty_rows.append(start)
        elif not _repeats_header(record.cells, header):
            body.records.append(record)
        start = record.end
    return body


def _may_split_a_number(cells: list[str], delimiter: str) -> bool:
    """Whether two neighbouring cells, with the delimiter between them, read as one number."""
    return any(is_number(delimiter.join(pair)) for pair in pairwise(cells) if all(pair))


def _first_cells_are_quoted(row_lines: list[str]) -> bool:
    return all(line.startswith('"') for line in row_lines)


def _all_cells_are_quoted(row_lines: list[str], width: int) -> bool:
    return all(line.count('"') >= 2 * width for line in row_lines)


def _fit_after_a_name(header: Header, rows: list[list[str]]) -> bool:
    return all(header.is_filled_by(cells[1:]) for cells in rows)


def _are_row_numbers(names: list[str]) -> bool:
    """Whether they count up from 0 or from 1."""
    numbers = [str(number) for number in range(len(names) + 1)]
    return names in (numbers[:-1], numbers[1:])


def _has_names_and_an_empty_column(
    header: Header, rows: list[list[str]], row_lines: list[str]
) -> bool:
    """For rows whose last cell is empty, which may also just end with a delimiter."""
    if not _fit_after_a_name(header, rows):
        return False
    fit_without_a_name = all(map(header.is_filled_by, rows))
    if not fit_without_a_name:
        return True
    # Both readings fit. R quotes the names and not the numbers, so quotes on them alone tell.
    return (
        header.known_columns[0] == 0
        and _first_cells_are_quoted(row_lines)
        and not _all_cells_are_quoted(row_lines, len(header.names))
    )


def has_row_names(lines: list[str], header: Header, body: Body) -> bool:
    """Whether each row begins with a name that has no column, as R's write.table puts it.

    A decimal comma or a group of digits also gives a cell too many, and must not pass for that.
    """
    width = len(header.names) + 1
    rows = [record.cells for record in body.records]
    row_lines = [lines[record.start] for record in body.records]
    if not rows or not all(len(trimmed(cells)) <= width <= len(cells) for cells in rows):
        return False
    if not any(cells[width - 1] for cells in rows):
        return _has_names_and_an_empty_column(header, rows, row_lines)

    names = [cells[0] for cells in rows]
    if not any(map(is_number, names)):
        return True
    is_spaced = header.delimiter == body.delimiter == " "
    if is_spaced and lines[header.start].split()[0] == "#":  # the # may name the first column
        return all(name.isdecimal() for name in names)
    if _first_cells_are_quoted(row_lines):
        has_decimal_commas = any(body.delimiter in name for name in names)
        return not _all_cells_are_quoted(row_lines, width) and not has_decimal_commas
    return (
        _fit_after_a_name(header, rows)
        and _are_row_numbers(names)
        and not all(_may_split_a_number(cells, body.delimiter) for cells in rows)
    )


def _is_split_by_the_delimiter_of(header: Header, body: Body) -> bool:
    first_row = body.records[0].cells
    spaces_only_pad = header.delimiter == " " and first_row[0].endswith((",", ";"))
    return len(first_row) > 1 and len(header.names) > 1 and not spaces_only_pad


def _is_one_column_of_numbers(lines: list[str], header: Header, body: Body) -> bool:
    """Whether each line is one number, though it may hold a delimiter, as 1,5 and 1 000 do."""
    asks_for_few_numbers = len(header.known_columns) < 3 and not header.is_comment
    if len(header.names) > 1 and not asks_for_few_numbers:
        return False
    texts = (lines[record.start].strip() for record in body.records)
    return all(is_number(_QUOTED.sub(r"\1", text)) for text in texts)


def _is_split_well(lines: list[str], header: Header, body: Body) -> bool:
    """Whether the body's delimiter gives rows that fit the header."""
    widths = {len(trimmed(record.cells)) for record in body.records}
    if widths == {len(header.names)}:
        return header.is_filled_by(body.records[0].cells)
    if len(header.names) > 1 or not has_row_names(lines, header, body):
        return False  # only a header of one name does not show the delimiter
    name, *cells = body.records[0].cells
    return header.is_filled_by(cells) and not _HOLDS_ANOTHER_CELL.search(name)


def find_body(lines: list[str], header: Header) -> Body:
    """The rows may have another delimiter than the header, as they do from numpy.savetxt."""
    body = read_body(lines, header, header.delimiter)
    if not body.records:
        raise BadInput("there are no rows under the header")
    if _is_split_by_the_delimiter_of(header, body) or _is_one_column_of_numbers(
        lines, header, body
    ):
        return body
    first_line = lines[body.records[0].start]
    for delimiter in _ROW_DELIMITERS:
        if delimiter not in first_line:
            continue
        with suppress(BadInput):
            other_body = read_body(lines, header, delimiter)
            if _is_split_well(lines, header, other_body):
                return other_body
    return body
