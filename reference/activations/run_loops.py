"""The compiled loops over a run: making its inputs, and rounding a `Polynomial` at each."""

import math
from typing import Any

import numpy as np

from fpcheck.reference.activations.run_polynomials import Polynomial, Run
from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.grids import (
    LAST_BINADE,
    LEAST_BINADE,
    grid_of,
    round_to_nearest,
    to_odd,
    two_sum,
)
from fpcheck.reference.arithmetic.vectors import copysign, fma, where
from fpcheck.reference.arrays import Floats


def round_polynomial(polynomial: Polynomial, fmt: Format, run: Run, first: int, out: Floats) -> int:
    """Fill `out` with the rounded function, at the inputs of the run from the ordinal `first` up.

    Where the ends of the enclosure round apart, that is NaN. This returns how many are.
    """
    # The polynomial is near 1 in size, and the format is scaled to match. So any exponent will do.
    grid = grid_of(fmt)._replace(
        least_normal=min(max(2.0**fmt.emin / polynomial.scale, LEAST_BINADE), LAST_BINADE),
        largest=fmt.largest / polynomial.scale,
    )
    first_t = (2 * (first - run.first) + 1 - run.size) / run.size
    return _round_each(
        out,
        first_t,
        2 / run.size,
        (polynomial.head, polynomial.slope),
        polynomial.rest,
        polynomial.error,
        polynomial.scale,
        grid,
    )


@compiled
def _round_each(
    out: Floats,
    first_t: float,
    step: float,
    line: tuple[float, float],
    rest: tuple[float, ...],
    error: float,
    scale: float,
    grid: Any,
) -> int:
    head, slope = line
    c0, c1, c2, c3, c4, c5, c6, c7, c8, c9 = rest
    undecided = 0
    for place in range(len(out)):
        t = first_t + np.int32(place) * step
        exact = head + slope * t
        upper_terms = fma(fma(fma(fma(c9, t, c8), t, c7), t, c6), t, c5)
        small = fma(fma(fma(fma(fma(upper_terms, t, c4), t, c3), t, c2), t, c1), t, c0)
        # A sum that is rounded to odd lies on the same side of every tie as the exact sum.
        low = round_to_nearest(to_odd(*two_sum(exact, small - error)), grid)
        high = round_to_nearest(to_odd(*two_sum(exact, small + error)), grid)
        is_decided = (low == high) & (copysign(1.0, low) == copysign(1.0, high))
        out[place] = where(is_decided, low * scale, math.nan)
        undecided += not is_decided
    return undecided


@compiled
def fill_evenly(out: Floats, start: float, step: float) -> None:
    for place in range(len(out)):
        out[place] = start + np.int32(place) * step
