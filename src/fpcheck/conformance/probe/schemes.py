"""Summation schemes, and which of them reproduce the sums that an engine was seen to give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.expectations import run_engine
from fpcheck.conformance.probe.experiments import UNITS, SumExperiments
from fpcheck.conformance.trials.families import masked_sums, ordinary
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arrays import Floats, same_bits


def _lane_orders() -> Iterator[str]:
    yield from ("lanes(2)", "lanes(2, tail)")  # two lanes can be joined in one way only
    for lanes in (4, 8, 16, 32, 64, 128):
        for join in ("", ", tree", ", fold"):
            yield f"lanes({lanes}{join})"
            yield f"lanes({lanes}{join}, tail)"


_BLOCK_SIZES = (2, 3, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 1024)
_BLOCK_ORDERS = tuple(f"blocks({size})" for size in _BLOCK_SIZES)

# The simplest come first, since the first that fits is the one that is reported.
ORDERS = (
    "left-to-right",
    "right-to-left",
    "pairwise",
    "pairwise(adjacent)",
    "pairwise(long-first)",
    *_lane_orders(),
    *_BLOCK_ORDERS,
    "lanes(3)",
    "lanes(6)",
    "lanes(12)",
)


class Scheme(NamedTuple):
    """How a sum is added up. Each field is the one of that name in `Arithmetic`."""

    order: str
    bias: str
    fma: bool | str

    def applied_to(self, arithmetic: Arithmetic) -> Arithmetic:
        return replace(arithmetic, order=self.order, bias=self.bias, fma=self.fma)


UNKNOWN = Scheme(order=UNSPECIFIED, bias=UNSPECIFIED, fma=UNSPECIFIED)


class Observation(NamedTuple):
    """A trial, and the engine's results on it."""

    trial: Trial
    got: Floats


def observe(experiments: SumExperiments, terms: int, batch: int) -> list[Observation]:
    """Run sums of that many terms, whose results reveal the scheme.

    The first observation has no bias and only exact products, so it depends on the order alone.
    """
    fmt, rng = experiments.format, experiments.rng
    ones = np.ones((batch, terms))

    def run(weights_and_bias: Floats, values: Floats) -> Observation:
        trial = experiments.trial(weights_and_bias[:, :-1], values, weights_and_bias[:, -1])
        return _observe_first_and_last_row(experiments, trial)

    weights = masked_sums(fmt, rng, UNITS, terms)
    observations = [run(np.column_stack([weights, np.zeros(UNITS)]), ones)]
    observations.append(run(masked_sums(fmt, rng, UNITS, terms + 1), ones))
    for _ in range(2):
        observations.append(run(*_sums_with_larger_mask(experiments, terms, batch)))
    masked_sums(fmt, rng, UNITS, terms + 1)  # unused, but the numbers drawn below depend on it
    observations.append(run(ordinary(rng, (UNITS, terms + 1)), ordinary(rng, (batch, terms))))
    return observations


def _sums_with_larger_mask(
    experiments: SumExperiments, terms: int, batch: int
) -> tuple[Floats, Floats]:
    """Masked sums whose pair ±C is a product of two large numbers, to fill a wide accumulator.

    All units share the values, so the pair has the same places in each. Returns the weights, with
    the bias as their last column, and the values.
    """
    fmt = experiments.format
    weights = masked_sums(fmt, experiments.rng, UNITS, terms + 1)
    is_in_pair = np.abs(weights[0]) > 1
    small_terms = np.abs(weights).clip(0, 2.0 ** max(fmt.emin, -40))
    values = np.ones((batch, terms))
    bias_is_in_pair = is_in_pair[-1]  # the bias has no factor that could enlarge it
    if not bias_is_in_pair:
        values[:, is_in_pair[:terms]] = 2.0 ** min(fmt.emax, 24)
    return np.where(is_in_pair, weights[0], small_terms), values


def _observe_first_and_last_row(experiments: SumExperiments, trial: Trial) -> Observation:
    """The engine runs the whole batch. Two rows are enough to compare schemes with."""
    rows = sorted({0, len(trial.x) - 1})
    return Observation(trial=trial.with_rows(rows), got=experiments.run(trial)[rows])


@dataclass(frozen=True)
class SchemeSearch:
    """Tries schemes on observations of one direction. `base` is the rest of the arithmetic."""

    base: Arithmetic
    direction: Direction
    engine_fuses: bool
    has_bias: bool = True

    def explains(self, scheme: Scheme, observations: Sequence[Observation]) -> bool:
        if scheme == UNKNOWN:
            return False
        return self._reproduces(scheme.applied_to(self.base), observations)

    def fitting(self, observations: Sequence[Observation]) -> Iterator[Scheme]:
        """The schemes that explain what one call of `observe` returned, the simplest first."""
        for order in ORDERS:
            order_alone = replace(self.base, order=order, flushes_subnormals=False)
            if self._reproduces(order_alone, observations[:1]):
                for scheme in self._schemes_with(order):
                    if self.explains(scheme, observations[1:]):
                        yield scheme

    def _schemes_with(self, order: str) -> list[Scheme]:
        bias_places = ["last"]
        if self.direction == "forward" and self.has_bias:
            bias_places += ["first", "after-rounding"]
            if order in _BLOCK_ORDERS:
                bias_places.append("after-first-block")
        fma_choices = [True, False] if self.engine_fuses else [False]
        return [
            Scheme(order=order, bias=bias, fma=fma) for bias in bias_places for fma in fma_choices
        ]

    def _reproduces(self, arithmetic: Arithmetic, observations: Sequence[Observation]) -> bool:
        engine = DeclaredEngine(arithmetic)
        for trial, got in observations:
            expected = run_engine(engine, trial, self.direction)
            if not ((expected == got) | same_bits(expected, got)).all():
                return False
        return True
