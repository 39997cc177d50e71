"""What it costs that factors are narrowed before they are multiplied, as float32 is to tf32.

A factor may go to either of its two neighbours, or stay as it is. That covers every rounding mode.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arrays import Floats
from fpcheck.reference.robustness.norms import spectral_norm
from fpcheck.reference.robustness.runs import Runs
from fpcheck.reference.robustness.upward import Bound, row_norms, up


class WeightChanges(NamedTuple):
    """Bounds on the matrix of the most that narrowing changes each weight."""

    rows: Floats  # the length of each row
    norm: float  # the spectral norm


def weight_changes(runs: Runs, weights: Floats) -> WeightChanges:
    """They are ∞ if a weight is beyond the range of the operands."""
    if not runs.narrow_operands:
        return WeightChanges(rows=np.zeros(len(weights)), norm=0.0)
    sizes, changes = np.abs(weights), np.zeros_like(weights)
    for operands in runs.narrow_operands:
        if sizes.max() > operands.largest:
            return WeightChanges(rows=np.full(len(weights), np.inf), norm=math.inf)
        below, above = operands.round(sizes, "down"), operands.round(sizes, "up")
        if runs.flushes:
            below[sizes < 2.0 ** max(operands.emin, runs.format.emin)] = 0.0
        change = np.maximum(sizes - below, above - sizes)
        changes = np.maximum(changes, np.where(change > 0, up(change), 0.0))
    return WeightChanges(rows=row_norms(changes), norm=spectral_norm(changes))


def conversion_error(
    runs: Runs, length: Bound, inputs: int, *, norm: ArrayLike, change_norm: ArrayLike
) -> Bound:
    """‖W′z′ - Wz‖ ≤ ‖W‖·‖z′ - z‖ + ‖W′ - W‖·‖z′‖, for that many inputs z of that `length`."""
    relative = max(2.0**-operands.mantissa_bits for operands in runs.narrow_operands)
    if runs.flushes:
        underflow = max(2.0**fmt.emin for fmt in (runs.format, *runs.narrow_operands))
    else:
        underflow = max(operands.smallest for operands in runs.narrow_operands)
    input_change = length * relative + Bound(underflow) * up(math.sqrt(inputs))
    return input_change * norm + (length + input_change) * change_norm


def subnormal_product(runs: Runs, largest_input: Bound, largest_weight: float) -> Bound:
    """The most at which a fused step aligns a product that has a subnormal factor.

    That factor counts as the least normal value. Narrowing can at most double the other one.
    """
    return (largest_input + largest_weight + runs.least_aligned) * (2 * runs.least_aligned)
