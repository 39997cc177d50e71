"""Running a plan, as far as the kernel has time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from fpcheck.audit.matmul.calls import BOTH_CONTIGUOUS, Call
from fpcheck.audit.matmul.judging import Judge
from fpcheck.audit.matmul.kernel import Answer
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.audit.matmul.ledger import Ledger
from fpcheck.audit.matmul.plan import Plan
from fpcheck.audit.matmul.trials import Trial
from fpcheck.conformance.pacing import Timings, intermediate_shape
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.targets.isolation import UserCodeFailed

SECONDS_OF_AN_AUDIT = 16.0  # the kernel's and the judge's together, at effort 1

NO_TIME = "there was no time; see --effort"
REFUSED_LAYOUT = "it raises on operands that are not contiguous, which is no fault"
STOPPED = "the audit stopped at a fault"

# One call may be expected to take these shares of the whole budget and of its time limit.
_SHARE_OF_BUDGET = 1 / 8
_SHARE_OF_LIMIT = 1 / 5
# A kernel that forms all the products at once needs gigabytes past this size. It is also slow.
_MANY_PRODUCTS = 2**27
_SECONDS_FOR_MANY_PRODUCTS = 1.0
_MOST_CRASHES = 2


@dataclass
class Coverage:
    """The trials that ran, and for each of the others why not. `compared` counts results."""

    ran: list[Trial] = field(default_factory=list)
    not_run: dict[Trial, str] = field(default_factory=dict)
    refused_layouts: set[Trial] = field(default_factory=set)
    compared: int = 0
    left_open: int = 0

    @property
    def shapes(self) -> set[Shape]:
        return {trial.shape for trial in self.ran}


class Run:
    """One plan on one kernel. Failures go into `ledger`."""

    def __init__(self, judge: Judge, *, effort: float, seed: int, fail_fast: bool) -> None:
        self.ledger = Ledger(judge, seed)
        self.coverage = Coverage()
        self._judge = judge
        self._seed = seed
        self._fail_fast = fail_fast
        self._budget = SECONDS_OF_AN_AUDIT * max(effort, 1)
        self._deadline = judge.kernel.clock() + self._budget
        self._timings = Timings()  # of the quickest call, since a shape's first may compile
        self._previous: Call | None = None
        self._crashes = 0
        self._too_large: dict[Shape, str] = {}  # with what the kernel did there

    @property
    def is_stopped(self) -> bool:
        """Each further hang would take the whole time limit, and each crash a new process."""
        kinds = [finding.kind for finding in self.ledger.findings]
        if Kind.HUNG in kinds or self._crashes >= _MOST_CRASHES:
            return True
        return self._fail_fast and bool(kinds)

    def run(self, plan: Plan, advance: Callable[[int], object]) -> None:
        """The given shapes come last and are not charged, so that they crowd nothing out."""
        for trials, why_not in (
            (plan.first, lambda shape: None),
            (plan.rest, self._why_unaffordable),
            (plan.given, self._too_large.get),
        ):
            for trial in trials:
                reason = STOPPED if self.is_stopped else why_not(trial.shape)
                if reason is None:
                    self._run_trial(trial)
                else:
                    self.coverage.not_run[trial] = reason
                advance(1)

    # Pacing.

    def _estimate(self, shape: Shape) -> float:
        """The kernel's seconds for one call."""
        overhead = min(self._timings.values(), default=0)
        return overhead + self._timings.estimate(shape, overhead)

    def is_too_large(self, shape: Shape) -> bool:
        """Whether the kernel has run out of time or memory on a shape that is no larger."""
        return any(large.fits_in(shape) for large in self._too_large)

    def has_time_for(self, shape: Shape, seconds: float) -> bool:
        """Whether one call should take at most those seconds, and is safe to make."""
        if self.is_too_large(shape):
            return False
        if self._timings and not self._timings.can_estimate(shape):
            smaller = intermediate_shape(shape)
            if smaller != shape and self.has_time_for(smaller, seconds):
                self._time(smaller)
        limits = [seconds, self._judge.kernel.limit * _SHARE_OF_LIMIT]
        if shape.products > _MANY_PRODUCTS:
            limits.append(_SECONDS_FOR_MANY_PRODUCTS)
        return self._estimate(shape) <= min(limits)

    def _time(self, shape: Shape) -> None:
        """Work up to a shape that is far from all that have been timed."""
        case = self._judge.draw(Trial(shape), self._seed)
        answer = self._judge.kernel.answer(case)
        self._previous = case.call
        if isinstance(answer, Answer):
            self._record(shape, answer.seconds)
        elif self._ran_out(shape, answer):
            self._too_large[shape] = f"it {answer}"
        else:
            self._record(shape, 0.0)  # a trial will show this failure

    def _record(self, shape: Shape, seconds: float) -> None:
        self._timings[shape] = min(seconds, self._timings.get(shape, math.inf))

    def _why_unaffordable(self, shape: Shape) -> str | None:
        if self._judge.kernel.clock() >= self._deadline:
            return NO_TIME
        return None if self.has_time_for(shape, self._budget * _SHARE_OF_BUDGET) else NO_TIME

    def _ran_out(self, shape: Shape, failure: UserCodeFailed) -> bool:
        """Running out of time or memory is a fault only on a shape that should have been easy."""
        limit = self._judge.kernel.limit
        if failure.is_out_of_memory:
            return not self._timings.was_easy(shape, limit)
        return failure.kind == "hung" and self._estimate(shape) > limit * _SHARE_OF_LIMIT

    # One trial.

    def _run_trial(self, trial: Trial) -> None:
        case = self._judge.draw(trial, self._seed)
        answer = self._judge.kernel.answer(case)
        if isinstance(answer, Answer):
            self._record(trial.shape, answer.seconds)
        elif reason := self._excuse(trial, answer):
            self.coverage.not_run[trial] = reason
            return
        elif answer.kind == "crashed":
            self._crashes += 1
        else:
            self._timings.setdefault(trial.shape, min(self._timings.values(), default=0))

        _, miss, compared = self._judge.check(case, answer)
        self.coverage.ran.append(trial)
        if isinstance(answer, Answer):
            self.coverage.compared += compared
            self.coverage.left_open += answer.product.size - compared
        if miss is not None:
            self.ledger.enter(trial, miss, self._previous)
        self._previous = case.call

    def _excuse(self, trial: Trial, failure: UserCodeFailed) -> str | None:
        """Why a call that gave no answer is no fault, if it is none."""
        if self._ran_out(trial.shape, failure):
            advice = "; see --timeout" if failure.kind == "hung" else ""
            self._too_large[trial.shape] = f"it {failure}{advice}"
            return self._too_large[trial.shape]
        if failure.kind == "raised" and trial.layouts != BOTH_CONTIGUOUS:
            plain = self._judge.draw(trial._replace(layouts=BOTH_CONTIGUOUS), self._seed)
            if isinstance(self._judge.kernel.answer(plain), Answer):
                self.coverage.refused_layouts.add(trial)
                return REFUSED_LAYOUT
        return None
