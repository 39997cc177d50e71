"""The engine that runs any fully specified arithmetic, bit for bit.

It walks the layers. Their dot products are in `accumulation`.
"""

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic, Direction
from fpcheck.reference.accumulation.dot_products import finish_sums, inner_sums
from fpcheck.reference.accumulation.stacks import Stack
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import near_fma
from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput
from fpcheck.reference.networks.network import Layer, Network


class DeclaredEngine:
    """An engine plug-in for an `Arithmetic`, by default that of the theorems.

    The activation and its derivative are correctly rounded.
    """

    def __init__(self, arithmetic: Arithmetic | None = None) -> None:
        self.arithmetic = arithmetic or Arithmetic()

    def forward(self, network: Network, x: ArrayLike) -> Floats:
        """(batch, inputs) -> (batch, outputs)."""
        _, layer_inputs = self.hidden(network, network.as_inputs(x))
        return self.sums(network.format, "forward", network.layers[-1], layer_inputs[-1])

    def backward(self, network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
        """(batch, inputs) and (batch, outputs) -> (batch, inputs)."""
        x = network.as_inputs(x)
        gradient = network.as_upstream(upstream, x)
        pre_activations, _ = self.hidden(network, x)
        for layer in reversed(network.layers[1:]):
            slopes = self._slopes(network, pre_activations.pop())
            gradient = self._step_back(network.format, layer, gradient, slopes)
        return self.sums(network.format, "backward", network.layers[0].transposed, gradient)

    def hidden(self, network: Network, x: Floats) -> tuple[list[Floats], list[Floats]]:
        """The pre-activations of the hidden layers, and the inputs of all layers."""
        pre_activations, layer_inputs = [], [x]
        for layer in network.layers[:-1]:
            pre = self.sums(network.format, "forward", layer, layer_inputs[-1])
            pre = self._in_format(network.format, pre)
            pre_activations.append(pre)
            layer_inputs.append(self._values(network, pre))
        return pre_activations, layer_inputs

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        """One layer on (batch, inputs) values. The results are in the declared output format."""
        rules = self.arithmetic.for_sum(direction, layer.inputs, len(values))
        if not rules.fixes_sums:
            raise BadInput("the declared arithmetic leaves a sum open, so no one result is right")
        steps = self._steps(fmt)
        sums = self._inner_sums(fmt, rules, layer, steps.load_factors(rules, values).T).T
        return finish_sums(steps, rules, sums, layer.bias if direction == "forward" else None)

    def _steps(self, fmt: Format) -> Steps:
        return Steps(format=fmt, arithmetic=self.arithmetic, round=self._round, fuse=self._fuse)

    def _in_format(self, fmt: Format, sums: Floats) -> Floats:
        """Sums that go on to an activation or a slope are brought back to the network's format."""
        return sums if self.arithmetic.output is None else self._steps(fmt).store(fmt, sums)

    # The models of faulty engines in `conformance.causes` each override one of the methods below.

    def _inner_sums(self, fmt: Format, rules: Arithmetic, layer: Layer, values: Floats) -> Floats:
        """(inputs, batch) -> (outputs, batch), in the accumulator."""
        steps = self._steps(fmt)
        bias = np.broadcast_to(layer.bias[:, None], (layer.outputs, values.shape[1]))
        if not rules.is_split and rules.block_size is None:
            return inner_sums(steps, rules, layer, values, bias)
        from fpcheck.reference.accumulation.dense_sums import dense_sums  # which imports numba

        weights = steps.load_factors(rules, layer.dense())
        stack = Stack(a=weights[None], b=values[None], c=bias[None])
        sums: Floats = dense_sums(steps, rules, stack)[0]
        return sums

    def _values(self, network: Network, pre: Floats) -> Floats:
        """The activation at each pre-activation."""
        fmt, steps = network.format, self._steps(network.format)
        return steps.store(fmt, network.activation.value(steps.load(fmt, pre)))

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        """The activation's derivative at each pre-activation."""
        fmt, steps = network.format, self._steps(network.format)
        return steps.store(fmt, network.activation.derivative(steps.load(fmt, pre)))

    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        """The gradient, taken back through a layer and the activation before it."""
        steps = self._steps(fmt)
        gradient = self._in_format(fmt, self.sums(fmt, "backward", layer.transposed, gradient))
        return steps.multiply(fmt, steps.load(fmt, gradient), steps.load(fmt, slopes))

    def _round(self, fmt: Format, values: Floats) -> Floats:
        return fmt.round(values)

    def _fuse(self, fmt: Format, a: Floats, b: Floats, c: Floats) -> Floats:
        """A float64 that rounds into the format as a·b + c does."""
        return near_fma(fmt, a, b, c)
