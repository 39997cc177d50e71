"""The arithmetic in which contracts are checked: a small format's operations, as tables.

An array has a row for each fragment and a column for each *lane*, which is one input that is tried.
"""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference import RoundedActivation
from fpcheck.reference.arithmetic import operations
from fpcheck.reference.arrays import AnyArray, Floats, Mask, as_floats


class Arithmetic(Protocol):
    """-0 and 0 are one number here. `steps.py` shows that this loses nothing."""

    def of(self, numbers: ArrayLike) -> AnyArray:
        """A row or a matrix of numbers. One that is not of the format becomes NaN."""

    def number(self, a: AnyArray) -> Floats:
        """A number in each lane, to name the lane by."""

    def others(self, points: Floats, z: Floats) -> AnyArray:
        """For each z of a column, lanes that cover all the other points, which ascend."""

    def up_to(self, upstreams: Floats, bound: Floats) -> AnyArray:
        """For each bound of a column, lanes that cover all upstream gradients up to that size."""

    def add(self, a: AnyArray, b: AnyArray) -> AnyArray: ...

    def multiply(self, a: AnyArray, b: AnyArray) -> AnyArray: ...

    def activate(self, pre: AnyArray) -> tuple[AnyArray, AnyArray]:
        """σ and σ′."""

    def is_finite(self, a: AnyArray) -> Mask: ...

    def equal(self, a: AnyArray, b: AnyArray) -> Mask:
        """Whether both are one finite number."""


class Lookups:
    """A number is its place among -∞, the finite values, ∞ and NaN. A lane is one number."""

    def __init__(self, activation: RoundedActivation) -> None:
        fmt = activation.format
        self._numbers = numbers = np.concatenate([[-np.inf], fmt.values(), [np.inf, np.nan]])
        self._is_finite = np.isfinite(numbers)
        self._sums = self.of(operations.add(fmt, numbers[:, None], numbers)).ravel()
        self._products = self.of(operations.multiply(fmt, numbers[:, None], numbers)).ravel()
        values, slopes = activation.value_and_derivative(fmt.round(numbers))
        self._values, self._slopes = self.of(values)[0], self.of(slopes)[0]

    def of(self, numbers: ArrayLike) -> AnyArray:
        matrix = np.atleast_2d(as_floats(numbers))
        places = np.searchsorted(self._numbers, matrix)
        return np.where(self._numbers[places] == matrix, places, len(self._numbers) - 1)

    def number(self, a: AnyArray) -> Floats:
        return as_floats(self._numbers.take(a))

    def others(self, points: Floats, z: Floats) -> AnyArray:
        lanes = np.arange(len(points) - 1)
        return np.asarray(self.of(points)[0].take(lanes + (points[lanes] >= z)))

    def up_to(self, upstreams: Floats, bound: Floats) -> AnyArray:
        upstreams = upstreams[np.abs(upstreams) <= bound.max()]
        return np.where(np.abs(upstreams) <= bound, self.of(upstreams), self.of(0.0))

    def add(self, a: AnyArray, b: AnyArray) -> AnyArray:
        return np.asarray(self._sums.take(a * len(self._numbers) + b))

    def multiply(self, a: AnyArray, b: AnyArray) -> AnyArray:
        return np.asarray(self._products.take(a * len(self._numbers) + b))

    def activate(self, pre: AnyArray) -> tuple[AnyArray, AnyArray]:
        return self._values.take(pre), self._slopes.take(pre)

    def is_finite(self, a: AnyArray) -> Mask:
        return np.asarray(self._is_finite.take(a))

    def equal(self, a: AnyArray, b: AnyArray) -> Mask:
        return np.asarray((a == b) & self.is_finite(a))
