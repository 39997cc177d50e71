"""What the theorems ask of a network."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.constructions.selection import input_bound, upstream_bound
from fpcheck.reference.constructions.target_table import TargetTable


class Problem(TargetTable):
    """A table of targets: at x[i] the value is f[i], and upstream h[i] gives the gradient g[i].

    `x` and `g` have shape (n, d), or (n,) when d = 1. Every number must already be a value of the
    format, with x within `input_bound` and h within `upstream_bound`. Rows may share an x. At any
    other point the targets are 0. A table that is out of range or contradicts itself is refused;
    `row_numbers` name its rows in that message.
    """

    def __init__(
        self,
        activation: RoundedActivation,
        x: ArrayLike,
        f: ArrayLike,
        h: ArrayLike,
        g: ArrayLike,
        *,
        row_numbers: Sequence[int] | None = None,
    ) -> None:
        super().__init__(
            activation,
            x=x,
            f=f,
            h=h,
            g=g,
            x_bound=input_bound(activation),
            h_bound=upstream_bound(activation),
            row_numbers=row_numbers,
        )

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}={getattr(self, name).tolist()}" for name in "xfhg")
        return f"Problem({self.activation!r}, {columns})"

    def select(self, rows: slice | Sequence[int]) -> "Problem":
        """The problem of some of the rows."""
        return Problem(self.activation, self.x[rows], self.f[rows], self.h[rows], self.g[rows])
