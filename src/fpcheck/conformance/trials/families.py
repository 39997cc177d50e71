"""Seeded families of trials, each aimed at one way in which engines go wrong.

A *sum* here is a row of weights and a row of values. A layer holds many weights rows and the batch
as many value rows, so the sums that were aimed at lie on the diagonal of the result.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, pairwise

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
from fpcheck.reference.constructions.selection import is_covered

Activations = Sequence[RoundedActivation]
Generator = np.random.Generator
Family = Callable[[Activations, Generator], Iterator[Trial]]
Shape = tuple[int, ...]

# Every size to 18, and both sides of the lengths at which vector code and blocking change path.
SIZES = (
    *range(1, 19),
    *(size + step for size in (24, 32, 48, 64, 128, 256, 512, 1024) for step in (-1, 0, 1)),
    *(100, 200, 385, 769, 1100),
)
_SUMS = 16


def _signs(rng: Generator, shape: Shape) -> Floats:
    return rng.choice([-1.0, 1.0], shape)


def ordinary(rng: Generator, shape: Shape) -> Floats:
    return rng.normal(0, 1, shape)


def _anywhere(fmt: Format, rng: Generator, shape: Shape) -> Floats:
    return random_targets(fmt, shape, fmt.largest, int(rng.integers(2**32)))


def _sprinkled(rng: Generator, values: Floats, specials: Sequence[float], share: float) -> Floats:
    return np.where(rng.random(values.shape) < share, rng.choice(specials, values.shape), values)


def _layers(
    widths: Sequence[int], draw: Callable[[Shape], Floats], *, scaled: bool = True
) -> list[tuple[Floats, Floats]]:
    return [
        (draw((outputs, inputs)) / (inputs**0.5 if scaled else 1), draw((outputs,)))
        for inputs, outputs in pairwise(widths)
    ]


def plain(
    activation: RoundedActivation, rng: Generator, widths: Sequence[int], batch: int
) -> Trial:
    layers = _layers(widths, lambda shape: ordinary(rng, shape))
    x, upstream = (ordinary(rng, (batch, it)) for it in (widths[0], widths[-1]))
    return Trial.of(activation, layers, x, upstream)


def _both_ways(
    activation: RoundedActivation, rng: Generator, weights: Floats, values: Floats
) -> Iterator[Trial]:
    """The sums as a forward pass, with a last term of 1⊗bias as the bias, and as a backward one."""
    other = ordinary(rng, (len(values), len(weights)))
    yield Trial.of(activation, [(weights, np.zeros(len(weights)))], values, other)
    yield Trial.of(activation, [(weights.T, np.zeros(weights.shape[1]))], other, values)
    if weights.shape[1] > 1 and len(weights) == len(values):
        with np.errstate(all="ignore"):
            bias = weights[:, -1] * values[:, -1]
        yield Trial.of(activation, [(weights[:, :-1], bias)], values[:, :-1], other)


def _shuffled(rng: Generator, weights: Floats, values: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(rng.random(weights.shape), axis=1)
    return np.take_along_axis(weights, order, 1), np.take_along_axis(values, order, 1)


def random(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Small networks, of ordinary numbers or of any, and a few deep ones."""
    fmt = activations[0].format
    for turn, activation in zip(range(36), cycle(activations)):
        widths = rng.integers(1, 9, rng.integers(2, 6) if turn < 34 else 24).tolist()
        batch = int(rng.integers(1, 5))
        if turn >= 34 or rng.random() < 0.7:
            yield plain(activation, rng, widths, batch)
        else:
            layers = _layers(widths, lambda shape: _anywhere(fmt, rng, shape), scaled=False)
            x, upstream = (_anywhere(fmt, rng, (batch, it)) for it in (widths[0], widths[-1]))
            yield Trial.of(activation, layers, x, upstream)


def ties(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Sums and products halfway between two values, alone and with a speck that breaks the tie."""
    fmt, shape = activations[0].format, (_SUMS,)
    bits = fmt.mantissa_bits
    for terms in (1, 2, 2, 3, 3, 4):
        odd = 2 * rng.integers(2**bits // 2, max(2**bits * 2 // 3, 2**bits // 2 + 1), shape) + 1
        lift = 2.0 ** rng.integers(0, fmt.emax, shape)
        # 1.5 times an odd value below 4/3 is a tie. So is any value and half its ulp.
        tie = odd * 2.0**-bits * _signs(rng, shape), 1.5 * lift
        half_ulp = _signs(rng, shape) * 2.0 ** (-bits - 1), lift
        specks = 2.0 ** -rng.integers(bits // 2 + 2, bits + 40, (2, *shape)).clip(
            0, bits - fmt.emin
        )
        speck = specks[0] * _signs(rng, shape), specks[1] * lift
        whole = fmt.round(1 + rng.random(shape)) * _signs(rng, shape), lift
        nothing = np.zeros(shape), np.ones(shape)
        for parts in ((tie, speck, nothing, nothing), (whole, half_ulp, speck, nothing)):
            weights, values = np.transpose(parts[:terms], (1, 2, 0))
            yield from _both_ways(activations[0], rng, *_shuffled(rng, weights, values))


def masked_sums(fmt: Format, rng: Generator, rows: int, terms: int) -> tuple[Floats, Floats]:
    """Small terms and a huge pair ±C in each row. Which small ones survive reveals the order."""
    weights = _sprinkled(rng, rng.choice([1.0, 2.0, 3.0], (rows, terms)), [0], 1 - 48 / terms)
    weights *= 2.0 ** max(fmt.emin, -40)
    if terms > 1:
        pairs = np.argsort(rng.random((rows, terms)), axis=1)[:, :2]
        np.put_along_axis(weights, pairs, np.array([1, -1]) * 2.0 ** min(fmt.emax, 40), 1)
    return weights, np.ones((rows, terms))


def cancellation(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Equal and opposite products among others, which show the order, FMA and wider sums."""
    fmt = activations[0].format
    for terms in (2, 3, 3, 4, 5, 7, 9, 12, 20):
        yield from _both_ways(activations[0], rng, *masked_sums(fmt, rng, _SUMS, terms))
        weights, values = fmt.round(ordinary(rng, (2, _SUMS, terms)))
        weights[:, 0] *= 2.0 ** rng.integers(0, min(fmt.mantissa_bits + 4, fmt.emax), _SUMS)
        weights[:, 1], values[:, 1] = -weights[:, 0], values[:, 0]
        yield from _both_ways(activations[0], rng, *_shuffled(rng, weights, values))


def subnormals(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Subnormal operands with normal results, normal operands with subnormal results, and zeros."""
    fmt = activations[0].format

    def tiny(shape: Shape) -> Floats:
        sizes = 2.0 ** rng.uniform(-fmt.mantissa_bits - 1, 2, shape) * 2.0**fmt.emin
        return np.asarray(sizes * _signs(rng, shape))

    for terms in (1, 2, 3, 6):
        shape = _SUMS, terms
        large = ordinary(rng, shape) * 2.0 ** min(fmt.mantissa_bits + 2, fmt.emax - 2)
        roots = ordinary(rng, (2, *shape)) * 2.0 ** (fmt.emin // 2 - 1)
        normal = (1 + rng.random(shape)) * _signs(rng, shape) * 2.0**fmt.emin
        zeros = _sprinkled(rng, tiny(shape), [0.0, -0.0], 0.8)
        for pair in (
            (tiny(shape), large),
            (large, tiny(shape)),
            (roots[0], roots[1]),
            (normal, np.ones(shape)),
            (zeros, _sprinkled(rng, zeros[::-1], [1.0, -1.0], 0.5)),
        ):
            yield from _both_ways(activations[0], rng, *pair)
    # A library may turn to hardware that flushes only once the product is large enough.
    yield from _both_ways(activations[0], rng, np.eye(40) * 2.0 ** (fmt.emax // 2), tiny((40, 40)))
    for activation in activations:
        layers = [(ordinary(rng, (3, 2)), tiny((3,))), (ordinary(rng, (2, 3)), np.zeros(2))]
        yield Trial.of(activation, layers, tiny((8, 2)), tiny((8, 2)))


def overflow(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Results on both sides of Ω, sums that overflow on the way, and ∞ and NaN as inputs."""
    fmt = activations[0].format
    top, gap = fmt.largest, fmt.ulp(fmt.largest)
    for terms in (1, 2, 3, 5):
        shape = _SUMS, terms
        edge = rng.choice([top, top / 2, gap, gap / 2, gap / 4, fmt.next_down(top)], shape)
        factors = _sprinkled(rng, np.ones(shape), [2.0, fmt.next_up(1.0), fmt.next_down(1.0)], 0.4)
        yield from _both_ways(activations[0], rng, edge * _signs(rng, shape), factors)
        weights = _sprinkled(rng, ordinary(rng, shape), [0.0], 0.4)
        values = _sprinkled(rng, ordinary(rng, shape), [np.inf, -np.inf, np.nan], 0.2)
        yield from _both_ways(activations[0], rng, weights, values)
    for activation in activations:
        first = np.diag([top, -top, 1.0])
        layers = [
            (first, np.zeros(3)),
            (_sprinkled(rng, ordinary(rng, (2, 3)), [0, top], 0.4), np.zeros(2)),
        ]
        x = _sprinkled(rng, 2 * ordinary(rng, (12, 3)), [np.nan], 0.05)
        yield Trial.of(activation, layers, x, 2 * ordinary(rng, (12, 2)))


def activations(chosen: Activations, rng: Generator) -> Iterator[Trial]:
    """σ and σ′ at their kinks, in their tails and anywhere, alone and between other weights."""
    for activation in chosen:
        fmt = activation.format
        marks = np.array([0.0, fmt.smallest, 2.0**fmt.emin, 1, 3, 6, 10, 20, 100])
        x = [*marks, *-marks, *(4 * ordinary(rng, (40,))), *_anywhere(fmt, rng, (40,))]
        column, one = np.array(x)[:, None], (np.ones((1, 1)), np.zeros(1))
        yield Trial.of(activation, [one, one], column, np.ones_like(column))
        layers = [(np.eye(3), np.zeros(3)), (ordinary(rng, (4, 3)), np.zeros(4))]
        yield Trial.of(activation, layers, rng.choice(x[:58], (16, 3)), ordinary(rng, (16, 4)))


def widths(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Each size as the width of the input, of a hidden layer and of the output."""
    activation, fmt = activations[0], activations[0].format
    for size in (*SIZES, *rng.integers(19, 1400, 3).tolist()):
        few = int(rng.integers(1, 4))
        # Whole numbers sum exactly in any order, so even an open declaration misses no term.
        counts = _sprinkled(rng, _signs(rng, (3, size)), [0], 1 - 2.0**fmt.mantissa_bits / size)
        counts[:, -1], counts[0] = 1, 1
        yield from _both_ways(activation, rng, counts, np.ones((few % 2 + 1, size)))
        yield plain(activation, rng, [int(rng.integers(1, 4)), size, few], int(rng.choice([1, 6])))
    yield plain(activation, rng, [130, 70, 9], 9)


def batches(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Each size as the size of the batch."""
    for turn, size in enumerate((*SIZES, *rng.integers(19, 1400, 3).tolist())):
        activation = activations[turn % len(activations) if size < 64 else 0]
        yield plain(activation, rng, [4, 4, 3], size)


def small_problems(activations: Activations, rng: Generator) -> Iterator[Problem]:
    """Two problems for each activation that the construction covers: neighbours, and anywhere."""
    for activation in activations:
        fmt = activation.format
        if not is_covered(activation):
            continue
        bound, most = input_bound(activation), upstream_bound(activation)
        seeds = iter(rng.integers(2**32, size=8).tolist())
        for x in ([0.0, fmt.smallest, 1.0], random_targets(fmt, (3,), bound, next(seeds))):
            x = np.unique(np.clip(x, -bound, bound) + 0.0)
            h = random_targets(fmt, x.shape, most, next(seeds))
            # Few output units deliver such a value, which keeps the network small.
            f = random_targets(fmt, x.shape, fmt.largest / max(min(most, 2.0**60), 1), next(seeds))
            yield Problem(
                activation,
                x,
                f,
                h,
                random_targets(fmt, x.shape, fmt.largest, next(seeds)) * (h != 0),
            )


def trial_of(problem: Problem) -> Trial:
    return Trial(build_network(problem), problem.x, problem.h[:, None])


def theorems(activations: Activations, rng: Generator) -> Iterator[Trial]:
    """Networks of Theorem 3.1, which lean on every detail of the arithmetic."""
    return map(trial_of, small_problems(activations, rng))


FAMILIES: dict[str, Family] = {
    it.__name__: it
    for it in (
        random,
        ties,
        cancellation,
        subnormals,
        overflow,
        activations,
        widths,
        batches,
        theorems,
    )
}
