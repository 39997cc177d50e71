"""Two networks side by side, under one output sum. The paper writes this f₂ # f₁."""

import numpy as np

from fpcheck.reference.errors import BadInput
from fpcheck.reference.networks.network import Layer, Network


def compose(gradients: Network, values: Network) -> Network:
    """The network with the gradients of Lemma 3.5's network and the values of Lemma 3.4's.

    The terms of `gradients` come first in the output sum, where they cancel to 0. At the input,
    `values` adds only zeros to the gradient.
    """
    are_alike = (
        gradients.activation == values.activation
        and gradients.inputs == values.inputs
        and gradients.depth == values.depth
        and gradients.outputs == values.outputs
    )
    if not are_alike or values.depth < 2 or values.outputs != 1:
        raise BadInput(
            "both networks need one activation, format, input size, depth ≥ 2 and output"
        )
    if gradients.layers[-1].bias.any():
        raise BadInput("the gradient network's terms must cancel without an output bias")
    first, *hidden, last = zip(gradients.layers, values.layers, strict=True)
    layers = [
        _side_by_side(*first, share_inputs=True),
        *(_side_by_side(*pair, share_inputs=False) for pair in hidden),
        _one_sum(*last),
    ]
    return Network(values.activation, layers)


def _side_by_side(left: Layer, right: Layer, *, share_inputs: bool) -> Layer:
    """The units of `left`, and then those of `right`."""
    offset = 0 if share_inputs else left.inputs
    return Layer(
        inputs=offset + right.inputs,
        indptr=np.concatenate([left.indptr, right.indptr[1:] + len(left.indices)]),
        indices=np.concatenate([left.indices, right.indices + offset]),
        weights=np.concatenate([left.weights, right.weights]),
        bias=np.concatenate([left.bias, right.bias]),
    )


def _one_sum(left: Layer, right: Layer) -> Layer:
    """One unit with the terms of `left`, then those of `right`, and the bias of `right`."""
    both = _side_by_side(left, right, share_inputs=False)
    return Layer(both.inputs, [0, len(both.indices)], both.indices, both.weights, right.bias)
