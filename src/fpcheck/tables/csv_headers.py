"""Finding the header of a CSV file among its titles and comments."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from fpcheck.reference import BadInput
from fpcheck.tables.csv_lines import (
    DELIMITERS,
    begins_like_a_comment,
    comment_text,
    is_number,
    read_record,
    split_line,
    trimmed,
)

_LINES_SEARCHED = 100  # of those that are neither blank nor comments
_GAP_BEFORE_A_NUMBER = re.compile(r"(?<=^[a-z])[ _](?=[0-9]+$)")


class Header(NamedTuple):
    """The column names on `lines[start:end]`.

    `known_columns` are the indices of the names that the caller asked for, such as x and f.
    """

    names: list[str]
    known_columns: list[int]
    start: int
    end: int
    delimiter: str
    is_comment: bool

    def is_filled_by(self, cells: list[str]) -> bool:
        """Whether there is a number under every known name."""
        if len(cells) <= self.known_columns[-1]:
            return False
        return all(is_number(cells[column]) for column in self.known_columns)

    def is_mostly_filled_by(self, cells: list[str]) -> bool:
        """Whether each known name has a cell, and most of what they hold is numbers."""
        if len(cells) <= self.known_columns[-1]:
            return False
        written = [cells[column] for column in self.known_columns if cells[column]]
        numbers = [cell for cell in written if is_number(cell)]
        return 2 * len(numbers) > len(written)

    def with_row_names(self) -> "Header":
        """With one more column in front, which has no name."""
        moved = [column + 1 for column in self.known_columns]
        return self._replace(names=["", *self.names], known_columns=moved)


def column_names(cells: list[str]) -> list[str]:
    """In lower case, with `x_1` and `x 1` as `x1`."""
    return [_GAP_BEFORE_A_NUMBER.sub("", cell.lower()) for cell in cells]


def read_header(lines: list[str], start: int, delimiter: str, known: re.Pattern[str]) -> Header:
    """The line taken as a header. In a comment, the names follow the mark."""
    comment = comment_text(lines[start])
    if comment is None:
        cells, _, end = read_record(lines, start, delimiter)
    else:
        if lines[start].lstrip().startswith('"'):
            comment = comment.replace('"', "", 1)  # its opening quote stood before the mark
        cells = split_line(comment, delimiter)
        end = start + 1
    names = column_names(trimmed(cells))
    return Header(
        names=names,
        known_columns=[column for column, name in enumerate(names) if known.fullmatch(name)],
        start=start,
        end=end,
        delimiter=delimiter,
        is_comment=comment is not None,
    )


def _rank(header: Header) -> tuple[int, int]:
    """More known names are better. Among comments, fewer other words are better too."""
    words = len(header.names) if header.is_comment else 0
    return len(header.known_columns), -words


def _best_header(lines: list[str], starts: Sequence[int], known: re.Pattern[str]) -> Header | None:
    """The first of the best ranked, over all the lines at `starts` and all delimiters."""
    candidates: list[Header] = []
    for delimiter in DELIMITERS:
        if delimiter == " " and candidates:
            break  # or a title such as "f and g at x" would pass for a header
        for start in starts:
            try:
                header = read_header(lines, start, delimiter, known)
            except BadInput:
                continue  # too long for a header; as a row it is refused later
            if header.known_columns:
                candidates.append(header)
    return max(candidates, key=_rank, default=None)


def _is_plain(line: str) -> bool:
    """Whether the line is neither blank nor a comment."""
    return bool(line.strip(DELIMITERS + '"\n')) and not begins_like_a_comment(line)


def _is_a_row_under(lines: list[str], plain: Header, comment: Header) -> bool:
    """Whether `plain` is only a row of the comment's table, with a label such as "x"."""
    return comment.is_mostly_filled_by(read_record(lines, plain.start, comment.delimiter).cells)


def _is_a_title_above(lines: list[str], plain: Header, comment: Header) -> bool:
    """Whether `plain` is only a title, such as "values of x", above the comment's table."""
    comment_is_prose = comment.delimiter == " " and len(comment.known_columns) < len(comment.names)
    if comment_is_prose or len(comment.known_columns) <= len(plain.known_columns):
        return False
    later_rows = (index for index in range(plain.end, len(lines)) if _is_plain(lines[index]))
    first_row = next(later_rows, None)
    if first_row is None:
        return False
    cells = trimmed(read_record(lines, first_row, plain.delimiter).cells)
    fits_plain = plain.is_filled_by(cells) and len(cells) <= len(plain.names)
    return first_row > comment.start and not fits_plain


def _choose_header(lines: list[str], plain: Header, comment: Header) -> Header:
    """Choose between a plain line and a comment that both name known columns."""
    if plain.start > comment.start:
        return comment if _is_a_row_under(lines, plain, comment) else plain
    return comment if _is_a_title_above(lines, plain, comment) else plain


def find_header(lines: list[str], known: re.Pattern[str]) -> Header:
    """The early line with the most `known` names. It may be a comment, as numpy.savetxt writes."""
    plain_starts: list[int] = []
    comment_starts: deque[int] = deque(maxlen=_LINES_SEARCHED)
    for index, line in enumerate(lines):
        if begins_like_a_comment(line):
            comment_starts.append(index)
        elif _is_plain(line):
            plain_starts.append(index)
        if len(plain_starts) == _LINES_SEARCHED:
            break
    plain = _best_header(lines, plain_starts, known)
    comment = _best_header(lines, comment_starts, known)
    if plain and comment:
        return _choose_header(lines, plain, comment)
    header = plain or comment
    if header is None:
        is_empty = not any(line.strip() for line in lines)
        raise BadInput("the file is empty" if is_empty else "no header row names the columns")
    return header
