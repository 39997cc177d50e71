"""Telling a point z from every other point of X, without passing any gradient."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fpcheck.reference.constructions.flat_tail.circuit import Circuit, Signal, stays_finite
from fpcheck.reference.constructions.flat_tail.operating_points import OperatingPoints
from fpcheck.reference.constructions.protocol import refuse
from fpcheck.reference.constructions.scalars import add, multiply
from fpcheck.reference.constructions.weights import (
    doubling,
    largest_weight,
    nearest,
    power_below,
)

THRESHOLD_LAYERS = 3


class Threshold(NamedTuple):
    """σ(scale·(x - t) + offset) and two inverting steps σ(-weight⊗u ⊕ bias) that widen its gap."""

    scale: float
    second_weight: float
    second_bias: float
    third_weight: float
    third_bias: float


class _Inverter(NamedTuple):
    """A unit σ(-weight⊗u ⊕ bias) of a threshold, which reads the unit u before it."""

    weight: float
    bias: float


def _first_scale(points: OperatingPoints, gap: float) -> float:
    """A power of two that takes the gap to 2, or as near as overflow allows."""
    fmt = points.format
    reach = points.input_bound + min(points.input_bound, gap * 2.0 ** (fmt.mantissa_bits + 2))
    return power_below(min(2 / gap, fmt.largest, points.finite_up_to / reach))


@lru_cache(maxsize=2**12)
def plan_threshold(
    points: OperatingPoints, gap: float, level: float, offset: float = 0.0
) -> Threshold | None:
    """Weights for a t whose upper neighbour is `gap` away, with a live pre-activation ≥ `level`.

    In layer 1, x ≤ t gives a value in [floor, σ(offset)], and x > t a higher one.
    Layer 2 swaps the two cases and widens the gap. Layer 3 swaps them back and sends x ≤ t into
    the tail.
    """
    fmt = points.format
    scale = _first_scale(points, gap)
    if scale < fmt.smallest:
        return None
    low = points.value(offset)
    high = points.value(add(fmt, multiply(fmt, scale, gap), offset))
    if high <= low:
        return None
    second = _plan_second_layer(points, low, high)
    second_high = points.value(_pre_activation(points, second, low))
    third = _plan_third_layer(points, points.value(0.0), second_high, level)
    if third is None:
        return None
    return Threshold(
        scale=scale,
        second_weight=second.weight,
        second_bias=second.bias,
        third_weight=third.weight,
        third_bias=third.bias,
    )


def _pre_activation(points: OperatingPoints, inverter: _Inverter, u: float) -> float:
    return add(points.format, multiply(points.format, -inverter.weight, u), inverter.bias)


def _plan_second_layer(points: OperatingPoints, low: float, high: float) -> _Inverter:
    """An inverter that takes `high` to 0 and `low` to about 4, or as far as overflow allows."""
    fmt = points.format
    weight = min(nearest(fmt, 4 / (high - low)), largest_weight(fmt, high, points.floor))
    if weight != fmt.largest:
        weight = power_below(weight)
    while True:
        inverter = _Inverter(weight=weight, bias=multiply(fmt, weight, high))
        if stays_finite(points, _pre_activation(points, inverter, points.floor)):
            return inverter
        weight /= 2


def _plan_third_layer(
    points: OperatingPoints, low: float, high: float, level: float
) -> _Inverter | None:
    """An inverter that takes `low` to `level` or more, and `high` into the flat tail."""
    if high <= low:
        return None
    fmt = points.format
    cap = largest_weight(fmt, low, points.floor)
    for weight in doubling(fmt, (level - points.dead) / (high - low), cap):
        inverter = _Inverter(weight=weight, bias=add(fmt, multiply(fmt, weight, low), level))
        if _pre_activation(points, inverter, low) < level:
            inverter = inverter._replace(bias=fmt.next_up(inverter.bias))
        if (
            math.isfinite(inverter.bias)
            and stays_finite(points, _pre_activation(points, inverter, points.floor))
            and _pre_activation(points, inverter, high) <= points.dead
        ):
            return inverter
    return None


def place_threshold(
    points: OperatingPoints, t: float, level: float
) -> tuple[Threshold, float] | None:
    """A threshold at t, and its first bias. Where σ is too flat at 0, t goes a little above 0."""
    fmt = points.format
    gap = fmt.next_up(t) - t
    if plan := plan_threshold(points, gap, level):
        return plan, -plan.scale * t
    scale = _first_scale(points, gap)
    bias = add(fmt, nearest(fmt, scale * gap * 2.0 ** (fmt.mantissa_bits - 1)), -scale * t)
    plan = plan_threshold(points, gap, level, add(fmt, scale * t, bias))
    return (plan, bias) if plan else None


def _hardest_thresholds(points: OperatingPoints) -> list[float]:
    """The t with the narrowest gap, at each rounding of the bias; and those with the widest."""
    fmt, bound = points.format, points.input_bound
    last = 2 ** (fmt.mantissa_bits + 1)
    return [*fmt.from_ordinals([0, -last, 1 - last, 2 - last, 3 - last]).tolist(), -bound, bound]


@lru_cache(maxsize=256)
def signal_level(points: OperatingPoints) -> float:
    """The pre-activation of a live signal: the highest that the narrowest gap, ω, can drive."""
    for level in (2.0, 1.0, 0.5):
        if all(place_threshold(points, t, level) for t in _hardest_thresholds(points)):
            return level
    refuse(points.activation, "three layers do not tell 0 from its neighbour")


def place_step(
    points: OperatingPoints, t: float, above: float, level: float
) -> tuple[float, float] | None:
    """A weight and a bias that make one unit dead up to t, and live from `above`.

    It is as sharp as the format resolves, or as the bound on the inputs allows.
    """
    fmt = points.format
    needed = (level - points.dead) / (above - t)
    scale = power_below(min(needed * 2.0 ** (fmt.mantissa_bits + 2), fmt.largest))
    while scale >= max(needed / 2, fmt.smallest):
        low, high, highest = (multiply(fmt, scale, x) for x in (t, above, points.input_bound))
        bias = add(fmt, points.dead, -low)
        if add(fmt, low, bias) > points.dead:
            bias = fmt.next_down(bias)
        separates = add(fmt, low, bias) <= points.dead and add(fmt, high, bias) >= level
        if separates and math.isfinite(bias) and stays_finite(points, add(fmt, highest, bias)):
            return scale, bias
        scale /= 2
    return None


class Detectors:
    """The thresholds and point detectors of one circuit. Each is built once.

    A threshold takes three layers to tell all of X apart, and one if it need only tell the points
    of a `table` apart. A NOR gate inverts, so hits and misses alternate from layer to layer. The
    gadgets at the far end need a miss in layer depth - 4, so an even depth adds a layer to each.
    """

    def __init__(self, circuit: Circuit, table: Sequence[Sequence[float]] = ()) -> None:
        self.circuit = circuit
        self.level = signal_level(circuit.points)
        self._first_layer = 1 if table else THRESHOLD_LAYERS
        self.layer = self._first_layer + (circuit.depth + 1) % 2
        # For each coordinate and sign, the values of sign·x[coordinate] in the table, ascending.
        self._table_values: dict[tuple[int, int], list[float]] = {
            (coordinate, sign): sorted({sign * value for value in column})
            for coordinate, column in enumerate(zip(*table, strict=True))
            for sign in (1, -1)
        }
        self._thresholds: dict[tuple[int, int, float, int], Signal] = {}
        self._misses: dict[tuple[float, ...], list[Signal]] = {}

    def _above(self, coordinate: int, sign: int, t: float) -> float:
        """The least value over t that a threshold must tell from t."""
        fmt = self.circuit.points.format
        table_values = self._table_values.get((coordinate, sign))
        if table_values is None:
            return fmt.next_up(t)
        place = bisect_right(table_values, t)
        if place < len(table_values):
            return table_values[place]
        return nearest(fmt, t + max(abs(t), 1.0))

    def threshold(self, coordinate: int, sign: int, t: float, layer: int) -> Signal:
        """Threshold: live if sign·x[coordinate] > t, and otherwise dead."""
        key = (coordinate, sign, t, layer)
        if key not in self._thresholds:
            self._thresholds[key] = self._build_threshold(*key)
        return self._thresholds[key]

    def _build_threshold(self, coordinate: int, sign: int, t: float, layer: int) -> Signal:
        if layer > self._first_layer:  # u > t is "not -u > -above"
            above = self._above(coordinate, sign, t)
            opposite = self.threshold(coordinate, -sign, -above, layer - 1)
            return self.circuit.nor([opposite], self.level)
        if self._table_values:
            return self._one_layer_threshold(coordinate, sign, t)
        return self._three_layer_threshold(coordinate, sign, t)

    def _one_layer_threshold(self, coordinate: int, sign: int, t: float) -> Signal:
        points, above = self.circuit.points, self._above(coordinate, sign, t)
        step = place_step(points, t, above, self.level)
        if step is None:
            refuse(points.activation, f"one layer does not tell {t!r} from {above!r}")
        weight, bias = step
        return self.circuit.signal(1, [(coordinate, sign * weight)], bias, points.value(self.level))

    def _three_layer_threshold(self, coordinate: int, sign: int, t: float) -> Signal:
        circuit, points = self.circuit, self.circuit.points
        placed = place_threshold(points, t, self.level)
        if placed is None:
            refuse(points.activation, f"three layers do not tell {t!r} from its neighbour")
        plan, bias = placed
        first = circuit.unit(1, [(coordinate, sign * plan.scale)], bias)
        second = circuit.unit(2, [(first, -plan.second_weight)], plan.second_bias)
        live = points.value(self.level)
        return circuit.signal(3, [(second, -plan.third_weight)], plan.third_bias, live)

    def mismatches(self, z: Sequence[float]) -> list[Signal]:
        """Detector: two signals a coordinate, in `self.layer`. All are dead exactly when x = z."""
        return [
            self.threshold(coordinate, sign, sign * value, self.layer)
            for coordinate, value in enumerate(z)
            for sign in (1, -1)
        ]

    def hit(self, z: Sequence[float], bias: float, gradient: float = 1.0) -> Signal:
        """A new unit in layer depth - 3 that is σ(bias) at z and dead elsewhere."""
        key = tuple(z)
        if key not in self._misses:
            misses = self.mismatches(z)
            while misses[0].layer < self.circuit.depth - 4:
                misses = [self.circuit.nor(misses, self.level)]
            self._misses[key] = misses
        return self.circuit.nor(self._misses[key], bias, gradient)
