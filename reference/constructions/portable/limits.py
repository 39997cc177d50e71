"""The tables that have a portable network. Within these limits the builder cannot fail."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.portable.anchors import ULPS_OFF, Anchors, read_anchors
from fpcheck.reference.constructions.protocol import Request
from fpcheck.reference.constructions.target_table import TargetTable
from fpcheck.reference.constructions.weights import power_above, power_below
from fpcheck.reference.errors import NotCovered


@dataclass(frozen=True)
class Limits:
    """Bounds on the sizes of a table's numbers. 0 is always allowed, and a subnormal never."""

    anchors: Anchors

    @property
    def format(self) -> Format:
        return self.anchors.activation.format

    @property
    def least_normal(self) -> float:
        return 2.0**self.format.emin

    @property
    def most_inputs(self) -> int:
        """A sum with two terms for each coordinate must be exact and finite."""
        return int(min(2 ** (self.format.mantissa_bits - 2), 2.0 ** (self.format.emax - 9)))

    @property
    def most_gradient(self) -> float:
        """The first units' weights may have to be 1, so their slopes cannot be made up for."""
        if self.anchors.is_bounded:
            return self.format.largest * self.anchors.slope
        return self.format.largest * self.anchors.slope**2

    @property
    def product_exponent(self) -> int:
        """max|f|·max|h| may be 2 to this power, since every output weight meets every h."""
        emax = self.format.emax
        if self.anchors.is_identity:
            return 2 * emax - 4
        if self.anchors.is_bounded:
            # The gradient goes on through a weight that reaches a tail.
            onward = self.anchors.tail * max(1, 4 * self.anchors.at_zero * self.anchors.slope)
            return emax - round(math.log2(onward))
        return emax - 3  # jax multiplies the gradient of a gated σ by the pre-activation

    def most_value(self, largest_upstream: float) -> float:
        if largest_upstream == 0:
            return self.format.largest
        return self._at_most(Fraction(2) ** self.product_exponent / Fraction(largest_upstream))

    def least_value(self, upstream: float) -> float:
        """The least |f|, in a row that turns an `upstream` into a gradient. Otherwise pass 0."""
        if self.anchors.at_zero and upstream:
            # The gate has the value 1/2, so its output weight is about f.
            least_product = Fraction(2 * self.least_normal / self.anchors.slope)
            least = self.format.round_exact(least_product / Fraction(abs(upstream)), "up")
            return max(least, 2 * self.least_normal)
        if self.anchors.is_identity:
            return self.least_normal
        return self.least_normal * self.anchors.live

    def most_gate_weight(self, largest_upstream: float) -> float:
        """The largest output weight of a gradient path. It is a power of two."""
        if self.anchors.is_identity:
            most_gradient = self.format.largest
        else:
            most_gradient = 2.0**self.format.emax / (4 * self.anchors.tail)
        return power_below(self._at_most(Fraction(most_gradient) / Fraction(largest_upstream)))

    def least_upstream(self, largest_upstream: float) -> float:
        """The least |h| that stays normal behind that output weight."""
        gain = self.most_gate_weight(largest_upstream) * self.anchors.slope
        return self.least_normal / min(gain, 1)

    def most_first_weight(self, largest_input: float) -> float:
        """The largest weight on a coordinate of that size. It is a power of two."""
        return self.anchors.reach / (2 * power_above(max(largest_input, 1)))

    def least_gap(self, largest_input: float) -> float:
        """How close two values of one coordinate may be, where its values are up to that size.

        After the first weight, σ must lift their difference clear of its errors and of underflow.
        """
        errors = 2 * ULPS_OFF * self.format.ulp(self.anchors.at_zero)
        least_rise = max(errors, 16 * self.least_normal)
        return least_rise / self.anchors.slope / self.most_first_weight(largest_input)

    def _at_most(self, bound: Fraction) -> float:
        return self.format.round_exact(min(bound, Fraction(self.format.largest)), "toward-zero")


def limits_for(request: Request) -> Limits:
    """The limits to build a table with. Raises `NotCovered` if it is beyond them.

    Kernels of a gated σ may square the pre-activation, as the tanh form of GELU does. So the reach
    is less than the root of Ω if the table allows. float16 has too few exponents for that.
    """
    anchors = read_anchors(request.table.activation)
    limits = Limits(anchors)
    _require_within(limits, request)
    if anchors.is_bounded or anchors.is_identity or limits.format.name == "float16":
        return limits
    modest = Limits(replace(anchors, reach=2.0 ** (limits.format.emax // 2 - 1)))
    if all(_tells_apart(modest, np.unique(column)) for column in request.table.x.T):
        return modest
    return limits


def _tells_apart(limits: Limits, ascending: Floats) -> bool:
    largest = float(np.abs(ascending).max())
    has_gaps = bool((np.diff(ascending) >= limits.least_gap(largest)).all())
    return has_gaps and limits.most_first_weight(largest) >= 1


def _require_within(limits: Limits, request: Request) -> None:
    table = request.table
    if request.has_several_losses:
        further = min(set(table.loss_rows) - set(table.leading_rows))
        raise NotCovered(
            f"{table.name_rows(further)}: a portable network takes one size of h for each x"
        )
    if table.inputs > limits.most_inputs:
        raise NotCovered(
            f"a portable network in {limits.format} has at most {limits.most_inputs:,} inputs"
        )
    for name in "xfhg":
        _require_sizes(table, name, "engines may flush a subnormal to 0", least=limits.least_normal)
    for coordinate in table.x.T:
        _require_gaps(limits, table, coordinate)
    if request.values:
        _require_values(limits, request)
    if request.gradients and table.g.any():
        cause = "the gradient before σ's slope would overflow"
        _require_sizes(table, "g", cause, most=limits.most_gradient)
        cause = f"no output weight suits both it and |h| = {request.largest_upstream!r}"
        _require_sizes(table, "h", cause, least=limits.least_upstream(request.largest_upstream))


def _require_sizes(
    table: TargetTable, name: str, cause: str, *, least: Floats | float = 0, most: float = np.inf
) -> None:
    """Refuse the first number of a column, other than 0, whose size is out of range."""
    column = getattr(table, name)
    least = np.broadcast_to(least, column.shape)
    sizes = np.abs(column)
    faults = np.argwhere((sizes != 0) & ((sizes < least) | (sizes > most)))
    if len(faults) == 0:
        return
    place = tuple(faults[0].tolist())
    bound = f"≤ {most!r}" if sizes[place] > most else f"≥ {float(least[place])!r}"
    raise NotCovered(
        f"{table.name_rows(place[0])}: {name} = {float(column[place])!r} is out of a portable "
        f"network's range, since {cause}; keep |{name}| {bound}"
    )


def _require_gaps(limits: Limits, table: TargetTable, coordinate: Floats) -> None:
    values, rows = np.unique(coordinate, return_index=True)
    largest = float(np.abs(values).max())
    least = limits.least_gap(largest)
    too_close = np.flatnonzero(np.diff(values) < least)
    if len(too_close):
        pair = slice(too_close[0], too_close[0] + 2)
        low, high = values[pair].tolist()
        raise NotCovered(
            f"{table.name_rows(*sorted(rows[pair].tolist()))}: x = {low!r} and {high!r} are too "
            f"close for a portable network, since the weight that tells them apart would "
            f"overflow; with |x| up to {largest!r}, keep them {least!r} apart"
        )


def _require_values(limits: Limits, request: Request) -> None:
    table, largest_upstream = request.table, request.largest_upstream
    cause = f"its output weight would overflow the backward pass of |h| = {largest_upstream!r}"
    _require_sizes(table, "f", cause, most=limits.most_value(largest_upstream))
    upstreams = np.where(table.g.any(axis=1) & request.gradients, table.h, 0.0)
    least = np.array([limits.least_value(upstream) for upstream in upstreams.tolist()])
    cause = "its output weight, or that times h, would be subnormal"
    _require_sizes(table, "f", cause, least=least)
