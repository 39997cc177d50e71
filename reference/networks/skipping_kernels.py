"""The compiled loops of `skipping`. All values are float32, and layers come in CSR form."""

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.rounding import Rule, add, inlined, multiply
from fpcheck.reference.arrays import AnyArray

# The columns of the table `maxima`, which `bound_activations` reads.
MINUS_VALUE, VALUE, SLOPE_SIZE, SLOPE_IS_UNSIGNED, SLOPE_IS_SIGNED = range(5)

_REMEMBERED = 4  # how many different sums are remembered on their way through a run of constants


@compiled
def bound_sums(
    indptr: AnyArray,
    indices: AnyArray,
    weights: AnyArray,
    bias: AnyArray,
    values: AnyArray,
    is_connected: AnyArray,
    sums: AnyArray,
    reads_connected: AnyArray,
    rule: Rule,
) -> None:
    """From (low, high) of each finite value to (low, high) of each sum; NaN if it may be NaN.

    ⊕ and ⊗ are monotone, so the ends go through the same roundings as the sum itself.
    `reads_connected` is set for each unit that has a weight from a connected one.
    """
    for row in range(len(bias)):
        low = high = np.float32(0)
        has_connected_source = False
        for entry in range(indptr[row], indptr[row + 1]):
            weight, source = weights[entry], np.uint64(indices[entry])
            has_connected_source |= is_connected[source]
            low_end = np.uint64(1 if weight < 0 else 0)  # a negative weight swaps the ends
            least = multiply(weight, values[source, low_end], rule)
            most = multiply(weight, values[source, np.uint64(1) - low_end], rule)
            if (low == -np.inf and most == np.inf) or (high == np.inf and least == -np.inf):
                low = np.float32(np.nan)
            if least != 0 or most != 0:
                low, high = add(low, least, rule), add(high, most, rule)
        sums[row, 0] = add(low, bias[row], rule)
        sums[row, 1] = add(high, bias[row], rule)
        reads_connected[row] = has_connected_source


@compiled
def bound_activations(
    sums: AnyArray,
    places: AnyArray,
    unused_bits: int,
    maxima: AnyArray,
    values: AnyArray,
    slopes: AnyArray,
) -> None:
    """From (low, high) of each sum to (low, high) of σ, and (the most |σ′|, its sign or 0).

    `places` and `maxima` are those of `skipping.RangeTable`. Two windows of 2^k values, which
    may overlap, cover each range.
    """
    bits = sums.view(np.uint32)
    for row in range(len(sums)):
        first, last = 0, maxima.shape[1] - 1  # every place, of which the last is NaN's
        if sums[row, 0] <= sums[row, 1]:
            first, last = places[bits[row, 0] >> unused_bits], places[bits[row, 1] >> unused_bits]
        k = 0
        while (last - first + 1) >> (k + 1):
            k += 1
        left, right = first, last + 1 - (1 << k)  # where the two windows start
        values[row, 0] = -max(maxima[k, left, MINUS_VALUE], maxima[k, right, MINUS_VALUE])
        values[row, 1] = max(maxima[k, left, VALUE], maxima[k, right, VALUE])
        slopes[row, 0] = max(maxima[k, left, SLOPE_SIZE], maxima[k, right, SLOPE_SIZE])
        may_be_plus = max(maxima[k, left, SLOPE_IS_UNSIGNED], maxima[k, right, SLOPE_IS_UNSIGNED])
        may_be_minus = max(maxima[k, left, SLOPE_IS_SIGNED], maxima[k, right, SLOPE_IS_SIGNED])
        slopes[row, 1] = may_be_plus - may_be_minus


@compiled
def mark_sources(indptr: AnyArray, indices: AnyArray, rows: AnyArray, is_read: AnyArray) -> None:
    """Set `is_read` for each column in which one of `rows` has a weight."""
    for row in rows:
        for entry in range(indptr[row], indptr[row + 1]):
            is_read[indices[entry]] = True


@inlined
def _add_run_of_constants(
    totals: AnyArray,
    columns: AnyArray,
    weights: AnyArray,
    constants: AnyArray,
    memory: AnyArray,
    rule: Rule,
) -> None:
    """Add weights[k] ⊗ constants[columns[k]] to each lane's total, for each k in turn.

    Most lanes hold one of a few totals. `memory` keeps the last few, with what each one became.
    """
    before, after = memory[0], memory[1]
    before[:] = np.nan
    misses = 0
    for lane in range(len(totals)):
        known = 0
        while known < _REMEMBERED and before[known] != totals[lane]:
            known += 1
        if known == _REMEMBERED:
            known = misses % _REMEMBERED
            misses += 1
            before[known] = total = totals[lane]
            for k in range(len(columns)):
                if constants[columns[k]] != 0:
                    total = add(total, multiply(weights[k], constants[columns[k]], rule), rule)
            after[known] = total
        totals[lane] = after[known]


@compiled
def active_sums(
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

    Source k is `values[slots[k]]`, or `constants[k]` in every lane if that slot is -1.
    """
    lanes = values.shape[1]
    memory = np.empty((2, _REMEMBERED), np.float32)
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
            while entry < stop and slots[indices[entry]] < 0:  # to the end of the run of constants
                entry += 1
            if entry - start == 1:
                product = multiply(weight, constants[indices[start]], rule)
                for lane in range(lanes):
                    sums[place, lane] = add(sums[place, lane], product, rule)
            else:
                _add_run_of_constants(
                    sums[place], indices[start:entry], weights[start:entry], constants, memory, rule
                )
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
    is_never_minus_zero: AnyArray,
    rule: Rule,
) -> None:
    """From the most |gradient| of each unit to the most |sum| of each below, in a transposed layer.

    `signs` are ±1 where a gradient's sign bit is known, and else 0. A dense sum is -0 only if every
    term is, so one term without a sign bit rules it out. That term's weight may be a +0 left out.
    """
    unsigned = np.count_nonzero(signs > 0)
    for row in range(len(sums)):
        total = np.float32(0)
        unsigned_left_out = unsigned
        has_unsigned_term = False
        for entry in range(indptr[row], indptr[row + 1]):
            weight, source = weights[entry], np.uint64(indices[entry])
            if sizes[source] != 0:
                total = add(total, multiply(abs(weight), sizes[source], rule), rule)
            unsigned_left_out -= signs[source] > 0
            has_unsigned_term |= signs[source] == (-1 if np.signbit(weight) else 1)
        sums[row] = total
        is_never_minus_zero[row] = has_unsigned_term or unsigned_left_out > 0
