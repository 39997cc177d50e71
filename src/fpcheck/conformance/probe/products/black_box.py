"""Running chosen dot products through a matmul, and comparing a model with what it gave."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, Format, matmul
from fpcheck.reference.arrays import Floats, Integers

Multiply = Callable[[Floats, Floats], Floats]

TILE = 16  # libraries give smaller matrices to other kernels than their main one
_WIDEST_EXPONENT = 40  # terms from 2^-40 to 2^40 are too far apart for any accumulator


class Evidence(NamedTuple):
    """Sum i is the dot product of row i of `left` and of `right`. They ran in a `batch` of rows."""

    left: Floats
    right: Floats
    got: Floats
    batch: int


class Window(NamedTuple):
    """The exponents of the least term that shows in a result, and of the greatest that cancels."""

    least: int
    greatest: int

    @property
    def span(self) -> int:
        return self.greatest - self.least


@dataclass(frozen=True)
class BlackBox:
    """A matmul whose inputs are of `format`, and which keeps every value of `operands` whole.

    Each call multiplies `tile` rows by `tile` columns, with the chosen sums on the diagonal.
    """

    multiply: Multiply
    format: Format
    operands: Format
    tile: int = TILE

    def observe(self, left: Floats, right: Floats) -> Iterator[Evidence]:
        """Run the sums whose factors are the rows of `left` and `right`, as they are asked for."""
        left, right = self.operands.round(left), self.operands.round(right)
        for start in range(0, len(left), self.tile):
            rows, columns = left[start : start + self.tile], right[start : start + self.tile]
            padding = (0, self.tile - len(rows)), (0, 0)
            product = self.multiply(np.pad(rows, padding), np.pad(columns, padding).T)
            got = product.diagonal()[: len(rows)]
            yield Evidence(left=rows, right=columns, got=got, batch=self.tile)

    def observe_terms(self, terms: Floats) -> Iterator[Evidence]:
        """Run the sum of each row of terms."""
        return self.observe(*balanced_factors(terms))

    def sums(self, terms: Floats) -> Floats:
        results = [evidence.got for evidence in self.observe_terms(terms)]
        return np.concatenate([np.zeros(0), *results])

    def window(self) -> Window:
        """Measure it with products of normal numbers, in a short sum."""
        length = max(self.tile, 64)
        least = max(2 * self.operands.emin, -_WIDEST_EXPONENT)
        greatest = min(2 * self.operands.emax, _WIDEST_EXPONENT)
        small = 2.0 ** np.arange(least, 0)
        is_shown = self.sums(sparse_terms(length, (0, small))) == small
        large = 2.0 ** np.arange(1, greatest + 1)
        cancels = self.sums(sparse_terms(length, (0, large), (length - 1, -large))) == 0
        return Window(least=-leading_count(is_shown[::-1]), greatest=leading_count(cancels))

    def seconds_for(self, shape: Shape) -> float:
        """The time of a product of ones. It is the second call's, as the first may compile."""
        a, b = np.ones((shape.batch, shape.terms)), np.ones((shape.terms, shape.units))
        self.multiply(a, b)
        started = time.perf_counter()
        self.multiply(a, b)
        return time.perf_counter() - started


def balanced_factors(terms: Floats) -> tuple[Floats, Floats]:
    """Two factors of about equal size for each term. The second is a power of two."""
    exponents = np.frexp(terms)[1] - 1
    right = np.ldexp(1.0, np.where(terms == 0, 0, exponents // 2))
    return terms / right, right


def sparse_terms(length: int, *placed: tuple[int | Integers, ArrayLike]) -> Floats:
    """Sums of `length` terms that are 0 but for these (place, value) pairs.

    A place or a value is one number for all the sums, or an array with one for each.
    """
    count = max(np.size(part) for pair in placed for part in pair)
    if any(np.size(part) == 0 for pair in placed for part in pair):
        count = 0
    terms = np.zeros((count, length))
    for place, value in placed:
        terms[np.arange(count), place] = value
    return terms


def leading_count(flags: Iterable[object]) -> int:
    """How many are true before the first that is false."""
    count = 0
    for flag in flags:
        if not flag:
            break
        count += 1
    return count


def least_where(holds: Callable[[int], bool], *, fails_at: int, holds_at: int) -> int:
    """Bisect for the least size from which something holds."""
    while holds_at - fails_at > 1:
        middle = (fails_at + holds_at) // 2
        if holds(middle):
            holds_at = middle
        else:
            fails_at = middle
    return holds_at


def reproduces(arithmetic: Arithmetic, fmt: Format, observed: Iterable[Evidence]) -> bool:
    """Whether a declaration that fixes its sums gives every result that was observed."""
    for left, right, got, batch in observed:
        rules = arithmetic.for_sum("forward", left.shape[1], batch)
        expected = matmul(left[:, None], right[..., None], format=fmt, arithmetic=rules).ravel()
        if not np.array_equal(expected, got, equal_nan=True):
            return False
    return True
