"""The inputs of an audit: all of them up to 16 bits, and else boundaries, samples or a sweep."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.activations.features import Kink, declared_points, narrow
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.arrays import Floats

MAX_SWEPT_BITS = 32
SWEEP_BLOCK = 2**18


def is_exhaustible(fmt: Format) -> bool:
    return fmt.bits <= MAX_TABLE_BITS


def _around(fmt: Format, x: Floats, steps: int) -> Floats:
    places = fmt.ordinals(x)[:, None] + np.arange(-steps, steps + 1)
    return fmt.from_ordinals(np.clip(places.ravel(), -fmt.largest_ordinal, fmt.largest_ordinal))


def with_both_zeros(fmt: Format, x: Floats) -> Floats:
    """Ascending `x`, with -0 before its 0."""
    return np.insert(x, np.flatnonzero(x == 0), -0.0) if fmt.has_negative_zero else x


def landmarks(fmt: Format) -> Floats:
    """A few inputs that every kernel treats specially."""
    sizes = fmt.round([0, fmt.smallest, 2.0**fmt.emin, 0.5, 1, 2, 3, 6, 20, fmt.largest])
    sizes = sizes[np.isfinite(sizes)]
    return np.unique(np.concatenate([-sizes, sizes]) + 0.0)


def samples(fmt: Format) -> Floats:
    """Ascending inputs, the same for every activation. Most are where activations bend."""
    if is_exhaustible(fmt):
        return fmt.values()
    rng, count = np.random.default_rng(0), 2**15 if fmt.bits <= MAX_SWEPT_BITS else 2**11
    powers = 2.0 ** np.arange(fmt.emin - fmt.mantissa_bits, fmt.emax + 1)
    sizes = np.concatenate(
        [
            powers[:: 1 + len(powers) // 512],
            np.arange(1, 513) / 4,
            fmt.from_ordinals(rng.integers(0, fmt.largest_ordinal, count // 2)),
            fmt.from_ordinals(rng.integers(0, 2**fmt.mantissa_bits, count // 64)),
            np.ldexp(1 + rng.random(count), rng.integers(-12, 10, count)),
        ]
    )
    sizes = fmt.round(sizes)
    sizes = sizes[np.isfinite(sizes)]
    sizes = np.concatenate([sizes, _around(fmt, sizes[::8], 1)])
    return np.unique(np.concatenate([-sizes, sizes, _around(fmt, landmarks(fmt), 2)]) + 0.0)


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
    return np.union1d(x, _around(fmt, np.concatenate(edges), 4) + 0.0)


def sweep_starts(fmt: Format, shard: int, shards: int) -> range:
    """The first ordinals of a shard's blocks. Shards, from 1, take blocks in turn."""
    first = -fmt.largest_ordinal + (shard - 1) * SWEEP_BLOCK
    return range(first, fmt.largest_ordinal + 1, shards * SWEEP_BLOCK)


def sweep(fmt: Format, starts: range) -> Iterator[Floats]:
    for start in starts:
        places = np.arange(start, min(start + SWEEP_BLOCK, fmt.largest_ordinal + 1))
        yield with_both_zeros(fmt, fmt.from_ordinals(places))
