"""A network under construction, to which units are added one by one."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.networks.network import Layer, Network

Term = tuple[int, float]  # a unit of the layer before, and its weight


@dataclass
class _GrowingLayer:
    """The arrays of a sparse `Layer`, while units are still being added."""

    indptr: "array[int]" = field(default_factory=lambda: array("q", [0]))
    indices: "array[int]" = field(default_factory=lambda: array("q"))
    weights: "array[float]" = field(default_factory=lambda: array("d"))
    biases: "array[float]" = field(default_factory=lambda: array("d"))


class Wiring:
    """Units in layers 1 to `depth`; layer 0 is the input. Sums run in the order of creation."""

    def __init__(self, activation: RoundedActivation, inputs: int, depth: int) -> None:
        self.activation, self.inputs, self.depth = activation, inputs, depth
        self._layers = [_GrowingLayer() for _ in range(depth)]

    def unit(self, layer: int, terms: Iterable[Term], bias: float) -> int:
        """Add a unit to a layer, and return its index there."""
        growing = self._layers[layer - 1]
        for source, weight in terms:
            growing.indices.append(source)
            growing.weights.append(weight)
        growing.indptr.append(len(growing.indices))
        growing.biases.append(bias + 0.0)
        return len(growing.biases) - 1

    def network(self) -> Network:
        """The finished network. A layer that nothing needed gets one idle unit."""
        layers, inputs = [], self.inputs
        for number, grown in enumerate(self._layers, start=1):
            if not grown.biases:
                self.unit(number, (), 0.0)
            layers.append(Layer(inputs, grown.indptr, grown.indices, grown.weights, grown.biases))
            inputs = len(grown.biases)
        return Network(self.activation, layers)
