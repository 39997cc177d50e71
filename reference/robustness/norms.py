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
    exponent = math.frexp(np.abs(matrix).max())[1]
    tall = np.ldexp(matrix if len(matrix) >= matrix.shape[1] else matrix.T, -exponent)
    with np.errstate(all="ignore"):
        basis = np.linalg.eigh(tall.T @ tall)[1]
        turned = tall @ basis
        square = _product_error(turned.T, turned) + _line_sums(turned.T @ turned)
        length = _product_error(tall, basis) + up(np.sqrt(square.at(0)))
        skew = _line_sums(up(np.abs(basis.T @ basis - np.eye(len(basis)))))
        least = down(np.sqrt(down(1 - (_product_error(basis.T, basis) + skew).at(0))))
        bound = np.fmin(up(length.at(0) / np.maximum(least, 0)), _frobenius(tall))
        return float(up(np.ldexp(up(bound + tall.size * TINY), exponent)))
