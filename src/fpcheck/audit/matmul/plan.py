"""Which trials an audit makes. The most telling come first, and the rest from the cheapest up."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fpcheck.audit.matmul.calls import Layouts
from fpcheck.audit.matmul.trials import EXACT_SUMS, Trial
from fpcheck.conformance.trials import shapes
from fpcheck.conformance.trials.shapes import LONGEST, Shape, cube, on_each_axis
from fpcheck.reference import Format
from fpcheck.reference.matmuls.draws import Generator
from fpcheck.reference.matmuls.operands import FILLINGS
from fpcheck.targets.matmul_calls import CONTIGUOUS, SAME_COLUMNS, SAME_ROWS

# Aligned, so that a kernel that refuses ragged shapes takes it, and longer than a card's block.
FIRST_SHAPE = Shape(16, 64, 16)

_MAIN_FILLINGS = (EXACT_SUMS, "few-terms", "absorbed-terms", "ties", "extremes", "non-finite")
_LAYOUTS: tuple[Layouts, ...] = (
    (CONTIGUOUS, "transposed"),
    ("transposed", CONTIGUOUS),
    ("transposed", "transposed"),
    ("sliced", CONTIGUOUS),
    (CONTIGUOUS, "sliced"),
    ("strided", CONTIGUOUS),
    (CONTIGUOUS, "strided"),
    (SAME_ROWS, CONTIGUOUS),
    (CONTIGUOUS, SAME_COLUMNS),
)
_TINY_SHAPES = (cube(1), cube(2), cube(4), Shape(7, 8, 9), *on_each_axis(1, 5, 7), Shape(1, 9, 1))
_EVERY_SIZE_UP_TO = 48
_MOST_TILES = 17  # a pipeline's stages, or a group of tiles, may leave any remainder
_VOCABULARIES = (Shape(4, 64, 50_257), Shape(50_257, 64, 4), Shape(1, 64, 128_256))
_LARGEST_LENGTHENED = 2**24  # numbers in a matrix
_DRAWN_SHAPES = 8  # for each unit of effort


class Plan(NamedTuple):
    """`first` and `given` must run for the audit to pass. The `rest` run if there is time."""

    first: list[Trial]
    given: list[Trial]
    rest: list[Trial]

    @property
    def size(self) -> int:
        return len(self.first) + len(self.given) + len(self.rest)


class Scope(NamedTuple):
    """What decides the plan, beside the format."""

    shapes: tuple[Shape, ...]
    only_shapes: bool
    effort: float
    seed: int


def fillings_for(fmt: Format) -> list[str]:
    return [name for name in FILLINGS if fmt.has_nan or name != "non-finite"]


def make_plan(scope: Scope, fmt: Format, *, has_layouts: bool) -> Plan:
    """Below an effort of 1, the plan has a part of the rest. Above it, it has more drawn shapes."""
    planner = _Planner(fillings_for(fmt), _LAYOUTS if has_layouts else ())
    given = [trial for shape in scope.shapes for trial in planner.everything(shape)]
    if scope.only_shapes:
        return Plan(first=[], given=given, rest=[])

    first = planner.everything(FIRST_SHAPE) + planner.filled(_TINY_SHAPES, _MAIN_FILLINGS)
    rng = np.random.default_rng(scope.seed)
    rest = [*planner.main_trials(), *planner.other_trials(rng, scope.effort)]
    planned = set(first)
    given = [trial for trial in given if trial not in planned]
    planned.update(given)
    rest = [trial for trial in dict.fromkeys(rest) if trial not in planned]
    return Plan(first=first, given=given, rest=rest[: int(len(rest) * min(scope.effort, 1))])


class _Planner:
    def __init__(self, fillings: Sequence[str], layouts: Sequence[Layouts]) -> None:
        self._fillings = fillings
        self._layouts = layouts

    def filled(self, chosen: Iterable[Shape], fillings: Sequence[str]) -> list[Trial]:
        usable = [filling for filling in fillings if filling in self._fillings]
        return [Trial(shape, filling) for shape in chosen for filling in usable]

    def laid_out(self, chosen: Iterable[Shape]) -> list[Trial]:
        return [Trial(shape, layouts=layouts) for shape in chosen for layouts in self._layouts]

    def everything(self, shape: Shape) -> list[Trial]:
        filled = self.filled([shape], self._fillings)
        after_others = [Trial(shape, before="near-copy"), Trial(shape, before="poison")]
        if shape.largest_matrix <= _LARGEST_LENGTHENED:
            after_others.append(Trial(shape, before="longer-poison"))
        return [*filled, *self.laid_out([shape]), *after_others]

    def main_trials(self) -> list[Trial]:
        """Each tile's size, each axis long, and the sizes of real layers."""
        long_shapes = [*on_each_axis(2049, 3, 4), *on_each_axis(LONGEST, 4, 5)]
        main = [*shapes.main_tile_shapes(), *long_shapes, *on_each_axis(2049, 33, 34)]
        ragged = [Shape(5, 7, 6), Shape(50, 100, 50)]
        return [
            *(Trial(shape, before="poison") for shape in ragged),
            *self.filled(main, [EXACT_SUMS]),
            *self.filled(main, _MAIN_FILLINGS),
            *self.laid_out([Shape(5, 7, 6), cube(64)]),
            *self.filled(shapes.layer_shapes(), [EXACT_SUMS]),
            *self.filled(main, self._fillings),
        ]

    def other_trials(self, rng: Generator, effort: float) -> list[Trial]:
        minor = [*shapes.other_tile_shapes(rng), *shapes.other_long_shapes(rng)]
        minor += [*shapes.vector_shapes(), *on_each_axis(4 * LONGEST + 1, 2, 3)]
        every_size = [rng.permutation(_EVERY_SIZE_UP_TO) + 1 for _ in range(3)]
        small = [Shape(*sizes) for sizes in np.column_stack(every_size).tolist()]
        largest_matrix = min(int(2**18 * max(effort, 1)), 2**22)
        count = int(_DRAWN_SHAPES * effort)
        minor += [shapes.drawn_shape(rng, largest_matrix) for _ in range(count)]
        stateful = [Shape(1, 250, 250), Shape(64, 100, 64), Shape(50, 128, 50), cube(257)]
        split = [Shape(side, terms, side) for side in (4, 32) for terms in (300, 1100, 2100, 8200)]

        trials = [
            *self.filled([*small, *_counts_of_tiles(), *_VOCABULARIES], [EXACT_SUMS]),
            *self.filled(minor, _MAIN_FILLINGS),
            *self.filled(shapes.layer_shapes(), _MAIN_FILLINGS),
            *self.filled([cube(2048), Shape(8, 4096, 4096)], [EXACT_SUMS, "few-terms"]),
            *self.laid_out([*on_each_axis(1, 256, 256), cube(257), cube(512), Shape(8, 4097, 8)]),
            *(Trial(shape, before="poison") for shape in [*stateful, *split]),
            *(Trial(shape, before="longer-poison") for shape in split),
            *(Trial(shape, before="near-copy") for shape in [*stateful, cube(512)]),
        ]
        return sorted(trials, key=lambda trial: trial.shape.products)


def _counts_of_tiles() -> Iterator[Shape]:
    """Each number of whole tiles on each axis, beside two sizes that are whole tiles."""
    for count in range(1, _MOST_TILES + 1):
        for tile in (16, 32, 64):
            yield Shape(128, count * tile, 128)
        yield Shape(count * 64, 32, 128)
        yield Shape(128, 32, count * 64)
