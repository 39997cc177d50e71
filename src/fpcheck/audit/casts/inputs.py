"""The inputs of a cast into a format of single numbers. They are the same for every kernel."""

import numpy as np

from fpcheck.audit.casts.request import Bits, Cast
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.inputs import with_both_zeros
from fpcheck.reference import Format
from fpcheck.reference.activations.samples import with_neighbours
from fpcheck.reference.arrays import Floats, Integers

_MOST_LISTED = 2**20  # inputs of which each is tried; the same for the ties of the output
_SAMPLE = 2**15
_PLACES_WITH_NEAR_TIES = 2**9


def lists_every_input(cast: Cast, policy: Policy) -> bool:
    first, last = policy.ordinals(cast.format)
    return cast.blocks is None and last - first < _MOST_LISTED


def lists_every_tie(output: Format) -> bool:
    return 2 * output.largest_ordinal < _MOST_LISTED


def single_inputs(cast: Cast, policy: Policy, rng: np.random.Generator) -> Bits:
    """Each input once, in no order, and only those that the policy admits."""
    fmt = cast.format
    if lists_every_input(cast, policy):
        finite = with_both_zeros(fmt, every_value(fmt, policy))
    else:
        sizes = np.concatenate([around_ties(fmt, cast.output, rng), _around_powers_of_two(fmt)])
        finite = np.concatenate([sizes, -sizes, sample(cast, policy, rng)])
    bits = np.concatenate([cast.encode(finite), _infinities(cast), nans(cast), landmarks(cast)])
    bits = np.sort(bits[policy.admits(cast.decode(bits))])
    is_first = np.append(True, bits[1:] != bits[:-1])
    return rng.permutation(bits[is_first])


def every_value(fmt: Format, policy: Policy) -> Floats:
    first, last = policy.ordinals(fmt)
    return fmt.from_ordinals(np.arange(first, last + 1))


def sample(cast: Cast, policy: Policy, rng: np.random.Generator, count: int = _SAMPLE) -> Floats:
    """The ends of the range, floats from all of it, and floats from where the output has values."""
    fmt, output = cast.format, cast.output
    first, last = policy.ordinals(fmt)
    anywhere = rng.integers(first, last, count, endpoint=True)
    low, high = fmt.ordinals([output.smallest / 4, output.largest])
    in_output = rng.integers(low, high, count, endpoint=True) * rng.choice([-1, 1], count)
    return fmt.from_ordinals(np.concatenate([[first, last], anywhere, in_output]).clip(first, last))


def around_ties(fmt: Format, output: Format, rng: np.random.Generator) -> Floats:
    """Sizes: each value and each tie of the output with its neighbours, and near-ties.

    A near-tie is 2^k floats away, for every k. So whatever the precision of a first rounding, some
    near-tie becomes a tie in it.
    """
    count = output.largest_ordinal + 1
    places = np.arange(count) if lists_every_tie(output) else rng.integers(count, size=_SAMPLE)
    edges = _edge_places(output)
    neighbours = with_neighbours(fmt, _values_and_ties(fmt, output, np.append(places, edges)), 1)

    chosen = np.append(rng.permutation(places)[:_PLACES_WITH_NEAR_TIES], edges)
    centres = fmt.ordinals(_values_and_ties(fmt, output, chosen))
    steps = 2 ** np.arange(1, fmt.mantissa_bits + 1)
    near = np.add.outer(centres, np.append(steps, -steps)).clip(0, fmt.largest_ordinal)
    return np.append(np.abs(neighbours), fmt.from_ordinals(near))


def _edge_places(output: Format) -> Integers:
    """The ordinals at 0, at the least normal value, at 1 and at the largest value."""
    least_normal, one = output.ordinals([2.0**output.emin, 1.0])
    last = output.largest_ordinal
    return np.array([0, 1, least_normal - 1, one, one + 1, last - 1, last])


def _values_and_ties(fmt: Format, output: Format, places: Integers) -> Floats:
    """The output's values at those ordinals and the tie above each, as near as `fmt` has them."""
    values = output.from_ordinals(places)
    values = values[~np.isnan(values)]  # e8m0 has no 0
    _, exponents = np.frexp(np.maximum(values, 2.0**output.emin))
    with np.errstate(over="ignore"):
        ties = values + np.ldexp(0.25, exponents - output.mantissa_bits)
    sizes = fmt.round(np.minimum(np.append(values, ties), fmt.largest))
    return sizes[~np.isnan(sizes)]


def _around_powers_of_two(fmt: Format) -> Floats:
    exponents = np.arange(fmt.emin - fmt.mantissa_bits, fmt.emax + 1)
    return with_neighbours(fmt, np.ldexp(1.0, exponents), 1)


def _infinities(cast: Cast) -> Bits:
    return cast.encode(np.array([-np.inf, np.inf] if cast.format.has_infinity else []))


def nans(cast: Cast) -> Bits:
    """Ascending. Up to 16 bits all of them, and else each single bit and each run of low bits."""
    if cast.dtype.itemsize <= 2:
        patterns = np.arange(2**cast.format.bits).astype(cast.bits_dtype)
        return patterns[np.isnan(cast.decode(patterns))]
    single_bits = 2 ** np.arange(np.finfo(cast.dtype).nmant)
    payloads = np.append(single_bits, 2 * single_bits - 1).astype(cast.bits_dtype)
    return np.unique(np.bitwise_or.outer(_infinities(cast), payloads))


def telling_nans(cast: Cast) -> Bits:
    """Of each sign the one with the least payload, which signals, and the one with the greatest."""
    patterns = nans(cast)
    half = len(patterns) // 2
    return np.unique(patterns[[0, half - 1, half, -1]]) if len(patterns) else patterns


def landmarks(cast: Cast) -> Bits:
    """A few dozen inputs, among which every usual fault shows."""
    fmt = cast.format
    values_and_ties = _values_and_ties(fmt, cast.output, _edge_places(cast.output))
    values, ties = np.array_split(values_and_ties, 2)
    sizes = np.concatenate([values, with_neighbours(fmt, ties, 1), [fmt.smallest, fmt.largest]])
    finite = np.append(sizes, -sizes) if fmt.is_signed else sizes
    return np.unique(np.concatenate([cast.encode(finite), _infinities(cast), telling_nans(cast)]))
