"""Arrays of finite values, such as the targets of a problem or the weights of a layer."""

import math

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import Format, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.random_tables import random_targets
from fpcheck.strategies.number import floats_within

_MOST_DRAWN_SINGLY = 128  # Hypothesis limits the number of choices in one test case


def targets(
    fmt: str | Format, shape: int | tuple[int, ...], *, bound: float = math.inf
) -> st.SearchStrategy[Floats]:
    """Arrays of finite values up to `bound` in magnitude. They shrink toward all zeros."""
    sizes = (shape,) if isinstance(shape, int) else shape
    count = math.prod(sizes)
    entries: st.SearchStrategy[Floats | list[float]]
    if count <= _MOST_DRAWN_SINGLY:
        entries = st.lists(floats_within(fmt, bound), min_size=count, max_size=count)
    else:
        entries = _long_rows(get_format(fmt), count, bound)
    return entries.map(lambda values: np.array(values, dtype=np.float64).reshape(sizes))


@st.composite
def _long_rows(draw: st.DrawFn, fmt: Format, count: int, bound: float) -> Floats:
    """More values than Hypothesis can draw one by one: a seeded background, and some drawn singly.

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
