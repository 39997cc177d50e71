"""Arrays of finite values, such as the targets of a problem or the weights of a layer."""

import hashlib
import math
from functools import lru_cache

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import Format, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.random_tables import random_targets
from fpcheck.strategies.decoding import Decoder, decoder_for
from fpcheck.strategies.number import floats_within

_CODE_COUNTS = (8, 16, 64, 128)  # Hypothesis limits the size of one test case
_SEED_BYTES = 4


def targets(
    fmt: str | Format, shape: int | tuple[int, ...], *, bound: float = math.inf
) -> st.SearchStrategy[Floats]:
    """Arrays of finite values up to `bound` in magnitude. They shrink toward all zeros."""
    sizes = (shape,) if isinstance(shape, int) else shape
    if math.prod(sizes) <= _CODE_COUNTS[-1]:
        return decoded_arrays(decoder_for(get_format(fmt), -bound, bound), tuple(sizes))
    return _long_rows(get_format(fmt), math.prod(sizes), bound).map(lambda row: row.reshape(sizes))


@lru_cache(maxsize=2**12)
def decoded_arrays(decoder: Decoder, shape: tuple[int, ...]) -> st.SearchStrategy[Floats]:
    """Arrays from one draw: a seed for the entries' details, and then a code for each entry.

    It draws spare codes, so that the entries mostly stay as they are while the shape shrinks.
    """
    count, width = math.prod(shape), decoder.detail_bytes

    def read(drawn: bytes) -> Floats:
        details = hashlib.shake_128(drawn[:_SEED_BYTES]).digest(count * width)
        entries = [
            decoder.read(drawn[_SEED_BYTES + place], details[place * width : (place + 1) * width])
            for place in range(count)
        ]
        return np.array(entries, dtype=np.float64).reshape(shape)

    size = _SEED_BYTES + next((codes for codes in _CODE_COUNTS if codes >= count), count)
    return st.binary(min_size=size, max_size=size).map(read)


@st.composite
def _long_rows(draw: st.DrawFn, fmt: Format, count: int, bound: float) -> Floats:
    """More values than can have a code each: a seeded background, and some drawn singly.

    The background fills one slice, and the rest is 0. That slice is the whole row in most cases,
    and shrinks to the entries that a failure needs.
    """
    stop = draw(mostly_all_of(count))
    start = stop - draw(mostly_all_of(stop))
    seed = draw(st.integers(0, 2**32 - 1))
    row = np.zeros(count)
    row[start:stop] = random_targets(fmt, (count,), bound, seed)[start:stop]
    drawn_singly = st.tuples(st.integers(0, count - 1), floats_within(fmt, bound))
    for place, value in draw(st.lists(drawn_singly, max_size=8)):
        row[place] = value
    return row


def mostly_all_of(count: int) -> st.SearchStrategy[int]:
    """Nearly always `count`, but it shrinks through every smaller number down to 0."""
    tries = st.lists(st.integers(0, 16 * count), min_size=4, max_size=4)
    return tries.map(lambda numbers: min(max(numbers), count))
