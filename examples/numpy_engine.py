"""An engine around NumPy's matmul, and one with a bug, for the tutorial."""

import numpy as np


class Engine:
    """float16 values, with sums kept in float32, in whatever order the matmul takes."""

    formats = ["float16"]
    arithmetic = {"accumulator": "float32", "order": "unspecified"}

    def matmul(self, a, b):
        return a.astype(np.float32) @ b.astype(np.float32)

    def pre_activations(self, network, x):
        sums = []
        for layer in network.layers:
            values = network.activation.value(sums[-1]) if sums else x
            total = self.matmul(values, layer.dense().T) + layer.bias.astype(np.float32)
            sums.append(network.format.round(total))
        return sums

    def forward(self, network, x):
        return self.pre_activations(network, x)[-1]

    def backward(self, network, x, upstream):
        hidden = self.pre_activations(network, x)[:-1]
        for layer in reversed(network.layers):
            upstream = network.format.round(self.matmul(upstream, layer.dense()))
            if hidden:
                slopes = network.activation.derivative(hidden.pop())
                upstream = network.format.round(upstream * slopes)
        return upstream


class ForgetsTheTail(Engine):
    """It works in tiles of 64 terms, and leaves out a last tile that is not full."""

    def matmul(self, a, b):
        terms = len(b)
        if terms > 64:
            terms -= terms % 64
        return super().matmul(a[:, :terms], b[:terms])
