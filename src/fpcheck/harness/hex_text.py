"""Arrays of floats as exact text, in which a run of equal numbers is written as in 0*12."""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from fpcheck.reference import BadInput
from fpcheck.reference.arrays import Floats

MAX_NUMBERS = 2**22


def _short_hex(number: float) -> str:
    without_trailing_zeros = re.sub(r"\.?0+p", "p", number.hex())
    return without_trailing_zeros.replace("0x0p+0", "0")


def row_text(row: Floats) -> str:
    words = []
    for text, run in groupby(map(_short_hex, row.tolist())):
        count = len(list(run))
        words.append(text if count == 1 else f"{text}*{count}")
    return " ".join(words)


def matrix_text(matrix: Floats) -> list[str]:
    return [row_text(row) for row in matrix]


def _runs(row: str) -> tuple[list[float], list[int]]:
    """The numbers of a row's text, and how often each is repeated."""
    numbers, counts = [], []
    for word in row.split():
        text, _, count = word.partition("*")
        numbers.append(float.fromhex(text))
        counts.append(int(count or 1))
    return numbers, counts


def read_matrix(rows: Sequence[str]) -> Floats:
    runs = [_runs(row) for row in rows]
    if sum(abs(count) for _, counts in runs for count in counts) > MAX_NUMBERS:
        raise BadInput(f"a matrix has over {MAX_NUMBERS:,} numbers")
    return np.array([np.repeat(numbers, np.array(counts, int)) for numbers, counts in runs])


def read_row(row: str) -> Floats:
    numbers: Floats = read_matrix([row])[0]
    return numbers
