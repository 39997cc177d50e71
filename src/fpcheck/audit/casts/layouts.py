"""The same inputs in arrays of other sizes, where a tail loop or another kernel may take over."""

import math
from typing import NamedTuple

import numpy as np

from fpcheck.audit.casts.examiner import Examiner, Observed, Shape
from fpcheck.audit.casts.inputs import landmarks
from fpcheck.audit.casts.lookalikes import are_equal
from fpcheck.audit.casts.request import Cast
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.audit.large_shapes import Matrix, large_shapes, require_time_for
from fpcheck.reference.arithmetic.blocks import BLOCK_SIZE
from fpcheck.reference.arrays import Integers

_LENGTHS = (1, 2, 7, 16, 31, 67, 255, 1027)
_SHAPES = [*((length,) for length in _LENGTHS), (3, 5), (17, 65), (2, 3, 17)]
# No shape with a short last block has a multiple of 32 elements. So a kernel that takes only whole
# blocks, and reshapes its input, refuses it.
_SHAPES_OF_BLOCKS = [(32,), (1, 32), (3, 96), (5, 160), (2, 3, 64), (7,), (47,), (3, 40)]
LARGE = 2**21  # elements
_SAMPLED_BLOCKS = 24


class LayoutCheck(NamedTuple):
    cases: int
    tried: list[str]
    refused: list[tuple[str, LayoutRefused]]


class _Layout(NamedTuple):
    """`jit` compiles a jax kernel as a whole. A `large` one has its size there, as a matrix."""

    shape: Shape
    jit: bool = False
    large: Matrix | None = None


def describe(shape: Shape, jit: bool) -> str:
    return f"shape {'×'.join(map(str, shape))}{' under jit' if jit else ''}"


def check_layouts(examiner: Examiner, survey: Observed) -> LayoutCheck:
    """Put each of a few dozen inputs of the survey in every place of each small shape."""
    pattern = _pattern(examiner.cast, survey)
    cases, tried, refused = 0, [], []

    def run_part(matrix: Matrix) -> None:
        examiner.run(survey.bits[_arranged(pattern, _as_given(examiner, matrix))], may_refuse=True)

    for shape, jit, large in _layouts(examiner):
        turns = 1 if large else len(pattern)
        calls = [_arranged(np.roll(pattern, turn, axis=0), shape) for turn in range(turns)]
        try:
            if large:
                require_time_for(large, run_part, examiner.kernel)
            cases += _compare(examiner, survey, calls, jit)
        except LayoutRefused as refusal:
            refused.append((describe(shape, jit), refusal))
        else:
            tried.append(describe(shape, jit))
    return LayoutCheck(cases=cases, tried=tried, refused=refused)


def _layouts(examiner: Examiner) -> list[_Layout]:
    cast = examiner.cast
    small: list[Shape] = [*(_SHAPES_OF_BLOCKS if cast.blocks else _SHAPES)]
    if examiner.vectors_only:
        small = [(math.prod(shape),) for shape in small]
    layouts = [_Layout(shape=shape) for shape in small]
    for rows, width in large_shapes():
        matrix = (rows, max(width, cast.block_size))
        layouts.append(_Layout(shape=_as_given(examiner, matrix), large=matrix))
    if not cast.blocks:  # a long vector with a tail
        layouts.append(_Layout(shape=(LARGE + 63,), large=(LARGE // 1024, 1024)))
    if examiner.kernel.framework == "jax":
        layouts.append(_Layout(shape=(1024,), jit=True))
    return layouts


def _as_given(examiner: Examiner, shape: Shape) -> Shape:
    """A kernel that takes no matrices gets the same number of elements as a vector."""
    return (math.prod(shape),) if len(examiner.usual_shape) == 1 else shape


def _pattern(cast: Cast, survey: Observed) -> Integers:
    """Places in the survey, with a row for each block.

    A block is chosen only if its largest input comes first, so that cut short it keeps its scale.
    """
    if cast.blocks is None:
        places = np.flatnonzero(np.isin(survey.bits, landmarks(cast)))
        return np.union1d(places, np.arange(min(len(survey.bits), 8)))[:, None]
    leads = np.abs(survey.x).reshape(-1, BLOCK_SIZE).argmax(axis=1) == 0
    blocks = np.flatnonzero(leads)[:_SAMPLED_BLOCKS]
    return blocks[:, None] * BLOCK_SIZE + np.arange(BLOCK_SIZE)


def _arranged(pattern: Integers, shape: Shape) -> Integers:
    """The pattern, repeated until it fills the shape. Each row starts with a new block."""
    *rows, length = shape
    whole_blocks = length + -length % pattern.shape[1]
    return np.resize(pattern, (*rows, whole_blocks))[..., :length]


def _compare(examiner: Examiner, survey: Observed, calls: list[Integers], jit: bool) -> int:
    """Count the wrong results that the survey did not have. Returns how many were compared."""
    answers = [examiner.run(survey.bits[places], jit=jit, may_refuse=True) for places in calls]
    places, got = np.ravel(calls), np.concatenate(answers)
    expected = survey.expected[places]
    is_new = ~are_equal(got, expected) & ~are_equal(got, survey.got[places])
    if is_new.any():
        observed = Observed(
            bits=survey.bits[places],
            x=survey.x[places],
            got=got,
            expected=expected,
            shape=calls[0].shape,
            jit=jit,
        )
        wrong = np.flatnonzero(is_new)
        examiner.count(observed, wrong, {"depends-on-layout": is_new[wrong]})
    return len(places)
