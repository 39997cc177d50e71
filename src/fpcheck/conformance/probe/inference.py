"""From experiments to candidate declarations, and to the most exact that holds on fresh trials."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from fpcheck.conformance.checks import EngineUnderTest, Failure, NoAnswer, check
from fpcheck.conformance.coverage import Coverage
from fpcheck.conformance.large import LargeRun, seconds_for_plan
from fpcheck.conformance.pacing import TimedEngine
from fpcheck.conformance.probe.activation_errors import UnboundedError, activation_error
from fpcheck.conformance.probe.declaring import BATCHES, declare_schemes, is_regular
from fpcheck.conformance.probe.experiments import SumExperiments
from fpcheck.conformance.probe.schemes import UNKNOWN, SchemeSearch
from fpcheck.conformance.probe.size_ranges import SizeRange, find_size_ranges
from fpcheck.conformance.running import (
    EngineInFormat,
    Outcome,
    conclude,
    diagnose,
    drawn_trials,
    families_for,
)
from fpcheck.conformance.trials.families import FAMILIES, Activations
from fpcheck.conformance.trials.plans import PLANS
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats
from fpcheck.support.progress import progress_bar

_LENGTHS_TRIED_FOR_FMA = (2, 13, 150)


class Inference(NamedTuple):
    """What the probe concluded.

    `results` and `coverage` are those of the trials that `arithmetic` was checked on.
    `is_declarable` is false if a fault was seen that no declaration describes.
    """

    arithmetic: Arithmetic
    fma: bool
    shapes: list[SizeRange]
    unexplained: list[str]
    results: list[Result]
    is_declarable: bool
    coverage: dict[str, Coverage]  # by statement


def infer(engine: TimedEngine, activations: Activations, seed: int) -> Inference:
    """Experiment on the engine, and check what that suggests on trials drawn from the seed."""
    experiments = [
        SumExperiments(engine, activations[0], direction) for direction in engine.directions
    ]
    base, wider_accumulators = _all_but_the_scheme(experiments)
    ranges = _size_ranges(experiments, base)
    candidates = list(dict.fromkeys(_candidates(base, ranges, wider_accumulators)))

    ulps, unexplained = _activation_errors(engine, candidates[0], activations)
    bounded = [activation for activation in activations if activation.name in ulps]
    is_exact = not unexplained and not any(ulps.values())
    if not is_exact:
        candidates = [replace(candidate, activation_ulps=ulps) for candidate in candidates]

    validator = _Validator(engine, bounded or activations, seed)
    best = validator.first_that_holds(candidates)
    if best.failure:
        unexplained.append(_explanation(engine, best.arithmetic, best.failure))
    elif not best.arithmetic.fixes_sums:
        unexplained.append("no order that the probe knows fits every case, so it is left open")
    return Inference(
        arithmetic=best.arithmetic,
        fma=any(size_range.search.engine_fuses for size_range in ranges),
        shapes=ranges,
        unexplained=unexplained,
        results=[outcome.result for outcome in best.outcomes],
        is_declarable=best.failure is None,
        coverage=best.coverage,
    )


def _all_but_the_scheme(experiments: Sequence[SumExperiments]) -> tuple[Arithmetic, list[str]]:
    """The arithmetic but for its summation scheme, and wider accumulators that fit as well."""
    forward = experiments[0]
    accumulators = [experiment.accumulators() for experiment in experiments]
    narrowest, *wider = accumulators[0]
    is_wide = narrowest != forward.format.name
    exceptions = []
    if accumulators[-1] != accumulators[0]:
        exceptions.append({"direction": "backward", "accumulator": accumulators[-1][0]})
    flushing = {experiment.flushes_subnormals() for experiment in experiments}
    base = Arithmetic(
        accumulator=narrowest if is_wide else None,
        rounds_products=is_wide and forward.rounds_products(),
        flushes_subnormals=flushing.pop() if len(flushing) == 1 else "sometimes",
        saturates=forward.saturates(),
        when=exceptions,
    )
    return base, wider


def _size_ranges(experiments: Sequence[SumExperiments], base: Arithmetic) -> list[SizeRange]:
    """The size ranges of each direction, at each size of batch."""
    ranges = []
    with progress_bar("probing", len(experiments) * len(BATCHES)) as advance:
        for experiment, batch in product(experiments, BATCHES):
            fuses = any(experiment.fuses(terms, batch) for terms in _LENGTHS_TRIED_FOR_FMA)
            rules = base.for_sum(experiment.direction, 1, batch)
            if rules.flushes_subnormals == "sometimes":  # a scheme can be run only if this is fixed
                rules = replace(rules, flushes_subnormals=False)
            search = SchemeSearch(base=rules, direction=experiment.direction, engine_fuses=fuses)
            ranges += find_size_ranges(experiment, search, batch)
            advance(1)
    return ranges


def _candidates(
    base: Arithmetic, ranges: Sequence[SizeRange], wider_accumulators: Sequence[str]
) -> Iterator[Arithmetic]:
    """Declarations, from the most exact to the most open."""
    if is_regular(ranges):
        exact = declare_schemes(base, ranges)
        # These differ only where a product or a sum runs out of range.
        for accumulator in (exact.accumulator, *wider_accumulators):
            yield replace(exact, accumulator=accumulator)
            yield replace(exact, accumulator=accumulator, fma=not exact.fma)
        if base.flushes_subnormals:
            yield replace(exact, flushes_subnormals="inputs")

    flushing: list[bool | str] = ["sometimes"] if base.flushes_subnormals else [False, "sometimes"]
    for flushes, excess_precision, nan in product(flushing, (False, True), (False, True)):
        yield replace(
            UNKNOWN.applied_to(base),
            flushes_subnormals=flushes,
            excess_precision=excess_precision,
            nan_from_infinity=nan,
        )


def _activation_errors(
    engine: EngineUnderTest, arithmetic: Arithmetic, activations: Activations
) -> tuple[dict[str, int], list[str]]:
    """The ulps of each activation that has a bound, and what is wrong with each of the others."""
    ulps, faults = {}, []
    for activation in activations:
        error = activation_error(engine, arithmetic, activation)
        if isinstance(error, UnboundedError):
            faults.append(error.description)
        else:
            ulps[activation.name] = error
    return ulps, faults


def _explanation(engine: EngineUnderTest, arithmetic: Arithmetic, failure: Failure) -> str:
    shrunk, cause = diagnose(engine, arithmetic, failure)
    return f"{cause}. With {shrunk.trial.describe()}, {shrunk.describe()}"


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


class _Validation(NamedTuple):
    """How one declaration fared, up to its first failure."""

    arithmetic: Arithmetic
    outcomes: list[Outcome]
    coverage: dict[str, Coverage]

    @property
    def failure(self) -> Failure | None:
        return self.outcomes[-1].failure


class _Validator:
    """Checks declarations on the trials of a conformance run."""

    def __init__(self, engine: TimedEngine, activations: Activations, seed: int) -> None:
        self._engine = engine
        self._cached = _CachingEngine(engine)
        self._activations = activations
        self._seed = seed
        self._trials = {
            family: list(drawn_trials(family, activations, seed, effort=1)) for family in FAMILIES
        }

    def first_that_holds(self, candidates: Sequence[Arithmetic]) -> _Validation:
        """If none holds, the last one that got past the failures of those before it."""
        failures: list[Failure] = []
        for candidate in candidates:
            if any(self._fails_too(candidate, failure) for failure in failures):
                continue
            validation = self._validate(candidate)
            if validation.failure is None:
                break
            failures.append(validation.failure)
        return validation

    def _fails_too(self, candidate: Arithmetic, failure: Failure) -> bool:
        verdict = check(self._cached, candidate, failure.trial, [failure.direction])
        return isinstance(verdict, Failure)

    def _validate(self, candidate: Arithmetic) -> _Validation:
        validation = _Validation(arithmetic=candidate, outcomes=[], coverage={})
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
        return validation

    def _run_family(self, candidate: Arithmetic, family: str) -> Outcome:
        verdicts = (check(self._cached, candidate, trial) for trial in self._trials[family])
        return conclude(self._activations[0].format, family, verdicts)

    def _run_plan(self, candidate: Arithmetic, plan: str) -> tuple[Outcome, Coverage]:
        tested = EngineInFormat(
            engine=self._engine, arithmetic=candidate, activations=self._activations
        )
        run = LargeRun(tested, seconds_for_plan(plan, formats=1, effort=1))
        return run.outcome(plan, self._seed, effort=1), run.coverage
