"""Tighter bounds on the units that see the input through one weight of the first layer.

Such a unit is often a step, which jumps over the dip of a σ such as GELU. One interval across the
step takes in the dip, and a gate that reads many such steps could not be shown dead. So each is
bounded twice: on the batch's values that put its first unit at or below 0, and on the others.
"""

from dataclasses import replace

import numpy as np

from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.networks.network import Layer, Network
from fpcheck.reference.networks.remnants import Remnant


def _sees_one_weight(network: Network) -> Mask:
    """For each unit above the inputs, whether at most one first weight leads to it."""
    none = len(network.layers[0].weights)
    first = last = np.arange(none)  # for each term, the first and the last weight that lead to it
    found = []
    for index, layer in enumerate(network.layers):
        if index > 0:
            first, last = first[layer.indices], last[layer.indices]
        has_terms, starts = np.diff(layer.indptr) > 0, layer.indptr[:-1]
        first = np.where(has_terms, np.minimum.reduceat(np.append(first, none), starts), none)
        last = np.where(has_terms, np.maximum.reduceat(np.append(last, -1), starts), -1)
        found.append(first >= last)
    return np.concatenate(found)


def _sides(layer: Layer, x: Floats) -> Floats:
    """For each weight of the first layer, two ranges that together hold its column of `x`.

    The shape is (side, end, weight). Any cut would be sound.
    """
    with np.errstate(all="ignore"):
        roots = -layer.bias.repeat(np.diff(layer.indptr)) / layer.weights
    sides = np.empty((2, 2, len(roots)))
    by_column = layer.indices.argsort()
    groups = np.split(by_column, layer.indices[by_column].searchsorted(range(1, layer.inputs)))
    for terms, column in zip(groups, np.sort(x.T), strict=True):
        left, right = (column.searchsorted(roots[terms], side) for side in ("left", "right"))
        cuts = np.where(layer.weights[terms] > 0, right, left).clip(1, len(column) - 1)
        sides[0, 0, terms], sides[0, 1, terms] = column[0], column[cuts - 1]
        sides[1, 0, terms], sides[1, 1, terms] = column[cuts], column[-1]
    return sides


def with_step_bounds(whole: Remnant, network: Network, x: Floats) -> Remnant:
    """The whole network, with floors and ceilings that hold on some finite rows."""
    units, inputs, terms = whole.units, network.inputs, len(network.layers[0].weights)
    # The same network, with an input of its own for each weight of the first layer.
    sources = units.sources + terms
    sources[:terms] = np.arange(terms)
    apart = units._replace(
        level_starts=np.append(0, units.level_starts[1:] + terms),
        indptr=np.pad(units.indptr, (terms, 0)),
        sources=sources,
        bias=np.pad(units.bias, (terms, 0)),
        floors=np.pad(units.floors, (terms, 0)),
        ceilings=np.pad(units.ceilings, (terms, 0)),
    )
    floors, ceilings = np.full(len(units.bias), np.inf), np.full(len(units.bias), -np.inf)
    for low, high in _sides(network.layers[0], x):
        bounds = replace(whole, units=apart).bound_values(low, high)
        np.minimum(floors, bounds.low[terms:], out=floors)
        np.maximum(ceilings, bounds.high[terms:], out=ceilings)
    is_open = ~np.pad(_sees_one_weight(network), (inputs, 0))
    floors[is_open], ceilings[is_open] = -np.inf, np.inf
    return replace(whole, units=units._replace(floors=floors, ceilings=ceilings))
