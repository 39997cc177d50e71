"""The certificate: a radius around each input within which no covered run changes its class."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import Floats, Integers, Mask, as_floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network
from fpcheck.reference.robustness.declared_runs import declared_runs
from fpcheck.reference.robustness.layers import (
    Measured,
    hidden_error,
    lengths,
    measure,
    overflow_radii,
    unit_sizes,
    with_norms,
)
from fpcheck.reference.robustness.runs import Runs, Sizes
from fpcheck.reference.robustness.upward import Bound, down, row_norms, up

MAX_WEIGHTS = 2**27
MAX_WIDTH = 2**13  # of the narrower side of a layer
_BLOCK_NUMBERS = 2**18  # inputs are certified in blocks, whose widest layer holds about this many


class Certificate(NamedTuple):
    """One entry for each input. A radius of -∞ means that not even the input itself is covered."""

    predicted: Integers  # by a left-to-right run, in the declared arithmetic if there is one
    certified: Mask
    radius: Floats
    no_overflow: Mask
    real_class: Integers
    certified_real: Mask
    real_radius: Floats
    deviation: Floats  # (inputs, classes): the most |run - real| at any point of the ball


class _Distances(NamedTuple):
    """Euclidean distances among the inputs of one layer, as they grow with the ball's radius."""

    real: Bound  # from the centre's values to the real network's, anywhere in the ball
    covered: Bound  # the same for all covered points, which include those around the given input
    drift: Bound  # from the real network's values at a covered point to those of a run

    @property
    def spread(self) -> Bound:
        """From the centre's values to those of any run at any covered point."""
        return self.covered + self.drift


class Certifier:
    """For a dense ReLU classifier, with the norms of its layers worked out once.

    It covers every order of summation, with or without FMA. Sums are kept in `accumulator` and
    rounded into the network's format once, or with `rounds_before_bias` also before the bias.
    With `casts_inputs`, a run may begin by rounding any real point of the ball into the format.

    It covers a tensor core only if `arithmetic` names it, as "h100" does, or declares it. Then it
    covers that unit in any blocks, order and split. With no `accumulator`, it covers all it has.
    """

    def __init__(
        self,
        network: Network,
        *,
        accumulator: str | Format | None = None,
        flushes_subnormals: bool = False,
        rounds_before_bias: bool = False,
        casts_inputs: bool = False,
        arithmetic: str | Mapping[str, Any] | Arithmetic | None = None,
    ) -> None:
        if network.activation.name != "relu" and network.depth > 1:
            raise BadInput(f"the certificate is for relu, not for {network.activation.name}")
        if network.outputs < 2:
            raise BadInput("a classifier needs at least two outputs")
        require_small([(layer.outputs, layer.inputs) for layer in network.layers])
        fmt = network.format
        self.network = network
        if arithmetic is None:
            self.runs = Runs(
                format=fmt,
                accumulator=Arithmetic(get_format(accumulator or fmt).name).accumulator_for(fmt),
                flushes=flushes_subnormals,
                rounds_before_bias=rounds_before_bias,
            )
        else:
            self.runs = declared_runs(
                network,
                arithmetic,
                accumulator=get_format(accumulator) if accumulator else None,
                flushes=flushes_subnormals,
                rounds_before_bias=rounds_before_bias,
            )
        self.casts_inputs = casts_inputs
        with np.errstate(all="ignore"):
            self.layers = [with_norms(layer, self.runs) for layer in network.layers]
        last = self.layers[-1].weights
        self._distances_from_row = cache(lambda row: row_norms(up(np.abs(last - last[row]))))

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
        widest = max(width, *(len(layer.bias) for layer in self.layers))
        rows_at_once = max(_BLOCK_NUMBERS // widest, 1)
        parts = []
        for start in range(0, len(given), rows_at_once):
            rows = given[start : start + rows_at_once]
            centres = self._rounded_inputs(rows, start)
            with np.errstate(all="ignore"):
                parts.append(self._certify_block(centres, row_norms(rows - centres), eps))
            if progress:
                progress(len(rows))
        certificate = Certificate(*map(np.concatenate, zip(*parts, strict=True)))
        # Wherever the centre is covered, every run predicts the real class. The rest must be run.
        uncovered = np.flatnonzero(certificate.radius < 0)
        if len(uncovered):
            logits = self.runs.logits(self.network, self.network.format.round(given[uncovered]))
            certificate.predicted[uncovered] = logits.argmax(axis=1)
        return certificate

    def _rounded_inputs(self, rows: Floats, first_row: int) -> Floats:
        fmt = self.network.format
        centres = fmt.round(rows)
        if not np.isfinite(centres).all():
            row, column = np.argwhere(~np.isfinite(centres))[0].tolist()
            raise BadInput(
                f"input {first_row + row} holds {rows[row, column]}, which is not finite in {fmt}"
            )
        return centres

    def _certify_block(self, centres: Floats, moved: Floats, eps: float) -> Certificate:
        """The better of a bound for all radii, and a finer one that ends at the real radius."""
        broad = self._certify(centres, moved, eps, None)
        if not self.runs.rounds_into_format:
            return broad
        horizon = np.maximum(broad.real_radius, 0)
        fine = self._certify(centres, moved, eps, horizon[:, None])
        fine_applies = eps <= horizon
        fine_deviation = np.where(fine_applies[:, None], fine.deviation, np.inf)
        return broad._replace(
            certified=broad.certified | fine.certified,
            radius=np.maximum(broad.radius, fine.radius),
            no_overflow=broad.no_overflow | (fine.no_overflow & fine_applies),
            deviation=np.fmin(broad.deviation, fine_deviation),
        )

    def _certify(
        self, centres: Floats, moved: Floats, eps: float, horizon: Floats | None
    ) -> Certificate:
        """One pass of the bounds through the network. Rounding has `moved` each input that far.

        With a `horizon`, roundings are bounded by whole ulps, which holds for radii up to there.
        """
        runs, last = self.runs, self.layers[-1]
        distances, safe_radii = self._at_the_inputs(centres, moved)
        values = centres
        for layer in self.layers[:-1]:
            centre, spread = measure(layer, values), distances.spread
            safe_radii += overflow_radii(runs, layer, centre, spread)
            run_error = hidden_error(runs, layer, centre, spread, horizon)
            measuring_error = lengths(centre.error)
            distances = _Distances(
                real=distances.real * layer.norm + measuring_error,
                covered=distances.covered * layer.norm + measuring_error,
                drift=distances.drift * layer.norm + run_error,
            )
            values = np.maximum(centre.pre, 0)

        logits, spread = measure(last, values), distances.spread
        safe_radii += overflow_radii(runs, last, logits, spread)
        sizes = unit_sizes(runs, last, logits, spread)
        real_class = logits.pre.argmax(axis=1)
        real_radius = self._lead_radii(
            logits, distances.real, error=Bound(logits.error), gap=Bound(0.0)
        ).min(axis=1)
        safe_radius = np.min([radii.min(axis=1) for radii in safe_radii], axis=0)
        float_radius = self._float_radius(logits, spread, sizes, horizon)
        radius = np.min([float_radius, real_radius, safe_radius], axis=0)
        return Certificate(
            predicted=real_class,
            certified=radius >= eps,
            radius=radius,
            no_overflow=safe_radius >= eps,
            real_class=real_class,
            certified_real=real_radius >= eps,
            real_radius=real_radius,
            deviation=(distances.drift * last.rows + runs.error(last.terms, sizes)).at(eps),
        )

    def _at_the_inputs(self, centres: Floats, moved: Floats) -> tuple[_Distances, list[Floats]]:
        """The distances before the first layer, and the radii in which a cast cannot overflow."""
        covered = Bound(fixed=moved[:, None], rate=1.0)
        safe_radii = []
        if self.casts_inputs:
            largest_entry = covered + np.abs(centres).max(axis=1, keepdims=True)
            safe_radii.append(largest_entry.radius_below(self.runs.format.largest))
            root = up(math.sqrt(centres.shape[1]))
            covered += self.runs.cast_error(covered + lengths(centres), root)
        real = Bound(fixed=0.0, rate=1.0)
        return _Distances(real=real, covered=covered, drift=Bound(0.0)), safe_radii

    def _float_radius(
        self, logits: Measured, spread: Bound, sizes: Sizes, horizon: Floats | None
    ) -> Floats:
        """The radius in which the real class stays ahead in every run that does not overflow."""
        run_error = self.runs.unrounded_error(self.layers[-1].terms, sizes)
        error = run_error + Bound(logits.error)
        # To keep two logits from rounding to a tie, the gap for the size of either one is enough.
        rival_gap = self.runs.tie_gap(sizes.result + run_error, horizon)
        own_gap = _of_class(logits.pre.argmax(axis=1), rival_gap)
        by_rival = self._lead_radii(logits, spread, error=error, gap=rival_gap)
        by_own = self._lead_radii(logits, spread, error=error, gap=own_gap)
        return as_floats(np.maximum(by_rival, by_own).min(axis=1))

    def _lead_radii(self, logits: Measured, spread: Bound, *, error: Bound, gap: Bound) -> Floats:
        """For each input and rival class, a radius in which the real class stays ahead of it.

        The lead must exceed the `error` of both logits, and the `gap`.
        """
        top = logits.pre.argmax(axis=1)
        classes, class_of_input = np.unique(top, return_inverse=True)
        row_distances = np.array([self._distances_from_row(k) for k in classes.tolist()])
        needed = spread * row_distances[class_of_input] + error + _of_class(top, error) + gap
        lead = down(logits.pre.max(axis=1, keepdims=True) - logits.pre)
        radii = needed.radius_below(lead)
        radii[np.arange(len(top)), top] = np.inf
        return radii


def _of_class(classes: Integers, bound: Bound) -> Bound:
    """From a bound for each input and class, the one for each input's own class."""
    fixed, rate = np.broadcast_arrays(bound.fixed, bound.rate)
    return Bound(
        fixed=np.take_along_axis(fixed, classes[:, None], axis=1),
        rate=np.take_along_axis(rate, classes[:, None], axis=1),
    )


def require_small(shapes: Sequence[Sequence[int]]) -> None:
    """Refuse layers of these (outputs, inputs) before memory is taken for them."""
    if sum(map(math.prod, shapes)) > MAX_WEIGHTS or max(map(min, shapes)) > MAX_WIDTH:
        raise NotCovered(
            f"the certificate takes up to {MAX_WEIGHTS:,} weights, and layers with at most "
            f"{MAX_WIDTH:,} inputs or at most that many units"
        )
