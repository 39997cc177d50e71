"""Gathering a kernel's differences into faults, under a policy."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fpcheck.audit.frame.faults import KernelFault, Reach
from fpcheck.audit.frame.policy import Policy, Standing
from fpcheck.audit.frame.severity import absolute_errors, binades_from_one, grade, magnitudes_of
from fpcheck.audit.ranges import Range
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Mask

_Ranges = dict[str, list[Range]]


class Tally:
    """`output` is the format of the results, which decides their ulps and their severity."""

    def __init__(self, policy: Policy, output: Format) -> None:
        self.policy = policy
        self.output = output
        self._found: dict[tuple[str, str, Standing], KernelFault] = {}

    def add(
        self,
        of: str,
        fits: Mapping[str, Mask],
        *,
        inputs: Mapping[str, Floats],
        got: Floats,
        expected: Floats,
        magnitudes: Floats | None = None,
        details: Callable[[int], dict[str, Any]] | None = None,
        is_searched: bool = False,
    ) -> None:
        """Count results, all of them from inputs that the policy admits. Arrays are vectors.

        `fits` marks the results of each kind, the most telling kind first; marks may overlap, and
        a right result has none. `magnitudes` has the size of the largest input behind each result,
        by default from `inputs`. `details` gives more about the result at an index, such as its
        row. Baselines leave out what `is_searched`.
        """
        if not any(does_fit.any() for does_fit in fits.values()):
            return
        absolute = absolute_errors(got, expected)
        if magnitudes is None:
            magnitudes = magnitudes_of(*inputs.values())
        for kind, of_kind in self.policy.assign(fits).items():
            for standing, chosen in self.policy.split(kind, of_kind, absolute).items():
                places = np.flatnonzero(chosen)
                if not len(places):
                    continue
                grades = grade(
                    self.output,
                    absolute=absolute[places],
                    expected=expected[places],
                    magnitudes=magnitudes[places],
                )
                gravest = int(places[grades.gravest(magnitudes[places])])
                reach = Reach(
                    count=len(places),
                    ulps=self._most_ulps(got[places], expected[places], absolute[places]),
                    size=grades.size(),
                    ranges={name: _ranges_around(x[places]) for name, x in inputs.items()},
                )
                fault = KernelFault(
                    kind=kind,
                    of=of,
                    standing=standing,
                    count=reach.count,
                    inputs={name: float(x[gravest]) for name, x in inputs.items()},
                    got=float(got[gravest]),
                    expected=float(expected[gravest]),
                    ulps=reach.ulps,
                    size=reach.size,
                    ranges=reach.ranges,
                    details=details(gravest) if details else {},
                    survey=None if is_searched else reach,
                )
                self.absorb([fault])

    def _most_ulps(self, got: Floats, expected: Floats, absolute: Floats) -> float:
        if np.isinf(absolute).any():
            return np.inf
        differs = absolute > 0
        ulps = np.abs(signed_ulps(self.output, got[differs], expected[differs]))
        return float(ulps.max(initial=0))

    def absorb(self, differences: Iterable[KernelFault]) -> None:
        """Add what another tally found on other inputs."""
        for fault in differences:
            key = fault.kind, fault.of, fault.standing
            self._found[key] = _merged(self._found[key], fault) if key in self._found else fault

    def differences(self) -> list[KernelFault]:
        """Those of every standing, gravest first, and then in the order of the policy's kinds."""
        kinds = list(self.policy.kinds)
        return sorted(
            self._found.values(), key=lambda fault: (fault.size.rank, kinds.index(fault.kind))
        )


def _ranges_around(x: Floats) -> list[Range]:
    """One range for the negative numbers, and one for the others."""
    sides = x[x < 0], x[x >= 0] + 0.0
    return [(float(side.min()), float(side.max())) for side in sides if len(side)]


def _joined(first: _Ranges, second: _Ranges) -> _Ranges:
    return {
        name: _ranges_around(np.ravel([*first.get(name, []), *second.get(name, [])]))
        for name in first | second
    }


def _rank_as_example(fault: KernelFault) -> tuple[float, float, float]:
    error = absolute_errors(np.array(fault.got), np.array(fault.expected))
    magnitude = magnitudes_of(np.zeros(()), *map(np.array, fault.inputs.values()))
    return fault.size.severity, float(error), -float(binades_from_one(magnitude))


def _merged(first: KernelFault, second: KernelFault) -> KernelFault:
    return replace(
        max(first, second, key=_rank_as_example),
        count=first.count + second.count,
        ulps=max(first.ulps, second.ulps),
        size=first.size.merged(second.size),
        ranges=_joined(first.ranges, second.ranges),
        survey=_merged_reach(first.survey, second.survey),
    )


def _merged_reach(first: Reach | None, second: Reach | None) -> Reach | None:
    if first is None or second is None:
        return first or second
    return Reach(
        count=first.count + second.count,
        ulps=max(first.ulps, second.ulps),
        size=first.size.merged(second.size),
        ranges=_joined(first.ranges, second.ranges),
    )
