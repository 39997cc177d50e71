"""Which large trials an engine has time for, judged from its speed on smaller ones."""

import math
import re
from typing import NamedTuple, Protocol

from fpcheck.props.engines.checks import Mishap, Subject
from fpcheck.props.engines.shapes import Shape
from fpcheck.props.engines.trials import Trial
from fpcheck.reference.arrays import Floats
from fpcheck.reference.declared.arithmetic import Direction

WARM_UP = (Shape(2, 3, 2), Shape(3, 5, 4), Shape(7, 8, 9))

_REACH = 16  # the growth in cost over which a guess is trusted
_COMPILING = 10  # a first call this many times slower than a second one has compiled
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
        self._is_first_call_slow: list[bool] = []
        self._seconds: dict[tuple[Direction, Shape], list[float]] = {}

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

    def has_time_for(self, direction: Direction, shape: Shape, layers: int = 1) -> bool:
        most = min(
            self._budget - self._spent,
            self._budget * _SHARE_OF_BUDGET,
            self._subject.limit * _SHARE_OF_LIMIT,
        )
        if shape.products > _MANY_PRODUCTS:
            most = min(most, _SECONDS_FOR_MANY)
        guesses = [
            growth * max(max(self._seconds[direction, seen]) - self._overhead, 0)
            for seen, growth in self._growths(direction, shape).items()
            if growth <= _REACH
        ]
        return bool(guesses) and layers * min(guesses) <= most

    def warm_up(self, trial: Trial, direction: Direction) -> Floats | Mishap:
        """Run a small trial twice, free of charge. The quickest call is taken as the overhead."""
        answer, first = self._subject.timed(trial, direction)
        if isinstance(answer, Mishap):
            return answer
        answer, second = self._subject.timed(trial, direction)
        self._is_first_call_slow.append(first > _COMPILING * second)
        self._overhead = min(self._overhead, second)
        self._seconds[direction, Shape.of(trial, direction)] = [min(first, second)]
        return answer

    def _timed(self, trial: Trial, direction: Direction) -> Timed:
        """An engine that compiles for each shape is timed on a second call."""
        first = self._subject.timed(trial, direction)
        compiles = sum(self._is_first_call_slow) > len(self._is_first_call_slow) / 2
        if compiles and not isinstance(first.answer, Mishap):
            return first._replace(seconds=self._subject.timed(trial, direction).seconds)
        return first

    def run(self, trial: Trial, direction: Direction) -> Floats | Mishap | NotRun:
        shape = Shape.of(trial, direction)
        answer, seconds = self._timed(trial, direction)
        self._spent += max(seconds - self._overhead, 0)
        if isinstance(answer, Mishap) and self._may_be_too_large(answer, direction, shape):
            self._spent = math.inf
            return NotRun(f"at {shape} the engine {answer.message}")
        if trial.network.depth == 1:
            self._seconds.setdefault((direction, shape), []).append(seconds)
        return answer

    def _may_be_too_large(self, mishap: Mishap, direction: Direction, shape: Shape) -> bool:
        """Running out of time or memory is a fault only where as large a shape was easy."""
        if mishap.kind != "hung" and not _OUT_OF_MEMORY.search(mishap.message):
            return False
        return not any(
            way == direction and shape.fits_in(seen) and max(seconds) < self._subject.limit / 10
            for (way, seen), seconds in self._seconds.items()
        )
