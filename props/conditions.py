"""The three conditions on σ, in our own wording. docs/audit.md states them in full.

A condition is refuted only where that makes Theorem 3.1 impossible. A search that merely fails
raises `NotCovered`.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from fpcheck.harness.claims import Refuted, statement
from fpcheck.props import gadgets
from fpcheck.reference import NotCovered, RoundedActivation, input_bound, upstream_bound
from fpcheck.reference.activations.features import is_constant
from fpcheck.reference.arithmetic.operations import add, multiply
from fpcheck.reference.arrays import Floats, Mask, as_floats
from fpcheck.reference.constructions.flat_tail.gradients import MAX_CARRIERS
from fpcheck.reference.constructions.flat_tail.support import orientation


def _unit(activation: RoundedActivation, w: Floats, b: Floats, x: Floats | float) -> Floats:
    """σ and σ′ of a first-layer unit at x. What cannot be decided is NaN."""
    fmt = activation.format
    return activation.entries(add(fmt, multiply(fmt, w, x), b)).numbers


def _is_tame(activation: RoundedActivation, w: Floats, b: Floats) -> Mask:
    """Whether σ and σ′ of a unit are finite at both ends of X."""
    ends = (_unit(activation, w, b, side * input_bound(activation)) for side in (1, -1))
    return np.asarray(np.isfinite(np.concatenate(list(ends))).all(axis=0))


def _first_units(
    activation: RoundedActivation,
    x: Floats,
    candidates: Sequence[Callable[[Floats], tuple[Floats, Floats]]],
    works: Callable[[Floats, Floats, Floats], Mask],
) -> Floats:
    """For each x the first tame (w, b) that works, or NaN. A candidate is w and where x lands."""
    fmt, units = activation.format, np.full((2, len(x)), np.nan)
    left = np.arange(len(x))
    for candidate in candidates:
        w, landing = (fmt.round(it) for it in candidate(x[left]))
        b = add(fmt, landing, -multiply(fmt, w, x[left]))
        good = np.isfinite(b) & works(w, b, x[left])
        good[good] = _is_tame(activation, w[good], b[good])
        units[:, left[good]], left = (w[good], b[good]), left[~good]
        if not len(left):
            break
    return units


def separating_units(activation: RoundedActivation, x: Floats) -> Floats:
    """For each x a unit (w, b) whose value at x is not that at the next float, or NaN."""
    fmt = activation.format
    powers = fmt.round(2.0 ** np.arange(fmt.emax, max(-5, fmt.emin), -1))
    steepest = np.append(powers[_is_tame(activation, powers, np.zeros(len(powers)))], 1.0)[0]

    def above(x: Floats) -> Floats:
        return fmt.from_ordinals(fmt.ordinals(x) + 1)

    def candidate(cap: float, offset: float, sign: int) -> Callable[..., tuple[Floats, Floats]]:
        def choose(x: Floats) -> tuple[Floats, Floats]:
            gap = above(x) - x
            w = sign * 2 / np.maximum(gap, 2 / cap)
            return w, w * gap * offset

        return choose

    def separates(w: Floats, b: Floats, x: Floats) -> Mask:
        values = np.array([_unit(activation, w, b, it)[0] for it in (x, above(x))])
        return np.asarray(np.isfinite(values).all(axis=0) & (values[0] != values[1]))

    offsets = 0, 2.0 ** (fmt.mantissa_bits - 1), 2.0**fmt.mantissa_bits
    choices = product(offsets, (steepest, steepest / 2, steepest / 4), (1, -1))
    return _first_units(activation, x, [candidate(c, o, s) for o, c, s in choices], separates)


def delivering_units(activation: RoundedActivation, x: Floats) -> Floats:
    """For each x a unit (w, b) with |σ′⊗w| ≥ 1/16 there, or NaN."""

    def candidate(w: float, landing: float) -> Callable[..., tuple[Floats, Floats]]:
        return lambda x: (np.full_like(x, w), np.full_like(x, landing))

    def delivers(w: Floats, b: Floats, x: Floats) -> Mask:
        gain = np.abs(multiply(activation.format, _unit(activation, w, b, x)[1], w))
        return np.asarray(np.isfinite(gain) & (gain >= 1 / MAX_CARRIERS))

    # Under a large product, only a landing place as coarse as its ulp can be hit.
    coarse = 2.0 ** min(activation.format.emax - 1, activation.format.mantissa_bits)
    landings = 0, 1, -1, 2, -2, 4, -4, coarse, -coarse, input_bound(activation) / 2
    choices = product((1, -1, 0.5, 0.25, 4, 16), (*landings, -landings[-1]))
    return _first_units(activation, x, [candidate(*it) for it in choices], delivers)


def _require_found(units: Floats, x: Floats, failure: str) -> int:
    missing = x[np.isnan(units[0])]
    if len(missing):
        raise NotCovered(failure.format(repr(float(missing[np.abs(missing).argmin()]))))
    return len(x)


@statement("condition-separation")
def separation(activation: RoundedActivation, x: Sequence[float] | Floats) -> int:
    """Some tame first-layer unit tells each x from the next float.

    No weight takes ω past Ω⊗ω, and that moves no bias beyond `reach`. If σ is constant up to there,
    no unit tells 0 from ω.
    """
    fmt = activation.format
    nudge = float(multiply(fmt, fmt.largest, fmt.smallest))
    reach = 2.0 ** (math.frexp(nudge)[1] + fmt.mantissa_bits + 1)
    if is_constant(activation, 0, reach):
        b = fmt.from_ordinals(np.linspace(-1, 1, 4097) * (fmt.largest_ordinal * (1 - 2**-50)))
        for w in (np.full_like(b, fmt.largest), np.full_like(b, -fmt.largest)):
            at_zero, beside = (_unit(activation, w, b, it)[0] for it in (0.0, fmt.smallest))
            if ((at_zero < beside) | (at_zero > beside)).any():
                raise NotCovered("the witness that no unit tells 0 from ω does not replay")
        raise Refuted(
            f"no first-layer unit tells 0 from ω: σ is constant on [-{reach:g}, {reach:g}]",
            x=[0.0, fmt.smallest],
        )
    points = as_floats(x)
    units = separating_units(activation, points)
    return _require_found(units, points, "no unit was found that tells {} from the next float")


@statement("condition-gain")
def gain(activation: RoundedActivation, x: Sequence[float] | Floats, h: Sequence[float]) -> int:
    """σ has the shape that the gates need at each x, and three units take each h to the pivot."""
    fmt = activation.format
    if is_constant(activation, 1, math.inf):
        raise Refuted(
            f"σ′ is {activation.at(0.0).slope:g} everywhere, so no gradient depends on x",
            x=[0.0, fmt.smallest],
        )
    upright, bound = orientation(activation).image(), upstream_bound(activation)
    try:
        return gadgets.flat_tail(upright, x) + sum(gadgets.transfer(upright, it, bound) for it in h)
    except Refuted as failure:
        raise NotCovered(f"σ has not the shape that the construction needs: {failure}") from None


@statement("condition-delivery")
def delivery(activation: RoundedActivation, x: Sequence[float] | Floats) -> int:
    """At each x some tame first-layer unit passes on at least 1/16 of a gradient."""
    if is_constant(activation, 1, math.inf) and activation.at(0.0).slope == 0:
        raise Refuted("σ′ is 0 everywhere, so every gradient is 0", x=0.0, g=1.0)
    points = as_floats(x)
    units = delivering_units(activation, points)
    return _require_found(units, points, "no unit was found that has a slope at {}")
