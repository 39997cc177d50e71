"""The plot of an audit's page: the results against the inputs, with the wrong ones marked."""

import numpy as np

from fpcheck.audit.casts.examiner import Examiner, Observed
from fpcheck.reference.arrays import spread
from fpcheck.support.plots import Plot, Series, ordinal_axis, plot

_POINTS = 2**14


def plots(examiner: Examiner, survey: Observed) -> list[Plot]:
    """A block's results are no function of x alone, so their curve is x itself."""
    cast = examiner.cast
    places, kinds = examiner.classified(survey)
    marks = []
    for kind, fits in kinds.items():
        if examiner.policy.standing_of(kind) == "fault" and fits.any():
            wrong = places[fits]
            marks.append(Series(label=kind, x=survey.x[wrong], y=survey.got[wrong]))
    shown = spread(len(survey.x), _POINTS)
    x = np.sort(survey.x[shown][np.isfinite(survey.x[shown])])
    right = x if cast.blocks else cast.apply(x)
    return [
        plot(
            "The result against x",
            x_axis=ordinal_axis(cast.format, survey.x),
            y_axis=ordinal_axis(cast.format_of_results, np.append(survey.expected, survey.got)),
            lines=[Series(label="unrounded" if cast.blocks else "correct", x=x, y=right)],
            marks=marks,
        )
    ]
