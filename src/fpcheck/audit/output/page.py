"""An audit as one self-contained HTML page."""

import numpy as np

from fpcheck.audit.comparison import Comparison
from fpcheck.audit.faults import Fault, kind_of, order_of
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame import wording as shared
from fpcheck.audit.frame.findings import is_accepted
from fpcheck.audit.frame.severity import absolute_errors
from fpcheck.audit.function import FunctionStudy
from fpcheck.audit.kinds import INCONSISTENCIES, Kind
from fpcheck.audit.observations import QUANTITIES, Observation
from fpcheck.audit.output import paper_wording, wording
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
    plots = []
    if (np.abs(seen.x) <= _NEAR_ZERO).any():  # --range may leave none
        plots += [_plot_near_zero(audit, seen, order) for order in orders]
    plots += [_plot_whole_format(audit, seen, order) for order in orders]
    plots += [_plot_errors(audit, seen, order) for order in seen.orders]
    return render(
        "audit.html",
        audit=audit,
        fmt=audit.activation.format,
        rows=wording.fault_rows(audit),
        wording=wording,
        paper=paper_wording,
        shared=shared,
        plots=plots,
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
    whole = "format" if audit.policy.range is None else "range"
    return plot(
        f"{_symbol(order)} on the whole {whole}",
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
    """The inputs of each kind. Faults come last, so that they are drawn on top."""
    comparison = audit.comparison
    if comparison is None or order not in comparison.seen.orders:
        return []
    inputs_by_label: dict[str, Mask] = {}
    for fault in sorted(audit.differences, key=lambda fault: (fault.fails, -kind_of(fault))):
        if order_of(fault) == order and (fault.fails or with_remarks):
            label = "accepted" if is_accepted(fault) else fault.kind
            chosen = _inputs_with(audit, comparison, fault)
            inputs_by_label[label] = chosen | inputs_by_label.get(label, False)
    x = comparison.seen.x
    return [
        Series(label=label, x=x[chosen], y=heights[chosen])
        for label, chosen in inputs_by_label.items()
    ]


def _inputs_with(audit: Audit, comparison: Comparison, fault: Fault) -> Mask:
    seen, order = comparison.seen, order_of(fault)
    if kind_of(fault) in _KINDS_MARKED_BY_EXTENT and fault.survey:
        ordinals = audit.activation.format.ordinals(seen.x)
        return fault.survey.covers(ordinals, ordinals)
    of_kind = comparison.kinds[order] == kind_of(fault)
    absolute = absolute_errors(seen.got[order], seen.expected[order])
    return audit.policy.split(fault.kind, of_kind, absolute)[fault.standing]
