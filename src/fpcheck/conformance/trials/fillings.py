"""Fillings: numbers for a product of any shape, chosen so that few results are right in any order.

Recorded baselines and reported seeds rely on the order in which the random numbers are drawn.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, Format, Layer, Network, RoundedActivation
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.accumulation.few_terms import MOST_TERMS
from fpcheck.reference.arrays import Floats, Integers

Generator = np.random.Generator

_MOST_BITS = 12  # of a whole number in an exact sum; `few_terms` has numbers of full precision
_UNCANCELLED_TERMS = 3
_MOST_SUMS_OF_FOUR_TERMS = 2**11  # the enclosure tries every tree of each


class Operands(NamedTuple):
    """(batch, terms) values, (units, terms) weights and a bias, all numbers of the format."""

    values: Floats
    weights: Floats
    bias: Floats


class LayerPass(NamedTuple):
    """A pass through one layer, which has a shape but no numbers yet."""

    activation: RoundedActivation
    arithmetic: Arithmetic
    direction: Direction
    shape: Shape

    @property
    def format(self) -> Format:
        return self.activation.format

    def filled(self, operands: Operands) -> Trial:
        """The trial in which this pass has those operands. A backward pass has no bias."""
        values, weights, bias = operands
        unused = np.zeros((self.shape.batch, self.shape.units))
        if self.direction == "forward":
            layer = Layer.from_dense(weights, bias)
            return Trial(network=Network(self.activation, [layer]), x=values, upstream=unused)
        layer = Layer.from_dense(weights.T, np.zeros(self.shape.terms))
        return Trial(network=Network(self.activation, [layer]), x=unused, upstream=values)


Filling = Callable[[LayerPass, Generator], Trial]


# Random numbers.


def _signs(rng: Generator, shape: tuple[int, ...]) -> Floats:
    return rng.integers(0, 2, shape, dtype=np.int8) * 2.0 - 1


def _whole_numbers(rng: Generator, shape: tuple[int, ...], bits: int) -> Floats:
    """Of both signs, never 0, and at most 2^bits in size."""
    numbers = rng.integers(-(2**bits), 2**bits, shape, dtype=np.int16)
    return np.where(numbers >= 0, numbers + 1, numbers).astype(np.float64)


def _ordinary(fmt: Format, rng: Generator, shape: tuple[int, ...], scale: float = 1.0) -> Floats:
    return fmt.round(np.clip(rng.normal(0, scale, shape), -fmt.largest, fmt.largest))


def _from_both_ends(fmt: Format, rng: Generator, shape: tuple[int, ...]) -> Floats:
    """Subnormal, barely normal, ordinary and huge numbers, and those whose squares are tiny."""
    low, high = fmt.emin, fmt.emax
    exponents = rng.choice([low - 2, low - 1, low, low // 2 - 1, 0, 0, high // 2, high], shape)
    sizes = np.minimum(np.ldexp(1 + rng.random(shape), exponents), fmt.largest)
    return fmt.round(sizes * _signs(rng, shape))


def _places(rng: Generator, rows: int, count: int, terms: int) -> Integers:
    """For each row, `count` places in a sum. Its two ends are favoured, and places may repeat."""
    places = rng.integers(0, terms, (rows, count))
    ends = rng.choice([0, terms - 1, terms - 1], places.shape)
    return np.where(rng.random(places.shape) < 0.5 / count, ends, places)


def _scattered(rng: Generator, numbers: Floats, terms: int) -> Floats:
    """Each row of `numbers`, scattered over a row of zeros."""
    rows, count = numbers.shape
    matrix = np.zeros((rows, terms))
    np.put_along_axis(matrix, _places(rng, rows, count, terms), numbers, axis=1)
    return matrix


# Sums that are exact in any order.


class _Room(NamedTuple):
    """How many bits a sum and a product can hold exactly, counted in steps of 2^unit_exponent.

    That step is a normal number, so flushing subnormals changes nothing.
    """

    sum_bits: int
    product_bits: int
    unit_exponent: int


def _room_in(layer: LayerPass) -> _Room:
    fmt = layer.format
    rules = layer.arithmetic.for_sum(layer.direction, layer.shape.terms, layer.shape.batch)
    accumulator = rules.accumulator_for(fmt)
    unit_exponent = max(fmt.emin, -_MOST_BITS)
    sum_bits = min(accumulator.mantissa_bits + 1, accumulator.emax - unit_exponent)
    product_bits = sum_bits
    if rules.rounds_products:
        product_bits = min(fmt.mantissa_bits, fmt.emax - unit_exponent)
    return _Room(sum_bits=sum_bits, product_bits=product_bits, unit_exponent=unit_exponent)


def _bits_of_factors(fmt: Format, room: _Room, count_bits: int) -> tuple[int, int]:
    """The bits of each value and of each weight, in a sum of under 2^count_bits terms.

    The terms and the bias take under half of the room, and the huge pair takes the other half.
    """
    exact_bits = room.sum_bits - 1 - count_bits
    finite_bits = fmt.emax - room.unit_exponent - count_bits // 2 - 1  # for most totals
    term_bits = max(min(exact_bits, room.product_bits, finite_bits), 0)
    most_bits = min(fmt.mantissa_bits + 1, _MOST_BITS)
    value_bits = min(term_bits // 2, most_bits, fmt.emax)
    return value_bits, min(term_bits - value_bits, most_bits)


def _cancel_in_pairs(rng: Generator, values: Floats, weights: Floats, huge: float) -> None:
    """In half of the units, make all but a few terms cancel, and one pair of weights ±huge."""
    units, terms = weights.shape
    pairs = max(terms - _UNCANCELLED_TERMS, 0) // 2
    firsts, seconds = rng.permutation(terms)[: 2 * pairs].reshape(2, pairs)
    values[:, seconds] = values[:, firsts]
    chosen_units = np.flatnonzero(rng.permutation(units) % 2 == rng.integers(2))[:, None]
    if pairs > 0:
        weights[chosen_units, rng.choice(firsts, chosen_units.shape)] = huge
        weights[chosen_units, seconds] = -weights[chosen_units, firsts]


def _exact_operands(layer: LayerPass, rng: Generator) -> Operands:
    fmt, room = layer.format, _room_in(layer)
    batch, terms, units = layer.shape
    count_bits = (terms + 1).bit_length()
    value_bits, weight_bits = _bits_of_factors(fmt, room, count_bits)
    values = _whole_numbers(rng, (batch, terms), value_bits)
    weights = _whole_numbers(rng, (units, terms), weight_bits)
    bias = _whole_numbers(rng, (units,), weight_bits)

    if count_bits < room.sum_bits:
        huge_product_bits = min(room.sum_bits - 2, room.product_bits)
        huge_bits = min(huge_product_bits - value_bits, fmt.emax - room.unit_exponent)
        _cancel_in_pairs(rng, values, weights, huge=2.0**huge_bits)
    else:  # even terms of ±1 would not all fit
        kept_terms = 2**room.sum_bits - 2
        weights = _scattered(rng, _signs(rng, (units, max(kept_terms, 1))), terms)
        if kept_terms <= 0:  # the one term leaves no room for a bias
            bias *= 0.0
    unit = 2.0**room.unit_exponent
    return Operands(values=values, weights=weights * unit, bias=bias * unit)


def exact_sums(layer: LayerPass, rng: Generator) -> Trial:
    """Whole numbers whose sum of sizes fits the accumulator, so that every order gives one result.

    Half of the units add up to any number, which is then rounded. In the others all but a few terms
    cancel in pairs, and one huge pair fills the accumulator, so a bit that a partial sum loses
    shows in the small total. Where the accumulator has no room for every term, most weights are 0.
    """
    return layer.filled(_exact_operands(layer, rng))


def scaled_sums(layer: LayerPass, rng: Generator) -> Trial:
    """Exact sums with no bias, whose rows are moved to both ends of the format's range.

    There a partial sum may be subnormal, or beyond the format though the accumulator holds it.
    """
    fmt = layer.format
    values, weights, bias = _exact_operands(layer, rng)
    top = fmt.emax - 1 - int(np.log2(np.abs(values).max()))
    exponents = rng.choice([fmt.emin, fmt.emin // 2, top // 2, top], (len(values), 1))
    scaled = np.ldexp(values, exponents)
    return layer.filled(Operands(values=scaled, weights=weights, bias=np.zeros_like(bias)))


def non_finite(layer: LayerPass, rng: Generator, *, first_row: int = 0) -> Trial:
    """Exact sums, with rows that in turn hold ±∞, NaN, ∞ against a column of zeros, and neither."""
    batch, terms, _ = layer.shape
    operands = _exact_operands(layer, rng)
    values, weights = operands.values, operands.weights
    weights[rng.random(weights.shape) < 0.05] = 0.0

    turn = (first_row + np.arange(batch)) % 4
    holds_nan, meets_zeros, stays_finite = turn == 1, turn == 2, turn == 3
    places = _places(rng, batch, 1, terms)[:, 0]
    if terms > 1:
        column_of_zeros = rng.integers(terms)
        weights[:, column_of_zeros] = 0.0
        places[meets_zeros] = column_of_zeros
    specials = layer.format.round(np.where(holds_nan, np.nan, np.inf) * _signs(rng, (batch,)))
    rows = np.flatnonzero(~stays_finite)
    values[rows, places[rows]] = specials[rows]
    return layer.filled(operands)


# Sums of so few terms that every order can be tried.


def _sparse_sums(
    layer: LayerPass,
    rng: Generator,
    draw: Callable[[tuple[int, ...]], Floats],
    count: int,
    bias: Floats,
) -> Trial:
    """`count` terms a sum. Zeros go in the matrix with more rows, which then reach more places."""
    batch, terms, units = layer.shape
    sparse = _scattered(rng, draw((max(batch, units), count)), terms)
    dense = draw((min(batch, units), terms))
    if batch > units or (batch == units and rng.random() < 0.5):
        return layer.filled(Operands(values=sparse, weights=dense, bias=bias))
    return layer.filled(Operands(values=dense, weights=sparse, bias=bias))


def few_terms(layer: LayerPass, rng: Generator, *, most: int = MOST_TERMS) -> Trial:
    """Numbers of full precision, with at most four non-zero terms anywhere in each sum."""
    batch, _, units = layer.shape
    if batch * units > _MOST_SUMS_OF_FOUR_TERMS:
        most = min(most, 2)
    draw = partial(_ordinary, layer.format, rng)
    if layer.direction == "forward" and rng.random() < 0.5:
        return _sparse_sums(layer, rng, draw, count=most - 1, bias=draw((units,)))
    return _sparse_sums(layer, rng, draw, count=most, bias=np.zeros(units))


def extremes(layer: LayerPass, rng: Generator) -> Trial:
    """Two terms in each sum, which underflow or overflow."""
    draw = partial(_from_both_ends, layer.format, rng)
    return _sparse_sums(layer, rng, draw, count=2, bias=np.zeros(layer.shape.units))


def extreme_biases(layer: LayerPass, rng: Generator) -> Trial:
    """As `extremes`, but in a forward pass one of the two terms is the bias."""
    if layer.direction == "backward":
        return extremes(layer, rng)
    draw = partial(_from_both_ends, layer.format, rng)
    return _sparse_sums(layer, rng, draw, count=1, bias=draw((layer.shape.units,)))


# What one call may leave behind for the next.


def all_nan(layer: LayerPass, rng: Generator) -> Trial:
    """In the shape padded to whole tiles. A kernel that keeps its buffers keeps these NaNs."""
    batch, terms, units = (math.ceil(size / 32) * 32 for size in layer.shape)
    operands = Operands(
        values=np.full((batch, terms), np.nan),
        weights=np.ones((units, terms)),
        bias=np.zeros(units),
    )
    return layer._replace(shape=Shape(batch, terms, units)).filled(operands)


def one_change(layer: LayerPass, rng: Generator) -> Trial:
    """`exact_sums` with one weight and one value negated, which a cache must notice."""
    operands = _exact_operands(layer, rng)
    for matrix in (operands.values, operands.weights):
        row = len(matrix) // 3
        columns = np.flatnonzero(matrix[row])
        matrix[row, columns[len(columns) // 3]] *= -1
    return layer.filled(operands)


# Ordinary numbers, and hidden layers.


def ordinary(layer: LayerPass, rng: Generator) -> Trial:
    """Normally distributed numbers in every place. They show the order, where it is declared."""
    batch, terms, units = layer.shape
    weights = _ordinary(layer.format, rng, (units, terms), scale=terms**-0.5)
    values = _ordinary(layer.format, rng, (batch, terms))
    bias = _ordinary(layer.format, rng, (units,))
    return layer.filled(Operands(values=values, weights=weights, bias=bias))


def thin_network(
    activation: RoundedActivation, rng: Generator, widths: list[int], batch: int
) -> Trial:
    """As few weights as reach every unit, each ±1, so that each unit's activation shows."""
    layers = []
    for inputs, outputs in pairwise(widths):
        links = np.arange(max(inputs, outputs))
        signs = _signs(rng, links.shape)
        weights = np.zeros((outputs, inputs))
        weights[rng.permutation(links) % outputs, links % inputs] = signs
        layers.append((weights, rng.integers(-2, 3, outputs) / 4))
    largest = activation.format.largest
    numbers = np.concatenate([np.arange(-8, 9) / 4, rng.normal(0, 1, 16)]).clip(-largest, largest)
    x = rng.choice(numbers, (batch, widths[0]))
    upstream = rng.choice(numbers, (batch, widths[-1]))
    x[5::8, -1] = np.nan
    return Trial.of(activation, layers, x=x, upstream=upstream)


def two_layers(layer: LayerPass, rng: Generator) -> Trial:
    """A thin network whose hidden layer has the shape's units."""
    batch, terms, units = layer.shape
    return thin_network(layer.activation, rng, [terms, units, terms], batch)


def three_layers(layer: LayerPass, rng: Generator) -> Trial:
    """A thin network whose two hidden layers have the shape's units."""
    batch, terms, units = layer.shape
    return thin_network(layer.activation, rng, [terms, units, units, terms], batch)
