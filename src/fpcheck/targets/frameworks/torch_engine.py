"""PyTorch in eager mode: its own linear layers, activations and autograd."""

from functools import partial
from typing import Any

import torch
from torch.nn import functional

from fpcheck.reference import Network
from fpcheck.reference.arrays import Floats
from fpcheck.targets.devices import TorchDevice, fetch_tensor
from fpcheck.targets.frameworks import declaration

_SAME_NAME = "relu elu gelu leaky_relu relu6 selu celu softplus softsign mish hardswish hardsigmoid"
ACTIVATIONS = {name: getattr(functional, name) for name in _SAME_NAME.split()} | {
    "swish": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "sin": torch.sin,
}


class TorchEngine:
    """Processors with bfloat16 instructions flush subnormals, in the products that use them.

    With AVX-512 and without those, ∞ as the last term of a bfloat16 sum of odd length gives NaN.
    """

    formats: tuple[str, ...] = ("float16", "bfloat16", "float32", "float64")
    activations = tuple(ACTIVATIONS)
    arithmetic = declaration(formats) | declaration(
        ("bfloat16",), flushes_subnormals="sometimes", nan_from_infinity=True
    )

    def __init__(self, device: str | None = None) -> None:
        self._device = TorchDevice(device)
        if device is not None and torch.device(device).type == "mps":
            self.formats = tuple(name for name in self.formats if name != "float64")

    def _tensor(self, network: Network, values: Floats) -> Any:
        return self._device.put(values, network.format.name)

    def _outputs(self, network: Network, x: Any) -> Any:
        for index, layer in enumerate(network.layers):
            if index > 0:
                x = ACTIVATIONS[network.activation.name](x)
            weights, bias = self._tensor(network, layer.dense()), self._tensor(network, layer.bias)
            x = functional.linear(x, weights, bias)
        return x

    def forward(self, network: Network, x: Floats) -> Floats:
        return fetch_tensor(self._outputs(network, self._tensor(network, x)))

    def backward(self, network: Network, x: Floats, upstream: Floats) -> Floats:
        leaf = self._tensor(network, x).requires_grad_()
        self._outputs(network, leaf).backward(self._tensor(network, upstream))
        return fetch_tensor(leaf.grad)
