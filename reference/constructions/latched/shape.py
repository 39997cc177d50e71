"""Samples of σ, and what can be read straight off them."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.constructions.weights import QUARTERS, solve

Candidate = TypeVar("Candidate")

_SLACK_AT_A_CREST = 1.25  # where |σ| turns back, its maximum may lie between two samples


class Point(NamedTuple):
    """A pre-activation, with σ and σ′ there."""

    pre: float
    value: float
    slope: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and math.isfinite(self.slope)


class Shape:
    """σ on ascending samples. `central` are the finite points from -4 to 4, the plainest first."""

    def __init__(self, activation: RoundedActivation) -> None:
        self.activation, self.format = activation, activation.format
        self.samples = _samples(self.format)
        self.values, slopes = activation.entries(self.samples).numbers
        self._sizes = _sizes_with_slack(self.values, slopes)
        sixteenths = sorted(range(-64, 65), key=lambda k: (-math.gcd(k, 16), abs(k), -k))
        self.central = self.finite_points([k / 16 for k in sixteenths])

    def at(self, pre: float) -> Point:
        value, slope = self.activation.at(pre)
        return Point(pre=pre, value=value, slope=slope)

    def finite_points(self, wanted: Sequence[float]) -> list[Point]:
        """The points nearest to these pre-activations, less those where anything is not finite."""
        pres = dict.fromkeys(self.format.round(wanted).tolist())
        points = [self.at(pre) for pre in pres if math.isfinite(pre)]
        return [point for point in points if point.is_finite]

    def peak(self, low: float, high: float) -> float:
        """A bound on |σ| from `low` to `high`. It is ∞ unless σ and σ′ are finite there."""
        ends = self.at(low), self.at(high)
        if not (math.isfinite(low) and math.isfinite(high) and all(end.is_finite for end in ends)):
            return math.inf
        inside = self._sizes[(low <= self.samples) & (self.samples <= high)]
        return max(float(inside.max(initial=0.0)), *(abs(end.value) for end in ends))


def _samples(fmt: Format) -> Floats:
    """Close together where activations bend, and spread over the binades elsewhere."""
    central = np.arange(129) / 16
    nearby = np.outer(2.0 ** np.arange(-12, 13), QUARTERS).ravel()
    exponents = np.linspace(fmt.emin - fmt.mantissa_bits, fmt.emax, 48).round()
    sizes = fmt.round(np.concatenate([central, nearby, 2.0**exponents, [fmt.largest]]))
    sizes = sizes[np.isfinite(sizes)]
    return np.union1d(-sizes, sizes) + 0.0


def _sizes_with_slack(values: Floats, slopes: Floats) -> Floats:
    sizes = np.where(np.isfinite(values) & np.isfinite(slopes), np.abs(values), np.inf)
    is_crest = np.zeros(len(sizes), dtype=bool)
    is_crest[1:-1] = (sizes[1:-1] >= sizes[:-2]) & (sizes[1:-1] >= sizes[2:])
    with np.errstate(over="ignore"):
        return np.where(is_crest, sizes * _SLACK_AT_A_CREST, sizes)


@lru_cache(maxsize=2**12)
def reciprocal(fmt: Format, slope: float) -> float | None:
    """A weight r with r ⊗ slope = 1. Most slopes have one, and every power of two does.

    A unit with that slope, read with that weight, passes a power of two backward unchanged.
    """
    if slope == 0 or not math.isfinite(slope):
        return None
    return solve(fmt, slope, 1.0)


def first_good(candidates: Sequence[Candidate], merit: Callable[[Candidate], float]) -> Candidate:
    """The first candidate that is nearly as good as the best, so that plain numbers win."""
    best = max(map(merit, candidates))
    return next(candidate for candidate in candidates if merit(candidate) >= 0.75 * best)
