"""A row is proved if the bounds on its value and its gradient have shrunk to the table's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network
from fpcheck.reference.portability.assumptions import Assumptions
from fpcheck.reference.portability.declarations import WIDER, covered_units
from fpcheck.reference.portability.passes import Enclosure, Passes

_ROWS_AT_ONCE = 32
_UNITS_AT_ONCE = 2**23  # over all of those rows; each takes 32 bytes


class Table(Protocol):
    """The columns of a `Problem`."""

    x: Floats
    f: Floats
    h: Floats
    g: Floats


@dataclass(frozen=True, kw_only=True)
class PortableProof:
    """Whether every engine that docs/portable.md allows gives the table."""

    format: Format
    rows: int
    unproved: Mapping[int, str]  # by the row's index, what stood in the way
    assumed: tuple[str, ...]  # of the engine's σ
    units: tuple[str, ...]  # the matrix units whose models are among those engines

    @property
    def verdict(self) -> Literal["proved", "unknown"]:
        """A row that is not proved may still be right, since bounds can be too wide."""
        return "unknown" if self.unproved else "proved"

    def summary(self) -> list[str]:
        """The verdict, the assumptions and the matrix units, as lines to print."""
        liberties = "FMA, wider sums" if self.format.name in WIDER else "FMA"
        engines = f"in any order of summation, with or without {liberties} or flushing"
        count = f"{self.rows - len(self.unproved):,} of {self.rows:,} rows"
        verdict = f"unknown: proved only {count}" if self.unproved else f"proved {count}"
        if self.units:
            units = f"that includes the matrix units {', '.join(self.units)}, as modelled"
        elif self.format.name == "float32":
            units = "that includes no tensor core, as they shorten float32 to TF32"
        else:
            units = f"that includes no tensor core, as none has a model in {self.format}"
        return [f"{verdict}, {engines}", units, *(f"assumed: {line}" for line in self.assumed)]


def prove_portable(
    network: Network, problem: Table, *, progress: Progress | None = None
) -> PortableProof:
    """Try to prove each row's value and gradient for every engine that docs/portable.md allows.

    The network may come from anywhere. Raises `NotCovered` if its activation lacks the anchors.
    `progress` is told of the rows that are done.
    """
    if network.outputs != 1:
        raise BadInput(f"a table has one value in a row, but the network has {network.outputs}")
    x = network.as_inputs(problem.x)
    upstream = network.as_upstream(problem.h[:, None], x)
    passes = Passes(network)
    at_once = max(1, min(_ROWS_AT_ONCE, _UNITS_AT_ONCE // network.units))
    in_order = np.lexsort(x.T[::-1])  # neighbours share most of their bounds

    unproved, largest_pre_activation = {}, 0.0
    for start in range(0, len(x), at_once):
        rows = in_order[start : start + at_once]
        enclosure = passes.enclose(x[rows], upstream[rows])
        largest_pre_activation = max(largest_pre_activation, enclosure.largest_pre_activation)
        for place, row in enumerate(rows.tolist()):
            if obstacle := _obstacle(enclosure, place, problem.f[row : row + 1], problem.g[row]):
                unproved[row] = obstacle
        if progress is not None:
            progress(len(rows))
    return PortableProof(
        format=network.format,
        rows=len(x),
        unproved=dict(sorted(unproved.items())),
        assumed=_assumed(passes.assumptions, largest_pre_activation),
        units=tuple(covered_units(network.format)),
    )


def _obstacle(enclosure: Enclosure, place: int, f: Floats, g: Floats) -> str | None:
    return (
        enclosure.obstacles.get(place)
        or _room_for_error("f", enclosure.values, place, f)
        or _room_for_error("g", enclosure.gradients, place, g)
    )


def _room_for_error(name: str, bounds: Bounds, place: int, wanted: Floats) -> str | None:
    for low, high, target in zip(bounds.low[place], bounds.high[place], wanted, strict=True):
        if not (math.isfinite(low) and math.isfinite(high)):
            return f"the sum for {name} may overflow"
        if not low == high == target:
            return f"{name} = {target} is only bounded by {low + 0.0} and {high + 0.0}"
    return None


def _assumed(assumptions: Assumptions, largest_pre_activation: float) -> tuple[str, ...]:
    lines = assumptions.describe()
    may_overflow = largest_pre_activation > math.sqrt(assumptions.format.largest / 3)
    if assumptions.is_gated and may_overflow:
        exponent = math.frexp(largest_pre_activation)[1]
        lines.append(
            f"all that holds up to |x| = 2^{exponent}; it fails in a kernel that forms 3x², as "
            "the tanh form of GELU does in jax and torch"
        )
    return tuple(lines)
