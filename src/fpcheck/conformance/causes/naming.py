"""The likely cause of a failure: the known fault that gives the same wrong results as the engine.

A fault is named only if it gives the engine's results on the shrunk trial, on fresh trials of that
shape, and on every other fresh trial that the engine fails; and if there is such a failure.
"""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fpcheck.conformance.causes import declarable, evidence
from fpcheck.conformance.causes.declarable import Proposal
from fpcheck.conformance.causes.evidence import Observation
from fpcheck.conformance.causes.known_faults import KnownFault, known_faults
from fpcheck.conformance.checks import EngineUnderTest, Failure, judge
from fpcheck.conformance.expectations import is_fixed, run_part
from fpcheck.conformance.shrinking import Shrunk
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, FpcheckError
from fpcheck.reference.accumulation.declaration import BIAS_PLACES, Direction
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arrays import same_bits

SECONDS = 15.0
NOT_REPEATABLE = (
    "the same call gives different results, by chance or through what earlier calls left"
)
NO_KNOWN_FAULT = "no known fault fits"

# What to try for each field that a declaration leaves open. On two terms, these give every result.
_CHOICES: dict[str, Sequence[Any]] = {
    "order": ("left-to-right", "right-to-left"),
    "fma": (False, True),
    "bias": ("last", "first", "after-rounding"),
    "flushes_subnormals": (False, True),
    "operand_rounding": ("toward-zero", "nearest-even"),
    "split_k": (1, 2),
}
# A long sum is slow to follow term by term, and exact in the trials that an open order allows.
_LONG_SUM = 300
_CHOICES_FOR_LONG_SUMS: dict[str, Sequence[Any]] = {"order": ("pairwise",), "fma": (False,)}


def name_cause(
    engine: EngineUnderTest,
    arithmetic: Arithmetic,
    shrunk: Shrunk,
    original: Failure,
    deadline: float = math.inf,
) -> str:
    """In words. Sizes that shrinking could not reduce are part of the cause."""
    failure = shrunk.failure
    sizes = _sizes_needed(failure.trial) if shrunk.is_least else ""
    if failure.no_answer:
        return f"the engine {failure.no_answer.message}{sizes}"

    now = time.monotonic()
    search = _FaultSearch(engine, arithmetic, failure, now + min(SECONDS, (deadline - now) / 2))
    try:
        repeated = search.repeat_failure()
        if repeated is None:
            return NOT_REPEATABLE
        return search.cause(repeated, original) + sizes
    except _OutOfTime:
        return f"none was found in the time allowed{sizes}"


class _OutOfTime(Exception):
    pass


class _FaultSearch:
    """Looks for the cause of a shrunk failure. Its methods raise `_OutOfTime` at the deadline."""

    def __init__(
        self, engine: EngineUnderTest, arithmetic: Arithmetic, shrunk: Failure, deadline: float
    ) -> None:
        self._engine = engine
        self._arithmetic = arithmetic
        self._shrunk = shrunk
        self._direction = shrunk.direction
        self._format = shrunk.trial.network.format
        self._deadline = deadline
        # Results with ∞ or NaN count as evidence only if the failure itself is about those.
        self._is_about_specials = not np.isfinite([shrunk.got, shrunk.low, shrunk.high]).all()

    def repeat_failure(self) -> Observation | None:
        """Run the shrunk trial again. None if its results are not the same each time."""
        observations = self._observe([self._shrunk.trial])
        if not observations or not observations[0].is_wrong.any():
            return None
        if evidence.depends_on_earlier_calls(self._engine, self._arithmetic, self._shrunk):
            return None
        return observations[0]

    def cause(self, repeated: Observation, original: Failure) -> str:
        """A tensor core; else a known fault; else a looser declaration; else what was seen."""
        arithmetic, shrunk = self._arithmetic, self._shrunk
        alike = evidence.trials_of_same_shape(arithmetic, shrunk)
        unlike = evidence.trials_of_other_shapes(arithmetic, shrunk, original)
        if evidence.is_apart_from_the_bias(arithmetic, shrunk):
            alike, unlike = map(Trial.without_bias, alike), map(Trial.without_bias, unlike)
        same_shape, other_shapes = self._observe(alike), self._observe(unlike)
        of_sums = self._observe(evidence.trials_that_show_the_sums(arithmetic, shrunk))
        everything = [*of_sums, repeated, *same_shape, *other_shapes]
        if of_sums and (tensor_core := self._tensor_core(everything)):
            return str(tensor_core)

        fresh_failures = list(filter(self._shows_failure, same_shape + other_shapes))
        if fresh_failures:
            if is_fixed(arithmetic, original.trial, original.direction):
                other_shapes += self._observe([original.trial])
            must_fit = [repeated, *same_shape, *filter(self._shows_failure, other_shapes)]
            if fault := self._likeliest_fault(must_fit, tie_breakers=other_shapes):
                return self._with_declaration(fault, everything)

        # Through hidden layers the bounds are wide, and a fault of the activation might fit them.
        failures = [*fresh_failures, *filter(self._shows_failure, of_sums)]
        has_wrong_sums = any(failure.trial.network.depth == 1 for failure in failures)
        if has_wrong_sums and (looser := self._looser_declaration([repeated, *everything])):
            return str(looser)
        symptom = _symptom(shrunk, arithmetic, fresh_failures, has_wrong_sums=has_wrong_sums)
        return symptom if failures else f"{symptom}; no fresh trial fails"

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _observe(
        self, trials: Iterable[Trial], direction: Direction | None = None
    ) -> list[Observation]:
        """By default in the direction of the failure."""
        observations, direction = [], direction or self._direction
        for trial in trials:
            self._check_deadline()
            observation = evidence.observe(self._engine, self._arithmetic, trial, direction)
            if observation is not None:
                observations.append(observation)
        return observations

    def _shows_failure(self, observation: Observation) -> bool:
        if self._is_about_specials:
            return bool(observation.is_wrong.any())
        return bool((observation.is_wrong & ~observation.is_special).any())

    # Known faults.

    def _likeliest_fault(
        self, must_fit: Sequence[Observation], tie_breakers: Sequence[Observation]
    ) -> KnownFault | None:
        """Of the faults that fit all that they must, the one that fits most of the rest."""
        rules = self._rules(self._shrunk.trial)
        faults = known_faults(self._format, rules, self._direction, set(_open_fields(rules)))
        for observation in must_fit:
            faults = self._faults_that_fit(faults, observation)
        for observation in tie_breakers:
            if len({fault.cause for fault in faults}) <= 1:
                break
            faults = self._faults_that_fit(faults, observation) or faults
        return faults[0] if faults else None

    def _faults_that_fit(
        self, faults: Sequence[KnownFault], observation: Observation
    ) -> list[KnownFault]:
        completions = self._completions(observation.trial)
        return [fault for fault in faults if self._fits(fault, observation, completions)]

    def _fits(
        self, fault: KnownFault, observation: Observation, completions: Sequence[Arithmetic]
    ) -> bool:
        """Whether each result is what the fault gives under at least one of the completions."""
        trial, rows, columns = observation.trial, observation.rows, observation.columns
        got = observation.got[np.ix_(rows, columns)]
        if self._is_about_specials:
            is_explained = np.zeros(got.shape, bool)
        else:
            is_explained = observation.is_special[np.ix_(rows, columns)]
        for arithmetic in completions:
            self._check_deadline()
            try:
                faulty = run_part(fault.engine(arithmetic), trial, self._direction, rows, columns)
            except FpcheckError:  # as when its accumulator is narrower than the format
                return False
            is_explained |= (faulty == got) | same_bits(faulty, got)
            if is_explained.all():
                return True
        return False

    def _rules(self, trial: Trial) -> Arithmetic:
        """What is declared for the sums of the trial's largest layer."""
        shape = Shape.of(trial, self._direction)
        return self._arithmetic.for_sum(self._direction, shape.terms, shape.batch)

    def _completions(self, trial: Trial) -> list[Arithmetic]:
        """The declaration, with plain choices for whatever it leaves open on this trial."""
        if is_fixed(self._arithmetic, trial, self._direction):
            return [self._arithmetic.for_batch(len(trial.x))]
        choices = dict(_CHOICES)
        if self._most_terms(trial) > _LONG_SUM:
            choices |= _CHOICES_FOR_LONG_SUMS
        if not any(layer.bias.any() for layer in trial.network.layers):
            choices["bias"] = ("last",)
        rules = replace(self._rules(trial), excess_precision=False, nan_from_infinity=False)
        fields = _open_fields(rules)
        if rules.block_size is not None:  # fused blocks make one chain
            choices["order"] = ("left-to-right",)
        if rules.partials is not None:
            choices["split_k"] = (2, 4)
        return [
            replace(rules, **dict(zip(fields, values, strict=True)))
            for values in product(*(choices[field] for field in fields))
        ]

    def _most_terms(self, trial: Trial) -> int:
        """A bound on the non-zero terms of a sum in the first layer."""
        weights = trial.network.layers[0].dense()
        if self._direction == "forward":
            factors = trial.x, weights
        else:
            factors = trial.upstream, weights.T
        return int(min(np.count_nonzero(matrix, axis=1).max() for matrix in factors))

    # Other declarations.

    def _with_declaration(self, fault: KnownFault, observations: Sequence[Observation]) -> str:
        """The fault's cause and, if there is one, a declaration that allows all that was seen."""
        declared = self._arithmetic.as_dict()
        proposals = (Proposal(fault.cause, declared | fields) for fields in fault.declarable)
        return str(self._first_that_allows(proposals, observations) or fault.cause)

    def _tensor_core(self, observations: Sequence[Observation]) -> Proposal | None:
        """A unit that gives every bit observed. The first observation has no bias."""
        for proposal in declarable.tensor_cores(self._arithmetic, self._format):
            if self._first_that_allows([proposal], observations[:1]):
                places = dict.fromkeys([self._arithmetic.bias, *BIAS_PLACES, UNSPECIFIED])
                # The backward pass does not show the place, but the declaration needs it.
                proposals = (proposal.with_fields(bias=place) for place in places)
                if found := self._first_that_allows(proposals, [*observations, *self._with_bias()]):
                    return found
        return None

    def _with_bias(self) -> list[Observation]:
        forward = self._shrunk._replace(direction="forward")
        trials = evidence.trials_that_show_the_sums(self._arithmetic, forward)
        return self._observe(trials, "forward")

    def _looser_declaration(self, observations: Sequence[Observation]) -> Proposal | None:
        declared = self._rules(self._shrunk.trial)
        proposals = list(declarable.looser_declarations(declared, self._format))
        if np.isnan(self._shrunk.got):
            fields = self._arithmetic.as_dict() | {"nan_from_infinity": True}
            proposals.insert(0, Proposal("an infinite operand gives NaN", fields))
        return self._first_that_allows(proposals, observations)

    def _first_that_allows(
        self, proposals: Iterable[Proposal], observations: Sequence[Observation]
    ) -> Proposal | None:
        for proposal in proposals:
            if declarable.suits(proposal.fields, self._format):
                arithmetic = proposal.arithmetic(self._format)
                if all(self._allows(arithmetic, observation) for observation in observations):
                    return proposal
        return None

    def _allows(self, arithmetic: Arithmetic, observation: Observation) -> bool:
        self._check_deadline()
        verdict = judge(arithmetic, observation.trial, observation.direction, observation.got)
        return not isinstance(verdict, Failure)


def _open_fields(rules: Arithmetic) -> list[str]:
    return [field for field in _CHOICES if getattr(rules, field) in (UNSPECIFIED, "sometimes")]


def _symptom(
    shrunk: Failure,
    arithmetic: Arithmetic,
    fresh_failures: Sequence[Observation],
    *,
    has_wrong_sums: bool,
) -> str:
    """What was seen, where no cause is known. `has_wrong_sums` is true if one layer fails alone."""
    network = shrunk.trial.network
    output = arithmetic.output_for(network.format)
    if not output.contains(shrunk.got):
        return f"the result is not rounded to {output}"
    only_zeros = not any(failure.got[failure.is_wrong].any() for failure in fresh_failures)
    if fresh_failures and shrunk.got == 0 and only_zeros:
        return f"{NO_KNOWN_FAULT}, but every wrong result is 0"
    if network.depth > 1 and not has_wrong_sums:
        symbol = "σ" if shrunk.direction == "forward" else "σ′"
        return f"{NO_KNOWN_FAULT}; it takes two layers, so suspect {symbol}, or excess precision"
    return NO_KNOWN_FAULT


def _sizes_needed(trial: Trial) -> str:
    """Such as " (it takes a batch of 65)", or nothing if the trial is tiny."""
    large_widths = [str(width) for width in trial.widths if width > 4]
    needs = []
    if len(large_widths) == 1:
        needs.append(f"a width of {large_widths[0]}")
    elif large_widths:
        needs.append(f"widths of {'-'.join(large_widths)}")
    if len(trial.x) > 1:
        needs.append(f"a batch of {len(trial.x)}")
    return f" (it takes {' and '.join(needs)})" if needs else ""
