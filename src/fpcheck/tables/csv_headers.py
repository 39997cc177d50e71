"""Finding the header of a CSV file among its titles and comments."""

import re
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from fpcheck.reference import BadInput
from fpcheck.tables.csv_lines import DELIMITERS, comment_text, is_number, read_record, trimmed

_WITHIN = 100  # lines that are neither blank nor comments


class Header(NamedTuple):
    """The column names on `lines[start:end]`. `places` are those of the known names."""

    names: list[str]
    places: list[int]
    start: int
    end: int
    delimiter: str
    is_comment: bool

    def is_filled_by(self, cells: list[str]) -> bool:
        """Whether there is a number under every known name."""
        return len(cells) > self.places[-1] and all(is_number(cells[k]) for k in self.places)

    def with_row_names(self) -> "Header":
        """With one more column in front, which has no name."""
        return self._replace(names=["", *self.names], places=[k + 1 for k in self.places])

    def is_mostly_filled_by(self, cells: list[str]) -> bool:
        """Whether each known name has a cell, and most of what they hold is numbers."""
        if len(cells) <= self.places[-1]:
            return False
        written = [cells[k] for k in self.places if cells[k]]
        return 2 * sum(map(is_number, written)) > len(written)


def column_names(cells: list[str]) -> list[str]:
    """In lower case, with `x_1` and `x 1` as `x1`."""
    return [re.sub(r"(?<=^[a-z])[ _](?=[0-9]+$)", "", cell.lower()) for cell in cells]


def read_header(lines: list[str], start: int, delimiter: str, known: re.Pattern[str]) -> Header:
    """The line taken as a header. In a comment, the names follow the mark."""
    comment = comment_text(lines[start])
    if comment is None:
        cells, _, end = read_record(lines, start, delimiter)
    else:
        closed = comment.replace('"', "", 1) if lines[start].lstrip().startswith('"') else comment
        cells, end = read_record([closed], 0, delimiter).cells, start + 1
    names = column_names(trimmed(cells))
    places = [place for place, name in enumerate(names) if known.fullmatch(name)]
    return Header(names, places, start, end, delimiter, is_comment=comment is not None)


def _best(lines: list[str], starts: Iterable[int], known: re.Pattern[str]) -> Header | None:
    """The first line with the most known names. Of comments, the one with the fewest others."""

    def rank(header: Header) -> tuple[int, int]:
        return len(header.places), -len(header.names) if header.is_comment else 0

    candidates: list[Header] = []
    for delimiter in DELIMITERS:
        if delimiter == " " and candidates:
            break  # or a title such as "f and g at x" would pass for a header
        for start in starts:
            try:
                header = read_header(lines, start, delimiter, known)
            except BadInput:
                continue  # too long for a header; as a row it is refused later
            if header.places:
                candidates.append(header)
    return max(candidates, key=rank, default=None)


def _is_plain(line: str) -> bool:
    """Whether the line is neither blank nor a comment."""
    return bool(line.strip(DELIMITERS + '"\n')) and comment_text(line) is None


def _comment_wins(lines: list[str], comment: Header, plain: Header) -> bool:
    """Whether the `plain` line is only a row with a label such as "x", or a title."""
    if plain.start > comment.start:
        return comment.is_mostly_filled_by(read_record(lines, plain.start, comment.delimiter).cells)
    is_prose = comment.delimiter == " " and len(comment.places) < len(comment.names)
    if is_prose or len(comment.places) <= len(plain.places):
        return False
    for start in range(plain.end, len(lines)):
        if _is_plain(lines[start]):
            cells = trimmed(read_record(lines, start, plain.delimiter).cells)
            fits_plain = plain.is_filled_by(cells) and len(cells) <= len(plain.names)
            return start > comment.start and not fits_plain
    return False


def find_header(lines: list[str], known: re.Pattern[str]) -> Header:
    """The early line with the most `known` names. It may be a comment, as numpy.savetxt writes."""
    plain_starts: list[int] = []
    comment_starts: deque[int] = deque(maxlen=_WITHIN)
    for start, line in enumerate(lines):
        if comment_text(line) is not None:
            comment_starts.append(start)
        elif _is_plain(line):
            plain_starts.append(start)
        if len(plain_starts) == _WITHIN:
            break
    plain, comment = _best(lines, plain_starts, known), _best(lines, comment_starts, known)
    if comment and (plain is None or _comment_wins(lines, comment, plain)):
        return comment
    if plain is None:
        is_empty = not any(line.strip() for line in lines)
        raise BadInput("the file is empty" if is_empty else "no header row names the columns")
    return plain
