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
_WAYS = 16


class Kink(NamedTuple):
    """A point at which σ′ is a convention, and the slopes on its two sides."""

    x: float
    slope: float
    left: float
    right: float


def between(first: Integers, last: Integers) -> Integers:
    """A few evenly spread ordinals from each `first` up to its `last`."""
    step = np.maximum(last // _WAYS - first // _WAYS, 1)
    places = first[:, None] + step[:, None] * np.arange(_WAYS)
    return np.unique(np.minimum(places, last[:, None]))


def narrow(fmt: Format, x: Floats, label: Callable[[Floats], Any]) -> tuple[Floats, Floats]:
    """Add points to ascending `x` until the label changes between neighbours of the format.

    The changes nearest to 0 are followed. Returns all points, and their labels.
    """
    places, labels = fmt.ordinals(x), np.asarray(label(x), dtype=np.float64)
    for _ in range(fmt.bits):
        changes = np.flatnonzero(~same_bits(labels[1:], labels[:-1]))
        changes = changes[np.argsort(np.abs(places[changes]))[:MOST_FOLLOWED]]
        fresh = np.setdiff1d(between(places[changes], places[changes + 1]), places)
        if not len(fresh):
            break
        spots = np.searchsorted(places, fresh)
        places = np.insert(places, spots, fresh)
        labels = np.insert(labels, spots, label(fmt.from_ordinals(fresh)))
    return fmt.from_ordinals(places), labels


def _signs(expression: Expression, x: Floats) -> Floats:
    signs = np.full(len(x), np.inf)
    for _, group, it in enclose([expression], x, x):
        signs[group] = np.select([it.low > 0, it.high < 0, it.is_zero], [1, -1, 0], np.inf)
    for place in np.flatnonzero(np.isinf(signs)).tolist():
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
    candidates = set(declared_points(activation)[1])
    selections = (it for it in parts(definition.plain) if it.op in ("branch", "corner", "sqrt"))
    for selector in {it.arguments[0] for it in selections if it.arguments[0].varies}:
        points, signs = narrow(fmt, x, partial(_signs, selector))
        beside = np.pad(signs, 1)
        edges = points[(signs == 0) & ((beside[:-2] != 0) | (beside[2:] != 0))]
        candidates.update(sorted(edges.tolist(), key=abs)[:MOST_FOLLOWED])
    points = np.array(sorted(candidates))
    found = [
        Kink(point, slope, *one_sided_slopes(definition, point, fmt))
        for point, slope in zip(points.tolist(), activation.entries(points).numbers[1], strict=True)
    ]
    return [it for it in found if not (math.isnan(it.slope) or it.slope == it.left == it.right)]


def _denominators(expression: Expression) -> list[Expression]:
    """The factors that are divided by, each made 0 wherever its branch is not taken."""

    def factors(part: Expression) -> list[Expression]:
        pending, found = [part], {}
        while pending:
            if (part := pending.pop()) not in found:
                found[part] = part.op not in ("multiply", "negate")
                pending += () if found[part] else part.arguments
        return [it for it, is_leaf in found.items() if is_leaf and it.varies]

    @cache
    def within(part: Expression) -> list[Expression]:
        found = factors(part.arguments[0]) if part.op == "reciprocal" else []
        for place, argument in enumerate(part.arguments):
            for it in within(argument):
                if place and part.op in ("branch", "corner"):
                    sides = [it if k == place else ZERO for k in range(1, len(part.arguments))]
                    it = node(part.op, part.arguments[0], *sides)
                found.append(it)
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
    fmt, definition = activation.format, activation.definition
    ends = [-bound, 0.0, bound] if bound <= fmt.largest else fmt.round([-math.inf, 0.0, math.inf])
    below, level, above = activation.entries(np.array(ends)).numbers[order]
    if math.isnan(level) or not all(it == level or math.isnan(it) for it in (below, above)):
        return False
    if fmt.bits <= MAX_TABLE_BITS:
        return bool((activation.entries(fmt.values(-bound, bound)).numbers[order] == level).all())
    first, last = (np.array([it]) for it in fmt.ordinal_range(-bound, bound))
    while 0 < len(first) <= 4096:
        cuts = np.union1d(between(first, last), last)
        if (activation.entries(fmt.from_ordinals(cuts)).numbers[order] != level).any():
            return False
        inside = (cuts[1:] - 1 > cuts[:-1]) & ~np.isin(cuts[:-1], last[~np.isin(last, first)])
        first, last = cuts[:-1][inside], cuts[1:][inside]
        expression = definition.slope if order else definition.value
        found = round_ranges([expression], fmt.from_ordinals(first), fmt.from_ordinals(last), fmt)
        first, last = first[found[0] != level], last[found[0] != level]
    return not len(first)
