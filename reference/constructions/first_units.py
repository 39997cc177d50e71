"""Searching for units of a first layer that tell neighbours apart, or that pass a gradient on.

No construction uses this search, so the conditions on σ are checked independently of them.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product

import numpy as np

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import add, multiply
from fpcheck.reference.arrays import Floats, Mask

LEAST_GAIN = 1 / 16

# From each x, a weight to try and the pre-activation that x should land on.
Candidate = Callable[[Floats], tuple[Floats, Floats]]
# Whether each unit (w, b) does its job at its x.
Test = Callable[[Floats, Floats, Floats], Mask]


def value_and_slope(
    activation: RoundedActivation, w: Floats, b: Floats, x: Floats | float
) -> Floats:
    """σ and σ′ of each unit (w, b) at x, as two rows. What cannot be decided is NaN."""
    fmt = activation.format
    return activation.entries(add(fmt, multiply(fmt, w, x), b)).numbers


def is_tame(activation: RoundedActivation, bound: float, w: Floats, b: Floats) -> Mask:
    """Whether σ and σ′ of a unit are finite at both ends of the domain, ±bound."""
    at_ends = [value_and_slope(activation, w, b, end) for end in (bound, -bound)]
    return np.asarray(np.isfinite(np.concatenate(at_ends)).all(axis=0))


def _first_that_works(
    activation: RoundedActivation,
    bound: float,
    x: Floats,
    candidates: Iterable[Candidate],
    works: Test,
) -> Floats:
    """For each x the first tame unit that works, as a row of w and a row of b. NaN if none does."""
    fmt = activation.format
    units = np.full((2, len(x)), np.nan)
    unserved = np.arange(len(x))
    for candidate in candidates:
        w, landing = map(fmt.round, candidate(x[unserved]))
        b = add(fmt, landing, -multiply(fmt, w, x[unserved]))
        good = np.isfinite(b) & works(w, b, x[unserved])
        good[good] = is_tame(activation, bound, w[good], b[good])
        units[:, unserved[good]] = w[good], b[good]
        unserved = unserved[~good]
        if not len(unserved):
            break
    return units


def _next_up(fmt: Format, x: Floats) -> Floats:
    return fmt.from_ordinals(fmt.ordinals(x) + 1)


def _steepest_tame_weight(activation: RoundedActivation, bound: float) -> float:
    fmt = activation.format
    powers = fmt.round(2.0 ** np.arange(fmt.emax, max(-5, fmt.emin), -1))
    tame = powers[is_tame(activation, bound, powers, np.zeros(len(powers)))]
    return float(tame[0]) if len(tame) else 1.0


def separating_units(activation: RoundedActivation, bound: float, x: Floats) -> Floats:
    """For each x a unit (w, b) whose value at x is not that at the next float, or NaN."""
    fmt = activation.format

    def widen_the_gap(x: Floats, offset: float, cap: float, sign: int) -> tuple[Floats, Floats]:
        """The weight, at most `cap`, makes the gap 2 wide. x lands `offset` such gaps from 0."""
        gap = _next_up(fmt, x) - x
        w = sign * 2 / np.maximum(gap, 2 / cap)
        return w, w * gap * offset

    def separates(w: Floats, b: Floats, x: Floats) -> Mask:
        here = value_and_slope(activation, w, b, x)[0]
        above = value_and_slope(activation, w, b, _next_up(fmt, x))[0]
        return np.asarray(np.isfinite(here) & np.isfinite(above) & (here != above))

    steepest = _steepest_tame_weight(activation, bound)
    offsets = 0, 2.0 ** (fmt.mantissa_bits - 1), 2.0**fmt.mantissa_bits
    caps = steepest, steepest / 2, steepest / 4
    candidates = [
        partial(widen_the_gap, offset=offset, cap=cap, sign=sign)
        for offset, cap, sign in product(offsets, caps, (1, -1))
    ]
    return _first_that_works(activation, bound, x, candidates, separates)


def delivering_units(activation: RoundedActivation, bound: float, x: Floats) -> Floats:
    """For each x a unit (w, b) with |σ′⊗w| ≥ LEAST_GAIN there, or NaN."""
    fmt = activation.format

    def the_same_everywhere(x: Floats, w: float, landing: float) -> tuple[Floats, Floats]:
        return np.full_like(x, w), np.full_like(x, landing)

    def delivers(w: Floats, b: Floats, x: Floats) -> Mask:
        gain = np.abs(multiply(fmt, value_and_slope(activation, w, b, x)[1], w))
        return np.asarray(np.isfinite(gain) & (gain >= LEAST_GAIN))

    # Under a large product, only a landing place as coarse as its ulp can be hit.
    coarse = 2.0 ** min(fmt.emax - 1, fmt.mantissa_bits)
    landings = 0, 1, -1, 2, -2, 4, -4, coarse, -coarse, bound / 2, -bound / 2
    candidates = [
        partial(the_same_everywhere, w=w, landing=landing)
        for w, landing in product((1, -1, 0.5, 0.25, 4, 16), landings)
    ]
    return _first_that_works(activation, bound, x, candidates, delivers)
