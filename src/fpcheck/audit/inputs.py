"""The inputs of an audit.

The *survey* is the inputs that every kernel of a function gets. Up to 16 bits those are all the
finite values. In a wider format they are a fixed sample, and the inputs around each point at which
the function changes its behaviour. A *sweep* goes through all of a wider format, block by block.
Under --range, both keep to the inputs that the policy admits.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.observations import DERIVATIVE, VALUE
from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.activations.features import Kink, declared_points, narrow
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.activations.samples import with_neighbours
from fpcheck.reference.arrays import Floats, same_bits

MAX_SWEPT_BITS = 32
SWEEP_BLOCK = 2**18  # inputs
_MOST_BISECTION_STARTS = 2048
_MOST_SURVEYED = 2**17  # a range with no more inputs than this is exhausted
_MOST_SURVEYED_BEYOND_32_BITS = 2**13  # where the reference is slower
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


def _most_surveyed(fmt: Format) -> int:
    return _MOST_SURVEYED if fmt.bits <= MAX_SWEPT_BITS else _MOST_SURVEYED_BEYOND_32_BITS


def surveys_every_input(fmt: Format, policy: Policy) -> bool:
    """Whether the survey has every finite input that is judged."""
    first, last = policy.ordinals(fmt)
    return is_exhaustible(fmt) or (policy.range is not None and last - first < _most_surveyed(fmt))


def with_both_zeros(fmt: Format, x: Floats) -> Floats:
    """Ascending `x`, with -0 before its 0."""
    if not fmt.has_negative_zero:
        return x
    return np.insert(x, np.flatnonzero(x == 0), -0.0)


def survey_inputs(
    activation: RoundedActivation, samples: Floats, kinks: list[Kink], policy: Policy
) -> Floats:
    """Ascending inputs, all of which the policy admits."""
    fmt = activation.format
    if is_exhaustible(fmt):
        return samples[policy.admits(samples)]
    if surveys_every_input(fmt, policy):
        first, last = policy.ordinals(fmt)
        return fmt.from_ordinals(np.arange(first, last + 1))
    x = _with_special_inputs(activation, samples, kinks)
    if policy.range is not None:
        x = np.union1d(x, _sample_of_range(fmt, policy))
    return x[policy.admits(x)]


def _sample_of_range(fmt: Format, policy: Policy) -> Floats:
    """Its ends, inputs spread evenly over its floats, and inputs spread evenly over its length."""
    first, last = policy.ordinals(fmt)
    ends = fmt.from_ordinals(np.array([first, last]))
    rng = np.random.default_rng(0)
    count = _most_surveyed(fmt) // 8
    by_floats = fmt.from_ordinals(rng.integers(first, last, count, endpoint=True))
    shares = rng.random(count)
    by_length = fmt.round(ends[0] * (1 - shares) + ends[1] * shares).clip(*ends)
    sample = np.concatenate([with_neighbours(fmt, ends, _NEIGHBOURS), by_floats, by_length])
    return np.asarray(sample + 0.0)


def _with_special_inputs(
    activation: RoundedActivation, samples: Floats, kinks: list[Kink]
) -> Floats:
    """Ascending `samples`, and the inputs around each kink, declared point and change of regime."""
    fmt = activation.format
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


def sweep_starts(fmt: Format, policy: Policy, shard: Shard) -> range:
    """The first ordinal of each of the shard's blocks."""
    first, last = policy.ordinals(fmt)
    return range(first + (shard.number - 1) * SWEEP_BLOCK, last + 1, shard.total * SWEEP_BLOCK)


def sweep_block_with(fmt: Format, policy: Policy, x: float) -> Floats:
    """The block that holds `x`, whichever shard it belongs to."""
    first, _ = policy.ordinals(fmt)
    ordinal = fmt.ordinal(x)
    return sweep_block(fmt, policy, start=ordinal - (ordinal - first) % SWEEP_BLOCK)


def sweep_block(fmt: Format, policy: Policy, start: int) -> Floats:
    ordinals = block_ordinals(start, last=policy.ordinals(fmt)[1])
    return with_both_zeros(fmt, fmt.from_ordinals(np.arange(ordinals.start, ordinals.stop)))


def block_ordinals(start: int, last: int) -> range:
    """`last` is the ordinal of the greatest input that is judged."""
    return range(start, min(start + SWEEP_BLOCK, last + 1))


def non_finite_inputs(fmt: Format, policy: Policy) -> Floats:
    """Those of -∞, ∞ and NaN that the format has and the policy admits."""
    inputs = [-np.inf, np.inf] if fmt.has_infinity else []
    if fmt.has_nan:
        inputs.append(np.nan)
    x = np.array(inputs, np.float64)
    return x[policy.admits(x)]
