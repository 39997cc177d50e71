"""Faults: the differences of one kind, with their count, their ranges and their worst example."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.judge import QUANTITIES, Judge, Kind, Observation
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers, Mask

_MOST_RUNS = 2**13
_MOST_RANGES = 8

Range = tuple[float, float]


class Extent(NamedTuple):
    """How far a fault reaches. `runs` holds the first and last ordinal of each run of inputs."""

    inputs: int
    ulps: float
    runs: Integers

    def covers(self, first: Integers, last: Integers) -> Mask:
        """Whether each range of ordinals lies within one run."""
        if not len(self.runs):
            return np.zeros(len(first), np.bool_)
        run = np.searchsorted(self.runs[:, 0], first, side="right") - 1
        return np.asarray((run >= 0) & (last <= self.runs[run, 1]))


class Errors(NamedTuple):
    """The ordinals of some inputs, and the size of the error at each."""

    places: Integers
    ulps: Floats


@dataclass(frozen=True)
class Fault:
    """The differences of one `kind` in the value or the derivative (`of`).

    `x`, `got` and `expected` are the worst example, and `ulps` its size. `ranges` cover every
    input that has the fault. `survey` is its extent on the inputs that do not depend on the kernel.
    """

    kind: str
    of: str
    fails: bool
    count: int
    x: float
    got: float
    expected: float
    ulps: float
    ranges: list[Range]
    survey: Extent | None = None
    neighbour: tuple[float, float] | None = None  # if not monotone: the x before, and its result
    note: str | None = None
    reproducer: str | None = None

    def as_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"kind": self.kind, "of": self.of, "count": self.count}
        found |= {key: float(getattr(self, key)).hex() for key in ("x", "got", "expected")}
        found["ulps"] = _finite_or_none(self.ulps)
        found["ranges"] = [[low.hex(), high.hex()] for low, high in self.ranges]
        found |= {key: text for key in ("note", "reproducer") if (text := getattr(self, key))}
        if self.survey and self.fails:
            found["survey"] = {
                "count": self.survey.inputs,
                "ulps": _finite_or_none(self.survey.ulps),
                "runs": " ".join(f"{first}:{last}" for first, last in self.survey.runs.tolist()),
            }
        return found


def _finite_or_none(ulps: float) -> int | None:
    return int(ulps) if np.isfinite(ulps) else None


def runs_of(fmt: Format, x: Floats, chosen: Mask) -> Integers:
    """The runs of chosen inputs among ascending `x`."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    return fmt.ordinals(x[edges - np.arange(2)])


def bridged(runs: Integers, most: int) -> Integers:
    """At most `most` runs that cover ascending `runs`. The narrowest gaps are bridged first."""
    if not len(runs):
        return runs
    gaps = np.flatnonzero(runs[1:, 0] - 1 > runs[:-1, 1])
    widths = runs[gaps + 1, 0] / 2 - runs[gaps, 1] / 2
    kept = np.sort(gaps[np.argsort(-widths, kind="stable")[: most - 1]])
    return np.stack([runs[np.append(0, kept + 1), 0], runs[np.append(kept, -1), 1]], axis=1)


def ranges_of(fmt: Format, runs: Integers, most: int = _MOST_RANGES) -> list[Range]:
    return [(low, high) for low, high in fmt.from_ordinals(bridged(runs, most)).tolist()]


class Tally:
    """Gathers faults from observations that come in ascending order."""

    def __init__(self, fmt: Format) -> None:
        self.format = fmt
        self._faults: dict[tuple[Kind, int], Fault] = {}

    def judge(self, judge: Judge, seen: Observation) -> "Tally":
        for order, got in enumerate(seen.got):
            kinds = judge.kinds(order, seen)
            for kind in map(Kind, (np.flatnonzero(np.bincount(kinds)[1:]) + 1).tolist()):
                chosen = kinds == kind
                ulps = np.abs(signed_ulps(self.format, got[chosen], seen.expected[order][chosen]))
                self.add(
                    kind, order, seen, chosen, ulps + np.where(kind == Kind.OVERFLOW, np.inf, 0)
                )
            if order == 0:
                against = judge.reversals(seen, kinds)
                chosen = against > judge.max_ulps
                self.add(Kind.NOT_MONOTONE, order, seen, chosen, against[chosen])
        return self

    def add(self, kind: Kind, order: int, seen: Observation, chosen: Mask, ulps: Floats) -> None:
        """Count the chosen inputs. Among the worst, the example is the one nearest to 1 in size."""
        if not len(ulps):
            return
        worst = np.flatnonzero(chosen)[ulps == ulps.max()]
        place = worst[_oddness(seen.x[worst]).argmin()]
        x, got, expected = (
            float(row[place]) for row in (seen.x, seen.got[order], seen.expected[order])
        )
        extent = Extent(len(ulps), float(ulps.max()), runs_of(self.format, seen.x, chosen))
        fault = Fault(
            kind.label, QUANTITIES[order], kind.fails, len(ulps), x, got, expected, extent.ulps, []
        )
        if kind == Kind.NOT_MONOTONE:
            fault = replace(
                fault, neighbour=(float(seen.x[place - 1]), float(seen.got[0][place - 1]))
            )
        if (before := self._faults.get((kind, order))) and before.survey:
            fault = min(before, fault, key=lambda it: (-it.ulps, _oddness(np.array(it.x))))
            runs = np.concatenate([before.survey.runs, extent.runs])
            extent = Extent(before.count + extent.inputs, fault.ulps, runs)
        extent = extent._replace(runs=bridged(extent.runs, _MOST_RUNS))
        self._faults[kind, order] = replace(fault, count=extent.inputs, survey=extent)

    def faults(self) -> list[Fault]:
        """Gravest first."""
        return [
            replace(fault, ranges=ranges_of(self.format, fault.survey.runs))
            for _, fault in sorted(self._faults.items())
            if fault.survey
        ]


def _oddness(x: Floats) -> Floats:
    """How far x is from 1 in size, in binades."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.abs(np.log2(np.abs(x))))
