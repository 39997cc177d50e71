"""A search for witnesses of the paper's Conditions 2 and 3, which docs/audit.md states.

We have them second-hand, from a public reproduction of the authors' code. So they are shown beside
our own conditions, and are no results: they change neither the exit status nor a baseline.
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from fpcheck.audit.inputs import is_exhaustible
from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.activations.features import narrow
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.samples import with_neighbours
from fpcheck.reference.arrays import Floats, Mask

CONDITION_2, CONDITION_3 = "paper-condition-2", "paper-condition-3"

_PLAINEST_KEPT = 4  # of the candidates for δ₀, and of those for δ₁
_IN_THE_TAILS = (16, -16, 128, -128, 1024, -1024)
_MOST_SAMPLES = 2048  # in a format that is too wide to try every input

Outcome = Literal["met", "not-met", "not-found"]


class SlopePair(NamedTuple):
    """A witness of Condition 2, with σ and σ′ at both floats. Each η is the least allowed."""

    delta_0: float
    delta_1: float
    value_0: float
    value_1: float
    slope_0: float
    slope_1: float
    k: int
    eta_0: int
    eta_1: int
    eta_2: int


class SlopedPoint(NamedTuple):
    """A witness of Condition 3. `bound` is the largest |σ| at x and at the floats beside it."""

    x: float
    slope: float
    bound: float


Witness = SlopePair | SlopedPoint


class PaperCondition(NamedTuple):
    """Without a witness, it is "not-met" if every float was tried, and otherwise "not-found"."""

    statement: str
    outcome: Outcome
    inputs: int
    witness: Witness | None


def search_paper_conditions(activation: RoundedActivation, samples: Floats) -> list[PaperCondition]:
    """Conditions 2 and 3. `samples` are ascending inputs, and up to 16 bits all of them."""
    return [
        _search(CONDITION_2, _slope_pair, activation, samples),
        _search(CONDITION_3, _sloped_point, activation, samples),
    ]


def _search(
    statement: str,
    find: Callable[[RoundedActivation, Floats], Witness | None],
    activation: RoundedActivation,
    samples: Floats,
) -> PaperCondition:
    for x in _inputs_to_try(activation, samples):
        witness = find(activation, x)
        if witness is not None:
            return PaperCondition(statement, outcome="met", inputs=len(x), witness=witness)
    outcome: Outcome = "not-found"
    if is_exhaustible(activation.format) and (activation.entries(x).status != Status.UNKNOWN).all():
        outcome = "not-met"
    return PaperCondition(statement, outcome=outcome, inputs=len(x), witness=None)


def _inputs_to_try(activation: RoundedActivation, samples: Floats) -> Iterator[Floats]:
    """Plain numbers, which make a witness easy to read, and then all that can be afforded."""
    fmt = activation.format
    sixteenths = sorted(range(-64, 65), key=lambda n: (-math.gcd(n, 16), abs(n), -n))
    plain = fmt.round([*(n / 16 for n in sixteenths), *_IN_THE_TAILS]) + 0.0
    plain = np.array(list(dict.fromkeys(plain[np.isfinite(plain)].tolist())))
    yield plain
    x = samples
    if not is_exhaustible(fmt):  # a slope that is a power of two lies where its exponent changes
        starts = np.union1d(samples[:: 1 + len(samples) // _MOST_SAMPLES], plain)
        x, _ = narrow(fmt, starts, partial(_exponent_of_slope, activation))
    yield x[np.argsort(np.abs(x), kind="stable")]


def _exponent_of_slope(activation: RoundedActivation, x: Floats) -> Floats:
    """It changes wherever |σ′| reaches a power of two from 2^-M to 1."""
    _, slopes = activation.entries(x).numbers
    least = 2.0 ** (-activation.format.mantissa_bits - 1)
    return np.asarray(np.frexp(np.clip(np.abs(slopes), least, 1))[1], np.float64)


def _slope_pair(activation: RoundedActivation, x: Floats) -> SlopePair | None:
    """A pair among `x`, if there is one. A larger η only asks more, so the least are enough."""
    fmt = activation.format
    values, slopes = activation.entries(x).numbers + 0.0
    for k in range(0, -min(fmt.mantissa_bits, fmt.emax) - 1, -1):
        least, most = 2.0 ** (fmt.emin + k), 2.0 ** (fmt.emax + k)
        is_small_enough = np.abs(values) <= most
        steep = _candidates(values, is_small_enough & (np.abs(slopes) == 2.0**k), least)
        gentle = _candidates(values, is_small_enough & (np.abs(slopes) <= 2.0 ** (k - 1)), least)
        for one, zero in product(steep, gentle):
            if _values_suit(fmt, float(values[zero]), float(values[one]), least):
                return SlopePair(
                    delta_0=float(x[zero]),
                    delta_1=float(x[one]),
                    value_0=float(values[zero]),
                    value_1=float(values[one]),
                    slope_0=float(slopes[zero]),
                    slope_1=float(slopes[one]),
                    k=k,
                    eta_0=1,
                    eta_1=-k,
                    eta_2=k,
                )
    return None


def _values_suit(fmt: Format, first: float, second: float, least: float) -> bool:
    difference = abs(Fraction(first) - Fraction(second))
    return 0 < difference <= 2**fmt.emax and max(abs(first), abs(second)) >= least


def _candidates(values: Floats, is_allowed: Mask, least: float) -> list[int]:
    """The first few allowed places, and enough others that no suitable pair is lost.

    A value can give way to a smaller one of the same sign, on the same side of `least`, unless that
    equals its partner. So the two smallest of each such class stand for all of it.
    """
    chosen: list[int] = np.flatnonzero(is_allowed)[:_PLAINEST_KEPT].tolist()
    is_negative, is_large = values < 0, np.abs(values) >= least
    for negative, large in product((False, True), repeat=2):
        places = np.flatnonzero(is_allowed & (is_negative == negative) & (is_large == large))
        _, by_size = np.unique(np.abs(values[places]), return_index=True)
        chosen += places[by_size[:2]].tolist()
    return chosen


def _sloped_point(activation: RoundedActivation, x: Floats) -> SlopedPoint | None:
    """The first of `x` that serves. A float's mantissa is even if its ordinal is, as that of 0."""
    fmt = activation.format
    even = x[fmt.ordinals(x) % 2 == 0]
    _, slopes = activation.entries(even).numbers
    values_nearby, _ = activation.entries(with_neighbours(fmt, even, 1)).numbers
    bounds = np.abs(values_nearby).reshape(-1, 3).max(axis=1)
    is_steep = np.isfinite(slopes) & (np.abs(slopes) >= 2.0**-fmt.mantissa_bits)
    serving = np.flatnonzero(is_steep & np.isfinite(bounds))
    if not len(serving):
        return None
    first = serving[0]
    return SlopedPoint(x=float(even[first]), slope=float(slopes[first]), bound=float(bounds[first]))
