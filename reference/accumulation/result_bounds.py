"""Bounds on the results of many dot products: the sums, their bias, and the last rounding.

The networks' enclosure and `allowed_results` for a matmul are both made of these.
"""

from dataclasses import replace

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.factors import Factors, loaded_bias
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.stored_bounds import Storage
from fpcheck.reference.accumulation.sum_bounds import SumBounds
from fpcheck.reference.arithmetic.operations import near_sum
from fpcheck.reference.arrays import Floats


def result_bounds(left: Factors, right: Factors, bias: Floats, *, is_last: bool) -> Bounds:
    """Each row of `left` times each row of `right`, plus the bias, in the output format.

    Results that are not the last of a pass may stay unrounded under excess precision.
    """
    roundings, rules = left.roundings, left.roundings.rules
    output = Storage(roundings.output, rules, rules.output_rounding, clips=rules.saturates)
    sums = SumBounds(left, right)

    def finished(storage: Storage, bounds: Bounds) -> Bounds:
        return storage.rounded(bounds) if is_last else storage.stored(bounds)

    may_round_first = rules.bias in ("after-rounding", "unspecified") or rules.excess_precision
    if not may_round_first or not bias.any():
        return finished(output, sums.with_bias(bias))
    products = output.stored(sums.with_bias(np.zeros((1, 1))))
    with_bias = _added(roundings, products, bias)
    rounded_first = finished(replace(output, mode="nearest-even"), with_bias)
    if rules.bias == "after-rounding":
        return rounded_first
    return rounded_first.hull(finished(output, sums.with_bias(bias)))


def _added(roundings: Roundings, products: Bounds, bias: Floats) -> Bounds:
    """Bounds that round into the output format as the exact sums do."""
    offsets = loaded_bias(roundings, bias)
    low = near_sum(roundings.output, products.low, offsets.low)
    high = near_sum(roundings.output, products.high, offsets.high)
    infinities_clash = products.is_infinite & (products.low == -bias)
    return Bounds(low, high).nan_where(products.is_nan | np.isnan(bias) | infinities_clash)
