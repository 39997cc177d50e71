"""The slow, obvious twin of the engine: exact rationals, one rounding an operation, dense sums.

It shares no arithmetic with `engine`, which answers to it.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.networks.network import Network


def add(fmt: Format, a: float, b: float) -> float:
    """a ⊕ b."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a + b
    if a == 0 and b == 0:
        return a + b if fmt.has_negative_zero else 0.0
    return fmt.round_exact(Fraction(a) + Fraction(b))


def multiply(fmt: Format, a: float, b: float) -> float:
    """a ⊗ b."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b
    if a == 0 or b == 0:
        return a * b if fmt.has_negative_zero else 0.0
    (p, q), (r, s) = a.as_integer_ratio(), b.as_integer_ratio()
    return fmt.round_ratio(p * r, q * s)


def fma(fmt: Format, a: float, b: float, c: float) -> float:
    """a·b + c, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if a == 0 or b == 0:
        return add(fmt, a * b, c)
    return fmt.round_exact(Fraction(a) * Fraction(b) + Fraction(c))


def dot(fmt: Format, weights: Sequence[float], values: Sequence[float]) -> float:
    """(w[0]⊗v[0] ⊕ w[1]⊗v[1]) ⊕ ..."""
    products = [multiply(fmt, w, v) for w, v in zip(weights, values, strict=True)]
    return reduce(lambda total, term: add(fmt, total, term), products)


def pre_activations(network: Network, x: Sequence[float]) -> list[list[float]]:
    """The pre-activations of every layer at one input. The last are the outputs."""
    fmt = network.format
    layers: list[list[float]] = []
    for layer in network.layers:
        values = [network.activation.at(pre).value for pre in layers[-1]] if layers else x
        rows = zip(layer.dense().tolist(), layer.bias.tolist(), strict=True)
        layers.append([add(fmt, dot(fmt, row, values), bias) for row, bias in rows])
    return layers


def input_gradient(network: Network, x: Sequence[float], upstream: Sequence[float]) -> list[float]:
    """D(x, upstream) at one input."""
    fmt = network.format
    pre = pre_activations(network, x)
    gradient = list(upstream)
    for index in reversed(range(network.depth)):
        columns = network.layers[index].dense().T.tolist()
        gradient = [dot(fmt, column, gradient) for column in columns]
        if index > 0:
            slopes = [network.activation.at(p).slope for p in pre[index - 1]]
            gradient = [multiply(fmt, g, s) for g, s in zip(gradient, slopes, strict=True)]
    return gradient


class ExactEngine:
    """The engine interface over the functions above. Every weight left out costs time here."""

    def forward(self, network: Network, x: ArrayLike) -> Floats:
        """(batch, inputs) -> (batch, outputs)."""
        rows = [pre_activations(network, point)[-1] for point in network.as_inputs(x).tolist()]
        return np.array(rows, dtype=np.float64).reshape(-1, network.outputs)

    def backward(self, network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
        """(batch, inputs) and (batch, outputs) -> (batch, inputs)."""
        points = network.as_inputs(x)
        pairs = zip(points.tolist(), network.as_upstream(upstream, points).tolist(), strict=True)
        rows = [input_gradient(network, point, y) for point, y in pairs]
        return np.array(rows, dtype=np.float64).reshape(-1, network.inputs)
