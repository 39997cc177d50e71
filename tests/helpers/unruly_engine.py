"""An engine that takes, at random, every liberty that a portable network must allow for."""

import numpy as np

ULPS_OFF = 8
TAILS = {"float16": 32, "bfloat16": 128, "float32": 128, "float64": 1024}


class UnrulyEngine:
    """Each sum is a random tree with the bias anywhere, and σ is off between its anchors.

    With `skips_roundings`, 16-bit values stay in float32 until the end of a pass. It asserts that
    nothing is infinite, not even the product of a gated σ's gradient and its pre-activation.
    """

    def __init__(self, activation, seed, *, flushes=True, skips_roundings=False):
        self.activation, self.format = activation, activation.format
        self.rng = np.random.default_rng(seed)
        self.flushes = flushes
        is_wide = skips_roundings and self.format.bits == 16
        self.dtype = np.float32 if is_wide else self.format.dtype
        self.is_identity = activation.at(0.5).value == 0.5
        self.is_gated = not self.is_identity and activation.at(4096.0).value > 1
        self.largest_pre_activation = 0.0

    def evaluate(self, network, x, upstream):
        with np.errstate(all="ignore"):
            values, passed = x, []
            for layer in network.layers[:-1]:
                pre = self._sums(layer, values)
                values, slopes = self._activate(pre)
                passed.append((pre, slopes))
            outputs = self._sums(network.layers[-1], values)
            gradients = self._sums(network.layers[-1].transposed, upstream)
            for layer, (pre, slopes) in zip(network.layers[-2::-1], passed[::-1], strict=True):
                if self.is_gated:
                    self._stored(gradients * pre)
                gradients = self._sums(layer.transposed, self._stored(gradients * slopes))
            return self.format.round(outputs), self.format.round(gradients)

    def _stored(self, numbers):
        numbers = numbers.astype(self.dtype).astype(float)
        assert np.isfinite(self.format.round(numbers)).all()
        if self.flushes:
            return np.where(np.abs(numbers) < 2.0**self.format.emin, 0.0, numbers)
        return numbers

    def _sums(self, layer, values):
        """The terms of each unit are shuffled, and then random neighbours are added."""
        counts = np.diff(layer.indptr)
        units = np.repeat(np.arange(layer.outputs), counts)
        units = np.concatenate([units, np.arange(layer.outputs)])
        products = self._stored(self._stored(layer.weights)[:, None] * values.T[layer.indices])
        biases = np.repeat(self._stored(layer.bias)[:, None], len(values), axis=1)
        order = np.lexsort([self.rng.random(len(units)), units])
        terms, units = np.concatenate([products, biases])[order], units[order]
        while len(units) > layer.outputs:
            left = np.arange(self.rng.integers(2), len(units) - 1, 2)
            left = left[(units[left] == units[left + 1]) & (self.rng.random(len(left)) < 0.8)]
            terms[left] = self._stored(terms[left] + terms[left + 1])
            terms, units = np.delete(terms, left + 1, axis=0), np.delete(units, left + 1)
        return terms.T

    def _activate(self, pre):
        fmt, tail = self.format, TAILS[self.format.name]
        self.largest_pre_activation = max(self.largest_pre_activation, np.abs(pre).max())
        rounded = fmt.round(pre)
        values, slopes = self.activation.value_and_derivative(np.clip(rounded, -tail, tail))
        values = np.where((pre > tail) & (slopes == 1), pre, values)
        is_anchor = (np.abs(pre) >= tail) | (pre == 0) | (self.is_identity & (pre > 0))

        def disturbed(numbers):
            errors = self.rng.choice([-ULPS_OFF, ULPS_OFF], pre.shape)
            moved = fmt.from_ordinals(fmt.ordinals(numbers) + errors)
            return self._stored(np.where(is_anchor, numbers, moved))

        return disturbed(values), disturbed(slopes)
