"""Where an activation changes character: its kinks, its poles, and ranges where it is constant."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.activations.expressions import ZERO, Expression, node, parts
from fpcheck.reference.activations.intervals import enclose, round_ranges
from fpcheck.reference.activations.pointwise import one_sided_slopes, sign_at
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS, RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers, same_bits

MOST_FOLLOWED = 64  # changes of one kind, and denominators of one formula
_CUTS = 16  # of a range, in each round of a search
_MOST_RANGES = 4096  # that `is_constant` keeps open before it gives up


class Kink(NamedTuple):
    """A point at which σ′ is a convention, and the slopes on its two sides."""

    x: float
    slope: float
    left: float
    right: float


def between(first: Integers, last: Integers) -> Integers:
    """A few evenly spread ordinals from each `first` up to its `last`."""
    step = np.maximum(last // _CUTS - first // _CUTS, 1)
    places = first[:, None] + step[:, None] * np.arange(_CUTS)
    return np.unique(np.minimum(places, last[:, None]))


def narrow(fmt: Format, x: Floats, label: Callable[[Floats], Any]) -> tuple[Floats, Floats]:
    """Add points to ascending `x` until the label changes between neighbours of the format.

    The changes nearest to 0 are followed. Returns all points, and their labels.
    """
    ordinals = fmt.ordinals(x)
    labels = np.asarray(label(x), dtype=np.float64)
    for _ in range(fmt.bits):
        changes = np.flatnonzero(~same_bits(labels[1:], labels[:-1]))
        followed = changes[np.argsort(np.abs(ordinals[changes]))[:MOST_FOLLOWED]]
        fresh = np.setdiff1d(between(ordinals[followed], ordinals[followed + 1]), ordinals)
        if not len(fresh):
            break
        positions = np.searchsorted(ordinals, fresh)
        ordinals = np.insert(ordinals, positions, fresh)
        labels = np.insert(labels, positions, label(fmt.from_ordinals(fresh)))
    return fmt.from_ordinals(ordinals), labels


def _signs(expression: Expression, x: Floats) -> Floats:
    """-1, 0, 1 or NaN at each x. Intervals decide most, and balls the rest."""
    undecided = np.inf
    signs = np.full(len(x), undecided)
    for _, group, interval in enclose([expression], x, x):
        cases = [interval.low > 0, interval.high < 0, interval.is_zero]
        signs[group] = np.select(cases, [1, -1, 0], undecided)
    for place in np.flatnonzero(signs == undecided).tolist():
        signs[place] = sign_at(expression, float(x[place]))
    return signs


def declared_points(activation: RoundedActivation) -> tuple[list[float], list[float]]:
    """The values of the format at which σ is declared, and those at which σ′ is."""
    definition, fmt = activation.definition, activation.format
    values, slopes = (
        sorted(float(point) for point in points if fmt.round_exact(point) == point)
        for points in (definition.declared_values, definition.declared_slopes)
    )
    return values, slopes


def kinks(activation: RoundedActivation, x: Floats) -> list[Kink]:
    """The kinks that are values of the format, found from the ascending samples `x`."""
    definition, fmt = activation.definition, activation.format
    _, declared_slopes = declared_points(activation)
    candidates = set(declared_slopes)
    for selector in _selectors(definition.plain):
        candidates.update(_ends_of_zeros(selector, fmt, x))
    points = np.array(sorted(candidates))
    _, slopes = activation.entries(points).numbers
    found = []
    for point, slope in zip(points.tolist(), slopes, strict=True):
        left, right = one_sided_slopes(definition, point, fmt)
        is_smooth = slope == left == right
        if not (is_smooth or math.isnan(slope)):
            found.append(Kink(x=point, slope=slope, left=left, right=right))
    return found


def _selectors(expression: Expression) -> set[Expression]:
    """The parts at whose zeros the expression may have a kink."""
    selections = [part for part in parts(expression) if part.op in ("branch", "corner", "sqrt")]
    return {part.arguments[0] for part in selections if part.arguments[0].varies}


def _ends_of_zeros(expression: Expression, fmt: Format, x: Floats) -> list[float]:
    """The values at which the expression is 0, and beside which it is not."""
    points, signs = narrow(fmt, x, partial(_signs, expression))
    padded = np.pad(signs, 1)
    before, after = padded[:-2], padded[2:]
    ends = points[(signs == 0) & ((before != 0) | (after != 0))]
    return sorted(ends.tolist(), key=abs)[:MOST_FOLLOWED]


def _varying_factors(product: Expression) -> list[Expression]:
    """The distinct factors of a product that depend on x."""
    factors = []
    pending, seen = [product], set()
    while pending:
        part = pending.pop()
        if part in seen:
            continue
        seen.add(part)
        if part.op in ("multiply", "negate"):
            pending += part.arguments
        elif part.varies:
            factors.append(part)
    return factors


def _only_where_chosen(selection: Expression, choice: int, expression: Expression) -> Expression:
    """`expression` where the selection takes its argument number `choice`, and 0 elsewhere."""
    arguments = [selection.arguments[0]] + [ZERO] * (len(selection.arguments) - 1)
    arguments[choice] = expression
    return node(selection.op, *arguments)


def _denominators(expression: Expression) -> list[Expression]:
    """The factors that are divided by, each made 0 wherever its branch is not taken."""

    @cache
    def within(part: Expression) -> list[Expression]:
        found = _varying_factors(part.arguments[0]) if part.op == "reciprocal" else []
        for place, argument in enumerate(part.arguments):
            if part.op in ("branch", "corner") and place > 0:
                found += [_only_where_chosen(part, place, factor) for factor in within(argument)]
            else:
                found += within(argument)
        return list(dict.fromkeys(found))[:MOST_FOLLOWED]

    return within(expression)


def poles(activation: RoundedActivation, x: Floats) -> list[tuple[float, float]]:
    """Pairs of inputs between which a denominator passes through 0."""
    found: set[tuple[float, float]] = set()
    for denominator in _denominators(activation.definition.plain):
        points, signs = narrow(activation.format, x, partial(_signs, denominator))
        crossings = np.flatnonzero(signs[:-1] * signs[1:] < 0)
        found.update(zip(points[crossings].tolist(), points[crossings + 1].tolist(), strict=True))
    return sorted(found, key=lambda pair: abs(pair[0]))[:MOST_FOLLOWED]


def is_constant(activation: RoundedActivation, order: int, bound: float) -> bool:
    """Whether σ (order 0) or σ′ (1) is shown to be one number on all of [-bound, bound]."""
    fmt = activation.format
    if bound <= fmt.largest:
        ends = np.array([-bound, 0.0, bound])
    else:
        ends = fmt.round([-math.inf, 0.0, math.inf])
    below, level, above = activation.entries(ends).numbers[order]
    if math.isnan(level) or not all(end == level or math.isnan(end) for end in (below, above)):
        return False
    if fmt.bits <= MAX_TABLE_BITS:
        return bool((activation.entries(fmt.values(-bound, bound)).numbers[order] == level).all())
    return _is_level_by_intervals(activation, order, bound, level)


def _is_level_by_intervals(
    activation: RoundedActivation, order: int, bound: float, level: float
) -> bool:
    """Cut [-bound, bound] into ever smaller ranges, until each is shown to round to `level`."""
    fmt, definition = activation.format, activation.definition
    expression = definition.slope if order == 1 else definition.value
    # The open ranges go from each ordinal in `first` to the one in `last`.
    first, last = (np.array([end]) for end in fmt.ordinal_range(-bound, bound))
    while 0 < len(first) <= _MOST_RANGES:
        cuts = np.union1d(between(first, last), last)
        if (activation.entries(fmt.from_ordinals(cuts)).numbers[order] != level).any():
            return False
        starts, stops = cuts[:-1], cuts[1:]
        has_values_inside = stops - 1 > starts
        is_already_shown = np.isin(starts, last[~np.isin(last, first)])  # a gap between open ranges
        is_open = has_values_inside & ~is_already_shown
        first, last = starts[is_open], stops[is_open]
        low, high = fmt.from_ordinals(first), fmt.from_ordinals(last)
        (rounded,) = round_ranges([expression], low, high, fmt)
        first, last = first[rounded != level], last[rounded != level]
    return not len(first)
