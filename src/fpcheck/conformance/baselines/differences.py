"""What has changed between an engine's recorded results and its present ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import NoAnswer
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, same_bits

NO_SUCH_PASS = NoAnswer(kind="no such pass", message="has no such pass")


class Difference(NamedTuple):
    """What changed in one trial. `part` is "forward", "backward" or "construction"."""

    trial: str
    part: str
    results: int
    detail: str


def differences(
    fmt: Format, trial: str, part: str, recorded: Floats, present: Floats | NoAnswer
) -> Iterator[Difference]:
    """One, or none if no bit has changed."""
    if isinstance(present, NoAnswer):
        detail = f"lost: the engine {present.message}"
        yield Difference(trial=trial, part=part, results=recorded.size, detail=detail)
        return
    changed = int(np.count_nonzero(~same_bits(recorded, present)))
    if changed:
        detail = _describe_change(fmt, recorded, present)
        yield Difference(trial=trial, part=part, results=changed, detail=detail)


def _describe_change(fmt: Format, recorded: Floats, present: Floats) -> str:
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
