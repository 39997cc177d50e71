"""f₂ # f₁: two networks side by side, under one output sum."""

import numpy as np

from fpcheck.reference.errors import BadInput
from fpcheck.reference.networks.network import Layer, Network


def compose(gradients: Network, values: Network) -> Network:
    """The network with the gradients of Lemma 3.5's network and the values of Lemma 3.4's.

    The terms of `gradients` come first in the output sum, where they cancel to 0. At the input,
    `values` adds only zeros to the gradient.
    """
    facts = [(it.activation, it.inputs, it.depth, it.outputs) for it in (gradients, values)]
    if facts[0] != facts[1] or values.depth < 2 or values.outputs != 1:
        raise BadInput(
            "both networks need one activation, format, input size, depth ≥ 2 and output"
        )
    if gradients.layers[-1].bias.any():
        raise BadInput("the gradient network's terms must cancel without an output bias")
    layers = []
    for index, (first, second) in enumerate(zip(gradients.layers, values.layers, strict=True)):
        shift = first.inputs if index > 0 else 0
        indices = np.concatenate([first.indices, second.indices + shift])
        weights = np.concatenate([first.weights, second.weights])
        if index < values.depth - 1:
            indptr = np.concatenate([first.indptr, second.indptr[1:] + len(first.indices)])
            bias = np.concatenate([first.bias, second.bias])
        else:
            indptr, bias = np.array([0, len(indices)]), second.bias
        layers.append(Layer(shift + second.inputs, indptr, indices, weights, bias))
    return Network(values.activation, layers)
