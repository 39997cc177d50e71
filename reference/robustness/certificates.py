"""The certificate: a radius around each input within which no covered run changes its class."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import Floats, Integers, Mask, as_floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Layer, Network
from fpcheck.reference.robustness.binades import floor_length
from fpcheck.reference.robustness.norms import spectral_norm
from fpcheck.reference.robustness.runs import Runs, Sizes
from fpcheck.reference.robustness.upward import TINY, Bound, above_sum, down, gamma, row_norms, up

MAX_WEIGHTS = 2**27
MAX_WIDTH = 2**13  # of the narrower side of a layer
_BLOCK_NUMBERS = 2**18


class Certificate(NamedTuple):
    """One entry for each input. A radius of -∞ means that not even the input itself is covered."""

    predicted: Integers  # by a left-to-right run
    certified: Mask
    radius: Floats
    no_overflow: Mask
    real_class: Integers
    certified_real: Mask
    real_radius: Floats
    deviation: Floats  # (inputs, classes): the most |run - real| at any point of the ball


class Dense(NamedTuple):
    """A layer, and upper bounds that do not depend on the input."""

    weights: Floats
    bias: Floats
    terms: int  # the most weights of a row that are not 0
    rows: Floats  # their lengths
    norm: float  # ‖W‖₂
    size_norm: float  # ‖|W|‖₂
    subnormal_rows: Floats  # the lengths of the rows' subnormal parts


def _dense(layer: Layer, fmt: Format) -> Dense:
    weights = layer.dense()
    sizes, terms = np.abs(weights), int(np.count_nonzero(weights, axis=1).max())
    norms = spectral_norm(weights), spectral_norm(sizes)
    subnormal = row_norms(np.where(sizes < 2.0**fmt.emin, sizes, 0))
    return Dense(weights, layer.bias, terms, row_norms(weights), *norms, subnormal)


class Measured(NamedTuple):
    """A layer at the measured centre of each ball. All but `pre` are upper bounds, by unit."""

    pre: Floats
    error: Floats  # of `pre`
    bulk: Floats
    products: Floats


def measure(layer: Dense, values: Floats) -> Measured:
    terms, pre = layer.weights.shape[1] + 1, values @ layer.weights.T + layer.bias
    sizes = above_sum(np.abs(values) @ np.abs(layer.weights).T + np.abs(layer.bias), terms)
    error = up(up(sizes * gamma(terms)) + 4 * terms * TINY)
    bulk = up(up(up(sizes + np.abs(pre)) + error) / 2)
    return Measured(pre, error, bulk, up(up(np.abs(pre - layer.bias)) + error))


def least_radius(radii: Sequence[Floats]) -> Floats:
    """For each input, the least of its row in every array."""
    return as_floats(np.min([it.min(axis=1) for it in radii], axis=0))


class Certifier:
    """For a dense ReLU classifier, with the norms of its layers worked out once.

    It covers every order of summation, with or without FMA. Sums are kept in `accumulator` and
    rounded into the network's format once, or with `rounds_before_bias` also before the bias.
    With `casts_inputs`, a run may begin by rounding any real point of the ball into the format.
    """

    def __init__(
        self,
        network: Network,
        *,
        accumulator: str | Format | None = None,
        flushes_subnormals: bool = False,
        rounds_before_bias: bool = False,
        casts_inputs: bool = False,
    ) -> None:
        if network.activation.name != "relu" and network.depth > 1:
            raise BadInput(f"the certificate is for relu, not for {network.activation.name}")
        if network.outputs < 2:
            raise BadInput("a classifier needs at least two outputs")
        require_small([(it.outputs, it.inputs) for it in network.layers])
        fmt = network.format
        wide = Arithmetic(get_format(accumulator or fmt).name).accumulator_for(fmt)
        self.network, self.runs = network, Runs(fmt, wide, flushes_subnormals, rounds_before_bias)
        self.casts_inputs = casts_inputs
        with np.errstate(all="ignore"):
            self.layers = [_dense(it, fmt) for it in network.layers]
        last = self.layers[-1].weights
        self._distances = cache(lambda row: row_norms(up(np.abs(last - last[row]))))

    def certify(self, x: ArrayLike, eps: float, *, progress: Progress | None = None) -> Certificate:
        """For ℓ2 balls of radius `eps` around the rows of `x`, rounded into the format.

        The floating-point verdict covers every vector of the format that is within `eps` of a row,
        as given or as rounded. With `casts_inputs`, it covers the cast of every such real vector.
        """
        given, width = as_floats(x), self.network.inputs
        if given.ndim != 2 or given.shape[1] != width or not len(given):
            raise BadInput(f"the inputs must have shape (n, {width}), n ≥ 1, not {given.shape}")
        if not 0 <= eps < math.inf:
            raise BadInput(f"the radius must be a finite number ≥ 0, not {eps}")
        block = max(_BLOCK_NUMBERS // max(width, *(len(it.bias) for it in self.layers)), 1)
        parts = []
        for start in range(0, len(given), block):
            rows = given[start : start + block]
            centres = self.network.format.round(rows)
            for row, column in np.argwhere(~np.isfinite(centres))[:1].tolist():
                cause = f"holds {rows[row, column]}, which is not finite in {self.network.format}"
                raise BadInput(f"input {start + row} {cause}")
            with np.errstate(all="ignore"):
                parts.append(self._best(centres, row_norms(rows - centres), eps))
            if progress:
                progress(len(rows))
        found = Certificate(*map(np.concatenate, zip(*parts, strict=True)))
        open_rows = np.flatnonzero(found.radius < 0)  # elsewhere all runs agree
        if len(open_rows):
            centres = self.network.format.round(given[open_rows])
            found.predicted[open_rows] = self.runs.logits(self.network, centres).argmax(axis=1)
        return found

    def _best(self, values: Floats, moved: Floats, eps: float) -> Certificate:
        """The better of a bound for all radii, and a finer one that ends at the real radius."""
        broad = self._certify(values, moved, eps, None)
        if self.runs.accumulator == self.runs.format:
            return broad
        horizon = np.maximum(broad.real_radius, 0)
        fine, applies = self._certify(values, moved, eps, horizon[:, None]), eps <= horizon
        return broad._replace(
            certified=broad.certified | fine.certified,
            radius=np.maximum(broad.radius, fine.radius),
            no_overflow=broad.no_overflow | (fine.no_overflow & applies),
            deviation=np.fmin(broad.deviation, np.where(applies[:, None], fine.deviation, np.inf)),
        )

    def _certify(
        self, values: Floats, moved: Floats, eps: float, horizon: Floats | None
    ) -> Certificate:
        """`values` are measured at the centre. The other three are distances in a hidden layer:

        `real` is from there to the real network's values anywhere in the ball, and `wider` the
        same for the ball that also holds the given input's. `drift` is from those to a run's.
        """
        real, wider, drift = Bound(0.0, 1.0), Bound(moved[:, None], 1.0), Bound(0.0)
        safe: list[Floats] = []
        if self.casts_inputs:
            length = wider + row_norms(values)[:, None]
            largest_entry = wider + np.abs(values).max(axis=1, keepdims=True)
            safe.append(largest_entry.radius_below(self.runs.format.largest))
            wider += self.runs.cast_error(length, up(math.sqrt(values.shape[1])))
        for layer in self.layers[:-1]:
            measured, spread = measure(layer, values), wider + drift
            safe += self._overflow_radii(layer, measured, values, spread)
            error = self._layer_error(layer, measured, values, spread, horizon)
            slip = row_norms(measured.error)[:, None]
            real, wider = real * layer.norm + slip, wider * layer.norm + slip
            drift, values = drift * layer.norm + error, np.maximum(measured.pre, 0)

        layer, spread = self.layers[-1], wider + drift
        measured = measure(layer, values)
        safe += self._overflow_radii(layer, measured, values, spread)
        sizes, best = self._unit_sizes(layer, measured, values, spread), measured.pre.argmax(axis=1)
        error = self.runs.unrounded_error(layer.terms, sizes)
        gap, slips = self.runs.tie_gap(sizes.result + error, horizon), Bound(measured.error)
        real_radius = least_radius([self._ahead(measured, best, real, slips, Bound(0.0))])
        either = (
            self._ahead(measured, best, spread, error + slips, it) for it in (gap, _of(best, gap))
        )
        radius = least_radius([np.maximum(*either), real_radius[:, None], *safe])
        deviation = (drift * layer.rows + self.runs.error(layer.terms, sizes)).at(eps)
        no_overflow = least_radius(safe) >= eps
        real_verdict = best, real_radius >= eps, real_radius
        return Certificate(best, radius >= eps, radius, no_overflow, *real_verdict, deviation)

    def _flushable(
        self, rows: ArrayLike, subnormal: ArrayLike, values: Floats, spread: Bound
    ) -> Bound:
        """The products whose input or whose weight is subnormal."""
        if not self.runs.flushes:
            return Bound(0.0)
        inputs = Bound(2.0**self.runs.format.emin) * up(math.sqrt(values.shape[1])) * rows
        return inputs + (spread + row_norms(values)[:, None]) * subnormal

    def _unit_sizes(self, layer: Dense, it: Measured, values: Floats, spread: Bound) -> Sizes:
        reach = spread * layer.rows
        flushable = self._flushable(layer.rows, layer.subnormal_rows, values, spread)
        flushable += 2.0**self.runs.format.emin  # the bias
        result = reach + np.abs(it.pre) + it.error
        return Sizes(reach + it.bulk, reach + it.products, result, flushable, 1.0)

    def _layer_sizes(self, layer: Dense, it: Measured, values: Floats, spread: Bound) -> Sizes:
        def length(rows: Floats) -> Floats:
            return row_norms(rows)[:, None]

        reach, root = spread * layer.norm, up(math.sqrt(len(layer.bias)))
        bulk = (reach + spread * layer.size_norm) * 0.5 + length(it.bulk)
        result = reach + length(np.maximum(it.pre, 0)) + length(it.error)
        flushable = self._flushable(
            layer.size_norm, row_norms(layer.subnormal_rows), values, spread
        )
        flushable += Bound(2.0**self.runs.format.emin) * root
        return Sizes(bulk, reach + length(it.products), result, flushable, root)

    def _layer_error(
        self, layer: Dense, it: Measured, values: Floats, spread: Bound, horizon: Floats | None
    ) -> Bound:
        sizes = self._layer_sizes(layer, it, values, spread)
        if horizon is None:
            return self.runs.error(layer.terms, sizes)
        error = self.runs.unrounded_error(layer.terms, sizes)
        distance = spread * layer.norm + row_norms(it.error)[:, None] + error
        return error + self.runs.rounding(floor_length(it.pre, distance, horizon), sizes.root)

    def _overflow_radii(
        self, layer: Dense, it: Measured, values: Floats, spread: Bound
    ) -> list[Floats]:
        """Up to these, every partial sum fits the accumulator and every stored one the format."""
        worst = Measured(*(np.abs(part).max(axis=1, keepdims=True) for part in it))
        longest = layer._replace(
            rows=layer.rows.max(keepdims=True),
            subnormal_rows=layer.subnormal_rows.max(keepdims=True),
        )
        runs, sizes = self.runs, self._unit_sizes(longest, worst, values, spread)
        partial = sizes.bulk + runs.accumulation_error(layer.terms, sizes)
        stored = [sizes.products] * runs.rounds_before_bias + [sizes.result]
        error = runs.error(layer.terms, sizes)
        return [
            partial.radius_below(runs.accumulator.largest),
            *((size + error).radius_below(runs.format.largest) for size in stored),
        ]

    def _ahead(
        self, it: Measured, best: Integers, spread: Bound, error: Bound, gap: Bound
    ) -> Floats:
        """For each other class, a radius in which `best` leads it by more than errors and `gap`."""
        classes, place = np.unique(best, return_inverse=True)
        apart = np.array([self._distances(k) for k in classes.tolist()])[place]
        needed = spread * apart + error + _of(best, error) + gap
        radii = needed.radius_below(down(it.pre.max(axis=1, keepdims=True) - it.pre))
        radii[np.arange(len(best)), best] = np.inf
        return radii


def _of(classes: Integers, bound: Bound) -> Bound:
    """From a bound for each input and class, the one for each input's own class."""
    parts = np.broadcast_arrays(bound.fixed, bound.rate)
    return Bound(*(np.take_along_axis(it, classes[:, None], axis=1) for it in parts))


def require_small(shapes: Sequence[Sequence[int]]) -> None:
    """Refuse layers of these (outputs, inputs) before memory is taken for them."""
    if sum(map(math.prod, shapes)) > MAX_WEIGHTS or max(map(min, shapes)) > MAX_WIDTH:
        raise NotCovered(
            f"the certificate takes up to {MAX_WEIGHTS:,} weights, and layers with at most "
            f"{MAX_WIDTH:,} inputs or at most that many units"
        )
