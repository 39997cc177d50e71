"""The compiled loops of the engine.

Arrays have the shape (units, lanes), with one lane for each input of the batch, so that the
innermost loops vectorise.
"""

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.rounding import Rule, add, multiply
from fpcheck.reference.arrays import AnyArray


@compiled
def ordered_sums(
    indptr: AnyArray,
    indices: AnyArray,
    weights: AnyArray,
    bias: AnyArray,
    values: AnyArray,
    sums: AnyArray,
    rule: Rule,
    signed_zero: bool,
) -> None:
    """One layer, into `sums`: products added in column order, then the bias.

    The result is that of the dense sums. A weight left out contributes 0 ⊗ value: NaN if the value
    is not finite, else a zero of its sign. A sum is -0 only if all its terms are, so neither
    effect depends on the term's place, and both are applied after the stored terms.
    """
    columns, lanes = values.shape
    unsigned = np.zeros(lanes, np.int32)
    non_finite = np.zeros(lanes, np.int32)
    for column in range(columns):
        for lane in range(lanes):
            unsigned[lane] += not np.signbit(values[column, lane])
            non_finite[lane] += not np.isfinite(values[column, lane])
    fewest_unsigned, most_non_finite = columns, 0
    for lane in range(lanes):
        fewest_unsigned = min(fewest_unsigned, unsigned[lane])
        most_non_finite = max(most_non_finite, non_finite[lane])

    for row in range(len(bias)):
        start, stop = indptr[row], indptr[row + 1]
        for lane in range(lanes):
            sums[row, lane] = 0
        for entry in range(start, stop):
            weight, source = weights[entry], np.uint64(indices[entry])
            for lane in range(lanes):
                product = multiply(weight, values[source, lane], rule)
                sums[row, lane] = add(sums[row, lane], product, rule)
        offset = bias[row]
        if offset != 0:
            for lane in range(lanes):
                sums[row, lane] = add(sums[row, lane], offset, rule)
        elif signed_zero and np.signbit(offset) and fewest_unsigned <= stop - start:
            for lane in range(lanes):
                if sums[row, lane] == 0:
                    unsigned_left_out = unsigned[lane]
                    for entry in range(start, stop):
                        weight, value = weights[entry], values[indices[entry], lane]
                        if not np.signbit(weight * value) or multiply(weight, value, rule) != 0:
                            break
                        unsigned_left_out -= not np.signbit(value)
                    else:
                        if unsigned_left_out == 0:
                            sums[row, lane] = -0.0
        if most_non_finite and stop - start < columns:
            for lane in range(lanes):
                if non_finite[lane]:
                    stored = 0
                    for entry in range(start, stop):
                        stored += not np.isfinite(values[indices[entry], lane])
                    if stored < non_finite[lane]:
                        sums[row, lane] = np.nan


@compiled
def multiply_into(a: AnyArray, b: AnyArray, rule: Rule, signed_zero: bool) -> None:
    """a[i] = a[i] ⊗ b[i], on flat arrays."""
    for i in range(len(a)):
        product = np.copysign(multiply(a[i], b[i], rule), a[i] * b[i])
        a[i] = product if signed_zero else product + np.float32(0)


@compiled
def look_up(table: AnyArray, bits: AnyArray, dropped: int, found: AnyArray) -> None:
    """Replace float32 `bits` by σ′ and put σ in `found`. A table entry holds both, σ lowest."""
    for i in range(len(bits)):
        entry = table[np.uint64(bits[i] >> dropped)]
        found[i], bits[i] = entry, entry >> np.uint64(32)
