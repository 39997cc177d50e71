"""The arithmetic for a format with too many inputs to try: a lane is an interval of them.

⊕ and ⊗ are monotone, by the lemma `monotone`, and σ and σ′ must be. So the ends of an interval give
the ends of each result. An array has the lower ends and the upper ends along its first axis. If
any result inside is NaN, an end is NaN or ∞ and stays so, and no contract allows either.
"""

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference import NotCovered, RoundedActivation
from fpcheck.reference.arithmetic import operations
from fpcheck.reference.arrays import AnyArray, Floats, Mask, as_floats


class Intervals:
    """An `Arithmetic`."""

    def __init__(self, activation: RoundedActivation) -> None:
        self._format = fmt = activation.format
        self._numbers = np.concatenate([[-np.inf], fmt.values(), [np.inf, np.nan]])
        self._values, self._slopes = activation.value_and_derivative(self._numbers)
        for table in (self._values[:-1], self._slopes[:-1]):
            if not (table[:-1] <= table[1:]).all():
                raise NotCovered(f"{activation.name} or its derivative is not monotone in {fmt}")

    def between(self, low: ArrayLike, high: ArrayLike) -> AnyArray:
        ends = np.stack(np.broadcast_arrays(*np.atleast_2d(as_floats(low), as_floats(high))))
        return np.where(self._format.contains(ends), ends, np.nan)

    def of(self, numbers: ArrayLike) -> AnyArray:
        return self.between(numbers, numbers)

    def number(self, a: AnyArray) -> Floats:
        return as_floats(a[0])

    def others(self, points: Floats, z: Floats) -> AnyArray:
        """One lane below z and one above it. At an end of the line, both are the other one."""
        place, last = np.searchsorted(points, z), len(points) - 1
        below = self.between(points[0], points[place - 1])
        above = self.between(points[np.minimum(place + 1, last)], points[last])
        lanes = np.where(place > 0, below, above), np.where(place < last, above, below)
        return np.concatenate(lanes, axis=2)

    def up_to(self, upstreams: Floats, bound: Floats) -> AnyArray:
        return self.between(-bound, bound)

    def add(self, a: AnyArray, b: AnyArray) -> AnyArray:
        return operations.add(self._format, a, b)

    def multiply(self, a: AnyArray, b: AnyArray) -> AnyArray:
        corners = operations.multiply(self._format, a[:, None], b[None, :])
        return np.stack([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])

    def activate(self, pre: AnyArray) -> tuple[AnyArray, AnyArray]:
        places = np.searchsorted(self._numbers, pre)
        return self._values.take(places), self._slopes.take(places)

    def is_finite(self, a: AnyArray) -> Mask:
        return np.asarray(np.isfinite(a).all(axis=0))

    def equal(self, a: AnyArray, b: AnyArray) -> Mask:
        return np.asarray((a[0] == a[1]) & (a == b).all(axis=0) & self.is_finite(a))
