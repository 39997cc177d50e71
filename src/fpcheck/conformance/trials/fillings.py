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
from fpcheck.reference.arithmetic.operations import storable
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls import draws
from fpcheck.reference.matmuls.operands import FILLINGS
from fpcheck.reference.matmuls.room import Room, Terms, exact_terms, moved_to_both_ends, room_in

Generator = np.random.Generator

_MOST_SUMS_OF_FOUR_TERMS = 2**11  # the enclosure tries every tree of each


class LayerPass(NamedTuple):
    """A pass through one layer, which has a shape but no numbers yet."""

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

    def filled(self, operands: Terms) -> Trial:
        """The trial in which this pass has those operands. A backward pass has no bias."""
        values, weights, bias = operands
        unused = np.zeros((self.shape.batch, self.shape.units))
        if self.direction == "forward":
            layer = Layer.from_dense(weights, bias)
            return Trial(network=Network(self.activation, [layer]), x=values, upstream=unused)
        layer = Layer.from_dense(weights.T, np.zeros(self.shape.terms))
        return Trial(network=Network(self.activation, [layer]), x=unused, upstream=values)


Filling = Callable[[LayerPass, Generator], Trial]


# Sums that are exact in any order.


def _room_in(layer: LayerPass) -> Room:
    return room_in(layer.format, layer.rules)


def _exact_operands(layer: LayerPass, rng: Generator) -> Terms:
    return exact_terms(rng, layer.shape, _room_in(layer))


def exact_sums(layer: LayerPass, rng: Generator) -> Trial:
    """Whole numbers whose sum of sizes fits the accumulator, so every order gives one result."""
    return layer.filled(_exact_operands(layer, rng))


def scaled_sums(layer: LayerPass, rng: Generator) -> Trial:
    """Exact sums with no bias, whose rows are moved to both ends of the format's range.

    There a partial sum may be subnormal, or beyond the format though the accumulator holds it.
    """
    values, weights, bias = _exact_operands(layer, rng)
    scaled = moved_to_both_ends(rng, values, _room_in(layer).factors)
    return layer.filled(Terms(values=scaled, weights=weights, bias=np.zeros_like(bias)))


def non_finite(layer: LayerPass, rng: Generator, *, first_row: int = 0) -> Trial:
    """Exact sums, with rows that in turn hold ±∞, NaN, ∞ against a column of zeros, and neither."""
    operands = _exact_operands(layer, rng)
    values, weights = operands.values, operands.weights
    weights[rng.random(weights.shape) < 0.05] = 0.0

    if layer.format.has_nan:
        turns = (first_row + np.arange(layer.shape.batch)) % 4
        draws.plant_non_finite(layer.format, rng, values, weights, turns)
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
    sparse = draws.scattered(rng, draw((max(batch, units), count)), terms)
    dense = draw((min(batch, units), terms))
    if batch > units or (batch == units and rng.random() < 0.5):
        return layer.filled(Terms(values=sparse, weights=dense, bias=bias))
    return layer.filled(Terms(values=dense, weights=sparse, bias=bias))


def few_terms(layer: LayerPass, rng: Generator, *, most: int = MOST_TERMS) -> Trial:
    """Numbers of full precision, with at most four non-zero terms anywhere in each sum."""
    batch, _, units = layer.shape
    if batch * units > _MOST_SUMS_OF_FOUR_TERMS:
        most = min(most, 2)
    draw = partial(draws.normal, layer.format, rng)
    if layer.direction == "forward" and rng.random() < 0.5:
        return _sparse_sums(layer, rng, draw, count=most - 1, bias=draw((units,)))
    return _sparse_sums(layer, rng, draw, count=most, bias=np.zeros(units))


def extremes(layer: LayerPass, rng: Generator) -> Trial:
    """Two terms in each sum, which underflow or overflow."""
    draw = partial(draws.from_both_ends, layer.format, rng)
    return _sparse_sums(layer, rng, draw, count=2, bias=np.zeros(layer.shape.units))


def extreme_biases(layer: LayerPass, rng: Generator) -> Trial:
    """As `extremes`, but in a forward pass one of the two terms is the bias."""
    if layer.direction == "backward":
        return extremes(layer, rng)
    draw = partial(draws.from_both_ends, layer.format, rng)
    return _sparse_sums(layer, rng, draw, count=1, bias=draw((layer.shape.units,)))


# The sharp operands of a bare product.


def sharp(name: str) -> Filling:
    """The operands of that name in `FILLINGS`, with no bias. Weights have to be finite."""

    def filling(layer: LayerPass, rng: Generator) -> Trial:
        a, b = FILLINGS[name](rng, layer.shape, layer.format, layer.rules)
        return layer.filled(Terms(values=a, weights=b.T, bias=np.zeros(layer.shape.units)))

    return filling


# What one call may leave behind for the next.


def all_nan(layer: LayerPass, rng: Generator) -> Trial:
    """In the shape padded to whole tiles. A kernel that keeps its buffers keeps these NaNs."""
    batch, terms, units = (math.ceil(size / 32) * 32 for size in layer.shape)
    operands = Terms(
        values=np.full((batch, terms), storable(layer.format, np.nan)),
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
    weights = draws.normal(layer.format, rng, (units, terms), scale=terms**-0.5)
    values = draws.normal(layer.format, rng, (batch, terms))
    bias = draws.normal(layer.format, rng, (units,))
    return layer.filled(Terms(values=values, weights=weights, bias=bias))


def thin_network(
    activation: RoundedActivation, rng: Generator, widths: list[int], batch: int
) -> Trial:
    """As few weights as reach every unit, each ±1, so that each unit's activation shows."""
    layers = []
    for inputs, outputs in pairwise(widths):
        links = np.arange(max(inputs, outputs))
        signs = draws.signs(rng, links.shape)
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
