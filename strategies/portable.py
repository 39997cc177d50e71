"""The tables that have a portable network, and the engines on which such a network is exact."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import (
    Arithmetic,
    Format,
    Problem,
    RoundedActivation,
    get_format,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.accumulation.unit_table import UNITS
from fpcheck.reference.accumulation.units import named_arithmetic
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.portable.anchors import read_anchors, require_format
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.weights import power_above
from fpcheck.strategies.arithmetic import arithmetics
from fpcheck.strategies.grid import grids
from fpcheck.strategies.number import floats

_SIGNS = st.sampled_from([1, -1])


def signed_sizes(fmt: Format, least: float, most: float) -> st.SearchStrategy[float]:
    """Numbers of either sign from `least` to `most` in size, and now and then 0."""
    if least > most:
        return st.just(0.0)
    factors = st.sampled_from([1, -1, 1, -1, 1, -1, 0])
    sizes = floats(fmt, min_value=least, max_value=most)
    return st.builds(lambda size, factor: size * factor + 0.0, sizes, factors)


@st.composite
def portable_points(
    draw: st.DrawFn, activation: RoundedActivation, *, dimensions: int, max_size: int
) -> Floats:
    """Distinct points with no subnormal, whose gaps are often the least that is allowed."""
    limits = Limits(read_anchors(activation))
    bound = input_bound(activation)
    points = draw(grids(activation.format, bound=bound, dimensions=dimensions, max_size=max_size))
    columns = [_moved_apart(limits, column, bound) for column in points.T]
    return np.unique(np.column_stack(columns), axis=0)


def _moved_apart(limits: Limits, column: Floats, bound: float) -> Floats:
    """Each value moves up as far as it must. One that finds no room joins the one before."""
    fmt = limits.format
    most = min(bound, 2 * power_above(max(float(np.abs(column).max()), 1)))
    gap = Fraction(max(limits.least_gap(most), fmt.smallest))
    values, places = np.unique(column, return_inverse=True)
    moved: list[float] = []
    for value in values.tolist():
        if moved:
            value = max(value, fmt.round_exact(Fraction(moved[-1]) + gap, "up"))
        if abs(value) < limits.least_normal:
            value = limits.least_normal if value > 0 else 0.0
        moved.append(value if value <= most else moved[-1])
    return np.array(moved)[places]


@st.composite
def portable_problems(
    draw: st.DrawFn,
    activation: RoundedActivation | st.SearchStrategy[RoundedActivation],
    *,
    max_dimensions: int = 8,
    max_size: int = 8,
) -> Problem:
    """Problems of Theorem 3.1 that have a portable network.

    Some have any numbers from 2^-20 to 2^20 in size, or from 2^-4 to 2^4 in float16. The others
    range over all that the builder's limits allow.
    """
    if isinstance(activation, st.SearchStrategy):
        activation = draw(activation)
    dimensions = draw(st.sampled_from([1, 1, *range(1, max_dimensions + 1)]))
    draw_table = draw(st.sampled_from([_within_limits, _within_limits, _of_ordinary_sizes]))
    x, f, h, g = draw_table(draw, activation, dimensions, max_size)
    return Problem(activation, x=x, f=f, h=h, g=np.where(h[:, None] == 0, 0.0, g))


def _array(draw: st.DrawFn, numbers: st.SearchStrategy[float], *shape: int) -> Floats:
    return np.reshape([draw(numbers) for _ in np.ndindex(shape)], shape)


def _of_ordinary_sizes(
    draw: st.DrawFn, activation: RoundedActivation, dimensions: int, max_size: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """These do not ask the builder for its limits, which must hold them all."""
    fmt = activation.format
    span = 2.0**4 if fmt.name == "float16" else 2.0**20
    x = draw(grids(fmt, bound=span, dimensions=dimensions, max_size=max_size))
    x = np.unique(np.sign(x) * np.maximum(np.abs(x), 1 / span) + 0.0, axis=0)
    numbers = signed_sizes(fmt, 1 / span, span)
    h = _array(draw, signed_sizes(fmt, 1 / span, min(span, upstream_bound(activation))), len(x))
    return x, _array(draw, numbers, len(x)), h, _array(draw, numbers, *x.shape)


def _within_limits(
    draw: st.DrawFn, activation: RoundedActivation, dimensions: int, max_size: int
) -> tuple[Floats, Floats, Floats, Floats]:
    fmt, limits = activation.format, Limits(read_anchors(activation))
    x = draw(portable_points(activation, dimensions=dimensions, max_size=max_size))
    most_h = draw(floats(fmt, min_value=limits.least_normal, max_value=upstream_bound(activation)))
    h = _array(draw, signed_sizes(fmt, limits.least_upstream(most_h), most_h), len(x))
    if h[0]:
        h[0] = most_h * draw(_SIGNS)
    most_f = limits.most_value(float(np.abs(h).max()))
    f = [draw(signed_sizes(fmt, limits.least_value(upstream), most_f)) for upstream in h.tolist()]
    g = _array(draw, signed_sizes(fmt, limits.least_normal, limits.most_gradient), *x.shape)
    return x, np.array(f), h, g


@st.composite
def portable_arithmetics(draw: st.DrawFn, fmt: str | Format) -> Arithmetic:
    """Declarations that fix every sum, and on which a portable network must be exact.

    They have any order, place of the bias, FMA, wider accumulator, split and flushing. In 16 bits,
    some are the models of matrix units.
    """
    fmt = get_format(fmt)
    require_format(fmt)
    units = [unit for unit in UNITS if fmt.name in unit.formats]
    if units and draw(st.integers(0, 2)) == 2:
        unit = draw(st.sampled_from(units))
        return named_arithmetic(unit.cards[0], fmt, accumulator=get_format(unit.accumulator))
    arithmetic = draw(arithmetics(fmt))
    if draw(st.integers(0, 3)) == 3:
        partials = draw(st.sampled_from([None, fmt.name]))
        return replace(arithmetic, split_k=draw(st.integers(2, 5)), partials=partials)
    return arithmetic
