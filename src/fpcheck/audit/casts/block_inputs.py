"""The inputs of a cast into an MX format. A block is a row, and its *leader* is its largest.

Some blocks test the scale, with a leader on or beside each threshold of a scale rule. Others test
the elements, with every tie of their format.
"""

import numpy as np

from fpcheck.audit.casts.inputs import around_ties, every_value, sample, telling_nans
from fpcheck.audit.casts.request import Bits, Cast
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.inputs import is_exhaustible
from fpcheck.reference import Format
from fpcheck.reference.activations.samples import with_neighbours
from fpcheck.reference.arithmetic.blocks import BLOCK_SIZE
from fpcheck.reference.arrays import Floats

_FOLLOWERS = BLOCK_SIZE - 1
_SAMPLED_LEADERS = 2**9
_FARTHEST_EXPONENT = 150  # beyond it, the scale is clamped for every format of elements
_SCALES_OF_TIES = (1.0, 2.0**-9, 2.0**-127, 2.0**100)


def block_inputs(cast: Cast, policy: Policy, rng: np.random.Generator) -> Bits:
    """Whole blocks one after the other, in no order, of inputs that the policy admits."""
    fmt = cast.format
    blocks = np.vstack(
        [
            _filled(cast, _leaders(cast, policy, rng), rng),
            *(_blocks_of_ties(cast, scale, rng) for scale in _SCALES_OF_TIES),
        ]
    )
    blocks = fmt.round(blocks.clip(-fmt.largest, fmt.largest))
    blocks = blocks[policy.admits(blocks[:, 0])]
    blocks = np.where(policy.admits(blocks), blocks, blocks[:, :1])
    bits = rng.permuted(cast.encode(rng.permutation(blocks)), axis=1)
    return np.vstack([_with_non_finite_inputs(cast, policy, bits), bits]).ravel()


def _leaders(cast: Cast, policy: Policy, rng: np.random.Generator) -> Floats:
    fmt, elements = cast.format, cast.output
    if is_exhaustible(fmt):
        return every_value(fmt, policy)
    exponents = np.arange(-_FARTHEST_EXPONENT, _FARTHEST_EXPONENT + 1)
    rounds_to_two = 2 - 2.0 ** -(elements.mantissa_bits + 1)
    significands = [1, elements.largest / 2.0**elements.emax, rounds_to_two]
    thresholds = np.outer(np.ldexp(1.0, exponents), significands).ravel()
    sizes = with_neighbours(fmt, fmt.round(np.minimum(thresholds, fmt.largest)), 1)
    signed = sizes * rng.choice([-1, 1], len(sizes))
    return np.concatenate([[0.0], signed, sample(cast, policy, rng, _SAMPLED_LEADERS)])


def _filled(cast: Cast, leaders: Floats, rng: np.random.Generator) -> Floats:
    """Followers of every size. Many become subnormal elements, which show the scale best."""
    elements, shape = cast.output, (len(leaders), _FOLLOWERS)
    least_share = elements.smallest / 2.0 ** (elements.emax + 1)
    any_size = least_share ** rng.random(shape)
    subnormal = rng.uniform(0, 2.0 ** (elements.emin - elements.emax), shape)
    shares = np.where(rng.random(shape) < 0.75, any_size, subnormal) * rng.choice([-1, 1], shape)
    return np.column_stack([leaders, leaders[:, None] * shares])


def _blocks_of_ties(cast: Cast, scale: float, rng: np.random.Generator) -> Floats:
    """Each tie under three leaders: a power of two, the largest element, and a clipped one."""
    precision = Format(11, cast.format.mantissa_bits)  # the scale brings them into range
    sizes = around_ties(precision, cast.output, rng)
    top = 2.0**cast.output.emax
    groups = []
    for leader in (top, cast.output.largest, precision.next_down(2 * top)):
        is_new = (sizes > top) | (leader == top)
        followers = sizes[is_new & (sizes <= leader)]
        followers = rng.permutation(np.append(followers, -followers))
        rows = -(-len(followers) // _FOLLOWERS)
        leaders = rng.choice([-leader, leader], rows)
        groups.append(np.column_stack([leaders, np.resize(followers, (rows, _FOLLOWERS))]))
    return np.asarray(np.vstack(groups) * scale)


def _with_non_finite_inputs(cast: Cast, policy: Policy, blocks: Bits) -> Bits:
    """Blocks with one NaN or one ∞, in each place."""
    specials = telling_nans(cast)
    if cast.format.has_infinity:
        specials = np.append(specials, cast.encode(np.array([-np.inf, np.inf])))
    specials = np.repeat(specials[policy.admits(cast.decode(specials))], BLOCK_SIZE)
    rows = np.arange(len(specials))
    marked = np.resize(blocks, (len(rows), BLOCK_SIZE))
    marked[rows, rows % BLOCK_SIZE] = specials
    return marked
