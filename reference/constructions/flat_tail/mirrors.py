"""Mirror images of an activation. Rounding is symmetric, so their networks differ in signs."""

import re
from typing import NamedTuple

from fpcheck.reference.activations import RoundedActivation, get_activation
from fpcheck.reference.networks.network import Layer, Network

_DECLARATION = re.compile(r"(?P<quantity>\w+)(?P<point>[^=;]*)=(?P<number>[^;]*)")


class Mirror(NamedTuple):
    """The activation outer·σ(inner·x), where both signs are 1 or -1."""

    original: RoundedActivation
    inner: int
    outer: int

    def image(self) -> RoundedActivation:
        if self.inner == self.outer == 1:
            return self.original
        body, _, declarations = self.original.definition.formula.partition(";")
        if self.inner < 0:
            body = re.sub(r"\bx\b", "(-x)", body)
        if self.outer < 0:
            body = f"-({body})"
        parts = [body]
        for quantity, point, number in _DECLARATION.findall(declarations):
            sign = self.outer * self.inner if quantity == "slope" else self.outer
            parts.append(f"{quantity}({self.inner}*{point}) = {sign}*({number})")
        return get_activation("; ".join(parts), self.original.format)

    def turn_back(self, network: Network) -> Network:
        """From a network of the image, one of the original with equal values and gradients."""
        if self.inner == self.outer == 1:
            return network
        layers = []
        for index, layer in enumerate(network.layers):
            # `inner` scales what goes into an activation, and `outer` what comes out of one.
            sum_sign = self.inner if index < network.depth - 1 else 1
            input_sign = self.outer if index > 0 else 1
            weights = layer.weights * sum_sign * input_sign
            bias = layer.bias * sum_sign + 0.0
            layers.append(Layer(layer.inputs, layer.indptr, layer.indices, weights, bias))
        return Network(self.original, layers)
