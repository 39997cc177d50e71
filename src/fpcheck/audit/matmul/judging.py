"""Running a case, and holding every result to what the declaration allows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.audit.matmul.calls import Call, Case
from fpcheck.audit.matmul.kernel import Answer, MatmulUnderTest
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.audit.matmul.trials import Trial, draw_case, rules_for
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.matmuls.allowed import allowed_results
from fpcheck.targets.isolation import UserCodeFailed

_RESULTS_AT_ONCE = 2**16
_MOST_KEPT = 2**12  # wrong results of one call
_KIND_OF_FAILURE = {
    "crashed": Kind.CRASHED,
    "hung": Kind.HUNG,
    "misshapen": Kind.WRONG_SHAPE,
    "meddled": Kind.CHANGED_INPUT,
}


class WrongResults(NamedTuple):
    """There are `total`. The arrays hold the row, column and value of an even sample."""

    total: int
    rows: Integers
    columns: Integers
    got: Floats

    def pick(self, call: Call, of_distinct: Bounds) -> Bounds:
        """Their bounds, from the bounds of the call's distinct rows and columns."""
        cells = call.row_map[self.rows], call.column_map[self.columns]
        return Bounds(of_distinct.low[cells], of_distinct.high[cells])


class Example(NamedTuple):
    """One wrong result. Where only NaN is allowed, `low` is +∞ and `high` is -∞."""

    row: int
    column: int
    got: float
    low: float
    high: float

    @property
    def place(self) -> tuple[int, int]:
        return self.row, self.column


@dataclass(frozen=True, kw_only=True)
class Miss:
    """What went wrong in a case: either some results, or the call as a whole.

    For the latter, `message` completes the sentence "It ...".
    """

    case: Case
    symptom: Kind
    wrong: WrongResults | None = None
    example: Example | None = None
    message: str | None = None

    @property
    def count(self) -> int:
        return 1 if self.wrong is None else self.wrong.total


class Checked(NamedTuple):
    """`compared` counts the results that were held to something."""

    answer: Answer | UserCodeFailed
    miss: Miss | None
    compared: int


@dataclass(frozen=True)
class Judge:
    """Holds one kernel to one declaration."""

    kernel: MatmulUnderTest
    format: Format
    arithmetic: Arithmetic

    @property
    def output(self) -> Format:
        return self.arithmetic.output_for(self.format)

    def draw(self, trial: Trial, seed: int) -> Case:
        return draw_case(trial, self.format, self.arithmetic, seed)

    def allowed(self, call: Call) -> Bounds:
        """For each distinct row and column of the call."""
        rules = rules_for(self.arithmetic, call.shape)
        return allowed_results(call.rows, call.columns, format=self.format, arithmetic=rules)

    def miss(self, case: Case, symptom: Kind | None = None) -> Miss | None:
        """The first miss in the case's tries. With a `symptom`, no other one counts."""
        for _ in range(case.tries):
            miss = self.check(case, self.kernel.answer(case), symptom).miss
            if miss is not None and symptom in (None, miss.symptom):
                return miss
        return None

    def check(
        self, case: Case, answer: Answer | UserCodeFailed, preferred: Kind | None = None
    ) -> Checked:
        """If the wrong results have several symptoms, the example has the `preferred` one."""
        if isinstance(answer, UserCodeFailed):
            symptom = _KIND_OF_FAILURE.get(answer.kind, Kind.RAISED)
            return Checked(
                answer=answer,
                miss=Miss(case=case, symptom=symptom, message=str(answer)),
                compared=0,
            )
        if answer.overwrites:
            message = "changed the array that it had returned from the call before"
            return Checked(
                answer=answer,
                miss=Miss(case=case, symptom=Kind.REUSED_OUTPUT, message=message),
                compared=0,
            )

        call = case.call
        allowed = self.allowed(call)
        compared = np.bincount(call.row_map, minlength=len(call.rows)) @ ~allowed.is_open
        compared = compared[call.column_map].sum()
        wrong = self._wrong_results(call, answer, allowed)
        miss = None if wrong is None else self._miss_in(case, wrong, allowed, preferred)
        return Checked(answer=answer, miss=miss, compared=int(compared))

    def _wrong_results(self, call: Call, answer: Answer, allowed: Bounds) -> WrongResults | None:
        product = answer.product
        is_wrong = np.empty(product.shape, np.bool_)
        low, high = (end.take(call.column_map, axis=1) for end in allowed)
        rows_at_once = math.ceil(_RESULTS_AT_ONCE / product.shape[1])
        for start in range(0, len(product), rows_at_once):
            rows = slice(start, start + rows_at_once)
            chosen = call.row_map[rows]
            is_wrong[rows] = ~Bounds(low[chosen], high[chosen]).allows(product[rows])
            if answer.dtype != self.output.name:
                is_wrong[rows] |= self._is_unrounded(product[rows])
        places = np.flatnonzero(is_wrong)
        if len(places) == 0:
            return None
        kept = places[:: math.ceil(len(places) / _MOST_KEPT)]
        wrong_rows, wrong_columns = np.divmod(kept, product.shape[1])
        got = product[wrong_rows, wrong_columns]
        return WrongResults(total=len(places), rows=wrong_rows, columns=wrong_columns, got=got)

    def _is_unrounded(self, got: Floats) -> Mask:
        return np.isfinite(got) & ~self.output.contains(got)

    def _miss_in(
        self, case: Case, wrong: WrongResults, allowed: Bounds, preferred: Kind | None
    ) -> Miss:
        bounds, got = wrong.pick(case.call, allowed), wrong.got
        is_unrounded = self._is_unrounded(got)
        is_number = ~np.isnan(got) & ~is_unrounded
        symptoms = {
            Kind.UNROUNDED_OUTPUT: is_unrounded,
            Kind.WRONG_VALUE: is_number & ~bounds.is_nan & ~bounds.is_infinite,
            Kind.LOST_INFINITY: is_number & bounds.is_infinite,
            Kind.LOST_NAN: is_number & bounds.is_nan,
            Kind.SPURIOUS_NAN: np.isnan(got),
        }
        shown = [symptom for symptom, has_it in symptoms.items() if has_it.any()]
        symptom = preferred if preferred in shown else shown[0]
        first = symptoms[symptom].argmax()
        example = Example(
            row=int(wrong.rows[first]),
            column=int(wrong.columns[first]),
            got=float(got[first]),
            low=float(bounds.low[first]),
            high=float(bounds.high[first]),
        )
        return Miss(case=case, symptom=symptom, wrong=wrong, example=example)
