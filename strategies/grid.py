"""Finite sets of points, as arrays of shape (n, d) with distinct rows."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import Format, NotCovered, get_format
from fpcheck.reference.arithmetic.formats import MAX_ENUMERATED
from fpcheck.reference.arrays import Floats
from fpcheck.strategies.target import targets


def _distinct(points: Iterable[Iterable[float]]) -> Floats:
    return np.array(list(dict.fromkeys(map(tuple, points))), dtype=np.float64)


def _lattice(
    draw: st.DrawFn, axis: Callable[[int, int], list[float]], dimensions: int, max_size: int
) -> Floats:
    """The product of `dimensions` axes. `axis` takes the index of one, and a drawn length."""
    axes = []
    for index in range(dimensions):
        length = draw(st.integers(1, max_size)) if max_size > 1 else 1
        axes.append(axis(index, length))
        max_size //= length
    # The first axis drawn tends to be the longest, so rotate it to any coordinate.
    rotation = draw(st.integers(0, dimensions - 1))
    return _distinct(product(*axes[rotation:], *axes[:rotation]))


@st.composite
def scattered_grids(
    draw: st.DrawFn,
    fmt: str | Format,
    *,
    bound: float = math.inf,
    dimensions: int = 1,
    max_size: int = 8,
) -> Floats:
    """Unrelated points with coordinates in [-bound, bound]."""
    points = targets(fmt, dimensions, bound=bound)
    return _distinct(draw(st.lists(points, min_size=1, max_size=max_size)))


@st.composite
def uniform_grids(
    draw: st.DrawFn,
    fmt: str | Format,
    *,
    bound: float = math.inf,
    dimensions: int = 1,
    max_size: int = 8,
) -> Floats:
    """Evenly spaced points on each axis, rounded into the format."""
    ends = draw(targets(fmt, (dimensions, 2), bound=bound)).tolist()

    def axis(index: int, length: int) -> list[float]:
        start, stop = ends[index]
        if length == 1:
            return [start]
        spaced = [start * (1 - t) + stop * t for t in np.linspace(0, 1, length).tolist()]
        clipped = np.clip(spaced, min(start, stop), max(start, stop))
        return [float(x) for x in get_format(fmt).round(clipped)]

    return _lattice(draw, axis, dimensions, max_size)


@st.composite
def neighbour_grids(
    draw: st.DrawFn,
    fmt: str | Format,
    *,
    bound: float = math.inf,
    dimensions: int = 1,
    max_size: int = 8,
) -> Floats:
    """A run of consecutive values on each axis: the points that are hardest to tell apart."""
    fmt = get_format(fmt)
    first, last = fmt.ordinal_range(-bound, bound)
    centres = draw(targets(fmt, dimensions, bound=bound)).tolist()

    def axis(index: int, length: int) -> list[float]:
        start = fmt.ordinal(centres[index]) - length // 2
        start = max(first, min(start, last - length + 1))
        stop = min(start + length, last + 1)
        return [fmt.from_ordinal(ordinal) for ordinal in range(start, stop)]

    return _lattice(draw, axis, dimensions, max_size)


def whole_grid(fmt: str | Format, *, bound: float = math.inf, dimensions: int = 1) -> Floats:
    """Every point with coordinates in [-bound, bound]. There is only one such grid to draw."""
    axis = get_format(fmt).values(-bound, bound)
    if len(axis) ** dimensions > MAX_ENUMERATED:
        raise NotCovered(f"a whole grid stops at {MAX_ENUMERATED:,} points")
    return np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), -1).reshape(-1, dimensions)


def grids(
    fmt: str | Format, *, bound: float = math.inf, dimensions: int = 1, max_size: int = 8
) -> st.SearchStrategy[Floats]:
    """Scattered, neighbouring or uniform points, or the whole grid where it fits `max_size`."""
    return _grids(get_format(fmt), bound, dimensions, max_size)


@lru_cache(maxsize=2**10)  # making a strategy takes longer than drawing from it
def _grids(fmt: Format, bound: float, dimensions: int, max_size: int) -> st.SearchStrategy[Floats]:
    kinds = [
        kind(fmt, bound=bound, dimensions=dimensions, max_size=max_size)
        for kind in (scattered_grids, neighbour_grids, uniform_grids)
    ]
    first, last = fmt.ordinal_range(-bound, bound)
    if 0 < (last - first + 1) ** dimensions <= max_size:
        kinds.append(st.builds(lambda: whole_grid(fmt, bound=bound, dimensions=dimensions)))
    return st.one_of(kinds)
