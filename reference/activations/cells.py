"""Bounds on the rounded σ and σ′ over any range of a format's values, in two look-ups.

The values are cut into about a thousand *cells*, which are narrowest where activations bend. Up to
16 bits a cell's extremes are read off the table. Past that, the formula is enclosed over the cell,
and the ends are rounded: rounding is monotone, so they bound every entry between.
"""

import math
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations import closed_forms
from fpcheck.reference.activations.enclosures import ball, round_enclosure, working_precision
from fpcheck.reference.activations.expressions import Imprecise
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS, RoundedActivation
from fpcheck.reference.activations.spans import Span, Spans
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats

_TABULATED_CELLS = 2**12  # of each sign, at most
_COARSE_CELLS = 2**7  # of each sign, about
_BENDING_EXPONENTS = range(-4, 12)
_CELLS_IN_A_BENDING_BINADE = 8
_PRECISION = 128  # bits

_UNKNOWN = math.inf, math.inf, math.inf, 1.0, 1.0


class Cells(NamedTuple):
    """`firsts` has the least value of each cell, ascending from -∞, which is a cell, as +∞ is.

    `maxima[k, i]` holds five maxima over the 2^k cells from cell i: of -σ, σ and |σ′|, and of
    whether σ′ may be without and with a sign bit. Where σ or σ′ may not be finite, |σ′| is ∞.
    """

    firsts: Floats
    maxima: Floats


def _least_sizes(fmt: Format) -> Floats:
    """The least value of each cell above 0. The cells below 0 are their mirror images."""
    if fmt.bits <= MAX_TABLE_BITS:
        step = max(2 ** (fmt.bits - 1) // _TABULATED_CELLS, 1)
        return fmt.from_ordinals([*range(1, step), *range(step, fmt.largest_ordinal + 1, step)])
    exponents = range(fmt.emin - fmt.mantissa_bits, fmt.emax + 1)
    coarse = np.ldexp(1.0, exponents[:: max(len(exponents) // _COARSE_CELLS, 1)])
    mantissas = np.linspace(1, 2, _CELLS_IN_A_BENDING_BINADE + 1)
    fine = fmt.round(np.outer(np.ldexp(1.0, _BENDING_EXPONENTS), mantissas).ravel())
    return np.union1d(coarse, fine[(fine > 0) & (fine <= fmt.largest)])


def _maxima_at(activation: RoundedActivation, x: Floats) -> Floats:
    """The five numbers at each of some values. An entry that cannot be decided is NaN."""
    value, slope = activation.entries(x).numbers
    is_signed = np.signbit(slope)
    return np.stack([-value, value, np.abs(slope), ~is_signed, is_signed], axis=1)


def _maxima_over(activation: RoundedActivation, spans: Spans, first: float, last: float) -> Floats:
    """Bounds on the five numbers over a range, unless it raises `Imprecise`."""
    fmt, definition = activation.format, activation.definition
    enclose = spans.at(Span(ball(first), ball(last)))
    value, slope = enclose(definition.value), enclose(definition.slope)
    least_value, most_value, least_slope, most_slope = (
        round_enclosure(fmt, end) for end in (value.low, value.high, slope.low, slope.high)
    )
    slope_size = np.maximum(abs(least_slope), abs(most_slope))
    # A negative slope that underflows counts as of either sign, as `round_at` may not show it.
    may_be_unsigned, may_be_signed = not most_slope < 0, slope.low < 0
    if last <= closed_forms.LEFT_TAIL and closed_forms.has_closed_form(activation):
        may_be_signed = math.copysign(1, activation.at(closed_forms.LEFT_TAIL).slope) < 0
        may_be_unsigned = not may_be_signed
    return np.array([-least_value, most_value, slope_size, may_be_unsigned, may_be_signed])


def _maxima_of_cell(
    activation: RoundedActivation, spans: Spans, first: float, last: float
) -> Floats:
    """A kink is usually at a round number, which is the end of its cell that is nearer to 0."""
    fmt = activation.format
    if first == last:
        return np.asarray(_maxima_at(activation, np.array([first]))[0])
    with suppress(Imprecise):
        return _maxima_over(activation, spans, first, last)
    with suppress(Imprecise):
        if first > 0:
            end, others = first, _maxima_over(activation, spans, fmt.next_up(first), last)
        else:
            end, others = last, _maxima_over(activation, spans, first, fmt.next_down(last))
        return np.maximum(_maxima_of_cell(activation, spans, end, end), others)
    return np.array(_UNKNOWN)


def _maxima_of_finite_cells(activation: RoundedActivation, firsts: Floats, lasts: Floats) -> Floats:
    if activation.format.bits <= MAX_TABLE_BITS:
        x = activation.format.values()
        return np.maximum.reduceat(_maxima_at(activation, x), np.searchsorted(x, firsts))
    spans, ranges = Spans(), zip(firsts.tolist(), lasts.tolist(), strict=True)
    with working_precision(_PRECISION):
        return np.array([_maxima_of_cell(activation, spans, *ends) for ends in ranges])


@lru_cache(maxsize=16)
def cells_of(activation: RoundedActivation) -> Cells:
    fmt = activation.format
    least = _least_sizes(fmt)
    most = np.append(fmt.from_ordinals(fmt.ordinals(least[1:]) - 1), fmt.largest)
    firsts = np.concatenate([-most[::-1], [0.0], least])
    finite = _maxima_of_finite_cells(activation, firsts, -firsts[::-1] + 0.0)
    below = above = np.array(_UNKNOWN)
    if fmt.has_infinity:
        below, above = _maxima_at(activation, np.array([-np.inf, np.inf]))
    windows = np.vstack([below, finite, above])
    windows[~np.isfinite(windows).all(axis=1)] = _UNKNOWN
    maxima = np.empty((len(windows).bit_length(), *windows.shape))
    for k in range(len(maxima)):
        maxima[k] = windows
        width = 1 << k
        windows[:-width] = np.maximum(windows[:-width], windows[width:])
    return Cells(firsts=np.concatenate([[-np.inf], firsts, [np.inf]]), maxima=maxima)
