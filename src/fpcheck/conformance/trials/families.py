"""Seeded families of small trials, each aimed at one way in which engines go wrong.

A *sum* here is a row of weights and a row of values. A layer holds many rows of weights and the
batch as many rows of values, so the sums that were aimed at lie on the diagonal of the result.

Recorded baselines and reported seeds rely on the order in which the random numbers are drawn.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import (
    Format,
    Problem,
    RoundedActivation,
    build_network,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.random_tables import random_targets
from fpcheck.reference.constructions.selection import is_covered, value_limit

Activations = Sequence[RoundedActivation]
Generator = np.random.Generator
Family = Callable[[Activations, Generator], Iterator[Trial]]
ArrayShape = tuple[int, ...]
Term = tuple[Floats, Floats]  # the weight and the value of one term, in each of the sums

# Every size to 18, and both sides of the lengths at which vector code and blocking change path.
SIZES = (
    *range(1, 19),
    *(size + step for size in (24, 32, 48, 64, 128, 256, 512, 1024) for step in (-1, 0, 1)),
    *(100, 200, 385, 769, 1100),
)
_SUMS = 16  # in one trial


# Random numbers.


def _signs(rng: Generator, shape: ArrayShape) -> Floats:
    return rng.choice([-1.0, 1.0], shape)


def ordinary(rng: Generator, shape: ArrayShape) -> Floats:
    return rng.normal(0, 1, shape)


def _any_finite(fmt: Format, rng: Generator, shape: ArrayShape) -> Floats:
    return random_targets(fmt, shape, fmt.largest, int(rng.integers(2**32)))


def _tiny(fmt: Format, rng: Generator, shape: ArrayShape) -> Floats:
    """Mostly subnormal numbers, and some that are barely normal."""
    sizes = 2.0 ** rng.uniform(-fmt.mantissa_bits - 1, 2, shape) * 2.0**fmt.emin
    return np.asarray(sizes * _signs(rng, shape))


def _sprinkled(rng: Generator, values: Floats, specials: Sequence[float], share: float) -> Floats:
    """The values, with that share of them replaced by one of the specials."""
    is_replaced = rng.random(values.shape) < share
    return np.where(is_replaced, rng.choice(specials, values.shape), values)


def _shuffled(rng: Generator, weights: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The same sums, each with its terms in a random order."""
    order = np.argsort(rng.random(weights.shape), axis=1)
    return np.take_along_axis(weights, order, axis=1), np.take_along_axis(values, order, axis=1)


def _sizes(rng: Generator) -> list[int]:
    return [*SIZES, *rng.integers(19, 1400, 3).tolist()]


# Trials from numbers.


def plain(
    activation: RoundedActivation, rng: Generator, widths: Sequence[int], batch: int
) -> Trial:
    """A network and inputs of ordinary numbers, scaled as a freshly initialised model is."""
    layers = [
        (ordinary(rng, (outputs, inputs)) / inputs**0.5, ordinary(rng, (outputs,)))
        for inputs, outputs in pairwise(widths)
    ]
    x = ordinary(rng, (batch, widths[0]))
    upstream = ordinary(rng, (batch, widths[-1]))
    return Trial.of(activation, layers, x=x, upstream=upstream)


def _of_any_numbers(
    activation: RoundedActivation, rng: Generator, widths: Sequence[int], batch: int
) -> Trial:
    draw = partial(_any_finite, activation.format, rng)
    layers = [(draw((outputs, inputs)), draw((outputs,))) for inputs, outputs in pairwise(widths)]
    x = draw((batch, widths[0]))
    upstream = draw((batch, widths[-1]))
    return Trial.of(activation, layers, x=x, upstream=upstream)


def _trials_of_sums(
    activation: RoundedActivation, rng: Generator, weights: Floats, values: Floats
) -> Iterator[Trial]:
    """The sums as a forward pass, as a backward pass, and with their last term as the bias."""
    units, terms = weights.shape
    filler = ordinary(rng, (len(values), units))
    yield Trial.of(activation, [(weights, np.zeros(units))], x=values, upstream=filler)
    yield Trial.of(activation, [(weights.T, np.zeros(terms))], x=filler, upstream=values)
    if terms > 1 and units == len(values):
        with np.errstate(all="ignore"):
            bias = weights[:, -1] * values[:, -1]
        yield Trial.of(activation, [(weights[:, :-1], bias)], x=values[:, :-1], upstream=filler)


# The families.


def random(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Small networks, of ordinary numbers or of any, and then two deep ones."""
    for number in range(36):
        activation = activations[number % len(activations)]
        is_deep = number >= 34
        count = 24 if is_deep else rng.integers(2, 6)
        widths = rng.integers(1, 9, count).tolist()
        batch = int(rng.integers(1, 5))
        if is_deep or rng.random() < 0.7:
            yield plain(activation, rng, widths, batch)
        else:
            yield _of_any_numbers(activation, rng, widths, batch)


def ties(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Sums and products halfway between two values, alone and with a sticky term.

    A sticky term is far below the last place, and so does nothing but break the tie.
    """
    for length in (1, 2, 2, 3, 3, 4):
        for terms in _sums_with_a_tie(activations[0].format, rng):
            weights = np.column_stack([weight for weight, _ in terms[:length]])
            values = np.column_stack([value for _, value in terms[:length]])
            yield from _trials_of_sums(activations[0], rng, *_shuffled(rng, weights, values))


def _sums_with_a_tie(fmt: Format, rng: Generator) -> tuple[list[Term], list[Term]]:
    """Four terms that start with a product that is a tie, and four that start with such a sum."""
    shape, bits = (_SUMS,), fmt.mantissa_bits
    # 1.5 times a value below 4/3 whose last bit is set lies halfway between two values.
    least_half = 2**bits // 2
    halves = rng.integers(least_half, max(2**bits * 2 // 3, least_half + 1), shape)
    scale = np.ldexp(1.0, rng.integers(0, fmt.emax, shape))
    tie: Term = (2 * halves + 1) * 2.0**-bits * _signs(rng, shape), 1.5 * scale
    # So does any value plus half its ulp.
    half_ulp = _signs(rng, shape) * 2.0 ** (-bits - 1), scale
    shifts = rng.integers(bits // 2 + 2, bits + 40, (2, _SUMS)).clip(0, bits - fmt.emin)
    sticky: Term = 2.0 ** -shifts[0] * _signs(rng, shape), 2.0 ** -shifts[1] * scale
    any_value = fmt.round(1 + rng.random(shape)) * _signs(rng, shape), scale
    zero = np.zeros(shape), np.ones(shape)
    return [tie, sticky, zero, zero], [any_value, half_ulp, sticky, zero]


def masked_sums(fmt: Format, rng: Generator, rows: int, terms: int) -> Floats:
    """Weights for values of 1: small terms, and a huge pair ±C in each row.

    A small term is lost if it is added while one C is in the total, which reveals the order.
    """
    weights = rng.choice([1.0, 2.0, 3.0], (rows, terms))
    weights = _sprinkled(rng, weights, [0], share=1 - 48 / terms)
    weights *= 2.0 ** max(fmt.emin, -40)
    if terms > 1:
        huge = 2.0 ** min(fmt.emax, 40)
        places = np.argsort(rng.random((rows, terms)), axis=1)[:, :2]
        np.put_along_axis(weights, places, [huge, -huge], axis=1)
    return weights


def cancellation(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Equal and opposite products among others, which show the order, FMA and wider sums."""
    activation, fmt = activations[0], activations[0].format
    for terms in (2, 3, 3, 4, 5, 7, 9, 12, 20):
        weights = masked_sums(fmt, rng, _SUMS, terms)
        yield from _trials_of_sums(activation, rng, weights, np.ones_like(weights))

        weights, values = fmt.round(ordinary(rng, (2, _SUMS, terms)))
        weights[:, 0] *= 2.0 ** rng.integers(0, min(fmt.mantissa_bits + 4, fmt.emax), _SUMS)
        weights[:, 1] = -weights[:, 0]
        values[:, 1] = values[:, 0]
        yield from _trials_of_sums(activation, rng, *_shuffled(rng, weights, values))


def subnormals(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Subnormal operands with normal results, normal operands with subnormal results, and zeros."""
    fmt = activations[0].format
    tiny = partial(_tiny, fmt, rng)
    for terms in (1, 2, 3, 6):
        shape = _SUMS, terms
        large = ordinary(rng, shape) * 2.0 ** min(fmt.mantissa_bits + 2, fmt.emax - 2)
        roots_of_tiny = ordinary(rng, (2, *shape)) * 2.0 ** (fmt.emin // 2 - 1)
        barely_normal = (1 + rng.random(shape)) * _signs(rng, shape) * 2.0**fmt.emin
        zeros = _sprinkled(rng, tiny(shape), [0.0, -0.0], share=0.8)
        sums = [
            (tiny(shape), large),
            (large, tiny(shape)),
            (roots_of_tiny[0], roots_of_tiny[1]),
            (barely_normal, np.ones(shape)),
            (zeros, _sprinkled(rng, zeros[::-1], [1.0, -1.0], share=0.5)),
        ]
        for weights, values in sums:
            yield from _trials_of_sums(activations[0], rng, weights, values)

    # A library may turn to hardware that flushes only once the product is large enough.
    diagonal = np.eye(40) * 2.0 ** (fmt.emax // 2)
    yield from _trials_of_sums(activations[0], rng, diagonal, tiny((40, 40)))

    for activation in activations:
        layers = [(ordinary(rng, (3, 2)), tiny((3,))), (ordinary(rng, (2, 3)), np.zeros(2))]
        yield Trial.of(activation, layers, x=tiny((8, 2)), upstream=tiny((8, 2)))


def overflow(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Results around the largest value, sums that overflow on the way, and ∞ and NaN as inputs."""
    fmt = activations[0].format
    largest, ulp = fmt.largest, fmt.ulp(fmt.largest)
    near_the_edge = [largest, largest / 2, ulp, ulp / 2, ulp / 4, fmt.next_down(largest)]
    near_one = [2.0, fmt.next_up(1.0), fmt.next_down(1.0)]
    for terms in (1, 2, 3, 5):
        shape = _SUMS, terms
        sizes = rng.choice(near_the_edge, shape)
        values = _sprinkled(rng, np.ones(shape), near_one, share=0.4)
        yield from _trials_of_sums(activations[0], rng, sizes * _signs(rng, shape), values)

        weights = _sprinkled(rng, ordinary(rng, shape), [0.0], share=0.4)
        values = _sprinkled(rng, ordinary(rng, shape), [np.inf, -np.inf, np.nan], share=0.2)
        yield from _trials_of_sums(activations[0], rng, weights, values)

    for activation in activations:
        first = np.diag([largest, -largest, 1.0]), np.zeros(3)
        second = _sprinkled(rng, ordinary(rng, (2, 3)), [0, largest], share=0.4), np.zeros(2)
        x = _sprinkled(rng, 2 * ordinary(rng, (12, 3)), [np.nan], share=0.05)
        yield Trial.of(activation, [first, second], x=x, upstream=2 * ordinary(rng, (12, 2)))


def kinks_and_tails(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Each activation at its kinks, in its tails and anywhere, alone and before other weights."""
    for activation in activations:
        fmt = activation.format
        landmarks = np.array([0.0, fmt.smallest, 2.0**fmt.emin, 1, 3, 6, 10, 20, 100])
        moderate = np.concatenate([landmarks, -landmarks, 4 * ordinary(rng, (40,))])
        x = np.concatenate([moderate, _any_finite(fmt, rng, (40,))])[:, None]
        identity = np.ones((1, 1)), np.zeros(1)
        yield Trial.of(activation, [identity, identity], x=x, upstream=np.ones_like(x))

        layers = [(np.eye(3), np.zeros(3)), (ordinary(rng, (4, 3)), np.zeros(4))]
        x = rng.choice(moderate, (16, 3))
        yield Trial.of(activation, layers, x=x, upstream=ordinary(rng, (16, 4)))


def every_width(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Each size as the width of the input, of a hidden layer and of the output."""
    activation, fmt = activations[0], activations[0].format
    for size in _sizes(rng):
        outputs = int(rng.integers(1, 4))
        # Whole numbers sum exactly in any order, so even an open declaration misses no term.
        share_of_zeros = 1 - 2.0**fmt.mantissa_bits / size
        weights = _sprinkled(rng, _signs(rng, (3, size)), [0], share=share_of_zeros)
        weights[0, :] = 1
        weights[:, -1] = 1
        yield from _trials_of_sums(activation, rng, weights, np.ones((outputs % 2 + 1, size)))

        inputs = int(rng.integers(1, 4))
        batch = int(rng.choice([1, 6]))
        yield plain(activation, rng, [inputs, size, outputs], batch)
    yield plain(activation, rng, [130, 70, 9], batch=9)


def every_batch(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Each size as the size of the batch. The small ones take the activations in turn."""
    for number, size in enumerate(_sizes(rng)):
        activation = activations[number % len(activations)] if size < 64 else activations[0]
        yield plain(activation, rng, [4, 4, 3], batch=size)


def theorems(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Networks of Theorem 3.1, which lean on every detail of the arithmetic."""
    return map(trial_of, small_problems(activations, rng))


def small_problems(activations: Activations, rng: Generator) -> Iterator[Problem]:
    """Two tables of targets for each activation that the construction covers.

    The first has neighbouring inputs, and the second has inputs from anywhere.
    """
    for activation in activations:
        if not is_covered(activation):
            continue
        fmt = activation.format
        seeds = rng.integers(2**32, size=8).tolist()
        neighbours = np.array([0.0, fmt.smallest, 1.0])
        anywhere = random_targets(fmt, (3,), input_bound(activation), seeds[0])
        yield _problem_at(activation, neighbours, seeds[1:4])
        yield _problem_at(activation, anywhere, seeds[4:7])


def _problem_at(activation: RoundedActivation, x: Floats, seeds: Sequence[int]) -> Problem:
    """Random values f, upstream gradients h and gradients g at those inputs."""
    fmt, (h_seed, f_seed, g_seed) = activation.format, seeds
    largest_x, largest_h = input_bound(activation), upstream_bound(activation)
    # Few output units deliver such a value, which keeps the network small.
    largest_f = fmt.largest / max(min(largest_h, 2.0**60), 1)
    largest_f = min(largest_f, value_limit(activation, largest_h))
    x = np.unique(np.clip(x, -largest_x, largest_x) + 0.0)
    h = random_targets(fmt, x.shape, largest_h, h_seed)
    f = random_targets(fmt, x.shape, largest_f, f_seed)
    g = random_targets(fmt, x.shape, fmt.largest, g_seed)
    g[h == 0] *= 0.0
    return Problem(activation, x, f, h, g)


def trial_of(problem: Problem) -> Trial:
    return Trial(network=build_network(problem), x=problem.x, upstream=problem.h[:, None])


# By the name in a statement's id, as in engine-ties.
FAMILIES: dict[str, Family] = {
    "random": random,
    "ties": ties,
    "cancellation": cancellation,
    "subnormals": subnormals,
    "overflow": overflow,
    "activations": kinks_and_tails,
    "widths": every_width,
    "batches": every_batch,
    "theorems": theorems,
}
