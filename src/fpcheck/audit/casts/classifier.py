"""Naming each wrong result of a cast. Every array here has one row for each block."""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.casts.lookalikes import Lookalike, is_flushed
from fpcheck.audit.casts.request import Cast
from fpcheck.reference.arrays import Floats, Mask, same_bits

_KIND_OF_MODE = {"toward-zero": "truncation", "nearest-away": "ties-away"}
# As powers of two times the right scale. The last turns every element into 0.
_SHIFTS_OF_A_SCALE = (*sorted([*range(-16, 0), *range(1, 17)], key=abs), 64)


class Results(NamedTuple):
    """`scales` are the right ones, and `kernel_scales` those of the kernel's lookalike."""

    x: Floats
    got: Floats
    expected: Floats
    scales: Floats
    kernel_scales: Floats


def classify(cast: Cast, lookalike: Lookalike, results: Results) -> dict[str, Mask]:
    """Give each result that differs exactly one kind."""
    is_left = ~same_bits(results.got, results.expected)
    kinds = {}
    for kind, fits in _fitting_kinds(cast, lookalike, results).items():
        kinds[kind] = fits & is_left
        is_left &= ~fits
    return kinds


def _fitting_kinds(cast: Cast, lookalike: Lookalike, results: Results) -> dict[str, Mask]:
    """The results that each kind would explain, the most telling kind first."""
    x, got, expected, scales, kernel_scales = results
    largest = cast.output.largest * scales
    is_beyond = np.abs(x) > largest
    is_as_lookalike = lookalike.gives(cast, x, kernel_scales, got)
    must_stop = np.isfinite(expected) & (cast.saturates or not cast.rounding.startswith("nearest"))
    saturated = ~np.isfinite(expected) & (got == np.copysign(largest, x))
    flushed = is_flushed(cast, x, got, scales)
    wrong_tie = _is_wrong_tie(cast, x / scales, got / scales)
    # These faults can look like saturation, or like another scale. So those two are named only if
    # some result has no such cause.
    has_cause = is_as_lookalike | flushed | wrong_tie

    kinds = _remarks(cast, results)
    kinds["lost-nan"] = np.isnan(x)
    if cast.blocks:
        kinds["partial-nan-block"] = np.isnan(scales)
        kinds["wrong-block-scale"] = np.where(
            is_as_lookalike,
            _is_due_to_scale(cast, lookalike, results),
            _has_other_scale(cast, lookalike, results, has_cause),
        )
    return kinds | {
        "saturation": saturated & (saturated & ~has_cause).any(),
        _kind_of_rounding(lookalike): is_as_lookalike,
        "no-saturation": is_beyond & must_stop & ~(np.abs(got) <= largest),
        "flushed-subnormal": flushed,
        "overflow": np.isfinite(expected) & _is_overflow(cast, x, got, largest),
        "nan": np.isnan(got),
        "not-in-format": ~cast.format_of_results.contains(got),
        "wrong-sign": np.sign(got) * np.sign(x) < 0,
        "wrong-tie": wrong_tie,
        "wrong-value": np.ones(x.shape, np.bool_),
    }


def _remarks(cast: Cast, results: Results) -> dict[str, Mask]:
    x, got = results.x, results.got
    is_open = cast.leaves_open(x.ravel()).reshape(x.shape)
    kinds = {"sign-of-zero": got == results.expected}
    if not cast.output.is_signed:
        kinds["non-positive-input"] = is_open
    keeps_infinity = np.isinf(x) & same_bits(got, cast.output.round(x))
    return kinds | {"non-finite-input": is_open | keeps_infinity}


def _kind_of_rounding(lookalike: Lookalike) -> str:
    if lookalike.middle is not None:
        return "double-rounding"
    return _KIND_OF_MODE.get(lookalike.rounding, "other-rounding-mode")


def _is_overflow(cast: Cast, x: Floats, got: Floats, largest: Floats) -> Mask:
    """A format without ∞ overflows to NaN, which is taken for that in its top binade."""
    if cast.output.has_infinity:
        return np.isinf(got)
    return np.asarray(np.isinf(got) | (np.isnan(got) & (np.abs(x) > largest / 2)))


def _is_wrong_tie(cast: Cast, x: Floats, got: Floats) -> Mask:
    """Where x is a tie, and the result is one of its two neighbours."""
    output = cast.output
    past_the_largest = output.largest + output.ulp(output.largest)
    inner = output.round(np.abs(x), "down")
    outer = np.fmin(output.round(np.abs(x), "up"), past_the_largest)
    is_tie = (inner < outer) & (np.abs(x) - inner == outer - np.abs(x))
    return np.asarray(is_tie & ((np.abs(got) == inner) | (np.abs(got) == outer)))


# Block scales.


def _is_due_to_scale(cast: Cast, lookalike: Lookalike, results: Results) -> Mask:
    """Where the kernel's way of rounding would give another result with the right scale."""
    if lookalike.middle is not None:
        return np.zeros(results.x.shape, np.bool_)  # the first rounding is then the cause
    return ~lookalike.gives(cast, results.x, results.scales, results.got)


def _has_other_scale(cast: Cast, lookalike: Lookalike, results: Results, has_cause: Mask) -> Mask:
    """The blocks that are right but for a scale that follows no rule."""
    x, got = results.x, results.got
    is_other = ~np.isnan(fitting_scales(cast, lookalike, x, got, results.scales[:, 0]))
    is_other |= _is_scaled_to_the_largest(cast, x, got)
    lacks_cause = ((got != results.expected) & ~has_cause).any(axis=1)
    return np.asarray(is_other[:, None] & (is_other & lacks_cause).any())


def fitting_scales(
    cast: Cast, lookalike: Lookalike, x: Floats, got: Floats, right_scales: Floats
) -> Floats:
    """For each block, the nearest other power of two that gives all its results, or NaN."""
    found = np.full(len(x), np.nan)
    is_right = lookalike.gives(cast, x, right_scales[:, None], got).all(axis=1)
    rows = np.flatnonzero(~is_right)
    for shift in _SHIFTS_OF_A_SCALE:
        scales = np.ldexp(right_scales[rows], shift)
        fits = lookalike.gives(cast, x[rows], scales[:, None], got[rows]).all(axis=1)
        found[rows[fits]] = scales[fits]
        rows = rows[~fits]
    return found


def _is_scaled_to_the_largest(cast: Cast, x: Floats, got: Floats) -> Mask:
    """The blocks whose scale is no power of two, but turns their leader into the largest element.

    The kernel has rounded that scale and its products, so each result is only near an element.
    """
    scales = np.abs(x).max(axis=1, keepdims=True) / cast.output.largest
    elements = got / scales
    is_near = np.isclose(elements, cast.round_element(elements, "nearest-even"), rtol=2**-6, atol=0)
    reaches_largest = np.isclose(np.abs(elements).max(axis=1), cast.output.largest, rtol=2**-6)
    is_off_the_grid = ~cast.format_of_results.contains(got).all(axis=1)
    return np.asarray(is_near.all(axis=1) & reaches_largest & is_off_the_grid)
