"""Whether a kernel gives an input the same result however it is called."""

import time
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fpcheck.audit import layouts
from fpcheck.audit.faults import Fault, Tally
from fpcheck.audit.fillings import CYCLE, Filling, Fillings
from fpcheck.audit.implementations import Implementation, Refused
from fpcheck.audit.judge import QUANTITIES, Kind, Observation
from fpcheck.audit.reproducers import COPIES, Trial, trial_reproducer
from fpcheck.reference import Format
from fpcheck.reference.activations.samples import landmarks
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers, same_bits
from fpcheck.support.numerals import shortest
from fpcheck.support.progress import progress_bar
from fpcheck.targets.kernels import SHORT, Layout

_ALWAYS_RUN = 4096  # elements; a larger layout needs the time for it
_WHOLE_SURVEY_WORDS = {
    "reversed": "in reverse order",
    "strided": "at stride 2",
    "short": f"in runs of {SHORT}",
    "jit": "under jit",
}


class Coverage(NamedTuple):
    """How many layouts of a family were run, of how many, and why the others were not."""

    family: str
    extent: str
    run: int
    planned: int
    not_run: str | None = None


class _Call(NamedTuple):
    """One way of calling the kernel, in words, and as a trial if it is one of the families."""

    words: str
    trial: Trial | None = None


class _Differences:
    """For each surveyed input, the result furthest from its usual one, and the call behind it."""

    def __init__(self, fmt: Format, survey: Observation) -> None:
        self.format, self.survey = fmt, survey
        self.results = survey.got.copy()
        self.ulps = np.zeros(survey.got.shape)
        self.call_numbers = np.zeros(survey.got.shape, np.intp)
        self.positions = np.zeros(survey.got.shape, np.intp)
        self.calls: list[_Call] = []
        self.first_calls: dict[int, _Call] = {}  # that differed, for σ and for σ′

    def add(self, call: _Call, places: Integers, got: Floats) -> None:
        """`got` has a column for each of `places` in the survey."""
        usual = self.survey.got[:, places]
        differs = (got != usual) & ~(np.isnan(got) & np.isnan(usual))
        if not differs.any():
            return
        for order, chosen in enumerate(differs):
            positions = np.flatnonzero(chosen)
            if len(positions):
                self.first_calls.setdefault(order, call)
            ulps = np.abs(signed_ulps(self.format, got[order, positions], usual[order, positions]))
            worst_first = np.argsort(-ulps, kind="stable")
            distinct, first = np.unique(places[positions[worst_first]], return_index=True)
            worst = worst_first[first]
            is_further = ulps[worst] > self.ulps[order, distinct]
            distinct, worst = distinct[is_further], worst[is_further]
            self.ulps[order, distinct] = ulps[worst]
            self.results[order, distinct] = got[order, positions[worst]]
            self.positions[order, distinct] = positions[worst]
            self.call_numbers[order, distinct] = len(self.calls)
        self.calls.append(call)

    def faults(self, kind: Kind, kernel: Implementation, usual_words: str) -> list[Fault]:
        tally, shown = Tally(self.format), self.survey._replace(got=self.results)
        for order, ulps in enumerate(self.ulps):
            tally.add(kind, order, shown, ulps > 0, ulps[ulps > 0])
        return [self._explained(fault, kernel, usual_words) for fault in tally.faults()]

    def _explained(self, fault: Fault, kernel: Implementation, usual_words: str) -> Fault:
        fmt, order = self.format, QUANTITIES.index(fault.of)
        place = same_bits(self.survey.x, fault.x).argmax()
        call, usual = self.calls[self.call_numbers[order, place]], self.survey.got[order, place]
        words, reproducer = call.words, None
        if call.trial:
            index = np.unravel_index(self.positions[order, place], call.trial.layout.shape)
            words = f"at [{', '.join(map(str, index))}] of {call.words}"
            trial = call.trial
            if len(trial.x) > CYCLE:  # too many inputs to list
                trial = Trial(trial.layout, np.array([fault.x]), np.ones(1))
            reproducer = trial_reproducer(fault, kernel.facts, trial, len(self.survey.x))
        note = f"{shortest(fmt, fault.got)} {words}, but {shortest(fmt, usual)} {usual_words}"
        first = self.first_calls[order]
        if first.trial and first.words != call.words:  # the worst may not be the plainest
            note += f"; the first layout to differ has {first.words}"
        if first.trial and len(first.trial.layout.shape) > 1:
            note += "; if the kernel is not meant for matrices, pass --vectors-only"
        got = float(usual) if fault.got == fault.expected else fault.got
        return replace(fault, got=got, note=note, reproducer=reproducer)


class Consistency:
    """Calls the kernel in other ways than the survey did. `coverage` says in which."""

    def __init__(
        self, kernel: Implementation, survey: Observation, points: list[float], max_ulps: float
    ) -> None:
        self.max_ulps = max_ulps
        self.kernel, self.format, self.survey = kernel, kernel.format, survey
        self.everywhere = np.arange(len(survey.x))
        special = np.union1d(landmarks(self.format), points)
        self.special = np.flatnonzero(np.isin(survey.x, special))
        self.fillings = Fillings(survey, self.special)
        self.families = layouts.families(kernel.facts["framework"], kernel.itemsize)
        self.differences = _Differences(self.format, survey)
        self.coverage: list[Coverage] = []
        # Under jit, an upstream gradient that is not a constant changes what gets fused.
        self.varies_upstream = kernel.facts["framework"] == "torch"
        self._seconds_left = kernel.seconds / 2
        self._largest, self._seconds_per_element = 0, 0.0

    def faults(self) -> list[Fault]:
        faults = self._whole_survey(
            Kind.NOT_REPEATABLE, "contiguous", "in a second call", "in the first"
        )
        if faults:  # then no difference can be put down to anything else
            reason = "the same call gives different results"
            self.coverage = [
                Coverage(family.name, family.extent, 0, len(family.layouts), reason)
                for family in self.families
            ]
            return faults
        if self.kernel.facts["framework"] != "numpy" and len(self.survey.got) == 2:
            words = "as minus the gradient for an upstream of -1"
            faults = self._whole_survey(Kind.DEPENDS_ON_UPSTREAM, "negated", words, "for 1")
            self.varies_upstream &= not faults

        for name in self.kernel.facts["layouts"]:
            got = self.kernel(self.survey.x, name)
            self.differences.add(_Call(_WHOLE_SURVEY_WORDS[name]), self.everywhere, got)
        for place in self.special:
            places = np.full(COPIES, place)
            got = self.kernel(self.survey.x[places])
            self.differences.add(_Call("among copies of itself"), places, got)
        with progress_bar("layouts", sum(len(it.layouts) for it in self.families)) as advance:
            for family in self.families:
                self.coverage.append(self._run_family(family))
                advance(len(family.layouts))
        usual = "in one contiguous array"
        return faults + self.differences.faults(Kind.DEPENDS_ON_LAYOUT, self.kernel, usual)

    def _whole_survey(self, kind: Kind, way: str, words: str, usual_words: str) -> list[Fault]:
        differences = _Differences(self.format, self.survey)
        differences.add(_Call(words), self.everywhere, self.kernel(self.survey.x, way))
        return differences.faults(kind, self.kernel, usual_words)

    def _run_family(self, family: layouts.Family) -> Coverage:
        planned = len(family.layouts)
        if family.optional and (refusal := self._refusal(family)):
            return Coverage(family.name, family.extent, 0, planned, f"the kernel {refusal}")
        skipped = []
        for layout in family.layouts:
            if self._has_time_for(layout):
                self._run_layout(layout, family)
            else:
                skipped.append(layout.size)
        reason = None
        if skipped:
            reason = f"no time within --timeout for {len(skipped)} of {min(skipped):,}+ elements"
        return Coverage(family.name, family.extent, planned - len(skipped), planned, reason)

    def _refusal(self, family: layouts.Family) -> str | None:
        """What the kernel did, if it takes neither of the family's first two layouts."""
        is_of_matrices = len(family.layouts[0].shape) > 1
        if is_of_matrices and self.kernel.vectors_only:
            return "is for vectors only, by --vectors-only"
        if is_of_matrices and self._takes_len_for_size:
            return "works out only the first len(x) elements of a matrix"
        x = self.survey.x[self.fillings.not_zero[None, :1]]
        refusals = []
        for layout in family.layouts[:2]:
            try:
                self.kernel.in_layout(layout, x, np.ones_like(x), may_refuse=True)
            except Refused as refusal:
                refusals.append(refusal)
            else:
                return None
        if is_of_matrices and refusals[0].is_misshapen and self._answers_a_square(x):
            return None  # so it takes matrices, and the wrong shape is a fault
        return str(refusals[0])

    def _answers_a_square(self, x: Floats) -> bool:
        try:
            self.kernel.in_layout(Layout((8, 8), (8, 1), 0), x, np.ones_like(x), may_refuse=True)
        except Refused:
            return False
        return True

    @cached_property
    def _takes_len_for_size(self) -> bool:
        """Whether it is a kernel for vectors, such as C code that is given a pointer and len(x)."""
        for rows, width in ((4, 32), (16, 16)):
            places = self.fillings.cycles().places[:1]
            x, layout = self.survey.x[places], Layout((rows, width), (width, 1), 0)
            try:
                got = self.kernel.in_layout(layout, x, np.ones_like(x), may_refuse=True)[0, 0]
            except Refused:
                return False
            is_usual = same_bits(got, self.survey.got[0, np.resize(places, layout.size)])
            if not is_usual[:rows].all() or is_usual[rows : 2 * rows].all():
                return False
        return True

    def _has_time_for(self, layout: Layout) -> bool:
        estimate = layout.size * self._seconds_per_element
        return layout.size <= _ALWAYS_RUN or estimate <= self._seconds_left

    def _run_layout(self, layout: Layout, family: layouts.Family) -> None:
        started, words = time.perf_counter(), layouts.describe(layout)
        for filling in self._fillings_of(layout):
            x = self.survey.x[filling.places]
            upstream = filling.upstream if self.varies_upstream else np.ones_like(x)
            turns = np.arange(layout.size) % x.shape[1]
            for row, got in enumerate(self.kernel.in_layout(layout, x, upstream)):
                places = filling.places[row, turns]
                if family.may_round_otherwise:
                    got = self._forgiven(places, got)
                call = _Call(words, Trial(layout, x[row], upstream[row]))
                self.differences.add(call, places, got)
        seconds = time.perf_counter() - started
        if layout.size > _ALWAYS_RUN:
            self._seconds_left -= seconds
        if layout.size > self._largest:
            self._largest, self._seconds_per_element = layout.size, seconds / layout.size

    def _fillings_of(self, layout: Layout) -> list[Filling]:
        cycles = self.fillings.cycles()
        if layout.size <= _ALWAYS_RUN:
            return [cycles]
        first_two = Filling(cycles.places[:2], cycles.upstream[:2])
        return [first_two, self.fillings.shuffled(layout.size)]

    def _forgiven(self, places: Integers, got: Floats) -> Floats:
        """The usual result in place of each one that is within --max-ulps of the correct one."""
        expected = self.survey.expected[: len(got), places]
        is_close = np.abs(signed_ulps(self.format, got, expected)) <= self.max_ulps
        return np.where(is_close, self.survey.got[:, places], got)
