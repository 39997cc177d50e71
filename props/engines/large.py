"""Plans of large trials, each with the most telling first, run as far as the engine has time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, product
from typing import NamedTuple

import numpy as np

from fpcheck.props.engines import fillings, shapes
from fpcheck.props.engines.checks import Failure, Tally, judge
from fpcheck.props.engines.conformance import Outcome, Rig, conclude
from fpcheck.props.engines.coverage import Coverage
from fpcheck.props.engines.families import Activations
from fpcheck.props.engines.fillings import Blank, Filling, Generator
from fpcheck.props.engines.pacing import WARM_UP, NotRun, Pacer, stepping_stone
from fpcheck.props.engines.shapes import LONGEST, Shape
from fpcheck.props.engines.trials import MAX_NUMBERS
from fpcheck.reference import RoundedActivation

SECONDS_OF_A_RUN = 24.0  # of the engine's own time, for all formats and plans, at effort 1
FREE = "shapes"
_LEAST_SECONDS = 0.5


class Step(NamedTuple):
    """One trial in each pass. The call `before` it, if any, draws the same random numbers."""

    shape: Shape
    filling: Filling
    activation: RoundedActivation
    before: Filling | None = None


Plan = Callable[[Activations, Generator, float], Iterator[Step]]

_TIGHT: list[Filling] = [
    fillings.exact_sums,
    fillings.few_terms,
    fillings.extremes,
    fillings.non_finite,
]
_LAYERS: dict[Filling, int] = {fillings.two_layers: 2, fillings.three_layers: 3}


def _any_of(activations: Activations, rng: Generator) -> RoundedActivation:
    return activations[int(rng.integers(len(activations)))]


def _steps(activations: Activations, chosen: Iterable[Shape], *ways: Filling) -> Iterator[Step]:
    """The first filling in every shape, and then the next."""
    chosen = list(chosen)
    return (Step(shape, filling, activations[0]) for filling in ways for shape in chosen)


def _in_turn(activations: Activations, chosen: Iterable[Shape]) -> Iterator[Step]:
    """Exact sums in every shape, and the other tight fillings as far as they are cheap to check."""
    others = cycle(_TIGHT[1:])
    for shape in chosen:
        yield Step(shape, fillings.exact_sums, activations[0])
        if shape.largest_matrix <= 2**13:
            yield from _steps(activations, [shape], *_TIGHT[1:])
        elif shape.largest_matrix <= 2**15:
            yield Step(shape, next(others), activations[0])


def tiles(activations: Activations, rng: Generator, effort: float) -> Iterator[Step]:
    """All three sizes large together, aligned and ragged around each usual size of a tile."""
    main, first = shapes.main_tile_shapes(), activations[0]
    yield from _steps(activations, main, *_TIGHT, fillings.ordinary)
    yield from _steps(activations, main[-2:], fillings.scaled_sums, fillings.extreme_biases)
    for activation in activations:
        yield Step(Shape(65, 33, 129), fillings.two_layers, activation)
    yield Step(Shape(128, 64, 128), fillings.three_layers, first)
    yield Step(Shape(257, 129, 257), fillings.two_layers, _any_of(activations, rng))
    # What one call leaves behind for the next.
    for shape in (Shape(64, 100, 64), Shape(50, 128, 50)):
        yield Step(shape, fillings.exact_sums, first, before=fillings.all_nan)
    for shape in (Shape(8, 128, 128), Shape(128, 128, 128)):
        yield Step(shape, fillings.one_change, first, before=fillings.exact_sums)
    yield from _in_turn(activations, shapes.other_tile_shapes(rng))
    vectors = shapes.vector_shapes()
    yield from _steps(activations, vectors, *_TIGHT)
    for row in (1, 2):  # one row holds one kind of special value
        one_row = [shape for shape in vectors if shape.batch == 1][-1:]
        yield from _steps(activations, one_row, partial(fillings.non_finite, first_row=row))


def long(activations: Activations, rng: Generator, effort: float) -> Iterator[Step]:
    """Each size in turn is long, up to 16,384."""
    main = list(shapes.main_long_shapes())
    yield from _steps(activations, main, *_TIGHT)
    yield from _steps(activations, main[:3], fillings.ordinary, fillings.scaled_sums)
    for shape in (Shape(LONGEST, 2, 3), Shape(2, 16, LONGEST)):
        yield Step(shape, fillings.two_layers, _any_of(activations, rng))
    yield from _in_turn(activations, shapes.other_long_shapes(rng))


def layers(activations: Activations, rng: Generator, effort: float) -> Iterator[Step]:
    """Two or three sizes from 300 to 2,048, as in the layers of real models."""
    return _steps(activations, shapes.layer_shapes(), fillings.exact_sums)


def free(activations: Activations, rng: Generator, effort: float) -> Iterator[Step]:
    """Shapes that the seed decides. More effort draws more of them, and larger ones."""
    largest_matrix = min(int(2**16 * max(effort, 1) ** 3), MAX_NUMBERS)
    drawn = [shapes.drawn_shape(rng, largest_matrix) for _ in range(int(4 * effort) + 1)]
    others = [*_TIGHT[1:], fillings.ordinary, fillings.scaled_sums, fillings.two_layers]
    for shape in sorted(drawn, key=lambda it: it.products):
        activation = _any_of(activations, rng)
        yield Step(shape, fillings.exact_sums, activation)
        yield Step(shape, others[rng.integers(len(others))], activation)


PLANS: dict[str, Plan] = {"tiles": tiles, "long": long, "layers": layers, FREE: free}


def seconds_for_a_plan(formats: int, effort: float) -> float:
    """Two plans take most of the time. A slow engine has time for little in the others."""
    return max(SECONDS_OF_A_RUN * effort / (formats * 2), _LEAST_SECONDS)


def effort_for_a_plan(plan: str, formats: int, effort: float) -> float:
    """Layers are the dearest to check, so each of more than three formats takes a share."""
    return effort * min(1, 3 / formats) if plan == "layers" else effort


class LargeRun:
    """One plan on one engine in one format, in `seconds` of the engine's own time."""

    def __init__(self, rig: Rig, seconds: float) -> None:
        self._subject, self._arithmetic, self._activations = rig
        self._pacer = Pacer(rig.subject, seconds)
        self.coverage = Coverage(len(rig.subject.directions))

    def outcome(self, plan: str, seed: int, effort: float) -> Outcome:
        """After its first line, the note of a pass says what was covered."""
        findings = self._findings(plan, seed, effort)
        result, failure = conclude(self._activations[0].format, plan, findings)
        if result.passed:
            result = replace(result, note="\n".join([str(result.note), *self.coverage.lines()]))
        return Outcome(result, failure)

    def _findings(self, plan: str, seed: int, effort: float) -> Iterator[Tally | Failure]:
        """Below an effort of 1, a share of the plan. A trial's numbers depend on the seed alone."""
        rng = np.random.default_rng(seed)
        yield from self._warm_up(rng)
        for turn, step in enumerate(list(PLANS[plan](self._activations, rng, effort))):
            if turn > 0 and plan != FREE and rng.random() >= effort:
                continue
            yield from self._approach(step)
            if self._has_time_for(step):
                yield from self._take(step, [seed, turn])
            else:
                self.coverage.left_out.append(step.shape)

    def _warm_up(self, rng: Generator) -> Iterator[Failure]:
        for shape, direction in product(WARM_UP, self._subject.directions):
            blank = Blank(self._activations[0], self._arithmetic, direction, shape)
            trial = fillings.exact_sums(blank, rng)
            found = judge(self._arithmetic, trial, direction, self._pacer.warm_up(trial, direction))
            if isinstance(found, Failure):
                yield found

    def _has_time_for(self, step: Step) -> bool:
        passes = _LAYERS.get(step.filling, 1) + bool(step.before)
        directions = self._subject.directions
        return all(self._pacer.has_time_for(it, step.shape, passes) for it in directions)

    def _approach(self, step: Step) -> Iterator[Tally | Failure]:
        """Time the engine on the way to a shape that is far from all so far."""
        if not self._pacer.is_within_reach("forward", step.shape):
            smaller = Step(stepping_stone(step.shape), fillings.exact_sums, step.activation)
            yield from self._approach(smaller)
            if self._has_time_for(smaller):
                yield from self._take(smaller, [0])

    def _take(self, step: Step, seeds: list[int]) -> Iterator[Tally | Failure]:
        ways = [step.before, step.filling] if step.before else [step.filling]
        for (turn, direction), filling in product(enumerate(self._subject.directions), ways):
            blank = Blank(step.activation, self._arithmetic, direction, step.shape)
            trial = filling(blank, np.random.default_rng([*seeds, turn]))
            answer = self._pacer.run(trial, direction)
            if isinstance(answer, NotRun):
                self.coverage.left_out.append(step.shape)
                self.coverage.breakdown = answer.reason
                return
            yield judge(self._arithmetic, trial, direction, answer)
        self.coverage.ran.append(step.shape)
