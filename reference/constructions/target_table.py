"""A table of targets that is well formed, within given bounds and free of contradictions."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, frozen_copy
from fpcheck.reference.errors import BadInput


def _as_rows(column: ArrayLike) -> Floats:
    array = frozen_copy(column)
    return array[:, None] if array.ndim == 1 else array


class TargetTable:
    """What a construction reads. `problems.Problem` is this, with the activation's own bounds.

    `leading_rows` has one row for each x: one with h ≠ 0, if there is any.
    `loss_rows` has one row for each x and each size of h other than 0.
    """

    def __init__(
        self,
        activation: RoundedActivation,
        *,
        x: ArrayLike,
        f: ArrayLike,
        h: ArrayLike,
        g: ArrayLike,
        x_bound: float,
        h_bound: float,
        row_numbers: Sequence[int] | None = None,
    ) -> None:
        self.activation = activation
        self.x, self.g = _as_rows(x), _as_rows(g)
        self.f, self.h = frozen_copy(f), frozen_copy(h)
        if self.x.ndim != 2 or self.x.size == 0:
            raise BadInput(f"x must have shape (n, d) with n, d ≥ 1, not {self.x.shape}")
        if self.g.shape != self.x.shape or not self.f.shape == self.h.shape == (len(self.x),):
            raise BadInput("f and h need one entry for each row of x, and g the shape of x")
        self._row_numbers = range(len(self.x)) if row_numbers is None else row_numbers
        self._check_column("x", self.x, "Mσ", x_bound)
        self._check_column("f", self.f, "Ω", self.format.largest)
        self._check_column("h", self.h, "Hσ", h_bound)
        self._check_column("g", self.g, "Ω", self.format.largest)
        self._check_zero_upstreams()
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
    def largest_value(self) -> float:
        return float(np.abs(self.f).max())

    @property
    def has_several_losses(self) -> bool:
        """Whether some x has two sizes of h, which asks for Theorem 3.2."""
        return len(self.loss_rows) > int(np.count_nonzero(self.h[self.leading_rows]))

    def __len__(self) -> int:
        return len(self.x)

    def name_rows(self, *rows: int) -> str:
        numbers = " and ".join(str(self._row_numbers[row]) for row in rows)
        return f"rows {numbers}" if len(rows) > 1 else f"row {numbers}"

    def _refuse(self, cause: str, *rows: int) -> NoReturn:
        raise BadInput(f"{self.name_rows(*rows)}: {cause}")

    def _check_column(self, name: str, column: Floats, bound_name: str, bound: float) -> None:
        fmt = self.format
        if not np.count_nonzero((fmt.round(column) != column) | (np.abs(column) > bound)):
            return
        allowed = f"|{name}| ≤ {bound_name} = {bound!r} for {self.activation.name} in {fmt}"
        checks = (
            (np.isnan(column), "is not a number"),
            (np.abs(column) > bound, f"is out of range: {allowed}"),
            (~fmt.contains(column), f"is no {fmt} value; round it first"),
        )
        for is_faulty, cause in checks:
            if is_faulty.any():
                first = tuple(np.argwhere(is_faulty)[0].tolist())
                self._refuse(f"{name} = {float(column[first])!r} {cause}", first[0])

    def _check_zero_upstreams(self) -> None:
        is_faulty = (self.h == 0) & self.g.any(axis=1)
        if is_faulty.any():
            cause = f"h is 0 in {self.format} but g is not; every network has D(x, 0) = 0"
            self._refuse(cause, int(is_faulty.argmax()))

    def _merge_rows(self) -> tuple[list[int], list[int]]:
        """`leading_rows` and `loss_rows`. Rows that share an x must agree."""
        by_point: dict[tuple[float, ...], int] = {}
        by_point_and_size: dict[tuple[float, ...], int] = {}
        for row, (point, h) in enumerate(zip(self.x.tolist(), self.h.tolist(), strict=True)):
            same_point = by_point.setdefault(tuple(point), row)
            same_size = by_point_and_size.setdefault((*point, abs(h)), row)
            if same_point == row:
                continue
            self._check_same_value(same_point, row)
            self._check_same_gradient(same_size, row)
            if self.h[same_point] == 0:
                by_point[tuple(point)] = row
        loss_rows = [row for row in by_point_and_size.values() if self.h[row] != 0]
        return sorted(by_point.values()), loss_rows

    def _check_same_value(self, earlier: int, row: int) -> None:
        if self.f[earlier] != self.f[row]:
            values = f"{float(self.f[earlier])!r} and {float(self.f[row])!r}"
            self._refuse(f"two values at one x, f = {values}", earlier, row)

    def _check_same_gradient(self, earlier: int, row: int) -> None:
        """Two rows with one x and one size of h must have one g, up to the sign of h."""
        if (np.sign(self.h[earlier]) * self.g[earlier] == np.sign(self.h[row]) * self.g[row]).all():
            return
        if self.h[earlier] == self.h[row]:
            self._refuse("two gradients for one x and one h", earlier, row)
        self._refuse("h is negated but g is not; D(x, -y) = -D(x, y) always", earlier, row)
