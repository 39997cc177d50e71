"""The deep iterates of a map on every state of a box, exactly."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.iterates.maps import Map
from fpcheck.reference.networks.engine import Progress

MAX_STATES = 2**24  # in the box, and as many again outside it
MAX_STEPS_OUTSIDE = 2**16
_MAX_NUMBERS = 2**26
_BLOCK = 2**16

Keys = NDArray[Any]


class DeepIterate(NamedTuple):
    """`limits` are the images of `states` under the one idempotent iterate, f^`power`."""

    states: Floats  # (n, d), in lexicographic order
    limits: Floats
    outside: int  # further states that orbits reach
    tail: int
    cycles: dict[int, int]  # length: count
    power: int

    @property
    def period(self) -> int:
        return math.lcm(*self.cycles)

    def largest_jump(self) -> tuple[float, Floats, Floats]:
        """The most that a coordinate of the limit differs between neighbours, and those two."""
        dimensions = self.states.shape[1]
        side = round(len(self.states) ** (1 / dimensions))
        found = 0.0, self.states[0], self.states[0]
        for stride in (side**axis for axis in range(dimensions * (side > 1))):
            low, high = self.limits[:-stride], self.limits[stride:]
            with np.errstate(all="ignore"):
                jumps = np.nan_to_num(np.abs(high - low), nan=np.inf, posinf=np.inf)
            jumps[(low == high) | (np.isnan(low) & np.isnan(high))] = 0
            jumps[np.arange(len(jumps)) // stride % side == side - 1] = 0
            place = int(jumps.max(axis=1).argmax())
            if (jump := float(jumps[place].max())) > found[0]:
                found = jump, self.states[place], self.states[place + stride]
        return found


def count_states(f: Map, low: float, high: float) -> int:
    """The states of the box [low, high]^d."""
    first, last = f.format.ordinal_range(low, high)
    if first > last:
        raise BadInput(f"{f.format} has no finite value from {low!r} to {high!r}")
    return int((last - first + 1) ** f.dimensions)


def is_listable(f: Map, low: float, high: float) -> bool:
    return count_states(f, low, high) <= min(MAX_STATES, _MAX_NUMBERS // f.dimensions)


def _keys(states: Floats) -> Keys:
    """One sortable item for each state."""
    kind = np.dtype("i8" if states.shape[1] == 1 else f"S{8 * states.shape[1]}")
    return np.ascontiguousarray(states).view(kind).ravel()


class _Seen:
    """A growing set of keys, as sorted runs that merge when they are of like size."""

    def __init__(self) -> None:
        self.runs: list[Keys] = []

    def add(self, keys: Keys) -> Keys:
        """Returns those that are new."""
        keys = np.sort(keys)
        keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
        for run in self.runs:
            keys = keys[run.take(run.searchsorted(keys), mode="clip") != keys]
        merged = keys
        while self.runs and len(self.runs[-1]) <= 2 * len(merged):
            merged = np.sort(np.concatenate([self.runs.pop(), merged]), kind="stable")
        self.runs += [merged] if len(merged) else []
        return np.asarray(keys)


def _closure(
    f: Map, box: Floats, low: float, high: float, progress: Progress | None
) -> tuple[Floats, Floats]:
    """The box and every state that its orbits reach, and their successors."""
    states, images, seen, outside = [box], [], _Seen(), 0
    while len(states[-1]):
        if outside * f.dimensions > MAX_STATES or len(states) > MAX_STEPS_OUTSIDE:
            raise NotCovered(
                f"orbits leave the range and do not close within {MAX_STEPS_OUTSIDE:,} steps and "
                f"{MAX_STATES // f.dimensions:,} further states; widen the range, or follow one"
            )
        images.append(np.empty_like(states[-1]))
        for start in range(0, len(states[-1]), _BLOCK):
            images[-1][start : start + _BLOCK] = f(block := states[-1][start : start + _BLOCK])
            if progress:
                progress(len(block))
        left = images[-1][~((low <= images[-1]) & (images[-1] <= high)).all(axis=1)]
        states.append(seen.add(_keys(left)).view(np.float64).reshape(-1, f.dimensions))
        outside += len(states[-1])
    return np.concatenate(states), np.concatenate(images)


def deep_iterate(
    f: Map, low: float, high: float, *, progress: Progress | None = None
) -> DeepIterate:
    """On every state of [low, high]^d. An orbit that leaves the box is followed."""
    from fpcheck.reference.iterates.graphs import settle  # numba takes a second to start

    count = count_states(f, low, high)
    if not is_listable(f, low, high):
        raise NotCovered(f"the range has over {MAX_STATES:,} states in {f.format}")
    axis = f.format.values(low, high)
    strides = np.array([len(axis) ** k for k in reversed(range(f.dimensions))])
    box = axis[np.arange(count)[:, None] // strides % len(axis)]
    states, images = _closure(f, box, low, high, progress)
    order = np.argsort(keys := _keys(states), kind="stable").astype(np.int32)
    successor = order[keys[order].searchsorted(_keys(images))]
    tails, limits, lengths = np.zeros((3, len(states)), np.int32)
    settle(successor, tails, limits, lengths)
    sizes, counts = np.unique(lengths[lengths > 0], return_counts=True)
    cycles, tail = dict(zip(sizes.tolist(), counts.tolist(), strict=True)), int(tails.max())
    period = math.lcm(*cycles)
    power = period * max(-(-tail // period), 1)
    return DeepIterate(box, states[limits[:count]], len(states) - count, tail, cycles, power)
