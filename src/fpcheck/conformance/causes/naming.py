"""The likely cause of a failure: the known fault that gives the same wrong results as the engine.

A fault is named only if it gives the engine's results on the shrunk trial, on fresh trials of that
shape, and on every other fresh trial that the engine fails; and if there is such a failure.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fpcheck.conformance.causes import evidence
from fpcheck.conformance.causes.evidence import Observation
from fpcheck.conformance.causes.known_faults import KnownFault, known_faults
from fpcheck.conformance.checks import EngineUnderTest, Failure, judge
from fpcheck.conformance.expectations import is_fixed, run_part
from fpcheck.conformance.shrinking import Shrunk
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, FpcheckError, get_format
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
        """A known fault; else a looser declaration that fits; else what was seen."""
        arithmetic, shrunk = self._arithmetic, self._shrunk
        same_shape = self._observe(evidence.trials_of_same_shape(arithmetic, shrunk))
        other_shapes = self._observe(evidence.trials_of_other_shapes(arithmetic, shrunk, original))
        fresh_failures = list(filter(self._shows_failure, same_shape + other_shapes))
        if not fresh_failures:
            return _symptom(shrunk, fresh_failures) + "; no fresh trial fails"
        if is_fixed(arithmetic, original.trial, original.direction):
            other_shapes += self._observe([original.trial])

        must_fit = [repeated, *same_shape, *filter(self._shows_failure, other_shapes)]
        cause = self._likeliest_fault(must_fit, tie_breakers=other_shapes)
        if cause is None and shrunk.trial.network.depth == 1:
            cause = self._looser_declaration([repeated, *same_shape, *other_shapes])
        return cause or _symptom(shrunk, fresh_failures)

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _observe(self, trials: Iterable[Trial]) -> list[Observation]:
        observations = []
        for trial in trials:
            self._check_deadline()
            observation = evidence.observe(self._engine, self._arithmetic, trial, self._direction)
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
    ) -> str | None:
        """Of the faults that fit all that they must, the one that fits most of the rest."""
        fmt, rules = self._shrunk.trial.network.format, self._rules(self._shrunk.trial)
        accumulator = rules.accumulator_for(fmt)
        faults = known_faults(fmt, accumulator, self._direction, set(_open_fields(rules)))
        for observation in must_fit:
            faults = self._faults_that_fit(faults, observation)
        for observation in tie_breakers:
            if len({fault.cause for fault in faults}) <= 1:
                break
            faults = self._faults_that_fit(faults, observation) or faults
        return faults[0].cause if faults else None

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

    # Looser declarations.

    def _looser_declaration(self, observations: Sequence[Observation]) -> str | None:
        """Words for a looser declaration that allows all that was observed."""
        declared = self._rules(self._shrunk.trial)
        for words, looser in _looser_declarations(declared, self._shrunk):
            if all(self._allows(looser, observation) for observation in observations):
                return words
        return None

    def _allows(self, arithmetic: Arithmetic, observation: Observation) -> bool:
        self._check_deadline()
        verdict = judge(arithmetic, observation.trial, self._direction, observation.got)
        return not isinstance(verdict, Failure)


def _open_fields(rules: Arithmetic) -> list[str]:
    return [field for field in _CHOICES if getattr(rules, field) in (UNSPECIFIED, "sometimes")]


def _looser_declarations(declared: Arithmetic, shrunk: Failure) -> Iterator[tuple[str, Arithmetic]]:
    """Each with the words for it, the strictest first."""
    fmt = shrunk.trial.network.format
    if np.isnan(shrunk.got):
        words = "an infinite operand gives NaN; if that is meant, declare nan_from_infinity"
        yield words, replace(declared, nan_from_infinity=True)

    any_scheme = replace(declared, order=UNSPECIFIED, fma=UNSPECIFIED, bias=UNSPECIFIED)
    declared_accumulator = declared.accumulator_for(fmt)
    accumulators = [get_format("float64"), get_format("float32"), declared_accumulator, fmt]
    for accumulator in dict.fromkeys(accumulators):
        if accumulator.mantissa_bits < fmt.mantissa_bits or accumulator.emax < fmt.emax:
            continue
        name = accumulator.name
        if accumulator.mantissa_bits < declared_accumulator.mantissa_bits:
            words = f"sums are less precise than declared, though no worse than sums in {name}"
        else:
            words = f"the results fit {name} sums in an unspecified order, not the declaration"
        yield words, replace(any_scheme, accumulator=name)


def _symptom(shrunk: Failure, fresh_failures: Sequence[Observation]) -> str:
    """What was seen, where no cause is known."""
    network = shrunk.trial.network
    if not network.format.contains(shrunk.got):
        return f"the result is not rounded to {network.format}"
    only_zeros = not any(failure.got[failure.is_wrong].any() for failure in fresh_failures)
    if fresh_failures and shrunk.got == 0 and only_zeros:
        return f"{NO_KNOWN_FAULT}, but every wrong result is 0"
    if network.depth > 1:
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
