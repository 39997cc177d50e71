"""JAX, eagerly and under jit: its own matrix products, activations and autodiff."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import jax
import numpy as np

from fpcheck.reference import Network
from fpcheck.reference.arrays import Floats
from fpcheck.targets.devices import JaxDevice
from fpcheck.targets.frameworks import declaration

_CALLS_BETWEEN_CLEARING = 200
_SAME_NAME = "relu elu swish sigmoid tanh leaky_relu relu6 selu celu softplus mish"
ACTIVATIONS = {name: getattr(jax.nn, name) for name in _SAME_NAME.split()} | {
    "gelu": partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "softsign": jax.nn.soft_sign,
    "hardswish": jax.nn.hard_swish,
    "hardsigmoid": jax.nn.hard_sigmoid,
    "sin": jax.numpy.sin,
}


def _outputs(activation: str, layers: Any, x: Any) -> Any:
    for index, (weights, bias) in enumerate(layers):
        if index > 0:
            x = ACTIVATIONS[activation](x)
        x = jax.numpy.matmul(x, weights.T, precision="highest") + bias
    return x


def _gradients(activation: str, layers: Any, x: Any, upstream: Any) -> Any:
    _, pull_back = jax.vjp(partial(_outputs, activation, layers), x)
    (gradient,) = pull_back(upstream)
    return gradient


class JaxEngine:
    """Making one turns on jax's 64-bit types for the whole process."""

    formats = ("float16", "bfloat16", "float32", "float64")
    activations = tuple(ACTIVATIONS)
    arithmetic = declaration(formats, flushes_subnormals="sometimes") | declaration(("float16",))

    def __init__(self, device: str | None = None) -> None:
        jax.config.update("jax_enable_x64", True)
        self._device = JaxDevice(device)
        self._calls = count(1)
        self._outputs: Callable[..., Any] = _outputs
        self._gradients: Callable[..., Any] = _gradients

    def _run(self, function: Callable[..., Any], network: Network, *arrays: Floats) -> Floats:
        def on_device(values: Floats) -> Any:
            return self._device.put(values, network.format.name)

        if next(self._calls) % _CALLS_BETWEEN_CLEARING == 0:
            jax.clear_caches()  # it keeps the code for every shape, and each trial has new ones
        layers = [(on_device(layer.dense()), on_device(layer.bias)) for layer in network.layers]
        with self._device.as_default():
            result = function(network.activation.name, layers, *map(on_device, arrays))
        return np.asarray(result).astype(np.float64)

    def forward(self, network: Network, x: Floats) -> Floats:
        return self._run(self._outputs, network, x)

    def backward(self, network: Network, x: Floats, upstream: Floats) -> Floats:
        return self._run(self._gradients, network, x, upstream)


class JitEngine(JaxEngine):
    """XLA may keep a 16-bit intermediate in float32 when it fuses operations."""

    arithmetic = {  # noqa: RUF012
        name: declared | {"excess_precision": name in ("float16", "bfloat16")}
        for name, declared in JaxEngine.arithmetic.items()
    }

    def __init__(self, device: str | None = None) -> None:
        super().__init__(device)
        self._outputs = jax.jit(_outputs, static_argnums=0)
        self._gradients = jax.jit(_gradients, static_argnums=0)
