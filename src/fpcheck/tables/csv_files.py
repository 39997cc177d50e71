"""CSV files as people and programs save them. Each row is read, or named in a note or a refusal."""

import io
import logging
import re
from pathlib import Path
from typing import NamedTuple

from bs4 import UnicodeDammit

from fpcheck.reference import BadInput, NotCovered
from fpcheck.tables.csv_headers import Header, column_names, find_header, read_header
from fpcheck.tables.csv_lines import Record, comment_text, is_number, read_record, trimmed
from fpcheck.tables.csv_rows import Body, find_body, has_row_names, read_body

MAX_BYTES = 2**26
# For a file with no byte-order mark. The last has the dashes and spaces of cp1252, and no gaps.
_ENCODINGS = ("utf-8", "cp1252", "cp1256")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_MOST_LISTED = 8

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of an empty file


class Sheet(NamedTuple):
    """The header in lower case, each data row under its line number, and notes for the user."""

    header: list[str]
    rows: dict[int, list[str]]
    delimiter: str
    notes: list[str]


def _text(content: bytes) -> str:
    return UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup or ""


def _lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise NotCovered(f"tables stop at {MAX_BYTES >> 20} MiB")
    text = _text(content)
    if "\0" in text:
        raise BadInput("this is not a text file; save the table as CSV in UTF-8")
    text = text.replace("\ufeff", "").rstrip("\x1a")  # both are left behind by joining files
    return io.StringIO(text, newline=None).readlines()


def _reads_as_row(line: str, header: Header, delimiter: str) -> bool:
    """Whether the line alone would be a row, with its quotes or without them."""
    for text in (line, line.replace('"', "")):
        cells = read_record([text], 0, delimiter).cells
        if header.is_mostly_filled_by(cells) or header.is_filled_by(cells[1:]):  # after a row name
            return True
    return False


def _refuse_swallowed_rows(
    lines: list[str], span: Record | Header, header: Header, delimiter: str
) -> None:
    """A stray quote makes one cell of all the lines up to the next quote."""
    start, end = span.start, span.end
    if end - start == 1:
        return
    rows = [index for index in range(start, end) if _reads_as_row(lines[index], header, delimiter)]
    swallowed = rows if span is header else rows[1:]
    if swallowed:
        raise BadInput(
            f"row {start + 1}: a quote is not closed on its line, and would take row "
            f"{swallowed[0] + 1} into one cell; close the quote or remove it"
        )
    takes_one_more = read_record([*lines[start:end], "\n"], 0, delimiter).end > end - start
    if takes_one_more and any(line.strip() for line in lines[start + 1 : end]):
        raise BadInput(f"row {start + 1}: a quote is never closed; close it or remove it")


def _numbers_above(
    lines: list[str], header: Header, delimiter: str, known: re.Pattern[str]
) -> list[int]:
    """The titles that are only numbers. A row of this table, or of an earlier one, is refused."""
    titles, is_under_a_header = [], False
    for start, line in enumerate(lines[: header.start]):
        if not line.strip() or comment_text(line) is not None:
            continue
        cells = trimmed(read_record(lines, start, delimiter, alone=True).cells)
        is_numbers = len(cells) > 1 and all(map(is_number, cells))
        if header.is_filled_by(cells) or (is_numbers and is_under_a_header):
            raise BadInput(
                f"row {start + 1} holds numbers, but the header is on row {header.start + 1}; "
                "move the row below the header, or begin it with #"
            )
        if is_numbers:
            titles.append(start)
        is_under_a_header |= any(map(known.fullmatch, column_names(cells)))
    return titles


def _refuse_other_headers(
    lines: list[str], header: Header, body: Body, known: re.Pattern[str]
) -> None:
    """Where the header is a comment, a later comment may be the header of another table."""
    if not header.is_comment:
        return
    for start in body.comments:
        other = read_header(lines, start, header.delimiter, known)
        is_header = len(other.places) == len(other.names) >= min(len(header.names), 2)
        if is_header and other.names != header.names:
            raise BadInput(f"row {start + 1} is a second header, with other columns than the first")


def _refuse_unnamed_column(header: Header, body: Body) -> None:
    widths = {len(trimmed(record.cells)) for record in body.records}
    if widths == {len(header.names) + 1} and len(body.records) > 1:
        hint = ", or quote a decimal comma" if body.delimiter == "," else ""
        raise BadInput(
            f"row {body.records[0].start + 1} has more cells than the header, as all rows have; "
            f"give every column a name, also one of row names{hint}"
        )


def _may_have_shifted(line: int) -> BadInput:
    return BadInput(
        f"row {line} has fewer cells than the header, and spaces do not show which are missing"
    )


def _cells(record: Record, header: Header, delimiter: str) -> list[str]:
    """One cell for each column."""
    line, width = record.start + 1, len(trimmed(record.cells))
    if width > len(header.names):
        hint = "; quote a decimal comma, or use semicolons" if delimiter == "," else ""
        raise BadInput(f"row {line} has more cells than the header{hint}")
    may_have_shifted = delimiter == " " and (width > 1 or header.places[0] > 0)
    if may_have_shifted and width <= header.places[-1]:
        raise _may_have_shifted(line)
    return record.cells + [""] * (len(header.names) - len(record.cells))


def _short_rows(header: Header, body: Body) -> list[int]:
    """Rows with fewer cells than the header. They may lack the last, unused ones, or any others.

    Between spaces a missing number leaves no trace, so with a last column of numbers it is refused.
    """
    width, is_spaced = len(header.names), body.delimiter == " "
    short, last_cells = [], []
    for record in body.records:
        cells = trimmed(record.cells) if is_spaced else record.cells
        if len(cells) < width:
            short.append(record.start)
        else:
            last_cells.append(cells[width - 1])
    if is_spaced and short and last_cells and all(map(is_number, last_cells)):
        raise _may_have_shifted(short[0] + 1)
    return short


def _ends_rows_with_a_delimiter(lines: list[str], header: Header, body: Body) -> bool:
    """Whether the rows do, and the header does not. Row names and an empty column look the same."""
    if lines[header.start].rstrip("\n").endswith(header.delimiter):
        return False
    widths = {len(record.cells) for record in body.records}
    return widths == {len(header.names) + 1} and header.places[-1] < len(header.names) - 1


def _notes(lines: list[str], header: Header, body: Body, numbers_above: list[int]) -> list[str]:
    """The lines that were read in another way than the user may expect."""
    starts = [record.start for record in body.records]
    remarks = {
        "skipped as a title, though it holds numbers": numbers_above,
        "skipped as comments": body.comments,
        "skipped as empty": body.empty_rows,
        "fewer cells than the header, so the last columns were taken as empty": _short_rows(
            header, body
        ),
        "read as data, with a label that begins like a comment": [
            start for start in starts if comment_text(lines[start]) is not None
        ],
        "read as data, though labelled as a summary": [
            record.start for record in body.records if _SUMMARY.fullmatch(record.cells[0])
        ],
        "a quoted cell goes on over the next lines": [
            record.start for record in body.records if record.end - record.start > 1
        ],
    }
    notes = []
    for remark, indices in remarks.items():
        if indices:
            listed = ", ".join(str(index + 1) for index in indices[:_MOST_LISTED])
            if len(indices) > _MOST_LISTED:
                listed += f" and {len(indices) - _MOST_LISTED:,} more"
            notes.append(f"{remark}: {'row' if len(indices) == 1 else 'rows'} {listed}")
    return notes


def read_sheet(path: Path, known: re.Pattern[str]) -> Sheet:
    """Read a file whose header is the early row with the most `known` column names."""
    lines = _lines(path)
    header = find_header(lines, known)
    _refuse_swallowed_rows(lines, header, header, header.delimiter)
    body = find_body(lines, header)
    _refuse_other_headers(lines, header, body, known)
    for record in body.records:
        _refuse_swallowed_rows(lines, record, header, body.delimiter)
    notes = []
    if has_row_names(lines, header, body):
        header = header.with_row_names()
        body = read_body(lines, header, body.delimiter)  # a name may begin like a comment
        notes.append("each row has one cell more than the header; the first was taken as its name")
    elif _ends_rows_with_a_delimiter(lines, header, body):
        notes.append(
            "each row has one cell more than the header; the last is empty and was dropped"
        )
    notes += _notes(lines, header, body, _numbers_above(lines, header, body.delimiter, known))
    _refuse_unnamed_column(header, body)
    rows = {record.start + 1: _cells(record, header, body.delimiter) for record in body.records}
    return Sheet(header.names, rows, body.delimiter, notes)
