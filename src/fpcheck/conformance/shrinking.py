"""From a trial that fails to the smallest and plainest one that fails in the same way."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from fpcheck.conformance.checks import EngineUnderTest, Failure, check
from fpcheck.conformance.trials.fillings import Generator, LayerPass, exact_sums
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine, Network
from fpcheck.reference.arrays import Floats, same_bits

SECONDS = 15.0
_SECONDS_FOR_A_CRASH = 4.0  # each attempt costs a fresh process
_MANY = 32  # more terms, rows or numbers than this take too long to try one by one
_LEAST_FRESH_SIZE = 8  # rows and units of a fresh trial, so as to meet a fault that few sums show

Axis = int | Literal["batch"]  # the rows of the batch, or the units of `Trial.widths[axis]`
Simplification = Callable[[Floats], Floats]


class Shrunk(NamedTuple):
    """`is_least` is false if time ran out before the shape had stopped shrinking."""

    failure: Failure
    is_least: bool


def shrink(
    engine: EngineUnderTest, arithmetic: Arithmetic, failure: Failure, deadline: float = math.inf
) -> Shrunk:
    """Fewer layers, units and rows; then zeros, ones and short mantissas.

    It stops after `SECONDS`, or halfway to the deadline, which leaves time to name the cause.
    """
    if failure.kind == "hung":
        return Shrunk(failure=failure, is_least=False)
    now = time.monotonic()
    seconds = _SECONDS_FOR_A_CRASH if failure.kind == "crashed" else SECONDS
    shrinker = _Shrinker(engine, arithmetic, failure, now + min(seconds, (deadline - now) / 2))
    if failure.kind == "wrong":
        shrinker.try_each_layer_with_fresh_numbers()
        shrinker.shorten_sum_with_fresh_numbers()
    shrinker.shrink_shape()
    shrinker.set_numbers_to_zero()
    shrinker.shrink_shape()
    shrinker.simplify_numbers(_ones)
    for bits in (1, 2, 4):
        shrinker.simplify_numbers(partial(_truncated, bits=bits))
    shrinker.shrink_shape()
    return Shrunk(failure=shrinker.failure, is_least=shrinker.is_least)


class _Shrinker:
    """Holds the smallest failure so far. Each public method tries to improve on it."""

    def __init__(
        self, engine: EngineUnderTest, arithmetic: Arithmetic, failure: Failure, deadline: float
    ) -> None:
        self.failure = failure
        self.is_least = False
        self._engine = engine
        self._arithmetic = arithmetic
        self._deadline = deadline
        self._sizes_reached: set[tuple[Axis, int]] = set()

    @property
    def _trial(self) -> Trial:
        return self.failure.trial

    @property
    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def _adopt_if_failing(self, trial: Trial) -> bool:
        """Make the trial the smallest so far, if it fails in the same way."""
        if not self._has_time:
            return False
        verdict = check(self._engine, self._arithmetic, trial, [self.failure.direction])
        if isinstance(verdict, Failure) and verdict.kind == self.failure.kind:
            self.failure = verdict
            return True
        return False

    # Fresh numbers.

    def try_each_layer_with_fresh_numbers(self) -> None:
        """A fault of long sums may first show in a deep network. Try each layer's shape alone."""
        trial, rng = self._trial, np.random.default_rng(0)
        if trial.network.depth == 1:
            return
        for inputs, outputs in dict.fromkeys(pairwise(trial.widths)):
            shape = Shape(batch=len(trial.x), terms=inputs, units=outputs)
            if self.failure.direction == "backward":
                shape = shape.transposed()
            if shape.terms > _MANY and self._adopt_if_failing(self._fresh_trial(shape, rng)):
                return

    def shorten_sum_with_fresh_numbers(self) -> None:
        """Bisect a long sum's length on new numbers, since dropping terms moves all the others."""
        shape, rng = Shape.of(self._trial, self.failure.direction), np.random.default_rng(0)
        if self._trial.network.depth > 1 or shape.terms <= _MANY:
            return
        least, most = 1, shape.terms
        while least < most and self._has_time:
            middle = (least + most) // 2
            if self._adopt_if_failing(self._fresh_trial(shape._replace(terms=middle), rng)):
                most = middle
            else:
                least = middle + 1

    def _fresh_trial(self, shape: Shape, rng: Generator) -> Trial:
        layer = LayerPass(
            activation=self._trial.network.activation,
            arithmetic=self._arithmetic,
            direction=self.failure.direction,
            shape=shape.with_results_of_at_least(_LEAST_FRESH_SIZE),
        )
        return exact_sums(layer, rng)

    # The shape.

    def shrink_shape(self) -> None:
        """Drop rows, layers and units, until no more can go."""
        while True:
            before = self._trial
            self._shrink_axis("batch")
            for shallower in _with_fewer_layers(self._trial):
                if self._adopt_if_failing(shallower):
                    break
            for axis in range(len(self._trial.widths)):
                self._shrink_axis(axis)
            if self._trial is before:
                break
        if self._has_time:
            self.is_least = True

    def _size(self, axis: Axis) -> int:
        return len(self._trial.x) if axis == "batch" else self._trial.widths[axis]

    def _shrink_axis(self, axis: Axis) -> None:
        """Drop long slices, and then ever shorter ones.

        Their lengths are powers of two, which leave a remainder after whole tiles as it is.
        """
        size = self._size(axis)
        if size > _MANY and (axis, size) in self._sizes_reached:
            return
        for exponent in reversed(range((size - 1).bit_length())):
            self._drop_slices(axis, length=2**exponent)
        self._sizes_reached.add((axis, self._size(axis)))

    def _drop_slices(self, axis: Axis, length: int) -> None:
        """Try the slices of that length from the end, until several in a row have to stay."""
        misses = 0
        for stop in range(self._size(axis), 0, -length):
            size = self._size(axis)
            most_misses = 2 if size > _MANY else 8
            if misses >= most_misses or not self._has_time:
                return
            dropped = slice(max(stop - length, 0), stop)
            leaves_some = dropped.stop - dropped.start < size
            if leaves_some and self._adopt_if_failing(_without(self._trial, axis, dropped)):
                misses = 0
            else:
                misses += 1

    # The numbers.

    def set_numbers_to_zero(self) -> None:
        """Each number that goes may free others, so this repeats while many are left."""
        while True:
            before = self._trial.non_zeros
            self.simplify_numbers(np.zeros_like)
            left = self._trial.non_zeros
            if left <= _MANY or left == before:
                return

    def simplify_numbers(self, simplified: Simplification) -> None:
        for index, array in enumerate(_arrays_of(self._trial)):
            self._simplify_entries(simplified, index, 0, array.size)

    def _simplify_entries(
        self, simplified: Simplification, index: int, start: int, stop: int
    ) -> None:
        """Simplify a run of the entries of array number `index`, or else each half of the run."""
        if not self._has_time:
            return
        arrays = _arrays_of(self._trial)
        entries = arrays[index].flatten()
        replacement = simplified(entries[start:stop])
        if same_bits(entries[start:stop], replacement).all():
            return
        entries[start:stop] = replacement
        arrays[index] = entries.reshape(arrays[index].shape)
        if not self._adopt_if_failing(_with_arrays(self._trial, arrays)) and stop - start > 1:
            middle = (start + stop) // 2
            self._simplify_entries(simplified, index, start, middle)
            self._simplify_entries(simplified, index, middle, stop)


def _ones(values: Floats) -> Floats:
    """1 in place of every number but 0."""
    return np.where(values == 0, 0.0, 1.0)


def _truncated(values: Floats, bits: int) -> Floats:
    """The leading bits of each number."""
    fraction, exponent = np.frexp(values)
    return np.where(values == 0, 0.0, np.ldexp(np.trunc(fraction * 2**bits), exponent - bits))


def _arrays_of(trial: Trial) -> list[Floats]:
    return [trial.x, trial.upstream, *trial.dense_parameters()]


def _with_arrays(trial: Trial, arrays: list[Floats]) -> Trial:
    x, upstream, *parameters = arrays
    layers = list(zip(parameters[::2], parameters[1::2], strict=True))
    return Trial.of(trial.network.activation, layers, x=x, upstream=upstream)


def _without(trial: Trial, axis: Axis, dropped: slice) -> Trial:
    """The trial without some rows of the batch, or some units of one width."""
    if axis == "batch":
        return trial.with_rows(np.delete(np.arange(len(trial.x)), dropped))
    x, upstream = trial.x, trial.upstream
    weights = [layer.dense() for layer in trial.network.layers]
    biases = [layer.bias for layer in trial.network.layers]
    if axis == 0:
        x = np.delete(x, dropped, axis=1)
    else:  # the units are the outputs of the layer before
        weights[axis - 1] = np.delete(weights[axis - 1], dropped, axis=0)
        biases[axis - 1] = np.delete(biases[axis - 1], dropped)
    if axis == trial.network.depth:
        upstream = np.delete(upstream, dropped, axis=1)
    else:  # and the inputs of the layer after
        weights[axis] = np.delete(weights[axis], dropped, axis=1)
    layers = list(zip(weights, biases, strict=True))
    return Trial.of(trial.network.activation, layers, x=x, upstream=upstream)


def _with_fewer_layers(trial: Trial) -> Iterator[Trial]:
    """Runs of one layer, of two, and of all but one, fed what they had in the whole network."""
    network = trial.network
    if network.depth == 1:
        return
    inputs, upstreams = _inputs_and_upstreams_of_layers(trial)
    lengths = {length for length in (1, 2, network.depth - 1) if length < network.depth}
    for length in sorted(lengths):
        for start in range(network.depth - length + 1):
            part = Network(network.activation, network.layers[start : start + length])
            yield Trial(network=part, x=inputs[start], upstream=upstreams[start + length - 1])


def _inputs_and_upstreams_of_layers(trial: Trial) -> tuple[list[Floats], list[Floats]]:
    """What reaches each layer in the two passes, in the arithmetic of the theorems."""
    network, engine = trial.network, DeclaredEngine()
    pre_activations, inputs = engine.hidden(network, trial.x)
    upstreams = [trial.upstream]
    for index in reversed(range(1, network.depth)):
        transposed = network.layers[index].transposed
        sums = engine.sums(network.format, "backward", transposed, upstreams[0])
        slopes = network.activation.derivative(pre_activations[index - 1])
        with np.errstate(all="ignore"):
            upstreams.insert(0, network.format.round(sums * slopes))
    return inputs, upstreams
