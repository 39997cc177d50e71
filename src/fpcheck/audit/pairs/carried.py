"""Errors of one factor that the other factor only makes larger.

A kernel whose σ(x) is off by 2e-37 is off by 60 at y = 3e38. That is one fault, of σ. It is found
and graded at the pivot of y, where the result is σ(x) itself, and is only counted at larger y.
"""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.frame.severity import absolute_errors, limits_for
from fpcheck.audit.pairs.judging import Criterion, Judged
from fpcheck.reference.activations.allowances import Ranges, around
from fpcheck.reference.activations.products import Factor, product_range
from fpcheck.reference.arrays import Floats, Mask, is_among


class Carried(NamedTuple):
    """The results that are the kernel's own factor times the other one.

    That factor is a fault at the pivot, or it passes there only once it has been rounded.
    """

    from_a_fault: Mask
    from_a_pass: Mask


class _OwnFactor:
    """The kernel's results along one input, with the `other` factor held at its pivot."""

    def __init__(self, criterion: Criterion, other: Factor, pivot: float) -> None:
        self._criterion, self._other, self._pivot = criterion, other, pivot
        self._at_pivot = other.at(np.array([pivot]))
        # Only those that are not correctly rounded are kept, in the order of their inputs.
        self._inputs = self._got = np.empty(0)
        self._is_fault = np.empty(0, np.bool_)

    def learn(self, judged: Judged, inputs: Floats, others: Floats) -> None:
        """Keep those of the results that are at the pivot."""
        places = np.flatnonzero(others == self._pivot)
        line, inputs = judged.select(places), inputs[places]
        is_fault = line.is_wrong
        if (is_fault & (line.got == 0)).any():  # a flush also takes the least values, within 1 ulp
            is_fault = is_fault | ((line.got == 0) & (line.expected != 0))
        shows_factor = self._at_pivot.low == self._at_pivot.high
        is_kept = is_fault | (shows_factor & (line.got != line.expected))
        is_kept &= np.isfinite(line.got) & ~self._is_accepted_but_not_negligible(line)
        if is_kept.any():
            every_input = np.append(self._inputs, inputs[is_kept])
            self._inputs, firsts = np.unique(every_input, return_index=True)
            self._got = np.append(self._got, line.got[is_kept])[firsts]
            self._is_fault = np.append(self._is_fault, is_fault[is_kept])[firsts]

    def _is_accepted_but_not_negligible(self, line: Judged) -> Mask:
        """--atol is a bound on the results, so it is held at every size of the other factor."""
        errors = absolute_errors(line.got, line.expected)
        is_negligible = errors <= limits_for(self._criterion.format).negligible
        return line.is_wrong & self._criterion.request.policy.excuses(errors) & ~is_negligible

    def explain(self, got: Floats, inputs: Floats, others: Floats) -> Carried:
        product, fmt = self._criterion.product, self._criterion.format
        assert product is not None
        places = np.flatnonzero(is_among(inputs, self._inputs))
        roots = np.searchsorted(self._inputs, inputs[places])
        other = self._other.at(others[places])
        products = product.rounded_products(self._unrounded(self._got[roots]), other.allowed)
        fits = Ranges(*map(fmt.round, products)).hold(got[places])
        is_larger = np.abs(other.rounded) > np.abs(self._at_pivot.rounded)

        carried = Carried(*np.zeros((2, len(got)), np.bool_))
        carried.from_a_fault[places] = fits & self._is_fault[roots] & is_larger
        carried.from_a_pass[places] = fits & ~self._is_fault[roots]
        return carried

    def _unrounded(self, results: Floats) -> Ranges:
        """Bounds on the factor that gave each result at the pivot, half a step to either side."""
        below, above = around(self._criterion.format, results, 1)
        halfway = Ranges(low=below / 2 + results / 2, high=above / 2 + results / 2)
        with np.errstate(all="ignore"):
            inverse = Ranges(low=1 / self._at_pivot.high, high=1 / self._at_pivot.low)
        return product_range(halfway, inverse).only_where(inverse.low <= inverse.high)


class CarriedErrors:
    """For one result of the kernel. It explains nothing unless the function is a product."""

    def __init__(self, criterion: Criterion, x_pivot: float, y_pivot: float) -> None:
        self._factors = None
        if product := criterion.product:
            self._factors = (
                _OwnFactor(criterion, product.of_y, y_pivot),
                _OwnFactor(criterion, product.of_x, x_pivot),
            )

    def learn(self, judged: Judged) -> None:
        if self._factors:
            of_x, of_y = self._factors
            of_x.learn(judged, judged.x, judged.y)
            of_y.learn(judged, judged.y, judged.x)

    def explain(self, wrong: Judged) -> Carried:
        if not self._factors:
            return Carried(*np.zeros((2, len(wrong.x)), np.bool_))
        of_x, of_y = self._factors
        in_x = of_x.explain(wrong.got, wrong.x, wrong.y)
        in_y = of_y.explain(wrong.got, wrong.y, wrong.x)
        return Carried(*map(np.logical_or, in_x, in_y))
