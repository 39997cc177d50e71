"""Plans of large trials. The most telling come first, and then the rest from the cheapest up."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

from fpcheck.conformance.trials import fillings, shapes
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.fillings import Filling, Generator
from fpcheck.conformance.trials.shapes import LONGEST, Shape
from fpcheck.harness.hex_text import MAX_NUMBERS
from fpcheck.reference import RoundedActivation

FREE = "shapes"

_LAYERS: dict[Filling, int] = {fillings.two_layers: 2, fillings.three_layers: 3}
_OTHER_TIGHT: list[Filling] = [fillings.few_terms, fillings.extremes, fillings.non_finite]


class Step(NamedTuple):
    """One trial in each pass. The call `before` it, if any, draws the same random numbers.

    Where a run has several formats, a step may be `dealt_to` just so many of them.
    """

    shape: Shape
    filling: Filling
    activation: RoundedActivation
    before: Filling | None = None
    dealt_to: int | None = None

    @property
    def passes(self) -> int:
        """How many products of about its shape each direction takes."""
        return _LAYERS.get(self.filling, 1) + bool(self.before)


def _any_of(activations: Activations, rng: Generator) -> RoundedActivation:
    return activations[int(rng.integers(len(activations)))]


def _steps(activations: Activations, chosen: Iterable[Shape], *ways: Filling) -> list[Step]:
    return [Step(shape, filling, activations[0]) for shape in chosen for filling in ways]


def _dealt(steps: Iterable[Step]) -> list[Step]:
    return [step._replace(dealt_to=1) for step in steps]


def _cheapest_first(steps: Iterable[Step]) -> list[Step]:
    return sorted(steps, key=lambda step: step.shape.products)


def _minor_steps(activations: Activations, chosen: Iterable[Shape]) -> Iterator[Step]:
    """Exact sums in every shape, and the other tight fillings as far as they are cheap to check."""
    others = cycle(_OTHER_TIGHT)
    for shape in chosen:
        yield Step(shape, fillings.exact_sums, activations[0], dealt_to=3)
        if shape.largest_matrix <= 2**13:
            yield from _dealt(_steps(activations, [shape], *_OTHER_TIGHT))
        elif shape.largest_matrix <= 2**15:
            yield from _dealt(_steps(activations, [shape], next(others)))


def _hidden_layer_steps(activations: Activations, rng: Generator) -> Iterator[Step]:
    for activation in activations:
        yield Step(Shape(65, 33, 129), fillings.two_layers, activation)
    yield Step(Shape(128, 64, 128), fillings.three_layers, activations[0])
    yield Step(Shape(257, 129, 257), fillings.two_layers, _any_of(activations, rng))


def _stale_state_steps(activation: RoundedActivation) -> Iterator[Step]:
    """What one call leaves behind must not reach the next."""
    for shape in (Shape(64, 100, 64), Shape(50, 128, 50)):
        yield Step(shape, fillings.exact_sums, activation, before=fillings.all_nan)
    for shape in (Shape(8, 128, 128), Shape(128, 128, 128)):
        yield Step(shape, fillings.one_change, activation, before=fillings.exact_sums)


def _vector_steps(activations: Activations) -> Iterator[Step]:
    vectors = shapes.vector_shapes()
    longest = max((shape for shape in vectors if shape.batch == 1), key=lambda it: it.terms)
    yield from _steps(activations, vectors, fillings.exact_sums)
    yield from _dealt(_steps(activations, vectors, *_OTHER_TIGHT))
    for row in (1, 2):  # one row holds one kind of special value
        yield from _dealt(
            _steps(activations, [longest], partial(fillings.non_finite, first_row=row))
        )


def tiles(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """All three sizes large together, aligned and ragged around each usual size of a tile."""
    main = shapes.main_tile_shapes()
    rest = [
        *_steps(activations, main, *_OTHER_TIGHT, fillings.ordinary),
        *_steps(activations, main[-2:], fillings.scaled_sums, fillings.extreme_biases),
        *_hidden_layer_steps(activations, rng),
        *_stale_state_steps(activations[0]),
        *_minor_steps(activations, shapes.other_tile_shapes(rng)),
        *_vector_steps(activations),
    ]
    return _steps(activations, main, fillings.exact_sums) + _cheapest_first(rest)


def long(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """Each size in turn is long, up to 16,384."""
    main = list(shapes.main_long_shapes())
    rest = [
        *_steps(activations, main[:6], *_OTHER_TIGHT),
        *_dealt(_steps(activations, main[6:], *_OTHER_TIGHT)),
        *_steps(activations, main[:3], fillings.ordinary, fillings.scaled_sums),
        Step(Shape(LONGEST, 2, 3), fillings.two_layers, _any_of(activations, rng)),
        Step(Shape(2, 16, LONGEST), fillings.two_layers, _any_of(activations, rng)),
        *_minor_steps(activations, shapes.other_long_shapes(rng)),
    ]
    return _steps(activations, main, fillings.exact_sums) + _cheapest_first(rest)


def layers(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """Two or three sizes from 300 to 2,048, as in the layers of real models."""
    first, *rest = _steps(activations, shapes.layer_shapes(), fillings.exact_sums)
    return [first, *_dealt(rest)]


def free(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """Shapes that the seed decides. More effort draws more of them, and larger ones."""
    largest_matrix, steps = min(int(2**16 * max(effort, 1) ** 3), MAX_NUMBERS), []
    others = [*_OTHER_TIGHT, fillings.ordinary, fillings.scaled_sums, fillings.two_layers]
    for _ in range(int(4 * effort) + 1):
        shape, activation = shapes.drawn_shape(rng, largest_matrix), _any_of(activations, rng)
        steps.append(Step(shape, fillings.exact_sums, activation))
        steps.append(Step(shape, others[rng.integers(len(others))], activation))
    return _cheapest_first(steps)


PLANS: dict[str, Callable[[Activations, Generator, float], list[Step]]] = {
    "tiles": tiles,
    "long": long,
    "layers": layers,
    FREE: free,
}
