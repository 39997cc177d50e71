"""How far a sound rms_norm or layer_norm can be off. docs/rows.md derives each step.

Lengths are measured in units of sqrt(variance + eps). So the results y are the deviations from the
mean, mean(y²) is the variance, and the variance and eps add up to 1.
"""

import math

import numpy as np

from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.balls import row_maxima, row_means, row_sums
from fpcheck.reference.rows.exact import ExactRows
from fpcheck.reference.rows.internals import BACKWARD_STEPS, DIVISION, FUNCTION, Errors, Internals
from fpcheck.reference.rows.operations import RowOperation

_VARIANCE_STEPS = 2 * DIVISION + 6  # on the way of one square into variance + eps, besides the sum
_WELFORD_STEPS = 12  # for each halving of the row


def norm_errors(
    operation: RowOperation, exact: ExactRows, internals: Internals, *, is_one_pass: bool = False
) -> Errors:
    """`is_one_pass` gives the wider bounds of E[x²] - E[x]², which is not sound."""
    assert exact.factor is not None
    y, factor = exact.values.middle, exact.factor
    x_size = np.abs(exact.x) * factor
    variance = row_means(y * y)
    floor = internals.floor * factor

    mean_error = floor
    if operation.is_centred:
        mean_error = _mean_error(x_size, variance, internals) + y.shape[1] * floor
    relative = _relative_error_of_squares(operation, exact, internals)
    absolute = _VARIANCE_STEPS * floor * factor
    if is_one_pass:
        absolute = absolute + 3 * relative * row_means(x_size * x_size)
    eps = operation.eps * factor * factor
    spread = np.sqrt(variance)
    most = ((spread + mean_error) ** 2 + eps) * (1 + relative) + absolute
    least = (np.maximum(spread - mean_error, 0) ** 2 + eps) * (1 - relative) - absolute
    factor_error = _error_of_rsqrt(least, most, internals)

    value_error = np.abs(y) * factor_error + mean_error * (1 + factor_error)
    value_error += internals.format.smallest + internals.floor
    if exact.upstream is None:
        return Errors(values=value_error, gradient=None)
    gradient_error = _backward(operation, exact, value_error, factor_error, internals)
    return Errors(values=value_error, gradient=gradient_error + _underflow(exact, internals))


def norm_may_overflow(exact: ExactRows, internals: Internals, *, is_backward: bool) -> Mask:
    """Which rows can pass the largest number of the internals.

    Forward, that is by the squares, of which Welford's are up to 4 times as large. Backward, it is
    also by the cube of the factor, times Σ g·x and x.
    """
    assert exact.factor is not None
    largest = 4 * row_sums(exact.x * exact.x)
    if is_backward and exact.upstream is not None:
        products = np.maximum(row_sums(_products(exact)), 1)
        cube = exact.factor**3 * products * np.maximum(row_maxima(np.abs(exact.x)), 1)
        largest = np.fmax(largest, np.fmax(cube, products))
    return np.asarray(largest[:, 0] >= internals.format.largest)


def _mean_error(x_size: Floats, variance: Floats, internals: Internals) -> Floats:
    """Of a sum in any order, or of Welford's updates. It also covers x·factor - mean·factor."""
    length = x_size.shape[1]
    of_sum = internals.growth(length + DIVISION + 2) * row_means(x_size)
    of_updates = internals.growth(_WELFORD_STEPS * math.log2(length)) * np.sqrt(variance)
    return np.asarray(of_sum + of_updates)


def _relative_error_of_squares(
    operation: RowOperation, exact: ExactRows, internals: Internals
) -> Floats:
    """Of variance + eps, from its roundings alone."""
    length = exact.x.shape[1]
    if operation.is_centred:
        return internals.growth(length + _VARIANCE_STEPS)

    # A kernel may divide by the length, or by the largest element, before it adds.
    largest = row_maxima(np.abs(exact.x))
    fraction, exponent = np.frexp(largest)
    scaled = np.ldexp(exact.x, -exponent)
    squares = scaled * scaled
    is_exact = internals.adds_exactly(squares) & (fraction == 0.5) & (length.bit_count() == 1)
    total = np.maximum(row_sums(squares), 0.25)  # which it is, unless the row is all zeros
    of_sum = internals.sum_error(squares, is_exact) / total
    return np.asarray(of_sum + (1 + of_sum) * internals.growth(_VARIANCE_STEPS))


def _error_of_rsqrt(least: Floats, most: Floats, internals: Internals) -> Floats:
    """The relative error of y from rsqrt, or from sqrt and a division, of a number near 1."""
    above = np.where(least > 0, 1 / np.sqrt(least) - 1, np.inf)
    inherited = np.maximum(above, 1 - 1 / np.sqrt(most))
    return np.asarray(inherited + (1 + inherited) * internals.growth(FUNCTION + DIVISION + 1))


def _backward(
    operation: RowOperation,
    exact: ExactRows,
    value_error: Floats,
    factor_error: Floats,
    internals: Internals,
) -> Floats:
    """The error of factor·(g - y·mean(g·y)), less factor·mean(g) if the norm is centred."""
    assert exact.factor is not None
    assert exact.upstream is not None
    y, g, length = exact.values.middle, np.abs(exact.upstream), exact.x.shape[1]
    y_error = internals.saved_error(y, value_error)
    y_size = np.abs(y) + y_error
    steps = internals.growth(BACKWARD_STEPS)

    terms = g * y_size
    if operation.is_centred:  # Σ g·x - mean·Σ g is another way to Σ g·(x - mean)
        x_size = np.abs(exact.x) * exact.factor
        terms = np.maximum(terms, g * (x_size + row_means(x_size)) * (1 + factor_error))
    dot = np.abs(row_means(exact.upstream * y))
    dot_error = row_means(g * y_error) + steps * row_means(terms)
    dot_error += internals.sum_error(terms) / length

    sizes = g + y_size * (dot + dot_error)
    error = y_error * dot + y_size * dot_error + steps * sizes
    if operation.is_centred:  # autograd subtracts the mean of all of the above, not that of g
        sizes = sizes + row_means(sizes)
        error = error + row_means(error) + internals.growth(length + DIVISION) * row_means(sizes)
    return np.asarray(exact.factor * (error + factor_error * (sizes + error)))


def _underflow(exact: ExactRows, internals: Internals) -> Floats:
    """What is lost if the cube of the factor underflows, or its product with Σ g·x does."""
    assert exact.factor is not None
    length = exact.x.shape[1]
    if not internals.underflows:
        return np.full((1, 1), BACKWARD_STEPS * internals.format.smallest)
    lost = BACKWARD_STEPS * length * internals.floor * (1 + row_maxima(np.abs(exact.x)))
    products = 1 + row_means(_products(exact))
    return np.asarray(lost * products * (1 + exact.factor) ** 3)


def _products(exact: ExactRows) -> Floats:
    """Bounds on both |g·x| and |g·(x - mean)|."""
    assert exact.upstream is not None
    sizes = np.abs(exact.x)
    return np.asarray(np.abs(exact.upstream) * (sizes + row_means(sizes)))
