"""The results that differ from those of the survey, and the calls that gave them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit.consistency.patterns import CYCLE_LENGTH
from fpcheck.audit.faults import Fault, order_of
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.frame.severity import absolute_errors
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import Observation
from fpcheck.audit.reproducers import FilledLayout, Reproducers
from fpcheck.audit.tally import Mistakes, Tally
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers, Mask, same_bits
from fpcheck.support.numerals import shortest


class Call(NamedTuple):
    """One way of calling the kernel. Only a call from a family of layouts has `filled`."""

    description: str
    filled: FilledLayout | None = None


class Differences:
    """For each surveyed input, the result furthest from its usual one, and the call behind it."""

    def __init__(self, fmt: Format, survey: Observation) -> None:
        self._format = fmt
        self._survey = survey
        self._calls: list[Call] = []  # those in which something differed
        self._first_calls: dict[int, Call] = {}  # for each order, the first in which it did

        # These have the shape of `survey.got`.
        self._furthest = survey.got.copy()
        self._ulps = np.zeros(survey.got.shape)
        self._errors = np.zeros(survey.got.shape)  # the largest absolute ones, of any call
        self._call_numbers = np.zeros(survey.got.shape, np.intp)
        self._positions = np.zeros(survey.got.shape, np.intp)  # in the array of that call

    def add_whole_survey(self, call: Call, got: Floats) -> None:
        self.add(call, np.arange(len(self._survey.x)), got)

    def add(self, call: Call, indices: Integers, got: Floats) -> None:
        """`got` has a column for each of `indices`, which point into the survey and may repeat."""
        usual = self._survey.got[:, indices]
        differs = (got != usual) & ~(np.isnan(got) & np.isnan(usual))
        if not differs.any():
            return
        self._calls.append(call)
        for order in self._survey.orders:
            positions = np.flatnonzero(differs[order])
            if len(positions):
                self._first_calls.setdefault(order, call)
                self._keep_furthest(order, indices[positions], got[order, positions], positions)
                mistakes = self._mistakes(order, indices[positions], got[order, positions])
                np.maximum.at(self._errors[order], indices[positions], mistakes.absolute)

    def _mistakes(self, order: int, indices: Integers, got: Floats) -> Mistakes:
        """For each input, this result or the usual one, whichever is further off."""
        x, expected = self._survey.x[indices], self._survey.expected[order, indices]
        unusual, usual = (
            Mistakes(
                x=x, got=results, expected=expected, absolute=absolute_errors(results, expected)
            )
            for results in (got, self._survey.got[order, indices])
        )
        return unusual.at_odds_with(usual)

    def _keep_furthest(
        self, order: int, indices: Integers, got: Floats, positions: NDArray[np.intp]
    ) -> None:
        """Record each result of the latest call that is further off than any before it."""
        ulps = np.abs(signed_ulps(self._format, got, self._survey.got[order, indices]))
        worst = _worst_for_each_index(indices, ulps)
        kept = worst[ulps[worst] > self._ulps[order, indices[worst]]]
        self._furthest[order, indices[kept]] = got[kept]
        self._ulps[order, indices[kept]] = ulps[kept]
        self._call_numbers[order, indices[kept]] = len(self._calls) - 1
        self._positions[order, indices[kept]] = positions[kept]

    def faults(self, kind: Kind, usual_call: str, reproducers: Reproducers) -> list[Fault]:
        """The differences as faults of `kind`. `usual_call` describes how the survey was run."""
        policy = reproducers.policy
        differs = self._ulps > 0
        is_revealed = np.zeros_like(differs)
        if kind.label in policy.ignored:
            is_revealed = differs & self._has_kind_that_fails(policy)
        faults = [
            *self._counted(kind, differs & ~is_revealed, policy),
            *self._counted(kind, is_revealed, replace(policy, ignored=())),
        ]
        return [self._explained(fault, usual_call, reproducers) for fault in faults]

    def _has_kind_that_fails(self, policy: Policy) -> Mask:
        """Which results are wrong in a way that is not ignored, and not so in the survey."""
        expected = self._survey.expected[: len(self._furthest)]
        tests: dict[Kind, Callable[[Floats], Mask]] = {
            Kind.NAN: np.isnan,
            Kind.OVERFLOW: lambda got: np.isinf(got) & np.isfinite(expected),
            Kind.WRONG_SIGN: lambda got: np.sign(got) * np.sign(expected) < 0,
        }
        fails = np.zeros(expected.shape, np.bool_)
        for kind, is_of_kind in tests.items():
            if kind.label not in policy.ignored:
                fails |= is_of_kind(self._furthest) & ~is_of_kind(self._survey.got)
        return np.asarray(fails & ~np.isnan(expected))

    def _counted(self, kind: Kind, chosen: Mask, policy: Policy) -> list[Fault]:
        tally = Tally(self._format, policy)
        furthest = self._survey._replace(got=self._furthest)
        for order in self._survey.orders:
            indices = np.flatnonzero(chosen[order])
            mistakes = self._mistakes(order, indices, self._furthest[order, indices])
            mistakes = mistakes._replace(absolute=self._errors[order, indices])
            tally.add(kind, order, furthest, chosen[order], self._ulps[order, indices], mistakes)
        return tally.faults()

    def _explained(self, fault: Fault, usual_call: str, reproducers: Reproducers) -> Fault:
        """The fault, with a note of the two calls that disagree on its worst example."""
        order = order_of(fault)
        index = same_bits(self._survey.x, fault.x).argmax()
        call = self._calls[self._call_numbers[order, index]]
        usual = float(self._survey.got[order, index])

        unusual_call = call.description
        reproducer = None
        if call.filled:
            position = np.unravel_index(self._positions[order, index], call.filled.layout.shape)
            unusual_call = f"at [{', '.join(map(str, position))}] of {call.description}"
        if call.filled and fault.fails:
            short = _short_enough_to_list(call.filled, fault.x)
            reproducer = reproducers.for_layout(fault, call.filled, short)

        clauses = [
            f"{shortest(self._format, fault.got)} {unusual_call}, "
            f"but {shortest(self._format, usual)} {usual_call}",
            *_hints(first=self._first_calls[order], worst=call),
        ]
        if fault.fails and fault.kind in reproducers.policy.ignored:
            clauses.append("that is also nan, overflow or wrong-sign, so --ignore leaves it")
        wrong_result = usual if fault.got == fault.expected else fault.got
        return replace(fault, got=wrong_result, note="; ".join(clauses), reproducer=reproducer)


def _worst_for_each_index(indices: Integers, ulps: Floats) -> NDArray[np.intp]:
    """For each distinct index, where its largest error is. The first of equal ones is taken."""
    worst_first = np.argsort(-ulps, kind="stable")
    _, first_occurrences = np.unique(indices[worst_first], return_index=True)
    return worst_first[first_occurrences]


def _short_enough_to_list(filled: FilledLayout, x: float) -> FilledLayout:
    """A pattern that is too long for a reproducer's text gives way to copies of `x`."""
    if len(filled.x) <= CYCLE_LENGTH:
        return filled
    return FilledLayout(layout=filled.layout, x=np.array([x]), upstream=np.ones(1))


def _hints(*, first: Call, worst: Call) -> list[str]:
    """Simple layouts run first, so the first to differ may say more than the worst does."""
    if first.filled is None:
        return []
    hints = []
    if first.description != worst.description:
        hints.append(f"the first layout to differ has {first.description}")
    if not first.filled.layout.is_vector:
        hints.append("if the kernel is not meant for matrices, pass --vectors-only")
    return hints
