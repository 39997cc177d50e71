"""Single orbits, for when the states are too many to list."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.iterates.maps import Map
from fpcheck.reference.networks.engine import Progress

MAX_NUMBERS = 2**26  # kept of all the orbits together


class Orbit(NamedTuple):
    """After `tail` steps it is at `entry`, on a cycle of that length. None if it did not close."""

    start: Floats
    tail: int | None
    cycle: int | None
    entry: Floats | None
    leaves: bool  # whether it goes outside the range


def follow(
    f: Map, starts: Floats, low: float, high: float, steps: int, *, progress: Progress | None = None
) -> list[Orbit]:
    """Each orbit for up to `steps` steps. It closes if tail + cycle is at most a third of them.

    Each state is compared with the one at the last power of two, as in Brent's method.
    """
    if (steps + 1) * starts.size > MAX_NUMBERS:
        raise NotCovered(f"steps times orbits times dimensions may be at most {MAX_NUMBERS:,}")
    history = np.empty((steps + 1, *starts.shape))
    history[0] = starts + 0.0  # -0 + 0 is +0
    bits = history.view(np.int64)  # in which NaN equals NaN
    cycles = np.zeros(len(starts), np.int64)  # 0 until the orbit closes
    marked_step = 0
    for step in range(1, steps + 1):
        history[step] = f(history[step - 1])
        has_returned = (bits[step] == bits[marked_step]).all(axis=1)
        cycles[has_returned & (cycles == 0)] = step - marked_step
        if step >= 2 * marked_step:
            marked_step = step
        if progress:
            progress(1)
        if cycles.all():
            break
    return [
        _orbit(starts[place], history[: step + 1, place], cycle, low, high)
        for place, cycle in enumerate(cycles.tolist())
    ]


def _orbit(start: Floats, path: Floats, cycle: int, low: float, high: float) -> Orbit:
    """From the states that were visited, and the cycle's length or 0."""
    leaves = not ((low <= path) & (path <= high)).all()
    if cycle == 0:
        return Orbit(start=start, tail=None, cycle=None, entry=None, leaves=leaves)
    bits = path.view(np.int64)
    tail = int((bits[:-cycle] == bits[cycle:]).all(axis=1).argmax())
    return Orbit(start=start, tail=tail, cycle=cycle, entry=path[tail].copy(), leaves=leaves)
