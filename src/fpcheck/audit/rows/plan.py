"""The matrices that a kernel is given. They depend on the request and the seed, not on answers."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.audit.rows.request import Request, Shape
from fpcheck.reference.arrays import Floats, Integers
from fpcheck.reference.rows.draws import ROW_KINDS, Drawer, upstream_rows

# Vector and tiled kernels branch at powers of two. These lengths get every kind of row.
_BESIDE_POWERS = {2**power + step for power in range(4, 15) for step in (-1, 0, 1)} - {2**14 + 1}
_LENGTHS = sorted({*range(1, 11), *_BESIDE_POWERS, 12, 24, 48, 96, 100, 384, 768, 1000, 1536, 3072})

# These get only the kinds that show a lost or extra term: every remainder by 128, the widths of
# common models, and a length with no round factor in each quarter of a binade.
_WIDTHS = {160, 192, 320, 640, 896, 1152, 1280, 2304, 2560, 3584, 5120, 6144, 7168, 11008, 12288}
_ODD_LENGTHS = {int(2 ** ((quarter + 0.5) / 4)) | 1 for quarter in range(4 * 7, 4 * 14)}
_OTHER_LENGTHS = sorted({*range(1, 129), *_WIDTHS, *_ODD_LENGTHS} - {*_LENGTHS})
_TELLING_KINDS = ["ordinary", "outlier-last", "very-negative", "few-terms", "exact-sum"]

_ROW_COUNTS = (*range(1, 18), 31, 32, 33, 63, 64, 65, 127, 129, 255, 257, 1025)
_LENGTHS_FOR_ROW_COUNTS = (7, 64)
_SIDES_OF_SQUARES = (4, 16, 64)  # where a wrong axis raises no error
_LENGTHS_OF_LONE_ROWS = (2, 16, 129, 1025)
_LENGTHS_FOR_EVERY_PLACE = (8, 33, 128, 1025, 4097, 16384)
_NON_FINITE_LENGTHS = (3, 130)

# Rows as long as a vocabulary. Many kernels hold a row in one block, and may refuse these.
_LONG_LENGTHS = (32_000, 131_101)

# For a framework that compiles each shape.
_FEW_LENGTHS = (1, 2, 3, 16, 33, 128, 768, 1025, 4096, 16384)

_NUMBERS_IN_SHORT_ROWS = 1024  # so that short rows come in many draws of each kind
_MOST_ROWS_FOR_EVERY_PLACE = 128
_NUMBERS_FOR_EVERY_PLACE = 2**18

Fill = Callable[[Drawer, Shape], Floats]


class Matrix(NamedTuple):
    """`upstream` is the gradient that the backward pass gets."""

    x: Floats
    upstream: Floats


class Trial(NamedTuple):
    """A matrix that is yet to be drawn. One that `is_optional` may be refused."""

    shape: Shape
    fill: Fill
    is_optional: bool = False

    @property
    def has_non_finite_rows(self) -> bool:
        return self.fill is _non_finite_rows


def planned_trials(request: Request, *, only_length: int | None, compiles: bool) -> list[Trial]:
    """Shortest rows first. `only_length` is the one length that the kernel takes, if it has one."""
    trials = [trial for shape in request.shapes for trial in _every_kind(shape)]
    if not request.only_shapes:
        if only_length is not None:
            trials += _trials_of_one_length(only_length)
        elif compiles:
            trials += _trials_of_few_shapes()
        else:
            trials += _usual_trials()
    if request.policy.range is not None:
        trials = [trial for trial in trials if not trial.has_non_finite_rows]
    return sorted(trials, key=lambda trial: (trial.shape.length, trial.shape.rows))


def matrices(request: Request, trials: list[Trial]) -> Iterator[tuple[Trial, Matrix]]:
    draw = drawer_for(request)
    for trial in trials:
        x = trial.fill(draw, trial.shape)
        yield trial, Matrix(x=x, upstream=upstream_rows(draw, trial.shape, request.output))


def drawer_for(request: Request) -> Drawer:
    first, last = request.policy.ordinals(request.format)
    admits_mask = bool(request.policy.admits(np.array(-np.inf)))
    return Drawer(
        rng=np.random.default_rng(request.seed),
        operation=request.operation,
        format=request.format,
        low=request.format.from_ordinal(first),
        high=request.format.from_ordinal(last),
        can_mask=admits_mask and request.format.has_infinity and not request.operation.is_norm,
    )


def _usual_trials() -> list[Trial]:
    shapes = [_mixed_shape(length) for length in _LENGTHS]
    for length in _LENGTHS_FOR_ROW_COUNTS:
        shapes += [Shape(rows=rows, length=length) for rows in _ROW_COUNTS]
    shapes += [Shape(rows=side, length=side) for side in _SIDES_OF_SQUARES]
    trials = [Trial(shape=shape, fill=_mixed_rows) for shape in shapes]
    for length in _LENGTHS_OF_LONE_ROWS:
        trials += _every_kind(_lone_row(length))
    for length in _OTHER_LENGTHS:
        shape = Shape(rows=len(_TELLING_KINDS), length=length)
        trials.append(Trial(shape=shape, fill=_rows_from(_TELLING_KINDS)))
    for length in _LENGTHS_FOR_EVERY_PLACE:
        trials += _every_place(_shape_for_every_place(length))
    trials += [_non_finite_trial(length) for length in _NON_FINITE_LENGTHS]
    return [*trials, *_well_known_trials(), *map(_long_trial, _LONG_LENGTHS)]


def _trials_of_few_shapes() -> list[Trial]:
    trials = [Trial(shape=_mixed_shape(length), fill=_mixed_rows) for length in _FEW_LENGTHS]
    for length in (16, 128, 1025, 4096):
        trials += _every_place(_mixed_shape(length))
    for length in (2, 16):
        trials += _every_kind(_lone_row(length))
    return [*trials, *_well_known_trials(), _non_finite_trial(3), _long_trial(_LONG_LENGTHS[-1])]


def _trials_of_one_length(length: int) -> list[Trial]:
    return [
        *_every_kind(_lone_row(length)),
        *_every_kind(Shape(rows=3, length=length)),
        *[Trial(shape=_mixed_shape(length), fill=_mixed_rows)] * 4,
        *_every_place(_shape_for_every_place(length)),
        Trial(shape=_lone_row(length), fill=_large_and_ones),
        _non_finite_trial(length),
    ]


def _well_known_trials() -> list[Trial]:
    """(1e8, 1e8) swallows the log of a sum, and the square of 1024 overflows float16."""
    return [
        Trial(shape=_lone_row(2), fill=_large_pair),
        Trial(shape=_lone_row(16), fill=_large_and_ones),
    ]


def _long_trial(length: int) -> Trial:
    shape = Shape(rows=len(_TELLING_KINDS), length=length)
    return Trial(shape=shape, fill=_rows_from(_TELLING_KINDS), is_optional=True)


def _lone_row(length: int) -> Shape:
    return Shape(rows=1, length=length)


def _mixed_shape(length: int) -> Shape:
    draws_of_each_kind = math.ceil(_NUMBERS_IN_SHORT_ROWS / (len(ROW_KINDS) * max(length, 8)))
    return Shape(rows=len(ROW_KINDS) * draws_of_each_kind, length=length)


def _shape_for_every_place(length: int) -> Shape:
    rows = min(length, _MOST_ROWS_FOR_EVERY_PLACE, math.ceil(_NUMBERS_FOR_EVERY_PLACE / length))
    return Shape(rows=rows, length=length)


def _every_kind(shape: Shape) -> list[Trial]:
    """As many matrices of the shape as it takes to hold a row of each kind."""
    kinds = list(ROW_KINDS)
    return [
        Trial(shape=shape, fill=_rows_from(kinds[first:] + kinds[:first]))
        for first in range(0, len(kinds), shape.rows)
    ]


def _rows_from(kinds: list[str]) -> Fill:
    def fill(draw: Drawer, shape: Shape) -> Floats:
        return draw.rows([kinds[row % len(kinds)] for row in range(shape.rows)], shape.length)

    return fill


def _mixed_rows(draw: Drawer, shape: Shape) -> Floats:
    return _rows_from(draw.rng.permutation(list(ROW_KINDS)).tolist())(draw, shape)


def _every_place(shape: Shape) -> list[Trial]:
    """Each place holds an outlier in some row, so that none can be left out unseen.

    If the rows are too few for one outlier each, a row's outliers lie in one lane in the first
    matrix, and in one block in the second.
    """
    places = np.arange(shape.length)
    in_lanes = Trial(shape=shape, fill=_with_outliers(places % shape.rows))
    if shape.rows >= shape.length:
        return [in_lanes]
    return [in_lanes, Trial(shape=shape, fill=_with_outliers(places * shape.rows // shape.length))]


def _with_outliers(row_of_each_place: Integers) -> Fill:
    def fill(draw: Drawer, shape: Shape) -> Floats:
        x = np.rint(draw.rng.standard_normal(shape))
        x[row_of_each_place, np.arange(shape.length)] = draw.outlier()
        return draw.fitted(x)

    return fill


def _large_pair(draw: Drawer, shape: Shape) -> Floats:
    return draw.fitted(np.full(shape, 1e8))


def _large_and_ones(draw: Drawer, shape: Shape) -> Floats:
    x = np.ones(shape)
    x[:, 0] = 1024
    return draw.fitted(x)


def _non_finite_trial(length: int) -> Trial:
    return Trial(shape=_mixed_shape(length), fill=_non_finite_rows, is_optional=True)


def _non_finite_rows(draw: Drawer, shape: Shape) -> Floats:
    """Ordinary rows lie between the others, and must stay right."""
    x = draw.fitted(draw.rng.standard_normal(shape))
    if draw.format.has_nan:
        x[1, draw.place(shape.length)] = np.nan
    if draw.format.has_infinity:
        x[3, draw.place(shape.length)] = np.inf
        x[5, draw.place(shape.length)] = -np.inf
        x[7] = -np.inf
    return x
