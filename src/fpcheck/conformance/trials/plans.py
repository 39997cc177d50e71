"""Plans of large trials. The most telling come first, and then the rest from the cheapest up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

from fpcheck.conformance.trials import fillings, shapes
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.fillings import Filling, Generator
from fpcheck.conformance.trials.shapes import LONGEST, Shape
from fpcheck.harness.hex_text import MAX_NUMBERS
from fpcheck.reference import RoundedActivation

_DEPTHS: dict[Filling, int] = {fillings.two_layers: 2, fillings.three_layers: 3}
# Beside exact sums, these leave few right results even if the order is not declared.
_STRICT_FILLINGS: list[Filling] = [fillings.few_terms, fillings.extremes, fillings.non_finite]
_SHARP_ON_ROUNDING = ("ties", "ties-at-underflow", "ties-at-overflow", "few-terms", "extremes")


class Step(NamedTuple):
    """One trial in each pass. The call `before` it, if any, draws the same random numbers.

    To save time in a run of several formats, a step may be limited to `most_formats` of them.
    """

    shape: Shape
    filling: Filling
    activation: RoundedActivation
    before: Filling | None = None
    most_formats: int | None = None

    @property
    def fillings(self) -> list[Filling]:
        """Of each call, in order."""
        return [self.before, self.filling] if self.before else [self.filling]

    @property
    def passes(self) -> int:
        """How many products of about its shape each direction takes."""
        return sum(_DEPTHS.get(filling, 1) for filling in self.fillings)


class Plan(NamedTuple):
    """`steps` takes the activations, a generator and the effort.

    A plan that `is_split_among_formats` gives each format other steps, so each needs the plan's
    whole `share_of_time`. One that `grows_with_effort` has no fixed list of shapes to get through.
    """

    steps: Callable[[Activations, Generator, float], list[Step]]
    share_of_time: float
    is_split_among_formats: bool = False
    grows_with_effort: bool = False


def _any_of(activations: Activations, rng: Generator) -> RoundedActivation:
    return activations[int(rng.integers(len(activations)))]


def _steps(
    activation: RoundedActivation,
    chosen_shapes: Iterable[Shape],
    chosen_fillings: Sequence[Filling],
    most_formats: int | None = None,
) -> list[Step]:
    """Each shape with each filling."""
    return [
        Step(shape=shape, filling=filling, activation=activation, most_formats=most_formats)
        for shape in chosen_shapes
        for filling in chosen_fillings
    ]


def _cheapest_first(steps: Iterable[Step]) -> list[Step]:
    return sorted(steps, key=lambda step: step.shape.products)


def _minor_steps(activation: RoundedActivation, minor_shapes: Iterable[Shape]) -> Iterator[Step]:
    """Exact sums in every shape, and the strict fillings as far as they are cheap to check."""
    strict_fillings = cycle(_STRICT_FILLINGS)
    for shape in minor_shapes:
        yield from _steps(activation, [shape], [fillings.exact_sums], most_formats=3)
        if shape.largest_matrix <= 2**13:
            yield from _steps(activation, [shape], _STRICT_FILLINGS, most_formats=1)
        elif shape.largest_matrix <= 2**15:
            yield from _steps(activation, [shape], [next(strict_fillings)], most_formats=1)


def _hidden_layer_steps(activations: Activations, rng: Generator) -> Iterator[Step]:
    for activation in activations:
        yield from _steps(activation, [Shape(65, 33, 129)], [fillings.two_layers])
    yield from _steps(activations[0], [Shape(128, 64, 128)], [fillings.three_layers])
    yield from _steps(_any_of(activations, rng), [Shape(257, 129, 257)], [fillings.two_layers])


def _stale_state_steps(activation: RoundedActivation) -> Iterator[Step]:
    """What one call leaves behind must not reach the next."""
    step = partial(Step, activation=activation)
    for shape in (Shape(64, 100, 64), Shape(50, 128, 50)):
        yield step(shape=shape, before=fillings.all_nan, filling=fillings.exact_sums)
    for shape in (Shape(8, 128, 128), Shape(128, 128, 128)):
        yield step(shape=shape, before=fillings.exact_sums, filling=fillings.one_change)


def _vector_steps(activation: RoundedActivation) -> Iterator[Step]:
    vectors = shapes.vector_shapes()
    yield from _steps(activation, vectors, [fillings.exact_sums])
    yield from _steps(activation, vectors, _STRICT_FILLINGS, most_formats=1)
    # One row holds one kind of special value, so the other two kinds need trials of their own.
    longest = max((shape for shape in vectors if shape.batch == 1), key=lambda shape: shape.terms)
    other_kinds = [partial(fillings.non_finite, first_row=row) for row in (1, 2)]
    yield from _steps(activation, [longest], other_kinds, most_formats=1)


def _tiles(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """All three sizes large together, aligned and ragged around each usual size of a tile."""
    activation, main = activations[0], shapes.main_tile_shapes()
    rest = [
        *_steps(activation, main, [*_STRICT_FILLINGS, fillings.ordinary]),
        *_steps(activation, main[-2:], [fillings.scaled_sums, fillings.extreme_biases]),
        *_hidden_layer_steps(activations, rng),
        *_stale_state_steps(activation),
        *_minor_steps(activation, shapes.other_tile_shapes(rng)),
        *_vector_steps(activation),
    ]
    return _steps(activation, main, [fillings.exact_sums]) + _cheapest_first(rest)


def _long(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """Each size in turn is long, up to 16,384. The other two are tiny, or about a tile."""
    activation = activations[0]
    thin = shapes.on_each_axis(2049, 3, 4)
    longest = shapes.on_each_axis(LONGEST, 2, 3)
    thick = shapes.on_each_axis(2049, 33, 34)
    rest = [
        *_steps(activation, thin + longest, _STRICT_FILLINGS),
        *_steps(activation, thick, _STRICT_FILLINGS, most_formats=1),
        *_steps(activation, thin, [fillings.ordinary, fillings.scaled_sums]),
        *_steps(_any_of(activations, rng), [Shape(LONGEST, 2, 3)], [fillings.two_layers]),
        *_steps(_any_of(activations, rng), [Shape(2, 16, LONGEST)], [fillings.two_layers]),
        *_minor_steps(activation, shapes.other_long_shapes(rng)),
    ]
    return _steps(activation, thin + longest + thick, [fillings.exact_sums]) + _cheapest_first(rest)


def _sharp(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """Ties of the output and terms that a narrow sum absorbs, whatever is declared."""
    activation = activations[0]
    of_sums = [fillings.sharp(name) for name in ("absorbed-terms", "rising-sums")]
    of_order = [fillings.sharp("cancelling")]
    of_rounding = [fillings.sharp(name) for name in _SHARP_ON_ROUNDING]
    steps = [
        *_steps(activation, [Shape(24, 4, 8), Shape(8, 19, 24)], of_rounding + of_sums + of_order),
        *_steps(activation, [Shape(16, 130, 8), Shape(8, 1100, 4)], of_sums + of_order),
        *_steps(activation, [Shape(129, 8, 129)], [fillings.sharp("ties")]),
        *_steps(activation, [Shape(8, 8200, 4)], of_sums, most_formats=3),
    ]
    return _cheapest_first(steps)


def _layers(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """Two or three sizes from 300 to 2,048, as in the layers of real models."""
    smallest, *others = shapes.layer_shapes()
    return [
        *_steps(activations[0], [smallest], [fillings.exact_sums]),
        *_steps(activations[0], others, [fillings.exact_sums], most_formats=1),
    ]


def _drawn(activations: Activations, rng: Generator, effort: float) -> list[Step]:
    """Shapes that the seed decides. More effort draws more of them, and larger ones."""
    largest_matrix = min(int(2**16 * max(effort, 1) ** 3), MAX_NUMBERS)
    others = [*_STRICT_FILLINGS, fillings.ordinary, fillings.scaled_sums, fillings.two_layers]
    steps = []
    for _ in range(int(4 * effort) + 1):
        shape = shapes.drawn_shape(rng, largest_matrix)
        activation = _any_of(activations, rng)
        other = others[rng.integers(len(others))]
        steps += _steps(activation, [shape], [fillings.exact_sums, other])
    return _cheapest_first(steps)


# By the name in a statement's id, as in engine-tiles.
PLANS = {
    "tiles": Plan(steps=_tiles, share_of_time=0.4),
    "long": Plan(steps=_long, share_of_time=0.35),
    "layers": Plan(steps=_layers, share_of_time=0.15, is_split_among_formats=True),
    "shapes": Plan(steps=_drawn, share_of_time=0.1, grows_with_effort=True),
    "sharp": Plan(steps=_sharp, share_of_time=0.1),
}
