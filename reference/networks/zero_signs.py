"""Proving that an input gradient of 0 is +0, without running the units that are skipped.

A dense sum is -0 only if every term is, so one term without a sign bit rules that out. That term's
weight may be a +0 that is left out of the layer.
"""

from functools import cached_property

import numpy as np

from fpcheck.reference.arrays import AnyArray, Mask
from fpcheck.reference.networks.network import Layer, Network
from fpcheck.reference.networks.remnants import Box, Remnant
from fpcheck.reference.networks.skipping_kernels import UnitBounds


def _has_unsigned_term(layer: Layer, signs: AnyArray) -> Mask:
    """For each backward sum of a layer, whether some term surely has no sign bit.

    `signs` has ±1 for each unit of the layer whose gradient's sign bit is known, and else 0.
    """
    term_signs = signs.repeat(np.diff(layer.indptr))
    unsigned_stored = np.bincount(layer.indices[term_signs > 0], minlength=layer.inputs)
    has_term = unsigned_stored < np.count_nonzero(signs > 0)
    has_term[layer.indices[np.where(np.signbit(layer.weights), term_signs < 0, term_signs > 0)]] = 1
    return np.asarray(has_term)


def _is_never_minus_zero(network: Network, bounds: UnitBounds, upstream_sign: int) -> Mask:
    """For each input, whether its gradient is never -0 under an upstream gradient of that sign."""
    signs = np.array([upstream_sign], np.int8)
    stop = len(bounds.low) - 1
    for index in range(network.depth - 1, 0, -1):
        layer = network.layers[index]
        rows = slice(stop - layer.inputs, stop)
        has_unsigned_term = _has_unsigned_term(layer, signs)
        if index == network.depth - 1:  # each sum is one term, whose sign is known
            sum_signs = np.where(has_unsigned_term, 1, -1)
        else:  # only the sign of a sum that is surely +0 is known
            sum_signs = has_unsigned_term & (bounds.sum_sizes[rows] == 0)
        signs = (sum_signs * bounds.slope_signs[rows]).astype(np.int8)
        stop = rows.start
    return _has_unsigned_term(network.layers[0], signs)


class ZeroSigns:
    """What is proved for the checked rows of one box, or of an `outer` box that holds it.

    A proof takes a pass over the whole network, so it is tried when it is first needed, and on the
    widest box first. The circuits outside a box nearly always supply the term.
    """

    def __init__(
        self, network: Network, whole: Remnant, box: Box, outer: "ZeroSigns | None"
    ) -> None:
        self.network, self.whole, self.box, self.outer = network, whole, box, outer

    @cached_property
    def _proved(self) -> Mask:
        """Shape (2, inputs): for upstream gradients without a sign bit, and with one."""
        bounds = self.whole.survey(self.box).bounds
        return np.array([_is_never_minus_zero(self.network, bounds, sign) for sign in (1, -1)])

    def unproved(self, is_zero: Mask, is_negative: Mask) -> Mask:
        """Which zeros of (rows, inputs) gradients may be -0, given each upstream's sign bit."""
        if self.outer:
            is_zero = self.outer.unproved(is_zero, is_negative)
        if not is_zero.any():
            return is_zero
        return np.asarray(is_zero & ~self._proved[is_negative.astype(np.int64)])
