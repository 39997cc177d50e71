"""Which results pass for a product g(x)·h(y) that is then clamped, as before a cast to 8 bits."""

import math
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations.allowances import Allowance, Ranges
from fpcheck.reference.activations.expressions import Expression
from fpcheck.reference.activations.functions import RealFunction
from fpcheck.reference.activations.many_points import Rounded
from fpcheck.reference.activations.operations import simplified
from fpcheck.reference.activations.products import ProductAllowance
from fpcheck.reference.arrays import Floats, Mask


class ClampedProduct(NamedTuple):
    product: RealFunction
    low: float
    high: float


def as_clamped_product(function: RealFunction) -> ClampedProduct | None:
    """None unless the formula is a product inside `min`, `max` or `clamp` with constants."""
    inside, low, high = function.definition.plain, -math.inf, math.inf
    while outermost := _outermost_clamp(inside):
        operation, inside, level = outermost
        if operation == "min":
            high = min(high, level)
        else:
            low = max(low, level)
    product = function.with_expression(inside)
    if inside is function.definition.plain or product.factors is None or low >= high:
        return None
    return ClampedProduct(product=product, low=low, high=high)


def _outermost_clamp(expression: Expression) -> tuple[str, Expression, float] | None:
    """The operation, what it clamps, and its level."""
    if expression.op != "corner":
        return None
    inside, level = sorted(expression.arguments[1:], key=lambda choice: not choice.varies)
    if level.op != "constant" or abs(level.number) > 2**1000:
        return None
    for operation in ("min", "max"):
        spellings = simplified(operation, inside, level), simplified(operation, level, inside)
        if expression in spellings:
            return operation, inside, float(level.number)
    return None


class ClampedProductAllowance:
    """What `plain` passes, and what a kernel gives that clamps any product that passes.

    `of_value` is the allowance of the product inside the clamp. `of_slope` is that of its
    derivative if `plain` is for one, and otherwise None.
    """

    def __init__(
        self,
        plain: Allowance,
        clamp: ClampedProduct,
        *,
        of_value: ProductAllowance,
        of_slope: ProductAllowance | None,
    ) -> None:
        self._plain, self._clamp = plain, clamp
        self._of_value, self._of_slope = of_value, of_slope

    def right(self, x: Floats, y: Floats) -> Rounded:
        return self._plain.right(x, y)

    def passes(self, got: Floats, x: Floats, y: Floats, right: Rounded) -> Mask:
        passes = self._plain.passes(got, x, y, right)
        others = np.flatnonzero(~passes)
        passes[others] = self.ranges(x[others], y[others], right.select(others)).hold(got[others])
        return passes

    def ranges(self, x: Floats, y: Floats, right: Rounded) -> Ranges:
        low, high = self._clamp.low, self._clamp.high
        ranges = self._plain.ranges(x, y, right)
        products = self._of_value.ranges(x, y, self._of_value.right(x, y))
        if self._of_slope is None:
            clamped = (self._plain.format.round(np.clip(end, low, high)) for end in products)
            return ranges.joined(Ranges(*clamped))

        # Beside a level, the kernel's rounded product may fall on either side of it.
        may_be_inside = (products.high >= low) & (products.low <= high)
        may_be_clamped = (products.low <= low) | (products.high >= high)
        slopes = self._of_slope.ranges(x, y, self._of_slope.right(x, y))
        zeros = Ranges(low=np.zeros(len(x)), high=np.zeros(len(x)))
        ranges = ranges.joined(slopes.only_where(may_be_inside))
        return ranges.joined(zeros.only_where(may_be_clamped))
