"""CSV files as people and programs save them. Each row is read, or named in a note or a refusal."""

import re
from pathlib import Path
from typing import NamedTuple

from fpcheck.tables import csv_checks
from fpcheck.tables.csv_headers import Header, find_header
from fpcheck.tables.csv_lines import begins_like_a_comment
from fpcheck.tables.csv_rows import Body, find_body, has_row_names, read_body
from fpcheck.tables.csv_text import read_lines

_SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_MOST_LISTED = 8


class CsvFile(NamedTuple):
    """The header in lower case, each data row under its line number, and notes for the user."""

    header: list[str]
    rows: dict[int, list[str]]  # each has a cell for every column
    delimiter: str
    notes: list[str]


def _ends_rows_with_a_delimiter(lines: list[str], header: Header, body: Body) -> bool:
    """Whether the rows do, and the header does not. Row names and an empty column look the same."""
    if lines[header.start].rstrip("\n").endswith(header.delimiter):
        return False
    widths = {len(record.cells) for record in body.records}
    last_column_is_unused = header.known_columns[-1] < len(header.names) - 1
    return widths == {len(header.names) + 1} and last_column_is_unused


def _row_list(line_indices: list[int]) -> str:
    """Such as "row 3" or "rows 3, 4"."""
    numbers = ", ".join(str(index + 1) for index in line_indices[:_MOST_LISTED])
    if len(line_indices) == 1:
        return f"row {numbers}"
    if len(line_indices) > _MOST_LISTED:
        return f"rows {numbers} and {len(line_indices) - _MOST_LISTED:,} more"
    return f"rows {numbers}"


def _row_notes(lines: list[str], header: Header, body: Body, known: re.Pattern[str]) -> list[str]:
    """Name the lines that were read in another way than the user may expect."""
    titles = csv_checks.find_titles_of_numbers(lines, header, body.delimiter, known)
    short_rows = csv_checks.find_short_rows(header, body)
    lines_by_remark = {
        "skipped as a title, though it holds numbers": titles,
        "skipped as comments": body.comments,
        "skipped as empty": body.empty_rows,
        "fewer cells than the header, so the last columns were taken as empty": short_rows,
        "read as data, with a label that begins like a comment": [
            record.start for record in body.records if begins_like_a_comment(lines[record.start])
        ],
        "read as data, though labelled as a summary": [
            record.start for record in body.records if _SUMMARY_LABEL.fullmatch(record.cells[0])
        ],
        "a quoted cell goes on over the next lines": [
            record.start for record in body.records if record.end - record.start > 1
        ],
    }
    return [
        f"{remark}: {_row_list(indices)}" for remark, indices in lines_by_remark.items() if indices
    ]


def _full_rows(header: Header, body: Body) -> dict[int, list[str]]:
    csv_checks.refuse_unnamed_column(header, body)
    rows = {}
    for record in body.records:
        csv_checks.require_cells_under_their_columns(record, header, body.delimiter)
        missing = len(header.names) - len(record.cells)
        rows[record.line_number] = record.cells + [""] * missing
    return rows


def read_csv(path: Path, known: re.Pattern[str]) -> CsvFile:
    """Read a file whose header is the early row with the most `known` column names."""
    lines = read_lines(path)
    header = find_header(lines, known)
    csv_checks.refuse_stray_quote(lines, header, header, header.delimiter)
    body = find_body(lines, header)
    csv_checks.refuse_second_header(lines, header, body, known)
    for record in body.records:
        csv_checks.refuse_stray_quote(lines, record, header, body.delimiter)

    notes = []
    if has_row_names(lines, header, body):
        header = header.with_row_names()
        body = read_body(lines, header, body.delimiter)  # a name may begin like a comment
        notes.append("each row has one cell more than the header; the first was taken as its name")
    elif _ends_rows_with_a_delimiter(lines, header, body):
        notes.append(
            "each row has one cell more than the header; the last is empty and was dropped"
        )
    notes += _row_notes(lines, header, body, known)
    return CsvFile(
        header=header.names, rows=_full_rows(header, body), delimiter=body.delimiter, notes=notes
    )
