"""The plots of an audit's page: where in the plane of x and y each kind of fault lies."""

import numpy as np

from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.inputs import grid
from fpcheck.audit.pairs.judging import Judged
from fpcheck.reference.arrays import Floats, Mask, spread
from fpcheck.support.plots import Plot, Series, linear_axis, ordinal_axis, plot

_POINTS = 160  # on each axis
_NEAR_ZERO = 10.0


def plots(examiner: Examiner) -> list[Plot]:
    """For each result its curve at the pivot of y, and a map of its faults if it has any."""
    axes = examiner.survey.x, examiner.survey.y
    x, y = (
        np.union1d(axis.values[spread(len(axis.values), _POINTS)], axis.chosen) for axis in axes
    )
    found = []
    for order, plane in enumerate(examiner.judge(grid(x, y))):
        found.append(_curve(examiner, order))
        if plane.is_wrong.any():
            found.append(_map(examiner, order, plane))
    return found


def _faults(examiner: Examiner, order: int, wrong: Judged) -> dict[str, Mask]:
    return examiner.request.policy.assign(examiner.classifiers[order].kinds_of_wrong(wrong))


def _marks(kinds: dict[str, Mask], x: Floats, y: Floats) -> list[Series]:
    return [Series(label=kind, x=x[fits], y=y[fits]) for kind, fits in kinds.items() if fits.any()]


def _curve(examiner: Examiner, order: int) -> Plot:
    line = examiner.along_x[order]
    if (is_near := np.abs(line.x) <= _NEAR_ZERO).any():
        line = line.select(is_near)
    wrong = line.select(line.is_wrong)
    return plot(
        f"The {examiner.criteria[order].of} against x, at y = {line.y[0]:g}",
        x_axis=linear_axis(line.x),
        y_axis=linear_axis(np.append(line.expected, wrong.got)),
        lines=[Series(label="correct", x=line.x, y=line.expected)],
        marks=_marks(_faults(examiner, order, wrong), wrong.x, wrong.got),
    )


def _map(examiner: Examiner, order: int, plane: Judged) -> Plot:
    fmt, wrong = examiner.request.format, plane.select(plane.is_wrong)
    return plot(
        f"Where the {examiner.criteria[order].of} is wrong: x across, and y up",
        x_axis=ordinal_axis(fmt, plane.x),
        y_axis=ordinal_axis(fmt, plane.y),
        lines=[],
        marks=_marks(_faults(examiner, order, wrong), wrong.x, wrong.y),
    )
