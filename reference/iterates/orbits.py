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
    leaves: bool  # the range


def follow(
    f: Map, starts: Floats, low: float, high: float, steps: int, *, progress: Progress | None = None
) -> list[Orbit]:
    """Each orbit for up to `steps` steps. It closes if tail + cycle is at most a third of them.

    Each state is compared with the one at the last power of two, as in Brent's method.
    """
    if (steps + 1) * starts.size > MAX_NUMBERS:
        raise NotCovered(f"steps times orbits times dimensions may be at most {MAX_NUMBERS:,}")
    history = np.empty((steps + 1, *starts.shape))
    bits, history[0], mark = history.view(np.int64), starts + 0.0, 0
    cycles = np.zeros(len(starts), np.int64)
    for step in range(1, steps + 1):
        history[step] = f(history[step - 1])
        cycles[(cycles == 0) & (bits[step] == bits[mark]).all(axis=1)] = step - mark
        mark = step if step >= 2 * mark else mark
        if progress:
            progress(1)
        if cycles.all():
            break
    found = []
    for place, cycle in enumerate(cycles.tolist()):
        path, keys = history[: step + 1, place], bits[: step + 1, place]
        leaves = not ((low <= path) & (path <= high)).all()
        if cycle:
            tail = int((keys[:-cycle] == keys[cycle:]).all(axis=1).argmax())
            found.append(Orbit(starts[place], tail, cycle, path[tail].copy(), leaves))
        else:
            found.append(Orbit(starts[place], None, None, None, leaves))
    return found
