"""A kernel against the correctly rounded function: survey, search, sweep and layouts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit import inputs
from fpcheck.audit.faults import Fault, Tally
from fpcheck.audit.implementations import Implementation
from fpcheck.audit.judge import QUANTITIES, Judge, Kind, Observation
from fpcheck.audit.reproducers import COPIES, reproducer
from fpcheck.numerals import shortest
from fpcheck.progress import progress_bar
from fpcheck.reference import FpcheckError, RoundedActivation
from fpcheck.reference.activations.features import Kink, between
from fpcheck.reference.arrays import Floats, Integers, same_bits
from fpcheck.reference.operations import signed_ulps

_CLIMBERS, _STEPS, _EDGES = 3, 24, 8  # for each kind, in each round
_LAYOUT_WORDS = {"short": "in short runs", "jit": "under jit", "copies": "among copies of itself"}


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

    def layout_faults(self) -> list[Fault]:
        """Inputs whose result changes with their place in an array, or with its length."""
        seen, fmt = self.survey, self.format
        others = {it: self.kernel(seen.x, it) for it in self.kernel.facts["layouts"]}
        special = np.union1d(inputs.landmarks(fmt), [kink.x for kink in self.judge.kinks])
        for place in np.flatnonzero(np.isin(seen.x, special)):
            copies = self.kernel(np.full(COPIES, seen.x[place]))
            odd_one = (copies != seen.got[:, place, None]).argmax(axis=1)
            others.setdefault("copies", seen.got.copy())[:, place] = copies.T[odd_one].diagonal()
        tally, notes = Tally(fmt), []
        for order, usual in enumerate(seen.got):
            varied = np.array([it[order] for it in others.values()])
            apart = np.where(same_bits(varied, usual), 0, np.abs(signed_ulps(fmt, varied, usual)))
            furthest, chosen = apart.argmax(axis=0), apart.max(axis=0) > 0
            shown = seen._replace(got=np.tile(np.choose(furthest, varied), (2, 1)))
            tally.add(Kind.DEPENDS_ON_LAYOUT, order, shown, chosen, apart.max(axis=0)[chosen])
            notes.append(furthest)
        faults = []
        for fault in tally.faults():
            order, place = QUANTITIES.index(fault.of), same_bits(seen.x, fault.x).argmax()
            layout, usual = list(others)[notes[order][place]], float(seen.got[order][place])
            note = (
                f"{shortest(fmt, fault.got)} {_LAYOUT_WORDS.get(layout, layout)}, "
                f"{shortest(fmt, usual)} in one contiguous array"
            )
            got = usual if fault.got == fault.expected else fault.got
            faults.append(replace(fault, got=got, note=note))
        return faults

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
    faults += examiner.layout_faults() + examiner.non_finite_remarks()
    faults.sort(key=lambda it: [kind.label for kind in Kind].index(it.kind))
    faults = [
        replace(it, reproducer=reproducer(it, facts, fmt, max_ulps)) if it.fails else it
        for it in faults
    ]
    kinds = [judge.kinds(order, seen) for order in range(len(seen.got))]
    return Comparison(
        kernel.name, facts, max_ulps, faults, compared.tolist(), seen, kinds, kernel.was_rounded
    )
