"""CSV files as people and spreadsheets save them: encodings, delimiters, titles and blank rows."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fpcheck.reference import BadInput, NotCovered

MAX_BYTES = 2**26
_HEADER_WITHIN = 100  # rows
_DELIMITERS = ";,\t| "  # on a tie the semicolon wins, which keeps a lone column of 0,5 whole
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Sheet(NamedTuple):
    """The header in lower case, and each data row under its line number."""

    header: list[str]
    rows: dict[int, list[str]]
    delimiter: str


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise NotCovered(f"tables stop at {MAX_BYTES >> 20} MiB")
    encoding = next((name for bom, name in _BOMS.items() if content.startswith(bom)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise BadInput("this is not a text file; save the table as CSV")
    return text.replace("\ufeff", "").rstrip("\x1a")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith("# ") and cells[0] != "#":
                yield reader.line_num, cells
    except csv.Error as error:
        raise BadInput(f"row {reader.line_num}: {error}") from None


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"(?<=^[a-z])[ _](?=[0-9]+$)", "", cell.lower()) for cell in cells]


def read_sheet(path: Path, known: re.Pattern[str]) -> Sheet:
    """Read a file whose header is the early row with the most `known` column names."""
    text = _text(path)
    best, line, header, delimiter = 0, 0, [""], ""
    for candidate in _DELIMITERS:
        if candidate == " " and best:
            break  # or a title such as "f and g at x" would pass for a header
        for number, cells in islice(_rows(text, candidate), _HEADER_WITHIN):
            names = _names(cells)
            if (score := sum(bool(known.fullmatch(name)) for name in names)) > best:
                best, line, header, delimiter = score, number, names, candidate
    if not best:
        raise BadInput("no header row names the columns" if text.strip() else "the file is empty")
    while not header[-1]:
        header.pop()
    rows = {}
    for number, cells in _rows(text, delimiter):
        if number > line and _names(cells[: len(header)]) != header:
            if any(cells[len(header) :]):
                hint = "; quote a decimal comma, or use semicolons" if delimiter == "," else ""
                raise BadInput(f"row {number} has more cells than the header{hint}")
            rows[number] = cells + [""] * (len(header) - len(cells))
    if not rows:
        raise BadInput("there are no rows under the header")
    return Sheet(header, rows, delimiter)
