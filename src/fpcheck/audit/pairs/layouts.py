"""Whether the results stay right in other shapes, and in other layouts in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fpcheck.audit.frame.severity import absolute_errors, limits_for
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.audit.large_shapes import Matrix, large_shapes, require_time_for
from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.inputs import Pairs, ordinary
from fpcheck.audit.pairs.judging import Judged
from fpcheck.audit.pairs.kernel import PairKernelUnderTest, Placement
from fpcheck.reference.arrays import Floats, Mask, same_bits

_PATTERN = 1021  # pairs: a prime, so that no stride or block maps the pattern onto itself
_LARGEST_IN_A_PATTERN = 64.0
_JUDGED_AT_ONCE = 2**16
_LENGTHS = (1, 2, 3, 7, 8, 9, 15, 17, 31, 33, 63, 65, 127, 129, 255, 257, 1023, 1025, 4099)
_SHAPES = ((1, 5), (5, 1), (3, 17), (16, 16), (7, 129), (2, 4099), (2, 11008), (2, 3, 40))
_ARRANGEMENTS = ("halves", "interleaved", "transposed", "x-transposed", "y-transposed")
_WORDS = {
    "plain": "",
    "halves": ", as the two halves of one array",
    "interleaved": ", interleaved in one array",
    "offset": ", one element past an aligned address",
    "transposed": ", transposed in memory",
    "x-transposed": ", with x transposed in memory",
    "y-transposed": ", with y transposed in memory",
}


def describe(placement: Placement) -> str:
    """As "shape 3×17, as the two halves of one array"."""
    noun = "length" if len(placement.shape) == 1 else "shape"
    size = "×".join(map(str, placement.shape))
    return f"{noun} {size}{_WORDS[placement.arrangement]}{', under jit' if placement.jit else ''}"


@dataclass(kw_only=True)
class LayoutCheck:
    """`refused` has each placement that the kernel did not take, and what it did there."""

    pattern: Pairs
    cases: int = 0
    tried: list[Placement] = field(default_factory=list)
    refused: list[tuple[Placement, str]] = field(default_factory=list)


def _placements(framework: str, vectors_only: bool) -> Iterator[Placement]:
    """jax has no layouts, and compiles anew for every shape."""
    if framework == "jax":
        shapes = [(7,), (4099,)] if vectors_only else [(7,), (3, 17), (2, 4099)]
        yield from (Placement(shape=shape, jit=True) for shape in shapes)
        return
    for length in _LENGTHS:
        yield Placement(shape=(length,))
    for length in (33, 1025):
        for arrangement in ("halves", "interleaved", "offset"):
            yield Placement(shape=(length,), arrangement=arrangement)
    if vectors_only:
        return
    for shape in _SHAPES:
        yield Placement(shape=shape)
    for shape in ((3, 17), (16, 16), (4, 1024)):
        for arrangement in _ARRANGEMENTS:
            yield Placement(shape=shape, arrangement=arrangement)


def _run(kernel: PairKernelUnderTest, pattern: Pairs, placement: Placement) -> list[Floats]:
    return kernel.run_placed(*pattern, placement, may_refuse=True)


def _run_large(kernel: PairKernelUnderTest, pattern: Pairs, shape: Matrix) -> list[Floats]:
    def run(shape: Matrix) -> list[Floats]:
        return _run(kernel, pattern, _large_placement(kernel, shape))

    require_time_for(shape, run, kernel)
    return run(shape)


def _large_placement(kernel: PairKernelUnderTest, shape: Matrix) -> Placement:
    flat = (math.prod(shape),)
    return Placement(shape=flat if kernel.vectors_only else shape, jit=kernel.framework == "jax")


def _calls(
    kernel: PairKernelUnderTest, pattern: Pairs
) -> Iterator[tuple[Placement, Callable[[], list[Floats]]]]:
    for placement in _placements(kernel.framework, kernel.vectors_only):
        yield placement, partial(_run, kernel, pattern, placement)
    for shape in large_shapes():
        yield _large_placement(kernel, shape), partial(_run_large, kernel, pattern, shape)


def _pattern(examiner: Examiner) -> Pairs:
    """Ordinary pairs, with values at and beyond the formula's corners among them."""
    rng, inputs = np.random.default_rng(4), []
    for axis in (examiner.survey.x, examiner.survey.y):
        values = ordinary(examiner.request, rng, _PATTERN)
        sizes = np.abs(axis.chosen)
        special = axis.chosen[
            (sizes <= _LARGEST_IN_A_PATTERN) & ((sizes >= 2.0**-4) | (sizes == 0))
        ]
        if len(special):
            values = np.where(rng.random(_PATTERN) < 1 / 3, rng.choice(special, _PATTERN), values)
        inputs.append(values)
    return Pairs(*inputs)


def check_layouts(examiner: Examiner) -> LayoutCheck:
    """A result that is wrong in the usual layout too is left to the survey."""
    kernel, pattern = examiner.kernel, _pattern(examiner)
    examiner.examine_scattered(pattern, is_searched=False)
    usual = examiner.judge(pattern)
    check = LayoutCheck(pattern=pattern)
    for placement, call in _calls(kernel, pattern):
        try:
            results = call()
        except LayoutRefused as refusal:
            check.refused.append((placement, str(refusal)))
            continue
        check.tried.append(placement)
        check.cases += math.prod(placement.shape)
        for order, got in enumerate(results):
            changed = np.flatnonzero(~same_bits(got, np.resize(usual[order].got, len(got))))
            changed = changed[~usual[order].is_wrong[changed % _PATTERN]]
            for start in range(0, len(changed), _JUDGED_AT_ONCE):
                places = changed[start : start + _JUDGED_AT_ONCE]
                before = usual[order].select(places % _PATTERN)
                judged = examiner.criteria[order].judge(got[places], before.x, before.y)
                _record(examiner, order, judged, placement, places)
    return check


def _record(
    examiner: Examiner,
    order: int,
    judged: Judged,
    placement: Placement,
    places: np.typing.NDArray[np.intp],
) -> None:
    """Where a kernel is a little off in any layout, it is chance in which one a result fails."""
    account = examiner.accounts[order]
    is_of_layout = judged.is_wrong
    if account.wrong:
        is_of_layout = is_of_layout & _is_far_off(examiner, order, judged)
    account.tally.add(
        examiner.criteria[order].of,
        {"depends-on-layout": is_of_layout, "varies-with-layout": ~is_of_layout},
        inputs={"x": judged.x, "y": judged.y},
        got=judged.got,
        expected=judged.expected,
        details=lambda index: {**placement._asdict(), "index": int(places[index])},
    )


def _is_far_off(examiner: Examiner, order: int, judged: Judged) -> Mask:
    """Whether half of the digits are wrong, and by more than a cancellation would explain."""
    half_the_digits = limits_for(examiner.criteria[order].format).large_relative
    terms = np.maximum(np.abs(judged.x), 1) * np.maximum(np.abs(judged.y), 1)
    scale = np.fmax(np.abs(judged.expected), half_the_digits * terms)
    return np.asarray(absolute_errors(judged.got, judged.expected) >= half_the_digits * scale)
