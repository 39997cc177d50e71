"""The engine that runs any fully specified arithmetic, bit for bit, in plain NumPy.

It walks the layers. Their dot products are in `accumulation.dot_products`.
"""

from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic, Direction
from fpcheck.reference.accumulation.dot_products import finish_sums, inner_sums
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
            pre_activations.append(pre)
            layer_inputs.append(self._values(network, pre))
        return pre_activations, layer_inputs

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        """One layer on (batch, inputs) values."""
        rules = self.arithmetic.for_sum(direction, layer.inputs, len(values))
        if not rules.fixes_sums:
            raise BadInput("the declared arithmetic leaves a sum open, so no one result is right")
        steps = self._steps(fmt)
        sums = self._inner_sums(fmt, rules, layer, steps.load(fmt, values).T).T
        return finish_sums(steps, rules, sums, layer.bias if direction == "forward" else None)

    def _steps(self, fmt: Format) -> Steps:
        return Steps(format=fmt, arithmetic=self.arithmetic, round=self._round, fuse=self._fuse)

    # The models of faulty engines in `conformance.causes` each override one of the methods below.

    def _inner_sums(self, fmt: Format, rules: Arithmetic, layer: Layer, values: Floats) -> Floats:
        """(inputs, batch) -> (outputs, batch), in the accumulator."""
        return inner_sums(self._steps(fmt), rules, layer, values)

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
        gradient = self.sums(fmt, "backward", layer.transposed, gradient)
        return steps.multiply(fmt, steps.load(fmt, gradient), steps.load(fmt, slopes))

    def _round(self, fmt: Format, values: Floats) -> Floats:
        return fmt.round(values)

    def _fuse(self, fmt: Format, a: Floats, b: Floats, c: Floats) -> Floats:
        """A float64 that rounds into the format as a·b + c does."""
        return near_fma(fmt, a, b, c)
