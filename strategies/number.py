"""Floats of any format.

`hypothesis.strategies.floats` reaches few values of a narrow format, so these read sign, exponent
and mantissa from drawn bytes, and mix in a table of boundary values.
"""

import math
from functools import lru_cache

from hypothesis import strategies as st

from fpcheck.reference import Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.strategies.decoding import decoder_for


def floats(
    fmt: str | Format,
    *,
    min_value: float = -math.inf,
    max_value: float = math.inf,
    allow_infinity: bool = False,
    allow_nan: bool = False,
) -> st.SearchStrategy[float]:
    """Values of the format in [min_value, max_value]. They shrink toward 0, 1 and short mantissas.

    Both zeros, the smallest and the largest magnitude, the ends of the range, and the neighbours
    of powers of two are all common.
    """
    return _floats(get_format(fmt), min_value, max_value, allow_infinity, allow_nan)


def floats_within(fmt: str | Format, bound: float) -> st.SearchStrategy[float]:
    """`floats` of magnitude at most `bound`."""
    return floats(fmt, min_value=-bound, max_value=bound)


def reverse_bits(number: int, width: int) -> int:
    """`number` with its `width` bits in reverse order. Small numbers become short mantissas."""
    return int(f"{number:0{width}b}"[::-1], 2)


@lru_cache(maxsize=1024)
def _floats(
    fmt: Format, low: float, high: float, allow_infinity: bool, allow_nan: bool
) -> st.SearchStrategy[float]:
    decoder = decoder_for(fmt, low, high, allow_infinity, allow_nan)
    size = 1 + decoder.detail_bytes
    return st.binary(min_size=size, max_size=size).map(
        lambda drawn: decoder.read(drawn[0], drawn[1:])
    )
