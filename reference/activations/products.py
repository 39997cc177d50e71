"""Which results of a product g(x)·h(y) pass, when a kernel may round each factor first.

docs/gated.md derives the rule. A factor depends on one input, so it is worked out once for each
value of that input, and a pair then costs a few multiplications.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fpcheck.reference.activations.allowances import Allowance, Ranges, around
from fpcheck.reference.activations.expressions import Expression
from fpcheck.reference.activations.functions import Input, RealFunction, get_function
from fpcheck.reference.activations.many_points import Rounded
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.rounded import MAX_TABLE_BITS
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arithmetic.operations import near_product
from fpcheck.reference.arrays import Floats, Mask, is_among

_WIDEST_EXPONENT = 11  # bits
_WORTH_A_TABLE = 4096  # distinct inputs
_OUTWARD = 2.0**-51  # covers the rounding of a float64 product, and that of this step


def without_overflow(fmt: Format) -> Format:
    """The same precision, with the range of float64."""
    return Format(_WIDEST_EXPONENT, fmt.mantissa_bits)


def round_without_overflow(fmt: Format, values: Floats) -> Floats:
    rounded = fmt.round(values)
    is_beyond = np.abs(values) > fmt.largest
    if is_beyond.any():
        rounded[is_beyond] = without_overflow(fmt).round(values[is_beyond])
    return rounded


class FactorValues(NamedTuple):
    """One factor at some inputs. All is NaN where it has no value.

    `low` and `high` bound what a kernel may use for it, and `exact_low` and `exact_high` bound the
    real number. `sign` is 0 only for an exact zero.
    """

    rounded: Floats
    low: Floats
    high: Floats
    exact_low: Floats
    exact_high: Floats
    sign: Floats

    @property
    def allowed(self) -> Ranges:
        return Ranges(low=self.low, high=self.high)

    @property
    def exact(self) -> Ranges:
        return Ranges(low=self.exact_low, high=self.exact_high)


class Factor:
    """A function of one input, which is a finite value of `inputs`. It is rounded into `format`."""

    def __init__(
        self, function: RealFunction, *, inputs: Format, format: Format, max_ulps: int
    ) -> None:
        self.function, self.inputs, self.format = function, inputs, format
        self.max_ulps = 0 if function.only_selects else max_ulps
        self._known_inputs = np.empty(0)  # ascending
        self._known = FactorValues(*np.empty((len(FactorValues._fields), 0)))

    def at(self, x: Floats) -> FactorValues:
        """The arrays have the shape of `x`. Each input is worked out once."""
        last = self.inputs.largest_ordinal
        if len(self._known_inputs) > 2 * last:  # so all are known
            places = self.inputs.ordinals(x) + last
        else:
            distinct, inverse = np.unique(x, return_inverse=True)
            self._learn(distinct[~is_among(distinct, self._known_inputs)])
            places = np.searchsorted(self._known_inputs, distinct)[inverse].reshape(x.shape)
        return FactorValues._make(column[places] for column in self._known)

    def _learn(self, x: Floats) -> None:
        if len(x) >= _WORTH_A_TABLE and self.inputs.bits <= MAX_TABLE_BITS:
            x = np.setdiff1d(self.inputs.values(), self._known_inputs)
        if len(x):
            places = np.searchsorted(self._known_inputs, x)
            columns = zip(self._known, self._compute(x), strict=True)
            self._known = FactorValues._make(np.insert(old, places, new) for old, new in columns)
            self._known_inputs = np.insert(self._known_inputs, places, x)

    def _compute(self, x: Floats) -> FactorValues:
        exact_low, exact_high = self.function.enclosure(x)
        is_zero = (exact_low == 0) & (exact_high == 0)
        is_beyond = np.maximum(-exact_low, exact_high) > self.format.largest
        rounded, low, high = np.full((3, len(x)), np.nan)
        for chosen, fmt, max_ulps in (
            (~is_zero & ~is_beyond, self.format, self.max_ulps),
            (is_zero, self.format, 0),
            (is_beyond, without_overflow(self.format), self.max_ulps),
        ):
            if chosen.any():
                allowance = Allowance(function=self.function, format=fmt, max_ulps=max_ulps)
                points = x[chosen], np.zeros(chosen.sum())
                right = allowance.right(*points)
                rounded[chosen] = right.numbers
                low[chosen], high[chosen] = allowance.ranges(*points, right)
        return FactorValues(
            rounded=rounded,
            # A kernel need not round at all. These ends lie certainly on this side of the number.
            low=np.minimum(low, exact_high),
            high=np.maximum(high, exact_low),
            exact_low=exact_low,
            exact_high=exact_high,
            sign=np.where(is_zero, 0.0, np.copysign(1.0, rounded)),
        )


@lru_cache(maxsize=64)
def _shared_factor(
    expression: Expression, by: Input | None, inputs: Format, format: Format, max_ulps: int
) -> Factor:
    """The value and the derivatives of a product have factors in common."""
    function = get_function("x").with_expression(expression)
    if by is not None:
        function = function.derivative(by)
    return Factor(function, inputs=inputs, format=format, max_ulps=max_ulps)


def product_range(first: Ranges, second: Ranges) -> Ranges:
    """A product is monotone in each factor, so its extremes are at their ends. It is in float64."""
    with np.errstate(all="ignore"):
        a, b, c, d = (left * right for left in first for right in second)
    return Ranges(
        low=np.minimum(np.minimum(a, b), np.minimum(c, d)),
        high=np.maximum(np.maximum(a, b), np.maximum(c, d)),
    )


class ProductAllowance:
    """What a kernel for a product may return, at finite values of `inputs`.

    A result passes if it lies between the least and the greatest of these:

    - what the plain `Allowance` passes;
    - the rounded product of two factors that each pass by themselves in `factor_format`;
    - the values within `max_ulps` steps of the rounded product of the two rounded factors.
    """

    def __init__(
        self,
        function: RealFunction,
        *,
        inputs: Format,
        format: Format,
        factor_format: Format,
        max_ulps: int,
    ) -> None:
        assert function.factors is not None
        self.function, self.format, self.max_ulps = function, format, max_ulps
        self.of_x, self.of_y = (
            _shared_factor(factor.definition.plain, factor.by, inputs, factor_format, max_ulps)
            for factor in function.factors
        )

    @cached_property
    def _plain(self) -> Allowance:
        return Allowance(function=self.function, format=self.format, max_ulps=self.max_ulps)

    def right(self, x: Floats, y: Floats) -> Rounded:
        """The correctly rounded results, in the shape to which x and y broadcast."""
        if self.format.exponent_bits == _WIDEST_EXPONENT:  # float64 products could underflow
            return self._plain.right(x, y)
        g, h = self.of_x.at(x), self.of_y.at(y)
        low, high = product_range(g.exact, h.exact)
        with np.errstate(invalid="ignore"):
            numbers = self.format.round(low - np.abs(low) * _OUTWARD)
            is_open = numbers != self.format.round(high + np.abs(high) * _OUTWARD)
        if self.format.has_negative_zero:
            numbers = np.where(numbers == 0, np.copysign(0.0, g.sign * h.sign + 0.0), numbers)
        status = np.full(numbers.shape, Status.DECIDED, np.int8)
        if is_open.any():
            x, y = np.broadcast_arrays(x, y)
            numbers[is_open], status[is_open] = self._plain.right(x[is_open], y[is_open])
        return Rounded(numbers=numbers, status=status)

    def passes(self, got: Floats, x: Floats, y: Floats, right: Rounded) -> Mask:
        """Which of a row of results are certainly allowed. A zero may have either sign."""
        passes = around(self.format, right.numbers, self.max_ulps).hold(got)
        others = np.flatnonzero(~passes)
        got, x, y, right = got[others], x[others], y[others], right.select(others)

        g, h = self.of_x.at(x), self.of_y.at(y)
        products = self.rounded_products(g.allowed, h.allowed)
        is_allowed = self._joined(products, g, h, right).hold(got)
        is_allowed |= self._overflows_as(got, products) | (got == right.numbers)
        rare = np.flatnonzero(np.isnan(products.low) | (right.status != Status.DECIDED))
        if len(rare):
            is_allowed[rare] = self._plain.passes(got[rare], x[rare], y[rare], right.select(rare))
        passes[others] = is_allowed
        return passes

    def ranges(self, x: Floats, y: Floats, right: Rounded) -> Ranges:
        """The numbers that are allowed at a row of pairs. ∞ is among them where it passes."""
        g, h = self.of_x.at(x), self.of_y.at(y)
        products = self.rounded_products(g.allowed, h.allowed)
        ranges = self._joined(products, g, h, right)
        if np.isnan(products.low).any() or (right.status != Status.DECIDED).any():
            ranges = ranges.joined(self._plain.ranges(x, y, right))
        if not self.format.has_infinity:
            return ranges
        return ranges.joined(Ranges(*map(self.format.round, products)))

    def rounded_products(self, first: Ranges, second: Ranges) -> Ranges:
        """The least and the greatest rounded product. Either may be beyond the largest value."""
        ends = [near_product(self.format, a, b) for a in first for b in second]
        low, high = np.minimum.reduce(ends), np.maximum.reduce(ends)
        return Ranges(*(round_without_overflow(self.format, end) for end in (low, high)))

    def _joined(self, products: Ranges, g: FactorValues, h: FactorValues, right: Rounded) -> Ranges:
        """The finite results that pass."""
        fmt = self.format
        nominal = round_without_overflow(fmt, near_product(fmt, g.rounded, h.rounded))
        is_beyond = np.abs(nominal) > fmt.largest
        near = around(fmt, np.where(is_beyond, np.nan, nominal), self.max_ulps)
        if is_beyond.any():
            beyond = around(without_overflow(fmt), nominal[is_beyond], self.max_ulps)
            near.low[is_beyond], near.high[is_beyond] = beyond
        low, high = products.joined(near).joined(around(fmt, right.numbers, self.max_ulps))
        low, high = np.maximum(low, -fmt.largest), np.minimum(high, fmt.largest)
        return Ranges(low=low, high=high).only_where(low <= high)

    def _overflows_as(self, got: Floats, products: Ranges) -> Mask:
        """Where the result is what an allowed product becomes when it overflows."""
        largest, overflow = self.format.largest, self.format.overflow
        goes_up, goes_down = products.high > largest, products.low < -largest
        if np.isnan(overflow):
            return np.asarray(np.isnan(got) & (goes_up | goes_down))
        return np.asarray((goes_up & (got == overflow)) | (goes_down & (got == -overflow)))
