"""The power of two below each value of a ball, which sets the most that rounding it can cost."""

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.robustness.upward import Bound, down, row_norms, up

_STIFFNESSES = (2.0, 4.0, 8.0)  # powers of two, from 2 up


def floors(sizes: Floats) -> Floats:
    """The largest power of two that is at most each size. Others than finite sizes > 0 stay."""
    powers = np.ldexp(0.5, np.frexp(sizes)[1])
    return np.where((sizes > 0) & np.isfinite(sizes), powers, sizes)


def floor_length(centres: Floats, distance: Bound, horizon: Floats) -> Bound:
    """The length of `floors(relu(q))` for q within `distance` of a row, at radii up to `horizon`.

    Let h be the floor of an entry p. For k ≥ 2, floor(q)² - k²(q - p)² is largest at q = p or 2h.
    With t² that largest value, the length is at most √(‖t‖² + k²‖q - p‖²). This is convex in the
    radius, so its chord lies above it.
    """
    sizes = np.maximum(centres, 0)
    below, climbs = floors(sizes), 2 - 2 * np.frexp(sizes)[0]  # (2h - p)/h, exactly
    chords = []
    for stiffness in _STIFFNESSES:
        growth = up(np.sqrt(np.maximum(up(4 - down((stiffness * climbs) ** 2)), 1)))
        length = row_norms(up(below * growth))[:, None]
        legs = (np.broadcast_arrays(length, stiffness * distance.at(it)) for it in (0.0, horizon))
        chords.append([row_norms(np.stack(it, axis=-1)) for it in legs])
    starts, ends = np.swapaxes(chords, 0, 1)
    best = ends.argmin(axis=0)
    start, end = np.choose(best, starts), np.choose(best, ends)
    return Bound(start, np.where(horizon > 0, up(up(np.maximum(end - start, 0)) / horizon), 0))
