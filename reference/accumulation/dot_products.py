"""The dot products of one layer under a declaration that fixes their result.

`inner_sums` gives what the accumulator holds after the last product. `finish_sums` adds a bias that
comes after that, and rounds into the format of the output.
"""

from typing import NamedTuple, Protocol

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.accumulation.ordered_sums import Products, add_in_order
from fpcheck.reference.accumulation.orders import paths
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arrays import Floats, Integers, Mask

BIAS_AMONG_PRODUCTS = ("first", "after-first-block")


class SparseLayer(Protocol):
    """A matrix in CSR form. A weight that is left out is +0."""

    inputs: int
    indptr: Integers
    indices: Integers
    weights: Floats

    @property
    def outputs(self) -> int: ...

    def dense(self) -> Floats: ...


class _Entries(NamedTuple):
    """The weights that are multiplied out, row by row."""

    rows: Integers
    columns: Integers
    weights: Floats


def inner_sums(
    steps: Steps, rules: Arithmetic, layer: SparseLayer, values: Floats, bias: Floats
) -> Floats:
    """From loaded (inputs, batch) values to (outputs, batch) sums in the accumulator.

    They include the (outputs, batch) bias only if the rules put it among the products. The rules
    have no split and no fused blocks: `dense_sums` does those.
    """
    entries = _entries(rules, layer)
    entries = entries._replace(weights=steps.load_factors(rules, entries.weights))
    sums = _sums_of_left_out_terms(entries, layer.outputs, values)
    products = _sorted_products(steps, rules, entries, values, bias)
    if len(products.addresses):
        rows, totals = add_in_order(steps, rules, products)
        sums[rows] += totals
    return sums


def finish_sums(steps: Steps, rules: Arithmetic, sums: Floats, bias: Floats | None) -> Floats:
    """From (batch, outputs) inner sums to values of the output. A backward sum has no bias."""
    if bias is not None and rules.bias == "last":
        accumulator = rules.accumulator_for(steps.format)
        sums = steps.add(accumulator, sums, steps.load_bias(accumulator, bias))
    results = steps.store(steps.output, sums, rules.output_rounding)
    if bias is not None and rules.bias == "after-rounding":
        return steps.add(steps.output, results, steps.load(steps.bias_format, bias))
    return results


def _entries(rules: Arithmetic, layer: SparseLayer) -> _Entries:
    # With FMA or flushing a sum can underflow to zero. The place of a zero term then decides the
    # sign of the result, so no weight can be left out.
    if rules.fma or rules.flushes_subnormals:
        rows, columns = np.indices((layer.outputs, layer.inputs)).reshape(2, -1)
        return _Entries(rows=rows, columns=columns, weights=layer.dense().ravel())
    rows = np.repeat(np.arange(layer.outputs), np.diff(layer.indptr))
    return _Entries(rows=rows, columns=layer.indices, weights=layer.weights)


def _sums_of_left_out_terms(entries: _Entries, outputs: int, values: Floats) -> Floats:
    """The sum of 0⊗value over the weights that are left out: NaN, +0, or the neutral -0."""
    if len(entries.columns) == outputs * len(values):
        return np.full((outputs, values.shape[1]), -0.0)
    rows, row_starts = np.unique(entries.rows, return_index=True)

    def is_any_left_out(marked: Mask) -> Mask:
        """For each row and input, whether the row's entries miss one of the marked values."""
        count_in_row = np.zeros((outputs, marked.shape[1]), np.int32)
        if marked.any():
            by_input = marked.T.take(entries.columns, axis=1)  # NumPy is quickest along a last axis
            count_in_row[rows] = np.add.reduceat(by_input, row_starts, axis=1, dtype=np.int32).T
        return np.asarray(count_in_row < marked.sum(axis=0))

    zeros = np.where(is_any_left_out(~np.signbit(values)), 0.0, -0.0)
    return np.where(is_any_left_out(~np.isfinite(values)), np.nan, zeros)


def _sorted_products(
    steps: Steps, rules: Arithmetic, entries: _Entries, values: Floats, bias: Floats
) -> Products:
    """The terms of every sum by address."""
    inputs, outputs = len(values), len(bias)
    column_paths = 2 * paths(rules.order, inputs)  # doubled, to leave room for the bias
    addresses = np.column_stack([entries.rows, column_paths[entries.columns]])
    weights, columns = entries.weights, entries.columns
    if rules.bias in BIAS_AMONG_PRODUCTS:
        bias_paths = np.tile(bias_path(rules.bias, column_paths), (outputs, 1))
        addresses = np.vstack([addresses, np.column_stack([np.arange(outputs), bias_paths])])
        weights = np.append(weights, np.ones(outputs))
        columns = np.append(columns, inputs + np.arange(outputs))
        values = np.vstack([values, steps.load_bias(rules.accumulator_for(steps.format), bias)])
    order = ascending_rows(addresses)
    return Products(
        addresses=addresses[order],
        weights=weights[order, None],
        factors=np.ascontiguousarray(values)[columns[order]],
        is_bias=columns[order] >= inputs,
    )


def bias_path(place: str, column_paths: Integers) -> Integers:
    """Just before the first term, or just after the outermost group that holds it."""
    path: Integers = column_paths[ascending_rows(column_paths)[0]].copy()
    if place == "first":
        path[-1] -= 1
    else:
        path[0] += 1
    return path


def ascending_rows(rows: Integers) -> Integers:
    """The order that sorts rows by their first digit, then their second, and so on."""
    return np.lexsort(rows.T[::-1])
