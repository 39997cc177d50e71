"""What is left of a network for a box of inputs: the units that can tell those inputs apart.

A unit is left out of a *remnant* if intervals over the box show that its value and its gradient are
finite, that no kept unit sees its value change, and that it passes no gradient to a unit whose
gradient is needed. Those are the inputs, and the *doubtful* units: the ones that may not be finite,
or whose gradient may pass its limit. The intervals assume that neither happens, and a run of the
remnant checks that for each row. A row that passes has the bits of the whole network, but for the
sign of a zero.

Intervals cannot see that a long sum passes back no gradient, yet its many sources can be left out
only if it passes back little. So it has a low limit. Every other unit's limit is the largest value.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.activations.cells import cells_of
from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import AnyArray, Floats, Mask
from fpcheck.reference.networks import skipping_kernels as kernels
from fpcheck.reference.networks.dense_engine import activate
from fpcheck.reference.networks.network import Layer, Network
from fpcheck.reference.networks.skipping_kernels import Runs, UnitBounds, Units


class Box(NamedTuple):
    """The ends of each coordinate of some finite rows, and their most |upstream gradient|."""

    low: Floats
    high: Floats
    upstream: float

    @classmethod
    def around(cls, x: Floats, upstream: Floats) -> "Box":
        return cls(low=x.min(axis=0), high=x.max(axis=0), upstream=float(np.abs(upstream).max()))


class Passes(NamedTuple):
    """Both passes on some rows. A zero is +0. Only a row that `is_checked` can be trusted."""

    values: Floats
    gradients: Floats
    is_checked: Mask


class _Survey(NamedTuple):
    bounds: UnitBounds
    passes: Mask
    is_doubtful: Mask


def _rule_in_float64(fmt: Format) -> rounding.Rule:
    """One kind of rule for nearly all formats, so that the loops are compiled once."""
    _, rule = rounding.working_type_and_rule(fmt)
    if isinstance(rule, rounding.Compensated):
        return rule
    if fmt.name == "float64":  # a shift of 0 rounds nothing
        return rounding.ShiftedFinite(1.0, 1.0, 0.0, fmt.largest, fmt.overflow)
    return rounding.ShiftedFinite(
        least_binade=2.0**fmt.emin,
        last_binade=2.0 ** (fmt.emax + 1),
        shift=1.5 * 2.0 ** (52 - fmt.mantissa_bits),
        largest=fmt.largest,
        overflow=fmt.overflow,
    )


def _limits(layer: Layer, long_sum: int, largest: float) -> Floats:
    """For a long sum, a gradient so small that no backward sum that it joins overflows."""
    limits = np.full(layer.outputs, largest)
    is_long = np.diff(layer.indptr) > long_sum
    readers = np.bincount(layer.indices)
    for unit in np.flatnonzero(is_long):
        terms = slice(layer.indptr[unit], layer.indptr[unit + 1])
        shares = largest / (2 * readers[layer.indices[terms]] - 1)
        limits[unit] = (shares / np.maximum(np.abs(layer.weights[terms]), 1)).min()
    return limits


def _all_units(network: Network, long_sum: int) -> Units:
    layers, largest = network.layers, network.format.largest
    level_starts = np.cumsum([0, network.inputs, *(layer.outputs for layer in layers)])
    lengths = [np.zeros(network.inputs + 1, np.int64), *(np.diff(layer.indptr) for layer in layers)]
    sources = [layer.indices + start for layer, start in zip(layers, level_starts, strict=False)]
    limits = [_limits(layer, long_sum, largest) for layer in layers[:-1]]
    return Units(
        level_starts=level_starts,
        indptr=np.concatenate(lengths).cumsum(),
        sources=np.concatenate(sources),
        weights=np.concatenate([layer.weights for layer in layers]),
        bias=np.concatenate([np.zeros(network.inputs), *(layer.bias for layer in layers)]),
        limits=np.concatenate([np.full(network.inputs, largest), *limits, [largest]]),
        floors=np.full(level_starts[-1], -np.inf),
        ceilings=np.full(level_starts[-1], np.inf),
    )


def _with_room(array: AnyArray, length: int) -> AnyArray:
    """The array, or a longer one that starts with it. Memory that is never written is free."""
    if len(array) >= length:
        return array
    longer = np.empty((2 * length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class _Shared:
    """What all remnants of a network have in common."""

    def __init__(self, activation: RoundedActivation, long_sum: int) -> None:
        self.activation, self.long_sum = activation, long_sum
        self.rule = _rule_in_float64(activation.format)
        self.working_type, _ = rounding.working_type_and_rule(activation.format)
        self.cells = cells_of(activation)
        self._workspace = np.empty(0)
        self.runs = Runs(
            sources=np.empty(0, np.int64),
            weights=np.empty(0),
            links=np.empty((0, kernels.LINKS), np.int64),
            memory=np.empty((0, kernels.MEMORY)),
        )

    def make_room(self, runs: int, terms: int) -> None:
        sources, weights, links, memory = self.runs
        self.runs = Runs(
            sources=_with_room(sources, terms),
            weights=_with_room(weights, terms),
            links=_with_room(links, runs),
            memory=_with_room(memory, runs),
        )

    def workspace(self, units: int, lanes: int) -> Floats:
        """Three arrays that every run reuses, as fresh memory costs more than the arithmetic."""
        self._workspace = _with_room(self._workspace, 3 * units * lanes)
        return self._workspace[: 3 * units * lanes].reshape(3, units, lanes)

    def value_and_slope(self, pre: Floats) -> tuple[AnyArray, AnyArray]:
        slopes = pre.astype(self.working_type)
        values = np.empty_like(slopes)
        if slopes.size:  # a level may have no unit left
            activate(self.activation, slopes.ravel(), values.ravel())
        return values, slopes


@dataclass(frozen=True)
class Remnant:
    """Part of a network with one output, for the inputs in some box.

    The runs of all remnants are on one stack. So a call of `within` spoils every remnant that came
    from this one earlier: go through them depth first.
    """

    units: Units
    shared: _Shared
    run_count: int = 0
    run_terms: int = 0  # a bound on the terms of those runs

    @classmethod
    def whole(cls, network: Network, long_sum: int) -> "Remnant":
        """All of the network. A sum is long if it has more than `long_sum` terms."""
        return cls(_all_units(network, long_sum), _Shared(network.activation, long_sum))

    @property
    def size(self) -> int:
        """Its units and terms."""
        return len(self.units.bias) + len(self.units.sources)

    def _hidden_levels(self) -> list[tuple[int, slice]]:
        starts = self.units.level_starts.tolist()
        return [(k, slice(starts[k], starts[k + 1])) for k in range(1, len(starts) - 2)]

    def bound_values(self, low: Floats, high: Floats) -> UnitBounds:
        """Bound the value and the slope of each hidden unit, from the ends of the inputs."""
        units, shared, largest = self.units, self.shared, self.shared.activation.format.largest
        bounds = UnitBounds(*np.zeros((len(UnitBounds._fields), len(units.bias))))
        bounds.low[: len(low)], bounds.high[: len(low)] = low, high
        for level, rows in self._hidden_levels():
            kernels.bound_sums(units, shared.runs, level, bounds.low, bounds.high, shared.rule)
            points = np.where(bounds.low[rows] == bounds.high[rows], bounds.low[rows], 0.0)
            values, slopes = np.array(shared.value_and_slope(points), np.float64)
            kernels.bound_activations(units, level, values, slopes, *shared.cells, largest, bounds)
        return bounds

    def survey(self, box: Box) -> _Survey:
        """Bound every unit over the box, in both passes."""
        bounds = self.bound_values(box.low, box.high)
        bounds.slope_sizes[-1], bounds.sum_sizes[-1] = 1.0, box.upstream
        passes, is_doubtful = np.zeros((2, len(bounds.low)), bool)
        kernels.bound_gradients(self.units, bounds, passes, is_doubtful, self.shared.rule)
        is_doubtful |= np.isinf(bounds.slope_sizes)
        return _Survey(bounds=bounds, passes=passes, is_doubtful=is_doubtful)

    def within(self, box: Box) -> "Remnant":
        """The remnant for a box inside this one's."""
        units, shared = self.units, self.shared
        bounds, passes, is_kept = self.survey(box)
        is_kept[: len(box.low)] = True
        kernels.choose(units, bounds, passes, is_kept)
        rows = np.flatnonzero(is_kept)
        slots = np.full(len(is_kept), -1)
        slots[rows] = np.arange(len(rows))
        lengths = units.indptr[rows + 1] - units.indptr[rows]
        kept = Units(
            level_starts=rows.searchsorted(units.level_starts),
            indptr=np.zeros(len(rows) + 1, np.int64),
            sources=np.empty(lengths.sum(), np.int64),
            weights=np.empty(lengths.sum()),
            bias=units.bias[rows],
            limits=units.limits[rows],
            floors=units.floors[rows],
            ceilings=units.ceilings[rows],
        )
        long_terms = int(lengths[lengths > shared.long_sum].sum())
        shared.make_room(self.run_count + long_terms // 2, self.run_terms + long_terms)
        run_count = kernels.copy_terms(
            units,
            rows,
            slots,
            bounds.low,
            kept,
            shared.runs,
            self.run_count,
            shared.long_sum,
            shared.rule,
        )
        terms = kept.indptr[-1]
        kept = kept._replace(sources=kept.sources[:terms], weights=kept.weights[:terms])
        return Remnant(kept, shared, run_count=run_count, run_terms=self.run_terms + long_terms)

    def _forward(self, x: Floats, values: Floats, slopes: Floats) -> None:
        units, shared = self.units, self.shared
        values[: x.shape[1]] = x.T
        for level, rows in self._hidden_levels():
            kernels.run_sums(units, shared.runs, level, values, shared.rule)
            values[rows], slopes[rows] = shared.value_and_slope(values[rows])
        kernels.run_sums(units, shared.runs, len(units.level_starts) - 2, values, shared.rule)

    def run(self, x: Floats, upstream: Floats) -> Passes:
        """Both passes on rows in its box."""
        units, shared, inputs = self.units, self.shared, x.shape[1]
        values, slopes, gradients = shared.workspace(len(units.bias), len(x))
        if (x == x[0]).all():  # several upstream gradients at one point share a forward pass
            one_lane = np.zeros((2, len(units.bias), 1))
            self._forward(x[:1], *one_lane)
            values[:], slopes[:] = one_lane
        else:
            self._forward(x, values, slopes)
        gradients[:] = 0.0
        slopes[-1], gradients[-1] = 1.0, upstream[:, 0]
        failures = np.zeros(len(x), np.int64)
        kernels.run_gradients(units, values, slopes, gradients, failures, shared.rule)
        return Passes(
            values=values[-1:].T.copy(),
            gradients=gradients[:inputs].T.copy(),
            is_checked=failures == 0,
        )
