"""Linear layers as a file holds them, and the ReLU network that they make."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import BadInput, Layer, Network, get_activation
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.robustness.certificates import require_small


class Linear(NamedTuple):
    """One layer in its stored type. `name` is for messages, and the weights are (out, in)."""

    name: str
    weights: NDArray[Any]
    bias: NDArray[Any] | None


def require_dense(linear: Linear) -> None:
    name, weights, bias = linear
    if weights.ndim != 2 or not weights.size:
        raise BadInput(f"{name} has weights of shape {weights.shape}, which is no dense layer")
    if bias is not None and bias.shape != weights.shape[:1]:
        raise BadInput(
            f"{name} has {len(weights)} units but a bias of shape {bias.shape}; "
            "weights must have the shape (out, in)"
        )


def _require_finite(name: str, numbers: Floats) -> None:
    if np.isnan(numbers).any():
        raise BadInput(f"{name} holds NaN")
    if np.isinf(numbers).any():
        raise BadInput(f"{name} holds {numbers[np.isinf(numbers)][0]}")


def relu_network(linears: Sequence[Linear]) -> Network:
    """The layers in this order, with ReLU between them, in float64."""
    if not linears:
        raise BadInput("it holds no linear layer")
    for linear in linears:
        require_dense(linear)
    require_small([linear.weights.shape for linear in linears])
    layers: list[Layer] = []
    for linear in linears:
        weights = as_floats(linear.weights)
        outputs, inputs = weights.shape
        bias = np.zeros(outputs) if linear.bias is None else as_floats(linear.bias)
        if layers and inputs != layers[-1].outputs:
            raise BadInput(f"{linear.name} takes {inputs} inputs but is given {layers[-1].outputs}")
        _require_finite(linear.name, weights)
        _require_finite(linear.name, bias)
        layers.append(Layer.from_dense(weights, bias))
    return Network(get_activation("relu", "float64"), layers)
