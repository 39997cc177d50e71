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
from fpcheck.conformance.pacing import WARM_UP_SHAPES, Pacer, TooLarge, intermediate_shape
from fpcheck.conformance.running import EngineInFormat, Outcome, conclude
from fpcheck.conformance.trials import fillings
from fpcheck.conformance.trials.fillings import Generator, LayerPass
from fpcheck.conformance.trials.plans import PLANS, Plan, Step

SECONDS_OF_A_RUN = 24.0  # of the engine's own time, for all formats and plans, at effort 1
_LEAST_SECONDS = 0.5


class FormatPosition(NamedTuple):
    """A format's position among a run's formats, which decides its share of the steps."""

    position: int = 0
    formats: int = 1


def seconds_for_plan(name: str, formats: int, effort: float) -> float:
    """The engine's time for one plan in one of a run's formats."""
    plan = PLANS[name]
    seconds = SECONDS_OF_A_RUN * plan.share_of_time * effort
    if not plan.is_split_among_formats:
        seconds /= formats
    return max(seconds, _LEAST_SECONDS)


class LargeRun:
    """One plan on one engine in one format, in `seconds` of the engine's own time."""

    def __init__(
        self, tested: EngineInFormat, seconds: float, among: FormatPosition | None = None
    ) -> None:
        self._tested = tested
        self._directions = tested.engine.directions
        self._among = among or FormatPosition()
        self._pacer = Pacer(tested.engine, seconds)
        self.coverage = Coverage(passes=len(self._directions))

    def outcome(self, plan: str, seed: int, effort: float) -> Outcome:
        """After its first line, the note of a passing result says what was covered."""
        verdicts = self._verdicts(PLANS[plan], seed, effort)
        result, failure = conclude(self._tested.format, plan, verdicts)
        if result.passed:
            result = replace(result, note="\n".join([str(result.note), *self.coverage.lines()]))
        return Outcome(result=result, failure=failure)

    def _verdicts(self, plan: Plan, seed: int, effort: float) -> Iterator[Tally | Failure]:
        """A trial's numbers depend on the seed alone, and not on which others had time."""
        rng = np.random.default_rng(seed)
        yield from self._warm_up(rng)
        for number, step in self._chosen_steps(plan, rng, effort):
            yield from self._time_smaller_shapes(step)
            if self._has_time_for(step):
                yield from self._run_step(step, seeds=[seed, number])
            else:
                self.coverage.left_out.append(step.shape)

    def _chosen_steps(
        self, plan: Plan, rng: Generator, effort: float
    ) -> Iterator[tuple[int, Step]]:
        """This format's steps, each with its number in the plan.

        Below an effort of 1, they are a random part of the plan. Above it, the format gets more of
        the steps that are not for all formats.
        """
        counts: Counter[int] = Counter()
        for number, step in enumerate(plan.steps(self._tested.activations, rng, effort)):
            if step.most_formats is not None:  # the formats take turns at such steps
                counts[step.most_formats] += 1
                period = math.ceil(self._among.formats / step.most_formats / max(effort, 1))
                if (counts[step.most_formats] + self._among.position) % period != 0:
                    continue
            if number == 0 or plan.grows_with_effort or rng.random() < effort:
                yield number, step

    def _warm_up(self, rng: Generator) -> Iterator[Failure]:
        arithmetic, activation = self._tested.arithmetic, self._tested.activations[0]
        for shape, direction in product(WARM_UP_SHAPES, self._directions):
            layer = LayerPass(
                activation=activation, arithmetic=arithmetic, direction=direction, shape=shape
            )
            trial = fillings.exact_sums(layer, rng)
            verdict = judge(arithmetic, trial, direction, self._pacer.warm_up(trial, direction))
            if isinstance(verdict, Failure):
                yield verdict

    def _has_time_for(self, step: Step) -> bool:
        return all(
            self._pacer.has_time_for(direction, step.shape, step.passes)
            for direction in self._directions
        )

    def _time_smaller_shapes(self, step: Step) -> Iterator[Tally | Failure]:
        """Work up to a shape that is far from all that have been timed."""
        if self._pacer.can_estimate("forward", step.shape):
            return
        shape = intermediate_shape(step.shape)
        smaller = Step(shape=shape, filling=fillings.exact_sums, activation=step.activation)
        yield from self._time_smaller_shapes(smaller)
        if self._has_time_for(smaller):
            yield from self._run_step(smaller, seeds=[0])

    def _run_step(self, step: Step, seeds: list[int]) -> Iterator[Tally | Failure]:
        arithmetic = self._tested.arithmetic
        for number, direction in enumerate(self._directions):
            layer = LayerPass(
                activation=step.activation,
                arithmetic=arithmetic,
                direction=direction,
                shape=step.shape,
            )
            for filling in step.fillings:
                trial = filling(layer, np.random.default_rng([*seeds, number]))
                answer = self._pacer.run(trial, direction)
                if isinstance(answer, TooLarge):
                    self.coverage.left_out.append(step.shape)
                    self.coverage.gave_up = answer.reason
                    return
                yield judge(arithmetic, trial, direction, answer)
        self.coverage.ran.append(step.shape)
