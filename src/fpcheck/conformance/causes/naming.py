"""The likely cause of a failure: the suspect that gives the same wrong results on fresh trials.

A suspect is named only if it gives the engine's results on the shrunk trial, on fresh trials of
that shape, and on every other fresh trial that the engine fails; and if there is such a failure.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fpcheck.conformance.causes import evidence
from fpcheck.conformance.causes.evidence import Sighting
from fpcheck.conformance.causes.suspects import Suspect, suspects
from fpcheck.conformance.checks import Failure, Subject, judge
from fpcheck.conformance.expectations import is_fixed, run_part
from fpcheck.conformance.shrinking import Shrunk
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, FpcheckError, get_format
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arrays import same_bits

SECONDS = 15.0
UNSTEADY = "the same call gives different results, by chance or through what earlier calls left"
NO_KNOWN_FAULT = "no known fault fits"

# What stands for each field that a declaration leaves open. On two terms, these give every result.
_READINGS: dict[str, Sequence[Any]] = {
    "order": ("left-to-right", "right-to-left"),
    "fma": (False, True),
    "bias": ("last", "first", "after-rounding"),
    "flushes_subnormals": (False, True),
}
# A long sum is slow to follow term by term, and exact in the trials that an open order allows.
_LONG = 300
_LONG_READINGS: dict[str, Sequence[Any]] = {"order": ("pairwise",), "fma": (False,)}


class _OutOfTime(Exception):
    pass


class _Inquiry:
    def __init__(
        self, subject: Subject, arithmetic: Arithmetic, shrunk: Failure, deadline: float
    ) -> None:
        self.subject, self.arithmetic, self.shrunk = subject, arithmetic, shrunk
        self.direction, self.deadline = shrunk.direction, deadline

    def _watch_the_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise _OutOfTime

    def sightings(self, trials: Iterable[Trial]) -> list[Sighting]:
        found = []
        for trial in trials:
            self._watch_the_time()
            found.append(evidence.sight(self.subject, self.arithmetic, trial, self.direction))
        return [it for it in found if it is not None]

    def _rules(self, trial: Trial) -> Arithmetic:
        shape = Shape.of(trial, self.direction)
        return self.arithmetic.for_sum(self.direction, shape.terms, shape.batch)

    def _left_open(self, trial: Trial) -> list[str]:
        rules = self._rules(trial)
        return [key for key in _READINGS if getattr(rules, key) in (UNSPECIFIED, "sometimes")]

    def _longest_sum(self, trial: Trial) -> int:
        """A bound on the non-zero terms of a sum in the first layer."""
        weights = trial.network.layers[0].dense()
        pair = (trial.x, weights) if self.direction == "forward" else (trial.upstream, weights.T)
        return int(min(np.count_nonzero(it, axis=1).max() for it in pair))

    def _readings(self, trial: Trial) -> list[Arithmetic]:
        """The declaration if it fixes the trial's results, and else plain ways to meet it."""
        if is_fixed(self.arithmetic, trial, self.direction):
            return [self.arithmetic.for_batch(len(trial.x))]
        rules = replace(self._rules(trial), excess_precision=False, nan_from_infinity=False)
        keys = self._left_open(trial)
        readings = _READINGS | (_LONG_READINGS if self._longest_sum(trial) > _LONG else {})
        if not any(layer.bias.any() for layer in trial.network.layers):
            readings |= {"bias": ("last",)}
        choices = product(*(readings[key] for key in keys))
        return [replace(rules, **dict(zip(keys, choice, strict=True))) for choice in choices]

    def _fits(self, suspect: Suspect, seen: Sighting, readings: Sequence[Arithmetic]) -> bool:
        """Whether some reading gives each result. ∞ and NaN count only if they are at issue."""
        part = np.ix_(seen.rows, seen.columns)
        got = seen.got[part]
        is_given = np.zeros(got.shape, bool) if self._is_special else seen.is_special[part]
        for reading in readings:
            self._watch_the_time()
            try:
                engine = suspect.engine(reading)
                theirs = run_part(engine, seen.trial, self.direction, seen.rows, seen.columns)
            except FpcheckError:  # as when its accumulator is narrower than the format
                return False
            is_given = is_given | (theirs == got) | same_bits(theirs, got)
            if is_given.all():
                return True
        return False

    @property
    def _is_special(self) -> bool:
        shrunk = self.shrunk
        return not np.isfinite([shrunk.got, shrunk.low, shrunk.high]).all()

    def is_failure(self, seen: Sighting) -> bool:
        return bool((seen.wrong & (self._is_special | ~seen.is_special)).any())

    def fitting(self, chosen: Sequence[Suspect], seen: Sighting) -> list[Suspect]:
        readings = self._readings(seen.trial)
        return [it for it in chosen if self._fits(it, seen, readings)]

    def all_suspects(self) -> list[Suspect]:
        trial = self.shrunk.trial
        fmt, left_open = trial.network.format, set(self._left_open(trial))
        return suspects(fmt, self._rules(trial).accumulator_for(fmt), self.direction, left_open)

    def likeliest(self, binding: Sequence[Sighting], others: Sequence[Sighting]) -> str | None:
        """Of the suspects that fit all that is binding, the one that fits the most of the rest."""
        left = self.all_suspects()
        for seen in binding:
            left = self.fitting(left, seen)
        for seen in others:
            if len({it.cause for it in left}) <= 1:
                break
            left = self.fitting(left, seen) or left
        return left[0].cause if left else None

    def _looser_declarations(self) -> Iterator[tuple[str, Arithmetic]]:
        """The strictest first."""
        fmt, declared = self.shrunk.trial.network.format, self._rules(self.shrunk.trial)
        if np.isnan(self.shrunk.got):
            words = "an infinite operand gives NaN; if that is meant, declare nan_from_infinity"
            yield words, replace(declared, nan_from_infinity=True)
        any_way: dict[str, Any] = dict.fromkeys(("order", "fma", "bias"), UNSPECIFIED)
        for name in dict.fromkeys(
            ["float64", "float32", declared.accumulator or fmt.name, fmt.name]
        ):
            wide = get_format(name)
            if wide.mantissa_bits < fmt.mantissa_bits or wide.emax < fmt.emax:
                continue
            words = f"the results fit {name} sums in an unspecified order, not the declaration"
            if wide.mantissa_bits < declared.accumulator_for(fmt).mantissa_bits:
                words = f"sums are less precise than declared, though no worse than sums in {name}"
            yield words, replace(declared, accumulator=name, **any_way)

    def fitting_declaration(self, sightings: Sequence[Sighting]) -> str | None:
        """Words for a looser declaration that allows all that was seen."""
        for words, looser in self._looser_declarations():
            for seen in sightings:
                self._watch_the_time()
                if isinstance(judge(looser, seen.trial, self.direction, seen.got), Failure):
                    break
            else:
                return words
        return None


def _symptom(shrunk: Failure, failures: Sequence[Sighting]) -> str:
    """What was seen, where no cause is known."""
    network = shrunk.trial.network
    if not network.format.contains(shrunk.got):
        return f"the result is not rounded to {network.format}"
    if failures and shrunk.got == 0 and not any(it.got[it.wrong].any() for it in failures):
        return f"{NO_KNOWN_FAULT}, but every wrong result is 0"
    if network.depth > 1:
        symbol = "σ" if shrunk.direction == "forward" else "σ′"
        return f"{NO_KNOWN_FAULT}; it takes two layers, so suspect {symbol}, or excess precision"
    return NO_KNOWN_FAULT


def _cause_of_wrong_results(inquiry: _Inquiry, original: Failure) -> str:
    arithmetic, shrunk = inquiry.arithmetic, inquiry.shrunk
    known = inquiry.sightings([shrunk.trial])
    is_repeated = bool(known) and known[0].wrong.any()
    if not is_repeated or evidence.depends_on_earlier_calls(inquiry.subject, arithmetic, shrunk):
        return UNSTEADY
    alike = inquiry.sightings(evidence.same_shape(arithmetic, shrunk))
    others = inquiry.sightings(evidence.other_shapes(arithmetic, shrunk, original))
    failures = [it for it in (*alike, *others) if inquiry.is_failure(it)]
    if not failures:
        return _symptom(shrunk, failures) + "; no fresh trial fails"
    if is_fixed(arithmetic, original.trial, original.direction):
        others += inquiry.sightings([original.trial])
    binding = [*known, *alike, *filter(inquiry.is_failure, others)]
    cause = inquiry.likeliest(binding, others)
    if cause is None and shrunk.trial.network.depth == 1:
        cause = inquiry.fitting_declaration([*known, *alike, *others])
    return cause or _symptom(shrunk, failures)


def _sizes_needed(trial: Trial) -> str:
    wide = [str(width) for width in trial.widths if width > 4]
    needs = []
    if wide:
        needs.append(f"a width of {wide[0]}" if len(wide) == 1 else f"widths of {'-'.join(wide)}")
    if len(trial.x) > 1:
        needs.append(f"a batch of {len(trial.x)}")
    return f" (it takes {' and '.join(needs)})" if needs else ""


def name_cause(
    subject: Subject,
    arithmetic: Arithmetic,
    shrunk: Shrunk,
    original: Failure,
    deadline: float = math.inf,
) -> str:
    """In words. Sizes that shrinking could not reduce are part of the cause."""
    failure, now = shrunk.failure, time.monotonic()
    if failure.mishap:
        cause = f"the engine {failure.mishap.message}"
    else:
        inquiry = _Inquiry(subject, arithmetic, failure, now + min(SECONDS, (deadline - now) / 2))
        try:
            cause = _cause_of_wrong_results(inquiry, original)
        except _OutOfTime:
            cause = "none was found in the time allowed"
    return cause + (_sizes_needed(failure.trial) if shrunk.is_least and cause != UNSTEADY else "")
