"""What has changed between an engine's recorded results and its present ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.baselines.exact_results import Exact
from fpcheck.conformance.checks import NoAnswer
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, same_bits

NO_SUCH_PASS = NoAnswer(kind="no such pass", message="has no such pass")


class Difference(NamedTuple):
    """What changed in one trial. `part` is "forward", "backward" or "construction"."""

    trial: str
    part: str
    results: int
    detail: str


class Rerun(NamedTuple):
    """One pass of a recorded trial, run again.

    `exact` works out its exact results. A theorem's network has none to compare with, as it is
    built from rounding errors.
    """

    label: str
    trial: Trial
    direction: Direction
    recorded: Floats
    present: Floats | NoAnswer
    exact: Callable[[], Exact] | None


def describe_change(fmt: Format, recorded: Floats, present: Floats) -> str:
    """How large the largest change is, and where. It follows the count of changed results."""
    is_changed = ~same_bits(recorded, present)
    ulps = np.abs(signed_ulps(fmt, fmt.round(recorded), fmt.round(present)))
    ulps = np.where(is_changed, ulps, -1)
    if (recorded == present)[is_changed].all():
        size = "the sign of zero alone"
    elif np.isinf(ulps.max()):
        size = "to or from NaN"
    else:
        size = f"up to {ulps.max():,.0f} ulps"
    place = tuple(map(int, np.unravel_index(ulps.argmax(), ulps.shape)))
    example = f"{list(place)} was {float(recorded[place])!r}, is {float(present[place])!r}"
    return f"of {recorded.size:,}, {size}: {example}"
