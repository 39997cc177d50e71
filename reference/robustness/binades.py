"""The power of two below each value of a ball, which sets the most that rounding it can cost."""

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.robustness.upward import Bound, down, row_norms, up

_WEIGHTS_OF_DISTANCE = (2.0, 4.0, 8.0)  # the k of `floor_length`: powers of two, from 2 up


def floors(sizes: Floats) -> Floats:
    """The largest power of two that is at most each size. 0, ∞ and NaN stay as they are."""
    powers = np.ldexp(0.5, np.frexp(sizes)[1])
    return np.where((sizes > 0) & np.isfinite(sizes), powers, sizes)


def floor_length(centres: Floats, distance: Bound, horizon: Floats) -> Bound:
    """The length of `floors(relu(q))` for q within `distance` of a row, at radii up to `horizon`.

    Let h be the floor of an entry p. For k ≥ 2, floor(q)² - k²(q - p)² is largest at q = p or 2h.
    With c² that largest value, the length is at most √(‖c‖² + k²‖q - p‖²). This is convex in the
    radius, so its chord lies above it. Each row takes the k whose chord ends lowest.
    """
    sizes = np.maximum(centres, 0)
    powers = floors(sizes)
    gaps = 2 - 2 * np.frexp(sizes)[0]  # (2h - p)/h, exactly
    starts, ends = [], []
    for k in _WEIGHTS_OF_DISTANCE:
        c_over_h = up(np.sqrt(np.maximum(up(4 - down((k * gaps) ** 2)), 1)))
        c_length = row_norms(up(powers * c_over_h))[:, None]
        starts.append(_hypotenuse(c_length, k * distance.at(0.0)))
        ends.append(_hypotenuse(c_length, k * distance.at(horizon)))
    best = np.argmin(ends, axis=0)
    start, end = np.choose(best, starts), np.choose(best, ends)
    rate = np.where(horizon > 0, up(up(np.maximum(end - start, 0)) / horizon), 0)
    return Bound(fixed=start, rate=rate)


def _hypotenuse(a: Floats, b: Floats) -> Floats:
    """At least √(a² + b²)."""
    return row_norms(np.stack(np.broadcast_arrays(a, b), axis=-1))
