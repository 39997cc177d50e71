"""Sharp operands: matrices of any shape whose product has few right results in any order.

Each *filling* takes a NumPy generator, the sizes (M, K, N), the format of the inputs and the
declaration for sums of that shape. It gives a and b, as float64 values of that format. Nothing but
`allowed_results` is needed to judge a result, so any part of the operands may be cut off or zeroed.
"""

from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.few_terms import MOST_TERMS
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import storable
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.matmuls import draws
from fpcheck.reference.matmuls.draws import Generator
from fpcheck.reference.matmuls.room import (
    Room,
    Sizes,
    bits_of_factors,
    exact_terms,
    moved_to_both_ends,
    room_in,
)
from fpcheck.reference.matmuls.ties import Region, fused_ties, tied_operands

Operands = tuple[Floats, Floats]
Filling = Callable[[Generator, Sizes, Format, Arithmetic], Operands]


def _on_the_longer_side(filling: Filling) -> Filling:
    """For a filling whose variety is in the rows of a. Where N > M, it goes in the columns of b."""

    @wraps(filling)
    def either_way(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
        rows, terms, columns = sizes
        if rows > columns or (rows == columns and rng.random() < 0.5):
            return filling(rng, sizes, fmt, rules)
        a, b = filling(rng, (columns, terms, rows), fmt, rules)
        return b.T, a.T

    return either_way


# Sums that are exact in any order.


@_on_the_longer_side
def exact_sums(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Small whole numbers in every place. They show a dropped, doubled or misplaced term."""
    rows, terms, columns = sizes
    exact = exact_terms(rng, (columns, terms, rows), room_in(fmt, rules))
    return exact.weights, exact.values.T


@_on_the_longer_side
def scaled_sums(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Exact sums whose partial sums are tiny, or too large for the format of the inputs."""
    room = room_in(fmt, rules)
    exact = exact_terms(rng, sizes, room)
    return fmt.round(moved_to_both_ends(rng, exact.values, room.factors)), exact.weights.T


@_on_the_longer_side
def rising_sums(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Exact sums of positive terms. In most rows the second half takes the first away again.

    A narrow running sum stalls on the way up, even where the inputs have no huge numbers. They
    are not exact if the declared accumulator cannot count the terms.
    """
    rows, terms, columns = sizes
    room = room_in(fmt, rules)
    value_bits, weight_bits = bits_of_factors(room, terms.bit_length() - 1)
    a = np.abs(draws.whole_numbers(rng, (rows, terms), weight_bits)) * 2.0**room.unit_exponent
    b = np.abs(draws.whole_numbers(rng, (terms, columns), value_bits))

    pairs = (terms - 1) // 2
    ups, downs = np.arange(pairs), terms - 1 - rng.permutation(pairs)
    b[downs] = b[ups]
    falling_rows = np.flatnonzero(np.arange(rows) % 4 != 3)[:, None]
    a[falling_rows, downs] = -a[falling_rows, ups]
    return a, b


def absorbed_in(rng: Generator, sizes: Sizes, room: Room, gap: int) -> Operands:
    """Sums of 2^gap, -2^gap and 1 in any places, scaled. A sum of `gap` bits or fewer loses the 1.

    `gap` is at most `widest_gap(room)`.
    """
    rows, terms, columns = sizes
    factors, small_exponent = room.factors, _small_exponent(room)
    is_small = rng.permutation(terms) < max(terms // 3, 1)
    exponents = np.where(is_small, small_exponent, small_exponent + gap)
    right_factors = np.ldexp(1.0, np.clip(exponents // 2, factors.emin, factors.emax))
    left_factors = np.ldexp(1.0, exponents) / right_factors

    signs = np.zeros((rows, terms))
    for row, places in zip(signs, _absorbing_places(rng, rows, is_small), strict=True):
        row[places] = [1, 1, -1][: len(places)]
    a = signs * left_factors * draws.signs(rng, (rows, 1))
    return a, np.outer(right_factors, draws.signs(rng, (columns,)))


def widest_gap(room: Room) -> int:
    """The greatest for which `absorbed_in` is exact, and each term is a product of two factors."""
    top = min(2 * room.factors.emax, room.top_exponent - 2)
    return max(min(room.sum_bits - 2, room.product_bits, top - _small_exponent(room)), 0)


def _small_exponent(room: Room) -> int:
    return max(2 * room.factors.emin, room.output.emin, -12)


def _absorbing_places(rng: Generator, rows: int, is_small: Mask) -> list[list[int]]:
    """For each row, the places of the small term and of the huge pair.

    In every other row the small term is next to a huge one, so that a short partial sum has both.
    """
    small_places, huge_places = np.flatnonzero(is_small), np.flatnonzero(~is_small)
    if len(huge_places) < 2:
        return [[int(small_places[0])]] * rows
    chosen = []
    for row in range(rows):
        first, second = rng.choice(huge_places, 2, replace=False)
        small = rng.choice(small_places)
        if row % 2 == 0:
            small = small_places[np.abs(small_places - first).argmin()]
        chosen.append([int(small), int(first), int(second)])
    return chosen


@_on_the_longer_side
def absorbed_terms(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Sums such as 2^22 + 1 - 2^22. They show any store that is narrower than declared."""
    room = room_in(fmt, rules)
    return absorbed_in(rng, sizes, room, widest_gap(room))


def _ties_in(region: Region) -> Filling:
    def ties(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
        room, terms = room_in(fmt, rules), sizes[1]
        if rules.fma is True and region == "middle" and terms > 1 and rng.random() < 0.5:
            return fused_ties(rng, sizes, room.factors)
        return tied_operands(rng, sizes, room, region)

    return _on_the_longer_side(ties)


def non_finite(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Exact sums, with ±∞, NaN, or ∞ against zeros in some rows of a and some columns of b."""
    exact = exact_terms(rng, sizes, room_in(fmt, rules))
    if fmt.has_nan:
        for values, weights in ((exact.values, exact.weights), (exact.weights, exact.values)):
            turns = (rng.integers(8) + np.arange(len(values))) % 8
            draws.plant_non_finite(fmt, rng, values, weights, turns)
            values[turns == 3, -1] = storable(fmt, np.array(np.inf))  # which padding may repeat
    return exact.values, exact.weights.T


def zero_blocks(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Exact sums in which a is 0 for the first third, and b for the last, or the other way round.

    The other operand has an ∞ there now and then, which a kernel that skips such blocks loses.
    """
    exact = exact_terms(rng, sizes, room_in(fmt, rules))
    terms = sizes[1]
    first_third = rng.permutation(terms // 3)
    ends = rng.permutation([first_third, terms - 1 - first_third])
    pairs = (exact.values, exact.weights), (exact.weights, exact.values)
    for (zeroed, other), end in zip(pairs, ends, strict=True):
        zeroed[:, end] = 0.0
        if fmt.has_nan and len(end):
            every_third = np.arange(rng.integers(min(3, len(other))), len(other), 3)
            other[every_third, np.resize(end, len(every_third))] = storable(fmt, np.array(np.inf))
    return exact.values, exact.weights.T


# Sums of so few terms that every order can be tried.


def _sparse(
    rng: Generator, sizes: Sizes, draw: Callable[[tuple[int, ...]], Floats], most: int
) -> Operands:
    """Each row of a has from one to `most` terms, and b is dense."""
    rows, terms, columns = sizes
    is_kept = np.arange(most) >= rng.integers(most, size=(rows, 1))
    numbers = np.where(is_kept, draw((rows, most)), 0.0)
    return draws.scattered(rng, numbers, terms), draw((terms, columns))


@_on_the_longer_side
def few_terms(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Up to four products of full precision, anywhere in a sum. They show narrowed operands."""
    return _sparse(rng, sizes, partial(draws.normal, fmt, rng), MOST_TERMS)


@_on_the_longer_side
def extremes(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """One or two products from all over the range. They show flushing and saturation."""

    def draw(shape: tuple[int, ...]) -> Floats:
        exponents = rng.integers(fmt.emin - fmt.mantissa_bits, fmt.emax + 1, shape)
        anywhere = draws.in_binades(fmt, rng, exponents)
        return np.where(rng.random(shape) < 0.7, draws.from_both_ends(fmt, rng, shape), anywhere)

    return _sparse(rng, sizes, draw, most=2)


# Sums that show the order. They are sharp only where the declaration fixes it.


def ordinary(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Normally distributed numbers in every place."""
    rows, terms, columns = sizes
    scale = max(terms**-0.5, 2.0**fmt.emin)
    return draws.normal(fmt, rng, (rows, terms)), draws.normal(fmt, rng, (terms, columns), scale)


def cancelling(rng: Generator, sizes: Sizes, fmt: Format, rules: Arithmetic) -> Operands:
    """Terms of many sizes that cancel in pairs. What is left is mostly the errors of rounding."""
    rows, terms, columns = sizes
    room = room_in(fmt, rules)
    top = max(min(room.factors.emax, room.sum_bits // 3, (room.top_exponent - 10) // 2), 0)
    bottom = max(room.factors.emin, top - 12)
    a = draws.in_binades(fmt, rng, rng.integers(bottom, top + 1, (rows, terms)))
    b = draws.in_binades(fmt, rng, rng.integers(bottom, top + 1, (terms, columns)))
    if terms > 2:
        shuffled, pairs = rng.permutation(terms), terms // 2
        firsts, seconds = shuffled[: 2 * pairs].reshape(2, pairs)
        a[:, seconds], b[seconds] = -a[:, firsts], b[firsts]
        a[:, shuffled[2 * pairs :]] = 0.0  # an odd term would hide the errors in a narrow output
    return a, b


FILLINGS: dict[str, Filling] = {
    "exact-sums": exact_sums,
    "few-terms": few_terms,
    "absorbed-terms": absorbed_terms,
    "ties": _ties_in("middle"),
    "rising-sums": rising_sums,
    "extremes": extremes,
    "non-finite": non_finite,
    "zero-blocks": zero_blocks,
    "scaled-sums": scaled_sums,
    "ties-at-underflow": _ties_in("underflow"),
    "ties-at-overflow": _ties_in("overflow"),
    "ordinary": ordinary,
    "cancelling": cancelling,
}
