"""Fresh trials on which to try the suspects for a failure, and what the engine does on them."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import Failure, Mishap, Subject, wrong_results
from fpcheck.conformance.expectations import expect, is_fixed, spread
from fpcheck.conformance.trials import families, fillings
from fpcheck.conformance.trials.fillings import Blank, Filling
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats, Integers, Mask, same_bits

_ROOMY = 16  # rows and units, so that a fault which few sums show is met
_MOST_PRODUCTS = 2**13  # of a trial whose every result is held against the suspects


class Sighting(NamedTuple):
    """What the engine gave on a trial. Suspects are asked for `rows` and `columns` of it."""

    trial: Trial
    got: Floats
    wrong: Mask
    is_special: Mask  # where ∞ or NaN was given, or allowed
    rows: Integers
    columns: Integers


def _some_rows(is_wrong: Mask) -> Integers:
    """The first and the last, and a few that have a wrong result."""
    wrong = np.flatnonzero(is_wrong.any(axis=1))
    return np.union1d(
        wrong[spread(len(wrong), 3)] if len(wrong) else wrong, spread(len(is_wrong), 2)
    )


def sight(
    subject: Subject, arithmetic: Arithmetic, trial: Trial, direction: Direction
) -> Sighting | None:
    """None if the engine gave no answer."""
    got = subject.run(trial, direction)
    if isinstance(got, Mishap):
        return None
    expected = expect(arithmetic, trial, direction)
    wrong = wrong_results(trial.network.format, expected, got)
    is_special = ~(np.isfinite(got) & expected.bounds.is_finite)
    rows, columns = np.arange(got.shape[0]), np.arange(got.shape[1])
    if got.size > _ROOMY**2 or len(got) * trial.weights > _MOST_PRODUCTS:
        rows = _some_rows(wrong)
        columns = _some_rows(wrong[rows].T)
    return Sighting(trial, got, wrong, is_special, rows, columns)


def _fillings(is_fixed: bool) -> list[Filling]:
    """Sparse ones first, as they are quick. An open order allows only those that it cannot move."""
    tight = [fillings.extremes, fillings.extreme_biases, fillings.exact_sums, fillings.non_finite]
    if is_fixed:
        return [fillings.few_terms, *tight, fillings.ordinary]
    return [partial(fillings.few_terms, most=2), *tight]


def _of_shape(
    arithmetic: Arithmetic, failure: Failure, seed: int, *, roomy: bool = False
) -> Iterator[Trial]:
    trial, direction, rng = failure.trial, failure.direction, np.random.default_rng(seed)
    activation, has_bits = trial.network.activation, is_fixed(arithmetic, trial, direction)
    least = _ROOMY if roomy else 1
    if trial.network.depth > 1:
        widths, batch = trial.widths, max(len(trial.x), least)
        yield fillings.thin_network(activation, rng, widths, batch)
        if has_bits:
            yield families.plain(activation, rng, widths, batch)
        return
    batch, terms, units = Shape.of(trial, direction)
    shape = Shape(max(batch, least), terms, max(units, least))
    for filling in _fillings(has_bits):
        yield filling(Blank(activation, arithmetic, direction, shape), rng)


def same_shape(arithmetic: Arithmetic, shrunk: Failure) -> Iterator[Trial]:
    """A fault may hang on the shape, but on these it is the same."""
    for seed in range(3 if shrunk.trial.weights <= _MOST_PRODUCTS // _ROOMY else 1):
        yield from _of_shape(arithmetic, shrunk, seed)


def _has_two_terms_at_most(trial: Trial) -> bool:
    for layer in trial.network.layers:
        is_term = layer.dense() != 0
        if max((is_term.sum(axis=1) + (layer.bias != 0)).max(), is_term.sum(axis=0).max()) > 2:
            return False
    return True


def _small_trials(trial: Trial, rng: np.random.Generator) -> Iterator[Trial]:
    chosen = [trial.network.activation]
    yield from islice(families.random(chosen, rng), 8)
    for family in (families.cancellation, families.subnormals, families.ties):
        yield from islice(family(chosen, rng), 1, None, 7)
    yield from islice(families.overflow(chosen, rng), 0, None, 2)
    if trial.network.depth > 1:
        yield from families.activations(chosen, rng)
        yield from islice(families.overflow(chosen, rng), 20, None)


def _longer_sums(
    arithmetic: Arithmetic, shrunk: Failure, rng: np.random.Generator
) -> Iterator[Trial]:
    """At the least length that shows a fault, many ways to cut a sum lose the same terms."""
    trial, direction = shrunk.trial, shrunk.direction
    batch, terms, units = Shape.of(trial, direction)
    if trial.network.depth == 1:
        for longer in (terms + 2, terms * 3 // 2 + 6):
            shape = Shape(batch, longer, max(units, _ROOMY))
            yield fillings.exact_sums(
                Blank(trial.network.activation, arithmetic, direction, shape), rng
            )


def depends_on_earlier_calls(subject: Subject, arithmetic: Arithmetic, shrunk: Failure) -> bool:
    """Whether the trial's results change with what ran before: itself, or others of its shape."""
    trial, direction, answers = shrunk.trial, shrunk.direction, []
    for earlier in (trial, *islice(_of_shape(arithmetic, shrunk, 6), 2)):
        subject.run(earlier, "forward")
        answers.append(subject.run(trial, direction))
    results = [answer for answer in answers if not isinstance(answer, Mishap)]
    return not all(same_bits(results[0], other).all() for other in results[1:])


def other_shapes(arithmetic: Arithmetic, shrunk: Failure, original: Failure) -> Iterator[Trial]:
    """On these the fault may be absent."""
    trial, direction, rng = shrunk.trial, shrunk.direction, np.random.default_rng(3)
    yield from _of_shape(arithmetic, shrunk, 4, roomy=True)
    yield from _of_shape(arithmetic, original, 5)
    yield from _longer_sums(arithmetic, shrunk, rng)
    wider = families.plain(trial.network.activation, rng, [2 * it + 3 for it in trial.widths], 1)
    for other in (wider, *_small_trials(trial, rng)):
        if is_fixed(arithmetic, other, direction) or _has_two_terms_at_most(other):
            yield other
