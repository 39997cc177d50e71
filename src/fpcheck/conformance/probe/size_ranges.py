"""Which summation scheme an engine uses for which lengths of a sum.

A library often sums short and long vectors differently. So the probe observes sums of growing
length, keeps one scheme for as long as it explains them, and bisects for the length at which it
stops doing so.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fpcheck.conformance.probe.experiments import SumExperiments
from fpcheck.conformance.probe.schemes import UNKNOWN, Observation, Scheme, SchemeSearch, observe
from fpcheck.reference.accumulation.declaration import Direction

LENGTHS = (3, 7, 13, 37, 64, 150, 600, 1100)


@dataclass
class SizeRange:
    """Sums of `first` to `last` terms, in one direction and at one size of batch.

    `last` is None if the range has no known end. `tried` lists the lengths that were observed, and
    `scheme` is the simplest one that explains them all, or else `UNKNOWN`.
    """

    search: SchemeSearch = field(repr=False)
    batch: int
    first: int
    last: int | None = None
    scheme: Scheme = UNKNOWN
    tried: list[int] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list, repr=False)

    @property
    def direction(self) -> Direction:
        return self.search.direction

    def allows(self, scheme: Scheme) -> bool:
        """Whether that scheme would do as well as the range's own."""
        if scheme == self.scheme:
            return True
        return self.scheme != UNKNOWN and self.search.explains(scheme, self.observations)

    def extend_to(self, observations: Sequence[Observation]) -> bool:
        """Look for a scheme that explains both the range and longer sums, and adopt it.

        Short sums cannot tell many schemes apart, so the simplest so far may be the wrong one.
        """
        if self.search.explains(self.scheme, observations):
            return True
        is_explainable = False
        for scheme in self.search.fitting(observations):
            if not self.tried or self.allows(scheme):
                self.scheme = scheme
                return True
            is_explainable = True
        return self.scheme == UNKNOWN and not is_explainable


def find_size_ranges(
    experiments: SumExperiments, search: SchemeSearch, batch: int
) -> list[SizeRange]:
    """Ranges that cover every length from 1 up, in ascending order."""
    current = SizeRange(search=search, batch=batch, first=1)
    ranges = [current]
    for length in LENGTHS:
        observations = observe(experiments, length, batch)
        if not current.extend_to(observations):
            next_scheme = next(search.fitting(observations), UNKNOWN)
            last = _last_length_in_range(experiments, current, next_scheme, outside=length)
            current.last = last
            current = SizeRange(search=search, batch=batch, first=last + 1, scheme=next_scheme)
            ranges.append(current)
        current.tried.append(length)
        current.observations += observations
    return ranges


def _last_length_in_range(
    experiments: SumExperiments, size_range: SizeRange, next_scheme: Scheme, outside: int
) -> int:
    """Bisect between the longest sum seen in the range and a length that is `outside` it."""
    search, inside = size_range.search, size_range.tried[-1]
    while outside - inside > 1:
        middle = (inside + outside) // 2
        observations = observe(experiments, middle, size_range.batch)
        if size_range.scheme == UNKNOWN:  # such a range ends where the next scheme starts to fit
            is_inside = not search.explains(next_scheme, observations)
        else:
            is_inside = search.explains(size_range.scheme, observations)
        if is_inside:
            inside = middle
        else:
            outside = middle
    return inside
