"""Seeded targets that cover their whole ranges, without Hypothesis."""

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.problems import Problem
from fpcheck.reference.constructions.selection import upstream_bound, value_limit


def random_targets(fmt: Format, shape: tuple[int, ...], bound: float, seed: int) -> Floats:
    """Values spread evenly over the ordinals, with both ends of [0, bound] made common."""
    rng = np.random.default_rng(seed)
    last = fmt.ordinal_range(0, bound)[1]
    corners = rng.choice(np.clip([0, 1, 2, last - 1, last], 0, last), shape)
    is_corner = rng.random(shape) < 0.15
    ordinals = np.where(is_corner, corners, rng.integers(0, last, shape, endpoint=True))
    return fmt.round(fmt.from_ordinals(ordinals) * rng.choice([1.0, -1.0], shape))


def random_problem(activation: RoundedActivation, points: Floats, seed: int) -> Problem:
    """Full-range targets on `points`, without Hypothesis. They suit Lemma 3.4 too."""
    fmt, most = activation.format, upstream_bound(activation)
    f = random_targets(fmt, (len(points),), value_limit(activation, most), 3 * seed)
    h = random_targets(fmt, (len(points),), most, 3 * seed + 1)
    g = random_targets(fmt, points.shape, fmt.largest, 3 * seed + 2)
    return Problem(activation, points, f, h, np.where(h[:, None] == 0, 0.0, g))


def random_odd_table(
    activation: RoundedActivation, points: Floats, upstreams: Floats, seed: int
) -> Problem:
    """Full-range targets of Theorem 3.2, on every pair of a point and an upstream gradient."""
    fmt = activation.format
    sizes, size_of = np.unique(np.abs(upstreams), return_inverse=True)
    f = random_targets(fmt, (len(points),), value_limit(activation, sizes[-1]), 2 * seed)
    g = random_targets(fmt, (len(points), len(sizes), points.shape[1]), fmt.largest, 2 * seed + 1)
    g = (g[:, size_of] * np.sign(upstreams)[:, None]).reshape(-1, points.shape[1])
    return Problem(
        activation,
        x=np.repeat(points, len(upstreams), axis=0),
        f=np.repeat(f, len(upstreams)),
        h=np.tile(upstreams, len(points)),
        g=g,
    )
