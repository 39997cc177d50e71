"""A model as its file stores it, and what had to be assumed in reading it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import BadInput, Format, Layer, Network, get_activation, get_format
from fpcheck.reference.arrays import as_floats
from fpcheck.reference.robustness.certificates import require_small


class Linear(NamedTuple):
    """One layer in its stored type. `name` is for messages, and the weights are (out, in)."""

    name: str
    weights: NDArray[Any]
    bias: NDArray[Any] | None


@dataclass(frozen=True)
class StoredModel:
    """`network` holds the weights exactly, and `formats` names the types that the file has."""

    network: Network
    formats: tuple[str, ...]
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    layer_names: tuple[str, ...] = ()  # of a state dict, in the order taken
    input_shape: tuple[int, ...] | None = None  # of one input, if the file declares it
    final_softmax: str | None = None  # the operator after the logits, which `network` lacks
    rounds_before_bias: bool = False  # the graph adds a bias in an operator of its own
    casts_inputs: bool = False  # the graph begins by rounding its inputs

    @classmethod
    def of_network(cls, network: Network) -> "StoredModel":
        return cls(network, formats=(network.format.name,))

    def numbers(self) -> NDArray[np.float64]:
        """The weights and biases that are not 0."""
        parts = []
        for layer in self.network.layers:
            parts += [layer.weights, layer.bias[layer.bias != 0]]
        return np.concatenate(parts)

    def with_cast_remarks(self, fmt: Format, subject: str) -> "StoredModel":
        """With what it means for `subject`, such as "certificate", that the model runs in `fmt`."""
        if self.formats == (fmt.name,):
            return self
        remark = (
            f"The model is stored in {' and '.join(self.formats)}. The {subject} is for the model "
            f"after a cast to {fmt}, run in {fmt}, and not for the model as it is stored."
        )
        if all(get_format(name).bits > fmt.bits for name in self.formats):  # the usual deployment
            assumptions, warnings = [*self.assumptions, remark], self.warnings
        else:
            assumptions, warnings = self.assumptions, [*self.warnings, remark]
        return replace(self, assumptions=assumptions, warnings=warnings + self._torch_cast(fmt))

    def _torch_cast(self, fmt: Format) -> list[str]:
        """A warning, if torch would round these weights twice."""
        float32 = get_format("float32")
        if "float64" not in self.formats or fmt.bits >= float32.bits:
            return []
        numbers = self.numbers()
        differing = np.count_nonzero(fmt.round(float32.round(numbers)) != fmt.round(numbers))
        if differing:
            effect = f"gives another value for {differing:,} of them; save the model after its cast"
        else:
            effect = "can give other values, though for this model it gives the same"
        return [
            f"The float64 weights were rounded once into {fmt}. torch casts them through "
            f"float32, which {effect}."
        ]


def remark_lines(assumptions: Sequence[str], warnings: Sequence[str]) -> list[str]:
    """The lines that stand beside a result on the terminal."""
    return [f"Assumed: {text}" for text in assumptions] + [f"Warning: {text}" for text in warnings]


def require_dense(linear: Linear) -> None:
    name, weights, bias = linear
    if weights.ndim != 2 or not weights.size:
        raise BadInput(f"{name} has weights of shape {weights.shape}, which is no dense layer")
    if bias is not None and bias.shape != weights.shape[:1]:
        raise BadInput(
            f"{name} has {len(weights)} units but a bias of shape {bias.shape}; "
            "weights must have the shape (out, in)"
        )


def relu_network(linears: Sequence[Linear]) -> Network:
    """The layers in this order, with ReLU between them, in float64."""
    if not linears:
        raise BadInput("it holds no linear layer")
    for linear in linears:
        require_dense(linear)
    require_small([linear.weights.shape for linear in linears])
    layers: list[Layer] = []
    for name, stored_weights, stored_bias in linears:
        weights = as_floats(stored_weights)
        bias = np.zeros(len(weights)) if stored_bias is None else as_floats(stored_bias)
        if layers and weights.shape[1] != layers[-1].outputs:
            raise BadInput(
                f"{name} takes {weights.shape[1]} inputs but is given {layers[-1].outputs}"
            )
        for numbers in (weights, bias):
            if np.isnan(numbers).any():
                raise BadInput(f"{name} holds NaN")
            if np.isinf(numbers).any():
                raise BadInput(f"{name} holds {numbers[np.isinf(numbers)][0]}")
        layers.append(Layer.from_dense(weights, bias))
    return Network(get_activation("relu", "float64"), layers)
