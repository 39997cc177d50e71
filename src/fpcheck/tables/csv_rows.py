"""The lines under a CSV file's header: which are rows, their delimiter, and any row names."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from fpcheck.reference import BadInput
from fpcheck.tables.csv_headers import Header, column_names
from fpcheck.tables.csv_lines import Record, comment_text, is_number, read_record, trimmed

_ROW_DELIMITERS = "\t;| ,"  # those that a number can hold come last


class Body(NamedTuple):
    """What stands under the header. `comments` and `empty_rows` are indices of lines."""

    records: list[Record]
    comments: list[int]
    empty_rows: list[int]  # such as ,,, which is also how pandas writes a row of NaN
    delimiter: str


def _is_comment(lines: list[str], start: int, header: Header, delimiter: str) -> bool:
    """A line that begins with # is a row if the # is part of a label."""
    if comment_text(lines[start]) is None:
        return False
    if lines[start].lstrip().startswith('"'):
        return not any(map(is_number, read_record(lines, start, delimiter).cells[1:]))
    cells = read_record(lines, start, delimiter, alone=True).cells
    begins_with_label = header.places[0] > 0
    if begins_with_label:
        return not header.is_mostly_filled_by(cells)
    is_overflowed_cell = len(cells[0]) > 1 and not cells[0].strip("#")  # a spreadsheet's ####
    return not (is_overflowed_cell and any(map(is_number, cells[1:])))


def _repeats_header(cells: list[str], header: Header) -> bool:
    place = header.places[0]
    if len(cells) <= place or not cells[place][:1].isalpha():
        return False  # the quick answer for a row of numbers
    return column_names(cells[: len(header.names)]) == header.names


def read_body(lines: list[str], header: Header, delimiter: str) -> Body:
    body, start = Body(records=[], comments=[], empty_rows=[], delimiter=delimiter), header.end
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
    return any(is_number(delimiter.join(pair)) for pair in pairwise(cells) if all(pair))


def _is_quoted_throughout(texts: list[str], width: int) -> bool:
    return all(text.count('"') >= 2 * width for text in texts)


def has_row_names(lines: list[str], header: Header, body: Body) -> bool:
    """Whether each row begins with a name that has no column, as R's write.table puts it.

    A decimal comma or a group of digits also gives a cell too many, and must not pass for that.
    """
    width = len(header.names) + 1
    rows = [record.cells for record in body.records]
    if not rows or not all(len(trimmed(cells)) <= width <= len(cells) for cells in rows):
        return False
    names = [cells[0] for cells in rows]
    texts = [lines[record.start] for record in body.records]
    has_quoted_names = all(text.startswith('"') for text in texts)
    if not any(cells[width - 1] for cells in rows):  # the rows may just end with a delimiter
        if not all(header.is_filled_by(cells[1:]) for cells in rows):
            return False
        if not all(map(header.is_filled_by, rows)):
            return True
        is_first_known = header.places[0] == 0
        return has_quoted_names and is_first_known and not _is_quoted_throughout(texts, width - 1)
    if not any(map(is_number, names)):
        return True
    if header.delimiter == body.delimiter == " " and lines[header.start].split()[0] == "#":
        return all(name.isdecimal() for name in names)  # then the mark names the first column
    if has_quoted_names:
        has_decimal_commas = any(body.delimiter in name for name in names)
        return not _is_quoted_throughout(texts, width) and not has_decimal_commas
    if not all(header.is_filled_by(cells[1:]) for cells in rows):
        return False
    counts = [[str(first + k) for k in range(len(names))] for first in (0, 1)]
    return names in counts and not all(_may_split_a_number(cells, body.delimiter) for cells in rows)


def find_body(lines: list[str], header: Header) -> Body:
    """The rows may have another delimiter than the header, as they do from numpy.savetxt."""
    body = read_body(lines, header, header.delimiter)
    if not body.records:
        raise BadInput("there are no rows under the header")
    first = body.records[0].cells
    is_only_padded = header.delimiter == " " and first[0].endswith((",", ";"))
    if len(first) > 1 and len(header.names) > 1 and not is_only_padded:
        return body
    may_be_one_column = len(header.names) == 1 or (len(header.places) < 3 and not header.is_comment)
    texts = (lines[record.start].strip() for record in body.records)
    if may_be_one_column and all(is_number(re.sub(r'^"(.*)"$', r"\1", text)) for text in texts):
        return body
    for delimiter in _ROW_DELIMITERS:
        if delimiter not in lines[body.records[0].start]:
            continue
        with suppress(BadInput):
            other = read_body(lines, header, delimiter)
            if _fits(lines, header, other):
                return other
    return body


def _fits(lines: list[str], header: Header, body: Body) -> bool:
    """Whether the rows were split at their own delimiter."""
    widths = {len(trimmed(record.cells)) for record in body.records}
    if widths == {len(header.names)}:
        return header.is_filled_by(body.records[0].cells)
    if len(header.names) > 1 or not has_row_names(lines, header, body):
        return False  # only a header of one name does not show the delimiter
    name, *cells = body.records[0].cells
    return header.is_filled_by(cells) and not re.search(r"[\t;|]| [-+0-9]+$", name)
