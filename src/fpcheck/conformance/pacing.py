"""Which large trials an engine has time for, judged from its speed on smaller ones."""

import math
import re
from typing import NamedTuple, Protocol

from fpcheck.conformance.checks import Mishap, Subject
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats

WARM_UP = (Shape(2, 3, 2), Shape(3, 5, 4), Shape(7, 8, 9))

_REACH = 16  # the growth in cost over which a guess is trusted
_SURPRISE = 3  # a call this many times slower than its guess is timed again
_MOST_TIMINGS = 3
_SHARE_OF_LIMIT = 1 / 5  # of the time limit of one call, which a call may be expected to take
_SHARE_OF_BUDGET = 1 / 3
# An engine that forms all the products at once needs gigabytes past this size. It is also slow.
_MANY_PRODUCTS = 2**26
_SECONDS_FOR_MANY = 0.5
_OUT_OF_MEMORY = re.compile(r"^raised \w*MemoryError")


class Timed(NamedTuple):
    """An answer, and the seconds that the engine itself spent on it."""

    answer: Floats | Mishap
    seconds: float


class TimedSubject(Subject, Protocol):
    @property
    def limit(self) -> float:
        """The seconds that one call may take."""

    def timed(self, trial: Trial, direction: Direction) -> Timed: ...


class NotRun(NamedTuple):
    """The engine ran out of time or memory, on a shape larger than any that it had managed."""

    reason: str


def stepping_stone(shape: Shape) -> Shape:
    """A smaller shape from which this one is within reach."""
    sizes = list(shape)
    sizes[sizes.index(max(sizes))] = math.ceil(max(sizes) / (_REACH // 2))
    return Shape(*sizes)


class Pacer:
    """Spends a budget of the engine's seconds. Warm it up, and give it small shapes first.

    What every call costs is not charged, nor is the time to compile for a new shape.
    """

    def __init__(self, subject: TimedSubject, budget: float) -> None:
        self._subject, self._budget, self._spent = subject, budget, 0.0
        self._overhead = math.inf
        self._seconds: dict[tuple[Direction, Shape], float] = {}  # of the slowest trial

    def _growths(self, direction: Direction, shape: Shape) -> dict[Shape, float]:
        """From each shape seen. A cost linear in each size grows by the product of their ratios."""
        return {
            seen: math.prod(max(new / old, 1) for new, old in zip(shape, seen, strict=True))
            for way, seen in self._seconds
            if way == direction
        }

    def is_within_reach(self, direction: Direction, shape: Shape) -> bool:
        """Whether a shape near enough has been timed."""
        return any(growth <= _REACH for growth in self._growths(direction, shape).values())

    def _guess(self, direction: Direction, shape: Shape) -> float:
        """The seconds beyond the overhead. They are ∞ for a shape that is out of reach."""
        guesses = [
            growth * max(self._seconds[direction, seen] - self._overhead, 0)
            for seen, growth in self._growths(direction, shape).items()
            if growth <= _REACH
        ]
        return min(guesses, default=math.inf)

    def _most_for_a_call(self, shape: Shape) -> float:
        most = min(self._budget * _SHARE_OF_BUDGET, self._subject.limit * _SHARE_OF_LIMIT)
        return min(most, _SECONDS_FOR_MANY) if shape.products > _MANY_PRODUCTS else most

    def has_time_for(self, direction: Direction, shape: Shape, passes: int = 1) -> bool:
        most = min(self._most_for_a_call(shape), self._budget - self._spent)
        return passes * self._guess(direction, shape) <= most

    def warm_up(self, trial: Trial, direction: Direction) -> Floats | Mishap:
        """Run a small trial free of charge. The quickest such call is taken as the overhead."""
        answer, seconds = self._timed(trial, direction, expected=0)
        self._overhead = min(self._overhead, seconds)
        self._seconds[direction, Shape.of(trial, direction)] = seconds
        return answer

    def _timed(self, trial: Trial, direction: Direction, expected: float) -> Timed:
        """A call that is far slower than expected has compiled, or waited. It is timed again."""
        answer, seconds = self._subject.timed(trial, direction)
        for _ in range(_MOST_TIMINGS - 1):
            is_surprise = _SURPRISE * expected < seconds < self._subject.limit * _SHARE_OF_LIMIT
            if isinstance(answer, Mishap) or not is_surprise:
                break
            again = self._subject.timed(trial, direction)
            if isinstance(again.answer, Mishap):
                return again
            seconds = min(seconds, again.seconds)
        return Timed(answer, seconds)

    def run(self, trial: Trial, direction: Direction) -> Floats | Mishap | NotRun:
        shape = Shape.of(trial, direction)
        expected = self._overhead + trial.network.depth * self._guess(direction, shape)
        answer, seconds = self._timed(trial, direction, expected)
        self._spent += max(seconds - self._overhead, 0)
        if isinstance(answer, Mishap) and self._may_be_too_large(answer, direction, shape):
            self._budget = -math.inf
            return NotRun(f"at {shape} the engine {answer.message}")
        if trial.network.depth == 1:
            self._seconds[direction, shape] = max(seconds, self._seconds.get((direction, shape), 0))
        return answer

    def _may_be_too_large(self, mishap: Mishap, direction: Direction, shape: Shape) -> bool:
        """Running out of time or memory is a fault only where as large a shape was easy."""
        if mishap.kind != "hung" and not _OUT_OF_MEMORY.search(mishap.message):
            return False
        return not any(
            way == direction and shape.fits_in(seen) and seconds < self._subject.limit / 10
            for (way, seen), seconds in self._seconds.items()
        )
