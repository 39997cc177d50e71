"""One thread's share of a sweep: running the kernel on blocks, and comparing its results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.audit import inputs
from fpcheck.audit.accuracy.classifier import Classifier
from fpcheck.audit.accuracy.counting import count_differences
from fpcheck.audit.accuracy.sweep import loops
from fpcheck.audit.accuracy.sweep.digests import Digest
from fpcheck.audit.accuracy.sweep.labels import Labelled, Labeller
from fpcheck.audit.faults import Fault
from fpcheck.audit.frame.checkpoints import digest_of
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.observations import DERIVATIVE, QUANTITIES, VALUE, Observation
from fpcheck.audit.tally import Tally
from fpcheck.reference.activations.runs import RunRounder, fill_with_inputs
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers

_CAPACITY = inputs.SWEEP_BLOCK + 1  # one block has both zeros


class Counts(NamedTuple):
    """For each quantity, the inputs that were compared, and those whose rounding is unknown."""

    compared: Integers
    undecided: Integers

    @classmethod
    def none(cls, orders: range) -> "Counts":
        compared, undecided = np.zeros((2, len(orders)), np.int64)
        return cls(compared=compared, undecided=undecided)

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*map(np.add, self, other))


class Outcome(NamedTuple):
    """What some blocks showed. `sample` is a checksum of the kernel's results on the first."""

    faults: list[Fault]
    counts: Counts
    sample: str


@dataclass(frozen=True, kw_only=True)
class Reference:
    """What the lanes share. `unbounded` rounds the function as if the format could not overflow."""

    classifier: Classifier
    orders: range
    rounder: RunRounder
    unbounded: RunRounder


class Lane:
    """`dispatch` makes a call of the kernel, in whichever thread may do that."""

    def __init__(
        self,
        reference: Reference,
        kernel: KernelUnderTest,
        dispatch: Callable[[Callable[[], Floats]], Floats],
    ) -> None:
        self._reference, self._kernel, self._dispatch = reference, kernel, dispatch
        self._classifier, self._orders = reference.classifier, reference.orders
        self._format = self._classifier.format
        _, self._last = self._classifier.policy.ordinals(self._format)
        self._spacing = loops.spacing_of(self._format)
        self._shared = kernel.shared_block(_CAPACITY)
        self._expected = np.zeros((len(QUANTITIES), _CAPACITY))
        self._labeller = Labeller(self._classifier, self._orders, _CAPACITY)
        self._digest = Digest(self._classifier, _CAPACITY)

    def sweep(self, starts: Iterable[int], least_gaps: Integers) -> Outcome:
        """Compare the blocks that start at these ascending ordinals."""
        tally = Tally(self._format, self._classifier.policy)
        counts = Counts.none(self._orders)
        sample = ""
        for start in starts:
            ordinals = inputs.block_ordinals(start, self._last)
            x, got = self._run(ordinals)
            sample = sample or digest_of(*got)
            block = Observation(x=x, got=got, expected=self._expected[:, : len(x)])
            counts = counts.plus(self._compare(ordinals, block, tally, least_gaps))
        tally.absorb(self._digest.take_faults())
        return Outcome(faults=tally.faults(), counts=counts, sample=sample)

    def sample(self, start: int) -> str:
        """The `sample` that a sweep from this ordinal would give."""
        _, got = self._run(inputs.block_ordinals(start, self._last))
        return digest_of(*got)

    def _run(self, ordinals: range) -> tuple[Floats, Floats]:
        """The inputs, and the kernel's results before any rounding."""
        count = len(ordinals)
        fill_with_inputs(self._format, ordinals.start, self._shared.x[:count])
        if 0 in ordinals:
            with_zeros = inputs.with_both_zeros(self._format, self._shared.x[:count])
            count = len(with_zeros)
            self._shared.x[:count] = with_zeros
        got = self._dispatch(lambda: self._kernel.run_shared(self._shared, count))
        return self._shared.x[:count], got

    def _compare(
        self, ordinals: range, block: Observation, tally: Tally, least_gaps: Integers
    ) -> Counts:
        undecided = self._fill_expected(ordinals, block, self._orders)
        outcomes = [self._count(block, order) for order in self._orders]
        different = [count for count, _ in outcomes]
        if any(different) and self._can_digest(ordinals, block, different):
            self._add_to_digest(ordinals, block, different, least_gaps)
        elif any(different):
            if DERIVATIVE not in self._orders:
                self._fill_expected(ordinals, block, [DERIVATIVE])
            tally.absorb(self._digest.take_faults())  # so that no run of those spans this block
            count_differences(tally, block, self._classifier)
        compared = np.array([len(block.x) - undefined for _, undefined in outcomes])
        return Counts(compared=compared, undecided=undecided)

    def _fill_expected(
        self, ordinals: range, block: Observation, orders: Sequence[int]
    ) -> Integers:
        """This returns how many results are undecided in each of those rows."""
        expected = block.expected[:, : len(ordinals)]
        undecided = self._reference.rounder.fill(ordinals.start, expected, orders)
        if 0 in ordinals:  # -0 and 0 have the same results
            zero = ordinals.index(0)
            for order in orders:
                block.expected[order, zero + 1 :] = block.expected[order, zero:-1]
        return undecided

    def _count(self, block: Observation, order: int) -> tuple[int, int]:
        """Round the results, and count those that differ and those that have no expected one."""
        got, expected = block.got[order], block.expected[order]
        different, undefined, unrounded = loops.count_outcomes(got, expected, self._spacing)
        if unrounded:
            got[:] = self._kernel.rounded(got)
            different, undefined, _ = loops.count_outcomes(got, expected, self._spacing)
        return different, undefined

    def _can_digest(self, ordinals: range, block: Observation, different: list[int]) -> bool:
        if not self._labeller.is_between_landmarks(ordinals.start, ordinals[-1]):
            return False
        orders = [order for order in self._orders if different[order]]
        return not any(self._may_nearly_overflow(ordinals, block, order) for order in orders)

    def _may_nearly_overflow(self, ordinals: range, block: Observation, order: int) -> bool:
        """Whether ∞ is expected, but a finite result may be within --max-ulps of the function.

        No landmark tells such a result from one that has saturated.
        """
        is_infinite = np.isinf(block.expected[order])
        if not is_infinite.any():
            return False
        is_short = is_infinite & np.isfinite(block.got[order])
        if not is_short.any():
            return False
        unbounded = np.empty_like(block.expected)
        self._reference.unbounded.fill(ordinals.start, unbounded, [order])
        least = np.abs(unbounded[order]).min(where=is_short, initial=np.inf)
        wide = self._classifier.unbounded.format
        ulps = signed_ulps(wide, least, np.array(self._format.largest))
        return bool(np.isnan(least) or ulps <= self._classifier.max_ulps)

    def _add_to_digest(
        self, ordinals: range, block: Observation, different: list[int], least_gaps: Integers
    ) -> None:
        first = ordinals.start
        if different[VALUE] and (reversals := self._reversals(ordinals, block)):
            self._digest.add(VALUE, first, block, reversals, least_gaps)
        for order, count in enumerate(different):
            if count:
                found = self._labeller.differences(order, first, block, count)
                self._digest.add(order, first, block, found, least_gaps)

    def _reversals(self, ordinals: range, block: Observation) -> Labelled | None:
        places, steps = self._labeller.jumps(block)
        if not len(places):
            return None
        if DERIVATIVE not in self._orders:  # it shows which way the function goes
            self._fill_expected(ordinals, block, [DERIVATIVE])
        return self._labeller.reversals(block, places, steps)
