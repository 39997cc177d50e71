"""What ∞ and NaN among the factors, or as the bias, make of a sum."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.factors import Factors
from fpcheck.reference.accumulation.overflows import overflow_result
from fpcheck.reference.arrays import Floats, Mask


class _Marks(NamedTuple):
    """Which sums have a term of each kind."""

    plus_infinity: Mask
    minus_infinity: Mask
    nan: Mask
    unknown: Mask  # a term that is NaN, or infinite, in some readings of the declaration only


def with_non_finite_terms(
    finite_part: Bounds, left: Factors, right: Factors, bias: Floats
) -> Bounds:
    """NaN spreads to every sum that it is in. So does ∞, unless it meets 0 or ∞ of the other sign.

    `finite_part` bounds the sums of the finite terms.
    """
    roundings = left.roundings
    of_left = _marks_from(left.operands, right.operands)
    of_right = _marks_from(right.operands, left.operands)
    has_plus = of_left.plus_infinity | of_right.plus_infinity.T | (bias == np.inf)
    has_minus = of_left.minus_infinity | of_right.minus_infinity.T | (bias == -np.inf)
    is_nan = of_left.nan | of_right.nan.T | np.isnan(bias)
    sums = finite_part.open_where(has_plus | has_minus)
    if overflow_result(roundings) == "infinity":
        is_nan |= has_plus & has_minus
        if not roundings.rules.nan_from_infinity:
            sums = sums.exactly_where(has_plus & (finite_part.low > -np.inf), np.inf)
            sums = sums.exactly_where(has_minus & (finite_part.high < np.inf), -np.inf)
    return sums.open_where(of_left.unknown | of_right.unknown.T).nan_where(is_nan)


def _marks_from(factors: Bounds, others: Bounds) -> _Marks:
    """For each row of `factors` and each row of `others`, the terms that `factors` spoil."""
    has_nan = factors.is_nan.any(axis=1, keepdims=True)
    is_unknown = ~(factors.is_finite | factors.is_infinite).all(axis=1, keepdims=True)
    columns = np.flatnonzero(factors.is_infinite.any(axis=0))
    factors, others = (Bounds(low[:, columns], high[:, columns]) for low, high in (factors, others))
    plus, minus = factors.is_infinite & (factors.low > 0), factors.is_infinite & (factors.low < 0)
    positive, negative = others.low > 0, others.high < 0
    is_zero = (others.low == 0) & (others.high == 0)
    return _Marks(
        plus_infinity=_share_a_column(plus, positive) | _share_a_column(minus, negative),
        minus_infinity=_share_a_column(plus, negative) | _share_a_column(minus, positive),
        nan=has_nan | _share_a_column(factors.is_infinite, is_zero),
        unknown=is_unknown | _share_a_column(factors.is_infinite, ~(positive | negative)),
    )


def _share_a_column(rows: Mask, other_rows: Mask) -> Mask:
    """For each pair of a row and another row, whether some column is marked in both."""
    return np.asarray(rows.astype(np.float32) @ other_rows.astype(np.float32).T > 0)
