"""Formats that float64 cannot hold, in which a lemma about float64 may state a bound.

Their numbers can be added, multiplied, compared and converted. The solver takes them as it takes
any format. On concrete numbers they are computed in rationals.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fpcheck.props.solver.arrays import Arrays, elementwise
from fpcheck.props.solver.numbers import Truth, Value
from fpcheck.reference import Format
from fpcheck.reference.arithmetic import modes
from fpcheck.reference.arithmetic.modes import RoundingMode

Real = Fraction | float  # a zero, an infinity or NaN is always a float
Operation = Callable[[Any, Any], Any]


class LongFormat(Format):
    """An IEEE layout of any size. What `Format` computes in float64 does not apply to it."""

    def _check_layout(self) -> None:
        """There is no upper limit."""

    def contains(self, values: ArrayLike) -> NDArray[np.bool_]:
        def is_value(x: float) -> bool:
            return _is_special(x) or _rounded(self, x, "nearest-even") == x

        return np.asarray(elementwise(is_value, bool, np.asarray(values, dtype=float)))


def ieee_format(exponent_bits: int, mantissa_bits: int) -> Format:
    if exponent_bits <= 11 and mantissa_bits <= 52:
        return Format(exponent_bits, mantissa_bits)
    return LongFormat(exponent_bits, mantissa_bits)


def _is_nan(x: Real) -> bool:
    return isinstance(x, float) and math.isnan(x)


def _is_finite(x: Real) -> bool:
    return isinstance(x, Fraction) or math.isfinite(x)


def _is_special(x: Real) -> bool:
    return x == 0 or not _is_finite(x)


def _sign(x: Real) -> float:
    """±1 for an ordinary number, and any other as it is."""
    if _is_special(x):
        return float(x)
    return 1.0 if x > 0 else -1.0


def _sign_bit(x: Real) -> bool:
    return math.copysign(1, _sign(x)) < 0


def _rounded(fmt: Format, x: Real, mode: RoundingMode) -> Real:
    if _is_special(x):
        return float(x)
    size, two = abs(Fraction(x)), Fraction(2)
    # The denominator is a power of two, so the lengths give the exponent.
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    ulp = two ** (max(exponent, fmt.emin) - fmt.mantissa_bits)
    size = ulp * modes.rounded_quotient(*(size / ulp).as_integer_ratio(), mode, is_negative=x < 0)
    if size == 0:
        return _sign(x) * 0.0
    largest = (two - two**-fmt.mantissa_bits) * two**fmt.emax
    if size > largest and not modes.stops_at_largest(mode, is_negative=x < 0):
        return _sign(x) * math.inf
    return min(size, largest) if x > 0 else -min(size, largest)


def _exact_sum(a: Real, b: Real, mode: RoundingMode = "nearest-even") -> Real:
    if not (_is_finite(a) and _is_finite(b)):
        return _sign(a) + _sign(b)
    if a != -b:
        return Fraction(a) + Fraction(b)
    signs = _sign_bit(a), _sign_bit(b)
    is_negative = any(signs) if mode == "down" else all(signs)
    return -0.0 if is_negative else 0.0


def _exact_product(a: Real, b: Real) -> Real:
    if _is_special(a) or _is_special(b):
        return _sign(a) * _sign(b)
    return Fraction(a) * Fraction(b)


def _is_exact(fmt: Format, operation: Operation, a: Value, b: Value) -> Truth:
    def is_exact(x: Real, y: Real) -> bool:
        result = operation(x, y)
        return _is_finite(result) and _rounded(fmt, result, "nearest-even") == result

    return elementwise(is_exact, bool, a, b)


def _is_long(a: Value) -> bool:
    return bool(np.asarray(a).dtype == object)


class LongArrays(Arrays):
    """The engine's arrays, and for a `LongFormat` arrays of Python's rationals."""

    def add(self, fmt: Format, a: Value, b: Value, mode: RoundingMode) -> Value:
        if not isinstance(fmt, LongFormat):
            return super().add(fmt, a, b, mode)
        return elementwise(lambda x, y: _rounded(fmt, _exact_sum(x, y, mode), mode), object, a, b)

    def multiply(self, fmt: Format, a: Value, b: Value, mode: RoundingMode) -> Value:
        if not isinstance(fmt, LongFormat):
            return super().multiply(fmt, a, b, mode)
        return elementwise(lambda x, y: _rounded(fmt, _exact_product(x, y), mode), object, a, b)

    def sum_is_exact(self, fmt: Format, a: Value, b: Value) -> Truth:
        if not isinstance(fmt, LongFormat):
            return super().sum_is_exact(fmt, a, b)
        return _is_exact(fmt, _exact_sum, a, b)

    def product_is_exact(self, fmt: Format, a: Value, b: Value) -> Truth:
        if not isinstance(fmt, LongFormat):
            return super().product_is_exact(fmt, a, b)
        return _is_exact(fmt, _exact_product, a, b)

    def negate(self, fmt: Format, a: Value) -> Value:
        return elementwise(operator.neg, object, a) if _is_long(a) else super().negate(fmt, a)

    def absolute(self, fmt: Format, a: Value) -> Value:
        return elementwise(abs, object, a) if _is_long(a) else super().absolute(fmt, a)

    def convert(self, fmt: Format, a: Value, target: Format, mode: RoundingMode) -> Value:
        def narrowed(x: Real) -> float:
            if isinstance(x, Fraction):
                return target.round_exact(x, mode)
            return float(target.round(x, mode))

        if isinstance(target, LongFormat):
            return elementwise(lambda x: _rounded(target, x, mode), object, a)
        if isinstance(fmt, LongFormat):
            return elementwise(narrowed, float, a)
        return super().convert(fmt, a, target, mode)

    def is_nan(self, a: Value) -> Truth:
        return elementwise(_is_nan, bool, a) if _is_long(a) else super().is_nan(a)

    def is_finite(self, a: Value) -> Truth:
        return elementwise(_is_finite, bool, a) if _is_long(a) else super().is_finite(a)

    def sign_bit(self, a: Value) -> Truth:
        return elementwise(_sign_bit, bool, a) if _is_long(a) else super().sign_bit(a)
