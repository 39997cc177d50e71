"""A trial: one network with its inputs and upstream gradients. And its form in a JSON file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from fpcheck.harness.documents import validated
from fpcheck.harness.hex_text import matrix_text, read_matrix, row_text
from fpcheck.reference import BadInput, Layer, Network, RoundedActivation, get_activation
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import storable
from fpcheck.reference.arrays import Floats, Integers


class _StoredLayer(msgspec.Struct):
    weights: list[str]
    bias: str


class _Stored(msgspec.Struct):
    format: str
    activation: str
    layers: list[_StoredLayer]
    x: list[str]
    upstream: list[str]


class Trial(NamedTuple):
    """`x` is (batch, inputs). `upstream` is the (batch, outputs) gradient of the backward pass."""

    network: Network
    x: Floats
    upstream: Floats

    @classmethod
    def of(
        cls,
        activation: RoundedActivation,
        layers: Sequence[tuple[Floats, Floats]],
        x: Floats,
        upstream: Floats,
    ) -> "Trial":
        """From dense (weights, bias) pairs. Every number is rounded, and weights stay finite."""
        fmt = activation.format

        def finite(values: Floats) -> Floats:
            return fmt.round(np.clip(np.nan_to_num(values), -fmt.largest, fmt.largest))

        rounded = [Layer.from_dense(finite(weights), finite(bias)) for weights, bias in layers]
        network = Network(activation, rounded)
        return cls(network=network, x=storable(fmt, x), upstream=storable(fmt, upstream))

    @property
    def widths(self) -> list[int]:
        return [self.network.inputs, *(layer.outputs for layer in self.network.layers)]

    @property
    def weights(self) -> int:
        """How many there are, zeros included."""
        return sum(layer.inputs * layer.outputs for layer in self.network.layers)

    @property
    def non_zeros(self) -> int:
        arrays = [self.x, self.upstream]
        for layer in self.network.layers:
            arrays += [layer.weights, layer.bias]
        return sum(int(np.count_nonzero(array)) for array in arrays)

    def dense_parameters(self) -> list[Floats]:
        """The first layer's weights and its bias, then the second layer's, and so on."""
        return [array for layer in self.network.layers for array in (layer.dense(), layer.bias)]

    def with_rows(self, rows: Sequence[int] | Integers) -> "Trial":
        """The same network, on some rows of the batch."""
        return self._replace(x=self.x[rows], upstream=self.upstream[rows])

    def without_bias(self) -> "Trial":
        layers = [(layer.dense(), np.zeros(layer.outputs)) for layer in self.network.layers]
        return Trial.of(self.network.activation, layers, x=self.x, upstream=self.upstream)

    def result_shape(self, direction: Direction) -> tuple[int, int]:
        columns = self.network.outputs if direction == "forward" else self.network.inputs
        return len(self.x), columns

    def describe(self) -> str:
        widths = [str(width) for width in self.widths]
        if len(widths) > 8:
            widths[6:-1] = ["..."]
        parts = [f"widths {'-'.join(widths)}"]
        if self.network.depth > 1:
            parts.append(self.network.activation.name)
        return ", ".join([*parts, f"batch {len(self.x)}"])

    def as_json(self) -> dict[str, Any]:
        layers = [
            {"weights": matrix_text(layer.dense()), "bias": row_text(layer.bias)}
            for layer in self.network.layers
        ]
        return {
            "format": self.network.format.name,
            "activation": self.network.activation.name,
            "layers": layers,
            "x": matrix_text(self.x),
            "upstream": matrix_text(self.upstream),
        }

    @classmethod
    def from_json(cls, document: object) -> "Trial":
        stored = validated(document, _Stored, "a trial is malformed")
        try:
            layers = [
                Layer.from_dense(read_matrix(layer.weights), read_matrix([layer.bias])[0])
                for layer in stored.layers
            ]
            network = Network(get_activation(stored.activation, stored.format), layers)
            x = network.as_inputs(read_matrix(stored.x))
            upstream = network.as_upstream(read_matrix(stored.upstream), x)
            return cls(network=network, x=x, upstream=upstream)
        except BadInput:
            raise
        except (ValueError, OverflowError) as error:  # of a row's text
            raise BadInput(f"a trial is malformed: {error}") from None
