"""A kernel's results beside the correctly rounded ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference.arrays import Floats, Integers

# The rows of a result. Code calls a row's number its `order`, as in the order of a derivative.
VALUE, DERIVATIVE = 0, 1
QUANTITIES = ("value", "derivative")


class Observation(NamedTuple):
    """Ascending inputs, with a column of `got` and of `expected` for each.

    `got` has no row of derivatives if the kernel gives none. `expected` is NaN where the function
    is undefined or its rounding is unknown.
    """

    x: Floats
    got: Floats
    expected: Floats

    @property
    def orders(self) -> range:
        """The rows that the kernel gives."""
        return range(len(self.got))

    def count_compared(self) -> Integers:
        """For each row that the kernel gives, how many inputs have an expected result."""
        has_expected = ~np.isnan(self.expected[: len(self.got)])
        return np.asarray(has_expected.sum(axis=1))

    def select(self, indices: NDArray[np.intp]) -> "Observation":
        return Observation(
            x=self.x[indices], got=self.got[:, indices], expected=self.expected[:, indices]
        )

    def merged_with(self, other: "Observation") -> "Observation":
        both = Observation(
            x=np.concatenate([self.x, other.x]),
            got=np.hstack([self.got, other.got]),
            expected=np.hstack([self.expected, other.expected]),
        )
        return both.select(np.argsort(both.x, kind="stable"))
