"""Running the kernel on pairs, and keeping count of all that it gets wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.tally import Tally
from fpcheck.audit.pairs.classifier import Classifier, seeming_limits
from fpcheck.audit.pairs.inputs import Pairs, Survey, grid, plan_survey
from fpcheck.audit.pairs.judging import Criterion, Judged
from fpcheck.audit.pairs.kernel import PairKernelUnderTest
from fpcheck.audit.pairs.request import Request
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.arrays import Floats, Mask, is_among

_LEADERS = 4  # of each kind


@dataclass(kw_only=True)
class Account:
    """What was found in one result of the kernel: its value, or a derivative.

    Of the `cases`, some are `undefined` as the function has no value, and some are `undecided`.
    """

    tally: Tally
    cases: int = 0
    wrong: int = 0
    undefined: int = 0
    undecided: int = 0
    # For each kind, the pairs with its largest errors so far. A search starts from them.
    leaders: dict[str, Judged] = field(default_factory=dict)


class Examiner:
    """Making one runs the kernel on the pivot lines and the probes, to learn its ways."""

    def __init__(self, request: Request, kernel: PairKernelUnderTest) -> None:
        self.request, self.kernel = request, kernel
        self.criteria = [Criterion(request, order, fmt) for order, fmt in enumerate(kernel.formats)]
        self.survey: Survey = plan_survey(request, self.criteria)
        self.accounts = [self.new_account(criterion.order) for criterion in self.criteria]
        self._scattered = np.empty(0, np.complex128)  # ascending, with y as the imaginary part

        in_x, in_y = (self.judge(line) for line in self.survey.pivot_lines())
        self.along_x = [
            line.select(line.y == pivot)
            for line, pivot in zip(in_x, self.survey.y.pivots, strict=True)
        ]
        self.along_y = [
            line.select(line.x == pivot)
            for line, pivot in zip(in_y, self.survey.x.pivots, strict=True)
        ]
        limits = seeming_limits(self.along_x[0], self.along_y[0])
        self.probes = self.judge(grid(self.survey.x.probes, self.survey.y.probes))
        self.classifiers = [
            Classifier(criterion, along_x=along_x, along_y=along_y, probes=probes, limits=limits)
            for criterion, along_x, along_y, probes in zip(
                self.criteria, self.along_x, self.along_y, self.probes, strict=True
            )
        ]

    def new_account(self, order: int) -> Account:
        return Account(tally=Tally(self.request.policy, self.criteria[order].format))

    def differences(self) -> list[KernelFault]:
        found = [fault for account in self.accounts for fault in account.tally.differences()]
        return sorted(found, key=lambda fault: fault.size.rank)

    def judge(self, pairs: Pairs) -> list[Judged]:
        results = zip(self.criteria, self.kernel.run(*pairs), strict=True)
        return [criterion.judge(got, *pairs) for criterion, got in results]

    def examine_grid(self, pairs: Pairs) -> None:
        for order, judged in enumerate(self.judge(pairs)):
            self.accounts[order].cases += len(judged.x)
            self.record(order, judged, self.accounts[order], is_searched=False)

    def examine_scattered(self, pairs: Pairs, *, is_searched: bool) -> None:
        """Those of a row of pairs that are new, and their inputs at the pivots."""
        x, y = [pairs.x], [pairs.y]
        if not self.request.can_sweep:  # or else the pivot lines have them all
            for line in (grid(pairs.x, self.survey.y.pivots), grid(self.survey.x.pivots, pairs.y)):
                line_x, line_y = np.broadcast_arrays(*line)
                x.append(line_x.ravel())
                y.append(line_y.ravel())
        keys = np.unique(np.concatenate(x) + 1j * np.concatenate(y))
        keys = keys[~self.was_examined(keys.real, keys.imag)]
        if not len(keys):
            return
        self._scattered = np.insert(self._scattered, np.searchsorted(self._scattered, keys), keys)
        for order, judged in enumerate(self.judge(Pairs(x=keys.real.copy(), y=keys.imag.copy()))):
            self.classifiers[order].carried.learn(judged)
            self.accounts[order].cases += len(keys)
            self.record(order, judged, self.accounts[order], is_searched=is_searched)

    def was_examined(self, x: Floats, y: Floats) -> Mask:
        return self.survey.is_in_a_grid(x, y) | is_among(x + 1j * y, self._scattered)

    def record(self, order: int, judged: Judged, account: Account, *, is_searched: bool) -> None:
        """Name the differences, and add them to the account."""
        account.undefined += int((judged.status == Status.UNDEFINED).sum())
        account.wrong += int(judged.is_wrong.sum())
        account.undecided += int(judged.is_undecided.sum())
        classifier = self.classifiers[order]
        for chosen, kinds_of in (
            (judged.is_wrong, classifier.kinds_of_wrong),
            (judged.differs & ~judged.is_wrong, classifier.kinds_of_allowed),
        ):
            if not chosen.any():
                continue
            results = judged.select(np.flatnonzero(chosen))
            fits = kinds_of(results)
            account.tally.add(
                classifier.criterion.of,
                fits,
                inputs={"x": results.x, "y": results.y},
                got=results.got,
                expected=results.expected,
                is_searched=is_searched,
            )
            _update_leaders(account.leaders, results, fits)


def _relative_errors(results: Judged) -> Floats:
    with np.errstate(all="ignore"):
        errors = np.abs(results.got - results.expected) / np.maximum(np.abs(results.expected), 1)
    return np.asarray(np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def _update_leaders(leaders: dict[str, Judged], results: Judged, fits: dict[str, Mask]) -> None:
    """An error counts as relative above 1, and as absolute below, much as its severity does."""
    errors = _relative_errors(results)
    for kind, does_fit in fits.items():
        places = np.flatnonzero(does_fit)
        if len(places) > _LEADERS:
            places = places[np.argpartition(-errors[places], _LEADERS)[:_LEADERS]]
        if len(places):
            found = results.select(places)
            if kind in leaders:
                columns: Iterable[tuple[Any, Any]] = zip(leaders[kind], found, strict=True)
                found = Judged._make(np.append(old, new) for old, new in columns)
            leaders[kind] = found.select(np.argsort(-_relative_errors(found))[:_LEADERS])
