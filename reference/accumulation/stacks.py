"""The operands of many matrix products of one shape."""

from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import AnyArray, Floats

FEW_LANES = 16  # with fewer sums side by side, a compiled loop gains little from vectors


def for_loops(array: AnyArray) -> AnyArray:
    """C-ordered, aligned and writable, copied only if need be. Loops are compiled for no other."""
    return array if array.flags.carray else np.array(array, order="C")


class Stack(NamedTuple):
    """a @ b + c. The factors are loaded already, and c is not."""

    a: Floats  # (products, rows, terms)
    b: Floats  # (products, terms, columns)
    c: Floats  # (products, rows, columns)

    @property
    def terms(self) -> int:
        return int(self.a.shape[2])

    @property
    def is_tall(self) -> bool:
        """Whether a compiled loop had better run down the columns, as the rows are so short."""
        _, rows, columns = self.c.shape
        return bool(columns < min(rows, FEW_LANES))

    def laid_out(self, *, turned: bool) -> "Stack":
        """Each array `for_loops`. If `turned`, as bᵀ @ aᵀ + cᵀ."""
        a, b, c = self
        if turned:
            a, b, c = b.swapaxes(1, 2), a.swapaxes(1, 2), c.swapaxes(1, 2)
        return Stack(*(for_loops(array) for array in (a, b, c)))

    def run(self, start: int, stop: int) -> "Stack":
        """With only these terms of each sum."""
        return Stack(a=self.a[:, :, start:stop], b=self.b[:, start:stop], c=self.c)
