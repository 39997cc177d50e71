"""The compiled loops of `skipping`. All values are float32."""

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.rounding import Rule, add, multiply
from fpcheck.reference.arrays import AnyArray

_REMEMBERED = 4  # sums that have entered one run of constants


@compiled
def bound_sums(
    indptr: AnyArray,
    indices: AnyArray,
    weights: AnyArray,
    bias: AnyArray,
    values: AnyArray,
    is_open: AnyArray,
    sums: AnyArray,
    reads_open: AnyArray,
    rule: Rule,
) -> None:
    """From (low, high) of each finite value to (low, high) of each sum; NaN if it may be NaN.

    ⊕ and ⊗ are monotone, so the ends go through the same roundings as the sum itself.
    """
    for row in range(len(bias)):
        low = high = np.float32(0)
        reads = False
        for entry in range(indptr[row], indptr[row + 1]):
            weight, source = weights[entry], np.uint64(indices[entry])
            reads |= is_open[source]
            least = multiply(weight, values[source, np.int64(weight < 0)], rule)
            most = multiply(weight, values[source, np.int64(weight >= 0)], rule)
            if (low == -np.inf and most == np.inf) or (high == np.inf and least == -np.inf):
                low = np.float32(np.nan)
            if least != 0 or most != 0:
                low, high = add(low, least, rule), add(high, most, rule)
        sums[row, 0], sums[row, 1] = add(low, bias[row], rule), add(high, bias[row], rule)
        reads_open[row] = reads


@compiled
def bound_responses(
    sums: AnyArray,
    places: AnyArray,
    dropped: int,
    spans: AnyArray,
    values: AnyArray,
    slopes: AnyArray,
) -> None:
    """From (low, high) of each sum to (low, high) of σ, and (most |σ′|, its sign or 0).

    `places` finds a value by its leading bits. `spans[k, i]` holds the maxima of -σ, σ, |σ′| and
    the two signs of σ′ over the 2^k values from place i. What is not finite there is ∞.
    """
    bits = sums.view(np.uint32)
    for row in range(len(sums)):
        first, last = 0, spans.shape[1] - 1  # the last place is NaN's
        if sums[row, 0] <= sums[row, 1]:
            first, last = places[bits[row, 0] >> dropped], places[bits[row, 1] >> dropped]
        level = 0
        while (last - first + 1) >> (level + 1):
            level += 1
        last += 1 - (1 << level)
        values[row, 0] = -max(spans[level, first, 0], spans[level, last, 0])
        values[row, 1] = max(spans[level, first, 1], spans[level, last, 1])
        slopes[row, 0] = max(spans[level, first, 2], spans[level, last, 2])
        slopes[row, 1] = max(spans[level, first, 3], spans[level, last, 3])
        slopes[row, 1] -= max(spans[level, first, 4], spans[level, last, 4])


@compiled
def mark_sources(indptr: AnyArray, indices: AnyArray, rows: AnyArray, read: AnyArray) -> None:
    for row in rows:
        for entry in range(indptr[row], indptr[row + 1]):
            read[indices[entry]] = True


@compiled
def some_sums(
    indptr: AnyArray,
    indices: AnyArray,
    weights: AnyArray,
    bias: AnyArray,
    rows: AnyArray,
    slots: AnyArray,
    constants: AnyArray,
    values: AnyArray,
    sums: AnyArray,
    rule: Rule,
) -> None:
    """The ordered sums of `rows`, for finite values. A zero result is +0.

    Source k is `values[slots[k]]`, or `constants[k]` in every lane if that slot is -1. A run of
    constants is added up once for each sum that enters it.
    """
    lanes = values.shape[1]
    entered, left = np.empty(_REMEMBERED, np.float32), np.empty(_REMEMBERED, np.float32)
    for place, row in enumerate(rows):
        for lane in range(lanes):
            sums[place, lane] = 0
        entry, stop = indptr[row], indptr[row + 1]
        while entry < stop:
            start, weight, slot = entry, weights[entry], slots[indices[entry]]
            entry += 1
            if slot >= 0:
                for lane in range(lanes):
                    product = multiply(weight, values[np.uint64(slot), lane], rule)
                    sums[place, lane] = add(sums[place, lane], product, rule)
                continue
            if constants[indices[start]] == 0:
                continue
            while entry < stop and slots[indices[entry]] < 0:
                entry += 1
            if entry - start == 1:
                product = multiply(weight, constants[indices[start]], rule)
                for lane in range(lanes):
                    sums[place, lane] = add(sums[place, lane], product, rule)
                continue
            entered[:], seen = np.nan, 0
            for lane in range(lanes):
                known = 0
                while known < _REMEMBERED and entered[known] != sums[place, lane]:
                    known += 1
                if known == _REMEMBERED:
                    known, seen = seen % _REMEMBERED, seen + 1
                    entered[known] = total = sums[place, lane]
                    for k in range(start, entry):
                        if constants[indices[k]] != 0:
                            product = multiply(weights[k], constants[indices[k]], rule)
                            total = add(total, product, rule)
                    left[known] = total
                sums[place, lane] = left[known]
        offset = bias[row]
        for lane in range(lanes):
            sums[place, lane] = add(sums[place, lane], offset, rule)


@compiled
def bound_gradients(
    indptr: AnyArray,
    indices: AnyArray,
    weights: AnyArray,
    sizes: AnyArray,
    signs: AnyArray,
    sums: AnyArray,
    never_minus_zero: AnyArray,
    rule: Rule,
) -> None:
    """From the most |g| of each unit to the most |sum| of each below, in a transposed layer.

    `signs` are ±1 where the sign bit of g is known. A dense sum is -0 only if every term is.
    """
    unsigned = np.count_nonzero(signs > 0)
    for row in range(len(sums)):
        total, left_out, has_unsigned = np.float32(0), unsigned, False
        for entry in range(indptr[row], indptr[row + 1]):
            weight, source = weights[entry], np.uint64(indices[entry])
            if sizes[source] != 0:
                total = add(total, multiply(abs(weight), sizes[source], rule), rule)
            left_out -= signs[source] > 0
            has_unsigned |= signs[source] == (-1 if np.signbit(weight) else 1)
        sums[row], never_minus_zero[row] = total, has_unsigned or left_out > 0
