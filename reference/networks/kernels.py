"""The compiled loops of the dense engine.

Arrays have the shape (units, lanes), with one lane for each input of the batch, so that the
innermost loops vectorise.
"""

from typing import Any

import numpy as np
from numba.extending import overload
from numba.np.unsafe.ndarray import to_fixed_tuple

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.rounding import Native, Rule, add, inlined, multiply
from fpcheck.reference.arrays import AnyArray

_GROUP = 8  # terms that are added while a sum stays in a register


@inlined
def _count_special_values(values: AnyArray) -> tuple[AnyArray, AnyArray]:
    """For each lane, how many values have no sign bit, and how many are not finite."""
    columns, lanes = values.shape
    unsigned = np.zeros(lanes, np.int32)
    non_finite = np.zeros(lanes, np.int32)
    for column in range(columns):
        for lane in range(lanes):
            unsigned[lane] += not np.signbit(values[column, lane])
            non_finite[lane] += not np.isfinite(values[column, lane])
    return unsigned, non_finite


@inlined
def _restore_minus_zeros(
    sums: AnyArray,
    columns: AnyArray,
    weights: AnyArray,
    values: AnyArray,
    unsigned: AnyArray,
    rule: Rule,
) -> None:
    """In one unit's sums, put -0 where every term is -0, those of the weights left out too."""
    for lane in range(len(sums)):
        if sums[lane] != 0:
            continue
        unsigned_left_out = unsigned[lane]
        are_all_minus_zero = True
        for entry in range(len(columns)):
            weight, value = weights[entry], values[columns[entry], lane]
            if not np.signbit(weight * value) or multiply(weight, value, rule) != 0:
                are_all_minus_zero = False
                break
            unsigned_left_out -= not np.signbit(value)
        if are_all_minus_zero and unsigned_left_out == 0:
            sums[lane] = -0.0


@inlined
def _spread_nan(sums: AnyArray, columns: AnyArray, values: AnyArray, non_finite: AnyArray) -> None:
    """In one unit's sums, put NaN where a weight that is left out meets ∞ or NaN."""
    for lane in range(len(sums)):
        if non_finite[lane] == 0:
            continue
        met_by_stored_weights = 0
        for column in columns:
            met_by_stored_weights += not np.isfinite(values[column, lane])
        if met_by_stored_weights < non_finite[lane]:
            sums[lane] = np.nan


def _add_groups(sums: Any, row: Any, columns: Any, weights: Any, values: Any, rule: Any) -> Any:
    """Add the first terms of one unit to its sums, in order, and say how many those were.

    With nothing to round, loading and storing the sums is most of the work, so it is done once for
    each group of terms. The other rules gain too little to be worth compiling this.
    """
    raise NotImplementedError("compiled code only")


def _choose_add_groups(
    sums: Any, row: Any, columns: Any, weights: Any, values: Any, rule: Any
) -> Any:
    def native(sums: Any, row: Any, columns: Any, weights: Any, values: Any, rule: Any) -> Any:
        grouped = len(columns) - len(columns) % _GROUP
        for first in range(0, grouped, _GROUP):
            # Tuples, which the compiler knows that no store to `sums` can change.
            group_columns = to_fixed_tuple(columns[first:], _GROUP)
            group_weights = to_fixed_tuple(weights[first:], _GROUP)
            for lane in range(values.shape[1]):
                total = sums[row, lane]
                for k in range(_GROUP):
                    total += group_weights[k] * values[np.uint64(group_columns[k]), lane]
                sums[row, lane] = total
        return grouped

    if rule.instance_class is Native:
        return native
    return lambda sums, row, columns, weights, values, rule: 0


overload(_add_groups, strict=False)(_choose_add_groups)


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
    unsigned, non_finite = _count_special_values(values)
    fewest_unsigned, most_non_finite = columns, 0
    for lane in range(lanes):
        fewest_unsigned = min(fewest_unsigned, unsigned[lane])
        most_non_finite = max(most_non_finite, non_finite[lane])

    for row in range(len(bias)):
        start, stop = indptr[row], indptr[row + 1]
        for lane in range(lanes):
            sums[row, lane] = 0
        grouped = _add_groups(sums, row, indices[start:stop], weights[start:stop], values, rule)
        for entry in range(start + grouped, stop):
            weight, source = weights[entry], np.uint64(indices[entry])
            for lane in range(lanes):
                product = multiply(weight, values[source, lane], rule)
                sums[row, lane] = add(sums[row, lane], product, rule)
        offset = bias[row]
        if offset != 0:
            for lane in range(lanes):
                sums[row, lane] = add(sums[row, lane], offset, rule)
        elif signed_zero and np.signbit(offset) and fewest_unsigned <= stop - start:
            _restore_minus_zeros(
                sums[row], indices[start:stop], weights[start:stop], values, unsigned, rule
            )
        if most_non_finite > 0 and stop - start < columns:
            _spread_nan(sums[row], indices[start:stop], values, non_finite)


@compiled
def multiply_into(a: AnyArray, b: AnyArray, rule: Rule, signed_zero: bool) -> None:
    """a[i] = a[i] ⊗ b[i], on flat arrays."""
    for i in range(len(a)):
        product = np.copysign(multiply(a[i], b[i], rule), a[i] * b[i])
        a[i] = product if signed_zero else product + np.float32(0)  # -0 + 0 is +0


@compiled
def look_up(table: AnyArray, bits: AnyArray, unused_bits: int, values: AnyArray) -> None:
    """Put σ in `values` and replace `bits` by σ′, all as the bits of float32 numbers.

    A table entry holds σ in its low half and σ′ in its high half.
    """
    for i in range(len(bits)):
        entry = table[np.uint64(bits[i] >> unused_bits)]
        values[i] = entry
        bits[i] = entry >> np.uint64(32)
