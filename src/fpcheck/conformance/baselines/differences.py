"""What has changed between an engine's recorded results and its present ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import Mishap
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, same_bits

NO_SUCH_PASS = Mishap("absent", "has no such pass")


class Difference(NamedTuple):
    """What changed in one trial. `part` is "forward", "backward" or "construction"."""

    trial: str
    part: str
    results: int
    detail: str


def _changes(fmt: Format, was: Floats, now: Floats) -> tuple[int, str]:
    changed = ~same_bits(was, now)
    ulps = np.where(changed, np.abs(signed_ulps(fmt, fmt.round(was), fmt.round(now))), -1)
    place = tuple(map(int, np.unravel_index(ulps.argmax(), ulps.shape)))
    if (was == now)[changed].all():
        size = "the sign of zero alone"
    elif np.isinf(ulps.max()):
        size = "to or from NaN"
    else:
        size = f"up to {ulps.max():,.0f} ulps"
    example = f"{list(place)} was {float(was[place])!r}, is {float(now[place])!r}"
    return int(changed.sum()), f"of {was.size:,}, {size}: {example}"


def differences(
    fmt: Format, trial: str, part: str, was: Floats, now: Floats | Mishap
) -> Iterator[Difference]:
    """One, or none if no bit has changed."""
    if isinstance(now, Mishap):
        yield Difference(trial, part, was.size, f"lost: the engine {now.message}")
    elif not same_bits(was, now).all():
        yield Difference(trial, part, *_changes(fmt, was, now))
