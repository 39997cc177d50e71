"""The room that a declaration leaves for exact sums, and whole numbers that stay inside it.

Recorded baselines and reported seeds rely on the order in which the random numbers are drawn.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic, holds
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls import draws
from fpcheck.reference.matmuls.draws import Generator

Sizes = tuple[int, int, int]  # M, K and N

_MOST_BITS = 12  # of a whole number in an exact sum
_UNCANCELLED_TERMS = 3


class Room(NamedTuple):
    """How many bits a sum and a product can hold exactly, counted in steps of 2^unit_exponent.

    That step is a normal number, so flushing subnormals changes nothing. The values of `factors`
    are inputs that are multiplied as they are. No sum below 2^top_exponent overflows on the way.
    """

    factors: Format
    output: Format
    sum_bits: int
    product_bits: int
    unit_exponent: int
    top_exponent: int


class Terms(NamedTuple):
    """(M, K) values, (N, K) weights, and a bias for each row of the weights."""

    values: Floats
    weights: Floats
    bias: Floats


def room_in(fmt: Format, rules: Arithmetic) -> Room:
    factors, output = common_part(fmt, rules.operands_for(fmt)), rules.output_for(fmt)
    stores = [rules.accumulator_for(fmt)]
    if rules.partials is not None:
        stores.append(get_format(rules.partials))
    fraction_bits = [store.mantissa_bits for store in stores]
    fraction_bits += [bits for bits in (rules.alignment_bits, rules.block_bits) if bits is not None]

    unit_exponent = max(-_MOST_BITS, *(held.emin for held in (factors, output, *stores)))
    top_exponent = min(store.emax for store in stores)
    sum_bits = min(min(fraction_bits) + 1, top_exponent - unit_exponent)
    product_bits = sum_bits
    if rules.rounds_products:
        product_bits = min(fmt.mantissa_bits, fmt.emax - unit_exponent)
    return Room(
        factors=factors,
        output=output,
        sum_bits=sum_bits,
        product_bits=product_bits,
        unit_exponent=unit_exponent,
        top_exponent=top_exponent,
    )


def common_part(first: Format, second: Format) -> Format:
    """A format whose values are in both."""
    if holds(second, first):
        return first
    if holds(first, second):
        return second
    return Format(
        exponent_bits=min(first.exponent_bits, second.exponent_bits),
        mantissa_bits=min(first.mantissa_bits, second.mantissa_bits),
    )


def bits_of_factors(room: Room, count_bits: int) -> tuple[int, int]:
    """The bits of each value and of each weight, in a sum of under 2^count_bits terms.

    The terms and the bias take under half of the room, and the huge pair takes the other half.
    """
    factors = room.factors
    exact_bits = room.sum_bits - 1 - count_bits
    finite_bits = room.output.emax - room.unit_exponent - count_bits // 2 - 1  # for most totals
    term_bits = max(min(exact_bits, room.product_bits, finite_bits), 0)
    most_bits = min(factors.mantissa_bits + 1, _MOST_BITS)
    value_bits = min(term_bits // 2, most_bits, factors.emax)
    return value_bits, min(term_bits - value_bits, most_bits, factors.emax - room.unit_exponent)


def _cancel_in_pairs(rng: Generator, values: Floats, weights: Floats, huge: float) -> None:
    """In half of the weights' rows, make all but a few terms cancel, and one pair ±huge."""
    units, terms = weights.shape
    pairs = max(terms - _UNCANCELLED_TERMS, 0) // 2
    firsts, seconds = rng.permutation(terms)[: 2 * pairs].reshape(2, pairs)
    values[:, seconds] = values[:, firsts]
    chosen_units = np.flatnonzero(rng.permutation(units) % 2 == rng.integers(2))[:, None]
    if pairs > 0:
        weights[chosen_units, rng.choice(firsts, chosen_units.shape)] = huge
        weights[chosen_units, seconds] = -weights[chosen_units, firsts]


def exact_terms(rng: Generator, sizes: Sizes, room: Room) -> Terms:
    """Whole numbers whose sum of sizes fits the room, so that every order gives one result.

    Half of the weights' rows add up to any number, which is then rounded. In the others all but a
    few terms cancel in pairs, and one huge pair fills the room, so a bit that a partial sum loses
    shows in the small total. Where there is no room for every term, most weights are 0.
    """
    batch, terms, units = sizes
    count_bits = (terms + 1).bit_length()
    value_bits, weight_bits = bits_of_factors(room, count_bits)
    values = draws.whole_numbers(rng, (batch, terms), value_bits)
    weights = draws.whole_numbers(rng, (units, terms), weight_bits)
    bias = draws.whole_numbers(rng, (units,), weight_bits)

    if count_bits < room.sum_bits:
        huge_product_bits = min(room.sum_bits - 2, room.product_bits)
        huge_bits = min(huge_product_bits - value_bits, room.factors.emax - room.unit_exponent)
        _cancel_in_pairs(rng, values, weights, huge=2.0**huge_bits)
    else:  # even terms of ±1 would not all fit
        kept_terms = 2**room.sum_bits - 2
        weights = draws.scattered(rng, draws.signs(rng, (units, max(kept_terms, 1))), terms)
        if kept_terms <= 0:  # the one term leaves no room for a bias
            bias *= 0.0
    unit = 2.0**room.unit_exponent
    return Terms(values=values, weights=weights * unit, bias=bias * unit)


def moved_to_both_ends(rng: Generator, values: Floats, factors: Format) -> Floats:
    """Rows of whole numbers, each scaled toward the bottom or the top of the format's range."""
    top = factors.emax - 1 - int(np.log2(np.abs(values).max()))
    exponents = rng.choice([factors.emin, factors.emin // 2, top // 2, top], (len(values), 1))
    return np.asarray(np.ldexp(values, exponents))
