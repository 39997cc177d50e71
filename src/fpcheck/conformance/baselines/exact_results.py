"""A trial's results in real arithmetic, against which an engine's error is measured.

Every sum is exact. Around an activation, numbers are held in float64.
"""

from typing import NamedTuple

import numpy as np
from flint import arb_mat

from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import RoundedActivation, get_format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.activations.enclosures import working_precision
from fpcheck.reference.arrays import Floats

_BITS_OF_ANY_SUM = 4400  # products of float64 values lie between 2^-2148 and 2^2048


class Exact(NamedTuple):
    """Each result is `head + tail`, where `head` is its nearest float64.

    `size` is the sum of its finite terms' sizes, to which a sum's rounding errors are proportional.
    `opposed` is the part of that from terms whose sign is not the result's.
    """

    head: Floats
    tail: Floats
    size: Floats
    opposed: Floats


def exact_results(trial: Trial, direction: Direction) -> Exact:
    network = trial.network
    activation = RoundedActivation(network.activation.definition, get_format("float64"))
    first, *later = network.layers
    with np.errstate(all="ignore"):
        sums = _sums(trial.x, np.abs(trial.x), first.dense(), first.bias)
        slopes_of_layers = []
        roundoff = 2.0**-network.format.mantissa_bits
        for layer in later:
            values, slopes = activation.value_and_derivative(sums.head)
            slopes_of_layers.append((slopes, _sizes_of_slopes(activation, sums, slopes, roundoff)))
            sizes = np.abs(values) + np.abs(slopes) * sums.size  # an error in a sum passes on
            sums = _sums(values, sizes, layer.dense(), layer.bias)
        if direction == "forward":
            return sums

        gradient, sizes = trial.upstream, np.abs(trial.upstream)
        for layer in reversed(later):
            sums = _sums(gradient, sizes, layer.dense().T, np.zeros(layer.inputs))
            slopes, sizes_of_slopes = slopes_of_layers.pop()
            gradient, sizes = sums.head * slopes, sums.size * sizes_of_slopes
        return _sums(gradient, sizes, first.dense().T, np.zeros(first.inputs))


def _sizes_of_slopes(
    activation: RoundedActivation, sums: Exact, slopes: Floats, roundoff: float
) -> Floats:
    """A size that covers how far a slope moves when its sum is an ulp off, as across a kink."""
    error = roundoff * sums.size
    below, above = (
        activation.derivative(sums.head - error),
        activation.derivative(sums.head + error),
    )
    return np.asarray(np.abs(slopes) + np.abs(above - below) / roundoff)


def exact_results_of_repeats(tile: Trial, trial: Trial, direction: Direction) -> Exact:
    """`exact_results` of a one-layer trial that repeats the tile along each axis."""
    (small,), (large,) = tile.network.layers, trial.network.layers
    if direction == "forward":
        values, weights, bias, terms = tile.x, small.dense(), small.bias, large.inputs
    else:
        values, weights, terms = tile.upstream, small.dense().T, large.outputs
        bias = np.zeros(len(weights))
    repeats = np.bincount(np.arange(terms) % values.shape[1])
    values, weights = values[:, : len(repeats)], weights[:, : len(repeats)]
    with np.errstate(all="ignore"):
        distinct = _sums(values, np.abs(values), weights, bias, repeats.tolist())

    rows, columns = trial.result_shape(direction)
    places = np.ix_(np.arange(rows) % len(values), np.arange(columns) % len(weights))
    return Exact(*(field[places] for field in distinct))


def _sums(
    values: Floats, sizes: Floats, weights: Floats, bias: Floats, repeats: list[int] | None = None
) -> Exact:
    """(batch, terms) values times (units, terms) weights. Term k counts `repeats[k]` times."""
    is_finite = np.isfinite(values)
    finite_values = np.column_stack([np.where(is_finite, values, 0.0), np.ones(len(values))])
    with working_precision(_BITS_OF_ANY_SUM):
        right = arb_mat(np.vstack([weights.T, bias]).tolist())
        if repeats is not None:
            right = arb_mat(np.diag([*repeats, 1]).tolist()) * right
        totals = arb_mat(finite_values.tolist()) * right
        head = _as_floats(totals)
        tail = _as_floats(totals - arb_mat(np.nan_to_num(head).tolist()))

    # A sum with a term that is ∞ or NaN is decided by those terms alone.
    of_other_terms = np.einsum("bk,uk->bu", np.where(is_finite, 0.0, values), weights)
    head = np.where(of_other_terms == 0, head, of_other_terms)

    sizes = np.where(is_finite, sizes, 0.0) * (repeats or 1)
    above, below = np.where(values < 0, 0.0, sizes), np.where(values < 0, sizes, 0.0)
    plus, minus = np.maximum(weights.T, 0), np.maximum(-weights.T, 0)
    positive = above @ plus + below @ minus + np.maximum(bias, 0)
    negative = above @ minus + below @ plus + np.maximum(-bias, 0)
    return Exact(
        head=head,
        tail=np.where(np.isfinite(head), tail, 0.0),
        size=positive + negative,
        opposed=np.where(head < 0, positive, negative),
    )


def _as_floats(matrix: arb_mat) -> Floats:
    numbers = np.array([float(entry) for entry in matrix.entries()])
    return numbers.reshape(matrix.nrows(), matrix.ncols())
