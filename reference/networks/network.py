"""Networks: sparse layers whose sums run in ascending column order."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations import RoundedActivation, get_activation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers, as_floats, frozen_copy
from fpcheck.reference.errors import BadInput

_MOST_CHECKED_AT_ONCE = 2**16  # weights and biases


def _frozen_integers(values: ArrayLike) -> Integers:
    copy = np.array(values, dtype=np.int64)
    copy.flags.writeable = False
    return copy


class Layer:
    """An affine map in CSR form. A weight that is left out is +0. Immutable."""

    def __init__(
        self,
        inputs: int,
        indptr: ArrayLike,
        indices: ArrayLike,
        weights: ArrayLike,
        bias: ArrayLike,
    ) -> None:
        self.inputs = inputs
        self.indptr = _frozen_integers(indptr)
        self.indices = _frozen_integers(indices)
        self.weights = frozen_copy(weights)
        self.bias = frozen_copy(bias)
        self._validate()

    def _validate(self) -> None:
        # The compiled kernels index without bounds checks, and rely on all of this.
        indptr, indices = self.indptr, self.indices
        if not indptr.ndim == indices.ndim == self.weights.ndim == self.bias.ndim == 1:
            raise BadInput("indptr, indices, weights and bias must be one-dimensional")
        if self.inputs < 1 or self.outputs < 1:
            raise BadInput("a layer needs at least one input and one unit")
        if len(indptr) != self.outputs + 1 or len(indices) != len(self.weights):
            raise BadInput("the lengths of indptr, indices, weights and bias do not agree")
        # On small arrays `count_nonzero` is several times as quick as `any`.
        falls = np.count_nonzero(indptr[1:] < indptr[:-1])
        if indptr[0] != 0 or indptr[-1] != len(indices) or falls:
            raise BadInput("indptr must rise from 0 to the number of weights")
        if np.count_nonzero(indices.view(np.uint64) >= self.inputs):  # so is a negative one
            raise BadInput(f"a column index is outside 0..{self.inputs - 1}")
        # The column may fail to rise only where a row starts.
        descents = (indices[1:] <= indices[:-1]).nonzero()[0] + 1
        if np.count_nonzero(indptr[indptr.searchsorted(descents)] != descents):
            raise BadInput("the columns of each row must ascend")

    @classmethod
    def from_dense(cls, weights: ArrayLike, bias: ArrayLike) -> "Layer":
        """From a matrix of shape (outputs, inputs). A weight of -0 is kept."""
        matrix = as_floats(weights)
        if matrix.ndim != 2:
            raise BadInput(f"weights must have shape (outputs, inputs), not {matrix.shape}")
        matrix = np.ascontiguousarray(matrix)
        kept = matrix.view(np.int64) != 0  # every weight but +0
        indptr = np.concatenate([[0], np.cumsum(np.count_nonzero(kept, axis=1))])
        columns = np.broadcast_to(np.arange(matrix.shape[1]), matrix.shape)
        return cls(matrix.shape[1], indptr, columns[kept], matrix[kept], bias)

    @property
    def outputs(self) -> int:
        return len(self.bias)

    def _rows(self) -> Integers:
        """The row of each stored weight."""
        return np.arange(self.outputs).repeat(self.indptr[1:] - self.indptr[:-1])

    def dense(self) -> Floats:
        """The weights as a matrix of shape (outputs, inputs)."""
        if len(self.weights) == self.outputs * self.inputs:
            return self.weights.reshape(self.outputs, self.inputs).copy()
        matrix = np.zeros((self.outputs, self.inputs))
        matrix[self._rows(), self.indices] = self.weights
        return matrix

    @cached_property
    def transposed(self) -> "Layer":
        """The map of the backward pass. Its bias is -0, which changes no sum."""
        order = self.indices.argsort(kind="stable")
        # It is valid because this layer is. Checking it would take longer than a small pass does.
        layer = Layer.__new__(Layer)
        layer.inputs = self.outputs
        layer.indptr = np.bincount(self.indices + 1, minlength=self.inputs + 1).cumsum()
        layer.indices = self._rows()[order]
        layer.weights = self.weights[order]
        layer.bias = np.full(self.inputs, -0.0)
        for array in (layer.indptr, layer.indices, layer.weights, layer.bias):
            array.setflags(write=False)
        return layer

    def __repr__(self) -> str:
        if self.inputs * self.outputs > 10_000:
            return f"<Layer {self.inputs} -> {self.outputs}, {len(self.weights)} weights>"
        return f"Layer.from_dense({self.dense().tolist()}, {self.bias.tolist()})"


class Network:
    """Layers with one rounded activation between them and none after the last. Immutable."""

    def __init__(self, activation: RoundedActivation, layers: Sequence[Layer]) -> None:
        self.activation = activation
        self.layers = tuple(layers)
        if not self.layers:
            raise BadInput("a network needs at least one layer")
        width, has_own_numbers = self.inputs, self._is_small_and_of_its_format()
        for index, layer in enumerate(self.layers):
            if layer.inputs != width:
                raise BadInput(f"layer {index} takes {layer.inputs} inputs but is given {width}")
            if not has_own_numbers and (foreign := self._foreign_numbers([layer])).size:
                raise BadInput(f"layer {index} holds {foreign[0]}, no finite {self.format} value")
            width = layer.outputs

    def _foreign_numbers(self, layers: Sequence[Layer]) -> Floats:
        numbers = np.concatenate([part for layer in layers for part in (layer.weights, layer.bias)])
        return as_floats(numbers[~(np.isfinite(numbers) & self.format.contains(numbers))])

    def _is_small_and_of_its_format(self) -> bool:
        """Small layers are quicker to check all at once."""
        is_small = self.stored_weights + self.units <= _MOST_CHECKED_AT_ONCE
        return is_small and not self._foreign_numbers(self.layers).size

    @property
    def format(self) -> Format:
        return self.activation.format

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    @property
    def units(self) -> int:
        return sum(layer.outputs for layer in self.layers)

    @property
    def stored_weights(self) -> int:
        return sum(len(layer.weights) for layer in self.layers)

    def cast(self, fmt: Format) -> "Network":
        """This network with every weight and bias rounded into another format."""
        layers = []
        for index, layer in enumerate(self.layers):
            numbers = np.concatenate([layer.weights, layer.bias])
            too_large = numbers[~np.isfinite(fmt.round(numbers))]
            if too_large.size:
                raise BadInput(f"layer {index} holds {too_large[0]}, which overflows {fmt}")
            weights, bias = fmt.round(layer.weights), fmt.round(layer.bias)
            layers.append(Layer(layer.inputs, layer.indptr, layer.indices, weights, bias))
        return Network(get_activation(self.activation.name, fmt), layers)

    def as_inputs(self, x: ArrayLike) -> Floats:
        """`x` as a checked (batch, inputs) array of values of the format."""
        return self._as_batch(x, "x", self.inputs)

    def as_upstream(self, upstream: ArrayLike, x: Floats) -> Floats:
        """`upstream` as a checked (batch, outputs) array to go with the inputs `x`."""
        batch = self._as_batch(upstream, "upstream", self.outputs)
        if len(batch) != len(x):
            raise BadInput(f"x has {len(x)} rows but upstream has {len(batch)}")
        return batch

    def _as_batch(self, values: ArrayLike, name: str, width: int) -> Floats:
        batch = as_floats(values)
        if batch.ndim != 2 or batch.shape[1] != width:
            raise BadInput(f"{name} must have shape (batch, {width}), not {batch.shape}")
        return self.format.require(batch, name)

    def __repr__(self) -> str:
        return f"Network({self.activation!r}, {list(self.layers)})"
