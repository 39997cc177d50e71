"""Elementary functions on arrays to about 64 bits, for results in float64.

Arb gives a Taylor polynomial with its remainder at each centre of a grid, once. Its first two terms
are summed as `SplitArray`s, and the small others as intervals.
"""

from functools import lru_cache

import numpy as np

from fpcheck.reference.activations.enclosures import float_bounds, working_precision
from fpcheck.reference.activations.expressions import Imprecise, X, node
from fpcheck.reference.activations.intervals import holds
from fpcheck.reference.activations.split_arrays import SplitArray, between
from fpcheck.reference.activations.taylor import TERMS, coefficients_around
from fpcheck.reference.arrays import Floats

_STEP = 2.0**-7  # between centres; for the logarithm, a share of the binade
_RADIUS = 0.51  # in steps
_REACH = 128.0


@lru_cache(maxsize=2**16)
def _coefficients(function: str, centre: float, step: float) -> Floats:
    """Three rows: a float64 near each coefficient, and the two ends of what that lacks."""
    table = np.full((3, TERMS), np.nan)
    with working_precision(128):
        try:
            balls = coefficients_around(node(function, X), centre, _RADIUS * step, step)
        except Imprecise:
            return table
        for degree, coefficient in enumerate(balls):
            head = float(coefficient)
            table[:, degree] = head, *float_bounds(coefficient - head)
    return table


def from_table(function: str, t: SplitArray) -> SplitArray | None:
    """The function, or None where its argument is too large or too uncertain."""
    if function in ("reciprocal", "sqrt"):
        return None
    low, high = t.whole.bounds
    if function == "log":
        steps = np.ldexp(_STEP, np.frexp(low)[1] - 1)
    elif holds(np.abs(low) < _REACH):
        steps = np.full_like(low, _STEP)
    else:
        return None
    centres = np.rint(low / steps) * steps
    if not holds(high - low < steps / 256):
        return None
    # Equal centres on the edge of a binade may have two steps, so the two are one key.
    keys, places = np.unique(centres + 1j * steps, return_inverse=True)
    table = np.array([_coefficients(function, key.real, key.imag) for key in keys.tolist()])
    heads, lows, highs = table.transpose(1, 2, 0)[:, :, places]

    offset = (t + SplitArray(None, -centres)) * SplitArray(None, 1 / steps)
    terms = [
        SplitArray(None, head, between(low, high))
        for head, low, high in zip(heads, lows, highs, strict=True)
    ]
    tail = terms[-1].whole
    for term in reversed(terms[2:-1]):
        tail = tail * offset.whole + term.whole
    slope = terms[1] + SplitArray(None, 0.0, tail * offset.whole)
    return terms[0] + slope * offset
