"""Targets, and whole problems within the theorems' ranges and the builder's stated limit."""

import math

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import (
    Format,
    Problem,
    RoundedActivation,
    get_format,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.random_tables import random_targets
from fpcheck.strategies._grids import grids
from fpcheck.strategies._losses import losses
from fpcheck.strategies._numbers import floats, floats_within

_MOST_DRAWN_SINGLY = 128


def targets(
    fmt: str | Format, shape: int | tuple[int, ...], *, bound: float = math.inf
) -> st.SearchStrategy[Floats]:
    """Arrays of finite values up to `bound` in magnitude. Large ones come from a drawn seed."""
    sizes = (shape,) if isinstance(shape, int) else shape
    count = math.prod(sizes)
    if count > _MOST_DRAWN_SINGLY:
        seeds = st.integers(0, 2**32 - 1)
        return seeds.map(lambda seed: random_targets(get_format(fmt), sizes, bound, seed))
    entries = st.lists(floats_within(fmt, bound), min_size=count, max_size=count)
    return entries.map(lambda values: np.array(values, dtype=np.float64).reshape(sizes))


@st.composite
def problems(
    draw: st.DrawFn,
    activation: RoundedActivation | st.SearchStrategy[RoundedActivation],
    *,
    points: Floats | None = None,
    max_dimensions: int = 8,
    max_size: int = 8,
    any_upstream: bool = False,
) -> Problem:
    """Problems of Theorem 3.1, on `points` or on a drawn grid. h* is free, or φ′(f*) for a loss.

    |f*| stays within `value_limit` for the problem's own h*, or with `any_upstream` for Hσ, as
    Lemma 3.4 needs. That is Ω unless σ is bounded and the format has a long mantissa.
    """
    if isinstance(activation, st.SearchStrategy):
        activation = draw(activation)
    fmt, most = activation.format, upstream_bound(activation)
    if points is None:
        dimensions = draw(st.sampled_from([1, 1, *range(1, max_dimensions + 1), max_dimensions]))
        bound = input_bound(activation)
        points = draw(grids(fmt, bound=bound, dimensions=dimensions, max_size=max_size))
    if draw(st.sampled_from(["free", "free", "loss"])) == "loss":
        f = draw(targets(fmt, len(points), bound=value_limit(activation, most)))
        h = np.clip(draw(losses(fmt)).upstream(f), -most, most)
    else:
        # Under a bounded σ, only small upstream gradients leave room for the largest values.
        bound = draw(st.sampled_from([most, most, min(most, 1.0)]))
        h = draw(targets(fmt, len(points), bound=bound))
        limit = value_limit(activation, most if any_upstream else np.abs(h).max())
        f = draw(targets(fmt, len(points), bound=limit))
        f[0] = draw(st.sampled_from([f[0]] * 4 + [limit, -limit]))  # the builder's hardest value
    g = draw(targets(fmt, points.shape))
    return Problem(activation, points, f, h, np.where(h[:, None] == 0, 0.0, g))


@st.composite
def odd_tables(
    draw: st.DrawFn,
    activation: RoundedActivation | st.SearchStrategy[RoundedActivation],
    *,
    max_dimensions: int = 4,
    max_size: int = 3,
    max_losses: int = 4,
) -> Problem:
    """Problems of Theorem 3.2: two or more sizes of h at each point, often neighbours."""
    if isinstance(activation, st.SearchStrategy):
        activation = draw(activation)
    fmt, most = activation.format, upstream_bound(activation)
    dimensions, bound = draw(st.integers(1, max_dimensions)), input_bound(activation)
    points = draw(grids(fmt, bound=bound, dimensions=dimensions, max_size=max_size))
    sizes = floats(fmt, min_value=fmt.smallest, max_value=most)
    counts, h = [], []
    for _ in points:
        first = draw(sizes)
        beside = fmt.next_down(first) if first == most else fmt.next_up(first)
        others = st.lists(st.just(beside) | sizes, min_size=1, max_size=max_losses - 1)
        chosen = {first, *(beside if it == first else it for it in draw(others))}
        h += [it * draw(st.sampled_from([1, -1])) for it in sorted(chosen)]
        counts.append(len(chosen))
    f = draw(targets(fmt, len(points), bound=value_limit(activation, max(map(abs, h)))))
    g = draw(targets(fmt, (len(h), dimensions)))
    return Problem(activation, np.repeat(points, counts, axis=0), np.repeat(f, counts), h, g)
