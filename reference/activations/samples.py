"""Inputs on which to try an activation, in a format that may be too wide to try them all."""

import numpy as np

from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats


def with_neighbours(fmt: Format, x: Floats, steps: int) -> Floats:
    """Each value of `x`, with the `steps` finite values on either side of it."""
    places = fmt.ordinals(x)[:, None] + np.arange(-steps, steps + 1)
    return fmt.from_ordinals(np.clip(places.ravel(), -fmt.largest_ordinal, fmt.largest_ordinal))


def landmarks(fmt: Format) -> Floats:
    """A few inputs that every kernel treats specially."""
    sizes = fmt.round([0, fmt.smallest, 2.0**fmt.emin, 0.5, 1, 2, 3, 6, 20, fmt.largest])
    sizes = sizes[np.isfinite(sizes)]
    return np.unique(np.concatenate([-sizes, sizes]) + 0.0)


def sample_inputs(fmt: Format) -> Floats:
    """Ascending inputs, the same for every activation. Up to 16 bits, they are all the values."""
    if fmt.bits <= MAX_TABLE_BITS:
        return fmt.values()
    rng = np.random.default_rng(0)
    count = 2**15 if fmt.bits <= 32 else 2**11
    powers_of_two = 2.0 ** np.arange(fmt.emin - fmt.mantissa_bits, fmt.emax + 1)
    some_powers = powers_of_two[:: 1 + len(powers_of_two) // 512]
    quarters = np.arange(1, 513) / 4
    anywhere = fmt.from_ordinals(rng.integers(0, fmt.largest_ordinal, count // 2))
    subnormals = fmt.from_ordinals(rng.integers(0, 2**fmt.mantissa_bits, count // 64))
    where_activations_bend = np.ldexp(1 + rng.random(count), rng.integers(-12, 10, count))

    sizes = np.concatenate([some_powers, quarters, anywhere, subnormals, where_activations_bend])
    sizes = fmt.round(sizes)
    sizes = sizes[np.isfinite(sizes)]
    sizes = np.concatenate([sizes, with_neighbours(fmt, sizes[::8], 1)])
    near_landmarks = with_neighbours(fmt, landmarks(fmt), 2)
    return np.unique(np.concatenate([-sizes, sizes, near_landmarks]) + 0.0)
