"""Sums on which two models of a matmul give different results, even in a narrow output."""

from collections.abc import Iterator

import numpy as np

from fpcheck.conformance.probe.products.black_box import (
    TILE,
    BlackBox,
    Evidence,
    Window,
    balanced_factors,
    sparse_terms,
)
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats, Integers

_WIDEST_GAP = 34  # in binades. No step that cuts its terms keeps so many bits


def cancelling_sums(
    box: BlackBox, window: Window, length: int, *, used: int | None = None, count: int = TILE
) -> Iterator[Evidence]:
    """Random small products among huge pairs ±C, which lie any number of binades above them.

    The pairs cancel, so the result is what the steps have left of the small products. Only the
    first `used` terms of each sum are not 0.
    """
    used = used or length
    rng = np.random.default_rng([length, used])
    shape = count, used
    top = min(window.greatest - 3, window.least + 4 + _WIDEST_GAP)
    floor = min(window.least + 3, top)
    exponents = floor + rng.integers(-3, 2, shape)
    exponents = np.maximum(exponents, 2 * box.operands.emin)
    left, right = _factors(box.operands, rng, exponents)
    left[rng.random(shape) > 24 / used] = 0

    rows = np.arange(count)
    places = np.argsort(rng.random(shape), axis=1)
    is_near = rows % 2 == 0  # a pair of neighbours often shares a step
    start = rng.integers(0, used, count)
    places[is_near] = (start[is_near, None] + np.arange(used)) % used
    pair_exponents = np.minimum(rng.integers(floor, top + 5, count), top)
    pair_exponents[1::4] = window.greatest - 3  # too far above them even for float64, if possible
    for pair in range(min(used // 3, 2)):
        plus, minus = places[:, 2 * pair], places[:, 2 * pair + 1]
        huge_left, huge_right = _factors(box.operands, rng, pair_exponents - pair)
        left[rows, plus], left[rows, minus] = huge_left, -huge_left
        right[rows, plus], right[rows, minus] = huge_right, huge_right
    padding = (0, 0), (0, length - used)
    return box.observe(np.pad(left, padding), np.pad(right, padding))


def ordinary_sums(
    box: BlackBox, length: int, *, used: int | None = None, count: int = TILE
) -> Iterator[Evidence]:
    used = used or length
    rng = np.random.default_rng([length, used])
    left, right = np.zeros((2, count, length))
    values = rng.normal(0, 1, (2, count, used)) * used**-0.25
    largest = box.operands.largest
    left[:, :used], right[:, :used] = box.operands.round(np.clip(values, -largest, largest))
    return box.observe(left, right)


def sums_that_carry(
    box: BlackBox, window: Window, output: Format, length: int, block_size: int
) -> Iterator[Evidence]:
    """One step whose total outgrows its terms, so that its own rounding decides the last bits.

    The total is 2^n equal products and one small term of any size. What is left of the small term
    shows when the next step takes the total away, or when it breaks a tie of the output.
    """
    equal_terms = 2 ** max((block_size - 2).bit_length() - 1, 0)
    power = 2.0 ** min(window.greatest - 1, output.emax - 1, window.least + _WIDEST_GAP)
    sizes = power * 2.0 ** -np.arange(2, np.log2(power) - window.least + 1)
    smalls = np.concatenate([sizes, -sizes, -1.5 * sizes])
    terms = sparse_terms(length, (equal_terms, smalls))
    terms[:, :equal_terms] = power / 2 / equal_terms

    taken_away = terms.copy()
    taken_away[:, max(block_size, 2)] = -power / 2
    variants = [taken_away]
    half_ulp = power * 2.0 ** (-output.mantissa_bits - 1)
    if half_ulp >= 2.0**window.least:
        for tie in (half_ulp, 3 * half_ulp):  # one rounds down to even, and the other up
            variants.append(terms.copy())
            variants[-1][:, equal_terms + 1] = tie

    left, right = balanced_factors(np.vstack(variants))
    # A step goes by the exponents of the factors, so 1.5·1.5 carries one more bit than 2·1 does.
    for factors in (left, right):
        factors[:, :equal_terms] *= 1.5
        factors[: len(taken_away), max(block_size, 2)] *= 1.5
    left[1::2] *= -1
    return box.observe(left, right)


def sums_at_the_edges(box: BlackBox) -> Iterator[Evidence]:
    """Subnormal operands, subnormal results and overflow, each in a sum of one product."""
    operands = box.operands
    normal, largest = 2.0**operands.emin, operands.largest
    lift = 2.0 ** min(operands.emax, -operands.emin)
    pairs = [
        (normal / 2, lift),
        (lift, normal / 2),
        (normal, 0.5),
        (largest, 2),
        (largest, largest),
    ]
    left, right = np.zeros((2, len(pairs), box.tile))
    left[:, 0], right[:, 0] = operands.round(np.transpose(pairs))
    return box.observe(left, right)


def _factors(
    operands: Format, rng: np.random.Generator, exponents: Integers
) -> tuple[Floats, Floats]:
    """Pairs of random values whose exponents add up to these. The first has a random sign."""
    left = np.ldexp(1 + rng.random(exponents.shape), exponents - exponents // 2)
    right = np.ldexp(1 + rng.random(exponents.shape), exponents // 2)
    left, right = operands.round(np.minimum([left, right], operands.largest))
    return left * rng.choice([-1.0, 1.0], exponents.shape), right
