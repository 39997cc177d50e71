"""σ′ where the chain rule does not give it: from the whole function's slopes on the two sides."""

import math
from contextlib import suppress
from fractions import Fraction

from fpcheck.reference.activations.enclosures import (
    Split,
    Splits,
    Target,
    Unsigned,
    ball_sign,
    round_split,
)
from fpcheck.reference.activations.expressions import Expression, Imprecise, Undefined
from fpcheck.reference.activations.series import CONSTANT, InfiniteSlope, SeriesAlgebra

LEFT, RIGHT = -1, 1


class Edge:
    """One point of a function, with series of `terms` terms at Arb's current precision.

    If `last_try`, a slope that rounds to zero from both sides of 0 is taken as +0.
    """

    def __init__(
        self, function: Expression, x: float, fmt: Target, terms: int, last_try: bool
    ) -> None:
        self.function = function
        self.x = Fraction(x)
        self.format = fmt
        self.last_try = last_try
        self.series = SeriesAlgebra(terms)
        self.beside = {side: self.series.beside(self.x, side) for side in (LEFT, RIGHT)}

    def _exact_slope(self, side: int) -> Split:
        return self.beside[side](self.function).slope() * Split(side)

    def _round(self, slope: Split) -> float:
        try:
            return round_split(self.format, slope)
        except Unsigned:
            if self.last_try:
                return 0.0
            raise

    def one_sided_slope(self, side: int) -> float:
        """Rounded once. Raises `Undefined` if it is infinite, or there are no values that side."""
        return self._round(self._exact_slope(side))

    def pole_signs(self) -> set[int]:
        """The signs with which the function is shown to grow without bound beside the point."""
        signs = set()
        for side in (LEFT, RIGHT):
            with suppress(Undefined, Imprecise):
                series = self.beside[side](self.function)
                if series.is_above(CONSTANT):
                    signs.add(self.series.sign(series))
        return signs

    def slope(self) -> float:
        """σ′ by the conventions of docs/activations.md, rounded once."""
        slopes = []
        for side in self._sides_taken():
            try:
                slopes.append(self._exact_slope(side))
            except InfiniteSlope:
                raise
            except Undefined:  # the domain ends here
                continue
        if not slopes:
            raise Undefined
        return self._nearest_zero(slopes)

    def _nearest_zero(self, slopes: list[Split]) -> float:
        """Rounding keeps order, so the least of the rounded slopes is the rounded least."""
        finite, signs = [], set()
        for slope in slopes:
            rounded = self._round(slope)
            if math.isnan(rounded):  # an overflow, in a format without ∞
                signs.add(ball_sign(slope.whole()))
            else:
                signs.add(int(math.copysign(1, rounded)))
                finite.append(rounded)
        if len(signs) > 1:  # 0 lies between the two slopes
            return 0.0
        return min(finite, key=abs, default=math.nan)

    def _sides_taken(self) -> list[int]:
        """The one side with which every `where` at its edge puts x, or else both sides."""
        splits = Splits()
        splits.at(splits.rational(self.x))(self.function)
        inequalities = [part for part in splits.branches_at_zero if _is_inequality(part)]
        taken = [
            side
            for side in (LEFT, RIGHT)
            if all(self._picks_as_at_x(part, side) for part in inequalities)
        ]
        return taken or [LEFT, RIGHT]

    def _picks_as_at_x(self, branch: Expression, side: int) -> bool:
        """Whether the branch makes the same choice on that side of x as it does at x."""
        selector, below, at, above = branch.arguments
        try:
            sign = self.series.sign(self.beside[side](selector))
        except Undefined:
            return False
        return {-1: below, 0: at, 1: above}[sign] is at


def _is_inequality(branch: Expression) -> bool:
    _, below, at, above = branch.arguments
    return at is below or at is above
