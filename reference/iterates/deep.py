"""The deep iterate of a map on every state of a box, exactly.

A map f of a finite set has just one iterate e = f^N, N ≥ 1, with e∘e = e: its *deep iterate*. The
*limit* of a state is its image under e.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference.arrays import Floats, Integers
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.iterates.maps import Map
from fpcheck.reference.networks.engine import Progress

MAX_STATES = 2**24  # in the box, and as many again outside it
MAX_STEPS_OUTSIDE = 2**16
_MAX_NUMBERS = 2**26  # states times dimensions
_STATES_AT_ONCE = 2**16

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
        largest, neighbours = 0.0, (self.states[0], self.states[0])
        if side == 1:
            return largest, *neighbours
        for axis in range(dimensions):
            stride = side**axis  # from a state to its neighbour along this axis
            jumps = _distances(self.limits[:-stride], self.limits[stride:])
            is_at_upper_edge = np.arange(len(jumps)) // stride % side == side - 1
            jumps[is_at_upper_edge] = 0
            place = int(jumps.argmax())
            if jumps[place] > largest:
                largest = float(jumps[place])
                neighbours = self.states[place], self.states[place + stride]
        return largest, *neighbours


def _distances(a: Floats, b: Floats) -> Floats:
    """The largest difference in each row. NaN equals NaN, and is infinitely far from the rest."""
    with np.errstate(all="ignore"):
        differences = np.nan_to_num(np.abs(b - a), nan=np.inf, posinf=np.inf)
    differences[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
    return np.asarray(differences.max(axis=1))


def count_states(f: Map, low: float, high: float) -> int:
    """The number of states in the box [low, high]^d."""
    first, last = f.format.ordinal_range(low, high)
    if first > last:
        raise BadInput(f"{f.format} has no finite value from {low!r} to {high!r}")
    return int((last - first + 1) ** f.dimensions)


def is_listable(f: Map, low: float, high: float) -> bool:
    """Whether the box is small enough for `deep_iterate`."""
    return count_states(f, low, high) <= min(MAX_STATES, _MAX_NUMBERS // f.dimensions)


def _keys(states: Floats) -> Keys:
    """The bytes of each state, as one value that sorts."""
    kind = np.dtype("i8" if states.shape[1] == 1 else f"S{8 * states.shape[1]}")
    return np.ascontiguousarray(states).view(kind).ravel()


class _Seen:
    """A growing set of keys, as sorted runs that merge when they are of like size."""

    def __init__(self) -> None:
        self.runs: list[Keys] = []

    def add(self, keys: Keys) -> Keys:
        """Add the keys, and return those that are new."""
        keys = np.sort(keys)
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        keys = keys[is_first]
        for run in self.runs:
            keys = keys[run.take(run.searchsorted(keys), mode="clip") != keys]
        merged = keys
        while self.runs and len(self.runs[-1]) <= 2 * len(merged):
            merged = np.sort(np.concatenate([self.runs.pop(), merged]), kind="stable")
        if len(merged):
            self.runs.append(merged)
        return np.asarray(keys)


def _images(f: Map, states: Floats, progress: Progress | None) -> Floats:
    images = np.empty_like(states)
    for start in range(0, len(states), _STATES_AT_ONCE):
        block = states[start : start + _STATES_AT_ONCE]
        images[start : start + _STATES_AT_ONCE] = f(block)
        if progress:
            progress(len(block))
    return images


def _closure(
    f: Map, box: Floats, low: float, high: float, progress: Progress | None
) -> tuple[Floats, Floats]:
    """The box and every state that its orbits reach, and the image of each."""
    states: list[Floats] = []  # those first reached at each step
    images: list[Floats] = []
    seen_outside, count_outside = _Seen(), 0
    new_states = box
    while len(new_states):
        if count_outside * f.dimensions > MAX_STATES or len(states) >= MAX_STEPS_OUTSIDE:
            raise NotCovered(
                f"orbits leave the range and do not close within {MAX_STEPS_OUTSIDE:,} steps and "
                f"{MAX_STATES // f.dimensions:,} further states; widen the range, or follow one"
            )
        new_images = _images(f, new_states, progress)
        states.append(new_states)
        images.append(new_images)
        is_inside = ((low <= new_images) & (new_images <= high)).all(axis=1)
        new_keys = seen_outside.add(_keys(new_images[~is_inside]))
        new_states = new_keys.view(np.float64).reshape(-1, f.dimensions)
        count_outside += len(new_states)
    return np.concatenate(states), np.concatenate(images)


def _box(f: Map, low: float, high: float) -> Floats:
    """Every state of [low, high]^d, in lexicographic order."""
    axis = f.format.values(low, high)
    strides = np.array([len(axis) ** k for k in reversed(range(f.dimensions))])
    places: Integers = np.arange(len(axis) ** f.dimensions)[:, None] // strides % len(axis)
    return axis[places]


def _places_among(states: Floats, images: Floats) -> NDArray[np.int32]:
    """The row of `states` that equals each image."""
    keys = _keys(states)
    order = np.argsort(keys, kind="stable").astype(np.int32)
    return order[keys[order].searchsorted(_keys(images))]


def deep_iterate(
    f: Map, low: float, high: float, *, progress: Progress | None = None
) -> DeepIterate:
    """The deep iterate on every state of [low, high]^d. Orbits that leave it are followed."""
    from fpcheck.reference.iterates.graphs import tails_and_cycles  # numba takes a second to start

    if not is_listable(f, low, high):
        raise NotCovered(f"the range has over {MAX_STATES:,} states in {f.format}")
    box = _box(f, low, high)
    states, images = _closure(f, box, low, high, progress)
    tails, limits, cycle_lengths = np.zeros((3, len(states)), np.int32)
    tails_and_cycles(_places_among(states, images), tails, limits, cycle_lengths)
    lengths, counts = np.unique(cycle_lengths[cycle_lengths > 0], return_counts=True)
    cycles = dict(zip(lengths.tolist(), counts.tolist(), strict=True))
    tail, period = int(tails.max()), math.lcm(*cycles)
    periods_to_pass_the_tail = (tail + period - 1) // period
    return DeepIterate(
        states=box,
        limits=states[limits[: len(box)]],
        outside=len(states) - len(box),
        tail=tail,
        cycles=cycles,
        power=period * max(periods_to_pass_the_tail, 1),
    )
