"""What becomes of a range of numbers when it is rounded into a format."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.modes import RoundingMode


def widened(fmt: Format, bounds: Bounds, ulps: int) -> Bounds:
    """Move each end outward by that many values of the format, but no further than overflow."""
    if not ulps:
        return bounds
    last = fmt.largest_ordinal
    steps = min(ulps, last)
    low, high = (fmt.ordinals(np.nan_to_num(end, posinf=np.inf, neginf=-np.inf)) for end in bounds)
    # Clamping comes before the step, which could otherwise overflow an int64.
    low = np.maximum(low, steps - last - 1) - steps
    high = np.minimum(high, last + 1 - steps) + steps
    wider = Bounds(fmt.from_ordinals(low), fmt.from_ordinals(high))
    return wider.open_where(bounds.is_open | (ulps > last)).nan_where(bounds.is_nan)


@dataclass(frozen=True)
class Storage:
    """Rounding into `format`, with the flushing and the excess precision that `rules` declare.

    If it `clips`, the rounding stops at the largest value. Every mode is monotone, so the ends of a
    range are all that need rounding.
    """

    format: Format
    rules: Arithmetic
    mode: RoundingMode | Literal["unspecified"] = "nearest-even"
    clips: bool = False

    def maybe_flushed(self, bounds: Bounds) -> Bounds:
        if self.rules.flushes_subnormals:
            return bounds.with_zero_below(2.0**self.format.emin)
        return bounds

    def rounded(self, bounds: Bounds) -> Bounds:
        """Bounds on the values after they are rounded into the format."""
        fmt, is_nan = self.format, bounds.is_nan
        bounds = self.maybe_flushed(bounds)  # hardware may flush what would round up to a normal
        if self.clips:
            bounds = Bounds(*(np.clip(end, -fmt.largest, fmt.largest) for end in bounds))
        low, high = self._rounded_ends(bounds)
        if not fmt.has_infinity:  # NaN is required where even the end nearest to 0 overflows
            is_nan = is_nan | (np.isnan(low) & (bounds.low > 0))
            is_nan |= np.isnan(high) & (bounds.high < 0)
        return self.maybe_flushed(Bounds(low, high)).open_where(bounds.is_open).nan_where(is_nan)

    def _rounded_ends(self, bounds: Bounds) -> Bounds:
        fmt = self.format
        if self.mode == "unspecified":
            return Bounds(fmt.round(bounds.low, "down"), fmt.round(bounds.high, "up"))
        low = fmt.round(bounds.low, self.mode)
        if np.array_equal(bounds.low, bounds.high):
            return Bounds(low, low)
        return Bounds(low, fmt.round(bounds.high, self.mode))

    def stored(self, bounds: Bounds) -> Bounds:
        """As `rounded`, between two steps. There an engine with excess precision need not round."""
        rounded = self.rounded(bounds)
        if not self.rules.excess_precision:
            return rounded
        outer = widened(self.format, rounded, 1)
        either = Bounds(
            np.where(rounded.low > bounds.low, outer.low, rounded.low),
            np.where(rounded.high < bounds.high, outer.high, rounded.high),
        )
        return self.maybe_flushed(either).open_where(rounded.is_nan).nan_where(bounds.is_nan)
