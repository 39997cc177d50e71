"""The likely cause of a failure. One is named only if it holds on fresh trials."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fpcheck.audit.matmul import suspects
from fpcheck.audit.matmul.calls import BOTH_CONTIGUOUS, Call, Case, distinct_sizes
from fpcheck.audit.matmul.judging import Judge, Miss
from fpcheck.audit.matmul.kernel import Answer
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.audit.matmul.suspects import Suspect
from fpcheck.audit.matmul.trials import EXACT_SUMS, Trial, rules_for
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls import draws
from fpcheck.reference.matmuls.operands import absorbed_in, widest_gap
from fpcheck.reference.matmuls.room import Room, exact_terms, room_in

FRESH = 1_000_003  # added to the audit's seed

_FRESH_DRAWS = 4
_OTHER_FILLINGS = (EXACT_SUMS, "few-terms", "ties", "ordinary", "cancelling")
_SHARE_OF_MISFITS = 0.25
_LEAST_TELLING = Shape(24, 40, 24)
_LARGEST_REPEATED_MATRIX = 2**21


class Cause(NamedTuple):
    """`suspect` is there if the cause tells what the wrong results are."""

    kind: Kind
    words: str
    suspect: Suspect | None = None


class _Evidence(NamedTuple):
    call: Call
    product: Floats
    miss: Miss | None


def explains(suspect: Suspect, miss: Miss) -> bool:
    """Whether a kernel with that fault may give each of the wrong results."""
    if miss.wrong is None or miss.symptom == Kind.UNROUNDED_OUTPUT:
        return False
    predicted = miss.wrong.pick(miss.case.call, suspect.predict(miss.case.call))
    return bool(predicted.allows(miss.wrong.got).all())


class Inquiry:
    """Looks for the cause of a trial's miss, given the case that it was shrunk to."""

    def __init__(self, judge: Judge, trial: Trial, shrunk: Miss, seed: int) -> None:
        self._judge = judge
        self._trial = trial
        self._shrunk = shrunk
        self._seed = seed + FRESH
        self._rng = np.random.default_rng(self._seed)

    def cause(self) -> Cause | None:
        case = self._shrunk.case
        if self._shrunk.example is None or self._shrunk.symptom == Kind.UNROUNDED_OUTPUT:
            return None  # the symptom says all
        if case.before is not None:
            words = "its result depends on the call before, as with a stale buffer or a cache"
            return Cause(kind=Kind.DEPENDS_ON_EARLIER_CALLS, words=words)
        if case.tries > 1:
            words = "the same call is wrong only now and then, as with a race"
            return Cause(kind=Kind.INTERMITTENT, words=words)
        if case.call.layouts != BOTH_CONTIGUOUS and (cause := self._ignored_strides()):
            return cause
        return (
            self._zeroed_result()
            or self._miscounted_term()
            or self._first_that_holds(suspects.exact_suspects(self._judge))
            or self._first_that_holds(suspects.whole_models(self._judge))
            or self._narrow_sums()
            or self._first_that_holds(suspects.rounded_products(self._judge))
            or self._first_that_holds(suspects.other_orders(self._judge))
        )

    def _try(self, call: Call) -> _Evidence | None:
        case = Case(call=call)
        answer, miss, _ = self._judge.check(case, self._judge.kernel.answer(case))
        return (
            _Evidence(call=call, product=answer.product, miss=miss)
            if isinstance(answer, Answer)
            else None
        )

    def _fresh(self, trials: Iterable[Trial]) -> list[_Evidence]:
        calls = [
            self._judge.draw(trial, self._seed + number).call for number, trial in enumerate(trials)
        ]
        return [evidence for evidence in map(self._try, calls) if evidence is not None]

    # Causes that lie in a place, and not in the numbers.

    def _ignored_strides(self) -> Cause | None:
        call = self._shrunk.case.call
        trials = [Trial(call.shape, "ordinary", call.layouts)] * _FRESH_DRAWS
        wrong = [evidence.call for evidence in self._fresh(trials) if evidence.miss]
        contiguous = [Case(call=replace(call, layouts=BOTH_CONTIGUOUS)) for call in wrong]
        if not wrong or any(map(self._judge.miss, contiguous)):
            return None
        exact = self._fresh([Trial(self._trial.shape, EXACT_SUMS, call.layouts)])
        if not any(evidence.miss for evidence in exact):
            return None  # another path, with other arithmetic
        return Cause(
            kind=Kind.IGNORED_STRIDES, words="it misreads an operand that is not contiguous"
        )

    def _result_of(self, row: Floats, column: Floats) -> float:
        """What the kernel makes of that sum, in the shrunk case's shape and at its wrong place."""
        assert self._shrunk.example is not None
        call = self._shrunk.case.call
        uniform = replace(Call.uniform(row, column, call.shape), layouts=call.layouts)
        answer = self._judge.kernel.answer(Case(call=uniform))
        if not isinstance(answer, Answer):
            return np.nan
        return float(answer.product[self._shrunk.example.place])

    def _weights_of_terms(self, places: Sequence[int]) -> list[float]:
        """How many times each term counts, when it is the only one. Each has fresh signs."""
        weights = []
        for place in places:
            row = np.zeros(self._shrunk.case.call.shape.terms)
            column = draws.signs(self._rng, row.shape)
            row[place] = draws.signs(self._rng, (1,))[0]
            weights.append(self._result_of(row, column) / (row[place] * column[place]))
        return weights

    @cached_property
    def _some_places(self) -> list[int]:
        terms = self._shrunk.case.call.shape.terms
        return sorted({0, terms // 4, terms // 2, 3 * terms // 4, terms - 1})

    def _zeroed_result(self) -> Cause | None:
        assert self._shrunk.example is not None
        if self._shrunk.example.got != 0 or any(self._weights_of_terms(self._some_places)):
            return None
        place, shape = self._shrunk.example.place, self._shrunk.case.call.shape
        fresh = self._fresh([Trial(shape, "ordinary")] * _FRESH_DRAWS)
        if any(evidence.product[place] != 0 for evidence in fresh):
            return None
        return Cause(
            kind=Kind.ZEROED_RESULTS, words="some results are 0 whatever the operands hold"
        )

    def _miscounted_term(self) -> Cause | None:
        call = self._shrunk.case.call
        used = call.used_places().tolist()
        if len(used) != 1 or 1 not in self._weights_of_terms(self._some_places):
            return None
        weights = set(self._weights_of_terms(used * _FRESH_DRAWS))
        term = f"the term at k = {used[0]:,} of a sum of {call.shape.terms:,}"
        if weights == {0}:
            return Cause(kind=Kind.DROPPED_TERMS, words=f"{term} is left out")
        if weights == {2}:
            return Cause(kind=Kind.DOUBLED_TERMS, words=f"{term} is added twice")
        return None

    # Causes in the arithmetic.

    @cached_property
    def _stage(self) -> tuple[Trial, list[_Evidence]]:
        """A trial that goes wrong on fresh numbers, with those. A larger shape tells more."""
        shape = self._trial.shape
        shapes = [Shape(*map(max, shape, _LEAST_TELLING)), shape]
        if shape.largest_matrix > _LARGEST_REPEATED_MATRIX:
            shapes = [self._shrunk.case.call.shape]
        for shape in dict.fromkeys(shapes):
            trial = self._trial._replace(shape=shape, before=None)
            fresh = self._fresh([trial] * _FRESH_DRAWS)
            if any(evidence.miss for evidence in fresh):
                others = [trial._replace(filling=filling) for filling in _OTHER_FILLINGS]
                return trial, fresh + self._fresh(others)
        return self._trial, []

    def _first_that_holds(self, candidates: Iterable[Suspect]) -> Cause | None:
        for suspect in candidates:
            if self._accounts_for_the_example(suspect) and self._holds_afresh(suspect):
                return Cause(kind=suspect.kind, words=suspect.words, suspect=suspect)
        return None

    def _accounts_for_the_example(self, suspect: Suspect) -> bool:
        """A prediction that allows anything accounts for nothing."""
        call, wrong = self._shrunk.case.call, self._shrunk.wrong
        assert wrong is not None
        predicted = wrong.pick(call, suspect.predict(call))
        return bool((predicted.allows(wrong.got) & ~predicted.is_open).all())

    def _holds_afresh(self, suspect: Suspect) -> bool:
        """It must give every wrong result. A few right ones may be off it, as at a tile's edge."""
        _, fresh = self._stage
        misses = [evidence.miss for evidence in fresh if evidence.miss]
        if not misses or not all(explains(suspect, miss) for miss in misses):
            return False
        misfits = sum(_misfits(suspect, evidence) for evidence in fresh)
        if suspect.is_a_whole_model:
            return misfits == 0
        return misfits <= _SHARE_OF_MISFITS * sum(miss.count for miss in misses)

    def _narrow_sums(self) -> Cause | None:
        """Measure the bits that a sum keeps. Sums that fit in those must then come out exact."""
        stage, fresh = self._stage
        if not fresh:
            return None
        room = room_in(self._judge.format, rules_for(self._judge.arithmetic, stage.shape))
        bits = self._bits_kept(stage, room)
        if bits is None:
            return None
        narrow_room = room._replace(sum_bits=bits, product_bits=min(bits, room.product_bits))
        exact = exact_terms(
            self._rng, distinct_sizes(stage.shape, self._judge.arithmetic), narrow_room
        )
        if self._is_wrong_on(stage, exact.values, exact.weights.T):
            return None
        return self._first_that_holds([suspects.narrow_sums(self._judge, bits)])

    def _bits_kept(self, stage: Trial, room: Room) -> int | None:
        """The least gap at which 2^gap + 1 - 2^gap goes wrong."""

        def loses_the_one(gap: int) -> bool:
            sizes = distinct_sizes(stage.shape, self._judge.arithmetic)
            drawn = (absorbed_in(self._rng, sizes, room, gap) for _ in range(_FRESH_DRAWS))
            return any(self._is_wrong_on(stage, *operands) for operands in drawn)

        kept, lost = 1, widest_gap(room)
        if lost <= kept or loses_the_one(kept) or not loses_the_one(lost):
            return None
        while lost - kept > 1:
            middle = (kept + lost) // 2
            if loses_the_one(middle):
                lost = middle
            else:
                kept = middle
        return lost

    def _is_wrong_on(self, stage: Trial, rows: Floats, columns: Floats) -> bool:
        call = Call.repeating(rows, columns, stage.shape, self._rng).laid_out(stage.layouts)
        return self._judge.miss(Case(call=call)) is not None


def _misfits(suspect: Suspect, evidence: _Evidence) -> int:
    call = evidence.call
    cells = np.ix_(call.row_map, call.column_map)
    predicted = suspect.predict(call)
    expanded = Bounds(predicted.low[cells], predicted.high[cells])
    return int((~expanded.allows(evidence.product)).sum())
