"""The backend on concrete numbers: arrays of floats, computed by the reference engine."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.arithmetic import operations
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats
from fpcheck.reference.networks import engine


def elementwise(function: Callable[..., Any], result_type: type, *arrays: Floats) -> Any:
    """Apply a function of Python's own numbers to arrays that broadcast."""
    of_python_numbers = [np.asarray(array).astype(object) for array in arrays]
    with np.errstate(all="ignore"):
        return np.vectorize(function, otypes=[result_type])(*of_python_numbers)


class Arrays:
    """The backend that enumerates, samples and replays. It shares no logic with the encoding."""

    def constant(self, fmt: Format, value: float) -> Floats:
        return np.array(value)

    def add(self, fmt: Format, a: Floats, b: Floats, mode: RoundingMode) -> Floats:
        if mode == "nearest-even":  # the one mode of the compiled engine
            return engine.add(fmt, a, b)
        return operations.add(fmt, a, b, mode)

    def multiply(self, fmt: Format, a: Floats, b: Floats, mode: RoundingMode) -> Floats:
        if mode == "nearest-even":
            return engine.multiply(fmt, a, b)
        return operations.multiply(fmt, a, b, mode)

    def fma(self, fmt: Format, a: Floats, b: Floats, c: Floats, mode: RoundingMode) -> Floats:
        return operations.fma(fmt, a, b, c, mode)

    def sum_is_exact(self, fmt: Format, a: Floats, b: Floats) -> Truth:
        """A rounded sum less its larger operand is exact, so any rounding shows there."""
        total = engine.add(fmt, a, b)
        with np.errstate(all="ignore"):
            return np.isfinite(total) & (total - a == b) & (total - b == a)

    def product_is_exact(self, fmt: Format, a: Floats, b: Floats) -> Truth:
        def is_exact(product: float, a: float, b: float) -> bool:
            return math.isfinite(product) and Fraction(a) * Fraction(b) == product

        product = engine.multiply(fmt, a, b)
        if fmt.bits <= 16 and fmt.exponent_bits <= 9:  # float64 holds every product
            return np.isfinite(product) & (product == a * b)
        return elementwise(is_exact, bool, product, a, b)

    def negate(self, fmt: Format, a: Floats) -> Floats:
        return -a if fmt.has_negative_zero else 0.0 - a

    def absolute(self, fmt: Format, a: Floats) -> Floats:
        return np.abs(a)

    def convert(self, fmt: Format, a: Floats, target: Format, mode: RoundingMode) -> Floats:
        return target.round(a, mode)

    def next_up(self, fmt: Format, a: Floats) -> Floats:
        above = fmt.from_ordinals(fmt.ordinals(np.where(np.isnan(a), 0, a)) + 1)
        return np.where(np.isnan(a), a, above)

    def ulp(self, fmt: Format, a: Floats) -> Floats:
        exponent = np.frexp(np.fmax(np.abs(a), 2.0**fmt.emin))[1] - 1
        return np.where(np.isfinite(a), np.ldexp(1.0, exponent - fmt.mantissa_bits), np.nan)

    def last_set_bit(self, fmt: Format, a: Floats) -> Floats:
        fraction, exponent = np.frexp(np.where(np.isfinite(a), a, 0))
        digits = np.ldexp(fraction, 53).astype(np.int64)
        power = np.ldexp((digits & -digits).astype(np.float64), exponent - 53)
        return np.where(np.isfinite(a), power, np.abs(a))

    def order_steps(self, a: Floats, b: Floats, factor: Floats) -> list[Truth]:
        return []

    def select(self, condition: Truth, a: Floats, b: Floats) -> Floats:
        return np.where(condition, a, b)

    def less(self, a: Floats, b: Floats) -> Truth:
        return np.less(a, b)

    def equal(self, a: Floats, b: Floats) -> Truth:
        return np.equal(a, b)

    def is_nan(self, a: Floats) -> Truth:
        return np.isnan(a)

    def is_finite(self, a: Floats) -> Truth:
        return np.isfinite(a)

    def sign_bit(self, a: Floats) -> Truth:
        return np.signbit(a)

    def is_even(self, fmt: Format, a: Floats) -> Truth:
        return np.isfinite(a) & (fmt.ordinals(np.where(np.isfinite(a), a, 0)) % 2 == 0)

    def is_power_of_two(self, fmt: Format, a: Floats) -> Truth:
        return np.abs(np.frexp(a)[0]) == 0.5

    def activate(self, activation: RoundedActivation, a: Floats) -> tuple[Floats, Floats]:
        return activation.value_and_derivative(a)
