"""Cutting a binade into runs, each with a constant or a polynomial that gives its results."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations.expressions import Expression, Imprecise, Undefined, X, parts
from fpcheck.reference.activations.intervals import Interval, Intervals
from fpcheck.reference.activations.many_points import Quantity
from fpcheck.reference.activations.normal_forms import NormalForms
from fpcheck.reference.activations.run_polynomials import Polynomial, Run, polynomial_over
from fpcheck.reference.activations.run_waves import steady_waves
from fpcheck.reference.arithmetic.formats import Format

# A polynomial for fewer inputs would take longer to find than the other methods take for them.
_LEAST_RUN = 2**11
_LEAST_RUN_WITH_WAVES = 2**15
_SPARE_BITS = 21  # so about one input in a million is too near a tie
_MOST_BITS = 50
_CONVERGING = 2.0**-8  # a polynomial that is no looser than this will be tight on shorter runs

# What gives the results of a run: one number (NaN if there is no value), a polynomial, or neither.
Method = float | Polynomial | None


class Piece(NamedTuple):
    run: Run
    method: Method


class _Attempt(NamedTuple):
    method: Method
    is_converging: bool = False


class RunPlan:
    """The pieces for a function or its derivative. Each is worked out when it is first needed."""

    def __init__(self, quantity: Quantity, fmt: Format) -> None:
        self._quantity, self._format = quantity, fmt
        self._tolerance = 2.0 ** -min(fmt.mantissa_bits + _SPARE_BITS, _MOST_BITS)
        self._has_waves = any(part.op in ("sin", "cos") for part in parts(quantity.wanted))
        self._least_run = _LEAST_RUN_WITH_WAVES if steady_waves(quantity.wanted) else _LEAST_RUN
        self._attempt = cache(self._new_attempt)

    def pieces(self, binade: Run, first: int, last: int) -> Iterator[Piece]:
        """Those that have any of the binade's ordinals from `first` to `last`, in order."""
        pending = [binade]
        while pending:
            run = pending.pop()
            if run.last < first or run.first > last:
                continue
            attempt = self._attempt(run)
            if attempt.method is None and self._is_worth_halving(run, attempt):
                pending += reversed(run.halves())
            else:
                yield Piece(run=run, method=attempt.method)

    def _is_worth_halving(self, run: Run, attempt: _Attempt) -> bool:
        """A kink or a pole spoils one short run. If two far apart fail, so would the others."""
        if run.size <= self._least_run:
            return False
        if attempt.is_converging:
            return True
        count = run.size // self._least_run
        probes = (
            Run(first=run.first + place * self._least_run, size=self._least_run)
            for place in (count // 3, 2 * count // 3)
        )
        return any(self._attempt(probe).method is not None for probe in probes)

    def _new_attempt(self, run: Run) -> _Attempt:
        try:
            with np.errstate(all="ignore"):
                return self._enclose(run)
        except Imprecise:
            return _Attempt(method=math.nan if self._is_undefined(run) else None)

    def _enclose(self, run: Run) -> _Attempt:
        """Raises `Imprecise` unless the function is defined and smooth all over the run."""
        intervals = Intervals()
        evaluate = intervals.at(Interval(X, *run.ends(self._format)))
        evaluate(self._quantity.value)
        wanted = self._quantity.wanted
        enclosure = evaluate(wanted)
        attempt = self._fit(wanted, enclosure, run)
        may_cancel = enclosure.low[0] <= 0 <= enclosure.high[0]
        if attempt.method is not None or (attempt.is_converging and not may_cancel):
            return attempt

        if self._has_waves:  # as in x + sin(x) at a large x
            bounded = self._fit_polynomial(wanted, run, bounds_waves=True)
            if bounded.method is not None:
                return bounded
        with suppress(Imprecise):
            forms = NormalForms(lambda expression: intervals.sign(evaluate(expression)))
            numerator, denominator = forms.quotient(wanted)
            quotient = numerator / denominator
            normal = self._fit(quotient, evaluate(quotient), run)
            if normal.method is not None or normal.is_converging:
                return normal
        return attempt

    def _fit(self, expression: Expression, enclosure: Interval, run: Run) -> _Attempt:
        constant = float(enclosure.rounded(self._format)[0])
        if not math.isnan(constant):
            return _Attempt(method=constant)
        return self._fit_polynomial(expression, run)

    def _fit_polynomial(
        self, expression: Expression, run: Run, *, bounds_waves: bool = False
    ) -> _Attempt:
        try:
            polynomial = polynomial_over(expression, self._format, run, bounds_waves=bounds_waves)
        except (Imprecise, Undefined):
            return _Attempt(method=None)
        if polynomial.looseness <= self._tolerance:
            return _Attempt(method=polynomial)
        return _Attempt(method=None, is_converging=polynomial.looseness <= _CONVERGING)

    def _is_undefined(self, run: Run) -> bool:
        try:
            polynomial_over(self._quantity.value, self._format, run)
        except Undefined:
            return True
        except Imprecise:
            pass
        return False
