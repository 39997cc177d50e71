"""Mirror images of an activation. Rounding is symmetric, so their networks differ in signs."""

import re
from typing import NamedTuple

from fpcheck.reference.activations import RoundedActivation, get_activation
from fpcheck.reference.networks.network import Layer, Network


class Mirror(NamedTuple):
    """The activation outer·σ(inner·x), where both signs are 1 or -1."""

    original: RoundedActivation
    inner: int
    outer: int

    def image(self) -> RoundedActivation:
        if self.inner == self.outer == 1:
            return self.original
        body, *declarations = self.original.definition.formula.split(";")
        body = re.sub(r"\bx\b", "(-x)", body) if self.inner < 0 else body
        parts = [f"-({body})" if self.outer < 0 else body]
        for quantity, point, number in re.findall(r"(\w+)([^=;]*)=([^;]*)", ";".join(declarations)):
            sign = self.outer * (self.inner if quantity == "slope" else 1)
            parts.append(f"{quantity}({self.inner}*{point}) = {sign}*({number})")
        return get_activation("; ".join(parts), self.original.format)

    def turn_back(self, network: Network) -> Network:
        """From a network of the image, one of the original with equal values and gradients."""
        if self.inner == self.outer == 1:
            return network
        layers = []
        for index, layer in enumerate(network.layers):
            rows = self.inner if index < network.depth - 1 else 1
            weights = layer.weights * rows * (self.outer if index else 1)
            layers.append(
                Layer(layer.inputs, layer.indptr, layer.indices, weights, layer.bias * rows + 0.0)
            )
        return Network(self.original, layers)
