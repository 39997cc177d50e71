"""Naming the kind of each difference, for one result of the kernel: its value or a derivative."""

from collections.abc import Sequence

import numpy as np

from fpcheck.audit.accuracy.evidence import LostTails, Outcomes
from fpcheck.audit.pairs.carried import CarriedErrors
from fpcheck.audit.pairs.causes import Cause, find_causes
from fpcheck.audit.pairs.judging import Criterion, Judged
from fpcheck.audit.pairs.lookalikes import Limit
from fpcheck.reference.activations.allowances import around
from fpcheck.reference.activations.expressions import Expression, X, Y
from fpcheck.reference.arrays import Floats, Mask

# These explain any result, even ∞ or one that is also the wrong factor times a large one.
_WHOLE_FUNCTIONS = ("ignored-clamp", "undeclared-clamp", "swapped-inputs", "swapped-gradients")
_INFINITIES = np.array([-np.inf, np.inf])
_FEWEST_CLAMPED = 4  # equal results at the end of a line


def seeming_limits(along_x: Judged, along_y: Judged) -> list[Limit]:
    """Where the kernel's values stop changing toward an end of a pivot line, and are wrong."""
    return [*_limits(X, along_x.x, along_x), *_limits(Y, along_y.y, along_y)]


def _limits(variable: Expression, inputs: Floats, line: Judged) -> list[Limit]:
    limits = []
    for operation, outward in (("max", slice(None, None, -1)), ("min", slice(None))):
        got, is_wrong = line.got[outward], line.is_wrong[outward]
        changes = np.flatnonzero(got != got[-1])
        start = changes[-1] + 1 if len(changes) else len(got)
        if is_wrong[start:].sum() >= _FEWEST_CLAMPED and np.isfinite(got[-1]) and got[-1] != 0:
            level = float(inputs[outward][start])
            limits.append(Limit(variable=variable, operation=operation, level=level))
    return limits


class Classifier:
    """`along_x` has every x at the pivot of y, ascending, and `along_y` is the other way round."""

    def __init__(
        self,
        criterion: Criterion,
        *,
        along_x: Judged,
        along_y: Judged,
        probes: Judged,
        limits: Sequence[Limit],
    ) -> None:
        self.criterion = criterion
        self.causes: list[Cause] = find_causes(criterion, probes, limits)
        x_pivot, y_pivot = float(along_y.x[0]), float(along_x.y[0])
        self.carried = CarriedErrors(criterion, x_pivot, y_pivot)
        self.carried.learn(along_x)
        self.carried.learn(along_y)
        self._tails_in_x = self._tails(along_x.x, along_x, _INFINITIES, y_pivot)
        self._tails_in_y = self._tails(along_y.y, along_y, x_pivot, _INFINITIES)

    def _tails(
        self, inputs: Floats, line: Judged, far_x: Floats | float, far_y: Floats | float
    ) -> LostTails | None:
        if not line.is_wrong.any():
            return None
        limits = self.criterion.function.rounded(far_x, far_y, format=self.criterion.format)
        outcomes = Outcomes(x=inputs, got=line.got, expected=line.expected, is_wrong=line.is_wrong)
        return LostTails(outcomes, limits.numbers)

    def _fit(self, kind: str, results: Judged) -> Mask:
        fits = np.zeros(len(results.x), np.bool_)
        for cause in self.causes:
            if cause.kind == kind:
                fits |= cause.fits(results)
        return fits

    def _is_in_a_lost_tail(self, wrong: Judged) -> Mask:
        fits = np.zeros(len(wrong.x), np.bool_)
        for tails, inputs in ((self._tails_in_x, wrong.x), (self._tails_in_y, wrong.y)):
            if tails is not None:
                fits |= tails.explain(inputs, wrong.got)
        return fits

    def kinds_of_wrong(self, wrong: Judged) -> dict[str, Mask]:
        """The results that fit each kind, the most telling kind first."""
        first = [cause.kind for cause in self.causes if cause.kind in _WHOLE_FUNCTIONS]
        carried = self.carried.explain(wrong)
        return {
            **{kind: self._fit(kind, wrong) for kind in first},
            "nan": np.isnan(wrong.got),
            "overflow": np.isinf(wrong.got) & np.isfinite(wrong.expected),
            "saturation": self._fit("saturation", wrong),
            "carried-error": carried.from_a_fault,
            "rounded-factor": carried.from_a_pass,
            "other-activation": self._fit("other-activation", wrong),
            "flushed-subnormal": self._fit("flushed-subnormal", wrong),
            "lost-tail": self._is_in_a_lost_tail(wrong),
            "wrong-sign": np.sign(wrong.got) * np.sign(wrong.expected) < 0,
            "narrow-output": self._fit("narrow-output", wrong),
            "truncation": self._fit("truncation", wrong) & self._does_truncation_fail,
            "beyond-max-ulps": wrong.is_wrong,
        }

    @property
    def _does_truncation_fail(self) -> bool:
        return self.criterion.request.policy.kinds["truncation"].fails

    def kinds_of_allowed(self, allowed: Judged) -> dict[str, Mask]:
        """For results that pass, and whose bits are not those of the correctly rounded one."""
        criterion = self.criterion
        is_equal = allowed.got == allowed.expected
        is_near = around(criterion.format, allowed.expected, criterion.request.max_ulps)
        return {
            "sign-of-zero": is_equal & self._underflows(allowed, is_equal),
            "truncation": self._fit("truncation", allowed),
            "last-bit": ~is_equal & is_near.hold(allowed.got),
            "rounded-factor": ~is_equal,
        }

    def _underflows(self, results: Judged, is_zero: Mask) -> Mask:
        """An exact zero has no sign to get wrong."""
        underflows = np.zeros(len(is_zero), np.bool_)
        x, y = results.x[is_zero], results.y[is_zero]
        if product := self.criterion.product:
            underflows[is_zero] = product.of_x.at(x).sign * product.of_y.at(y).sign != 0
        else:
            low, high = self.criterion.function.enclosure(x, y)
            underflows[is_zero] = (low != 0) | (high != 0)
        return underflows
