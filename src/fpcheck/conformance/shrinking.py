"""From a trial that fails to the smallest and plainest one that fails in the same way."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import Failure, Subject, check
from fpcheck.conformance.trials.fillings import Blank, exact_sums
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine, Network
from fpcheck.reference.arrays import Floats, same_bits

SECONDS = 15.0
_SECONDS_OF_CRASHES = 4.0  # each costs a fresh process
_WIDE = 32
_ROOMY = 8  # rows and units, so that a fault which few sums show is met

Arrays = list[Floats]  # x, upstream, and then each layer's weights and bias


class Shrunk(NamedTuple):
    """`is_least` is false if time ran out before the shape had stopped shrinking."""

    failure: Failure
    is_least: bool


def _arrays(trial: Trial) -> Arrays:
    layers = trial.network.layers
    return [
        trial.x,
        trial.upstream,
        *(it for layer in layers for it in (layer.dense(), layer.bias)),
    ]


def _rebuilt(trial: Trial, arrays: Arrays) -> Trial:
    layers = list(zip(arrays[2::2], arrays[3::2], strict=True))
    return Trial.of(trial.network.activation, layers, *arrays[:2])


def _fewer_layers(trial: Trial) -> Iterator[Trial]:
    """Runs of one layer, of two, and of all but one, fed what they had in the whole network."""
    (network, x, upstream), engine = trial, DeclaredEngine()
    fmt, depth = network.format, network.depth
    if depth == 1:
        return
    (pre, inputs), upstreams = engine.hidden(network, x), [upstream]
    for layer, below in zip(network.layers[:0:-1], pre[::-1], strict=True):
        summed = engine.sums(fmt, "backward", layer.transposed, upstreams[0])
        with np.errstate(all="ignore"):
            upstreams.insert(0, fmt.round(summed * network.activation.derivative(below)))
    for length in sorted({1, 2, depth - 1} & set(range(1, depth))):
        for start in range(depth - length + 1):
            part = Network(network.activation, network.layers[start : start + length])
            yield Trial(part, inputs[start], upstreams[start + length - 1])


def _without(trial: Trial, boundary: int | None, gone: slice) -> Trial:
    """Without some rows of the batch, or else some units between two layers."""
    arrays, last = _arrays(trial), trial.network.depth
    if boundary is None:
        cuts = [(0, 0), (1, 0)]
    else:
        cuts = [(2 * boundary, 0), (2 * boundary + 1, 0)] if boundary else [(0, 1)]
        cuts.append((2 * boundary + 2, 1) if boundary < last else (1, 1))
    for place, axis in cuts:
        arrays[place] = np.delete(arrays[place], gone, axis)
    return _rebuilt(trial, arrays)


def _short(bits: int) -> Callable[[Floats], Floats]:
    def cut(values: Floats) -> Floats:
        fraction, exponent = np.frexp(values)
        return np.asarray(np.ldexp(np.trunc(fraction * 2**bits), exponent - bits))

    return cut


class _Shrinker:
    def __init__(
        self, subject: Subject, arithmetic: Arithmetic, failure: Failure, deadline: float
    ) -> None:
        self.subject, self.arithmetic, self.failure = subject, arithmetic, failure
        self.stuck: set[tuple[int | None, int]] = set()
        self.deadline, self.is_least = deadline, False

    @property
    def trial(self) -> Trial:
        return self.failure.trial

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def takes(self, trial: Trial) -> bool:
        found = self.has_time and check(
            self.subject, self.arithmetic, trial, [self.failure.direction]
        )
        if is_alike := isinstance(found, Failure) and found.kind == self.failure.kind:
            self.failure = found
        return is_alike

    def drop(self, boundary: int | None) -> None:
        """Runs of halving length, from the end. A wide fault would take too long one by one."""

        def size() -> int:
            return len(self.trial.x) if boundary is None else self.trial.widths[boundary]

        if size() > _WIDE and (boundary, size()) in self.stuck:
            return
        run = 1 << (size() - 1).bit_length() >> 1  # a power of two keeps remainders as they are
        while run and self.has_time:
            stop, misses = size(), 0
            while self.has_time and stop > 0 and misses < (2 if size() > _WIDE else 8):
                gone = slice(max(stop - run, 0), stop)
                taken = stop - gone.start < size() and self.takes(
                    _without(self.trial, boundary, gone)
                )
                stop, misses = gone.start, 0 if taken else misses + 1
            run //= 2
        self.stuck.add((boundary, size()))

    def simplify(
        self, place: int, plainer: Callable[[Floats], Floats], start: int, stop: int
    ) -> None:
        """Make a run of one array's entries plainer, or else its halves."""
        if not self.has_time:
            return
        arrays = _arrays(self.trial)
        flat = arrays[place].flatten()
        now = flat[start:stop].copy()
        flat[start:stop] = (
            np.where(now == 0, 0, plainer(now)) if plainer is not np.zeros_like else 0
        )
        if same_bits(now, flat[start:stop]).all():
            return
        arrays[place] = flat.reshape(arrays[place].shape)
        if not self.takes(_rebuilt(self.trial, arrays)) and stop - start > 1:
            self.simplify(place, plainer, start, (start + stop) // 2)
            self.simplify(place, plainer, (start + stop) // 2, stop)

    def simplify_all(self, plainer: Callable[[Floats], Floats]) -> None:
        for place, array in enumerate(_arrays(self.trial)):
            self.simplify(place, plainer, 0, array.size)

    def clear(self) -> None:
        """Set numbers to 0. Each one that goes may free others, so a crowded trial goes again."""
        while True:
            before = self.trial.non_zeros
            self.simplify_all(np.zeros_like)
            if not _WIDE < self.trial.non_zeros < before:
                return

    def one_layer_afresh(self) -> None:
        """A fault of sums may show through a hidden layer first. Try each layer's shape alone."""
        trial, direction, rng = self.trial, self.failure.direction, np.random.default_rng(0)
        if trial.network.depth == 1 or self.failure.kind != "wrong":
            return
        for inputs, outputs in dict.fromkeys(pairwise(trial.widths)):
            terms, units = (inputs, outputs) if direction == "forward" else (outputs, inputs)
            shape = Shape(max(len(trial.x), _ROOMY), terms, max(units, _ROOMY))
            blank = Blank(trial.network.activation, self.arithmetic, direction, shape)
            if terms > _WIDE and self.takes(exact_sums(blank, rng)):
                return

    def shorten_afresh(self) -> None:
        """Bisect a long sum's length on new numbers, since dropping terms moves all the others."""
        trial, direction = self.trial, self.failure.direction
        batch, most, units = Shape.of(trial, direction)
        if trial.network.depth > 1 or most <= _WIDE or self.failure.kind != "wrong":
            return
        rng, least = np.random.default_rng(0), 1
        while least < most and self.has_time:
            shape = Shape(max(batch, _ROOMY), (least + most) // 2, max(units, _ROOMY))
            blank = Blank(trial.network.activation, self.arithmetic, direction, shape)
            if self.takes(exact_sums(blank, rng)):
                most = shape.terms
            else:
                least = shape.terms + 1

    def shrink_shape(self) -> None:
        before = None
        while before != (before := (self.trial.widths, len(self.trial.x))):
            self.drop(None)
            any(map(self.takes, _fewer_layers(self.trial)))
            for boundary in range(self.trial.network.depth + 1):
                self.drop(boundary)
        self.is_least = self.is_least or self.has_time


def shrink(
    subject: Subject, arithmetic: Arithmetic, failure: Failure, deadline: float = math.inf
) -> Shrunk:
    """Fewer layers, units and rows; then zeros, ones and short mantissas.

    It stops after `SECONDS`, or halfway to the deadline, which leaves time to name the cause.
    """
    if failure.kind == "hung":
        return Shrunk(failure, is_least=False)
    now, seconds = time.monotonic(), _SECONDS_OF_CRASHES if failure.kind == "crashed" else SECONDS
    shrinker = _Shrinker(subject, arithmetic, failure, now + min(seconds, (deadline - now) / 2))
    shrinker.one_layer_afresh()
    shrinker.shorten_afresh()
    shrinker.shrink_shape()
    shrinker.clear()
    shrinker.shrink_shape()
    for plainer in (np.ones_like, _short(1), _short(2), _short(4)):
        shrinker.simplify_all(plainer)
    shrinker.shrink_shape()
    return Shrunk(shrinker.failure, shrinker.is_least)
