"""From experiments to guesses, and to the most exact one that holds on fresh trials."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from fpcheck.conformance import large
from fpcheck.conformance.checks import Failure, Mishap, Subject, check
from fpcheck.conformance.pacing import TimedSubject
from fpcheck.conformance.probe.experiments import Bench, activation_error
from fpcheck.conformance.probe.size_ranges import (
    BATCHES,
    OPEN,
    Stretch,
    by_shape,
    is_regular,
    stretches,
)
from fpcheck.conformance.running import (
    Outcome,
    Rig,
    conclude,
    conform,
    drawn_trials,
    explained,
    families_for,
)
from fpcheck.conformance.trials.families import FAMILIES, Activations
from fpcheck.conformance.trials.plans import PLANS
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, get_format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats
from fpcheck.support.progress import progress_bar


class Inference(NamedTuple):
    """`is_declarable` is false if a fault was seen that no declaration describes."""

    arithmetic: Arithmetic
    fma: bool
    shapes: list[Stretch]
    unexplained: list[str]
    results: list[Result]
    is_declarable: bool


class _Remembering:
    """An engine that runs each trial once, however many declarations it is held against."""

    def __init__(self, subject: Subject) -> None:
        self.name, self.directions, self._subject = subject.name, subject.directions, subject
        self._results: dict[tuple[int, Direction], tuple[Trial, Floats | Mishap]] = {}

    def run(self, trial: Trial, direction: Direction) -> Floats | Mishap:
        if (key := (id(trial), direction)) not in self._results:
            self._results[key] = trial, self._subject.run(trial, direction)
        return self._results[key][1]


def _habits(benches: Sequence[Bench]) -> tuple[Arithmetic, list[str]]:
    """All but the order of sums, and the accumulators that the experiments cannot tell apart."""
    fmt, seen = benches[0].format, [bench.accumulators() for bench in benches]
    flushes = {bench.flushing() for bench in benches}
    is_wide = get_format(seen[0][0]) != fmt
    base = Arithmetic(
        accumulator=seen[0][0] if is_wide else None,
        rounds_products=is_wide and benches[0].rounds_products(),
        flushes_subnormals="sometimes" if len(flushes) > 1 else flushes.pop(),
        saturates=benches[0].saturates(),
        when=[{"direction": "backward", "accumulator": seen[-1][0]}] * (seen[0] != seen[-1]),
    )
    return base, seen[0][1:]


def _guesses(
    base: Arithmetic, shapes: Sequence[Stretch], wider: Sequence[str]
) -> Iterator[Arithmetic]:
    """Declarations from the most exact to the most open."""
    flushes: list[bool | str] = ["sometimes"] if base.flushes_subnormals else [False, "sometimes"]
    if is_regular(shapes):
        yield (exact := by_shape(base, shapes))
        # These differ only where a product or a sum runs out of range.
        for accumulator, fma in product([exact.accumulator, *wider], (exact.fma, not exact.fma)):
            yield replace(exact, accumulator=accumulator, fma=fma)
        if base.flushes_subnormals:
            yield replace(exact, flushes_subnormals="inputs")
    for flush, excess, nan in product(flushes, (False, True), (False, True)):
        unordered = replace(base, **OPEN, flushes_subnormals=flush)
        yield replace(unordered, excess_precision=excess, nan_from_infinity=nan)


def _activation_errors(
    subject: Subject, guess: Arithmetic, offered: Activations
) -> tuple[int | dict[str, int], list[str]]:
    errors = {it.name: activation_error(subject, guess, it) for it in offered}
    ulps = {name: it for name, it in errors.items() if isinstance(it, int)}
    is_exact = len(ulps) == len(errors) and not any(ulps.values())
    return 0 if is_exact else ulps, [it for it in errors.values() if isinstance(it, str)]


def _explained(subject: Subject, arithmetic: Arithmetic, failure: Failure) -> str:
    outcome = conclude(failure.trial.network.format, "probe", [failure])
    result, shrunk = explained(subject, arithmetic, outcome)
    shrunk = shrunk or failure
    return f"{result.note}. With {shrunk.trial.describe()}, {shrunk.describe()}"


def _fails_too(subject: Subject, guess: Arithmetic, failure: Failure) -> bool:
    return isinstance(check(subject, guess, failure.trial, [failure.direction]), Failure)


def _try(rig: Rig, remembering: Subject, small: dict[str, list[Trial]], seed: int) -> list[Outcome]:
    """The small families and then the large plans, up to the first that fails."""
    fmt, outcomes = rig.activations[0].format, []
    with progress_bar("checking", len(small) + len(PLANS)) as advance:
        for name in (*small, *PLANS):
            if name in small:
                outcome = conform(
                    remembering, rig.arithmetic, fmt, name, small[name], explain=False
                )
            else:
                outcome = large.LargeRun(rig, large.seconds_for_a_plan(name, 1, 1)).outcome(
                    name, seed, 1
                )
            outcomes.append(outcome)
            if outcome.failure:
                break
            advance(1)
    return outcomes


def infer(subject: TimedSubject, offered: Activations, seed: int) -> Inference:
    benches = [Bench(subject, offered[0], direction) for direction in subject.directions]
    (base, wider), shapes, fma = _habits(benches), [], False
    with progress_bar("probing", len(benches) * len(BATCHES)) as advance:
        for bench, batch in product(benches, BATCHES):
            fuses = any(bench.fuses(terms, batch) for terms in (2, 13, 150))
            own = base.for_sum(bench.direction, 1, batch)
            own = replace(own, flushes_subnormals=False) if not own.fixes_sums else own
            shapes += stretches(bench, own, batch, [True, False] if fuses else [False])
            fma |= fuses
            advance(1)

    guesses = list(dict.fromkeys(_guesses(base, shapes, wider)))
    ulps, unexplained = _activation_errors(subject, guesses[0], offered)
    usable = [it for it in offered if not isinstance(ulps, dict) or it.name in ulps] or offered
    guesses = [replace(it, activation_ulps=ulps) for it in guesses]
    families = {name: list(drawn_trials(name, usable, seed, 1)) for name in FAMILIES}
    remembering, failures = _Remembering(subject), list[Failure]()
    outcomes: list[Outcome] = []
    for guess in guesses:
        if any(_fails_too(remembering, guess, failure) for failure in failures):
            continue
        small = {name: families[name] for name in families_for(guess, usable)}
        outcomes = _try(Rig(subject, guess, usable), remembering, small, seed)
        if outcomes[-1].failure is None:
            break
        failures.append(outcomes[-1].failure)
        last_tried = guess
    else:
        guess = last_tried
        unexplained.append(_explained(subject, guess, failures[-1]))

    is_declarable = not outcomes[-1].failure
    if is_declarable and not guess.fixes_sums:
        unexplained.append("no order that the probe knows fits every case, so it is left open")
    return Inference(guess, fma, shapes, unexplained, [it.result for it in outcomes], is_declarable)
