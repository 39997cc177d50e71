"""Checking candidate declarations on fresh trials, until one holds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fpcheck.conformance.checks import EngineUnderTest, Failure, NoAnswer, check
from fpcheck.conformance.coverage import Coverage
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.large import LargeRun, seconds_for_plan
from fpcheck.conformance.operand_forms import check_forms
from fpcheck.conformance.running import (
    EngineInFormat,
    Outcome,
    conclude,
    drawn_trials,
    families_for,
)
from fpcheck.conformance.scope import with_bias_after_rounding
from fpcheck.conformance.trials.families import FAMILIES, Activations
from fpcheck.conformance.trials.plans import PLANS
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats
from fpcheck.support.progress import progress_bar

# A bare function's probe is kept short. `audit matmul` spends more time on large shapes.
_FAMILIES_OF_NETWORKS_ALONE = ("activations", "theorems")
_SHARE_OF_TIME_FOR_A_FUNCTION = 1 / 8


class _CachingEngine:
    """Runs each trial once, however many declarations its results are compared with."""

    def __init__(self, engine: EngineUnderTest) -> None:
        self.name = engine.name
        self.directions = engine.directions
        self._engine = engine
        # Each trial is kept with its answer, so that no other object can take its id.
        self._answers: dict[tuple[int, Direction], tuple[Trial, Floats | NoAnswer]] = {}

    def run(self, trial: Trial, direction: Direction) -> Floats | NoAnswer:
        key = id(trial), direction
        if key not in self._answers:
            self._answers[key] = trial, self._engine.run(trial, direction)
        _, answer = self._answers[key]
        return answer


class Validation(NamedTuple):
    """How one declaration fared, up to its first failure."""

    arithmetic: Arithmetic
    outcomes: list[Outcome]
    coverage: dict[str, Coverage]

    @property
    def holds(self) -> bool:
        return self.outcomes[-1].result.verdict != "refuted"

    @property
    def failure(self) -> Failure | None:
        return self.outcomes[-1].failure


class Validator:
    """Checks declarations on the trials of a conformance run."""

    def __init__(self, engine: Engine, activations: Activations, seed: int) -> None:
        self._engine = engine
        self._format = activations[0].format
        self._cached = _CachingEngine(engine)
        self._activations = activations
        self._seed = seed
        left_out = _FAMILIES_OF_NETWORKS_ALONE if engine.is_function else ()
        self._trials = {
            family: list(drawn_trials(family, activations, seed, effort=1))
            for family in FAMILIES
            if family not in left_out
        }

    def first_that_holds(self, candidates: Iterable[Arithmetic]) -> Validation:
        """If none holds, the last one that got past the failures of those before it."""
        failed: list[Validation] = []
        for candidate in _without_repeats(candidates):
            held_to = self.hold_to(candidate)
            if any(self._fails_too(held_to, earlier) for earlier in failed):
                continue
            validation = self._validate(held_to)._replace(arithmetic=candidate)
            if validation.holds:
                break
            failed.append(validation)
        return validation

    def hold_to(self, candidate: Arithmetic) -> Arithmetic:
        """The declaration of the whole network. Around a bare function, fpcheck follows it."""
        if not self._engine.is_function:
            return candidate
        held_to = with_bias_after_rounding(candidate)
        self._engine.hold_to(self._format, held_to)
        self._cached = _CachingEngine(self._engine)  # fpcheck's own steps may have changed
        return held_to

    def _fails_too(self, candidate: Arithmetic, earlier: Validation) -> bool:
        failure = earlier.failure
        if failure is None:  # it failed on operands that are no network's
            return self._run_forms(candidate).result.verdict == "refuted"
        verdict = check(self._cached, candidate, failure.trial, [failure.direction])
        return isinstance(verdict, Failure)

    def _validate(self, candidate: Arithmetic) -> Validation:
        validation = Validation(arithmetic=candidate, outcomes=[], coverage={})
        families = list(self._trials)
        if not self._engine.is_function:
            families = families_for(candidate, self._activations)
        with progress_bar("checking", len(families) + len(PLANS)) as advance:
            for family in families:
                validation.outcomes.append(self._run_family(candidate, family))
                if validation.failure:
                    return validation
                advance(1)
            for plan in PLANS:
                outcome, coverage = self._run_plan(candidate, plan)
                validation.outcomes.append(outcome)
                if validation.failure:
                    return validation
                if outcome.result.passed:
                    validation.coverage[outcome.result.statement] = coverage
                advance(1)
        if self._engine.is_function:
            validation.outcomes.append(self._run_forms(candidate))
        return validation

    def _run_forms(self, candidate: Arithmetic) -> Outcome:
        return Outcome(result=check_forms(self._engine, candidate, self._format, self._seed).result)

    def _run_family(self, candidate: Arithmetic, family: str) -> Outcome:
        verdicts = (check(self._cached, candidate, trial) for trial in self._trials[family])
        return conclude(self._format, family, verdicts)

    def _run_plan(self, candidate: Arithmetic, plan: str) -> tuple[Outcome, Coverage]:
        tested = EngineInFormat(
            engine=self._engine, arithmetic=candidate, activations=self._activations
        )
        share = _SHARE_OF_TIME_FOR_A_FUNCTION if self._engine.is_function else 1
        run = LargeRun(tested, seconds_for_plan(plan, formats=1, effort=share))
        return run.outcome(plan, self._seed, effort=1), run.coverage


def _without_repeats(candidates: Iterable[Arithmetic]) -> Iterator[Arithmetic]:
    seen = set()
    for candidate in candidates:
        if candidate not in seen:
            seen.add(candidate)
            yield candidate
