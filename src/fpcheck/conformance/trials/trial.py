"""A trial: one network with its inputs and upstream gradients. And its form in a JSON file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from fpcheck.harness.documents import validated
from fpcheck.harness.hex_text import matrix_text, read_matrix, row_text
from fpcheck.reference import BadInput, Layer, Network, RoundedActivation, get_activation
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats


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

        network = Network(activation, [Layer.from_dense(*map(finite, it)) for it in layers])
        return cls(network, fmt.round(x), fmt.round(upstream))

    @property
    def widths(self) -> list[int]:
        return [self.network.inputs, *(layer.outputs for layer in self.network.layers)]

    @property
    def weights(self) -> int:
        """How many there are, zeros included."""
        return sum(layer.inputs * layer.outputs for layer in self.network.layers)

    @property
    def non_zeros(self) -> int:
        stored = (it for layer in self.network.layers for it in (layer.weights, layer.bias))
        return sum(int(np.count_nonzero(it)) for it in (self.x, self.upstream, *stored))

    def result_shape(self, direction: Direction) -> tuple[int, int]:
        return len(self.x), self.widths[-1 if direction == "forward" else 0]

    def describe(self) -> str:
        widths = (
            self.widths if len(self.widths) <= 8 else [*self.widths[:6], "...", self.widths[-1]]
        )
        name = f", {self.network.activation.name}" * (self.network.depth > 1)
        return f"widths {'-'.join(map(str, widths))}{name}, batch {len(self.x)}"

    def as_json(self) -> dict[str, Any]:
        layers = [
            {"weights": matrix_text(it.dense()), "bias": row_text(it.bias)}
            for it in self.network.layers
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
                Layer.from_dense(read_matrix(it.weights), read_matrix([it.bias])[0])
                for it in stored.layers
            ]
            network = Network(get_activation(stored.activation, stored.format), layers)
            x = network.as_inputs(read_matrix(stored.x))
            return cls(network, x, network.as_upstream(read_matrix(stored.upstream), x))
        except BadInput:
            raise
        except (ValueError, OverflowError) as error:  # of a row's text
            raise BadInput(f"a trial is malformed: {error}") from None
