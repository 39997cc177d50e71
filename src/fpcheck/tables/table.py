"""A table of inputs x, values f, upstream gradients h and input gradients g."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats


def numbered_columns(quantity: str, count: int) -> list[str]:
    """Such as x1, x2 and x3."""
    return [f"{quantity}{number}" for number in range(1, count + 1)]


class Table(NamedTuple):
    """Rows of a network's behaviour: x and g have shape (n, d), and f and h shape (n,)."""

    x: Floats
    f: Floats
    h: Floats
    g: Floats

    def csv_lines(self) -> Iterator[str]:
        """The table as CSV, in digits that read back as the same float64."""
        width = self.x.shape[1]
        if width > 1:
            yield ",".join([*numbered_columns("x", width), "f", "h", *numbered_columns("g", width)])
        else:
            yield "x,f,h,g"
        for row in np.column_stack(self).tolist():
            yield ",".join(map(repr, row))
