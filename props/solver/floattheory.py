"""The backend on Z3's own floats, against which the bit-vector one is checked and timed."""

import math
from collections.abc import Callable
from typing import Any

import z3

from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import Format, NotCovered, RoundedActivation
from fpcheck.reference.arithmetic.modes import RoundingMode

Term = Any

_Z3_MODES = {
    "nearest-even": z3.RNE,
    "nearest-away": z3.RNA,
    "toward-zero": z3.RTZ,
    "up": z3.RTP,
    "down": z3.RTN,
}


def _sort(fmt: Format) -> Any:
    if not fmt.has_infinity or fmt.mantissa_bits < 2:
        raise NotCovered(f"Z3's float theory has no {fmt}")
    return z3.FPSort(fmt.exponent_bits, fmt.mantissa_bits + 1)


def _in_mode(mode: RoundingMode, operation: Callable[..., Term], *operands: Any) -> Term:
    """One of Z3's operations. Z3 has no rounding to odd: that is the odd one of down and up."""
    if mode != "to-odd":
        return operation(_Z3_MODES[mode](), *operands)
    result = operation(z3.RTZ(), *operands)  # which is left only where it is exact
    for direction in (z3.RTN(), z3.RTP()):
        neighbour = operation(direction, *operands)
        result = z3.If(z3.Extract(0, 0, z3.fpToIEEEBV(neighbour)) == 1, neighbour, result)
    return result


class FloatTheory:
    """A backend for the formats with ∞."""

    logic = "ALL"

    def variable(self, fmt: Format, name: str) -> tuple[Term, Truth]:
        """A free float, and the condition under which it is finite."""
        a = z3.FP(name, _sort(fmt))
        return a, self.is_finite(a)

    def read(self, model: z3.ModelRef, fmt: Format, a: Term) -> float:
        bits: int = model.eval(z3.fpToIEEEBV(a), model_completion=True).as_long()
        negative, ordinal = divmod(bits, 1 << (fmt.bits - 1))
        return -fmt.from_ordinal(ordinal) if negative else fmt.from_ordinal(ordinal)

    def constant(self, fmt: Format, value: float) -> Term:
        if math.isnan(value):
            return z3.fpNaN(_sort(fmt))
        bits = fmt.ordinal(abs(value))
        if math.copysign(1, value) < 0:
            bits |= 1 << (fmt.bits - 1)
        return z3.fpBVToFP(z3.BitVecVal(bits, fmt.bits), _sort(fmt))

    def add(self, fmt: Format, a: Term, b: Term, mode: RoundingMode) -> Term:
        return _in_mode(mode, z3.fpAdd, a, b)

    def multiply(self, fmt: Format, a: Term, b: Term, mode: RoundingMode) -> Term:
        return _in_mode(mode, z3.fpMul, a, b)

    def fma(self, fmt: Format, a: Term, b: Term, c: Term, mode: RoundingMode) -> Term:
        return _in_mode(mode, z3.fpFMA, a, b, c)

    def _is_exact(self, operation: Any, a: Term, b: Term) -> Truth:
        """Whether rounding up and rounding down give the same finite result."""
        above, below = operation(z3.RTP(), a, b), operation(z3.RTN(), a, b)
        return z3.And(z3.fpEQ(above, below), self.is_finite(above))

    def sum_is_exact(self, fmt: Format, a: Term, b: Term) -> Truth:
        return self._is_exact(z3.fpAdd, a, b)

    def product_is_exact(self, fmt: Format, a: Term, b: Term) -> Truth:
        return self._is_exact(z3.fpMul, a, b)

    def negate(self, fmt: Format, a: Term) -> Term:
        return z3.fpNeg(a)

    def absolute(self, fmt: Format, a: Term) -> Term:
        return z3.fpAbs(a)

    def convert(self, fmt: Format, a: Term, target: Format, mode: RoundingMode) -> Term:
        return _in_mode(mode, z3.fpFPToFP, a, _sort(target))

    def next_up(self, fmt: Format, a: Term) -> Term:
        bits = z3.fpToIEEEBV(a)
        stepped = z3.fpBVToFP(z3.If(z3.fpIsNegative(a), bits - 1, bits + 1), _sort(fmt))
        stays = z3.Or(z3.fpIsNaN(a), z3.fpEQ(a, self.constant(fmt, math.inf)))
        stepped = z3.If(z3.fpIsZero(stepped), self.constant(fmt, 0.0), stepped)
        return z3.If(stays, a, z3.If(z3.fpIsZero(a), self.constant(fmt, fmt.smallest), stepped))

    def _exponent_field(self, fmt: Format, a: Term) -> Term:
        return z3.Extract(fmt.bits - 2, fmt.mantissa_bits, z3.fpToIEEEBV(a))

    def ulp(self, fmt: Format, a: Term) -> Term:
        """The power of two that lies `mantissa_bits` binades lower. It may be subnormal."""
        mantissa_bits = fmt.mantissa_bits
        field = z3.ZeroExt(mantissa_bits + 1, self._exponent_field(fmt, a))
        subnormal = z3.BitVecVal(1, fmt.bits) << z3.If(field == 0, field, field - 1)
        is_normal = z3.UGT(field, mantissa_bits)
        bits = z3.If(is_normal, (field - mantissa_bits) << mantissa_bits, subnormal)
        return z3.If(self.is_finite(a), z3.fpBVToFP(bits, _sort(fmt)), z3.fpNaN(_sort(fmt)))

    def last_set_bit(self, fmt: Format, a: Term) -> Term:
        """The magnitude, less itself with that bit cleared."""
        size = z3.fpAbs(a)
        bits = z3.fpToIEEEBV(size)
        cleared = z3.fpBVToFP(bits & (bits - 1), _sort(fmt))
        has_no_fraction = z3.Or(z3.fpIsNaN(a), z3.Extract(fmt.mantissa_bits - 1, 0, bits) == 0)
        return z3.If(has_no_fraction, size, z3.fpSub(z3.RNE(), size, cleared))

    def order_steps(self, a: Term, b: Term, factor: Term) -> list[Truth]:
        return []

    def select(self, condition: Truth, a: Term, b: Term) -> Term:
        return z3.If(condition, a, b)

    def less(self, a: Term, b: Term) -> Truth:
        return z3.fpLT(a, b)

    def equal(self, a: Term, b: Term) -> Truth:
        return z3.fpEQ(a, b)

    def is_nan(self, a: Term) -> Truth:
        return z3.fpIsNaN(a)

    def is_finite(self, a: Term) -> Truth:
        return z3.Not(z3.Or(z3.fpIsNaN(a), z3.fpIsInf(a)))

    def sign_bit(self, a: Term) -> Truth:
        return z3.fpIsNegative(a)

    def is_even(self, fmt: Format, a: Term) -> Truth:
        return z3.And(self.is_finite(a), z3.Extract(0, 0, z3.fpToIEEEBV(a)) == 0)

    def is_power_of_two(self, fmt: Format, a: Term) -> Truth:
        fraction = z3.Extract(fmt.mantissa_bits - 1, 0, z3.fpToIEEEBV(a))
        one_bit = z3.And(fraction != 0, fraction & (fraction - 1) == 0)
        return z3.If(self._exponent_field(fmt, a) == 0, one_bit, fraction == 0)

    def activate(self, activation: RoundedActivation, a: Term) -> tuple[Term, Term]:
        if activation.name != "relu":
            raise NotCovered("the float-theory backend has no activation but ReLU")
        zero = self.constant(activation.format, 0.0)
        one = self.constant(activation.format, 1.0)
        zero_or_nan = z3.If(z3.fpIsNaN(a), a, zero)
        is_positive = z3.fpGT(a, zero)
        return z3.If(is_positive, a, zero_or_nan), z3.If(is_positive, one, zero_or_nan)
