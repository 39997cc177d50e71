"""Holding one result of a kernel, its value or a derivative, to the allowance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit.pairs.kinds import QUANTITIES
from fpcheck.audit.pairs.request import Request
from fpcheck.reference import Format
from fpcheck.reference.activations.allowances import Allowance, Ranges, around
from fpcheck.reference.activations.clamped_products import (
    ClampedProduct,
    ClampedProductAllowance,
    as_clamped_product,
)
from fpcheck.reference.activations.functions import RealFunction
from fpcheck.reference.activations.many_points import Rounded
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.products import ProductAllowance, product_range
from fpcheck.reference.arrays import Floats, Mask, same_bits


class Judged(NamedTuple):
    """Results in a row, and the `Status` of each expected one. Only a decided one can be wrong."""

    x: Floats
    y: Floats
    got: Floats
    expected: Floats
    status: NDArray[np.int8]
    is_wrong: Mask
    is_undecided: Mask

    def select(self, chosen: Mask | NDArray[np.intp]) -> "Judged":
        return Judged._make(column[chosen] for column in self)

    @property
    def differs(self) -> Mask:
        is_decided: Mask = self.status == Status.DECIDED
        return is_decided & ~same_bits(self.got, self.expected)


def quantity_of(function: RealFunction, order: int) -> RealFunction:
    """`order` is a place in `QUANTITIES`."""
    if order == 0:
        return function
    return function.derivative("x" if order == 1 else "y")


class Criterion:
    """What the kernel's result number `order` is held to, at finite inputs. It is in `fmt`.

    `product` is None unless the function is one.
    """

    def __init__(
        self, request: Request, order: int, fmt: Format, function: RealFunction | None = None
    ) -> None:
        self.request, self.order, self.format = request, order, fmt
        self.of = QUANTITIES[order]
        self.function = function or quantity_of(request.function, order)
        self.plain = Allowance(function=self.function, format=fmt, max_ulps=request.max_ulps)
        self.product = None
        self._allowance: Allowance | ProductAllowance | ClampedProductAllowance = self.plain
        if self.function.factors is not None:
            self._allowance = self.product = self._for_product(self.function, fmt)
        elif clamp := as_clamped_product(self.function):
            self._allowance = self._for_clamped_product(clamp)

    def _for_product(self, product: RealFunction, fmt: Format) -> ProductAllowance:
        return ProductAllowance(
            product,
            inputs=self.request.format,
            format=fmt,
            factor_format=self.request.factor_format or self.request.format,
            max_ulps=self.request.max_ulps,
        )

    def _for_clamped_product(self, clamp: ClampedProduct) -> ClampedProductAllowance:
        of_value, of_slope = self._for_product(clamp.product, self.request.output), None
        if self.function.by is not None:
            of_slope = self._for_product(clamp.product.derivative(self.function.by), self.format)
        return ClampedProductAllowance(self.plain, clamp, of_value=of_value, of_slope=of_slope)

    def for_function(self, function: RealFunction) -> "Criterion":
        return Criterion(self.request, self.order, self.format, function)

    def judge(self, got: Floats, x: Floats, y: Floats) -> Judged:
        """x and y broadcast to the shape of `got`."""
        expected, status = self._allowance.right(x, y)
        x, y, got = (array.ravel() for array in np.broadcast_arrays(x, y, got))
        return self._judged(got, x, y, Rounded(numbers=expected.ravel(), status=status.ravel()))

    def judge_instead(self, got: Floats, judged: Judged) -> Judged:
        """Other results for the same pairs."""
        right = Rounded(numbers=judged.expected, status=judged.status)
        return self._judged(got, judged.x, judged.y, right)

    def _judged(self, got: Floats, x: Floats, y: Floats, right: Rounded) -> Judged:
        is_decided, is_unknown = right.status == Status.DECIDED, right.status == Status.UNKNOWN
        is_equal = (got == right.numbers) | (np.isnan(got) & np.isnan(right.numbers))
        places = np.flatnonzero((is_decided & ~is_equal) | is_unknown)
        fails = np.zeros(len(got), np.bool_)
        if len(places):
            doubtful = got[places], x[places], y[places], right.select(places)
            fails[places] = ~self._allowance.passes(*doubtful)
        return Judged(
            x=x,
            y=y,
            got=got,
            expected=right.numbers,
            status=right.status,
            is_wrong=fails & is_decided,
            is_undecided=fails & is_unknown,
        )

    def estimate(self, x: Floats, y: Floats) -> Floats:
        """The function in float64, at a row of pairs. It is for naming faults, not for verdicts."""
        if self.product is None:
            return self.function.enclosure(x, y)[0]
        with np.errstate(all="ignore"):
            return self.product.of_x.at(x).exact_low * self.product.of_y.at(y).exact_low

    def roughly_passes(self, got: Floats, x: Floats, y: Floats) -> Mask:
        """As a verdict, but for results at its very edge. This too is for naming faults."""
        fmt = self.format
        rounded = fmt.round(self.estimate(x, y))
        allowed = around(fmt, rounded, self.request.max_ulps + 1)
        if self.product is not None:
            g, h = self.product.of_x.at(x), self.product.of_y.at(y)
            allowed = allowed.joined(Ranges(*map(fmt.round, product_range(g.allowed, h.allowed))))
        return allowed.hold(got) | same_bits(got, rounded)

    def allowed(self, x: Floats, y: Floats) -> Ranges:
        """The least and the greatest result that passes, at a row of pairs."""
        return self._allowance.ranges(x, y, self._allowance.right(x, y))
