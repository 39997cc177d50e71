"""Deciding whether a file's 1,234 and 1.234 hold a decimal mark or a separator of thousands."""

import re
from typing import NamedTuple

from fpcheck.support.numerals import decimal_mark

_AMBIGUOUS = re.compile(r"\D?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,234 can be read in two ways
_THOUSANDS = re.compile(r"([.,])[0-9]{3}\1[0-9]{3}")  # 1,234,567 cannot


class DecimalMark(NamedTuple):
    """`mark` is None if the file contradicts itself. There is a note if it is only a guess."""

    mark: str | None
    notes: list[str]


def _separators_of_thousands(cells: list[str]) -> set[str]:
    matches = [_THOUSANDS.search(cell) for cell in cells]
    return {match[1] for match in matches if match}


def find_decimal_mark(cells: list[str], delimiter: str | None) -> DecimalMark:
    """The decimal mark of these numbers. `delimiter` is None for a file of one column."""
    mark = decimal_mark(cells, default="," if delimiter == ";" else ".")
    ambiguous = [cell for cell in cells if _AMBIGUOUS.fullmatch(cell)]
    if not ambiguous:
        return DecimalMark(mark=mark, notes=[])
    if mark in _separators_of_thousands(cells):
        return DecimalMark(mark=None, notes=[])
    unambiguous = [cell for cell in cells if not _AMBIGUOUS.fullmatch(cell)]
    is_settled = delimiter == "," or decimal_mark(unambiguous, default="")
    if is_settled:
        return DecimalMark(mark=mark, notes=[])
    note = f"{mark!r} was taken as the decimal mark in numbers such as {ambiguous[0]}"
    return DecimalMark(mark=mark, notes=[note])
