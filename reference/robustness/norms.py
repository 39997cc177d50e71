"""Spectral norms, bounded from above."""

import math

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.robustness.upward import TINY, Bound, above_sum, down, gamma, row_norms, up


def _frobenius(matrix: Floats) -> Floats:
    return row_norms(matrix.ravel())


def _line_sums(square: Floats) -> Floats:
    """The largest sum of sizes in a row or a column, which is at least the spectral norm."""
    sizes = np.abs(square)
    return above_sum(max(sizes.sum(axis=0).max(), sizes.sum(axis=1).max()), len(square))


def _product_error(left: Floats, right: Floats) -> Bound:
    """The norm of what float64 loses in `left @ right`."""
    inner, entries = len(right), len(left) * right.shape[1]
    relative = Bound(_frobenius(left)) * _frobenius(right) * gamma(inner)
    return relative + float(4 * inner * entries * TINY)


def spectral_norm(matrix: Floats) -> float:
    """At least ‖A‖₂, and above it by about n²·2^-53 of it.

    For any square V, ‖A‖² ≤ ‖(AV)ᵀAV‖ / (1 - ‖VᵀV - I‖). With V near the eigenvectors of AᵀA, both
    products are nearly diagonal, so their line sums are tight. Nothing is assumed of V.
    """
    if not matrix.any():
        return 0.0
    # Scaled to entries below 1, and turned so that AᵀA is the smaller of the two squares.
    exponent = math.frexp(np.abs(matrix).max())[1]
    tall = np.ldexp(matrix if len(matrix) >= matrix.shape[1] else matrix.T, -exponent)
    with np.errstate(all="ignore"):
        basis = np.linalg.eigh(tall.T @ tall)[1]
        ratio = up(_norm_of_product(tall, basis) / _least_singular_value(basis))
        bound = np.fmin(ratio, _frobenius(tall))
        return float(up(np.ldexp(up(bound + tall.size * TINY), exponent)))


def _norm_of_product(matrix: Floats, basis: Floats) -> Floats:
    """At least ‖AV‖₂."""
    product = matrix @ basis
    square = _product_error(product.T, product) + _line_sums(product.T @ product)
    return (_product_error(matrix, basis) + up(np.sqrt(square.at(0)))).at(0)


def _least_singular_value(basis: Floats) -> Floats:
    """At most √(1 - ‖VᵀV - I‖₂). It is NaN if V is too far from orthogonal."""
    computed = _line_sums(up(np.abs(basis.T @ basis - np.eye(len(basis)))))
    off_identity = (_product_error(basis.T, basis) + computed).at(0)
    return np.maximum(down(np.sqrt(down(1 - off_identity))), 0)
