"""How far a sound softmax or log_softmax can be off. docs/rows.md derives each step."""

import math

import numpy as np

from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.balls import row_maxima, row_sums
from fpcheck.reference.rows.exact import ExactRows
from fpcheck.reference.rows.internals import BACKWARD_STEPS, DIVISION, FUNCTION, Errors, Internals
from fpcheck.reference.rows.operations import RowOperation

_ARGUMENT = 3  # roundings: x - max, the constant log2(e), and the product with it
_LOG_STEPS = 6  # those, the subtraction of the log, the constant ln 2, and the product with it


def softmax_errors(operation: RowOperation, exact: ExactRows, internals: Internals) -> Errors:
    assert exact.logs is not None
    x, logs, unit = exact.x, exact.logs, internals.unit
    is_top = x == row_maxima(x)
    term_drift = _term_drift(x, is_top, internals)
    sum_drift = _sum_drift(x, logs, is_top, term_drift, internals)
    share_error = _error_of_exp(logs, term_drift + sum_drift + DIVISION * unit)
    share_error += FUNCTION * internals.format.smallest + 2 * internals.floor

    value_error = share_error
    if operation.is_log:
        log_of_sum = -row_maxima(logs)
        value_error = unit * (_LOG_STEPS * np.abs(logs) + FUNCTION * (1 + log_of_sum)) + sum_drift
        value_error += _scaling_drift(x, is_top, internals)
    if exact.upstream is None:
        return Errors(values=value_error, gradient=None)

    shares = np.exp(logs)
    saved_error = internals.saved_error(exact.values.middle, value_error)
    backward = _log_softmax_backward if operation.is_log else _softmax_backward
    if operation.is_log:
        share_error = np.maximum(share_error, _error_of_exp_again(logs, value_error, internals))
        saved_error = np.maximum(share_error, _error_of_exp_again(logs, saved_error, internals))
    gradient_error = backward(shares, saved_error, exact.upstream, internals)

    # Autograd also sends minus the sum of all the gradients, ideally 0, through the maximum.
    assert exact.gradient is not None
    unsaved = backward(shares, share_error, exact.upstream, internals)
    through_maximum = row_sums(unsaved) + internals.sum_error(
        np.abs(exact.gradient.middle) + unsaved
    )
    return Errors(
        values=value_error, gradient=gradient_error + np.where(is_top, through_maximum, 0)
    )


def softmax_may_overflow(x: Floats, internals: Internals) -> Mask:
    """In which rows x, or x - max, passes the largest internal number when times log2(e)."""
    sizes = np.where(np.isfinite(x), np.maximum(np.abs(x), row_maxima(x) - x), 0.0)
    return np.asarray(sizes.max(axis=1) >= internals.format.largest * math.log(2))


def _error_of_exp(logs: Floats, drift: Floats) -> Floats:
    """A bound on |exp(log ± drift) - exp(log)|, for results that stay below e. A mask has none."""
    error = np.exp(np.minimum(logs + drift, 1.0)) * -np.expm1(-drift)
    return np.where(logs == -np.inf, 0.0, error)


def _error_of_exp_again(logs: Floats, log_error: Floats, internals: Internals) -> Floats:
    """The error of a share that a backward pass gets back from its log."""
    drift = log_error + internals.unit * (_ARGUMENT * np.abs(logs) + FUNCTION)
    return _error_of_exp(logs, drift) + FUNCTION * internals.format.smallest + internals.floor


def _term_drift(x: Floats, is_top: Mask, internals: Internals) -> Floats:
    """How far the log of each exp(x - max) can be off.

    An online softmax rescales a term each time that the maximum grows, so once for each distinct
    value at most. The arguments of those factors add up to x - max.
    """
    in_order = np.sort(x, axis=1)
    distinct = 1 + (in_order[:, 1:] != in_order[:, :-1]).sum(axis=1, keepdims=True)
    factors = np.where(is_top, 1, distinct)
    roundings = _ARGUMENT * (row_maxima(x) - x) + (FUNCTION + 1) * factors
    return np.asarray(internals.unit * roundings + _scaling_drift(x, is_top, internals))


def _scaling_drift(x: Floats, is_top: Mask, internals: Internals) -> Floats | float:
    if not internals.scales_first:
        return 0.0
    return np.where(
        is_top, 0.0, internals.unit * np.abs(x) + internals.unit * np.abs(row_maxima(x))
    )


def _sum_drift(
    x: Floats, logs: Floats, is_top: Mask, term_drift: Floats, internals: Internals
) -> Floats:
    """How far the log of the sum of the terms can be off."""
    term_errors = _error_of_exp(logs, term_drift)
    sizes = np.exp(logs) + term_errors
    top_share = np.exp(row_maxima(logs))

    # exp(0) is 1. So the sum only counts, if all other terms together cannot move a 1.
    is_exact = row_sums(np.where(is_top, 0.0, sizes)) < top_share * internals.unit / 2
    is_exact &= x.shape[1] * internals.unit <= 1
    if internals.scales_first:
        is_exact &= row_maxima(x) == 0

    relative = row_sums(term_errors) + internals.sum_error(sizes, is_exact)
    least = np.minimum(relative, 1 - top_share / 2)  # the top term is never lost
    return np.asarray(np.maximum(np.log1p(relative), -np.log1p(-least)))


def _softmax_backward(y: Floats, y_error: Floats, g: Floats, internals: Internals) -> Floats:
    """The error of y·(g - Σ g·y)."""
    y_size = y + y_error
    terms = np.abs(g) * y_size
    dot = row_sums(g * y)
    steps = internals.growth(BACKWARD_STEPS)
    dot_error = row_sums(np.abs(g) * y_error) + steps * row_sums(terms) + internals.sum_error(terms)
    error = y_error * np.abs(g - dot) + y_size * dot_error + steps * terms
    return np.asarray(error + BACKWARD_STEPS * (internals.floor + internals.format.smallest))


def _log_softmax_backward(p: Floats, p_error: Floats, g: Floats, internals: Internals) -> Floats:
    """The error of g - p·Σ g."""
    total = np.abs(row_sums(g))
    total_error = internals.sum_error(np.abs(g), internals.adds_exactly(g))
    steps = internals.growth(BACKWARD_STEPS)
    error = p_error * total + (p + p_error) * (total_error + steps * (total + total_error))
    return np.asarray(error + steps * np.abs(g) + BACKWARD_STEPS * internals.floor)
