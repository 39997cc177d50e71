"""Numbers to fill a product of any shape, chosen so that few results are right in any order."""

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
_FREE_TERMS = 3
_MOST_SUMS_WITH_ALL_TREES = 2**11


class Blank(NamedTuple):
    """A pass through one layer, yet to be filled."""

    activation: RoundedActivation
    arithmetic: Arithmetic
    direction: Direction
    shape: Shape

    @property
    def format(self) -> Format:
        return self.activation.format

    @property
    def rules(self) -> Arithmetic:
        return self.arithmetic.for_sum(self.direction, self.shape.terms, self.shape.batch)

    def filled(self, values: Floats, weights: Floats, bias: Floats) -> Trial:
        """From (batch, terms) values and (units, terms) weights, all of the format.

        A backward pass has no bias.
        """
        unused = np.zeros((self.shape.batch, self.shape.units))
        if self.direction == "forward":
            network = Network(self.activation, [Layer.from_dense(weights, bias)])
            return Trial(network, values, unused)
        layer = Layer.from_dense(weights.T, np.zeros(self.shape.terms))
        return Trial(Network(self.activation, [layer]), unused, values)


Filling = Callable[[Blank, Generator], Trial]


def _signs(rng: Generator, shape: tuple[int, ...]) -> Floats:
    return rng.integers(0, 2, shape, dtype=np.int8) * 2.0 - 1


def _whole_numbers(rng: Generator, shape: tuple[int, ...], bits: int) -> Floats:
    """Of both signs, never 0, and at most 2^bits in size."""
    numbers = rng.integers(-(2**bits), 2**bits, shape, dtype=np.int16)
    return (numbers + (numbers >= 0)).astype(np.float64)


def _places(rng: Generator, rows: int, count: int, terms: int) -> Integers:
    """For each row, `count` places in a sum. Its two ends are favoured, and places may repeat."""
    places = rng.integers(0, terms, (rows, count))
    ends = rng.choice([0, terms - 1, terms - 1], places.shape)
    return np.where(rng.random(places.shape) < 0.5 / count, ends, places)


def _sparse(rng: Generator, numbers: Floats, terms: int) -> Floats:
    """Each row of `numbers`, scattered over a row of zeros."""
    matrix = np.zeros((len(numbers), terms))
    np.put_along_axis(matrix, _places(rng, len(numbers), numbers.shape[1], terms), numbers, axis=1)
    return matrix


def _room_in_bits(blank: Blank) -> tuple[int, int, float]:
    """How many bits an exact sum and a product may fill, above a grain that all are multiples of.

    Returns the grain too. It is normal, so that flushing changes nothing.
    """
    fmt, rules = blank.format, blank.rules
    wide = rules.accumulator_for(fmt)
    exponent = max(fmt.emin, -_MOST_BITS)
    sum_bits = min(wide.mantissa_bits + 1, wide.emax - exponent)
    if rules.rounds_products:
        return sum_bits, min(fmt.mantissa_bits, fmt.emax - exponent), 2.0**exponent
    return sum_bits, sum_bits, 2.0**exponent


def _exact_numbers(blank: Blank, rng: Generator) -> tuple[Floats, Floats, Floats]:
    """The values, weights and bias of `exact_sums`."""
    fmt, (batch, terms, units) = blank.format, blank.shape
    sum_bits, product_bits, grain = _room_in_bits(blank)
    # The terms and the bias take under half of the room, and the huge pair takes the other half.
    count_bits = (terms + 1).bit_length()
    range_bits = fmt.emax - int(np.log2(grain)) - count_bits // 2 - 1  # keeps most totals finite
    bits = max(min(sum_bits - 1 - count_bits, product_bits, range_bits), 0)
    most_bits = min(fmt.mantissa_bits + 1, _MOST_BITS)
    value_bits = min(bits // 2, most_bits, fmt.emax)
    weight_bits = min(bits - value_bits, most_bits)
    values = _whole_numbers(rng, (batch, terms), value_bits)
    weights = _whole_numbers(rng, (units, terms), weight_bits)
    bias = _whole_numbers(rng, (units,), weight_bits)
    if sum_bits - 1 < count_bits:
        count = 2**sum_bits - 2
        weights = _sparse(rng, _signs(rng, (units, max(count, 1))), terms)
        return values, weights * grain, bias * grain * (count > 0)

    pairs = max(terms - _FREE_TERMS, 0) // 2
    firsts, seconds = rng.permutation(terms)[: 2 * pairs].reshape(2, pairs)
    values[:, seconds] = values[:, firsts]
    cancelling = np.flatnonzero(rng.permutation(units) % 2 == rng.integers(2))[:, None]
    if pairs:
        huge_bits = min(min(sum_bits - 2, product_bits) - value_bits, fmt.emax - np.log2(grain))
        weights[cancelling, rng.choice(firsts, cancelling.shape)] = 2.0**huge_bits
        weights[cancelling, seconds] = -weights[cancelling, firsts]
    return values, weights * grain, bias * grain


def exact_sums(blank: Blank, rng: Generator) -> Trial:
    """Whole numbers whose sum of sizes fits the accumulator, so that every order gives one result.

    Half of the units add up to any number, which is then rounded. In the others all but a few terms
    cancel in pairs, and one huge pair fills the accumulator, so a bit that a partial sum loses
    shows in the small total. Where the accumulator has no room for every term, most weights are 0.
    """
    return blank.filled(*_exact_numbers(blank, rng))


def scaled_sums(blank: Blank, rng: Generator) -> Trial:
    """Exact sums with no bias, whose rows are moved to both ends of the format's range.

    There a partial sum may be subnormal, or beyond the format though the accumulator holds it.
    """
    fmt, (values, weights, bias) = blank.format, _exact_numbers(blank, rng)
    top = fmt.emax - 1 - int(np.log2(np.abs(values).max()))
    scales = rng.choice([fmt.emin, fmt.emin // 2, top // 2, top], (len(values), 1))
    return blank.filled(np.ldexp(values, scales), weights, np.zeros_like(bias))


def _ordinary(fmt: Format, rng: Generator, shape: tuple[int, ...], scale: float = 1.0) -> Floats:
    return fmt.round(np.clip(rng.normal(0, scale, shape), -fmt.largest, fmt.largest))


def _with_sparse_side(
    blank: Blank,
    rng: Generator,
    numbers: Callable[[tuple[int, ...]], Floats],
    count: int,
    bias: Floats,
) -> Trial:
    """`count` terms a sum. Zeros go in the matrix with more rows, which then reach more places."""
    batch, terms, units = blank.shape
    sparse = _sparse(rng, numbers((max(batch, units), count)), terms)
    dense = numbers((min(batch, units), terms))
    if batch > units or (batch == units and rng.random() < 0.5):
        return blank.filled(sparse, dense, bias)
    return blank.filled(dense, sparse, bias)


def few_terms(blank: Blank, rng: Generator, *, most: int = MOST_TERMS) -> Trial:
    """Numbers of full precision, with at most four non-zero terms anywhere in each sum."""
    fmt, (batch, _, units) = blank.format, blank.shape
    if batch * units > _MOST_SUMS_WITH_ALL_TREES:
        most = min(most, 2)
    has_bias = blank.direction == "forward" and rng.random() < 0.5
    bias = _ordinary(fmt, rng, (units,)) if has_bias else np.zeros(units)
    numbers = partial(_ordinary, fmt, rng)
    return _with_sparse_side(blank, rng, numbers, most - has_bias, bias)


def _from_both_ends(fmt: Format, rng: Generator, shape: tuple[int, ...]) -> Floats:
    """Subnormal, barely normal, ordinary and huge numbers, and those whose squares are tiny."""
    low, high = fmt.emin, fmt.emax
    exponents = rng.choice([low - 2, low - 1, low, low // 2 - 1, 0, 0, high // 2, high], shape)
    sizes = np.minimum(np.ldexp(1 + rng.random(shape), exponents), fmt.largest)
    return fmt.round(sizes * _signs(rng, shape))


def extremes(blank: Blank, rng: Generator, *, with_bias: bool = False) -> Trial:
    """Two terms in each sum, which underflow or overflow. One of them may be the bias."""
    numbers, units = partial(_from_both_ends, blank.format, rng), blank.shape.units
    if with_bias and blank.direction == "forward":
        return _with_sparse_side(blank, rng, numbers, 1, numbers((units,)))
    return _with_sparse_side(blank, rng, numbers, 2, np.zeros(units))


def extreme_biases(blank: Blank, rng: Generator) -> Trial:
    return extremes(blank, rng, with_bias=True)


def non_finite(blank: Blank, rng: Generator, *, first_row: int = 0) -> Trial:
    """Exact sums, with rows that in turn hold ±∞, NaN, ∞ against a column of zeros, and neither."""
    fmt, (batch, terms, _) = blank.format, blank.shape
    values, weights, bias = _exact_numbers(blank, rng)
    weights[rng.random(weights.shape) < 0.05] = 0.0
    kinds, places = (first_row + np.arange(batch)) % 4, _places(rng, batch, 1, terms)[:, 0]
    if terms > 1:
        places[kinds == 2] = pruned = rng.integers(terms)
        weights[:, pruned] = 0.0
    specials = fmt.round(np.where(kinds == 1, np.nan, np.inf) * _signs(rng, (batch,)))
    rows = np.flatnonzero(kinds < 3)
    values[rows, places[rows]] = specials[rows]
    return blank.filled(values, weights, bias)


def all_nan(blank: Blank, rng: Generator) -> Trial:
    """In the shape padded to whole tiles. A kernel that keeps its buffers keeps these NaNs."""
    batch, terms, units = shape = Shape(*(-(-size // 32) * 32 for size in blank.shape))
    values = np.full((batch, terms), np.nan)
    return blank._replace(shape=shape).filled(values, np.ones((units, terms)), np.zeros(units))


def one_change(blank: Blank, rng: Generator) -> Trial:
    """`exact_sums` with one weight and one value negated, which a cache must notice."""
    values, weights, bias = _exact_numbers(blank, rng)
    for matrix in (values, weights):
        row = len(matrix) // 3
        columns = np.flatnonzero(matrix[row])
        matrix[row, columns[len(columns) // 3]] *= -1
    return blank.filled(values, weights, bias)


def ordinary(blank: Blank, rng: Generator) -> Trial:
    """Normally distributed numbers in every place. They show the order, where it is declared."""
    fmt, (batch, terms, units) = blank.format, blank.shape
    weights = _ordinary(fmt, rng, (units, terms), terms**-0.5)
    return blank.filled(_ordinary(fmt, rng, (batch, terms)), weights, _ordinary(fmt, rng, (units,)))


def thin_network(
    activation: RoundedActivation, rng: Generator, widths: list[int], batch: int
) -> Trial:
    """As few weights as reach every unit, each ±1, so that every σ and σ′ shows in a result."""
    fmt, layers = activation.format, []
    for inputs, outputs in pairwise(widths):
        links = np.arange(max(inputs, outputs))
        weights = np.zeros((outputs, inputs))
        weights[rng.permutation(links) % outputs, links % inputs] = _signs(rng, links.shape)
        layers.append((weights, rng.integers(-2, 3, outputs) / 4))
    numbers = np.concatenate([np.arange(-8, 9) / 4, rng.normal(0, 1, 16)])
    numbers = np.clip(numbers, -fmt.largest, fmt.largest)
    x, upstream = (rng.choice(numbers, (batch, it)) for it in (widths[0], widths[-1]))
    x[5::8, -1] = np.nan
    return Trial.of(activation, layers, x, upstream)


def two_layers(blank: Blank, rng: Generator) -> Trial:
    """A thin network whose hidden layer has the blank's units."""
    batch, terms, units = blank.shape
    return thin_network(blank.activation, rng, [terms, units, terms], batch)


def three_layers(blank: Blank, rng: Generator) -> Trial:
    batch, terms, units = blank.shape
    return thin_network(blank.activation, rng, [terms, units, units, terms], batch)
