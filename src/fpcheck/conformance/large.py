"""Running a plan of large trials, as far as the engine has time."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import Failure, Tally, judge
from fpcheck.conformance.coverage import Coverage
from fpcheck.conformance.pacing import WARM_UP, NotRun, Pacer, stepping_stone
from fpcheck.conformance.running import Outcome, Rig, conclude
from fpcheck.conformance.trials import fillings
from fpcheck.conformance.trials.fillings import Blank, Generator
from fpcheck.conformance.trials.plans import FREE, PLANS, Step

SECONDS_OF_A_RUN = 24.0  # of the engine's own time, for all formats and plans, at effort 1
_SHARES = {"tiles": 0.4, "long": 0.35, "layers": 0.15, FREE: 0.1}
_LEAST_SECONDS = 0.5


class Hand(NamedTuple):
    """A format's place among the run's `formats`, which decides the steps that are dealt to it."""

    place: int = 0
    formats: int = 1


def seconds_for_a_plan(plan: str, formats: int, effort: float) -> float:
    """The layers are dealt among the formats, so their time is not divided again."""
    seconds = SECONDS_OF_A_RUN * _SHARES[plan] * effort
    return max(seconds if plan == "layers" else seconds / formats, _LEAST_SECONDS)


class LargeRun:
    """One plan on one engine in one format, in `seconds` of the engine's own time."""

    def __init__(self, rig: Rig, seconds: float, hand: Hand | None = None) -> None:
        self._hand = hand or Hand()
        self._subject, self._arithmetic, self._activations = rig
        self._pacer = Pacer(rig.subject, seconds)
        self.coverage = Coverage(len(rig.subject.directions))

    def outcome(self, plan: str, seed: int, effort: float) -> Outcome:
        """After its first line, the note of a pass says what was covered."""
        findings = self._findings(plan, seed, effort)
        result, failure = conclude(self._activations[0].format, plan, findings)
        if result.passed:
            result = replace(result, note="\n".join([str(result.note), *self.coverage.lines()]))
        return Outcome(result, failure)

    def _findings(self, plan: str, seed: int, effort: float) -> Iterator[Tally | Failure]:
        """A trial's numbers depend on the seed alone, and not on which others had time."""
        rng = np.random.default_rng(seed)
        yield from self._warm_up(rng)
        for turn, step in self._chosen(plan, rng, effort):
            yield from self._approach(step)
            if self._has_time_for(step):
                yield from self._take(step, [seed, turn])
            else:
                self.coverage.left_out.append(step.shape)

    def _chosen(self, plan: str, rng: Generator, effort: float) -> Iterator[tuple[int, Step]]:
        """Below an effort of 1, a share of the plan. Above it, more of the steps that are dealt."""
        dealt: Counter[int] = Counter()
        for turn, step in enumerate(PLANS[plan](self._activations, rng, effort)):
            if step.dealt_to:
                hands = math.ceil(self._hand.formats / step.dealt_to / max(effort, 1))
                dealt[step.dealt_to] += 1
                if (dealt[step.dealt_to] + self._hand.place) % hands:
                    continue
            if turn == 0 or plan == FREE or rng.random() < effort:
                yield turn, step

    def _warm_up(self, rng: Generator) -> Iterator[Failure]:
        for shape, direction in product(WARM_UP, self._subject.directions):
            blank = Blank(self._activations[0], self._arithmetic, direction, shape)
            trial = fillings.exact_sums(blank, rng)
            found = judge(self._arithmetic, trial, direction, self._pacer.warm_up(trial, direction))
            if isinstance(found, Failure):
                yield found

    def _has_time_for(self, step: Step) -> bool:
        directions = self._subject.directions
        return all(self._pacer.has_time_for(it, step.shape, step.passes) for it in directions)

    def _approach(self, step: Step) -> Iterator[Tally | Failure]:
        """Time the engine on the way to a shape that is far from all so far."""
        if not self._pacer.is_within_reach("forward", step.shape):
            smaller = Step(stepping_stone(step.shape), fillings.exact_sums, step.activation)
            yield from self._approach(smaller)
            if self._has_time_for(smaller):
                yield from self._take(smaller, [0])

    def _take(self, step: Step, seeds: list[int]) -> Iterator[Tally | Failure]:
        ways = [step.before, step.filling] if step.before else [step.filling]
        for (turn, direction), filling in product(enumerate(self._subject.directions), ways):
            blank = Blank(step.activation, self._arithmetic, direction, step.shape)
            trial = filling(blank, np.random.default_rng([*seeds, turn]))
            answer = self._pacer.run(trial, direction)
            if isinstance(answer, NotRun):
                self.coverage.left_out.append(step.shape)
                self.coverage.breakdown = answer.reason
                return
            yield judge(self._arithmetic, trial, direction, answer)
        self.coverage.ran.append(step.shape)
