"""The inputs of an audit: all of them up to 16 bits, and else boundaries, samples or a sweep."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.activations.features import Kink, declared_points, narrow
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.activations.samples import with_neighbours
from fpcheck.reference.arrays import Floats

MAX_SWEPT_BITS = 32
SWEEP_BLOCK = 2**18


def is_exhaustible(fmt: Format) -> bool:
    return fmt.bits <= MAX_TABLE_BITS


def with_both_zeros(fmt: Format, x: Floats) -> Floats:
    """Ascending `x`, with -0 before its 0."""
    return np.insert(x, np.flatnonzero(x == 0), -0.0) if fmt.has_negative_zero else x


def _character(activation: RoundedActivation, order: int, x: Floats) -> Floats:
    """A label that changes where σ or σ′ underflows, overflows, changes sign or meets a limit."""
    fmt, number = activation.format, activation.entries(x).numbers[order]
    limits = activation.entries(np.array([-np.inf, np.inf])).numbers[order]
    grade = (np.abs(number) >= 2.0**fmt.emin) + 2 * np.isin(number, limits) + 4 * np.isinf(number)
    return np.asarray(np.sign(number + 0.0) * (1 + grade))


def boundaries(activation: RoundedActivation, x: Floats, kinks: list[Kink]) -> Floats:
    """Ascending `x`, and the inputs around each kink, declared point and change of character."""
    fmt = activation.format
    if is_exhaustible(fmt):
        return x
    edges = [np.array([kink.x for kink in kinks]), *map(np.array, declared_points(activation))]
    for order in (0, 1):
        points, labels = narrow(
            fmt, x[:: 1 + len(x) // 2048], partial(_character, activation, order)
        )
        changes = np.nan_to_num(labels[1:], nan=9) != np.nan_to_num(labels[:-1], nan=9)
        edges.append(
            points[1:][changes & (fmt.ordinals(points[1:]) - 1 == fmt.ordinals(points[:-1]))]
        )
    return np.union1d(x, with_neighbours(fmt, np.concatenate(edges), 4) + 0.0)


def sweep_starts(fmt: Format, shard: int, shards: int) -> range:
    """The first ordinals of a shard's blocks. Shards, from 1, take blocks in turn."""
    first = -fmt.largest_ordinal + (shard - 1) * SWEEP_BLOCK
    return range(first, fmt.largest_ordinal + 1, shards * SWEEP_BLOCK)


def sweep(fmt: Format, starts: range) -> Iterator[Floats]:
    for start in starts:
        places = np.arange(start, min(start + SWEEP_BLOCK, fmt.largest_ordinal + 1))
        yield with_both_zeros(fmt, fmt.from_ordinals(places))
