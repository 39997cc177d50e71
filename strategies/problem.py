"""Whole problems, within the theorems' ranges and the builder's limit on values."""

from functools import lru_cache

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import (
    Format,
    Problem,
    RoundedActivation,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.arrays import Floats
from fpcheck.strategies.grid import grids
from fpcheck.strategies.loss import losses
from fpcheck.strategies.number import floats
from fpcheck.strategies.target import targets

# Under a bounded activation, only small upstream gradients leave room for the largest values.
_UPSTREAM_KINDS = st.sampled_from(["free"] * 4 + ["small"] * 2 + ["loss"] * 3)
_SIGNS_OF_THE_LIMIT = st.sampled_from([0, 0, 0, 0, 1, -1])
_losses = lru_cache(maxsize=256)(losses)
_SIGNS = st.sampled_from([1, -1])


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
    """Problems of Theorem 3.1, on `points` or on a drawn grid.

    The upstream gradients h are drawn freely, or are a loss function's derivative at f. |f| stays
    within `value_limit` for the problem's own h. With `any_upstream` it stays within the limit for
    every h up to `upstream_bound`, as Lemma 3.4 needs.
    """
    if isinstance(activation, st.SearchStrategy):
        activation = draw(activation)
    if points is None:
        # One dimension is three times as likely as the others, and the most twice.
        dimensions = min(max(draw(st.integers(0, max_dimensions + 2)) - 1, 1), max_dimensions)
        points = _grid(draw, activation, dimensions, max_size)
    kind = draw(_UPSTREAM_KINDS)
    if kind == "loss":
        f, h = _values_and_loss_gradients(draw, activation, len(points))
    else:
        f, h = _values_and_free_gradients(draw, activation, len(points), kind, any_upstream)
    g = draw(targets(activation.format, points.shape))
    return Problem(activation, x=points, f=f, h=h, g=np.where(h[:, None] == 0, 0.0, g))


def _grid(draw: st.DrawFn, activation: RoundedActivation, dimensions: int, max_size: int) -> Floats:
    bound = input_bound(activation)
    return draw(grids(activation.format, bound=bound, dimensions=dimensions, max_size=max_size))


def _values_and_loss_gradients(
    draw: st.DrawFn, activation: RoundedActivation, rows: int
) -> tuple[Floats, Floats]:
    fmt, h_bound = activation.format, upstream_bound(activation)
    f = draw(targets(fmt, rows, bound=value_limit(activation, h_bound)))
    return f, np.clip(draw(_losses(fmt)).upstream(f), -h_bound, h_bound)


def _values_and_free_gradients(
    draw: st.DrawFn, activation: RoundedActivation, rows: int, kind: str, any_upstream: bool
) -> tuple[Floats, Floats]:
    fmt, h_bound = activation.format, upstream_bound(activation)
    drawn_bound = min(h_bound, 1.0) if kind == "small" else h_bound
    h = draw(targets(fmt, rows, bound=drawn_bound))
    limit = value_limit(activation, h_bound if any_upstream else np.abs(h).max())
    f = draw(targets(fmt, rows, bound=limit))
    if sign := draw(_SIGNS_OF_THE_LIMIT):
        f[0] = sign * limit  # the builder's hardest value
    return f, h


@st.composite
def odd_tables(
    draw: st.DrawFn,
    activation: RoundedActivation | st.SearchStrategy[RoundedActivation],
    *,
    max_dimensions: int = 4,
    max_size: int = 3,
    max_losses: int = 4,
) -> Problem:
    """Problems of Theorem 3.2: two or more sizes of h at each point, often neighbours.

    Such a table describes an odd function of h: negating h negates the gradient.
    """
    if isinstance(activation, st.SearchStrategy):
        activation = draw(activation)
    fmt = activation.format
    dimensions = draw(st.integers(1, max_dimensions))
    points = _grid(draw, activation, dimensions, max_size)
    h_by_point = [
        _upstreams_of_one_point(draw, fmt, upstream_bound(activation), max_losses) for _ in points
    ]
    h = np.concatenate(h_by_point)
    f = draw(targets(fmt, len(points), bound=value_limit(activation, np.abs(h).max())))
    g = draw(targets(fmt, (len(h), dimensions)))
    repeats = [len(upstreams) for upstreams in h_by_point]
    x = np.repeat(points, repeats, axis=0)
    return Problem(activation, x=x, f=np.repeat(f, repeats), h=h, g=g)


def _upstreams_of_one_point(
    draw: st.DrawFn, fmt: Format, bound: float, max_losses: int
) -> list[float]:
    """From two to `max_losses` upstream gradients, no two of the same size."""
    sizes = floats(fmt, min_value=fmt.smallest, max_value=bound)
    first = draw(sizes)
    neighbour = fmt.next_down(first) if first == bound else fmt.next_up(first)
    others = draw(st.lists(st.just(neighbour) | sizes, min_size=1, max_size=max_losses - 1))
    distinct = {first, *(neighbour if size == first else size for size in others)}
    return [size * draw(_SIGNS) for size in sorted(distinct)]
