"""The exact engine: both passes in exact rationals, with one rounding for each operation.

It is slow and obviously right. It shares no arithmetic with the compiled engine, which is tested
against it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arithmetic.exact import add, dot, multiply
from fpcheck.reference.arrays import Floats
from fpcheck.reference.networks.network import Network


def pre_activations(network: Network, x: Sequence[float]) -> list[list[float]]:
    """The pre-activations of every layer at one input. The last are the outputs."""
    fmt = network.format
    layers: list[list[float]] = []
    for layer in network.layers:
        values = [network.activation.at(pre).value for pre in layers[-1]] if layers else x
        units = zip(layer.dense().tolist(), layer.bias.tolist(), strict=True)
        layers.append([add(fmt, dot(fmt, weights, values), bias) for weights, bias in units])
    return layers


def input_gradient(network: Network, x: Sequence[float], upstream: Sequence[float]) -> list[float]:
    """The gradient that backpropagation from `upstream` gives at one input."""
    fmt = network.format
    layers = pre_activations(network, x)
    gradient = list(upstream)
    for index in reversed(range(network.depth)):
        columns = network.layers[index].dense().T.tolist()
        gradient = [dot(fmt, column, gradient) for column in columns]
        if index > 0:
            slopes = [network.activation.at(pre).slope for pre in layers[index - 1]]
            gradient = [multiply(fmt, g, slope) for g, slope in zip(gradient, slopes, strict=True)]
    return gradient


class ExactEngine:
    """An engine plug-in that computes in rationals. It multiplies by zero weights too."""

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
