"""Relations between calls: a row alone or in a batch, and the same call made again.

Both are tried on sums that cancel, where a change of order shows even in a narrow output.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fpcheck.audit.matmul.calls import Call, Case
from fpcheck.audit.matmul.judging import Judge
from fpcheck.audit.matmul.kernel import Answer
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.audit.matmul.trials import Trial
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference.arrays import Floats, Mask

BATCH_INVARIANCE = "batch-invariance"
REPEATABILITY = "repeatability"
RELATIONS = {BATCH_INVARIANCE: Kind.DEPENDS_ON_BATCH, REPEATABILITY: Kind.NOT_REPEATABLE}

_BATCHES = (1, 2, 3, 4, 8, 16, 17, 33, 64, 129, 256, 1025)
_TERMS_AND_COLUMNS = ((40, 8), (257, 33), (2049, 16), (1024, 256), (8192, 64))
_REPEATS = 4


class Difference(NamedTuple):
    """Two results for one sum. Each place is a row and a column of its call's product."""

    first: Call
    first_place: tuple[int, int]
    first_result: float
    second: Call
    second_place: tuple[int, int]
    second_result: float

    @property
    def is_of_repeats(self) -> bool:
        return self.first is self.second and self.first_place == self.second_place


@dataclass(frozen=True, kw_only=True)
class Relation:
    """`calls` were compared with another. `differing` counts the results that were not the same."""

    name: str
    is_required: bool
    calls: int
    differing: int
    example: Difference | None

    @property
    def holds(self) -> bool | None:
        """On the calls that were made. None if there were none."""
        return self.example is None if self.calls else None


def families(given: Sequence[Shape], *, only_given: bool, effort: float) -> list[list[Shape]]:
    """Lists of shapes that differ in the batch alone, from the least batch up."""
    of_given = []
    for shape in given:
        batches = [batch for batch in (1, 2, 16, shape.batch // 2) if 0 < batch < shape.batch]
        batches = sorted({*batches, shape.batch, max(shape.batch, 2)})
        of_given.append([shape._replace(batch=batch) for batch in batches])
    if only_given:
        return of_given
    usual = _TERMS_AND_COLUMNS if effort >= 1 else _TERMS_AND_COLUMNS[:2]
    return [[Shape(batch, *sizes) for batch in _BATCHES] for sizes in usual] + of_given


class Comparer:
    """Makes the calls that `may_run` admits. A call that gives no answer is left to the trials."""

    def __init__(self, judge: Judge, seed: int, may_run: Callable[[Shape], bool]) -> None:
        self._judge = judge
        self._seed = seed
        self._may_run = may_run

    def relation(self, name: str, families: list[list[Shape]], *, is_required: bool) -> Relation:
        compare = self._across_batches if name == BATCH_INVARIANCE else self._across_repeats
        calls, differing, example = 0, 0, None
        for family in families:
            for count, difference in compare([*filter(self._may_run, family)]):
                calls += 1
                differing += count
                example = example or difference
        return Relation(
            name=name,
            is_required=is_required,
            calls=calls,
            differing=differing,
            example=example,
        )

    def _product(self, call: Call) -> Floats | None:
        answer = self._judge.kernel.answer(Case(call=call))
        return answer.product if isinstance(answer, Answer) else None

    def _draw(self, shape: Shape) -> Call:
        return self._judge.draw(Trial(shape, "cancelling"), self._seed).call

    def _across_batches(self, family: list[Shape]) -> Iterator[tuple[int, Difference | None]]:
        """The batches start alike, and repeat their rows. All copies of a row must agree."""
        if not family:
            return
        largest = self._draw(family[-1])
        seen: dict[int, tuple[Call, int, Floats]] = {}  # where each distinct row came first
        for shape in family:
            call = replace(largest, row_map=largest.row_map[: shape.batch])
            product = self._product(call)
            if product is None:
                continue
            is_compared = bool(seen)
            for row, distinct in enumerate(call.row_map.tolist()):
                seen.setdefault(distinct, (call, row, product[row].copy()))
            expected = np.array([seen[distinct][2] for distinct in call.row_map.tolist()])
            differs = _differs(expected, product)
            difference = None
            if differs.any():
                row, column = np.argwhere(differs)[0].tolist()
                first, first_row, first_results = seen[int(call.row_map[row])]
                difference = Difference(
                    first=first,
                    first_place=(first_row, column),
                    first_result=float(first_results[column]),
                    second=call,
                    second_place=(row, column),
                    second_result=float(product[row, column]),
                )
            if is_compared or difference:
                yield int(differs.sum()), difference

    def _across_repeats(self, family: list[Shape]) -> Iterator[tuple[int, Difference | None]]:
        for shape in dict.fromkeys(family[:1] + family[len(family) * 2 // 3 :][:1] + family[-1:]):
            call = self._draw(shape)
            first = self._product(call)
            for _ in range(_REPEATS - 1):
                again = self._product(call)
                if first is None or again is None:
                    break
                differs = _differs(first, again)
                difference = None
                if differs.any():
                    row, column = np.argwhere(differs)[0].tolist()
                    difference = Difference(
                        first=call,
                        first_place=(row, column),
                        first_result=float(first[row, column]),
                        second=call,
                        second_place=(row, column),
                        second_result=float(again[row, column]),
                    )
                yield int(differs.sum()), difference


def _differs(first: Floats, second: Floats) -> Mask:
    return np.asarray((first != second) & ~(np.isnan(first) & np.isnan(second)))
