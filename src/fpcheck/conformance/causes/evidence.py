"""Fresh trials on which to test the known faults, and what the engine does on them."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import EngineUnderTest, Failure, NoAnswer, wrong_results
from fpcheck.conformance.expectations import expect, is_fixed
from fpcheck.conformance.trials import families, fillings
from fpcheck.conformance.trials.fillings import Filling, Generator, LayerPass
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats, Integers, Mask, same_bits, spread

_ENLARGED_SIZE = 16  # rows and units, so as to meet a fault that few sums show
_TERMS_OF_SEVERAL_BLOCKS = 80
# Up to these sizes, every result of a trial is compared with the known faults.
_MOST_RESULTS = 2**8
_MOST_PRODUCTS = 2**13


class Observation(NamedTuple):
    """What the engine gave on a trial. Known faults are compared on `rows` and `columns` of it."""

    trial: Trial
    direction: Direction
    got: Floats
    is_wrong: Mask
    is_special: Mask  # where ∞ or NaN was given, or allowed
    rows: Integers
    columns: Integers


def observe(
    engine: EngineUnderTest, arithmetic: Arithmetic, trial: Trial, direction: Direction
) -> Observation | None:
    """None if the engine gave no answer."""
    got = engine.run(trial, direction)
    if isinstance(got, NoAnswer):
        return None
    expected = expect(arithmetic, trial, direction)
    is_wrong = wrong_results(arithmetic.output_for(trial.network.format), expected, got)
    if got.size <= _MOST_RESULTS and len(got) * trial.weights <= _MOST_PRODUCTS:
        rows, columns = np.arange(got.shape[0]), np.arange(got.shape[1])
    else:
        rows = _telling_rows(is_wrong)
        columns = _telling_rows(is_wrong[rows].T)
    return Observation(
        trial=trial,
        direction=direction,
        got=got,
        is_wrong=is_wrong,
        is_special=~(np.isfinite(got) & expected.bounds.is_finite),
        rows=rows,
        columns=columns,
    )


def _telling_rows(is_wrong: Mask) -> Integers:
    """The first and the last, and a few that have a wrong result."""
    ends = spread(len(is_wrong), 2)
    wrong_rows = np.flatnonzero(is_wrong.any(axis=1))
    if len(wrong_rows) == 0:
        return ends
    return np.union1d(ends, wrong_rows[spread(len(wrong_rows), 3)])


def depends_on_earlier_calls(
    engine: EngineUnderTest, arithmetic: Arithmetic, shrunk: Failure
) -> bool:
    """Whether the trial's results change with what ran before: itself, or others of its shape."""
    results = []
    for earlier in (shrunk.trial, *islice(_trials_shaped_like(shrunk, arithmetic, seed=6), 2)):
        engine.run(earlier, "forward")
        answer = engine.run(shrunk.trial, shrunk.direction)
        if not isinstance(answer, NoAnswer):
            results.append(answer)
    return not all(same_bits(results[0], later).all() for later in results[1:])


def is_apart_from_the_bias(arithmetic: Arithmetic, shrunk: Failure) -> bool:
    """Whether the fault is in the product, to which a later step adds the bias.

    The known faults change that addition too, so they are then compared on trials without a bias.
    """
    has_bias = any(layer.bias.any() for layer in shrunk.trial.network.layers)
    return arithmetic.bias == "after-rounding" and not has_bias


def trials_of_same_shape(arithmetic: Arithmetic, shrunk: Failure) -> Iterator[Trial]:
    """A fault may depend on the shape, but on these it must be the same."""
    is_small = shrunk.trial.weights <= _MOST_PRODUCTS // _ENLARGED_SIZE
    for seed in range(3 if is_small else 1):
        yield from _trials_shaped_like(shrunk, arithmetic, seed)


def trials_of_other_shapes(
    arithmetic: Arithmetic, shrunk: Failure, original: Failure
) -> Iterator[Trial]:
    """On these the fault may be absent."""
    trial, rng = shrunk.trial, np.random.default_rng(3)
    yield from _trials_shaped_like(shrunk, arithmetic, seed=4, least_size=_ENLARGED_SIZE)
    yield from _trials_shaped_like(original, arithmetic, seed=5)
    yield from _longer_sums(arithmetic, shrunk, rng)
    widths = [2 * width + 3 for width in trial.widths]
    wider = families.plain(trial.network.activation, rng, widths, batch=1)
    for other in (wider, *_some_small_trials(trial, rng)):
        if is_fixed(arithmetic, other, shrunk.direction) or _has_two_terms_at_most(other):
            yield other


def trials_that_show_the_sums(arithmetic: Arithmetic, shrunk: Failure) -> Iterator[Trial]:
    """One layer whose results depend on every detail of its sums. The first has no bias."""
    batch, terms, units = Shape.of(shrunk.trial, shrunk.direction)
    shape = Shape(batch=batch, terms=max(terms, _TERMS_OF_SEVERAL_BLOCKS), units=units)
    layer = LayerPass(
        activation=shrunk.trial.network.activation,
        arithmetic=arithmetic,
        direction=shrunk.direction,
        shape=shape.with_results_of_at_least(_ENLARGED_SIZE // 2),
    )
    rng = np.random.default_rng(7)
    for filling in (fillings.sharp("cancelling"), fillings.ordinary, fillings.few_terms):
        yield filling(layer, rng)


def _trials_shaped_like(
    failure: Failure, arithmetic: Arithmetic, seed: int, least_size: int = 1
) -> Iterator[Trial]:
    """The failing trial's shape with fresh numbers, and at least so many rows and units."""
    trial, direction, rng = failure.trial, failure.direction, np.random.default_rng(seed)
    activation = trial.network.activation
    has_one_answer = is_fixed(arithmetic, trial, direction)
    if trial.network.depth > 1:
        batch = max(len(trial.x), least_size)
        yield fillings.thin_network(activation, rng, trial.widths, batch)
        if has_one_answer:
            yield families.plain(activation, rng, trial.widths, batch)
        return
    shape = Shape.of(trial, direction).with_results_of_at_least(least_size)
    layer = LayerPass(
        activation=activation, arithmetic=arithmetic, direction=direction, shape=shape
    )
    for filling in _fillings(has_one_answer):
        yield filling(layer, rng)


def _fillings(has_one_answer: bool) -> list[Filling]:
    """Sparse ones first, as they are quick. An open order allows only those that it cannot move."""
    any_order = [
        fillings.extremes,
        fillings.extreme_biases,
        fillings.exact_sums,
        fillings.non_finite,
        fillings.sharp("ties"),
        fillings.sharp("absorbed-terms"),
    ]
    if has_one_answer:
        return [fillings.few_terms, *any_order, fillings.ordinary]
    return [partial(fillings.few_terms, most=2), *any_order]


def _longer_sums(arithmetic: Arithmetic, shrunk: Failure, rng: Generator) -> Iterator[Trial]:
    """At the least length that shows a fault, many ways to split a sum lose the same terms."""
    network, direction = shrunk.trial.network, shrunk.direction
    if network.depth > 1:
        return
    batch, terms, units = Shape.of(shrunk.trial, direction)
    for longer in (terms + 2, terms * 3 // 2 + 6):
        shape = Shape(batch=batch, terms=longer, units=max(units, _ENLARGED_SIZE))
        layer = LayerPass(
            activation=network.activation, arithmetic=arithmetic, direction=direction, shape=shape
        )
        yield fillings.exact_sums(layer, rng)


def _some_small_trials(trial: Trial, rng: Generator) -> Iterator[Trial]:
    """A selection from the families, with the failing trial's activation."""
    activations = [trial.network.activation]
    yield from islice(families.random(activations, rng), 8)
    for family in (families.cancellation, families.subnormals, families.ties):
        yield from islice(family(activations, rng), 1, None, 7)
    yield from islice(families.overflow(activations, rng), 0, None, 2)
    if trial.network.depth > 1:
        yield from families.kinks_and_tails(activations, rng)
        yield from islice(families.overflow(activations, rng), 20, None)  # its hidden layers


def _has_two_terms_at_most(trial: Trial) -> bool:
    """Whether every sum of both passes is so short that its order cannot matter."""
    for layer in trial.network.layers:
        weights = layer.dense()
        forward_terms = np.count_nonzero(np.column_stack([weights, layer.bias]), axis=1)
        backward_terms = np.count_nonzero(weights, axis=0)
        if forward_terms.max() > 2 or backward_terms.max() > 2:
            return False
    return True
