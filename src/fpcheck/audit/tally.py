"""Gathering the differences between a kernel and an activation into faults, under a policy."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpcheck.audit.faults import Example, Extent, Fault, kind_of, order_of
from fpcheck.audit.frame.policy import Policy, Standing
from fpcheck.audit.frame.severity import absolute_errors, binades_from_one, grade
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import QUANTITIES, VALUE, Observation
from fpcheck.audit.ranges import merge_runs, ranges_of, runs_of
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats, Mask

MOST_RUNS = 2**13


class Mistakes(NamedTuple):
    """Wrong results, each with the error that decides its severity and that --atol may accept."""

    x: Floats
    got: Floats
    expected: Floats
    absolute: Floats

    @classmethod
    def among(cls, seen: Observation, order: int, chosen: Mask) -> "Mistakes":
        got, expected = seen.got[order, chosen], seen.expected[order, chosen]
        absolute = absolute_errors(got, expected)
        return cls(x=seen.x[chosen], got=got, expected=expected, absolute=absolute)

    def select(self, chosen: Mask) -> "Mistakes":
        return Mistakes(*(column[chosen] for column in self))

    def at_odds_with(self, others: "Mistakes") -> "Mistakes":
        """Of each two results that contradict each other, the one that is further off.

        Its error counts only as far as the two differ.
        """
        is_further = self.absolute >= others.absolute
        further = Mistakes(*np.where(is_further, self, others))
        apart = absolute_errors(self.got, others.got)
        return further._replace(absolute=np.minimum(further.absolute, apart))


class Tally:
    """Gathers differences from observations. These may come in any order, but not overlap."""

    def __init__(self, fmt: Format, policy: Policy) -> None:
        self.format = fmt
        self.policy = policy
        self._found: dict[tuple[Kind, int, Standing], Fault] = {}

    def add(
        self,
        kind: Kind,
        order: int,
        seen: Observation,
        chosen: Mask,
        ulps: Floats,
        mistakes: Mistakes | None = None,
    ) -> None:
        """Count the chosen inputs under `kind`.

        `ulps` has an entry for each of them. So do `mistakes`, which are by default their results.
        """
        if not len(ulps):
            return
        if mistakes is None:
            mistakes = Mistakes.among(seen, order, chosen)
        everything = np.ones(len(ulps), np.bool_)
        for standing, part in self.policy.split(kind.label, everything, mistakes.absolute).items():
            if part.any():
                has_standing = chosen.copy()
                has_standing[chosen] = part
                fault = self._fault(kind, order, seen, has_standing, ulps[part])
                self.absorb([graded(self.format, fault, standing, mistakes.select(part))])

    def _fault(
        self, kind: Kind, order: int, seen: Observation, chosen: Mask, ulps: Floats
    ) -> Fault:
        """Its example is, of those with the most ulps, the one nearest to 1 in size."""
        candidates = np.flatnonzero(chosen)[ulps == ulps.max()]
        index = candidates[binades_from_one(seen.x[candidates]).argmin()]
        neighbour = None
        if kind == Kind.NOT_MONOTONE:
            neighbour = float(seen.x[index - 1]), float(seen.got[VALUE, index - 1])
        runs = merge_runs(runs_of(self.format, seen.x, chosen), MOST_RUNS)
        return Fault(
            kind=kind.label,
            of=QUANTITIES[order],
            fails=kind.fails,
            count=len(ulps),
            x=float(seen.x[index]),
            got=float(seen.got[order, index]),
            expected=float(seen.expected[order, index]),
            ulps=float(ulps.max()),
            ranges=[],
            survey=Extent(inputs=len(ulps), ulps=float(ulps.max()), runs=runs),
            neighbour=neighbour,
        )

    def absorb(self, faults: Iterable[Fault]) -> None:
        """Add what another tally found on other inputs."""
        for fault in faults:
            key = kind_of(fault), order_of(fault), fault.standing
            self._found[key] = _merged(self._found[key], fault) if key in self._found else fault

    def faults(self) -> list[Fault]:
        """The differences of every standing, in the order of their kinds."""
        found = [self._found[key] for key in sorted(self._found)]
        return [
            replace(fault, ranges=ranges_of(self.format, _extent(fault).runs)) for fault in found
        ]


def graded(fmt: Format, fault: Fault, standing: Standing, mistakes: Mistakes) -> Fault:
    """The fault with its standing, and with the size and the gravest of its `mistakes`."""
    grades = grade(
        fmt, absolute=mistakes.absolute, expected=mistakes.expected, magnitudes=np.abs(mistakes.x)
    )
    index = grades.gravest(mistakes.x)
    gravest = Example(
        x=float(mistakes.x[index]),
        got=float(mistakes.got[index]),
        expected=float(mistakes.expected[index]),
    )
    return replace(
        fault, fails=standing == "fault", standing=standing, size=grades.size(), gravest=gravest
    )


def _extent(fault: Fault) -> Extent:
    assert fault.survey is not None
    return fault.survey


def _merged(first: Fault, second: Fault) -> Fault:
    worst = min(first, second, key=_rank_by_ulps)
    count = first.count + second.count
    runs = np.concatenate([_extent(first).runs, _extent(second).runs])
    runs = merge_runs(runs[np.argsort(runs[:, 0], kind="stable")], MOST_RUNS)
    return replace(
        worst,
        count=count,
        survey=Extent(inputs=count, ulps=worst.ulps, runs=runs),
        size=first.size.merged(second.size),
        gravest=min(first, second, key=_rank_by_severity).gravest,
    )


def _rank_by_ulps(fault: Fault) -> tuple[float, float, float]:
    """The least rank is the example that one call of `Tally.add` would choose."""
    return -fault.ulps, float(binades_from_one(np.array(fault.x))), fault.x


def _rank_by_severity(fault: Fault) -> tuple[float, float, float, float]:
    x = (fault.gravest or fault.worst).x
    return *fault.size.rank, float(binades_from_one(np.array(x))), x
