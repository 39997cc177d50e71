"""Plain kernels whose steps can be swapped for wrong ones.

They only help to name a fault that is already found. No verdict rests on them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.rows.balls import row_maxima, row_sums
from fpcheck.reference.rows.operations import RowOperation

Reduction = Callable[[Floats], Floats]
Length = Callable[[int], int]


def whole_length(length: int) -> int:
    return length


def row_length(x: Floats) -> int:
    return int(x.shape[1])


def plain_log(x: Floats, shift: Floats, total: Floats) -> Floats:
    return np.asarray((x - shift) - np.log(total))


def plain_root(variance: Floats, eps: float) -> Floats:
    return np.sqrt(variance + eps)


@dataclass(frozen=True, kw_only=True)
class Model:
    """Each row is padded with zeros to `padded` numbers, and only `written` results are not 0.

    Its exponentials or squares, and their sum, are kept in `terms_format`. The divisors are taken
    from the matrix before it is padded.
    """

    operation: RowOperation
    terms_format: Format
    padded: Length = whole_length
    written: Length = whole_length
    maximum: Reduction = row_maxima
    add: Reduction = row_sums
    take_log: Callable[[Floats, Floats, Floats], Floats] = plain_log
    mean_divisor: Callable[[Floats], int] = row_length
    variance_divisor: Callable[[Floats], int] = row_length
    take_root: Callable[[Floats, float], Floats] = plain_root
    reads_other_rows: bool = False

    def __call__(self, x: Floats) -> Floats:
        length = x.shape[1]
        padded = x
        if self.padded(length) > length:
            padded = np.pad(x, ((0, 0), (0, self.padded(length) - length)))
        results = self._norm(padded, x) if self.operation.is_norm else self._softmax(padded)
        results[:, self.written(length) :] = 0.0
        return results[:, :length]

    def _softmax(self, x: Floats) -> Floats:
        shift = self.maximum(x)
        terms = self.terms_format.round(np.exp(x - shift))
        total = self._within_range(self.add(terms))
        return self.take_log(x, shift, total) if self.operation.is_log else terms / total

    def _norm(self, padded: Floats, x: Floats) -> Floats:
        if self.operation.is_centred:
            padded = padded - self.add(padded) / self.mean_divisor(x)
        squares = self.terms_format.round(padded * padded)
        variance = self.add(squares) / self.variance_divisor(x)
        return np.asarray(padded / self.take_root(variance, self.operation.eps))

    def _within_range(self, total: Floats) -> Floats:
        return np.where(total > self.terms_format.largest, np.inf, total)


def add_in_turn(fmt: Format) -> Reduction:
    """From left to right, with each partial sum in a format that has a dtype."""

    def add(terms: Floats) -> Floats:
        return np.add.accumulate(terms.astype(fmt.dtype), axis=1)[:, -1:].astype(np.float64)

    return add


def add_in_pairs(fmt: Format) -> Reduction:
    def add(terms: Floats) -> Floats:
        while terms.shape[1] > 1:
            terms = fmt.round(np.add.reduceat(terms, np.arange(0, terms.shape[1], 2), axis=1))
        return terms

    return add


def add_and_round(fmt: Format) -> Reduction:
    return lambda terms: fmt.round(row_sums(terms))


def on_first(reduce: Reduction, kept: Length) -> Reduction:
    return lambda terms: reduce(terms[:, : kept(terms.shape[1])])
