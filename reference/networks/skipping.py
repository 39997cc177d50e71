"""Running a large batch on only those units that can tell its rows apart.

The rows are split into ever smaller boxes, and each box narrows the remnant of the box around it.
Where a remnant is about as small as its share of the rows, as in a table's network, each round of
splits costs a few passes over the network, and the rounds grow as the logarithm of the rows.

A row whose result is not proved to be the dense engine's, bit for bit, is left to that engine.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats, Integers
from fpcheck.reference.networks.dense_engine import BLOCK_BYTES
from fpcheck.reference.networks.network import Network
from fpcheck.reference.networks.remnants import Box, Remnant
from fpcheck.reference.networks.step_bounds import with_step_bounds
from fpcheck.reference.networks.zero_signs import ZeroSigns

_PARTS = 4  # of one split
_MOST_SPLITS = 64  # in a row
_MOST_LANES = 64
_BYTES_PER_LANE = 32  # for each unit of a remnant


class Tuning(NamedTuple):
    """These change the speed, and which rows are left to the dense engine, but no result."""

    block: int  # so many rows are run without another split
    long_sum: int  # the constants of a sum with more terms are folded into runs
    most_share: float  # with a larger share of the network, a remnant is not worth running


class Block(NamedTuple):
    """Some rows of the batch, with their outputs and input gradients."""

    rows: Integers
    values: Floats
    gradients: Floats


def _split(x: Floats, rows: Integers, turn: int) -> list[Integers]:
    """Parts of about one size whose boxes do not meet. The coordinates that vary take turns."""
    points = x[rows]
    varying = np.flatnonzero(points.min(axis=0) < points.max(axis=0))
    if len(varying) == 0:
        return [rows]
    column = points[:, varying[turn % len(varying)]]
    order = column.argsort(kind="stable")
    column = column[order]
    quantiles = column[len(rows) * np.arange(1, _PARTS) // _PARTS]
    cuts = np.unique(column.searchsorted(quantiles))
    if cuts[-1] == 0:  # most rows have the least value
        cuts = column.searchsorted(column[:1], side="right")
    return np.split(rows[order], cuts[cuts > 0])


class Skipper:
    """For one batch, and a network of one output and two or more layers."""

    def __init__(self, network: Network, x: Floats, upstream: Floats, tuning: Tuning) -> None:
        self.network, self.x, self.upstream, self.tuning = network, x, upstream, tuning
        self.finite_rows = np.flatnonzero(np.isfinite(np.hstack([x, upstream])).all(axis=1))
        self.whole = Remnant.whole(network, tuning.long_sum)
        has_steps = (np.diff(network.layers[0].indptr) == 1).any()
        # With one input, a gate reads too few steps for their dips to matter.
        if has_steps and network.inputs > 1 and len(self.finite_rows) > 1:
            self.whole = with_step_bounds(self.whole, network, x[self.finite_rows])

    def blocks(self) -> Iterator[Block]:
        """The rows that are proved, a few at a time."""
        if len(self.finite_rows):
            yield from self._descend(self.whole, None, self.finite_rows, turn=0)

    def _box(self, rows: Integers) -> Box:
        return Box.around(self.x[rows], self.upstream[rows])

    def _descend(
        self, outer: Remnant, outer_signs: ZeroSigns | None, rows: Integers, turn: int
    ) -> Iterator[Block]:
        for part in _split(self.x, rows, turn):
            box = self._box(part)
            remnant = outer.within(box)
            signs = ZeroSigns(self.network, self.whole, box, outer_signs)
            is_large, is_point = len(part) > self.tuning.block, (box.low == box.high).all()
            shares_a_forward_pass = is_large and is_point
            can_split = is_large and not is_point
            if can_split and turn < _MOST_SPLITS and self._will_shrink(remnant, outer, part):
                yield from self._descend(remnant, signs, part, turn + 1)
            elif shares_a_forward_pass or remnant.size <= self.tuning.most_share * self.whole.size:
                yield from self._run(remnant, signs, part)

    def _will_shrink(self, remnant: Remnant, outer: Remnant, rows: Integers) -> bool:
        """Whether the last split paid, or else the remnant of one row is much smaller."""
        if remnant.size <= outer.size * 3 / 4:
            return True
        return remnant.within(self._box(rows[[len(rows) // 2]])).size <= remnant.size * 3 / 4

    def _run(self, remnant: Remnant, signs: ZeroSigns, rows: Integers) -> Iterator[Block]:
        fitting = BLOCK_BYTES // (_BYTES_PER_LANE * len(remnant.units.bias))
        lanes = min(max(fitting, 1), _MOST_LANES)
        for start in range(0, len(rows), lanes):
            block = rows[start : start + lanes]
            values, gradients, is_proved = remnant.run(self.x[block], self.upstream[block])
            if self.network.format.has_negative_zero:
                if np.signbit(self.network.layers[-1].bias[0]):
                    is_proved &= values[:, 0] != 0
                is_zero = (gradients == 0) & is_proved[:, None]
                is_negative = np.signbit(self.upstream[block, 0])
                is_proved &= ~signs.unproved(is_zero, is_negative).any(axis=1)
            yield Block(block[is_proved], values[is_proved], gradients[is_proved])
