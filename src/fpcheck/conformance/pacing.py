"""Which large trials an engine has time for, judged from its speed on smaller ones."""

import math
from typing import NamedTuple, Protocol

from fpcheck.conformance.checks import EngineUnderTest, NoAnswer
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference.accumulation.declaration import DIRECTIONS, Direction
from fpcheck.reference.arrays import Floats

WARM_UP_SHAPES = (Shape(2, 3, 2), Shape(3, 5, 4), Shape(7, 8, 9))

_MOST_GROWTH = 16  # in cost, from a shape that was timed to one whose time is estimated
_SURPRISE = 3  # a call this many times slower than its estimate is timed again
_MOST_TIMINGS = 3
# One call may be expected to take these shares of its time limit and of the whole budget.
_SHARE_OF_LIMIT = 1 / 5
_SHARE_OF_BUDGET = 1 / 3
# An engine that forms all the products at once needs gigabytes past this size. It is also slow.
_MANY_PRODUCTS = 2**26
_SECONDS_FOR_MANY_PRODUCTS = 0.5


class TimedAnswer(NamedTuple):
    """An answer, and the seconds that the engine itself spent on it."""

    answer: Floats | NoAnswer
    seconds: float


class TimedEngine(EngineUnderTest, Protocol):
    @property
    def limit(self) -> float:
        """The seconds that one call may take."""

    def timed(self, trial: Trial, direction: Direction) -> TimedAnswer: ...


class TooLarge(NamedTuple):
    """The engine ran out of time or memory, on a shape larger than any that it had managed."""

    reason: str


def intermediate_shape(shape: Shape) -> Shape:
    """A smaller shape, from whose time this one's can be estimated."""
    sizes = list(shape)
    longest_axis = sizes.index(max(sizes))
    sizes[longest_axis] = math.ceil(sizes[longest_axis] / (_MOST_GROWTH // 2))
    return Shape(*sizes)


def _growth(timed: Shape, shape: Shape) -> float:
    """The most by which a cost that is linear in each size grows from one shape to the other."""
    return math.prod(max(new / old, 1) for new, old in zip(shape, timed, strict=True))


class Timings(dict[Shape, float]):
    """The seconds that a kernel took on each shape, and what they say of other shapes."""

    def can_estimate(self, shape: Shape) -> bool:
        """Whether a shape near enough has been timed."""
        return any(_growth(timed, shape) <= _MOST_GROWTH for timed in self)

    def estimate(self, shape: Shape, overhead: float) -> float:
        """The seconds beyond the overhead, or ∞ if no shape near enough has been timed."""
        estimate = math.inf
        for timed, seconds in self.items():
            growth = _growth(timed, shape)
            if growth <= _MOST_GROWTH:
                estimate = min(estimate, growth * max(seconds - overhead, 0))
        return estimate

    def was_easy(self, shape: Shape, limit: float) -> bool:
        """Whether as large a shape took a small part of the time limit."""
        return any(shape.fits_in(timed) and seconds < limit / 10 for timed, seconds in self.items())


class Pacer:
    """Spends a budget of the engine's seconds. Warm it up, and give it small shapes first.

    The fixed overhead of a call is not charged, nor is the time to compile for a new shape.
    """

    def __init__(self, engine: TimedEngine, budget: float) -> None:
        self._engine = engine
        self._budget = budget
        self._spent = 0.0
        self._overhead = math.inf
        # The seconds of the slowest trial of each shape.
        self._timings = {direction: Timings() for direction in DIRECTIONS}

    def can_estimate(self, direction: Direction, shape: Shape) -> bool:
        return self._timings[direction].can_estimate(shape)

    def has_time_for(self, direction: Direction, shape: Shape, passes: int = 1) -> bool:
        limits = [
            self._budget - self._spent,
            self._budget * _SHARE_OF_BUDGET,
            self._engine.limit * _SHARE_OF_LIMIT,
        ]
        if shape.products > _MANY_PRODUCTS:
            limits.append(_SECONDS_FOR_MANY_PRODUCTS)
        return passes * self._estimate(direction, shape) <= min(limits)

    def warm_up(self, trial: Trial, direction: Direction) -> Floats | NoAnswer:
        """Run a small trial free of charge. The quickest such call is taken as the overhead."""
        answer, seconds = self._time_call(trial, direction, expected=0)
        self._overhead = min(self._overhead, seconds)
        self._timings[direction][Shape.of(trial, direction)] = seconds
        return answer

    def run(self, trial: Trial, direction: Direction) -> Floats | NoAnswer | TooLarge:
        """Run a trial and charge it. After `TooLarge`, there is time for nothing more."""
        shape = Shape.of(trial, direction)
        expected = self._overhead + trial.network.depth * self._estimate(direction, shape)
        answer, seconds = self._time_call(trial, direction, expected)
        self._spent += max(seconds - self._overhead, 0)
        if isinstance(answer, NoAnswer) and self._may_be_too_large(answer, direction, shape):
            self._budget = -math.inf
            return TooLarge(f"at {shape} the engine {answer.message}")
        if trial.network.depth == 1:
            timings = self._timings[direction]
            timings[shape] = max(seconds, timings.get(shape, 0))
        return answer

    def _estimate(self, direction: Direction, shape: Shape) -> float:
        return self._timings[direction].estimate(shape, self._overhead)

    def _time_call(self, trial: Trial, direction: Direction, expected: float) -> TimedAnswer:
        """A call that is far slower than expected has compiled, or waited. It is timed again."""
        answer, seconds = self._engine.timed(trial, direction)
        for _ in range(_MOST_TIMINGS - 1):
            is_surprise = seconds > _SURPRISE * expected
            is_affordable = seconds < self._engine.limit * _SHARE_OF_LIMIT
            if isinstance(answer, NoAnswer) or not (is_surprise and is_affordable):
                break
            again = self._engine.timed(trial, direction)
            if isinstance(again.answer, NoAnswer):
                return again
            seconds = min(seconds, again.seconds)
        return TimedAnswer(answer=answer, seconds=seconds)

    def _may_be_too_large(self, answer: NoAnswer, direction: Direction, shape: Shape) -> bool:
        """Running out of time or memory is a fault only if as large a shape was easy before."""
        if answer.kind != "hung" and not answer.is_out_of_memory:
            return False
        return not self._timings[direction].was_easy(shape, self._engine.limit)
