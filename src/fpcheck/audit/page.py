"""An audit as one self-contained HTML page."""

from collections.abc import Iterator

import numpy as np

from fpcheck.audit import wording
from fpcheck.audit.findings import Audit
from fpcheck.audit.judge import QUANTITIES, Kind, Observation
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats
from fpcheck.support.numerals import shortest
from fpcheck.support.pages import render
from fpcheck.support.plots import Axis, Plot, Series, linear_axis, ordinal_axis, plot

_NEAR = 8.0


def _error_axis(ulps: Floats) -> Axis:
    """Logarithmic from 1 ulp, with a row of its own for NaN and overflow."""
    decades = max(int(np.ceil(np.log10(ulps[np.isfinite(ulps)].max(initial=1)))), 1)

    def place(ulps: Floats) -> Floats:
        height = np.log10(np.clip(ulps, 1, 10.0**decades)) / decades
        return np.where(np.isfinite(ulps), np.where(ulps == 0, 0, 0.1 + 0.8 * height), 1)

    powers = range(0, decades + 1, 1 + decades // 6)
    ticks = [(10.0**k, f"{10**k:,}" if k < 4 else f"1e{k}") for k in powers]
    return Axis(place, [(0.0, "0"), *ticks, (np.inf, "∞, NaN")])


def _marks(audit: Audit, order: int, heights: Floats, *, remarks: bool) -> Iterator[Series]:
    """The inputs of each kind, gravest last, so that it is drawn on top."""
    if (comparison := audit.comparison) is None or order >= len(comparison.kinds):
        return
    x, fmt = comparison.seen.x, audit.activation.format
    for kind in reversed(Kind):
        chosen = comparison.kinds[order] == kind
        for fault in comparison.faults:
            apart = Kind.NOT_MONOTONE <= kind <= Kind.DEPENDS_ON_LAYOUT
            if apart and fault.survey and (fault.kind, fault.of) == (kind.label, QUANTITIES[order]):
                places = fmt.ordinals(x)
                chosen = fault.survey.covers(places, places)
        if chosen.any() and (kind.fails or remarks):
            yield Series(kind.label, x[chosen], heights[chosen])


def _plots(audit: Audit, seen: Observation) -> Iterator[Plot]:
    fmt: Format = audit.activation.format
    near, whole = np.abs(seen.x) <= _NEAR, ordinal_axis(fmt, seen.x)
    for title, across, shown in (
        ("near 0", linear_axis(seen.x[near]), near),
        ("on the whole format", whole, np.ones_like(near)),
    ):
        for order, symbol in enumerate(wording.SYMBOLS.values()):
            y = seen.expected[order]
            up = ordinal_axis(fmt, y) if across is whole else linear_axis(y[near])
            line = Series("correct", seen.x[shown], y[shown])
            yield plot(
                f"{symbol} {title}", across, up, [line], _marks(audit, order, y, remarks=False)
            )
    for order, (symbol, got) in enumerate(zip(wording.SYMBOLS.values(), seen.got, strict=False)):
        ulps = np.abs(signed_ulps(fmt, got, seen.expected[order]))
        ulps[np.isinf(got) & (got != seen.expected[order])] = np.inf
        marks = _marks(audit, order, ulps, remarks=True)
        yield plot(f"Error of {symbol}, in ulps", whole, _error_axis(ulps), [], marks)


def page(audit: Audit, x: Floats) -> str:
    activation, fmt = audit.activation, audit.activation.format
    if audit.comparison:
        seen = audit.comparison.seen
    else:
        seen = Observation(x, np.empty((0, len(x))), activation.entries(x).numbers)
    return render(
        "audit.html",
        audit=audit,
        wording=wording,
        fmt=fmt,
        shortest=shortest,
        plots=list(_plots(audit, seen)),
        theory=audit.theory,
    )
