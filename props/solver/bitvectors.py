"""The bit-vector backend: every operation that a lemma may use, on the circuits."""

import math
from typing import NamedTuple

import z3

from fpcheck.props.solver.circuits import (
    Float,
    canonical,
    dropped_bits,
    exact_product,
    exponent_width,
    is_well_formed,
    last_set_exponent,
    least_exponent,
    magnitudes,
    rounded,
    trivial_sum,
    unrounded_sum,
    with_sign_of_zero,
)
from fpcheck.props.solver.literals import constant
from fpcheck.props.solver.lookups import activation_tables, look_up
from fpcheck.props.solver.terms import (
    FALSE,
    TRUE,
    Bit,
    Word,
    all_of,
    any_of,
    choose,
    differ,
    free_bit,
    free_word,
    identity,
    joined,
    negated,
    word,
)
from fpcheck.props.solver.words import (
    as_word,
    bit,
    bottom,
    extended,
    padded,
    partial_products,
    signed_to,
)
from fpcheck.reference import Format, NotCovered, RoundedActivation
from fpcheck.reference.arithmetic.modes import RoundingMode

MAX_TABLE_BITS = 10


def _holds_every_value(wide: Format, narrow: Format) -> bool:
    return (
        wide.has_infinity
        and wide.emax >= narrow.emax
        and wide.mantissa_bits >= narrow.mantissa_bits
        and least_exponent(wide) <= least_exponent(narrow)
    )


class Sum(NamedTuple):
    """`total` can be rounded as if it were exact, to `precision` bits or fewer."""

    a: Float
    b: Float
    total: Float
    precision: int


class Product(NamedTuple):
    """Two significands, and their product as integers."""

    left: Word
    right: Word
    product: Word


class BitVectors:
    """The backend that proves.

    Operands that meet again, in any mode or in a narrower format, get the same adder or multiplier.
    So the solver need not prove two circuits equal.
    """

    logic = "QF_BV"

    def __init__(self) -> None:
        # By the identities of terms, which each entry keeps alive.
        self._sums: dict[tuple[int, ...], Sum] = {}
        self._products: dict[tuple[int, int], Product] = {}
        self._widenings: dict[tuple[int, ...], tuple[Float, Float]] = {}  # after, and before

    def adder(self, a: Float, b: Float, precision: int) -> Float:
        return unrounded_sum(a, b, precision)

    def multiplier(self, left: Word, right: Word) -> Word:
        return partial_products(left, right)[-1]

    def _before_widening(self, a: Float) -> Float:
        _, narrow = self._widenings.get(a.identity, (a, a))
        return narrow

    def _sum(self, fmt: Format, a: Float, b: Float) -> Float:
        """Unrounded, and with the sign of a zero left open."""
        if total := trivial_sum(a, b):
            return total
        precision = fmt.mantissa_bits + 1
        key = self._before_widening(a).identity + self._before_widening(b).identity
        known = self._sums.get(key)
        if known is None or known.precision < precision:
            known = Sum(a=a, b=b, total=self.adder(a, b, precision), precision=precision)
            self._sums[key] = known
        return known.total

    def _product_of_significands(self, left: Word, right: Word) -> Word:
        key = identity(left), identity(right)
        if key not in self._products:
            product = self.multiplier(left, right)
            self._products[key] = Product(left=left, right=right, product=product)
        return self._products[key].product

    def _product(self, a: Float, b: Float) -> Float:
        return exact_product(a, b, self._product_of_significands)

    def variable(self, fmt: Format, name: str) -> tuple[Float, Bit]:
        """Free fields, and the condition under which they are a finite float."""
        exponent = free_word(f"{name}.exponent", exponent_width(fmt))
        significand = free_word(f"{name}.significand", fmt.mantissa_bits + 1)
        zero = negated(bit(significand, -1))
        negative = free_bit(f"{name}.negative")
        a = Float(
            nan=FALSE,
            infinite=FALSE,
            zero=zero,
            negative=negative,
            exponent=exponent,
            significand=significand,
            quantum=least_exponent(fmt),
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
        return rounded(fmt, with_sign_of_zero(self._sum(fmt, a, b), a, b, mode), mode).value

    def multiply(self, fmt: Format, a: Float, b: Float, mode: RoundingMode) -> Float:
        return rounded(fmt, self._product(a, b), mode).value

    def fma(self, fmt: Format, a: Float, b: Float, c: Float, mode: RoundingMode) -> Float:
        product = self._product(a, b)
        width = product.exponent.size() + 1
        below_all_products = word(2 * least_exponent(fmt) - 1, width)
        above_all_products = word(2 * fmt.emax + 2, width)

        def widened(number: Float) -> Float:
            """With the exponents of zero and ∞ outside the wider range of products."""
            exponent = signed_to(number.exponent, width)
            exponent = choose(number.infinite, above_all_products, exponent)
            return number._replace(exponent=choose(number.zero, below_all_products, exponent))

        no_bits = word(0, product.significand.size())
        product = product._replace(significand=choose(product.zero, no_bits, product.significand))
        return self.add(fmt, widened(product), widened(c), mode)

    def sum_is_exact(self, fmt: Format, a: Float, b: Float) -> Bit:
        return rounded(fmt, self._sum(fmt, a, b)).is_exact

    def product_is_exact(self, fmt: Format, a: Float, b: Float) -> Bit:
        return rounded(fmt, self._product(a, b)).is_exact

    def negate(self, fmt: Format, a: Float) -> Float:
        if fmt.has_negative_zero:
            return a._replace(negative=negated(a.negative))
        return a._replace(negative=negated(any_of(a.negative, a.zero)))

    def absolute(self, fmt: Format, a: Float) -> Float:
        return a._replace(negative=FALSE)

    def convert(self, fmt: Format, a: Float, target: Format, mode: RoundingMode) -> Float:
        if _holds_every_value(target, fmt):
            wide = canonical(target, a)._replace(significand=a.significand)
            self._widenings[wide.identity] = wide, self._before_widening(a)
            return wide
        return rounded(target, a, mode).value

    def _step_up(self, fmt: Format, a: Float) -> Float:
        """The neighbour above, by a step of the last kept bit. It is wrong at 0 and at the top."""
        precision = fmt.mantissa_bits + 1
        enters_lower_binade = all_of(a.negative, self.is_power_of_two(fmt, a))
        exponent = a.exponent - as_word(enters_lower_binade, a.exponent.size())
        dropped = extended(dropped_bits(fmt, exponent, precision), 1)
        start = extended(padded(a.significand, precision), 1)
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
            significand=joined(word(1, 1), fraction),
            quantum=least_exponent(fmt),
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
            significand=word(1, 1),
            quantum=least_exponent(fmt),
            nan=any_of(a.nan, a.infinite),
            infinite=FALSE,
            zero=FALSE,
            negative=FALSE,
        )

    def last_set_bit(self, fmt: Format, a: Float) -> Float:
        power = a._replace(negative=FALSE, exponent=last_set_exponent(a), significand=word(1, 1))
        return canonical(fmt, power)

    def order_steps(self, a: Float, b: Float, factor: Float) -> list[Bit]:
        """For each row of the two multipliers: their totals are ordered as the significands are."""
        size = max(a.significand.size(), b.significand.size())
        x, y = padded(a.significand, size), padded(b.significand, size)
        totals_of_x = partial_products(x, factor.significand)
        totals_of_y = partial_products(y, factor.significand)
        steps = []
        for x_total, y_total in zip(totals_of_x, totals_of_y, strict=True):
            ascending = x.exceeds_unsigned(y) | ~x_total.exceeds_unsigned(y_total)
            descending = y.exceeds_unsigned(x) | ~y_total.exceeds_unsigned(x_total)
            steps.append(all_of(ascending, descending))
        return steps

    def select(self, condition: Bit, a: Float, b: Float) -> Float:
        size = max(a.significand.size(), b.significand.size())
        a = a._replace(significand=padded(a.significand, size))
        b = b._replace(significand=padded(b.significand, size))
        return Float(
            nan=choose(condition, a.nan, b.nan),
            infinite=choose(condition, a.infinite, b.infinite),
            zero=choose(condition, a.zero, b.zero),
            negative=choose(condition, a.negative, b.negative),
            exponent=choose(condition, a.exponent, b.exponent),
            significand=choose(condition, a.significand, b.significand),
            quantum=min(a.quantum, b.quantum),
        )

    def less(self, a: Float, b: Float) -> Bit:
        left, right, _ = magnitudes(a, b)
        if_negative = choose(b.negative, right < left, negated(all_of(a.zero, b.zero)))
        if_positive = all_of(negated(b.negative), left < right)
        ordered = choose(a.negative, if_negative, if_positive)
        return all_of(negated(any_of(a.nan, b.nan)), ordered)

    def equal(self, a: Float, b: Float) -> Bit:
        for number, other in ((a, b), (b, a)):
            if other.zero is TRUE:  # the constant 0, for which the flag is enough
                return all_of(number.zero, negated(any_of(a.nan, b.nan)))
        left, right, _ = magnitudes(a, b)
        signs_agree = any_of(a.zero, negated(differ(a.negative, b.negative)))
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
