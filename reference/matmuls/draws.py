"""The random numbers that operands are made of.

Recorded baselines and reported seeds rely on the order in which they are drawn.
"""

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import storable
from fpcheck.reference.arrays import Floats, Integers

Generator = np.random.Generator


def signs(rng: Generator, shape: tuple[int, ...]) -> Floats:
    return rng.integers(0, 2, shape, dtype=np.int8) * 2.0 - 1


def whole_numbers(rng: Generator, shape: tuple[int, ...], bits: int) -> Floats:
    """Of both signs, never 0, and at most 2^bits in size."""
    numbers = rng.integers(-(2**bits), 2**bits, shape, dtype=np.int16)
    return np.where(numbers >= 0, numbers + 1, numbers).astype(np.float64)


def normal(fmt: Format, rng: Generator, shape: tuple[int, ...], scale: float = 1.0) -> Floats:
    return fmt.round(np.clip(rng.normal(0, scale, shape), -fmt.largest, fmt.largest))


def in_binades(fmt: Format, rng: Generator, exponents: Integers) -> Floats:
    """Finite numbers of full precision and of both signs, each of about its 2^exponent."""
    sizes = np.minimum(np.ldexp(1 + rng.random(exponents.shape), exponents), fmt.largest)
    return fmt.round(sizes * signs(rng, exponents.shape))


def from_both_ends(fmt: Format, rng: Generator, shape: tuple[int, ...]) -> Floats:
    """Subnormal, barely normal, ordinary and huge numbers, and those whose squares are tiny."""
    low, high = fmt.emin, fmt.emax
    exponents = rng.choice([low - 2, low - 1, low, low // 2 - 1, 0, 0, high // 2, high], shape)
    return in_binades(fmt, rng, exponents)


def places(rng: Generator, rows: int, count: int, terms: int) -> Integers:
    """For each row, `count` places in a sum. Its two ends are favoured, and places may repeat."""
    anywhere = rng.integers(0, terms, (rows, count))
    ends = rng.choice([0, terms - 1, terms - 1], anywhere.shape)
    return np.where(rng.random(anywhere.shape) < 0.5 / count, ends, anywhere)


def scattered(rng: Generator, numbers: Floats, terms: int) -> Floats:
    """Each row of `numbers`, scattered over a row of zeros."""
    rows, count = numbers.shape
    matrix = np.zeros((rows, terms))
    np.put_along_axis(matrix, places(rng, rows, count, terms), numbers, axis=1)
    return matrix


def plant_non_finite(
    fmt: Format, rng: Generator, values: Floats, weights: Floats, turns: Integers
) -> None:
    """Put ±∞ (turn 0), NaN (1), or ∞ against a column of zeros (2) into each row of `values`.

    A row with a later turn stays finite. Both matrices have a column for each term.
    """
    rows, terms = values.shape
    chosen_places = places(rng, rows, 1, terms)[:, 0]
    if terms > 1:
        column_of_zeros = rng.integers(terms)
        weights[:, column_of_zeros] = 0.0
        chosen_places[turns == 2] = column_of_zeros
    specials = storable(fmt, np.where(turns == 1, np.nan, np.inf) * signs(rng, (rows,)))
    chosen_rows = np.flatnonzero(turns <= 2)
    values[chosen_rows, chosen_places[chosen_rows]] = specials[chosen_rows]


def wild_values(rng: Generator, fmt: Format, shape: tuple[int, ...]) -> Floats:
    """Values of one of several spreads: ordinary, tiny, huge or any, with zeros, ∞ and NaN."""
    least = fmt.emin - fmt.mantissa_bits
    spreads = [(-2, 2), (-14, 2), (least // 2 - 2, fmt.emin // 2 + 2), (least, fmt.emin + 2)]
    spreads += [(fmt.emax // 2 - 1, fmt.emax // 2 + 1), (least, fmt.emax)]
    low, high = spreads[rng.integers(len(spreads))]
    significands = rng.uniform(-2, 2, shape)
    if rng.random() < 0.5:  # few bits make ties and cancellation common
        significands = np.trunc(4 * significands) / 4
    values = fmt.round(np.ldexp(significands, rng.integers(low, high + 1, shape)), "toward-zero")
    rare = [0.0, -0.0, 0.0, fmt.largest, -fmt.smallest]
    if fmt.has_nan and rng.random() < 0.2:
        rare += [np.inf, -np.inf, np.nan]
    is_rare = rng.random(shape) < rng.choice([0, 0.05, 0.7])
    return fmt.round(np.where(is_rare, rng.choice(rare, shape), values))
