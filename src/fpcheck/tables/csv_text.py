"""The text of a CSV file, in whatever encoding it was saved."""

import io
import logging
from pathlib import Path

from bs4 import UnicodeDammit

from fpcheck.reference import BadInput, NotCovered

MAX_BYTES = 2**26
# For a file with no byte-order mark. The last has the dashes and spaces of cp1252, and no gaps.
_ENCODINGS = ("utf-8", "cp1252", "cp1256")

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of an empty file


def read_lines(path: Path) -> list[str]:
    """The file's lines, with any kind of line ending read as a newline."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise NotCovered(f"tables stop at {MAX_BYTES >> 20} MiB")
    text = UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup or ""
    if "\0" in text:
        raise BadInput("this is not a text file; save the table as CSV in UTF-8")
    # Joining files leaves byte-order marks inside, and on Windows a Ctrl-Z at the end.
    text = text.replace("\ufeff", "").rstrip("\x1a")
    return io.StringIO(text, newline=None).readlines()
