"""An activation as a format sees it: σ and σ′, each correctly rounded."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations import tables
from fpcheck.reference.activations.definitions import Activation, define
from fpcheck.reference.activations.enclosures import Rounding
from fpcheck.reference.activations.intervals import round_ranges
from fpcheck.reference.activations.many_points import Quantity, round_many
from fpcheck.reference.activations.pointwise import (
    MAX_PRECISION,
    Entry,
    Status,
    most_precision,
    round_at,
)
from fpcheck.reference.activations.taylor import round_nearby
from fpcheck.reference.activations.tracing import formula_of
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import Floats, Integers, same_bits
from fpcheck.reference.errors import NotCovered

MAX_TABLE_BITS = 16
_ALWAYS_TABULATED_BITS = 8
# The least number of points for which each fast method pays.
_WORTH_INTERVALS = 24
_WORTH_A_POLYNOMIAL = 48
_WORTH_SPLITS = 200
_SYMBOLS = ("σ", "σ′")  # by order of derivative


class Response(NamedTuple):
    """σ and σ′ at one point."""

    value: float
    slope: float


class Entries(NamedTuple):
    """σ and σ′ at n points, and the `Status` of each, both of shape (2, n)."""

    numbers: Floats
    status: Floats


@lru_cache(maxsize=2**16)
def _entries_at(activation: "RoundedActivation", x: float) -> tuple[Entry, Entry]:
    return round_at(activation.definition, x, activation.format)


@lru_cache(maxsize=32)
def _large_table(activation: "RoundedActivation") -> Floats:
    """Up to 2 MiB, so the activation must not own it: thousands live on as keys of other caches."""
    formula, fmt = activation.definition.formula, activation.format
    return tables.read_or_compute(formula, fmt, activation._compute_table)


class RoundedActivation:
    """The real σ and its real derivative, each rounded once. Get one from `get_activation`.

    An exact zero is +0, and an underflow keeps its sign. At ±∞ each takes its limit. The result is
    NaN where there is no real value, or no limit that leading terms establish. An entry that
    cannot be decided raises `NotCovered`.
    """

    def __init__(self, definition: Activation, fmt: Format) -> None:
        self.definition, self.format = definition, fmt.require_signed("an activation or a network")
        self._hash = hash((definition, fmt))
        self._small_table: Floats | None = None
        self._has_table: bool | None = None
        self._points_asked = 0

    @property
    def name(self) -> str:
        """A built-in's name, or else the formula."""
        return self.definition.name

    def __repr__(self) -> str:
        return f"get_activation({self.name!r}, {self.format.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RoundedActivation) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return self._hash

    def at(self, x: float) -> Response:
        """σ and σ′ at one point, straight from the enclosures."""
        value, slope = _entries_at(self, x)
        if value.status == Status.UNKNOWN:
            self._refuse(0, x)
        if slope.status == Status.UNKNOWN:
            self._refuse(1, x)
        return Response(value=value.number, slope=slope.number)

    def _refuse(self, order: int, x: float) -> NoReturn:
        raise NotCovered(
            f"{_SYMBOLS[order]}({x!r}) cannot be rounded into {self.format}: "
            f"{MAX_PRECISION:,} bits do not tell it from a tie or a kink"
        )

    def value(self, x: ArrayLike) -> Floats:
        """σ at values of the format."""
        return self.value_and_derivative(x)[0]

    def derivative(self, x: ArrayLike) -> Floats:
        """σ′ at values of the format."""
        return self.value_and_derivative(x)[1]

    def value_and_derivative(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """σ and σ′ at values of the format."""
        x = self.format.require(x, "x")
        numbers, status = self.entries(x.ravel())
        unknown = np.argwhere(status == Status.UNKNOWN)
        if len(unknown):
            order, place = unknown[0].tolist()
            self._refuse(order, float(x.ravel()[place]))
        return numbers[0].reshape(x.shape), numbers[1].reshape(x.shape)

    def entries(self, x: Floats) -> Entries:
        """σ and σ′ at a row of values of the format, with what cannot be decided marked."""
        fmt, is_number = self.format, ~np.isnan(x)
        points, places = np.unique(x[is_number] + 0.0, return_inverse=True)
        self._points_asked += len(points)
        worth_a_table = fmt.bits <= MAX_TABLE_BITS and self._points_asked > 2**fmt.bits // 64
        if worth_a_table or self.has_table():
            found = self._padded_table()[:, fmt.ordinals(points) + fmt.largest_ordinal + 1]
        else:
            found = self._compute(points)
        result = np.full((4, len(x)), np.nan)
        result[2:] = Status.UNDEFINED
        result[:, is_number] = found[:, places]
        return Entries(numbers=result[:2], status=result[2:])

    def table(self) -> tuple[Floats, Floats, Floats]:
        """Every finite x in ascending order, with σ and σ′ there. Up to 16 bits."""
        if self.format.bits > MAX_TABLE_BITS:
            raise NotCovered(f"tables stop at {MAX_TABLE_BITS} bits; {self.format} is wider")
        x = self.format.values()
        return x, *self.value_and_derivative(x)

    def has_table(self) -> bool:
        """Whether the table is at hand, or so small that it might as well be."""
        if self._has_table is None:
            bits = self.format.bits
            self._has_table = bits <= _ALWAYS_TABULATED_BITS or (
                bits <= MAX_TABLE_BITS and tables.is_stored(self.definition.formula, self.format)
            )
        return self._has_table

    def _padded_table(self) -> Floats:
        """The four rows of `_compute`, at -∞, every finite value and +∞."""
        self._has_table = True
        if self.format.bits > _ALWAYS_TABULATED_BITS:
            return _large_table(self)
        if self._small_table is None:
            self._small_table = self._compute_table()
        return self._small_table

    def _compute_table(self) -> Floats:
        return self._compute(np.concatenate([[-np.inf], self.format.values(), [np.inf]]))

    def _compute(self, points: Floats) -> Floats:
        """Four rows at distinct ascending points: σ, σ′ and the status of each.

        Each method fills in what the faster ones before it left as NaN.
        """
        found = np.zeros((4, len(points)))
        numbers = found[:2]
        numbers[:] = np.nan
        self._fill_by_intervals(points, numbers)
        self._fill_by_polynomials(points, numbers)
        self._fill_by_splits(points, numbers)
        self._fill_one_by_one(points, found)
        return found

    def _fill_by_intervals(self, points: Floats, numbers: Floats) -> None:
        if len(points) < _WORTH_INTERVALS:
            return
        x = np.where(np.isfinite(points), points, np.nan)
        expressions = self.definition.value, self.definition.slope
        numbers[:] = round_ranges(expressions, x, x, self.format)
        numbers[:, np.isinf(points)] = np.nan

    def _fill_by_polynomials(self, points: Floats, numbers: Floats) -> None:
        """Fit one to the open points of each binade, and halve that group while it may pay."""
        open_places = np.flatnonzero(np.isnan(numbers).any(axis=0) & np.isfinite(points))
        if len(open_places) < _WORTH_A_POLYNOMIAL:
            return
        binades = np.split(open_places, _binade_starts(points[open_places]))
        groups = [group for group in binades if len(group) >= _WORTH_A_POLYNOMIAL]
        while groups:
            group = groups.pop()
            fitted = round_nearby(self.definition.value, points[group], self.format)
            numbers[:, group] = np.where(np.isnan(fitted), numbers[:, group], fitted)
            still_open = group[np.isnan(numbers[:, group]).any(axis=0)]
            if len(still_open) >= 4 * _WORTH_A_POLYNOMIAL:
                groups += np.array_split(still_open, 2)

    def _fill_by_splits(self, points: Floats, numbers: Floats) -> None:
        value, slope = self.definition.value, self.definition.slope
        for row, quantity in zip(numbers, (Quantity(value), Quantity(value, slope)), strict=True):
            places = np.flatnonzero(np.isnan(row) & np.isfinite(points))
            row[places] = round_by_splits(quantity, points[places], self.format)

    def _fill_one_by_one(self, points: Floats, found: Floats) -> None:
        unknown = 0
        for place in np.flatnonzero(np.isnan(found).any(axis=0)).tolist():
            point = float(points[place])
            if (most := most_precision(unknown)) == MAX_PRECISION:
                value, slope = _entries_at(self, point)
            else:
                value, slope = round_at(self.definition, point, self.format, most)
            found[:, place] = value.number, slope.number, value.status, slope.status
            if Status.UNKNOWN in (value.status, slope.status):
                unknown += 1


def round_by_splits(quantity: Quantity, x: Floats, fmt: Format) -> Floats:
    """For ties, and terms that cancel. It leaves NaN where there is no value, and if `x` are few.

    It leaves -0 too, since `at` gives +0 where Arb cannot show the sign, and the two must agree.
    """
    if len(x) < _WORTH_SPLITS:
        return np.full(len(x), np.nan)
    found = round_many(quantity, x, np.zeros_like(x), Rounding(fmt, "nearest-even")).numbers
    return np.where(same_bits(found, -0.0), np.nan, found)


def _binade_starts(points: Floats) -> Integers:
    """The places in ascending `points` at which the sign or the exponent changes."""
    fraction, exponent = np.frexp(points)
    changes = (np.diff(np.sign(fraction)) != 0) | (np.diff(exponent) != 0)
    return np.flatnonzero(changes) + 1


@lru_cache(maxsize=256)
def _rounded(definition: Activation, fmt: Format) -> RoundedActivation:
    return RoundedActivation(definition, fmt)


def get_activation(activation: str | Callable[[Any], Any], fmt: str | Format) -> RoundedActivation:
    """A built-in activation, a formula in x or a Python definition, rounded into a format."""
    text = activation if isinstance(activation, str) else formula_of(activation)
    return _rounded(define(text), get_format(fmt))
