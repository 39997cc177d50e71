"""What the theorems ask of a network."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, frozen_copy
from fpcheck.reference.constructions.flat_tail.support import input_bound, upstream_bound
from fpcheck.reference.errors import BadInput


class Problem:
    """A table of targets: at x[i] the value is f[i], and upstream h[i] gives the gradient g[i].

    `x` and `g` have shape (n, d), or (n,) when d = 1. Every number must already be a value of the
    format. Rows may share an x. At any other point of X the targets are 0. A table that is out of
    range or contradicts itself is refused; `row_numbers` name its rows in that message.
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
        self.activation = activation
        self.f, self.h = frozen_copy(f), frozen_copy(h)
        self.x, self.g = (it[:, None] if it.ndim == 1 else it for it in map(frozen_copy, (x, g)))
        if self.x.ndim != 2 or self.x.size == 0:
            raise BadInput(f"x must have shape (n, d) with n, d ≥ 1, not {self.x.shape}")
        if self.g.shape != self.x.shape or not self.f.shape == self.h.shape == (len(self.x),):
            raise BadInput("f and h need one entry for each row of x, and g the shape of x")
        self._row_numbers = range(len(self.x)) if row_numbers is None else row_numbers
        self._check_ranges()
        self.leading_rows, self.loss_rows = self._merge_rows()

    @property
    def format(self) -> Format:
        return self.activation.format

    @property
    def inputs(self) -> int:
        return int(self.x.shape[1])

    @property
    def largest_upstream(self) -> float:
        return float(np.abs(self.h).max())

    @property
    def has_several_losses(self) -> bool:
        """Whether some x has two sizes of h, which asks for Theorem 3.2."""
        return len(self.loss_rows) > int(np.count_nonzero(self.h[self.leading_rows]))

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}={getattr(self, name).tolist()}" for name in "xfhg")
        return f"Problem({self.activation!r}, {columns})"

    def select(self, rows: slice | Sequence[int]) -> "Problem":
        """The problem of some of the rows."""
        return Problem(self.activation, self.x[rows], self.f[rows], self.h[rows], self.g[rows])

    def name_rows(self, *rows: int) -> str:
        numbers = " and ".join(str(self._row_numbers[row]) for row in rows)
        return f"rows {numbers}" if len(rows) > 1 else f"row {numbers}"

    def _refuse(self, cause: str, *rows: int) -> NoReturn:
        raise BadInput(f"{self.name_rows(*rows)}: {cause}")

    def _check_ranges(self) -> None:
        fmt, activation = self.format, self.activation
        columns: dict[str, tuple[Floats, str, float]] = {
            "x": (self.x, "Mσ", input_bound(activation)),
            "f": (self.f, "Ω", fmt.largest),
            "h": (self.h, "Hσ", upstream_bound(activation)),
            "g": (self.g, "Ω", fmt.largest),
        }
        for name, (column, symbol, bound) in columns.items():
            where = f"{activation.name} in {fmt}"
            for faulty, cause in (
                (np.isnan(column), "is not a number"),
                (
                    np.abs(column) > bound,
                    f"is out of range: |{name}| ≤ {symbol} = {bound!r} for {where}",
                ),
                (~fmt.contains(column), f"is no {fmt} value; round it first"),
            ):
                for place in np.argwhere(faulty)[:1].tolist():
                    self._refuse(f"{name} = {float(column[tuple(place)])!r} {cause}", place[0])
        for row in np.flatnonzero((self.h == 0) & self.g.any(axis=1))[:1].tolist():
            self._refuse(f"h is 0 in {fmt} but g is not; every network has D(x, 0) = 0", row)

    def _merge_rows(self) -> tuple[list[int], list[int]]:
        """One row for each x, with h ≠ 0 if it has one; and one for each x and size of h ≠ 0."""
        leading: dict[tuple[float, ...], int] = {}
        by_upstream: dict[tuple[float, ...], int] = {}
        for row, (point, h) in enumerate(zip(self.x.tolist(), self.h.tolist(), strict=True)):
            first = leading.setdefault(tuple(point), row)
            like = by_upstream.setdefault((*point, abs(h)), row)
            if first == row:
                continue
            if self.f[first] != self.f[row]:
                values = f"{float(self.f[first])!r} and {float(self.f[row])!r}"
                self._refuse(f"two values at one x, f = {values}", first, row)
            if (np.sign(self.h[like]) * self.g[like] != np.sign(h) * self.g[row]).any():
                if self.h[like] == h:
                    self._refuse("two gradients for one x and one h", like, row)
                self._refuse("h is negated but g is not; D(x, -y) = -D(x, y) always", like, row)
            if self.h[first] == 0:
                leading[tuple(point)] = row
        losses = [row for row in by_upstream.values() if self.h[row] != 0]
        return sorted(leading.values()), losses
