"""The operands of many matrix products of one shape."""

from typing import NamedTuple

from fpcheck.reference.arrays import Floats


class Stack(NamedTuple):
    """a @ b + c. The factors are loaded already, and c is not."""

    a: Floats  # (products, rows, terms)
    b: Floats  # (products, terms, columns)
    c: Floats  # (products, rows, columns)

    @property
    def terms(self) -> int:
        return int(self.a.shape[2])

    def run(self, start: int, stop: int) -> "Stack":
        """With only these terms of each sum."""
        return Stack(a=self.a[:, :, start:stop], b=self.b[:, start:stop], c=self.c)
