"""σ and σ′ at consecutive floats, correctly rounded, in a few nanoseconds each.

A constant or a polynomial settles nearly all inputs of a run. Near-ties, and the runs around a kink
or a pole, are left to `RoundedActivation.entries`, whose results these are in any case.
"""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from fpcheck.reference.activations.many_points import Quantity
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.rounded import RoundedActivation, round_by_splits
from fpcheck.reference.activations.run_loops import fill_evenly, round_polynomial
from fpcheck.reference.activations.run_plans import Piece, RunPlan
from fpcheck.reference.activations.run_polynomials import Polynomial, Run
from fpcheck.reference.activations.run_waves import round_with_waves, steady_waves
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers


class RunRounder:
    """For a format with ∞ and -0, and with 1 to 29 mantissa bits. Threads may share it."""

    def __init__(self, activation: RoundedActivation) -> None:
        self._activation, self._format = activation, activation.format
        value, slope = activation.definition.value, activation.definition.slope
        self._expressions = value, slope
        self._quantities = Quantity(value), Quantity(value, slope)
        self._plans = [RunPlan(quantity, self._format) for quantity in self._quantities]
        self._planning = threading.Lock()

    def fill(self, first: int, out: Floats, orders: Sequence[int]) -> Integers:
        """Fill row 0 of `out` with σ and row 1 with σ′, as far as `orders` names those rows.

        The columns are the inputs from the ordinal `first` up. A result is NaN where the function
        is undefined or its rounding is unknown. This returns how many are unknown in each such row.
        """
        open_places = [np.empty(0, np.int64)]
        with np.errstate(all="ignore"):
            for binade, part in binades_among(self._format, first, out.shape[1]):
                found = self._fill_in_binade(binade, first + part.start, out[:, part], orders)
                open_places += [part.start + places for places in found]
            places = np.concatenate(open_places)
            if not len(places):
                return np.zeros(len(orders), np.int64)
            places = np.unique(places)
            numbers, status = self._activation.entries(self._format.from_ordinals(first + places))
        for order in orders:
            out[order, places] = numbers[order]
        return np.asarray((status[list(orders)] == Status.UNKNOWN).sum(axis=1))

    def _fill_in_binade(
        self, binade: Run, first: int, out: Floats, orders: Sequence[int]
    ) -> list[Integers]:
        """This returns the places that it leaves open."""
        open_places = []
        without_method: dict[tuple[int, int], list[int]] = {}
        for order in orders:
            with self._planning:
                pieces = list(self._plans[order].pieces(binade, first, first + out.shape[1] - 1))
            for piece in pieces:
                start, stop = max(piece.run.first - first, 0), piece.run.last + 1 - first
                row = out[order, start:stop]
                if piece.method is None:
                    without_method.setdefault((start, start + len(row)), []).append(order)
                else:
                    open_places.append(start + self._fill_piece(order, piece, first + start, row))
        for (start, stop), open_orders in without_method.items():
            places = self._fill_by_waves(first + start, out[:, start:stop], open_orders)
            open_places.append(start + places)
        return open_places

    def _fill_piece(self, order: int, piece: Piece, first: int, row: Floats) -> Integers:
        if not isinstance(piece.method, Polynomial):
            row[:] = piece.method
        elif round_polynomial(piece.method, self._format, piece.run, first, row):
            near_ties = np.flatnonzero(np.isnan(row))
            x = self._format.from_ordinals(first + near_ties)
            # A rational function such as x/6 + 1/2 has exact ties by the million.
            row[near_ties] = round_by_splits(self._quantities[order], x, self._format)
            return near_ties[np.isnan(row[near_ties])]
        return np.empty(0, np.int64)

    def _fill_by_waves(self, first: int, out: Floats, orders: list[int]) -> Integers:
        count = out.shape[1]
        if not steady_waves(self._expressions[0]):
            return np.arange(count)
        x = np.empty(count)
        fill_with_inputs(self._format, first, x)
        found = round_with_waves(self._expressions[: max(orders) + 1], x, self._format)
        is_open = np.zeros(count, np.bool_)
        for order in orders:
            out[order] = found[order]
            is_open |= np.isnan(found[order])
        return np.flatnonzero(is_open)


def binades_among(fmt: Format, first: int, count: int) -> Iterator[tuple[Run, slice]]:
    """The binades of `count` ordinals from `first` up, each with its part of them.

    The subnormals of each sign count as a binade. Both of those have 0, which goes to the second.
    """
    size = 2**fmt.mantissa_bits
    ordinal = first
    while ordinal < first + count:
        nearest_zero = abs(ordinal) // size * size
        if ordinal >= 0:
            binade = Run(first=nearest_zero, size=size)
            stop = binade.last + 1
        else:
            binade = Run(first=1 - nearest_zero - size, size=size)
            stop = min(binade.last + 1, 0)
        stop = min(stop, first + count)
        yield binade, slice(ordinal - first, stop - first)
        ordinal = stop


def fill_with_inputs(fmt: Format, first: int, out: Floats) -> None:
    """The floats from the ordinal `first` up. This is `Format.from_ordinals`, but much faster."""
    for binade, part in binades_among(fmt, first, len(out)):
        start = fmt.from_ordinal(first + part.start)
        fill_evenly(out[part], start, fmt.ulp(fmt.from_ordinal(binade.first)))
