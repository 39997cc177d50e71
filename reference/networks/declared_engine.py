"""The engine that runs any fully specified arithmetic, bit for bit, in plain NumPy."""

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic, Direction
from fpcheck.reference.accumulation.orders import is_in_lane_or_block, paths
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import near_fma, near_product, near_sum
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.errors import BadInput
from fpcheck.reference.networks.network import Layer, Network


def flushed(fmt: Format, values: Floats) -> Floats:
    zeros = np.copysign(0, values) if fmt.has_negative_zero else 0.0
    return np.where(np.abs(values) < 2.0**fmt.emin, zeros, values)


class DeclaredEngine:
    """An engine plug-in for an `Arithmetic`, by default that of the theorems. σ is exact."""

    def __init__(self, arithmetic: Arithmetic | None = None) -> None:
        self.arithmetic = arithmetic or Arithmetic()

    def forward(self, network: Network, x: ArrayLike) -> Floats:
        """(batch, inputs) -> (batch, outputs)."""
        values = self.hidden(network, network.as_inputs(x))[1][-1]
        return self.sums(network.format, "forward", network.layers[-1], values)

    def backward(self, network: Network, x: ArrayLike, upstream: ArrayLike) -> Floats:
        """(batch, inputs) and (batch, outputs) -> (batch, inputs)."""
        x = network.as_inputs(x)
        gradient, pre = network.as_upstream(upstream, x), self.hidden(network, x)[0]
        for layer in network.layers[:0:-1]:
            gradient = self._step_back(
                network.format, layer, gradient, self._slopes(network, pre.pop())
            )
        return self.sums(network.format, "backward", network.layers[0].transposed, gradient)

    def hidden(self, network: Network, x: Floats) -> tuple[list[Floats], list[Floats]]:
        """The pre-activations of the hidden layers, and the inputs of all layers."""
        pre, inputs = [], [x]
        for layer in network.layers[:-1]:
            pre.append(self.sums(network.format, "forward", layer, inputs[-1]))
            inputs.append(self._values(network, pre[-1]))
        return pre, inputs

    def _values(self, network: Network, pre: Floats) -> Floats:
        fmt = network.format
        return self._store(fmt, fmt, network.activation.value(self._load(fmt, pre)))

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        fmt = network.format
        return self._store(fmt, fmt, network.activation.derivative(self._load(fmt, pre)))

    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        gradient = self._load(fmt, self.sums(fmt, "backward", layer.transposed, gradient))
        return self._store(fmt, fmt, near_product(fmt, gradient, self._load(fmt, slopes)))

    def _round(self, fmt: Format, values: Floats) -> Floats:
        return fmt.round(values)

    def _fuse(self, fmt: Format, a: Floats, b: Floats, c: Floats) -> Floats:
        return near_fma(fmt, a, b, c)

    def _load(self, fmt: Format, values: Floats) -> Floats:
        flushes = self.arithmetic.flushes_subnormals in (True, "inputs")
        return flushed(fmt, values) if flushes else values

    def _store(self, fmt: Format, into: Format, values: Floats) -> Floats:
        """Round into the network's format `fmt`, or into an accumulator."""
        if self.arithmetic.saturates and into == fmt:
            values = np.clip(values, -fmt.largest, fmt.largest)
        values = self._round(into, values)
        flushes = self.arithmetic.flushes_subnormals in (True, "outputs")
        return flushed(into, values) if flushes else values

    def _add(self, fmt: Format, wide: Format, a: Floats, b: Floats) -> Floats:
        return self._store(fmt, wide, near_sum(wide, self._load(wide, a), self._load(wide, b)))

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        """One layer on (batch, inputs) values."""
        rules = self.arithmetic.for_sum(direction, layer.inputs, len(values))
        if not rules.fixes_sums:
            raise BadInput("the declared arithmetic leaves a sum open, so no one result is right")
        wide, bias = rules.accumulator_for(fmt), self._load(fmt, layer.bias)
        total = self._inner_sums(fmt, rules, layer, self._load(fmt, values).T).T
        if direction == "forward" and rules.bias == "after-rounding":
            total = self._add(fmt, fmt, self._store(fmt, fmt, total), bias)
        elif direction == "forward" and rules.bias == "last":
            total = self._add(fmt, wide, total, bias)
        return self._store(fmt, fmt, total)

    def _inner_sums(self, fmt: Format, rules: Arithmetic, layer: Layer, values: Floats) -> Floats:
        """(inputs, batch) -> (outputs, batch), in the accumulator."""
        units = np.arange(layer.outputs)
        # Where a sum can underflow, the place of a zero term decides the sign of a zero result.
        if rules.fma or rules.flushes_subnormals:
            rows, columns = np.indices((layer.outputs, layer.inputs)).reshape(2, -1)
            weights = layer.dense().ravel()
        else:
            rows = np.repeat(units, np.diff(layer.indptr))
            columns, weights = layer.indices, layer.weights
        left_out = _left_out(values, rows, columns, layer.outputs)
        order = paths(rules.order, layer.inputs)
        keys, factors = np.column_stack([rows, 2 * order[columns]]), values[columns]
        if rules.bias in ("first", "after-first-block"):
            path = 2 * order[np.lexsort(order.T[::-1])[0]]
            path[-1 if rules.bias == "first" else 0] += -1 if rules.bias == "first" else 1
            keys = np.vstack([keys, np.column_stack([units, np.tile(path, (len(units), 1))])])
            weights = np.append(weights, layer.bias)
            factors = np.vstack([factors, np.ones((len(units), values.shape[1]))])
        if len(keys):
            ranks = np.lexsort(keys.T[::-1])
            weights = self._load(fmt, weights)[ranks, None]
            rows, totals = self._reduce(fmt, rules, keys[ranks], weights, factors[ranks])
            left_out[rows] += totals
        return left_out

    def _reduce(
        self, fmt: Format, rules: Arithmetic, keys: Integers, weights: Floats, factors: Floats
    ) -> tuple[Integers, Floats]:
        """Add up terms with sorted keys (row, path), one digit at a time. Returns rows and sums."""
        wide = rules.accumulator_for(fmt)
        into = fmt if rules.rounds_products else wide

        def product(places: Integers | slice) -> Floats:
            return self._store(fmt, into, near_product(into, weights[places], factors[places]))

        fuses = rules.fma and not rules.rounds_products
        factors = factors if fuses else product(slice(None))
        for digits in reversed(range(1, keys.shape[1])):
            starts = np.flatnonzero(np.diff(keys[:, :digits], axis=0, prepend=-2).any(axis=1))
            lengths = np.diff(starts, append=len(keys))
            is_chain = lengths > 1
            if fuses and digits == keys.shape[1] - 1:
                is_chain |= is_in_lane_or_block(rules.order, keys[starts, 1])
            chains = starts[is_chain][np.argsort(-lengths[is_chain])]  # longest first
            total = product(chains) if fuses else factors[chains]
            going = len(lengths) - np.cumsum(np.bincount(lengths))
            for step in range(1, lengths.max()):
                terms, so_far = chains[: going[step]] + step, total[: going[step]]
                if fuses:
                    operands = (self._load(wide, it) for it in (factors[terms], so_far))
                    so_far[:] = self._store(fmt, wide, self._fuse(wide, weights[terms], *operands))
                else:
                    so_far[:] = self._add(fmt, wide, so_far, factors[terms])
            weights[chains], factors[chains] = 1.0, total
            keys, weights, factors = keys[starts], weights[starts], factors[starts]
        return keys[:, 0], product(slice(None)) if fuses else factors


def _left_out(values: Floats, rows: Integers, columns: Integers, outputs: int) -> Floats:
    """The sum of 0⊗value over the weights that are not listed: NaN, +0, or the neutral -0."""

    def any_left_out(marked: Mask) -> Mask:
        listed = np.zeros((len(columns) + 1, marked.shape[1]), np.int32)
        np.cumsum(marked[columns], axis=0, out=listed[1:])
        listed = np.diff(listed[np.searchsorted(rows, np.arange(outputs + 1))], axis=0)
        return np.asarray(listed < marked.sum(axis=0))

    zeros = np.where(any_left_out(~np.signbit(values)), 0.0, -0.0)
    return np.where(any_left_out(~np.isfinite(values)), np.nan, zeros)
