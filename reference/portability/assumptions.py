"""What the proof assumes of an engine's σ, and the bounds on σ and σ′ that follow."""

from functools import lru_cache
from typing import NoReturn

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.stored_bounds import widened
from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.portability.sums import maybe_flushed

ULPS_OFF = 8
_TAILS = {"float16": 32.0, "bfloat16": 128.0, "float32": 128.0, "float64": 1024.0}
_GRID_BITS = 6  # between the anchors, σ is evaluated only at numbers with so short a mantissa


class Assumptions:
    """An engine's σ and σ′ are exact at these anchors, for sizes up to `most_input`:

    - at and below `-tail`, where σ is `rest` and σ′ is 0;
    - at and above `tail`, where σ is 1 with σ′ = 0 if it `is_bounded`, and else x with σ′ = 1;
    - at 0, where σ is `at_zero` and σ′ is `slope_at_zero`: 1/4, 1/2 or 1, or NaN for any;
    - at every normal x > 0, if σ `is_identity` there.

    From `start` to `tail`, the true σ rises and the engine's is at most `ULPS_OFF` ulps from it.
    Left of `start`, it is at most that far outside [`floor`, σ(`start`)]. Its σ′ is finite.
    """

    def __init__(self, activation: RoundedActivation) -> None:
        self.activation, self.format = activation, activation.format
        if self.format.name not in _TAILS:
            self._refuse(f"the format is none of {', '.join(_TAILS)}")
        self.tail = _TAILS[self.format.name]
        self.rest = activation.at(-self.tail).value + 0.0
        self.is_bounded = activation.at(self.tail).value == 1
        self.at_zero = activation.at(0.0).value + 0.0
        self.start = -1.0 if self.at_zero else 0.0

        least_normal = 2.0**self.format.emin
        slopes = {activation.at(x).slope for x in (-least_normal, 0.0, least_normal)}
        self.slope_at_zero = slopes.pop() if slopes in ({0.25}, {0.5}, {1.0}) else np.nan

        sizes = np.concatenate([[least_normal], np.arange(1, 32) / 4, np.arange(8, self.tail, 8)])
        x = np.concatenate([-sizes[::-1], [0.0], sizes])
        values = activation.value(x)
        self.is_identity = bool((values == x)[x > 0].all())
        self.floor = -1.0 if (values < 0).any() else 0.0
        self._require_shape(x, values)
        self._require_tails()

        self._grid = get_format(f"e{self.format.exponent_bits}m{_GRID_BITS}")
        self._first_place, last_place = self._grid.ordinal_range(self.start, self.tail)
        self._on_grid = np.full((2, last_place - self._first_place + 1), np.nan)

    def _refuse(self, reason: str) -> NoReturn:
        raise NotCovered(
            f"{self.activation.name} in {self.format} has no anchors for a proof: {reason}",
            reason=reason,
        )

    def _require_shape(self, x: Floats, values: Floats) -> None:
        rising = values[x >= self.start]
        if not (np.diff(rising) >= 0).all():
            self._refuse(f"it does not rise from {self.start:g} on")
        left = np.append(values[x < self.start], self.rest)
        if not ((self.floor <= left) & (left <= rising[0])).all():
            self._refuse(f"left of {self.start:g}, it is not between -1 and σ({self.start:g})")

    def _require_tails(self) -> None:
        for size in (self.tail, 2 * self.tail, self.most_input):
            if self.activation.at(-size) != (self.rest, 0):
                self._refuse(f"it is not flat from {-self.tail:g} down")
            if self.activation.at(size) != ((1, 0) if self.is_bounded else (size, 1)):
                self._refuse(f"it is neither 1 nor x from {self.tail:g} up")

    @property
    def is_gated(self) -> bool:
        return not (self.is_bounded or self.is_identity)

    @property
    def most_input(self) -> float:
        """Kernels of a gated σ may form 2x, as in x·(1 + erf)/2."""
        return self.format.largest / 2 if self.is_gated else self.format.largest

    def describe(self) -> list[str]:
        """The assumptions, as sentences."""
        upper = "1" if self.is_bounded else "x"
        where = "above 0" if self.is_identity else f"from {self.tail:g} up"
        at_zero = f"σ(0) = {self.at_zero:g}"
        if not np.isnan(self.slope_at_zero):
            at_zero += f" and σ′(0) = {self.slope_at_zero:g}"
        top = "0" if self.start == 0 else f"σ({self.start:g})"
        left = "0" if self.floor == self.start == 0 else f"between {self.floor:g} and {top}"
        between = f"σ is {left} below {self.start:g}"
        if not self.is_identity:
            between += ", and from there on follows the true σ, which rises"
        return [
            f"σ is exactly {self.rest:g} from {-self.tail:g} down and {upper} {where}, with the "
            f"slopes to match; {at_zero}",
            f"elsewhere σ′ is finite; and to within {ULPS_OFF} ulps, {between}",
        ]

    def values(self, pre: Bounds) -> Bounds:
        """Bounds on σ over finite ranges of pre-activations."""
        is_dead, is_zero, is_live = self._anchors_that_hold(pre)
        low, high = (np.where(is_dead, self.rest, self.at_zero) for _ in pre)
        low[is_live] = 1.0 if self.is_bounded else pre.low[is_live]
        high[is_live] = 1.0 if self.is_bounded else pre.high[is_live]
        is_between = ~(is_dead | is_zero | is_live)
        if is_between.any():
            low[is_between], high[is_between] = self._between(
                Bounds(pre.low[is_between], pre.high[is_between])
            )
        return Bounds(low, high)

    def slopes(self, pre: Bounds) -> Floats:
        """σ′ where a whole range lies at one anchor, and else NaN, for any finite number."""
        is_dead, is_zero, is_live = self._anchors_that_hold(pre)
        slopes = np.where(is_dead, 0.0, np.nan)
        slopes[is_zero] = self.slope_at_zero
        slopes[is_live] = 0.0 if self.is_bounded else 1.0
        return slopes

    def _anchors_that_hold(self, pre: Bounds) -> tuple[Mask, Mask, Mask]:
        """Which ranges lie wholly in the lower tail, at 0, and at the upper anchor."""
        upper_anchor = 2.0**self.format.emin if self.is_identity else self.tail
        return pre.high <= -self.tail, (pre.low == 0) & (pre.high == 0), pre.low >= upper_anchor

    def _between(self, pre: Bounds) -> Bounds:
        """Bounds on σ over ranges that no one anchor holds."""
        below = self._grid.round(np.clip(pre.low, self.start, self.tail), "down")
        above = self._grid.round(np.clip(pre.high, self.start, self.tail), "up")
        low, high = self._near(below).low, self._near(above).high
        floor = widened(self.format, Bounds.exactly(np.array([self.floor])), ULPS_OFF).low
        low = np.where(pre.low < self.start, floor, low)
        if not self.is_bounded:
            high = np.where(pre.high > self.tail, np.maximum(high, pre.high), high)
        return maybe_flushed(self.format, Bounds(low, high))

    def _near(self, points: Floats) -> Bounds:
        """The values within `ULPS_OFF` of σ at points of the grid. Each is worked out once."""
        places = self._grid.ordinals(points) - self._first_place
        new_places = np.unique(places[np.isnan(self._on_grid[0, places])])
        if len(new_places):
            values = self.activation.value(self._grid.from_ordinals(new_places + self._first_place))
            self._on_grid[:, new_places] = widened(self.format, Bounds(values, values), ULPS_OFF)
        return Bounds(self._on_grid[0, places], self._on_grid[1, places])


@lru_cache(maxsize=32)
def assumptions_on(activation: RoundedActivation) -> Assumptions:
    """Raises `NotCovered` if σ itself, tried on samples, is not as an engine's must be."""
    return Assumptions(activation)
