"""Refusing a CSV file in which a row would be lost, or read under the wrong columns."""

import re

from fpcheck.reference import BadInput
from fpcheck.tables.csv_headers import Header, column_names, read_header
from fpcheck.tables.csv_lines import (
    Record,
    begins_like_a_comment,
    is_number,
    read_record,
    split_line,
    trimmed,
)
from fpcheck.tables.csv_rows import Body


def _reads_as_row(line: str, header: Header, delimiter: str) -> bool:
    """Whether the line alone would be a row, with its quotes or without them."""
    for text in (line, line.replace('"', "")):
        cells = split_line(text, delimiter)
        after_a_row_name = cells[1:]
        if header.is_mostly_filled_by(cells) or header.is_filled_by(after_a_row_name):
            return True
    return False


def _leaves_a_quote_open(lines: list[str], delimiter: str) -> bool:
    """Whether the record on these lines would take one more line, if there were one."""
    return read_record([*lines, "\n"], 0, delimiter).end > len(lines)


def refuse_stray_quote(
    lines: list[str], span: Record | Header, header: Header, delimiter: str
) -> None:
    """A stray quote makes one cell of all the lines up to the next quote."""
    start, end = span.start, span.end
    if end - start == 1:
        return
    rows = [index for index in range(start, end) if _reads_as_row(lines[index], header, delimiter)]
    lost_rows = rows if isinstance(span, Header) else rows[1:]  # a record is one row by right
    if lost_rows:
        raise BadInput(
            f"row {start + 1}: a quote is not closed on its line, and would take row "
            f"{lost_rows[0] + 1} into one cell; close the quote or remove it"
        )
    takes_text = any(line.strip() for line in lines[start + 1 : end])
    if _leaves_a_quote_open(lines[start:end], delimiter) and takes_text:
        raise BadInput(f"row {start + 1}: a quote is never closed; close it or remove it")


def find_titles_of_numbers(
    lines: list[str], header: Header, delimiter: str, known: re.Pattern[str]
) -> list[int]:
    """The indices of the lines above the header that hold only numbers.

    Such a line is refused if it is a row of this table, or stands under an earlier header.
    """
    titles = []
    is_under_a_header = False
    for index, line in enumerate(lines[: header.start]):
        if not line.strip() or begins_like_a_comment(line):
            continue
        cells = trimmed(read_record(lines, index, delimiter, alone=True).cells)
        is_numbers = len(cells) > 1 and all(map(is_number, cells))
        if header.is_filled_by(cells) or (is_numbers and is_under_a_header):
            raise BadInput(
                f"row {index + 1} holds numbers, but the header is on row {header.start + 1}; "
                "move the row below the header, or begin it with #"
            )
        if is_numbers:
            titles.append(index)
        if any(known.fullmatch(name) for name in column_names(cells)):
            is_under_a_header = True
    return titles


def refuse_second_header(
    lines: list[str], header: Header, body: Body, known: re.Pattern[str]
) -> None:
    """Where the header is a comment, a later comment may be the header of another table."""
    if not header.is_comment:
        return
    for index in body.comments:
        other = read_header(lines, index, header.delimiter, known)
        has_only_known_names = len(other.known_columns) == len(other.names)
        has_enough_names = len(other.names) >= min(len(header.names), 2)
        if has_only_known_names and has_enough_names and other.names != header.names:
            raise BadInput(f"row {index + 1} is a second header, with other columns than the first")


def refuse_unnamed_column(header: Header, body: Body) -> None:
    widths = {len(trimmed(record.cells)) for record in body.records}
    if widths == {len(header.names) + 1} and len(body.records) > 1:
        hint = ", or quote a decimal comma" if body.delimiter == "," else ""
        raise BadInput(
            f"row {body.records[0].line_number} has more cells than the header, as all rows have; "
            f"give every column a name, also one of row names{hint}"
        )


def _missing_cell_between_spaces(line_number: int) -> BadInput:
    return BadInput(
        f"row {line_number} has fewer cells than the header, and spaces do not show which are "
        "missing"
    )


def require_cells_under_their_columns(record: Record, header: Header, delimiter: str) -> None:
    """Refuse a row that is too long, or whose cells may have moved to the left."""
    width = len(trimmed(record.cells))
    if width > len(header.names):
        hint = "; quote a decimal comma, or use semicolons" if delimiter == "," else ""
        raise BadInput(f"row {record.line_number} has more cells than the header{hint}")
    cells_may_move = delimiter == " " and (width > 1 or header.known_columns[0] > 0)
    if cells_may_move and width <= header.known_columns[-1]:
        raise _missing_cell_between_spaces(record.line_number)


def find_short_rows(header: Header, body: Body) -> list[int]:
    """The indices of the lines whose rows have fewer cells than the header.

    Such a row may lack the last cells, which are not used, or any others. Between spaces a missing
    number leaves no trace, so there it is refused if the last column holds numbers.
    """
    width = len(header.names)
    is_spaced = body.delimiter == " "
    short_rows, last_column = [], []
    for record in body.records:
        cells = trimmed(record.cells) if is_spaced else record.cells
        if len(cells) < width:
            short_rows.append(record.start)
        else:
            last_column.append(cells[width - 1])
    if is_spaced and short_rows and last_column and all(map(is_number, last_column)):
        raise _missing_cell_between_spaces(short_rows[0] + 1)
    return short_rows
