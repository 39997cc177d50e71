"""Making a failing case simple: its sizes, then its non-zero terms, then its values."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fpcheck.audit.matmul.calls import BOTH_CONTIGUOUS, Call, Case
from fpcheck.audit.matmul.judging import Judge, Miss
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats

_AXES = ("batch", "units", "terms")
_MOST_VALUES = 24  # non-zero numbers that are simplified one by one
_MOST_PARTS = 32  # into which the non-zero terms are cut, to see which can go
_MERGED_TERMS = 3
_MOST_CALLS = 1200


class Shrinker:
    """Keeps the simplest case so far that has the symptom, in `best`.

    `is_out_of_time` is asked before each call. `is_finished` is false if it cut the work short.
    """

    def __init__(self, judge: Judge, miss: Miss, is_out_of_time: Callable[[], bool]) -> None:
        self.best = miss
        self.is_finished = True
        self._judge = judge
        self._is_out_of_time = is_out_of_time
        self._calls = 0

    @property
    def _call(self) -> Call:
        return self.best.case.call

    def shrink(self) -> Miss:
        if before := self.best.case.before:
            self._shrink_both_calls(before)
            return self.best
        if self._call.layouts != BOTH_CONTIGUOUS:
            self._adopts(replace(self._call, layouts=BOTH_CONTIGUOUS))
        self._repeat_one_sum()
        self._shrink_sizes()
        self._shrink_terms()
        self._repeat_one_sum()
        self._merge_terms()
        self._shrink_sizes()  # fewer terms may fit in less
        self._try_lone_terms()
        self._shrink_values()
        return self.best

    def _shrink_both_calls(self, before: Call) -> None:
        """The numbers matter only in how the two calls differ, so try two plain pairs."""
        ones = _filled(1.0, self._call.shape)
        for number in (-1.0, math.nan):
            if self._judge.format.has_nan or math.isfinite(number):
                earlier = _filled(number, before.shape)
                if self._adopts_case(Case(call=ones, before=earlier)):
                    break
        self._shrink_sizes()

    def _adopts(self, call: Call) -> bool:
        return self._adopts_case(replace(self.best.case, call=call))

    def _adopts_case(self, case: Case) -> bool:
        self._calls += 1
        if self._calls > _MOST_CALLS or self._is_out_of_time():
            self.is_finished = False
            return False
        miss = self._judge.miss(case, self.best.symptom)
        if miss is not None:
            self.best = miss
        return miss is not None

    def _repeat_one_sum(self) -> None:
        """Make every result the sum that went wrong, so that any row or column can go."""
        if not self._call.is_uniform:
            place = self.best.example.place if self.best.example else (0, 0)
            uniform = Call.uniform(*self._call.factors_of(place), self._call.shape)
            self._adopts(replace(uniform, layouts=self._call.layouts))

    # Sizes.

    def _shrink_sizes(self) -> None:
        for axis in _AXES:
            self._shrink_size(axis)

    def _shrink_size(self, axis: str) -> None:
        """Try the usual sizes from the least up, and then bisect below the first that fails."""
        passing = 0
        for size in _usual_sizes_below(getattr(self._call.shape, axis)):
            if self._adopts_size(axis, size):
                break
            passing = size
        one_less = getattr(self._call.shape, axis) - 1
        if one_less <= passing or not self._adopts_size(axis, one_less):
            return
        while (failing := getattr(self._call.shape, axis)) - passing > 1:
            middle = (passing + failing) // 2
            if not self._adopts_size(axis, middle):
                passing = middle

    def _adopts_size(self, axis: str, size: int) -> bool:
        case, shape = self.best.case, self._call.shape._replace(**{axis: size})
        if case.before is not None:
            return self._adopts_case(_both_cropped(case, case.before, shape))
        if axis == "terms":
            return any(map(self._adopts, _shortened(case.call, size)))
        return self._adopts(case.call.cropped(shape))

    # Terms.

    def _shrink_terms(self) -> None:
        """Zero ever smaller runs of the terms that are left."""
        places, terms = self._call.used_places(), self._call.shape.terms
        if len(places) < terms and not self._adopts(self._call.with_terms(places, places, terms)):
            places = self._call.filled_places()  # a factor matters even against a 0
        parts = 2
        while len(places) > 1 and parts <= min(2 * len(places), _MOST_PARTS):
            count_before = len(places)
            for run in np.array_split(places, min(parts, len(places))):
                kept = np.setdiff1d(places, run)
                if self._adopts(self._call.with_terms(kept, kept, terms)):
                    places = kept
            if len(places) == count_before:
                parts *= 2

    def _merge_terms(self) -> None:
        """If it is the total that matters, as on a tie, a few terms with that total will do."""
        call, places = self._call, self._call.used_places()
        if not call.is_uniform or len(places) <= _MERGED_TERMS:
            return
        row, column = np.zeros(call.shape.terms), np.zeros(call.shape.terms)
        rest = float(call.rows[0] @ call.columns[:, 0])
        for place in places[:_MERGED_TERMS]:
            row[place], column[place] = self._judge.format.round(rest), 1.0
            rest -= row[place]
        if rest == 0:
            self._adopts(replace(Call.uniform(row, column, call.shape), layouts=call.layouts))

    def _try_lone_terms(self) -> None:
        """A lost term may be too small to show in the output without the others, until it is 1."""
        places, shape = self._call.used_places(), self._call.shape
        if not self._call.is_uniform or not 1 < len(places) <= _MOST_PARTS:
            return
        for place in places:
            lone = np.zeros(shape.terms)
            lone[place] = 1.0
            if self._adopts(replace(Call.uniform(lone, lone, shape), layouts=self._call.layouts)):
                return

    # Values.

    def _shrink_values(self) -> None:
        if np.count_nonzero(self._call.rows) + np.count_nonzero(self._call.columns) > _MOST_VALUES:
            self._adopts(replace(self._call, rows=np.sign(self._call.rows)))
            self._adopts(replace(self._call, columns=np.sign(self._call.columns)))
            return
        self._move_scales_into_a()
        for name in ("rows", "columns"):
            self._adopts_numbers(name, _scaled_to_one(getattr(self._call, name)))
            for index in np.argwhere(getattr(self._call, name) != 0):
                self._shrink_value(name, tuple(index))

    def _move_scales_into_a(self) -> None:
        """With b's numbers between 1 and 2, the terms can be read off a."""
        if self._call.is_uniform:
            column = self._call.columns[:, 0]
            is_scalable = np.isfinite(column) & (column != 0)
            scales = np.where(is_scalable, np.ldexp(np.sign(column), np.frexp(column)[1] - 1), 1)
            rows, columns = self._call.rows * scales, self._call.columns / scales[:, None]
            if self._judge.format.contains(rows).all() and not np.isinf(scales).any():
                self._adopts(replace(self._call, rows=rows, columns=columns))

    def _shrink_value(self, name: str, index: tuple[int, ...]) -> None:
        numbers = getattr(self._call, name).copy()
        for simpler in _simpler_values(self._judge.format, float(numbers[index])):
            numbers[index] = simpler
            if self._adopts_numbers(name, numbers.copy()):
                return

    def _adopts_numbers(self, name: str, numbers: Floats) -> bool:
        if not self._judge.format.contains(numbers).all():
            return False
        if name == "rows":
            return self._adopts(replace(self._call, rows=numbers))
        return self._adopts(replace(self._call, columns=numbers))


def is_shrinkable(miss: Miss) -> bool:
    """Each try of a case that hangs would take the whole time limit."""
    return miss.symptom != Kind.HUNG


def _filled(number: float, shape: Shape) -> Call:
    """b holds that number in every place, and a its size."""
    return Call.uniform(np.full(shape.terms, abs(number)), np.full(shape.terms, number), shape)


def _usual_sizes_below(size: int) -> list[int]:
    powers = [2**exponent for exponent in range(size.bit_length())]
    return sorted({power + step for power in powers for step in (0, 1) if power + step < size})


def _both_cropped(case: Case, before: Call, shape: Shape) -> Case:
    """The call before stays as much larger as it was."""
    sizes = zip(before.shape, case.call.shape, shape, strict=True)
    before_shape = Shape(*(max(earlier - old + new, 1) for earlier, old, new in sizes))
    return replace(case, call=case.call.cropped(shape), before=before.cropped(before_shape))


def _shortened(call: Call, terms: int) -> Iterator[Call]:
    """Sums of fewer terms: the first ones, the last ones, or all that are not 0."""
    old_terms, targets = call.shape.terms, np.arange(terms)
    used = call.used_places()
    if 0 < len(used) <= terms:
        # Each keeps its share of the way along the sum, and so its part of a split.
        free_places = terms - len(used)
        zeros_before = (used - np.arange(len(used))) * free_places // (old_terms - len(used))
        yield call.with_terms(used, zeros_before + np.arange(len(used)), terms)
    if len(used) == 0 or used[0] < terms:
        yield call.with_terms(targets, targets, terms)
    if len(used) > 0 and used[-1] >= old_terms - terms:
        yield call.with_terms(targets + old_terms - terms, targets, terms)


def _scaled_to_one(numbers: Floats) -> Floats:
    """The least size that is not 0 comes to lie between 1 and 2."""
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    if len(sizes) == 0:
        return numbers
    return np.ldexp(numbers, 1 - math.frexp(sizes.min())[1])


def _simpler_values(fmt: Format, value: float) -> list[float]:
    """Values with fewer bits or a plainer exponent, the simplest first."""
    if not math.isfinite(value):
        candidates = [1.0, abs(value)]
    else:
        fraction, exponent = math.frexp(value)
        power = math.ldexp(math.copysign(0.5, value), exponent)
        candidates = [1.0, -1.0, abs(power), power]
        for bits in range(1, fmt.mantissa_bits + 1):
            candidates += [1 + 2.0**-bits, power * (1 + 2.0**-bits)]
        candidates += [2 * abs(fraction), abs(value)]
    if value in candidates:
        candidates = candidates[: candidates.index(value)]
    return list(dict.fromkeys(candidates))
