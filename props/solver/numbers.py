"""The small arithmetic that lemmas are written in, and what a backend supplies to run it."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

from fpcheck.reference import BadInput, Format, RoundedActivation
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import RoundingMode, rounding_mode

Truth = Any  # a solver formula or an array of booleans; combine with &, |, ~ and ==
Value = Any  # whatever the backend holds a float in


class Backend(Protocol):
    """Floats of any format. `Number` says what each operation means.

    `Arrays` computes them. `BitVectors` and `FloatTheory` build terms for the solver.
    """

    def constant(self, fmt: Format, value: float) -> Value: ...
    def add(self, fmt: Format, a: Value, b: Value, mode: RoundingMode) -> Value: ...
    def multiply(self, fmt: Format, a: Value, b: Value, mode: RoundingMode) -> Value: ...
    def fma(self, fmt: Format, a: Value, b: Value, c: Value, mode: RoundingMode) -> Value: ...
    def sum_is_exact(self, fmt: Format, a: Value, b: Value) -> Truth: ...
    def product_is_exact(self, fmt: Format, a: Value, b: Value) -> Truth: ...
    def negate(self, fmt: Format, a: Value) -> Value: ...
    def absolute(self, fmt: Format, a: Value) -> Value: ...
    def convert(self, fmt: Format, a: Value, target: Format, mode: RoundingMode) -> Value: ...
    def next_up(self, fmt: Format, a: Value) -> Value: ...
    def ulp(self, fmt: Format, a: Value) -> Value: ...
    def last_set_bit(self, fmt: Format, a: Value) -> Value: ...
    def order_steps(self, a: Value, b: Value, factor: Value) -> list[Truth]: ...
    def select(self, condition: Truth, a: Value, b: Value) -> Value: ...
    def less(self, a: Value, b: Value) -> Truth: ...
    def equal(self, a: Value, b: Value) -> Truth: ...
    def is_nan(self, a: Value) -> Truth: ...
    def is_finite(self, a: Value) -> Truth: ...
    def sign_bit(self, a: Value) -> Truth: ...
    def is_even(self, fmt: Format, a: Value) -> Truth: ...
    def is_power_of_two(self, fmt: Format, a: Value) -> Truth: ...
    def activate(self, activation: RoundedActivation, a: Value) -> tuple[Value, Value]: ...


@lru_cache(maxsize=4096)
def _is_value(fmt: Format, number: float) -> bool:
    return bool(fmt.contains(number))


@dataclass(frozen=True, eq=False)
class Number:
    """A float of one format. +, - and * round once, to nearest with ties to even.

    Comparisons are IEEE's, so NaN fails them. A Python number beside it must be a value of the
    format.
    """

    backend: Backend
    format: Format
    value: Value
    flushes: bool = False

    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise BadInput("a number in a lemma has no truth value; compare it, or use where()")

    def constant(self, number: float) -> "Number":
        """`number`, in this number's format."""
        if not _is_value(self.format, number):
            raise BadInput(f"the constant {number!r} is no {self.format} value")
        value = float(number)
        if math.isnan(value):
            value = math.nan  # of one sign
        elif value == 0 and not self.format.has_negative_zero:
            value = 0.0
        return self._with_value(self.backend.constant(self.format, value))

    def flushing(self) -> "Number":
        """The same number, whose arithmetic reads and writes subnormals as zeros of their sign."""
        return replace(self, flushes=True)

    def _with_value(self, value: Value) -> "Number":
        return Number(backend=self.backend, format=self.format, value=value, flushes=self.flushes)

    def _as_number(self, other: "Operand") -> "Number":
        if not isinstance(other, Number):
            return self.constant(other)
        if other.format != self.format:
            raise BadInput(f"{self.format} meets {other.format}; convert one with .to()")
        return other

    def _flushed(self) -> "Number":
        zero = where(self.sign_bit(), self.constant(-0.0), 0.0)
        return where(abs(self) < 2.0**self.format.emin, zero, self)

    def _operate(self, operation: Any, *others: "Operand", mode: RoundingMode) -> "Number":
        operands = [self, *map(self._as_number, others)]
        flushes = any(operand.flushes for operand in operands)
        if flushes:
            operands = [operand._flushed() for operand in operands]
        values = [operand.value for operand in operands]
        result = self._with_value(operation(self.format, *values, rounding_mode(mode)))
        return result._flushed().flushing() if flushes else result

    def __add__(self, other: "Operand") -> "Number":
        return self.add(other)

    def __mul__(self, other: "Operand") -> "Number":
        return self.multiply(other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: "Operand") -> "Number":
        return self + -self._as_number(other)

    def __rsub__(self, other: float) -> "Number":
        return -self + other

    def __neg__(self) -> "Number":
        return self._with_value(self.backend.negate(self.format, self.value))

    def __abs__(self) -> "Number":
        return self._with_value(self.backend.absolute(self.format, self.value))

    def add(self, other: "Operand", mode: RoundingMode = "nearest-even") -> "Number":
        """self + other, rounded once in that mode."""
        return self._operate(self.backend.add, other, mode=mode)

    def multiply(self, other: "Operand", mode: RoundingMode = "nearest-even") -> "Number":
        """self·other, rounded once in that mode."""
        return self._operate(self.backend.multiply, other, mode=mode)

    def fma(
        self, factor: "Operand", addend: "Operand", mode: RoundingMode = "nearest-even"
    ) -> "Number":
        """self·factor + addend, rounded once."""
        return self._operate(self.backend.fma, factor, addend, mode=mode)

    def to(self, target: str | Format, mode: RoundingMode = "nearest-even") -> "Number":
        """Rounded once into another format."""
        fmt = get_format(target).require_signed("a lemma")
        converted = self.backend.convert(self.format, self.value, fmt, rounding_mode(mode))
        return Number(backend=self.backend, format=fmt, value=converted)

    def next_up(self) -> "Number":
        """The neighbour above. Past the largest value it is what overflow gives."""
        return self._with_value(self.backend.next_up(self.format, self.value))

    def next_down(self) -> "Number":
        return -(-self).next_up()

    def ulp(self) -> "Number":
        """The spacing of the binade that holds a finite number."""
        return self._with_value(self.backend.ulp(self.format, self.value))

    def last_set_bit(self) -> "Number":
        """The largest power of two of which it is a multiple. 0, ∞ and NaN give their magnitude."""
        return self._with_value(self.backend.last_set_bit(self.format, self.value))

    def order_steps(self, a: "Number", b: "Number") -> list[Truth]:
        """Proof steps: row by row, the multipliers of `a * self` and `b * self` keep order."""
        return self.backend.order_steps(a.value, b.value, self.value)

    def activate(self, activation: RoundedActivation) -> tuple["Number", "Number"]:
        """The activation's value and its derivative.

        The solver takes ReLU in any format, and the others as tables, in formats of up to 10 bits.
        """
        if activation.format != self.format:
            raise BadInput(f"{self.format} meets an activation in {activation.format}")
        value, slope = self.backend.activate(activation, self.value)
        return self._with_value(value), self._with_value(slope)

    def __eq__(self, other: "Operand") -> Truth:  # type: ignore[override]
        return self.backend.equal(self.value, self._as_number(other).value)

    def __ne__(self, other: "Operand") -> Truth:  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: "Operand") -> Truth:
        return self.backend.less(self.value, self._as_number(other).value)

    def __gt__(self, other: "Operand") -> Truth:
        return self._as_number(other) < self

    def __le__(self, other: "Operand") -> Truth:
        return ~(self > other) & ~self.is_nan() & ~self._as_number(other).is_nan()

    def __ge__(self, other: "Operand") -> Truth:
        return self._as_number(other) <= self

    def is_nan(self) -> Truth:
        return self.backend.is_nan(self.value)

    def is_finite(self) -> Truth:
        return self.backend.is_finite(self.value)

    def is_normal(self) -> Truth:
        return self.is_finite() & (abs(self) >= 2.0**self.format.emin)

    def sign_bit(self) -> Truth:
        """True for negative numbers and -0, and false for NaN."""
        return self.backend.sign_bit(self.value) & ~self.is_nan()

    def is_even(self) -> Truth:
        """Whether a finite number's last mantissa bit is 0."""
        return self.backend.is_even(self.format, self.value)

    def is_power_of_two(self) -> Truth:
        """Whether the magnitude is 2^k, subnormals included."""
        return self.is_finite() & self.backend.is_power_of_two(self.format, self.value)

    def matches(self, other: "Operand") -> Truth:
        """Equal, or both NaN."""
        return (self == other) | (self.is_nan() & self._as_number(other).is_nan())

    def is_identical(self, other: "Operand") -> Truth:
        """As `matches`, but +0 is not -0."""
        return self.matches(other) & (self.sign_bit() == self._as_number(other).sign_bit())

    def adds_exactly(self, other: "Operand") -> Truth:
        """Whether self + other is finite and equal to the real sum, without flushing."""
        return self.backend.sum_is_exact(self.format, self.value, self._as_number(other).value)

    def multiplies_exactly(self, other: "Operand") -> Truth:
        """Whether self * other is finite and equal to the real product, without flushing."""
        return self.backend.product_is_exact(self.format, self.value, self._as_number(other).value)


Operand = Number | float


def where(condition: Truth, a: Number, b: Operand) -> Number:
    """`a` where the condition holds, else `b`."""
    return a._with_value(a.backend.select(condition, a.value, a._as_number(b).value))
