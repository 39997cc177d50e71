"""Whether a matmul cuts a sum into runs (split-K), from which length on, and how it stores them.

One experiment shows the runs, whatever the order within them. A sum holds a small term, and a huge
pair ±C. If the pair lies in one run and the small term in another, the pair cancels in its own
partial sum and the small term is kept. Otherwise a C meets the small term first, and swallows it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.conformance.probe.products.black_box import (
    TILE,
    BlackBox,
    Window,
    leading_count,
    least_where,
    sparse_terms,
)
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Mask

LONG = 4096
_LONGEST = 16384
_MOST_SECONDS_BEFORE_THE_LONGEST = 0.1
_LEAST_RUN = 4
_ALIGNED = 256  # at multiples of this, the usual ways to cut a sum agree
_FLOAT16 = get_format("float16")


class Split(NamedTuple):
    """Sums of at least `first` terms are cut into `parts` runs, or into runs of `size` terms.

    If neither is set, the runs follow no such rule. `run` is their length in a sum of `seen_at`
    terms. `partials` is the usual format with as many bits as a partial sum was seen to keep.
    `holds_when_ragged` says that the runs are as a declaration has them where they are unequal too.
    `partials_from` is the least length with such partial sums, if shorter sums have wider ones.
    `is_added_narrowly` says that their total is kept in that format too.
    """

    parts: int | None
    size: int | None
    first: int
    partials: Format | None
    run: int
    seen_at: int
    holds_when_ragged: bool = False
    partials_from: int = 1
    is_added_narrowly: bool = False

    @property
    def shortest_that_shows(self) -> int:
        """The least length at which such runs have room for the experiments."""
        return self.size + 3 if self.size else _LEAST_RUN * -(-self.seen_at // self.run)

    def run_length(self, terms: int) -> int:
        if terms < self.first:
            return terms
        return self.size or -(-terms // (self.parts or -(-self.seen_at // self.run)))

    def length_with_a_run_of(self, terms: int) -> int:
        """A length that is cut, and whose first run has that many terms if any has."""
        if self.size:
            return self.size + min(terms, self.size)
        return min(self.parts * terms, self.seen_at) if self.parts else self.seen_at

    def narrow_partials(self, arithmetic: Arithmetic, fmt: Format) -> Format | None:
        """The format of the partial sums, if they keep fewer bits than the running sum does."""
        if self.partials and self.partials.mantissa_bits < arithmetic.block_bits_for(fmt):
            return self.partials
        return None

    def applied_to(self, arithmetic: Arithmetic, fmt: Format) -> Arithmetic:
        fields: dict[str, Any] = {"split_k": self.parts or "unspecified"}
        if self.size:
            fields = {"split_size": self.size}
        fields_by_length = {self.first: fields}
        if partials := self.narrow_partials(arithmetic, fmt):
            fields_by_length[max(self.first, self.partials_from)] = fields | {
                "partials": partials.name
            }
        for first, changes in fields_by_length.items():
            if first == 1:
                arithmetic = replace(arithmetic, **changes)
            else:
                entry = {"terms": (first, None), **changes}
                arithmetic = replace(arithmetic, when=[*arithmetic.when, entry])
        return arithmetic


@dataclass(frozen=True)
class _Runs:
    """The experiment of this module's docstring."""

    box: BlackBox
    window: Window

    def keeps(self, length: int, small_at: int, plus: ArrayLike, minus: ArrayLike) -> Mask:
        """For each place of +C and of -C, whether the small term is kept."""
        small, huge = 2.0**self.window.least, 2.0**self.window.greatest
        placed = (small_at, small), (np.asarray(plus), huge), (np.asarray(minus), -huge)
        return np.asarray(self.box.sums(sparse_terms(length, *placed)) == small)

    def reach(self, length: int, small_at: int, anchor: int, step: int) -> int:
        """How many terms from the anchor on, in the direction `step`, are in its run."""
        inside, outside = 1, abs(small_at - anchor) + 1
        while outside - inside > 1:
            # The nearest is always tried, so that a sum with no runs takes one call.
            sizes = np.unique(np.linspace(inside + 1, outside - 1, TILE).astype(np.int64))
            kept = leading_count(self.keeps(length, small_at, anchor, anchor + step * (sizes - 1)))
            if kept > 0:
                inside = int(sizes[kept - 1])
            if kept < len(sizes):
                outside = int(sizes[kept])
        return inside

    def measure(self, length: int) -> int | None:
        """The length of all runs but the last, or None if the sum is not cut into such runs."""
        last = self.reach(length, small_at=0, anchor=length - 1, step=-1)
        if last == 1:
            return None
        if 2 * last <= length:
            run = self.reach(length, small_at=0, anchor=length - last - 1, step=-1)
            if run == 1:  # it is the first run, which holds the small term
                run = length - last
        else:  # the partial sums are added from the last to the first
            run = self.reach(length, small_at=length - 1, anchor=0, step=1)
        return run if self.are_of(run, length) else None

    def are_of(self, run: int, length: int) -> bool:
        """Whether the sum is cut at the multiples of `run`. At most 16 of those are tried."""
        if not _LEAST_RUN <= run <= length - 2:
            return False
        starts = np.arange(run, length - 1, run)
        starts = starts[np.unique(np.linspace(0, len(starts) - 1, TILE).astype(np.int64))]
        ends = np.minimum(starts + run, length) - 1
        if not self.keeps(length, 0, starts, ends).all():
            return False
        if not self.keeps(length, length - 1, 0, run - 1).all():
            return False
        across_cuts = starts - 1, starts
        is_uncut = self.keeps(length, 0, *across_cuts)
        if is_uncut.any():
            is_uncut &= self.keeps(length, length - 1, *across_cuts)
        return not is_uncut.any()

    def keeps_a_pair_near(self, length: int, end: int) -> bool:
        """Whether a pair of neighbours just before `end` cancels apart from the first term."""
        plus = np.array([end - 3, end - 2])
        return bool(self.keeps(length, 0, plus, plus + 1).any())


def find_split(box: BlackBox, window: Window, block_size: int | None = None) -> Split | None:
    """None if long sums are not cut. An exact fused step looks like a run, and is not one."""
    runs = _Runs(box=box, window=_window_of_long_sums(box, window, LONG))
    length, run = LONG, runs.measure(LONG)
    shape = Shape(box.tile, LONG, box.tile)
    if run is None and box.seconds_for(shape) < _MOST_SECONDS_BEFORE_THE_LONGEST:
        runs = _Runs(box=box, window=_window_of_long_sums(box, window, _LONGEST))
        length, run = _LONGEST, runs.measure(_LONGEST)
    if run is None or run == block_size:
        return None

    partials = _format_of_partials(runs, length)
    split = Split(parts=None, size=None, first=1, partials=partials, run=run, seen_at=length)
    longer = length + length // 2
    for ruled in (split._replace(size=run), split._replace(parts=-(-length // run))):
        if runs.are_of(ruled.run_length(longer), longer):
            holds = runs.are_of(ruled.run_length(longer + 3), longer + 3)
            split = ruled._replace(holds_when_ragged=holds)
            break
    first, partials_from = _first_length(runs, split), _first_length_with_partials(runs, split)
    if 1 < partials_from <= first:  # they show a cut even where the runs are not as expected
        first, partials_from = partials_from, 1
    return split._replace(
        first=first, partials_from=partials_from, is_added_narrowly=_is_added_narrowly(runs, split)
    )


def _window_of_long_sums(box: BlackBox, window: Window, length: int) -> Window:
    """Partial sums in float16 have less range than a short sum has shown."""
    small, huge = 2.0**window.least, 2.0**window.greatest
    terms = sparse_terms(length, (0, np.array([small, huge])), (length - 1, np.array([0, -huge])))
    if np.array_equal(box.sums(terms), [small, 0]):
        return window
    least = max(window.least, _FLOAT16.emin)
    return Window(least=least, greatest=min(window.greatest, _FLOAT16.emax))


def _format_of_partials(runs: _Runs, length: int) -> Format | None:
    """The first run holds C + C·2^-n and the last one -C. The result is what the first one kept."""
    window = runs.window
    huge = 2.0**window.greatest
    tails = huge * 2.0 ** -np.arange(1, min(window.span, 25) + 1)
    got = runs.box.sums(sparse_terms(length, (0, huge), (1, tails), (length - 1, -huge)))
    bits = leading_count(got == tails)
    names = ["bfloat16", "float16", "float32"]
    if window.greatest > _FLOAT16.emax:
        names = ["bfloat16", "tf32", "float32"]
    for partials in (*map(get_format, names), runs.box.format):
        if partials.mantissa_bits == bits < len(tails):
            return partials
    return None


def _first_length(runs: _Runs, split: Split) -> int:
    """The least length at which the sum is cut, or 1 if it is cut wherever that can be seen."""
    shortest = split.shortest_that_shows
    # This needs no rule for ragged lengths. But in a run that is a tree, it holds with no cut too.
    can_use_any_pair = not runs.keeps_a_pair_near(split.seen_at, end=split.run)

    def is_cut(length: int) -> bool:
        if can_use_any_pair:
            return runs.keeps_a_pair_near(length, end=length)
        if not split.holds_when_ragged and length >= _ALIGNED:
            length -= length % _ALIGNED
        return runs.are_of(split.run_length(length), length)

    if shortest >= split.seen_at or is_cut(shortest):
        return 1
    return least_where(is_cut, fails_at=shortest, holds_at=split.seen_at)


def _first_length_with_partials(runs: _Runs, split: Split) -> int:
    """The least length whose partial sums are as narrow as measured, or 1 if all sums' are."""
    if split.partials is None:
        return 1
    huge = 2.0**runs.window.greatest
    tail = huge * 2.0 ** (-split.partials.mantissa_bits - 1)

    def is_narrow(length: int) -> bool:
        terms = sparse_terms(length, (0, huge), (1, tail), (length - 1, -huge))
        return bool(runs.box.sums(terms)[0] != tail)

    shortest = split.shortest_that_shows
    if shortest >= split.seen_at or is_narrow(shortest):
        return 1
    return least_where(is_narrow, fails_at=shortest, holds_at=split.seen_at)


def _is_added_narrowly(runs: _Runs, split: Split) -> bool:
    """Three runs hold C, a small term and -C. Each is stored exactly, but C + small is not."""
    if split.partials is None or split.seen_at <= 2 * split.run:
        return False
    huge, length = 2.0**runs.window.greatest, split.seen_at
    small = huge * 2.0 ** (-split.partials.mantissa_bits - 1)
    terms = sparse_terms(length, (0, huge), (split.run, small), (length - 1, -huge))
    return bool(runs.box.sums(terms)[0] != small)
