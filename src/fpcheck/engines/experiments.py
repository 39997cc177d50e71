"""Small experiments, each of which reads one fact of an engine's arithmetic off its results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from fpcheck.audit.inputs import samples
from fpcheck.audit.judge import signed_ulps
from fpcheck.props.engines.checks import Mishap, Subject, expect, run_engine
from fpcheck.props.engines.families import masked_sums, ordinary
from fpcheck.props.engines.trials import Trial
from fpcheck.reference import (
    Arithmetic,
    DeclaredEngine,
    FpcheckError,
    RoundedActivation,
    get_format,
)
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.reference.declared.arithmetic import BIAS_PLACES, Direction
from fpcheck.reference.operations import multiply

_LANES = [
    f"lanes({2**k}{join}{tail})"
    for k in range(1, 8)
    for join in ("", ", tree", ", fold")[: 1 if k == 1 else 3]
    for tail in ("", ", tail")
]
ORDERS = (
    *("left-to-right", "right-to-left", "pairwise", "pairwise(adjacent)", "pairwise(long-first)"),
    *_LANES,
    *(f"blocks({size})" for size in (2, 3, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 1024)),
    *(f"lanes({size})" for size in (3, 6, 12)),
)
_ROWS = 12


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
        """Each sum of (weight, value) terms, alone."""
        arrays = (np.array(terms).T[:, None] for terms in sums)
        return np.array([self.run(self.trial(*it))[0, 0] for it in arrays])

    def flushing(self) -> bool | str:
        normal = 2.0**self.format.emin
        reads = not self.sums([(normal / 2, 2)], [(2, normal / 2)]).all()
        writes = not self.sums([(normal, 0.5)]).all()
        # An engine that reads subnormals as 0 loses such a product in its next addition anyway.
        return (reads and writes) or ("inputs" if reads else "outputs" if writes else False)

    def saturates(self) -> bool:
        top = self.format.largest
        return bool(not self.format.saturates and self.sums([(top, 2)])[0] == top)

    def accumulators(self) -> list[str]:
        """The formats that keep as much of `small` in C + small - C as the engine does."""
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
        weights = np.zeros((_ROWS, max(terms, 2)))
        pairs = np.argsort(self.rng.random(weights.shape), axis=1)[:, :2]
        pairs[0] = 0, 1
        np.put_along_axis(weights, pairs, [a, -a], 1)
        return bool(self.run(self.trial(weights, np.full((batch, weights.shape[1]), b))).any())

    def _revealing(self, terms: int, batch: int) -> Iterator[Trial]:
        fmt, rng = self.format, self.rng
        for turn in range(6):
            weights, bias = masked_sums(fmt, rng, _ROWS, terms + 1)[0], np.zeros(_ROWS)
            values = np.ones((batch, terms))
            if turn % 3 == 1:  # a larger C, for a wide accumulator; its place is one for all rows
                small, huge = (
                    np.abs(weights).clip(0, 2.0 ** max(fmt.emin, -40)),
                    np.abs(weights[0]) > 1,
                )
                weights = np.where(huge, weights[0], small)
                values[:, huge[:terms]] = 2.0 ** min(fmt.emax, 24) if not huge[-1] else 1
            elif turn % 3 == 2:
                weights, values = ordinary(rng, weights.shape), ordinary(rng, values.shape)
            if self.direction == "forward":
                bias = weights[:, -1]
            yield self.trial(weights[:, :terms], values, bias)

    def fitting(
        self, base: Arithmetic, candidates: Sequence[dict[str, Any]], terms: int, batch: int
    ) -> list[dict[str, Any]]:
        """The candidates that give the engine's results on sums of that shape."""
        left = list(candidates)
        for trial in self._revealing(terms, batch):
            got = self.run(trial)
            rows = sorted({0, batch - 1})
            few, got = Trial(trial.network, trial.x[rows], trial.upstream[rows]), got[rows]
            results = (
                run_engine(DeclaredEngine(replace(base, **it)), few, self.direction) for it in left
            )
            left = [
                it
                for it, ours in zip(left, results, strict=True)
                if ((ours == got) | same_bits(ours, got)).all()
            ]
            if not left:
                break
        return left


def candidates_of(direction: Direction, fma: Sequence[bool]) -> list[dict[str, Any]]:
    """Every way to run a sum that the probe can name, the plainest first."""
    return [
        {"order": order, "bias": bias, "fma": fuses}
        for order in ORDERS
        for bias in BIAS_PLACES[: 1 if direction == "backward" else 3 + order.startswith("blocks")]
        for fuses in fma
    ]


def activation_error(
    subject: Subject, arithmetic: Arithmetic, activation: RoundedActivation
) -> int | str:
    """The most ulps by which σ or σ′ is off, or in words an error that no count of ulps covers."""
    fmt, one = activation.format, (np.ones((1, 1)), np.zeros(1))
    x = samples(fmt)[:, None]
    trial, worst = Trial.of(activation, [one, one], x, np.ones_like(x)), 0.0
    for direction, symbol in zip(subject.directions, ("σ", "σ′"), strict=False):
        pieces = [
            trial._replace(x=it, upstream=np.ones_like(it))
            for it in np.array_split(x, 1 + len(x) // 8192)
        ]
        got = np.vstack([Bench(subject, activation, direction).run(it) for it in pieces])
        low, high, _ = expect(arithmetic, trial, direction)
        asked = np.isfinite(low) & np.isfinite(high)
        for place in np.flatnonzero(asked & ~np.isfinite(got))[:1]:
            count = np.sum(asked & ~np.isfinite(got))
            where = f"at {count:,} inputs, as at {x[place, 0]}"
            return f"{symbol} of {activation.name} is {got[place, 0]} {where}"
        nearest = np.clip(got[asked], low[asked], high[asked])
        worst = max(worst, np.abs(signed_ulps(fmt, fmt.round(got[asked]), nearest)).max(initial=0))
    # Past 16 bits this is a sample, so leave room for what it missed.
    return int(worst) if fmt.bits <= 16 or not worst else 2 ** int(2 * worst - 1).bit_length()
