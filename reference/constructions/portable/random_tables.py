"""Seeded tables that fill a portable network's limits, with their corners made common."""

import math
from fractions import Fraction

import numpy as np
from numpy.random import Generator

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.portable.anchors import read_anchors
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.problems import Problem
from fpcheck.reference.constructions.selection import input_bound, upstream_bound


def random_portable_problem(
    activation: RoundedActivation, *, rows: int, inputs: int, seed: int, span: float | None = None
) -> Problem:
    """A table of at most that many rows, with neighbours, shared coordinates and zeros.

    With a `span`, its numbers are from 1/span to `span` in size, whatever the limits are, and h is
    within Hσ. Without one they are anywhere within the limits.
    """
    rng, fmt = np.random.default_rng(seed), activation.format
    limits = Limits(read_anchors(activation))
    if span is not None:
        x = _points(rng, [_values(rng, fmt, rows, 1 / span, span) for _ in range(inputs)], rows)
        h = _numbers(rng, fmt, len(x), 1 / span, min(span, upstream_bound(activation)))
        f = _numbers(rng, fmt, len(x), 1 / span, span)
        g = _numbers(rng, fmt, x.size, 1 / span, span)
    else:
        x = _points(rng, [_values_apart(rng, limits, rows) for _ in range(inputs)], rows)
        most_h = _cap(rng, limits, upstream_bound(activation))
        h = _numbers(rng, fmt, len(x), limits.least_upstream(most_h), most_h)
        most_f = limits.most_value(most_h)
        f = np.concatenate(
            [_numbers(rng, fmt, 1, limits.least_value(upstream), most_f) for upstream in h.tolist()]
        )
        g = _numbers(rng, fmt, x.size, limits.least_normal, limits.most_gradient)
    return Problem(activation, x, f, h, np.where(h[:, None] == 0, 0.0, g.reshape(x.shape)))


def _numbers(rng: Generator, fmt: Format, count: int, least: float, most: float) -> Floats:
    """Zeros, and numbers of both signs whose sizes are spread evenly over the ordinals."""
    first, last = fmt.ordinal_range(least, most)
    if first > last:
        return np.zeros(count)
    corners = rng.choice(np.clip([first, first + 1, last - 1, last], first, last), count)
    anywhere = rng.integers(first, last, count, endpoint=True)
    sizes = fmt.from_ordinals(np.where(rng.random(count) < 0.3, corners, anywhere))
    signs: Floats = rng.choice([-1.0, 0.0, 1.0], count, p=[0.45, 0.1, 0.45])
    return sizes * signs + 0.0


def _cap(rng: Generator, limits: Limits, most: float) -> float:
    """A bound for one column. The lower it is, the more the limits allow of the others."""
    return abs(float(_numbers(rng, limits.format, 1, 1 / math.sqrt(most), most)[0])) or most


def _values(rng: Generator, fmt: Format, count: int, least: float, most: float) -> Floats:
    """Ascending values for one coordinate, of which some are neighbours."""
    drawn = _numbers(rng, fmt, int(rng.integers(1, count, endpoint=True)), least, most)
    values = np.concatenate([drawn, fmt.from_ordinals(fmt.ordinals(drawn[::2]) + 1)])
    sizes = np.abs(values)
    return np.unique(values[(sizes == 0) | ((sizes >= least) & (sizes <= most))])


def _values_apart(rng: Generator, limits: Limits, count: int) -> Floats:
    """Such values, each moved up as far as the least gap requires."""
    fmt = limits.format
    most = _cap(rng, limits, input_bound(limits.anchors.activation))
    gap = max(limits.least_gap(most), fmt.smallest)
    kept: list[float] = []
    for value in _values(rng, fmt, count, limits.least_normal, most).tolist():
        if kept:
            value = max(value, fmt.round_exact(Fraction(kept[-1]) + Fraction(gap), "up"))
        if abs(value) <= most and not 0 < abs(value) < limits.least_normal:
            kept.append(value)
    return np.array(kept)


def _points(rng: Generator, columns: list[Floats], rows: int) -> Floats:
    """Distinct points. About half differ from another in one coordinate, by one place."""
    places = np.column_stack([rng.integers(len(values), size=rows) for values in columns])
    for row in range(1, rows, 2):
        coordinate = rng.integers(len(columns))
        places[row] = places[row - 1]
        places[row, coordinate] = (places[row, coordinate] + 1) % len(columns[coordinate])
    places = rng.permutation(np.unique(places, axis=0))
    return np.column_stack([values[place] for values, place in zip(columns, places.T, strict=True)])
