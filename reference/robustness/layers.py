"""One layer of a classifier: its norms, its values at the centre of a ball, and bounds around it.

`spread` is always a bound on the Euclidean distance from the layer's inputs at the centre to its
inputs in any run, at any point of the ball.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arrays import Floats
from fpcheck.reference.networks.network import Layer
from fpcheck.reference.robustness.binades import floor_length
from fpcheck.reference.robustness.norms import spectral_norm
from fpcheck.reference.robustness.operands import (
    WeightChanges,
    conversion_error,
    subnormal_product,
    weight_changes,
)
from fpcheck.reference.robustness.runs import Runs, Sizes
from fpcheck.reference.robustness.upward import TINY, Bound, above_sum, gamma, row_norms, up


class Dense(NamedTuple):
    """A layer, and upper bounds that do not depend on the input."""

    weights: Floats
    bias: Floats
    terms: int  # the most weights of a row that are not 0
    rows: Floats  # the length of each row
    norm: float  # ‖W‖₂
    size_norm: float  # ‖|W|‖₂
    subnormal_rows: Floats  # the length of each row's subnormal part
    largest_weight: float
    changes: WeightChanges


def with_norms(layer: Layer, runs: Runs) -> Dense:
    weights = layer.dense()
    sizes = np.abs(weights)
    return Dense(
        weights=weights,
        bias=layer.bias,
        terms=int(np.count_nonzero(weights, axis=1).max()),
        rows=row_norms(weights),
        norm=spectral_norm(weights),
        size_norm=spectral_norm(sizes),
        subnormal_rows=row_norms(np.where(sizes < 2.0**runs.format.emin, sizes, 0)),
        largest_weight=float(sizes.max()),
        changes=weight_changes(runs, weights),
    )


class Measured(NamedTuple):
    """A layer at the centre of each ball, in float64. Each array has a row for each ball."""

    inputs: Floats
    pre: Floats  # the pre-activations; the other three are upper bounds for each unit
    error: Floats  # float64's own error in `pre`
    bulk: Floats  # as in `Sizes`
    products: Floats  # as in `Sizes`


def measure(layer: Dense, inputs: Floats) -> Measured:
    terms = layer.weights.shape[1] + 1
    pre = inputs @ layer.weights.T + layer.bias
    sizes = above_sum(np.abs(inputs) @ np.abs(layer.weights).T + np.abs(layer.bias), terms)
    error = up(up(sizes * gamma(terms)) + 4 * terms * TINY)
    return Measured(
        inputs=inputs,
        pre=pre,
        error=error,
        bulk=up(up(up(sizes + np.abs(pre)) + error) / 2),
        products=up(up(np.abs(pre - layer.bias)) + error),
    )


def lengths(rows: Floats) -> Floats:
    """At least the Euclidean length of each row, as a column."""
    return row_norms(rows)[:, None]


def flushable_products(
    runs: Runs, inputs: Floats, spread: Bound, *, norm: ArrayLike, subnormal_norm: ArrayLike
) -> Bound:
    """The products whose input or whose weight is subnormal.

    The two norms are those of the weights and of their subnormal part.
    """
    if not runs.flushes:
        return Bound(0.0)
    subnormal_inputs = Bound(2.0**runs.format.emin) * up(math.sqrt(inputs.shape[1]))
    return subnormal_inputs * norm + (spread + lengths(inputs)) * subnormal_norm


def _largest_input(centre: Measured, spread: Bound) -> Bound:
    largest_at_centre: Floats = np.abs(centre.inputs).max(axis=1, keepdims=True)
    return spread + largest_at_centre


class _Norms(NamedTuple):
    """Of the weights, of their sizes, and of what narrowing changes: for each row, or for all."""

    weights: ArrayLike
    sizes: ArrayLike
    changes: ArrayLike


def _with_operands(
    sizes: Sizes, runs: Runs, layer: Dense, centre: Measured, spread: Bound, norms: _Norms
) -> Sizes:
    """Add what a run does to the factors: it may narrow them, and align subnormal ones."""
    if runs.narrow_operands:
        length, inputs = spread + lengths(centre.inputs), centre.inputs.shape[1]
        error = partial(conversion_error, runs, length, inputs, change_norm=norms.changes)
        sizes = sizes._replace(
            bulk=sizes.bulk + error(norm=norms.sizes), conversion=error(norm=norms.weights)
        )
    if runs.least_aligned:
        aligned = subnormal_product(runs, _largest_input(centre, spread), layer.largest_weight)
        sizes = sizes._replace(subnormal_product=aligned * sizes.root)
    return sizes


def unit_sizes(runs: Runs, layer: Dense, centre: Measured, spread: Bound) -> Sizes:
    """Bounds for each unit alone."""
    reach = spread * layer.rows
    flushable = flushable_products(
        runs, centre.inputs, spread, norm=layer.rows, subnormal_norm=layer.subnormal_rows
    )
    sizes = Sizes(
        bulk=reach + centre.bulk,
        products=reach + centre.products,
        result=reach + np.abs(centre.pre) + centre.error,
        flushable=flushable + 2.0**runs.format.emin,  # the bias too
        root=1.0,
    )
    norms = _Norms(weights=layer.rows, sizes=layer.rows, changes=layer.changes.rows)
    return _with_operands(sizes, runs, layer, centre, spread, norms)


def _vector_sizes(runs: Runs, layer: Dense, centre: Measured, spread: Bound) -> Sizes:
    """Bounds on the Euclidean length over all the units of a hidden layer."""
    reach = spread * layer.norm
    root = up(math.sqrt(len(layer.bias)))
    subnormal_norm = row_norms(layer.subnormal_rows)
    flushable = flushable_products(
        runs, centre.inputs, spread, norm=layer.size_norm, subnormal_norm=subnormal_norm
    )
    sizes = Sizes(
        bulk=(reach + spread * layer.size_norm) * 0.5 + lengths(centre.bulk),
        products=reach + lengths(centre.products),
        result=reach + lengths(np.maximum(centre.pre, 0)) + lengths(centre.error),
        flushable=flushable + Bound(2.0**runs.format.emin) * root,  # the biases too
        root=root,
    )
    norms = _Norms(weights=layer.norm, sizes=layer.size_norm, changes=layer.changes.norm)
    return _with_operands(sizes, runs, layer, centre, spread, norms)


def hidden_error(
    runs: Runs, layer: Dense, centre: Measured, spread: Bound, horizon: Floats | None
) -> Bound:
    """The length of the error that a run adds to a hidden layer's activations.

    With a `horizon`, the last rounding is bounded by whole ulps, for radii up to there.
    """
    sizes = _vector_sizes(runs, layer, centre, spread)
    if horizon is None:
        return runs.error(layer.terms, sizes)
    error = runs.unrounded_error(layer.terms, sizes)
    distance = spread * layer.norm + lengths(centre.error) + error
    return error + runs.rounding(floor_length(centre.pre, distance, horizon), sizes.root)


def overflow_radii(runs: Runs, layer: Dense, centre: Measured, spread: Bound) -> list[Floats]:
    """Up to these radii, every operand, every partial sum and every stored sum fits its format."""

    def worst(by_unit: Floats) -> Floats:
        return np.asarray(np.abs(by_unit).max(axis=-1, keepdims=True))

    # One imagined unit, which is as bad in each respect as the worst of the layer.
    worst_row = layer._replace(
        rows=worst(layer.rows),
        subnormal_rows=worst(layer.subnormal_rows),
        changes=layer.changes._replace(rows=worst(layer.changes.rows)),
    )
    worst_unit = centre._replace(
        pre=worst(centre.pre),
        error=worst(centre.error),
        bulk=worst(centre.bulk),
        products=worst(centre.products),
    )
    sizes = unit_sizes(runs, worst_row, worst_unit, spread)
    partial_sums = sizes.bulk + runs.accumulation_error(layer.terms, sizes)
    error = runs.error(layer.terms, sizes)
    radii = [
        partial_sums.radius_below(runs.largest_sum),
        (sizes.result + error).radius_below(runs.format.largest),
    ]
    if runs.rounds_before_bias:
        radii.append((sizes.products + error).radius_below(runs.format.largest))
    for operands in runs.narrow_operands:
        radii.append(_largest_input(centre, spread).radius_below(operands.largest))
    return radii
