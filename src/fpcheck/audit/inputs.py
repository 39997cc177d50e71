"""The inputs of an audit.

The *survey* is the inputs that every kernel of a function gets. Up to 16 bits those are all the
finite values. In a wider format they are a fixed sample, and the inputs around each point at which
the function changes its behaviour. A *sweep* goes through all of a wider format, block by block.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fpcheck.audit.observations import DERIVATIVE, VALUE
from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.activations.features import Kink, declared_points, narrow
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.activations.samples import with_neighbours
from fpcheck.reference.arrays import Floats, same_bits

MAX_SWEPT_BITS = 32
_SWEEP_BLOCK = 2**18  # inputs
_MOST_BISECTION_STARTS = 2048
_NEIGHBOURS = 4  # on either side of a special point


class Shard(NamedTuple):
    """One of `total` parts of a sweep, numbered from 1. The parts take the blocks in turn."""

    number: int
    total: int

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


WHOLE_SWEEP = Shard(number=1, total=1)


def is_exhaustible(fmt: Format) -> bool:
    """Whether the survey has every finite value of the format."""
    return fmt.bits <= MAX_TABLE_BITS


def with_both_zeros(fmt: Format, x: Floats) -> Floats:
    """Ascending `x`, with -0 before its 0."""
    if not fmt.has_negative_zero:
        return x
    return np.insert(x, np.flatnonzero(x == 0), -0.0)


def survey_inputs(activation: RoundedActivation, samples: Floats, kinks: list[Kink]) -> Floats:
    """Ascending `samples`, and the inputs around each kink, declared point and change of regime."""
    fmt = activation.format
    if is_exhaustible(fmt):
        return samples
    special = [np.array([kink.x for kink in kinks])]
    for order in (VALUE, DERIVATIVE):
        special.append(np.array(declared_points(activation)[order]))
        special.append(_regime_changes(activation, order, samples))
    neighbours = with_neighbours(fmt, np.concatenate(special), _NEIGHBOURS)
    return np.union1d(samples, neighbours + 0.0)


def _regime(activation: RoundedActivation, order: int, x: Floats) -> Floats:
    """A label that changes where the result underflows, overflows, changes sign or meets a limit.

    It is NaN where the function has no result.
    """
    result = activation.entries(x).numbers[order]
    limits = activation.entries(np.array([-np.inf, np.inf])).numbers[order]
    is_normal = np.abs(result) >= 2.0**activation.format.emin
    flags = is_normal + 2 * np.isin(result, limits) + 4 * np.isinf(result)
    return np.asarray(np.sign(result + 0.0) * (1 + flags))


def _regime_changes(activation: RoundedActivation, order: int, samples: Floats) -> Floats:
    """The inputs whose regime differs from that of the float just below, found by bisection."""
    fmt = activation.format
    starts = samples[:: 1 + len(samples) // _MOST_BISECTION_STARTS]
    x, regimes = narrow(fmt, starts, partial(_regime, activation, order))
    differs = ~same_bits(regimes[1:], regimes[:-1])
    is_adjacent = fmt.ordinals(x[1:]) - 1 == fmt.ordinals(x[:-1])
    return np.asarray(x[1:][differs & is_adjacent])


def sweep_starts(fmt: Format, shard: Shard) -> range:
    """The first ordinal of each of the shard's blocks."""
    first = -fmt.largest_ordinal + (shard.number - 1) * _SWEEP_BLOCK
    return range(first, fmt.largest_ordinal + 1, shard.total * _SWEEP_BLOCK)


def sweep_blocks(fmt: Format, shard: Shard) -> Iterator[Floats]:
    for start in sweep_starts(fmt, shard):
        yield _sweep_block(fmt, start)


def sweep_block_with(fmt: Format, x: float) -> Floats:
    """The block that holds `x`, whichever shard it belongs to."""
    ordinal = fmt.ordinal(x)
    return _sweep_block(fmt, start=ordinal - (ordinal + fmt.largest_ordinal) % _SWEEP_BLOCK)


def _sweep_block(fmt: Format, start: int) -> Floats:
    ordinals = np.arange(start, min(start + _SWEEP_BLOCK, fmt.largest_ordinal + 1))
    return with_both_zeros(fmt, fmt.from_ordinals(ordinals))
