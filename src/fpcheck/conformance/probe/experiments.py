"""Small experiments, each of which reads one fact of an engine's arithmetic off its results."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from fpcheck.conformance.checks import Mishap, Subject
from fpcheck.conformance.expectations import expect
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import (
    Arithmetic,
    FpcheckError,
    RoundedActivation,
    get_format,
)
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.activations.samples import sample_inputs
from fpcheck.reference.arithmetic.operations import multiply, signed_ulps
from fpcheck.reference.arrays import Floats

ROWS = 12
_SHAPES = ((1, 0, 1), (ROWS, 0, 4), (1, 0, 8192), (40, 37, 40))  # units, added zero terms, batch


class EngineFailed(FpcheckError):
    """The engine raised, crashed or hung. The command exits 1."""


class Bench:
    """Sums through one layer of an engine, in one direction."""

    def __init__(
        self, subject: Subject, activation: RoundedActivation, direction: Direction
    ) -> None:
        self.subject, self.activation, self.direction = subject, activation, direction
        self.format, self.rng = activation.format, np.random.default_rng(0)

    def trial(self, weights: Floats, values: Floats, bias: Floats | float = 0.0) -> Trial:
        other = np.zeros((len(values), len(weights)))
        if self.direction == "forward":
            layer = weights, np.broadcast_to(bias, len(weights))
            return Trial.of(self.activation, [layer], values, other)
        return Trial.of(self.activation, [(weights.T, np.zeros(weights.shape[1]))], other, values)

    def run(self, trial: Trial) -> Floats:
        got = self.subject.run(trial, self.direction)
        if isinstance(got, Mishap):
            raise EngineFailed(
                f"{self.subject.name} {got.message} ({self.direction}, {trial.describe()})"
            )
        return got

    def sums(self, *sums: Sequence[tuple[float, float]]) -> Floats:
        """Each sum of (weight, value) terms, as a row with its result in each of `_SHAPES`."""

        def result(
            terms: Sequence[tuple[float, float]], units: int, zeros: int, batch: int
        ) -> float:
            weights, values = np.pad(np.transpose(terms), ((0, 0), (0, zeros)))
            return float(
                self.run(self.trial(np.tile(weights, (units, 1)), np.tile(values, (batch, 1))))[
                    0, 0
                ]
            )

        return np.array([[result(terms, *shape) for shape in _SHAPES] for terms in sums])

    def flushing(self) -> bool | str:
        normal = 2.0**self.format.emin
        reads = (self.sums([(normal / 2, 2)], [(2, normal / 2)]) == 0).any(axis=0)
        writes = self.sums([(normal, 0.5)])[0] == 0
        if len(set(zip(reads, writes, strict=True))) > 1:
            return "sometimes"
        return bool(reads[0]) if reads[0] == writes[0] else "inputs" if reads[0] else "outputs"

    def saturates(self) -> bool:
        top = self.format.largest
        return bool(not self.format.saturates and (self.sums([(top, 2)]) == top).all())

    def accumulators(self) -> list[str]:
        """The formats that keep as much of `small` in C + small - C as the engine always does."""
        fmt = self.format
        wider = [get_format(it) for it in ("float16", "bfloat16", "float32", "float64")]
        formats = [
            it for it in wider if it.mantissa_bits >= fmt.mantissa_bits and it.emax >= fmt.emax
        ]
        formats = list(dict.fromkeys([fmt, *formats]))
        kept = []
        for narrow in formats[:-1]:
            bits = narrow.mantissa_bits + 2
            low = max(fmt.emin, -bits // 2 - 1)
            factors = [2.0 ** min(bits + low, fmt.emax), 2.0 ** max(bits + low - fmt.emax, 0)]
            if factors[1] > fmt.largest:
                break
            terms = (factors[0], factors[1]), (2.0**low, 1.0), (-factors[0], factors[1])
            kept.append(bool((self.sums(*permutations(terms)) == 2.0**low).all()))
        if False in kept:
            return [formats[kept.index(False)].name]
        return [it.name for it in formats[len(kept) :]]

    def _inexact_product(self) -> tuple[float, float, float]:
        a = self.format.next_up(1.0) * 2.0 ** min(self.format.mantissa_bits, self.format.emax // 2)
        return a, a, float(multiply(self.format, a, a))

    def rounds_products(self) -> bool:
        a, b, rounded = self._inexact_product()
        return not self.sums([(a, b), (-rounded, 1)], [(-rounded, 1), (a, b)]).any()

    def fuses(self, terms: int, batch: int) -> bool:
        """a·b - a·b is 0 unless one product is left unrounded."""
        a, b, _ = self._inexact_product()
        weights = np.zeros((ROWS, max(terms, 2)))
        pairs = np.argsort(self.rng.random(weights.shape), axis=1)[:, :2]
        pairs[0] = 0, 1
        np.put_along_axis(weights, pairs, [a, -a], 1)
        return bool(self.run(self.trial(weights, np.full((batch, weights.shape[1]), b))).any())


def activation_error(
    subject: Subject, arithmetic: Arithmetic, activation: RoundedActivation
) -> int | str:
    """The most ulps by which σ or σ′ is off, or in words an error that no count of ulps covers."""
    fmt, one = activation.format, (np.ones((1, 1)), np.zeros(1))
    x = np.append(sample_inputs(fmt), np.nan)[:, None]
    ones, worst = Trial.of(activation, [one, one], x, np.ones_like(x)), 0.0
    # An upstream gradient other than 1 shows a σ′ that is not rounded before its product.
    mixed = ones._replace(upstream=fmt.round(np.random.default_rng(0).uniform(0.5, 1, x.shape)))
    passes: list[tuple[Direction, Trial]] = [
        ("forward", ones),
        ("backward", ones),
        ("backward", mixed),
    ]
    for direction, trial in [it for it in passes if it[0] in subject.directions]:
        symbol, bench = "σ" + "′" * (direction == "backward"), Bench(subject, activation, direction)
        pieces = zip(*(np.array_split(it, 1 + len(x) // 8192) for it in trial[1:]), strict=True)
        got = np.vstack([bench.run(Trial(trial.network, *it)) for it in pieces])
        low, high = expect(arithmetic, trial, direction).bounds
        if direction == "forward" and not np.isnan(got[-1, 0]):
            return f"σ of {activation.name} is {got[-1, 0]} at NaN"
        asked = np.isfinite(low) & np.isfinite(high)
        for place in np.flatnonzero(asked & ~np.isfinite(got))[:1]:
            count = np.sum(asked & ~np.isfinite(got))
            where = f"at {count:,} inputs, as at {x[place, 0]}"
            return f"{symbol} of {activation.name} is {got[place, 0]} {where}"
        nearest = np.clip(got[asked], low[asked], high[asked])
        worst = max(worst, np.abs(signed_ulps(fmt, fmt.round(got[asked]), nearest)).max(initial=0))
    # Past 16 bits this is a sample, so leave room for what it missed.
    return int(worst) if fmt.bits <= 16 or not worst else 2 ** int(2 * worst - 1).bit_length()
