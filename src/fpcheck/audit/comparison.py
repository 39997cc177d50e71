"""A kernel against the correctly rounded function: survey, search, sweep and layouts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit import inputs
from fpcheck.audit.consistency import Consistency, Coverage
from fpcheck.audit.faults import Errors, Fault, Tally
from fpcheck.audit.implementations import Implementation
from fpcheck.audit.judge import QUANTITIES, Judge, Kind, Observation
from fpcheck.audit.reproducers import reproducer
from fpcheck.reference import FpcheckError, RoundedActivation
from fpcheck.reference.activations.features import Kink, between
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers, same_bits
from fpcheck.support.numerals import shortest
from fpcheck.support.progress import progress_bar

_CLIMBERS, _STEPS, _EDGES = 3, 24, 8  # for each kind, in each round


@dataclass(frozen=True)
class Comparison:
    """What was found. `seen` and `kinds` are the surveyed and searched inputs, for plots."""

    implementation: str
    facts: dict[str, Any]
    max_ulps: float
    faults: list[Fault]
    compared: list[int]  # inputs, for the value and for the derivative
    seen: Observation
    kinds: list[NDArray[np.int8]]
    was_rounded: bool
    coverage: list[Coverage] = field(default_factory=list)
    errors: dict[tuple[str, str], Errors] = field(default_factory=dict)  # by kind and quantity


class _Examiner:
    def __init__(
        self,
        activation: RoundedActivation,
        kernel: Implementation,
        x: Floats,
        kinks: list[Kink],
        max_ulps: float,
    ) -> None:
        self.activation, self.format, self.kernel = activation, activation.format, kernel
        self.survey = self.observe(inputs.with_both_zeros(self.format, x))
        self.judge = Judge(activation, kinks, max_ulps, self.survey)

    def observe(self, x: Floats) -> Observation:
        return Observation(x, self.kernel(x), self.activation.entries(x).numbers)

    def search(self) -> Observation:
        """Climb toward the worst error of each kind, and close in on the ends of its ranges."""
        fmt, seen, rng = self.format, self.survey, np.random.default_rng(0)
        rounds = fmt.mantissa_bits // 4 + 4
        with progress_bar("searching", rounds) as advance:
            for turn in range(rounds):
                radius = max(2 ** max(fmt.mantissa_bits - 4 - 4 * turn, 0), 256)
                places = fmt.ordinals(seen.x)
                tried = [
                    it
                    for order in range(len(seen.got))
                    for it in self._proposals(order, seen, places, radius, rng)
                ]
                fresh = np.setdiff1d(np.concatenate([places[:1], *tried]), places)
                if len(fresh := fresh[np.abs(fresh) <= fmt.largest_ordinal]):
                    seen = seen.joined(self.observe(fmt.from_ordinals(fresh)))
                advance(1)
        return seen

    def _proposals(
        self, order: int, seen: Observation, places: Integers, radius: int, rng: np.random.Generator
    ) -> list[Integers]:
        kinds, proposals = self.judge.kinds(order, seen), []
        for kind in np.setdiff1d(kinds, [0, Kind.SIGN_OF_ZERO, Kind.KINK]):
            chosen = np.flatnonzero(kinds == kind)
            ulps = signed_ulps(self.format, seen.got[order][chosen], seen.expected[order][chosen])
            worst = places[chosen[np.lexsort([rng.random(len(ulps)), -np.abs(ulps)])[:_CLIMBERS]]]
            proposals.append((worst[:, None] + rng.integers(-radius, radius, _STEPS)).ravel())
            if Kind(kind).fails:
                edges = np.flatnonzero(np.diff(kinds == kind))
                widths = np.diff(places[edges] / 2, prepend=-np.inf, append=np.inf)
                edges = edges[np.argsort(-np.maximum(widths[1:], widths[:-1]))[:_EDGES]]
                proposals.append(between(places[edges], places[edges + 1]))
        return proposals

    def surveyed_errors(self) -> dict[tuple[str, str], Errors]:
        """By kind and quantity, without the last bits at the edge of a flush or lost tail."""
        survey, errors = self.survey, {}
        for order, got in enumerate(survey.got):
            kinds = self.judge.kinds(order, survey)
            ulps = np.abs(signed_ulps(self.format, got, survey.expected[order]))
            for kind in map(Kind, np.unique(kinds[kinds != 0]).tolist()):
                chosen = kinds == kind
                if kind in (Kind.FLUSHED_SUBNORMAL, Kind.LOST_TAIL):
                    chosen &= ulps > self.judge.max_ulps
                places = self.format.ordinals(survey.x[chosen])
                errors[kind.label, QUANTITIES[order]] = Errors(places, ulps[chosen])
        return errors

    def non_finite_remarks(self) -> list[Fault]:
        """What differs at ±∞ and NaN. A kernel need not take those at all."""
        x = np.array([-np.inf, np.inf, np.nan] if self.format.has_infinity else [np.nan])
        try:
            seen = self.observe(x)
        except FpcheckError:
            return []
        remarks, kind = [], Kind.NON_FINITE_INPUT.label
        for name, got, expected in zip(QUANTITIES, seen.got, seen.expected, strict=False):
            asked = ~np.isnan(expected) | (np.isnan(x) & (name == "value"))
            differs = np.flatnonzero(asked & (got != expected) & ~same_bits(got, expected))
            for place in differs[:1]:
                point, result, right = (float(row[place]) for row in (x, got, expected))
                remarks.append(
                    Fault(kind, name, False, len(differs), point, result, right, np.inf, [])
                )
        return remarks


def _answered(seen: Observation) -> Integers:
    return np.asarray((~np.isnan(seen.expected[: len(seen.got)])).sum(axis=1))


def _with_declarations_noted(fault: Fault, judge: Judge, seen: Observation) -> Fault:
    """Name the declared points among a fault's inputs."""
    order = QUANTITIES.index(fault.of)
    places = np.flatnonzero(np.isin(seen.x, judge.declared[order]))
    there = Observation(seen.x[places], seen.got[:, places], seen.expected[:, places])
    notes = []
    for place, kind in enumerate(judge.kinds(order, there).tolist()):
        if kind and Kind(kind).label == fault.kind:
            x, got, expected = (
                shortest(judge.format, row[place])
                for row in (there.x + 0.0, there.got[order], there.expected[order])
            )
            name = "slope" if order else "value"
            notes.append(f"{name}({x}) = {expected} is declared, but the kernel gives {got}")
    return replace(fault, note="; ".join(dict.fromkeys(notes)) or None)


def compare(
    activation: RoundedActivation,
    kernel: Implementation,
    x: Floats,
    kinks: list[Kink],
    *,
    max_ulps: float,
    shard: tuple[int, int] | None,
) -> Comparison:
    """Survey ascending `x`. Then sweep a shard if one is given, or search if `x` is not all."""
    fmt, facts = activation.format, kernel.facts
    examiner = _Examiner(activation, kernel, x, kinks, max_ulps)
    judge, seen = examiner.judge, examiner.survey
    if shard:
        tally, starts = Tally(fmt), inputs.sweep_starts(fmt, *shard)
        compared = np.zeros(len(seen.got), np.int64)
        with progress_bar("sweeping", len(starts)) as advance:
            for block in map(examiner.observe, inputs.sweep(fmt, starts)):
                tally.judge(judge, block)
                compared += _answered(block)
                advance(1)
        faults = tally.faults()
    else:
        faults = Tally(fmt).judge(judge, seen).faults()
        if not inputs.is_exhaustible(fmt):
            surveyed = {(it.kind, it.of): it.survey for it in faults}
            seen = examiner.search()
            faults = [
                replace(it, survey=surveyed.get((it.kind, it.of)))
                for it in Tally(fmt).judge(judge, seen).faults()
            ]
        compared = _answered(seen)
    faults = [_with_declarations_noted(fault, judge, seen) for fault in faults]
    points = [*(kink.x for kink in kinks), *judge.declared[0], *judge.declared[1]]
    consistency = Consistency(kernel, examiner.survey, points, max_ulps)
    faults += consistency.faults() + examiner.non_finite_remarks()
    faults.sort(key=lambda it: [kind.label for kind in Kind].index(it.kind))
    for place, fault in enumerate(faults):
        if fault.fails and fault.reproducer is None:
            program = reproducer(fault, facts, fmt, max_ulps, len(examiner.survey.x))
            faults[place] = replace(fault, reproducer=program)
    kinds = [judge.kinds(order, seen) for order in range(len(seen.got))]
    return Comparison(
        kernel.name,
        facts,
        max_ulps,
        faults,
        compared.tolist(),
        seen,
        kinds,
        kernel.was_rounded,
        consistency.coverage,
        {} if shard else examiner.surveyed_errors(),
    )
