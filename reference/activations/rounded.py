"""An activation as a format sees it: σ and σ′, each correctly rounded."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.activations import tables
from fpcheck.reference.activations.definitions import Activation, define
from fpcheck.reference.activations.pointwise import round_at
from fpcheck.reference.activations.taylor import round_nearby
from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.formats import Format, get_format

MAX_TABLE_BITS = 16
_ALWAYS_TABULATED_BITS = 8
_WORTH_A_POLYNOMIAL = 48  # points


class Response(NamedTuple):
    """σ and σ′ at one point."""

    value: float
    slope: float


@lru_cache(maxsize=2**16)
def _response(activation: "RoundedActivation", x: float) -> Response:
    definition = activation.definition
    return Response(*round_at(definition.value, definition.slope, x, activation.format))


class RoundedActivation:
    """The real σ and its real derivative, each rounded once. Get one from `get_activation`.

    An exact zero is +0, and an underflow keeps its sign. At ±∞ each takes its limit. The result is
    NaN where there is no real value, or no limit that leading terms establish.
    """

    def __init__(self, definition: Activation, fmt: Format) -> None:
        self.definition, self.format = definition, fmt
        self._hash = hash((definition, fmt))
        self._table: Floats | None = None
        self._looked_on_disk = False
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
        return _response(self, x)

    def value(self, x: ArrayLike) -> Floats:
        """σ at values of the format."""
        return self.value_and_derivative(x)[0]

    def derivative(self, x: ArrayLike) -> Floats:
        """σ′ at values of the format."""
        return self.value_and_derivative(x)[1]

    def value_and_derivative(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """σ and σ′ at values of the format."""
        x = self.format.require(x, "x")
        known = ~np.isnan(x)
        points, places = np.unique(x[known] + 0.0, return_inverse=True)
        fmt = self.format
        self._points_asked += len(points)
        worth_a_table = fmt.bits <= MAX_TABLE_BITS and self._points_asked > 2**fmt.bits // 2
        if worth_a_table or self.has_table():
            found = self._padded_table()[:, fmt.ordinals(points) + fmt.largest_ordinal + 1]
        else:
            found = self._compute(points)
        result = np.full((2, *x.shape), np.nan)
        result[:, known] = found[:, places]
        return result[0], result[1]

    def table(self) -> tuple[Floats, Floats, Floats]:
        """Every finite x in ascending order, with σ and σ′ there. Up to 16 bits."""
        if self.format.bits > MAX_TABLE_BITS:
            raise NotCovered(f"tables stop at {MAX_TABLE_BITS} bits; {self.format} is wider")
        value, derivative = self._padded_table()[:, 1:-1].copy()
        return self.format.values(), value, derivative

    def has_table(self) -> bool:
        """Whether the table is at hand, or so small that it might as well be."""
        bits = self.format.bits
        if _ALWAYS_TABULATED_BITS < bits <= MAX_TABLE_BITS and not self._looked_on_disk:
            self._looked_on_disk = True
            if self._table is None:
                self._table = tables.read(self.definition.formula, self.format)
        return bits <= _ALWAYS_TABULATED_BITS or self._table is not None

    def _padded_table(self) -> Floats:
        def compute() -> Floats:
            return self._compute(np.concatenate([[-np.inf], self.format.values(), [np.inf]]))

        if self._table is None:
            if self.format.bits <= _ALWAYS_TABULATED_BITS:
                self._table = compute()
            else:
                self._table = tables.read_or_compute(self.definition.formula, self.format, compute)
        return self._table

    def _compute(self, points: Floats) -> Floats:
        """At distinct ascending points. Crowds share a polynomial, or are halved."""
        found = np.full((2, len(points)), np.nan)
        fraction, exponent = np.frexp(points)
        binade = np.where(np.isfinite(points), np.sign(fraction) * (exponent + 2000), 0)
        edges = np.flatnonzero(np.diff(binade, prepend=np.nan, append=np.nan))
        crowded = np.flatnonzero(np.diff(edges) >= _WORTH_A_POLYNOMIAL)
        crowds = [np.arange(edges[i], edges[i + 1]) for i in crowded]
        while crowds:
            crowd = crowds.pop()
            found[:, crowd] = round_nearby(self.definition.value, points[crowd], self.format)
            left = crowd[np.isnan(found[:, crowd]).any(axis=0)]
            if len(left) >= 2 * _WORTH_A_POLYNOMIAL:
                crowds += np.array_split(left, 2)
        left = np.flatnonzero(np.isnan(found).any(axis=0))
        if len(left):
            found[:, left] = np.array([self.at(x) for x in points[left].tolist()]).T
        return found


@lru_cache(maxsize=256)
def _rounded(definition: Activation, fmt: Format) -> RoundedActivation:
    return RoundedActivation(definition, fmt)


def get_activation(activation: str, fmt: str | Format) -> RoundedActivation:
    """A built-in activation or a formula in x, rounded into a format."""
    return _rounded(define(activation), get_format(fmt))
