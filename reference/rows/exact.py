"""Enclosures of the true values of each operation, and of its backward pass."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.balls import Balls, row_maxima, row_sums
from fpcheck.reference.rows.operations import RowOperation

_HALF_OF_THE_LARGEST = 2.0**1022


class ExactRows(NamedTuple):
    """`gradient` is that of sum(upstream · values), and None without `upstream`.

    The bounds on a kernel's error also use `logs`, which are the log_softmax of a softmax's rows,
    and `factor`, which is a norm's 1/sqrt(variance + eps) as a column.
    """

    x: Floats
    upstream: Floats | None
    values: Balls
    gradient: Balls | None
    logs: Floats | None = None
    factor: Floats | None = None


def is_defined(operation: RowOperation, x: Floats) -> Mask:
    """Which rows have a result. A softmax takes -∞ as a mask, but not for a whole row."""
    if not operation.is_norm:
        return np.asarray(np.isfinite(x.max(axis=1)))
    is_finite = np.isfinite(x).all(axis=1)
    if operation.eps > 0:
        return np.asarray(is_finite)
    centre = x[:, :1] if operation.is_centred else 0.0
    return np.asarray(is_finite & (x != centre).any(axis=1))


def exact_rows(operation: RowOperation, x: Floats, upstream: Floats | None = None) -> ExactRows:
    """Every row must be defined."""
    with np.errstate(all="ignore"):
        if operation.is_norm:
            return _norm(operation, x, upstream)
        return _softmax(operation, x, upstream)


def _softmax(operation: RowOperation, x: Floats, upstream: Floats | None) -> ExactRows:
    shifted = Balls.rounded(x - row_maxima(x))
    terms = shifted.exp()
    total = terms.total()
    shares = terms * total.reciprocal()
    logs = shifted - total.log()

    gradient = None
    if upstream is not None:
        g = Balls.exactly(upstream)
        if operation.is_log:
            gradient = g - shares * g.total()
        else:
            gradient = shares * (g - (shares * g).total())
    values = logs if operation.is_log else shares
    return ExactRows(x=x, upstream=upstream, values=values, gradient=gradient, logs=logs.middle)


def _norm(operation: RowOperation, x: Floats, upstream: Floats | None) -> ExactRows:
    """The row and eps are scaled by a power of two first, so that no square leaves the range."""
    deviations, exponents = _scaled_deviations(operation, x)
    eps = Balls.exactly(np.full((len(x), 1), operation.eps)).scaled(-2 * exponents)
    factor = ((deviations * deviations).mean() + eps).sqrt().reciprocal()
    values = deviations * factor

    gradient = None
    if upstream is not None:
        g = Balls.exactly(upstream)
        projected = g - values * (values * g).mean()
        if operation.is_centred:
            projected = projected - g.mean()
        gradient = (projected * factor).scaled(-exponents)
    return ExactRows(
        x=x,
        upstream=upstream,
        values=values,
        gradient=gradient,
        factor=factor.scaled(-exponents).middle,
    )


def _scaled_deviations(operation: RowOperation, x: Floats) -> tuple[Balls, Floats]:
    """The row, less its mean if it is centred, over 2^exponent; and that exponent."""
    if not operation.is_centred:
        exponents = _exponents_above(x, operation.eps)
        return Balls.exactly(x).scaled(-exponents), exponents

    # A number near the mean comes off first, so that no rounding is as large as the mean's.
    halvings = np.where(row_maxima(np.abs(x)) > _HALF_OF_THE_LARGEST, 2.0, 0.0)
    x = x * 2.0**-halvings
    pivot = np.clip(row_sums(x / x.shape[1]), -row_maxima(-x), row_maxima(x))
    exponents = _exponents_above(x - pivot, operation.eps)
    near = Balls.rounded(np.ldexp(x - pivot, -exponents.astype(np.int32)))
    return near - near.mean(), exponents + halvings


def _exponents_above(x: Floats, eps: float) -> Floats:
    largest = np.maximum(row_maxima(np.abs(x)), np.sqrt(eps))
    return np.asarray(np.frexp(largest)[1], dtype=np.float64)
