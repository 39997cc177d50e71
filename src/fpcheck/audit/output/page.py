"""An audit as one self-contained HTML page."""

import numpy as np

from fpcheck.audit.comparison import Comparison
from fpcheck.audit.faults import INCONSISTENCIES, Kind, kind_of, order_of
from fpcheck.audit.findings import Audit
from fpcheck.audit.function import FunctionStudy
from fpcheck.audit.observations import QUANTITIES, Observation
from fpcheck.audit.output import wording
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.support.pages import render
from fpcheck.support.plots import Axis, Plot, Series, linear_axis, ordinal_axis, plot

_NEAR_ZERO = 8.0
# These concern several results at once, so the classifier gives no single input such a kind.
_KINDS_MARKED_BY_EXTENT = (Kind.NOT_MONOTONE, *INCONSISTENCIES)


def page(audit: Audit, study: FunctionStudy) -> str:
    if audit.comparison:
        seen = audit.comparison.seen
    else:
        seen = Observation(x=study.x, got=np.empty((0, len(study.x))), expected=study.expected)
    orders = range(len(QUANTITIES))
    plots = [_plot_near_zero(audit, seen, order) for order in orders]
    plots += [_plot_whole_format(audit, seen, order) for order in orders]
    plots += [_plot_errors(audit, seen, order) for order in seen.orders]
    return render(
        "audit.html", audit=audit, fmt=audit.activation.format, wording=wording, plots=plots
    )


def _symbol(order: int) -> str:
    return wording.SYMBOLS[QUANTITIES[order]]


def _plot_near_zero(audit: Audit, seen: Observation, order: int) -> Plot:
    is_near = np.abs(seen.x) <= _NEAR_ZERO
    expected = seen.expected[order]
    return plot(
        f"{_symbol(order)} near 0",
        x_axis=linear_axis(seen.x[is_near]),
        y_axis=linear_axis(expected[is_near]),
        lines=[Series(label="correct", x=seen.x[is_near], y=expected[is_near])],
        marks=_marks(audit, order, expected, with_remarks=False),
    )


def _plot_whole_format(audit: Audit, seen: Observation, order: int) -> Plot:
    fmt, expected = audit.activation.format, seen.expected[order]
    return plot(
        f"{_symbol(order)} on the whole format",
        x_axis=ordinal_axis(fmt, seen.x),
        y_axis=ordinal_axis(fmt, expected),
        lines=[Series(label="correct", x=seen.x, y=expected)],
        marks=_marks(audit, order, expected, with_remarks=False),
    )


def _plot_errors(audit: Audit, seen: Observation, order: int) -> Plot:
    fmt, got, expected = audit.activation.format, seen.got[order], seen.expected[order]
    ulps = np.abs(signed_ulps(fmt, got, expected))
    ulps[np.isinf(got) & (got != expected)] = np.inf
    return plot(
        f"Error of {_symbol(order)}, in ulps",
        x_axis=ordinal_axis(fmt, seen.x),
        y_axis=_error_axis(ulps),
        lines=[],
        marks=_marks(audit, order, ulps, with_remarks=True),
    )


def _error_axis(ulps: Floats) -> Axis:
    """Logarithmic from 1 ulp, with a row of its own for 0, and one for NaN and overflow."""
    largest = ulps[np.isfinite(ulps)].max(initial=1)
    decades = max(int(np.ceil(np.log10(largest))), 1)

    def position(ulps: Floats) -> Floats:
        height = np.log10(np.clip(ulps, 1, 10.0**decades)) / decades
        return np.select([ulps == 0, np.isfinite(ulps)], [0, 0.1 + 0.8 * height], default=1)

    ticks = [(0.0, "0")]
    for exponent in range(0, decades + 1, 1 + decades // 6):
        label = f"{10**exponent:,}" if exponent < 4 else f"1e{exponent}"
        ticks.append((10.0**exponent, label))
    return Axis(position=position, ticks=[*ticks, (np.inf, "∞, NaN")])


def _marks(audit: Audit, order: int, heights: Floats, *, with_remarks: bool) -> list[Series]:
    """The inputs of each kind. The gravest comes last, so that it is drawn on top."""
    comparison = audit.comparison
    if comparison is None or order not in comparison.seen.orders:
        return []
    x = comparison.seen.x
    inputs_by_kind = _inputs_by_kind(comparison, audit.activation.format, order)
    return [
        Series(label=kind.label, x=x[chosen], y=heights[chosen])
        for kind, chosen in sorted(inputs_by_kind.items(), reverse=True)
        if chosen.any() and (kind.fails or with_remarks)
    ]


def _inputs_by_kind(comparison: Comparison, fmt: Format, order: int) -> dict[Kind, Mask]:
    inputs = {kind: comparison.kinds[order] == kind for kind in Kind}
    ordinals = fmt.ordinals(comparison.seen.x)
    for fault in comparison.faults:
        if order_of(fault) == order and kind_of(fault) in _KINDS_MARKED_BY_EXTENT and fault.survey:
            inputs[kind_of(fault)] = fault.survey.covers(ordinals, ordinals)
    return inputs
