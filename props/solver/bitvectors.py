"""The bit-vector backend: every operation that a lemma may use, on the circuits."""

import math

import z3

from fpcheck.props.solver.circuits import (
    FALSE,
    Float,
    canonical,
    dropped_bits,
    exact_product,
    exponent_width,
    is_well_formed,
    least_exponent,
    magnitudes,
    rounded,
    unrounded_sum,
)
from fpcheck.props.solver.literals import constant
from fpcheck.props.solver.lookups import activation_tables, look_up
from fpcheck.props.solver.words import (
    Bit,
    all_of,
    any_of,
    as_word,
    bit,
    bottom,
    choose,
    negated,
    padded,
    partial_products,
    signed_to,
    word,
)
from fpcheck.reference import Format, NotCovered, RoundedActivation
from fpcheck.reference.arithmetic.modes import RoundingMode

MAX_TABLE_BITS = 10


def _holds_every_value(wide: Format, narrow: Format) -> bool:
    return (
        wide.has_infinity
        and wide.largest >= narrow.largest
        and wide.mantissa_bits >= narrow.mantissa_bits
        and wide.smallest <= narrow.smallest
    )


class BitVectors:
    """The backend that proves."""

    logic = "QF_BV"

    def variable(self, fmt: Format, name: str) -> tuple[Float, Bit]:
        """Free fields, and the condition under which they are a finite float."""
        exponent = z3.BitVec(f"{name}.exponent", exponent_width(fmt))
        significand = z3.BitVec(f"{name}.significand", fmt.mantissa_bits + 1)
        zero = negated(bit(significand, -1))
        negative = z3.Bool(f"{name}.negative")
        a = Float(
            nan=FALSE,
            infinite=FALSE,
            zero=zero,
            negative=negative,
            exponent=exponent,
            significand=significand,
        )
        return a, is_well_formed(fmt, a)

    def read(self, model: z3.ModelRef, fmt: Format, a: Float) -> float:
        """The value that the model gives a variable."""
        negative = z3.is_true(model.eval(a.negative, model_completion=True))
        exponent = model.eval(a.exponent, model_completion=True).as_signed_long()
        significand = model.eval(a.significand, model_completion=True).as_long()
        magnitude = math.ldexp(significand, exponent - fmt.mantissa_bits)
        return -magnitude if negative else magnitude

    def constant(self, fmt: Format, value: float) -> Float:
        return constant(fmt, value.hex())

    def add(self, fmt: Format, a: Float, b: Float, mode: RoundingMode) -> Float:
        return rounded(fmt, unrounded_sum(fmt, a, b, mode), mode, can_underflow=False).value

    def multiply(self, fmt: Format, a: Float, b: Float, mode: RoundingMode) -> Float:
        return rounded(fmt, exact_product(a, b), mode).value

    def fma(self, fmt: Format, a: Float, b: Float, c: Float, mode: RoundingMode) -> Float:
        product = exact_product(a, b)
        width = product.exponent.size() + 1
        below_all_products = word(2 * least_exponent(fmt) - 1, width)
        above_all_products = word(2 * fmt.emax + 2, width)

        def widened(number: Float) -> Float:
            """With the exponents of zero and ∞ outside the wider range of products."""
            exponent = signed_to(number.exponent, width)
            exponent = choose(number.infinite, above_all_products, exponent)
            return number._replace(exponent=choose(number.zero, below_all_products, exponent))

        return rounded(fmt, unrounded_sum(fmt, widened(product), widened(c), mode), mode).value

    def sum_is_exact(self, fmt: Format, a: Float, b: Float) -> Bit:
        return rounded(fmt, unrounded_sum(fmt, a, b), can_underflow=False).is_exact

    def product_is_exact(self, fmt: Format, a: Float, b: Float) -> Bit:
        return rounded(fmt, exact_product(a, b)).is_exact

    def negate(self, fmt: Format, a: Float) -> Float:
        if fmt.has_negative_zero:
            return a._replace(negative=negated(a.negative))
        return a._replace(negative=negated(any_of(a.negative, a.zero)))

    def absolute(self, fmt: Format, a: Float) -> Float:
        return a._replace(negative=FALSE)

    def convert(self, fmt: Format, a: Float, target: Format, mode: RoundingMode) -> Float:
        if _holds_every_value(target, fmt):
            return canonical(target, a)._replace(significand=a.significand)
        return rounded(target, a, mode).value

    def _step_up(self, fmt: Format, a: Float) -> Float:
        """The neighbour above, by a step of the last kept bit. It is wrong at 0 and at the top."""
        precision = fmt.mantissa_bits + 1
        enters_lower_binade = all_of(a.negative, self.is_power_of_two(fmt, a))
        exponent = a.exponent - as_word(enters_lower_binade, a.exponent.size())
        dropped = z3.ZeroExt(1, dropped_bits(fmt, exponent, precision))
        start = z3.ZeroExt(1, padded(a.significand, precision))
        smaller = choose(enters_lower_binade, ~dropped, (start - 1) & ~dropped)
        larger = (start | dropped) + 1
        enters_higher_binade = all_of(negated(a.negative), bit(larger, -1))
        exponent += as_word(enters_higher_binade, exponent.size())
        fraction = bottom(choose(a.negative, smaller, larger), precision - 1)
        reaches_zero = exponent < least_exponent(fmt)
        stepped = Float(
            nan=a.nan,
            infinite=FALSE,
            zero=reaches_zero,
            negative=all_of(a.negative, negated(reaches_zero)),
            exponent=exponent,
            significand=z3.Concat(word(1, 1), fraction),
        )
        return canonical(fmt, stepped)

    def next_up(self, fmt: Format, a: Float) -> Float:
        result = self._step_up(fmt, a)
        is_largest = self.equal(a, self.constant(fmt, fmt.largest))
        is_plus_infinity = all_of(a.infinite, negated(a.negative))
        result = self.select(a.zero, self.constant(fmt, fmt.smallest), result)
        result = self.select(is_largest, self.constant(fmt, fmt.overflow), result)
        result = self.select(is_plus_infinity, self.constant(fmt, fmt.overflow), result)
        return result._replace(nan=any_of(a.nan, result.nan))

    def ulp(self, fmt: Format, a: Float) -> Float:
        binade = choose(a.exponent < fmt.emin, word(fmt.emin, a.exponent.size()), a.exponent)
        return Float(
            exponent=binade - fmt.mantissa_bits,
            significand=word(0b10, 2),
            nan=any_of(a.nan, a.infinite),
            infinite=FALSE,
            zero=FALSE,
            negative=FALSE,
        )

    def order_steps(self, a: Float, b: Float, factor: Float) -> list[Bit]:
        """For each row of the two multipliers: their totals are ordered as the significands are."""
        size = max(a.significand.size(), b.significand.size())
        x, y = padded(a.significand, size), padded(b.significand, size)
        totals_of_x = partial_products(x, factor.significand)
        totals_of_y = partial_products(y, factor.significand)
        steps = []
        for x_total, y_total in zip(totals_of_x, totals_of_y, strict=True):
            ascending = z3.Implies(z3.ULE(x, y), z3.ULE(x_total, y_total))
            descending = z3.Implies(z3.ULE(y, x), z3.ULE(y_total, x_total))
            steps.append(all_of(ascending, descending))
        return steps

    def select(self, condition: Bit, a: Float, b: Float) -> Float:
        size = max(a.significand.size(), b.significand.size())
        a = a._replace(significand=padded(a.significand, size))
        b = b._replace(significand=padded(b.significand, size))
        return Float._make(
            field_a if field_a.eq(field_b) else choose(condition, field_a, field_b)
            for field_a, field_b in zip(a, b, strict=True)
        )

    def less(self, a: Float, b: Float) -> Bit:
        left, right, _ = magnitudes(a, b)
        if_negative = choose(b.negative, right < left, negated(all_of(a.zero, b.zero)))
        if_positive = all_of(negated(b.negative), left < right)
        ordered = choose(a.negative, if_negative, if_positive)
        return all_of(negated(any_of(a.nan, b.nan)), ordered)

    def equal(self, a: Float, b: Float) -> Bit:
        for number, other in ((a, b), (b, a)):
            if z3.is_true(other.zero):  # the constant 0, for which the flag is enough
                return all_of(number.zero, negated(any_of(a.nan, b.nan)))
        left, right, _ = magnitudes(a, b)
        signs_agree = any_of(a.zero, a.negative == b.negative)
        return all_of(negated(any_of(a.nan, b.nan)), left == right, signs_agree)

    def is_nan(self, a: Float) -> Bit:
        return a.nan

    def is_finite(self, a: Float) -> Bit:
        return negated(any_of(a.nan, a.infinite))

    def sign_bit(self, a: Float) -> Bit:
        return a.negative

    def is_even(self, fmt: Format, a: Float) -> Bit:
        precision = fmt.mantissa_bits + 1
        up_to_last_kept_bit = (dropped_bits(fmt, a.exponent, precision) << 1) | 1
        low_bits = padded(a.significand, precision) & up_to_last_kept_bit
        return all_of(self.is_finite(a), low_bits == 0)

    def is_power_of_two(self, fmt: Format, a: Float) -> Bit:
        return a.significand == 1 << (a.significand.size() - 1)

    def activate(self, activation: RoundedActivation, a: Float) -> tuple[Float, Float]:
        fmt = activation.format
        zero, one = self.constant(fmt, 0.0), self.constant(fmt, 1.0)
        if activation.name == "relu":
            positive = negated(any_of(a.negative, a.zero))
            value, slope = self.select(positive, a, zero), self.select(positive, one, zero)
            return value._replace(nan=a.nan), slope._replace(nan=a.nan)
        if fmt.bits > MAX_TABLE_BITS:
            raise NotCovered(
                f"the solver takes an activation other than ReLU only in formats of up to "
                f"{MAX_TABLE_BITS} bits"
            )
        values, slopes = activation_tables(activation)
        return look_up(fmt, values, a), look_up(fmt, slopes, a)
